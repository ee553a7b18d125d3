//! Two real MPI ranks, watched as the agent would.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use firstfault_node::stacks::{self, Monitor, RunningRank};
use firstfault_record::{StackGroup, Stacks};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::TempDir;

pub const HANG_AFTER: Duration = Duration::from_millis(500);
const PATIENCE: Duration = Duration::from_secs(90);

pub struct Job {
    launcher: Child,
    pub ranks: Vec<RunningRank>,
    pub monitor: Monitor,
    directory: TempDir,
    /// Waiting ranks spin, so only one job runs at a time.
    _turn: MutexGuard<'static, ()>,
}

impl Job {
    /// `compiler` ends in the MPI's name, as in `mpicc.mpich -O2`. `None` where this cannot run.
    pub fn start(compiler: &str, source: &str, mode: &str) -> Option<Self> {
        static TURN: Mutex<()> = Mutex::new(());
        let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        let (directory, mut words) = (TempDir::new().unwrap(), compiler.split(' '));
        let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stacks/programs").join(source);
        let program = words.next().unwrap();
        let built = Command::new(program)
            .args(words)
            .arg(source)
            .args(["-o", "app"])
            .current_dir(&directory)
            .status();
        if built.is_err() || !nix::unistd::geteuid().is_root() {
            assert!(std::env::var_os("CI").is_none(), "this test must run in CI, as root and with {program}");
            // Written past the test runner, which hides what passing tests print.
            let _ = writeln!(std::io::stderr(), "NOT RUN: it takes root and {program}");
            return None;
        }
        assert!(built.unwrap().success());
        let mut command = Command::new(format!("mpirun.{}", program.rsplit('.').next().unwrap()));
        command.args(["-n", "2", "./app", mode]).current_dir(&directory).stdin(Stdio::null());
        for name in [
            "ALLOW_RUN_AS_ROOT",
            "ALLOW_RUN_AS_ROOT_CONFIRM",
            "MCA_mpi_yield_when_idle",
            "MCA_rmaps_base_oversubscribe",
        ] {
            command.env(format!("OMPI_{name}"), "1");
        }
        let mut launcher = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let lines = BufReader::new(launcher.stdout.as_mut().unwrap()).lines().map(Result::unwrap);
        let rank = |line: String| {
            let (rank, pid) = line.split_once(' ')?;
            Some(RunningRank { rank: rank.parse().ok(), pid: pid.parse().ok()? })
        };
        let mut ranks: Vec<RunningRank> = lines.filter_map(rank).take(2).collect();
        ranks.sort_by_key(|rank| rank.rank);
        assert_eq!(ranks.len(), 2);
        let mut monitor =
            Monitor::new(|request| Ok(stacks::locate(&request, |_, _| unreachable!("no Python runs"))));
        monitor.watch(HANG_AFTER);
        Some(Self { launcher, ranks, monitor, directory, _turn: turn })
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    pub fn signal(&self, rank: usize, signal: Signal) {
        kill(Pid::from_raw(self.ranks[rank].pid as i32), signal).unwrap();
    }

    /// What the monitor reports within `time`.
    pub fn report_within(&mut self, time: Duration) -> Option<Stacks> {
        let deadline = Instant::now() + time;
        while Instant::now() < deadline {
            std::thread::sleep(self.monitor.pause().unwrap());
            if let Some(stacks) = self.monitor.look(&self.ranks) {
                println!("{stacks:#?}");
                return Some(stacks);
            }
        }
        None
    }

    pub fn report(&mut self) -> Stacks {
        self.report_within(PATIENCE).expect("a report")
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        for rank in &self.ranks {
            let _ = kill(Pid::from_raw(rank.pid as i32), Signal::SIGKILL);
        }
        let _ = self.launcher.wait();
    }
}

pub fn group_of(stacks: &Stacks, rank: u32) -> &StackGroup {
    stacks.groups.iter().find(|group| group.ranks.iter().any(|one| one.rank == Some(rank))).unwrap()
}

/// A rank's activity, MPI call and frames: `waiting MPI_Recv receive main`.
pub fn told(stacks: &Stacks, rank: u32) -> String {
    let group = group_of(stacks, rank);
    let functions = group.frames.iter().map(|frame| frame.function.as_deref().unwrap_or("?"));
    let words = [group.activity.as_str()].into_iter().chain(group.mpi_call.as_deref()).chain(functions);
    words.collect::<Vec<&str>>().join(" ")
}
