//! The prefix's main thread: passes signals on, follows the command's stops, and ends as it did.
//!
//! Nothing here waits on the job's output, the agent or a disk.

use std::os::fd::AsFd;
use std::time::{Duration, Instant};
use std::{io, thread};

use nix::unistd::{Pid, getpgid, getpgrp};
use serde::{Deserialize, Serialize};

use super::forwarding::Forwarding;
use super::link::{self, Link, Received};
use super::signals::{self, Arrival, Inbox};
use super::spawn::{self, Change, Child, End, Plan};
use super::state::is_runnable;
use super::witness::Witness;
use crate::output::{Relays, Sources};

/// How long a launcher gets to clean up after `Request::EndJob`.
pub const TIME_TO_END: Duration = Duration::from_secs(10);
/// How long a stalled reader or disk can delay a prefix that was told to stop.
const PATIENCE: Duration = Duration::from_secs(2);

/// What other threads can ask for while the command runs.
#[derive(Deserialize, Serialize)]
pub enum Request {
    /// Print these whole lines between two lines of the job's standard error.
    Say(String),
    EndJob,
}

pub struct Supervisor {
    inbox: Inbox,
    child: Child,
    witness: Witness,
    relays: Relays,
    forwarding: Forwarding,
    requests: Option<Link<(), Request>>,
    /// When to kill a command that was asked to end.
    kill_at: Option<Instant>,
    ended_job: bool,
    /// The job has been sent a signal that asks it to end.
    hurried: bool,
}

impl Supervisor {
    /// Starts the command. No thread may have been started. After an error the command has not run.
    pub fn start(plan: Plan) -> io::Result<(Self, Link<Request, ()>)> {
        let inbox = Inbox::open()?;
        let (requests, requester) = link::pair()?;
        let (child, witness, relays) = spawn::spawn(plan, &inbox)?;
        let supervisor = Self {
            inbox,
            child,
            witness,
            relays,
            forwarding: Forwarding::default(),
            requests: Some(requests),
            kill_at: None,
            ended_job: false,
            hurried: false,
        };
        Ok((supervisor, requester))
    }

    pub fn command_pid(&self) -> u32 {
        self.child.pid.as_raw() as u32
    }

    /// Waits up to `limit` for anything to happen, and says whether that was a silent success.
    pub fn succeeds_in_silence(&self, limit: Duration, sources: &Sources) -> bool {
        link::wait_to_read(sources.taps().chain([self.inbox.as_fd()]), Some(Instant::now() + limit));
        // In this order, since bytes enter a tap before they leave their source.
        self.child.has_succeeded()
            && !self.relays.sources().chain(sources.taps()).any(link::holds_bytes)
            && !sources.a_file_was_written()
    }

    /// Waits for the command's end. `on_signal` hears of each signal that comes before that.
    pub fn wait(&mut self, mut on_signal: impl FnMut(&Arrival)) -> End {
        let (mut stopped_by, mut seen) = (None, Vec::new());
        loop {
            // In this order, a signal to the group is in the inbox by the time that the witness's
            // report of it, or the death that it caused, is acted on.
            let (now, change) = (Instant::now(), self.child.change());
            let is_due = self.forwarding.next_due().is_some_and(|due| due <= now);
            seen.extend(if is_due { self.witness.catch_up() } else { self.witness.sightings() });
            self.take_signals(&mut on_signal);
            for signal in seen.drain(..) {
                if !self.command_left_our_group() {
                    self.forwarding.witness_got(signal, now);
                }
            }
            match change {
                // Hydra can exit 0 on SIGTERM, and a job that had to be ended did not succeed.
                Some(Change::Ended(end)) if self.ended_job && end.exit_code() == Some(0) => {
                    return End { wait_status: libc::W_EXITCODE(1, 0), ..end };
                }
                Some(Change::Ended(end)) => return end,
                Some(Change::Stopped(signal)) => stopped_by = Some(signal),
                Some(Change::Continued) => stopped_by = None,
                None => {}
            }
            for arrival in self.forwarding.take_due(now, is_runnable) {
                arrival.pass_to(self.child.pid);
                stopped_by = stopped_by.filter(|_| arrival.signal != libc::SIGCONT);
            }
            self.serve_requests();
            self.relays.attend();
            // The SIGCHLD of a change that came since the top of the loop has just been consumed.
            if self.child.has_changed() {
                continue;
            }
            match stopped_by.take_if(|_| self.forwarding.next_due().is_none()) {
                Some(signal) => seen = self.witness.stop_along(signal),
                None => self.sleep(),
            }
        }
    }

    /// Waits until all that the command wrote has been passed on, as it would have been without the
    /// prefix. Says whether standard error was left in the middle of a line.
    pub fn drain(&mut self) -> bool {
        self.witness.dismiss();
        self.serve_requests();
        self.relays.ask_to_drain();
        let mut give_up_at = None;
        loop {
            self.relays.attend();
            if self.relays.are_drained() || self.is_out_of_patience(&mut give_up_at, Duration::ZERO) {
                return self.relays.stderr_is_mid_line();
            }
            link::wait_to_read(self.relays.descriptors().chain([self.inbox.as_fd()]), give_up_at);
        }
    }

    /// Runs `work` on a thread, so that neither its panic nor its hanging can change how the job
    /// ends. It is abandoned after `limit`, or soon after `expected` if the job was told to end.
    pub fn shield<T: Send + 'static>(
        &mut self,
        expected: Duration,
        limit: Option<Duration>,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Option<T> {
        let (done, running) = link::pair::<(), ()>().ok()?;
        let worker = thread::Builder::new().spawn(move || (work(), drop(running)).0).ok()?;
        let mut give_up_at = limit.map(|limit| Instant::now() + limit);
        while let Received::Nothing = done.receive() {
            if self.is_out_of_patience(&mut give_up_at, expected) {
                return None;
            }
            link::wait_to_read([done.as_fd(), self.inbox.as_fd()], give_up_at);
        }
        worker.join().ok()
    }

    /// Ends this process as the command ended.
    pub fn leave(mut self, end: &End) -> ! {
        self.witness.dismiss();
        if self.relays.are_closed() {
            self.witness.reap();
        }
        match (end.signal(), end.exit_code()) {
            (Some(signal), _) => signals::die_of(signal),
            (None, code) => signals::leave(code.unwrap_or(1)),
        }
    }

    fn sleep(&self) {
        let links =
            [Some(self.inbox.as_fd()), self.witness.descriptor(), self.requests.as_ref().map(Link::as_fd)];
        let deadline = self.forwarding.next_due().into_iter().chain(self.kill_at).min();
        link::wait_to_read(links.into_iter().flatten().chain(self.relays.descriptors()), deadline);
    }

    /// What others have sent. The kernel's news of children, the witness's wake-up call and the
    /// SIGPIPE or SIGXFSZ of this process's own writes are not for the command.
    fn arrivals(&mut self) -> Vec<Arrival> {
        let mut arrivals = self.inbox.take();
        arrivals.retain(|arrival| match arrival.sender {
            Some(sender) => sender != Pid::this() && sender != self.witness.pid,
            None => arrival.signal != libc::SIGCHLD,
        });
        self.hurried |= arrivals.iter().any(Arrival::asks_to_end);
        arrivals
    }

    fn take_signals(&mut self, on_signal: &mut impl FnMut(&Arrival)) {
        for arrival in self.arrivals() {
            self.forwarding.prefix_got(arrival, Instant::now());
            on_signal(&arrival);
            if arrival.signal == libc::SIGWINCH {
                self.relays.resize_terminals();
            }
        }
    }

    /// A command that makes a group of its own would, without the prefix, have led ours and got its
    /// signals. Now it misses them.
    fn command_left_our_group(&self) -> bool {
        getpgrp() == Pid::this() && getpgid(Some(self.child.pid)).is_ok_and(|group| group != Pid::this())
    }

    fn serve_requests(&mut self) {
        while let Some(requests) = &self.requests {
            match requests.receive() {
                Received::Message(Request::Say(text)) => self.relays.say(text),
                Received::Message(Request::EndJob) if !self.ended_job && self.child.is_running() => {
                    signals::send(self.child.pid, libc::SIGTERM);
                    signals::send(self.child.pid, libc::SIGCONT);
                    (self.ended_job, self.kill_at) = (true, Some(Instant::now() + TIME_TO_END));
                }
                Received::Message(Request::EndJob) => {}
                Received::Nothing => break,
                Received::Gone => self.requests = None,
            }
        }
        if self.kill_at.take_if(|at| *at <= Instant::now()).is_some() && self.child.is_running() {
            signals::send(self.child.pid, libc::SIGKILL);
        }
    }

    fn is_out_of_patience(&mut self, give_up_at: &mut Option<Instant>, expected: Duration) -> bool {
        self.arrivals();
        if self.hurried {
            *give_up_at = give_up_at.iter().copied().chain([Instant::now() + expected + PATIENCE]).min();
        }
        link::has_passed(*give_up_at)
    }
}
