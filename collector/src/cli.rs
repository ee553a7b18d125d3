//! The command line: the one definition behind parsing, help, man pages and completions.

use std::os::fd::AsFd;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};
use firstfault_config::Settings;
use tracing_subscriber::filter::LevelFilter;
use tracing_subscriber::prelude::*;

use crate::database::Location;
use crate::setup::Setup;
use crate::{alerts, daemon, init, transfer};

/// Collects the failure records of a cluster, and alerts admins to those that are the machine's
///
/// With no subcommand it serves the API and the web pages. SIGHUP reloads the settings, the tokens
/// and the certificate.
#[derive(Parser)]
#[command(name = "firstfault-collector", version, disable_help_subcommand = true)]
struct Cli {
    /// The settings file [default: $FIRSTFAULT_CONFIG, else /etc/firstfault/config.yaml]
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,

    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Subcommand)]
enum Action {
    /// Set up a cluster: make a certificate, the tokens and the settings, and say what nodes need
    ///
    /// The files go beside the settings file. Nothing that exists is replaced.
    Init {
        /// The names or addresses by which this machine is reached. Nodes use the first [default: that in
        /// endpoint.url, else its host name]
        names: Vec<String>,
    },
    /// Check the settings and the files that they name, and change nothing
    Check,
    /// Send a test alert now, and say how each receiver answered
    TestAlert {
        /// Names from `alerts.receivers` [default: all]
        receivers: Vec<String>,
    },
    /// Write a backup to standard output as JSON Lines: nodes, incidents, totals, then every record
    Export {
        /// Write only the records
        #[arg(long)]
        records_only: bool,
    },
    /// Merge a backup into the database, without alerts
    Import {
        /// A file that `export` wrote, or `-` for standard input
        file: PathBuf,
    },
}

/// The definition of the command line, for man pages and completions.
pub fn command() -> clap::Command {
    Cli::command()
}

/// Runs `firstfault-collector` with this process's arguments.
pub fn main() -> ExitCode {
    let cli = Cli::parse();
    start_logging();
    let outcome =
        tokio::runtime::Runtime::new().map_err(Into::into).and_then(|runtime| runtime.block_on(cli.run()));
    outcome.map(|()| ExitCode::SUCCESS).unwrap_or_else(|error| {
        eprintln!("firstfault-collector: {error:#}");
        ExitCode::FAILURE
    })
}

impl Cli {
    async fn run(self) -> Result<()> {
        let config = self.config.as_deref();
        let settings = || Settings::load(config);
        let location = || Location::new(&settings()?.collector);
        match self.action {
            None => daemon::run(config).await,
            Some(Action::Init { names }) => init::run(config, names),
            Some(Action::Check) => check(settings()?, &location()?),
            Some(Action::TestAlert { receivers }) => alerts::trial::send(&settings()?, &receivers).await,
            Some(Action::Export { records_only }) => transfer::export::run(location()?, records_only).await,
            Some(Action::Import { file }) => transfer::import::run(location()?, &file).await,
        }
    }
}

fn check(settings: Settings, location: &Location) -> Result<()> {
    let collector = Setup::new(settings)?.settings.collector;
    println!("The settings are good: the collector would listen on {} and use {location}.", collector.listen);
    println!("Node token:  {}", collector.node_token_path().display());
    println!("Admin token: {}", collector.admin_token_path().display());
    Ok(())
}

/// Logs to the journal, with priorities, when that is where standard error leads.
fn start_logging() {
    let stream = nix::sys::stat::fstat(std::io::stderr().as_fd());
    let journaled = stream.is_ok_and(|stream| {
        std::env::var("JOURNAL_STREAM")
            .is_ok_and(|named| named == format!("{}:{}", stream.st_dev, stream.st_ino))
    });
    let logs = tracing_subscriber::registry().with(LevelFilter::INFO);
    match journaled.then(tracing_journald::layer) {
        Some(Ok(journal)) => logs.with(journal).init(),
        _ => {
            logs.with(tracing_subscriber::fmt::layer().with_target(false).with_writer(std::io::stderr)).init()
        }
    }
}
