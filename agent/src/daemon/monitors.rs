//! The way to each running launch's hang monitor, and the questions on their way to other nodes.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;

use firstfault_record::{Question, StacksReason};
use tokio::sync::{Notify, mpsc, oneshot};

/// Asks a monitor where its ranks are.
pub(super) struct Ask {
    pub reason: StacksReason,
    /// The collector's number for the question, or 0 for one from this node.
    pub number: i64,
    /// Dropped once the tracker has been given the answer.
    pub _answered: Option<oneshot::Sender<()>>,
}

#[derive(Default)]
pub(super) struct Monitors {
    /// By the launch's key.
    pub inboxes: RefCell<HashMap<u64, mpsc::UnboundedSender<Ask>>>,
    /// What the next heartbeat has the other nodes asked.
    pub asking: RefCell<Vec<Question>>,
    /// The highest number among the collector's questions so far.
    pub last_question: Cell<i64>,
    /// A launch may lack its monitor.
    pub launches_changed: Notify,
}
