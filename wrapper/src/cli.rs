//! The command line: the one definition behind parsing, help, man pages and completions.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::error::ErrorKind;
use clap::{CommandFactory, Parser, Subcommand};

use crate::{doctor, explain, feed, list, lookup, messages, process, rank, run, show};

/// Names the rank that failed first in an MPI job, and why
///
/// Put `firstfault` in front of `srun` or `mpirun`. The job's output, exit code and signals stay as
/// they were. After a failure, a short report follows on standard error.
#[derive(Debug, Parser)]
#[command(name = "firstfault", version, arg_required_else_help = true, subcommand_negates_reqs = true)]
#[command(disable_help_subcommand = true, subcommand_value_name = "SUBCOMMAND")]
#[command(
    override_usage = "firstfault [OPTIONS] [--] <COMMAND>...\n       firstfault <SUBCOMMAND> [ARGUMENTS]"
)]
pub struct Cli {
    /// The settings file [default: $FIRSTFAULT_CONFIG, else /etc/firstfault/config.yaml]
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,

    #[command(flatten)]
    run: run::Arguments,

    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Debug, Subcommand)]
enum Action {
    /// Run a command under the prefix (the long form of `firstfault COMMAND`)
    Run(run::Arguments),
    /// Watch one rank, where nodes have no agent: firstfault mpirun firstfault rank ./app
    Rank(rank::Arguments),
    /// Name the first fault in a job's saved output
    Explain(explain::Arguments),
    /// List your failed jobs, or with the admin token everyone's
    List(list::Arguments),
    /// Show the report on a failed job, or the summary of an array
    Show(show::Arguments),
    /// For admins: show the open incidents of the cluster, or follow its alerts
    Feed(feed::Arguments),
    /// Check the settings, the agent, the kernel's sources, the collector and the clock
    Doctor(doctor::Arguments),
}

/// The definition of the command line, for man pages and completions.
pub fn command() -> clap::Command {
    Cli::command()
}

impl Cli {
    /// Reads this process's arguments. Those that start with a plain command are all that command's,
    /// so most jobs start without the parser being built.
    pub fn read() -> Self {
        let command: Vec<OsString> = std::env::args_os().skip(1).collect();
        let first = command.first().and_then(|word| word.to_str());
        if first.is_none_or(|word| word.starts_with('-') || Action::has_subcommand(word)) {
            return Self::parse();
        }
        Self { config: None, run: run::Arguments { command, ..Default::default() }, action: None }
    }

    pub fn run(self) -> ExitCode {
        let config = self.config.as_deref();
        if self.run.has_options() && !matches!(self.action, None | Some(Action::Run(_))) {
            let advice = "--record, --end-on-fault and the options on hangs are not for this subcommand; \
                          to run a program that is named like one, put `--` before it";
            command().error(ErrorKind::ArgumentConflict, advice).exit();
        }
        let Some(action) = self.action else { run::run(self.run, config) };
        if !matches!(action, Action::Run(_) | Action::Rank(_)) {
            process::restore_sigpipe();
        }
        let outcome = match action {
            Action::Run(mut arguments) => {
                arguments.record = arguments.record.or(self.run.record);
                arguments.end_on_fault |= self.run.end_on_fault;
                arguments.hang_after = arguments.hang_after.or(self.run.hang_after);
                arguments.end_on_hang |= self.run.end_on_hang;
                run::run(arguments, config)
            }
            Action::Rank(arguments) => rank::run(arguments, config),
            Action::Explain(arguments) => explain::run(arguments, config),
            Action::List(arguments) => Ok(lookup::exit_code(list::run(arguments, config))),
            Action::Show(arguments) => Ok(lookup::exit_code(show::run(arguments, config))),
            Action::Feed(arguments) => feed::run(arguments, config),
            Action::Doctor(arguments) => doctor::run(arguments, config),
        };
        outcome.unwrap_or_else(|error| {
            messages::say(&format!("{error:#}"));
            ExitCode::FAILURE
        })
    }
}
