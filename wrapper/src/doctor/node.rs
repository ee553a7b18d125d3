//! Checks on this node: the settings, the agent, and each source of evidence.

use std::io::{self, ErrorKind};
use std::path::Path;

use firstfault_config::Settings;
use firstfault_node::protocol::Status;
use firstfault_node::sources::{cgroup, shm};
use firstfault_node::watcher;
use firstfault_record::{Coverage, Source, SourceKind};
use nix::unistd::{AccessFlags, access};

use super::check::Check;
use super::role::Role;

const RESTART: &str = "see `journalctl -u firstfault-agent`, then `systemctl restart firstfault-agent`";

pub fn settings(file: Option<&Path>, error: Option<&firstfault_config::Error>) -> Check {
    match (file, error) {
        (_, Some(error)) => Check::fail(
            "settings",
            error.to_string(),
            "all settings: the prefix uses the defaults, and the daemons do not start",
            "correct the file, then run this again",
        ),
        (Some(file), None) => Check::ok("settings", file.display().to_string()),
        (None, None) => Check::ok("settings", "no file, so the defaults"),
    }
}

pub fn agent(settings: &Settings, role: Role, status: &io::Result<Status>) -> Check {
    let (lost, instead) = match role {
        Role::Login => {
            ("`show` and `list` cannot ask the collector, and see only the copies in your home", "")
        }
        _ => (
            "ranks on other nodes, the kernel's evidence, and delivery to the collector",
            "; or put `firstfault rank` before your program",
        ),
    };
    let socket = settings.agent.socket.display();
    match status {
        Ok(Status { version, host, .. }) => {
            Check::ok("agent", format!("version {version} on {host}, at {socket}"))
        }
        Err(error) if error.kind() == ErrorKind::NotFound => Check::warn(
            "agent",
            format!("none at {socket}"),
            lost,
            &format!("as root, `systemctl enable --now firstfault-agent`{instead}"),
        ),
        Err(error) if error.kind() == ErrorKind::PermissionDenied => Check::fail(
            "agent",
            format!("{socket}: {error}"),
            lost,
            "let all users enter the socket's directory",
        ),
        Err(error) => Check::fail("agent", format!("{socket}: {error}"), lost, RESTART),
    }
}

/// The folder is made at the first failure, so the nearest part of it that exists must be writable.
pub fn own_records(settings: &Settings) -> Check {
    let miss = |found: String| {
        let lost = "`firstfault show` and `list`, wherever no agent can be asked";
        Check::warn("your records", found, lost, "set prefix.record_dir to a directory that you can write to")
    };
    let Some(folder) = settings.prefix.records_in().and_then(|path| std::path::absolute(path).ok()) else {
        return miss("there is no home directory".to_owned());
    };
    let existing = folder.ancestors().find(|path| path.exists()).unwrap_or(&folder);
    match access(&existing.join("."), AccessFlags::W_OK) {
        Ok(()) => Check::ok("your records", folder.display().to_string()),
        Err(error) => miss(format!("{}: {}", existing.display(), error.desc())),
    }
}

/// The agent's sources, or without one, those that an agent with this user's rights would have.
pub fn sources(status: Option<&Status>) -> Vec<Check> {
    let mut sources = status.map_or_else(watcher::probe, |status| status.sources.clone());
    let seen_from_here = [
        (SourceKind::Cgroup, cgroup::Hierarchy::find().is_some(), "no memory controller is mounted"),
        (SourceKind::SharedMemory, shm::fill(Path::new("/dev/shm")).is_some(), "/dev/shm cannot be measured"),
    ];
    for (kind, is_there, note) in seen_from_here {
        if sources.iter().all(|source| source.kind != kind) {
            let coverage = if is_there { Coverage::Full } else { Coverage::Missing };
            sources.push(Source { kind, coverage, lost_events: 0, note: Some(note.to_owned()) });
        }
    }
    sources.iter().filter_map(|source| self::source(source, status.is_some())).collect()
}

fn source(source: &Source, has_agent: bool) -> Option<Check> {
    let (subject, gives, needs) = match source.kind {
        SourceKind::Exits => (
            "exits",
            "how and when each rank ended, however short its life",
            "CAP_NET_ADMIN, the host's network and pid namespaces, and a kernel with CONFIG_PROC_EVENTS",
        ),
        SourceKind::Peaks => (
            "memory peaks",
            "each rank's true peak, between samples",
            "CAP_NET_ADMIN, the host's namespaces, and a kernel with CONFIG_TASK_XACCT",
        ),
        SourceKind::Signals => (
            "signals",
            "who sent a fatal signal, and the function and line of a crash",
            "CAP_SYS_ADMIN, and a kernel with CONFIG_EVENT_TRACING that is not locked down",
        ),
        SourceKind::KernelLog => {
            ("kernel log", "which limit an OOM kill was for, and hardware errors", "CAP_SYSLOG and /dev/kmsg")
        }
        SourceKind::Cgroup => (
            "cgroups",
            "the job's memory limit and use, and early warnings",
            "the memory controller mounted below /sys/fs/cgroup",
        ),
        SourceKind::SharedMemory => {
            ("/dev/shm", "whether a bus error came from a full /dev/shm", "a tmpfs on /dev/shm")
        }
        _ => return None,
    };
    let why = source.note.clone().unwrap_or_else(|| "not available".to_owned());
    Some(match source.coverage {
        Coverage::Full if has_agent => Check::ok(subject, gives),
        Coverage::Full => Check::ok(subject, format!("available to an agent: {gives}")),
        _ if source.lost_events > 0 => Check::warn(
            subject,
            why,
            "some evidence on the jobs that ran at the time; their records say so",
            "look for a job that forks or signals in a tight loop",
        ),
        _ if has_agent => Check::warn(subject, why, gives, &format!("the agent needs {needs}")),
        _ => Check::warn(subject, why, gives, &format!("run the agent, with {needs}")),
    })
}
