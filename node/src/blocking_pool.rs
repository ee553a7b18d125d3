//! Threads for work that can hang: a process's `environ` and `maps`, a mount, a directory service.
//!
//! BlockingPool wait in lanes, one for each launch. A lane runs only a few at a time, so a hung
//! filesystem under one job holds up that job's errands and no others.

use std::collections::{HashMap, VecDeque};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

const PER_LANE: usize = 3;
const MAX_THREADS: usize = 256;
const MAX_WAITING_PER_LANE: usize = 4096;
const IDLE_LIFE: Duration = Duration::from_secs(5);

type Errand = Box<dyn FnOnce() + Send>;

#[derive(Default)]
struct Lane {
    running: usize,
    waiting: VecDeque<Errand>,
}

#[derive(Default)]
struct Board {
    lanes: HashMap<u64, Lane>,
    ready: VecDeque<(u64, Errand)>,
    threads: usize,
    idle: usize,
}

/// A pool that has threads only while it has work.
#[derive(Clone, Default)]
pub struct BlockingPool(Arc<(Mutex<Board>, Condvar)>);

impl BlockingPool {
    /// Queues `errand`. Returns false, and drops it, if its lane is full.
    pub fn run(&self, lane: u64, errand: impl FnOnce() + Send + 'static) -> bool {
        let mut board = self.board();
        let queue = board.lanes.entry(lane).or_default();
        if queue.running >= PER_LANE {
            let room = queue.waiting.len() < MAX_WAITING_PER_LANE;
            if room {
                queue.waiting.push_back(Box::new(errand));
            }
            return room;
        }
        queue.running += 1;
        board.ready.push_back((lane, Box::new(errand)));
        if board.idle < board.ready.len() && board.threads < MAX_THREADS {
            let pool = self.clone();
            let thread = std::thread::Builder::new().name("errand".into()).stack_size(512 << 10);
            board.threads += usize::from(thread.spawn(move || pool.work()).is_ok());
        }
        self.0.1.notify_one();
        true
    }

    fn board(&self) -> MutexGuard<'_, Board> {
        self.0.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn work(&self) {
        let mut board = self.board();
        loop {
            let Some((lane, errand)) = board.ready.pop_front() else {
                board.idle += 1;
                let waited = self.0.1.wait_timeout_while(board, IDLE_LIFE, |board| board.ready.is_empty());
                board = waited.unwrap_or_else(PoisonError::into_inner).0;
                board.idle -= 1;
                if board.ready.is_empty() {
                    board.threads -= 1;
                    let was_last = board.threads == 0;
                    drop(board);
                    if was_last {
                        crate::heap::trim();
                    }
                    return;
                }
                continue;
            };
            drop(board);
            // The panic has been printed; the lane must go on.
            let _ = catch_unwind(AssertUnwindSafe(errand));
            board = self.board();
            let queue = board.lanes.entry(lane).or_default();
            match queue.waiting.pop_front() {
                Some(next) => board.ready.push_back((lane, next)),
                None if queue.running > 1 => queue.running -= 1,
                None => drop(board.lanes.remove(&lane)),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::{RwLock, mpsc};

    use super::*;

    #[test]
    fn a_hung_lane_holds_up_only_itself() {
        let (errands, mount) = (BlockingPool::default(), Arc::new(RwLock::new(())));
        let (done, finished) = mpsc::channel();
        let hung = mount.write().unwrap();
        for _ in 0..1000 {
            let (mount, done) = (mount.clone(), done.clone());
            errands.run(1, move || {
                drop(mount.read());
                done.send(1).unwrap();
            });
        }
        errands.run(2, move || done.send(2).unwrap());
        assert_eq!(finished.recv().unwrap(), 2);
        drop(hung);
        assert_eq!(finished.iter().count(), 1000);
    }
}
