//! Finds forks, execs and exits by looking, where the process connector cannot be had.
//!
//! It misses processes that come and go between two looks, and before Linux 6.15 it learns an exit
//! status only if it looks before the parent has collected it.

use std::collections::HashMap;
use std::os::fd::BorrowedFd;

use super::connector::Change;
use super::pidfd::Pidfd;
use super::proc;

struct Seen {
    name: String,
    pidfd: Option<Pidfd>,
}

/// The processes as of the last look.
#[derive(Default)]
pub struct Poller(HashMap<u32, Seen>);

impl Poller {
    /// Reports what is new among `pids`. A new name stands for an exec.
    pub fn look(&mut self, pids: &[u32], mut each: impl FnMut(Change)) {
        let mut execs = Vec::new();
        for &pid in pids {
            let Some(status) = proc::status(pid).filter(|status| status.peak_rss_bytes.is_some()) else {
                continue;
            };
            match self.0.get_mut(&pid) {
                Some(seen) if seen.name == status.name => continue,
                Some(seen) => seen.name = status.name,
                None => {
                    self.0.insert(pid, Seen { name: status.name, pidfd: Pidfd::open(pid) });
                    each(Change::Fork { parent: status.parent, pid });
                }
            }
            execs.push(Change::Exec { pid });
        }
        execs.into_iter().for_each(each);
    }

    /// Reports the processes that have ended.
    pub fn reap(&mut self, mut each: impl FnMut(Change)) {
        self.0.retain(|&pid, seen| {
            let running = || proc::status(pid).is_some_and(|status| status.peak_rss_bytes.is_some());
            if seen.pidfd.as_ref().map_or_else(running, |pidfd| !pidfd.has_ended()) {
                return true;
            }
            let status = zombie_status(pid).or_else(|| seen.pidfd.as_ref()?.status());
            each(Change::Exit { pid, tid: pid, status });
            false
        });
    }

    /// Each becomes readable when its process ends.
    pub fn fds(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.0.values().filter_map(|seen| Some(seen.pidfd.as_ref()?.fd()))
    }
}

fn zombie_status(pid: u32) -> Option<i32> {
    let stat = procfs::process::Process::new(pid as i32).ok()?.stat().ok()?;
    stat.exit_code.filter(|_| stat.state == 'Z')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_childs_start_and_fatal_signal_are_found() {
        let mut child = std::process::Command::new("sleep").arg("60").spawn().unwrap();
        let (pid, mut poller, mut changes) = (child.id(), Poller::default(), Vec::new());
        poller.look(&[pid], |change| changes.push(change));
        child.kill().unwrap();
        while changes.len() < 3 {
            std::thread::sleep(std::time::Duration::from_millis(5));
            poller.reap(|change| changes.push(change));
        }
        child.wait().unwrap();
        let parent = std::process::id();
        assert_eq!(
            changes,
            [
                Change::Fork { parent, pid },
                Change::Exec { pid },
                Change::Exit { pid, tid: pid, status: Some(9) }
            ]
        );
    }
}
