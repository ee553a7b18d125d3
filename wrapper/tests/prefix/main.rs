//! The `firstfault` program around real processes, with no agent unless a test fakes a broken one.

mod doctor;
mod ending;
mod explain;
mod files;
mod inheritance;
mod output;
mod reports;
mod sandbox;
mod signals;
mod terminals;
