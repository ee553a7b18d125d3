//! A record as people read it: one screen for a terminal, or Markdown for a ticket.
//!
//! Both are drawn from the record alone, so they look the same whoever reached the verdict.

mod headline;
mod markdown;
mod names;
mod parts;
mod screen;

pub use headline::{headline, job_outcome};
pub use markdown::{command_line, markdown};
pub(crate) use names::brief_frame;
pub use names::{frame, is_shell, process, short_name, words};
pub use parts::Options;
pub use screen::text;
