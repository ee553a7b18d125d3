//! Says who sent a signal, as far as a process without privileges can tell.

use firstfault_node::clock;
use firstfault_node::identity::{is_scheduler_daemon, launchers};
use firstfault_node::sources::proc;
use firstfault_record::{SenderRole, Sent};
use nix::errno::Errno;
use nix::sys::signal::kill;
use nix::unistd::getuid;

use crate::process::Arrival;

/// Call this at once: a sender such as `kill` is soon gone.
pub fn describe(arrival: &Arrival) -> Sent {
    let sent = Sent { at_us: clock::microseconds(arrival.at), signal: arrival.signal, ..Sent::default() };
    let Some(pid) = arrival.sender else {
        let from_terminal = [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT].contains(&arrival.signal);
        return Sent { role: if from_terminal { SenderRole::Terminal } else { SenderRole::Kernel }, ..sent };
    };
    let number = pid.as_raw() as u32;
    let Some(status) = proc::status(number) else {
        // No launcher or scheduler is that short-lived, but `/proc` may hide one that still runs.
        let is_gone = number != 0 && kill(pid, None) == Err(Errno::ESRCH);
        return Sent { role: if is_gone { SenderRole::Outside } else { SenderRole::Unknown }, ..sent };
    };
    let role = match &status.name {
        name if is_scheduler_daemon(name) => SenderRole::Scheduler,
        name if launchers::is_launcher(name) => SenderRole::Launcher,
        _ if proc::family(std::process::id()).contains(&number) => SenderRole::Itself,
        _ => SenderRole::Outside,
    };
    // Another user's processes are not this user's business.
    let is_named = [0, getuid().as_raw()].contains(&status.uid);
    Sent { role, pid: is_named.then_some(number), command: is_named.then_some(status.name), ..sent }
}
