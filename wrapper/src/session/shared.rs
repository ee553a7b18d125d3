//! What passes between the prefix's main thread and the session's.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};

use firstfault_node::protocol::{Progress, Reply};
use firstfault_record::{Output, Record, Sent};

/// News that cannot wait for the command's end.
#[derive(Debug)]
pub enum Notice {
    /// A line to print.
    Warning(String),
    /// A rank failed some seconds ago, and its launcher is still running. That is the command, unless its pid is given.
    Stuck { record: Box<Record>, launcher: Option<u32> },
    /// A launch makes no progress. `launcher` is as for `Stuck`.
    Hung { record: Box<Record>, launcher: Option<u32> },
    /// That launch has gone on.
    Moving,
    /// A launch has failed, and the script goes on.
    WentOn(Box<Record>),
}

/// What the session's thread acts on.
pub(super) enum Input {
    Output,
    /// From the agent, or from the tracker that stands in for it.
    Reply(Reply),
    Hangup,
    Finish {
        progress: Box<Progress>,
        failed: bool,
        done: mpsc::Sender<Conclusion>,
    },
    Reported(mpsc::Sender<()>),
}

/// The tracker's last word on the command.
pub(super) struct Conclusion {
    pub record: Record,
    pub with_agent: bool,
    /// A prefix further in has printed its report.
    pub is_reported: bool,
}

/// What both threads know.
#[derive(Default)]
pub(super) struct Shared {
    pub output: Option<Output>,
    /// A rank is known to have failed.
    pub failed: bool,
    /// The best record so far of a launch that is stuck, in case no better comes in time.
    pub so_far: Option<Record>,
    /// The first request to end that the prefix itself got.
    pub stop: Option<Sent>,
    /// Once the command has ended, the launches that it outlived and that are still to be reported.
    pub outlived: Option<Vec<Record>>,
}

/// Takes the scanner's findings. It never blocks, and the latest wins.
#[derive(Clone)]
pub struct OutputSink {
    shared: Arc<Mutex<Shared>>,
    pub(super) worker: mpsc::Sender<Input>,
}

impl OutputSink {
    pub(super) fn new(worker: mpsc::Sender<Input>) -> Self {
        Self { shared: Arc::default(), worker }
    }

    pub(super) fn shared(&self) -> MutexGuard<'_, Shared> {
        self.shared.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn update(&self, output: Output) {
        if self.shared().output.replace(output).is_none() {
            let _ = self.worker.send(Input::Output);
        }
    }
}
