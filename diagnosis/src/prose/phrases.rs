//! Phrases that several parts of a verdict share.

use firstfault_record::{Rank, SenderRole, Sent};

use crate::signals;

/// Longer lists of ranks are given as a count.
pub const MAX_RANGES_CHARS: usize = 40;

/// `pid 8812 (solver)`.
pub fn process(pid: u32, command: Option<&str>) -> String {
    command
        .filter(|name| !name.is_empty())
        .map_or_else(|| format!("pid {pid}"), |name| format!("pid {pid} ({name})"))
}

/// `died of SIGSEGV`, `exited with code 3`.
pub fn end(rank: &Rank) -> String {
    match (rank.signal, rank.exit_code) {
        (Some(signal), _) if rank.core_dumped => format!("died of {} and dumped core", signals::name(signal)),
        (Some(signal), _) => format!("died of {}", signals::name(signal)),
        (None, code) => format!("exited with code {}", code.unwrap_or_default()),
    }
}

/// `SIGKILL from pid 812, earlyoom, root`.
pub fn signal_from(sent: &Sent) -> String {
    let parts = [sent.pid.map(|pid| format!("pid {pid}")), sent.command.clone(), sent.user.clone()];
    let sender = match parts.into_iter().flatten().collect::<Vec<String>>().join(", ") {
        _ if sent.role == SenderRole::Itself => "itself".to_owned(),
        named if !named.is_empty() => named,
        _ if sent.role == SenderRole::Terminal => "the terminal".to_owned(),
        _ if matches!(sent.role, SenderRole::Kernel | SenderRole::OomKiller) => "the kernel".to_owned(),
        _ => "another user's process".to_owned(),
    };
    format!("{} from {sender}", signals::name(sent.signal))
}
