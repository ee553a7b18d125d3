//! `firstfault rank COMMAND`: watches one rank, for nodes that have no agent.
//!
//! The rank keeps its own output descriptors. The launcher sees this process as the rank.

use std::ffi::OsString;
use std::panic::{self, AssertUnwindSafe};
use std::path::Path;
use std::time::Duration;

use crate::rank_watch::RankWatch;
use clap::{Args, ValueHint};

use crate::messages;
use crate::output::Streams;
use crate::process::{Plan, Supervisor, become_command};
use crate::run::settings_or_defaults;
use crate::sender;

/// How long a slow shared directory may delay the launcher's news of the rank's end.
const SNAPSHOT_TIME: Duration = Duration::from_secs(10);

#[derive(Debug, Args)]
pub struct Arguments {
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_hint = ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
}

pub fn run(Arguments { command }: Arguments, config: Option<&Path>) -> ! {
    messages::keep_panics_short();
    // The launcher's prefix warns of broken settings once. Here it would be once for each rank.
    let settings = settings_or_defaults(config, |_| {});
    // A launcher that kills this process means to kill the rank.
    let plan =
        Plan { command: &command, environment: Vec::new(), streams: Streams::default(), dies_with_us: true };
    let (mut supervisor, _) = Supervisor::start(plan).unwrap_or_else(|error| {
        messages::say(&format!("running the rank unwatched: {error}"));
        become_command(&command)
    });

    let watch =
        panic::catch_unwind(AssertUnwindSafe(|| RankWatch::start(&settings, supervisor.command_pid())));
    let mut told_to_stop = None;
    let end = supervisor.wait(|arrival| {
        // A job may be sent SIGUSR1 all day, to make it checkpoint.
        if told_to_stop.is_none() && arrival.asks_to_end() {
            told_to_stop = Some(sender::describe(arrival));
        }
    });
    if let Some(error) = &end.start_error {
        messages::say(&error.message);
    }
    if let Ok(watch) = watch {
        let (status, peak) = (end.wait_status, end.peak_rss_bytes);
        supervisor
            .shield(Duration::ZERO, Some(SNAPSHOT_TIME), move || watch.finish(status, peak, told_to_stop));
    }
    supervisor.leave(&end)
}
