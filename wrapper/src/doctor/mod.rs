//! `firstfault doctor`: checks each link of the chain, from the settings to the collector.

mod check;
mod delivery;
mod node;
mod probe;
mod role;
mod trial;

use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use crate::client;
use clap::Args;
use firstfault_config::Settings;

use self::check::Check;
use self::role::Role;

#[derive(Debug, Args)]
pub struct Arguments {
    /// Also crash one small process under the prefix, and pass only if its record comes back from the collector
    #[arg(long)]
    test_failure: bool,
}

/// Fails if something is broken. A layer that is merely not set up only gets a warning.
pub fn run(arguments: Arguments, config: Option<&Path>) -> anyhow::Result<ExitCode> {
    let mut is_broken = false;
    // Each is printed as it is known, since the next may take a while.
    let mut print = |checks: Vec<Check>| {
        is_broken |= checks.iter().any(Check::is_failure);
        checks.iter().try_for_each(|check| write!(io::stdout(), "{check}"))
    };
    let settings = Settings::load(config);
    print(vec![node::settings(Settings::locate(config).as_deref(), settings.as_ref().err())])?;
    // With broken settings, every other answer would be about the wrong agent and collector.
    if let Ok(settings) = settings {
        let (role, status) = (Role::find(), client::status(&settings));
        print(vec![
            Check::ok("this machine", role.describe()),
            node::agent(&settings, role, &status),
            node::own_records(&settings),
        ])?;
        let status = status.ok();
        if role != Role::Login {
            print(node::sources(status.as_ref()))?;
        }
        print(delivery::checks(&settings, role, status.as_ref()))?;
        if arguments.test_failure {
            print(trial::checks(&settings, config, status.as_ref()))?;
        }
    }
    Ok(if is_broken { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}
