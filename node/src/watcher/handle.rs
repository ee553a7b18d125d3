//! The way to the watcher's thread.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::{Arc, mpsc};

use rustix::event::{EventfdFlags, eventfd};

use crate::tracker::{Event, Tracker};

pub(super) enum Message {
    Event(Event),
    /// The collector's time minus the monotonic clock, and the most that this is wrong by.
    CollectorClock {
        base_us: i64,
        error_us: i64,
    },
    Look(Box<dyn FnOnce(&Tracker) + Send>),
}

/// What is sent is taken after every kernel event that has happened so far.
#[derive(Clone)]
pub struct Handle {
    messages: mpsc::Sender<Message>,
    pub(super) waker: Arc<OwnedFd>,
}

impl Handle {
    pub(super) fn new() -> io::Result<(Self, mpsc::Receiver<Message>)> {
        let (messages, inbox) = mpsc::channel();
        let waker = Arc::new(eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?);
        Ok((Self { messages, waker }, inbox))
    }

    pub fn send(&self, event: Event) {
        self.post(Message::Event(event));
    }

    pub fn set_collector_clock(&self, base_us: i64, error_us: i64) {
        self.post(Message::CollectorClock { base_us, error_us });
    }

    /// Has `look` called with the tracker, on its thread.
    pub fn look(&self, look: impl FnOnce(&Tracker) + Send + 'static) {
        self.post(Message::Look(Box::new(look)));
    }

    fn post(&self, message: Message) {
        if self.messages.send(message).is_ok() {
            // Only a full counter fails, and then the thread is being woken already.
            let _ = rustix::io::write(&*self.waker, &1_u64.to_ne_bytes());
        }
    }
}
