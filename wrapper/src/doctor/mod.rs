//! `firstfault doctor`: checks each link of the chain, from the settings to the collector.

mod check;
mod delivery;
mod lookup;
mod node;
mod trial;

use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use crate::client;
use clap::Args;
use firstfault_config::Settings;

use self::check::Check;

#[derive(Debug, Args)]
pub struct Arguments {
    /// Also crash one small process under the prefix, and follow its record to the collector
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
        let status = client::status(&settings);
        print(vec![node::agent(&settings, &status), node::own_records(&settings)])?;
        let status = status.ok();
        print(node::sources(status.as_ref()))?;
        print(delivery::checks(&settings, status.as_ref()))?;
        if arguments.test_failure {
            print(trial::checks(&settings, config, status.as_ref()))?;
        }
    }
    Ok(if is_broken { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}
