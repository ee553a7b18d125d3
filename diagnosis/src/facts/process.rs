//! A process that an observer watched.

use firstfault_record::{Observer, Origin, Rank, SenderRole, Sent};

/// A rank or a script, and who saw it.
#[derive(Clone, Copy)]
pub struct Watched<'a> {
    pub observer: &'a Observer,
    pub rank: &'a Rank,
}

impl<'a> Watched<'a> {
    pub fn origin(&self) -> Origin {
        let Rank { rank, pid, signal, exit_code, .. } = *self.rank;
        Origin {
            rank,
            host: self.observer.host.clone(),
            pid: Some(pid),
            signal,
            exit_code,
            ..Origin::default()
        }
    }

    pub fn is(&self, other: &Watched) -> bool {
        std::ptr::eq(self.rank, other.rank)
    }

    pub fn has_pid(&self, pid: u32) -> bool {
        self.rank.pid == pid || self.rank.other_pids.contains(&pid)
    }

    pub fn is_launcher(&self) -> bool {
        self.rank.command.as_deref().is_some_and(|name| name == "srun" || name.starts_with("mpi"))
    }

    pub fn end_is_known(&self) -> bool {
        self.rank.signal.is_some() || self.rank.exit_code.is_some()
    }

    pub fn is_running(&self) -> bool {
        self.rank.ended_us.is_none() && !self.observer.finished
    }

    /// The first signal to it from its launcher, its scheduler or its terminal.
    pub fn teardown(&self) -> Option<&'a Sent> {
        self.rank.told_to_stop.iter().chain(&self.rank.killed_by).find(|sent| {
            matches!(sent.role, SenderRole::Launcher | SenderRole::Scheduler | SenderRole::Terminal)
        })
    }
}
