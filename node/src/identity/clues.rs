//! What a scheduler's job is recognised from.

use std::collections::HashSet;

use firstfault_record::hostlist;

use super::environment::{Environment, label};
use crate::output_file::OutputFile;
use crate::sources::cgroup;
use crate::sources::proc::{self, Status};

pub(super) struct Clues<'a> {
    pub name: &'a str,
    pub parent: u32,
    pub parent_name: &'a str,
    pub uid: u32,
    pub environment: &'a Environment,
    /// The text of `/proc/PID/cgroup`.
    pub cgroups: &'a str,
    pub host: &'a str,
    pub lsf_cgroup: &'a str,
    /// Only a job's script and a prefix need the host list, which can be long.
    pub wants_hosts: bool,
}

impl Clues<'_> {
    pub(super) fn cgroups(&self) -> impl Iterator<Item = &str> {
        cgroup::memberships(self.cgroups).map(|(_, path)| path)
    }

    pub(super) fn ancestors(&self) -> impl Iterator<Item = (u32, Status)> {
        let with_status = |pid: u32| Some((pid, proc::status(pid)?));
        std::iter::successors(with_status(self.parent), move |(_, status)| with_status(status.parent))
            .take(64)
    }

    /// A file that the environment names. Root never opens one for a user.
    pub(super) fn read_as_user(&self, path: &str) -> Option<String> {
        crate::as_user::read_end(self.uid, &OutputFile::whole(path))
    }

    /// What `recognise` makes of a script with these variables and cgroups.
    #[cfg(test)]
    pub(super) fn sample<T>(variables: &str, cgroups: &str, recognise: fn(&Clues) -> Option<T>) -> T {
        let clues = Clues {
            name: "bash",
            parent: 0,
            parent_name: "slurmstepd",
            uid: 5,
            environment: &Environment::from_words(variables),
            cgroups,
            host: "n1",
            lsf_cgroup: "/lsf/*/job.{job}.*",
            wants_hosts: true,
        };
        recognise(&clues).unwrap()
    }
}

/// Each host once, in order.
pub(super) fn host_names<'a>(names: impl Iterator<Item = &'a str>) -> Vec<String> {
    let mut seen = HashSet::new();
    let fresh = names.map(str::trim).filter(|name| !name.is_empty() && seen.insert(*name));
    fresh.map(label).take(hostlist::MAX_HOSTS).collect()
}
