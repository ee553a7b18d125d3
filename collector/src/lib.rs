//! The central collector: records, incidents, web pages and alerts.
//!
//! A post is stored as it came (`store::launches`). `conclusion` merges a launch's posts, with what
//! `heartbeats` tell of its missing hosts, and lists the verdict. Once that has settled, `incidents`
//! groups it and weighs it against its node, and `alerts` tells whoever the rules name. Each step
//! leaves the next one's work in the database, so any collector can take it up after a crash.

mod alerts;
mod allocation;
mod api;
mod app;
mod as_posted;
mod cli;
mod clock;
mod conclusion;
mod daemon;
mod database;
mod health;
mod heartbeats;
mod http;
mod incidents;
mod init;
mod listing;
mod memory;
mod metrics;
mod pages;
mod peers;
mod private_file;
mod relisting;
mod retention;
mod search;
mod setup;
mod silence;
mod store;
mod tls;
mod tokens;
mod transfer;
mod usage;
mod wakeups;

use app::App;
pub use cli::{command, main};
