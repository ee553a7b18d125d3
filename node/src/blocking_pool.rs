//! Threads for work that can hang: a process's `environ` and `maps`, a mount, a directory service.
//!
//! Tasks wait in lanes, one for each launch. A lane runs only a few at a time, so a hung
//! filesystem under one job holds up that job's tasks and no others.

use std::collections::{HashMap, VecDeque};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

const PER_LANE: usize = 3;
const MAX_THREADS: usize = 256;
const MAX_WAITING_PER_LANE: usize = 4096;
/// Longer than the pause between two looks for a hang, each of which would otherwise start a thread.
const IDLE_LIFE: Duration = Duration::from_secs(8);
/// A task that takes this long may have used much memory, as for the stacks of all ranks.
const LONG_TASK: Duration = Duration::from_millis(50);

type Task = Box<dyn FnOnce() + Send>;

#[derive(Default)]
struct Lane {
    running: usize,
    waiting: VecDeque<Task>,
}

#[derive(Default)]
struct Queues {
    lanes: HashMap<u64, Lane>,
    ready: VecDeque<(u64, Task)>,
    threads: usize,
    idle: usize,
}

/// A pool that has threads only while it has work.
#[derive(Clone, Default)]
pub struct BlockingPool(Arc<(Mutex<Queues>, Condvar)>);

impl BlockingPool {
    /// Queues `task`. Returns false, and drops it, if its lane is full.
    pub fn run(&self, lane: u64, task: impl FnOnce() + Send + 'static) -> bool {
        let mut queues = self.queues();
        let queue = queues.lanes.entry(lane).or_default();
        if queue.running >= PER_LANE {
            let room = queue.waiting.len() < MAX_WAITING_PER_LANE;
            if room {
                queue.waiting.push_back(Box::new(task));
            }
            return room;
        }
        queue.running += 1;
        queues.ready.push_back((lane, Box::new(task)));
        if queues.idle < queues.ready.len() && queues.threads < MAX_THREADS {
            let pool = self.clone();
            let thread = std::thread::Builder::new().name("blocking".into()).stack_size(512 << 10);
            queues.threads += usize::from(thread.spawn(move || pool.work()).is_ok());
        }
        self.0.1.notify_one();
        true
    }

    fn queues(&self) -> MutexGuard<'_, Queues> {
        self.0.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn work(&self) {
        let mut queues = self.queues();
        loop {
            let Some((lane, task)) = queues.ready.pop_front() else {
                queues.idle += 1;
                let waited = self.0.1.wait_timeout_while(queues, IDLE_LIFE, |queues| queues.ready.is_empty());
                queues = waited.unwrap_or_else(PoisonError::into_inner).0;
                queues.idle -= 1;
                if queues.ready.is_empty() {
                    queues.threads -= 1;
                    let is_calm = queues.threads <= 1;
                    drop(queues);
                    if is_calm {
                        crate::heap::trim();
                    }
                    return;
                }
                continue;
            };
            drop(queues);
            let began = Instant::now();
            // The panic has been printed; the lane must go on.
            let _ = catch_unwind(AssertUnwindSafe(task));
            if began.elapsed() > LONG_TASK && self.queues().threads == 1 {
                crate::heap::trim();
            }
            queues = self.queues();
            let queue = queues.lanes.entry(lane).or_default();
            match queue.waiting.pop_front() {
                Some(next) => queues.ready.push_back((lane, next)),
                None if queue.running > 1 => queue.running -= 1,
                None => drop(queues.lanes.remove(&lane)),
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
        let (pool, mount) = (BlockingPool::default(), Arc::new(RwLock::new(())));
        let (done, finished) = mpsc::channel();
        let hung = mount.write().unwrap();
        for _ in 0..1000 {
            let (mount, done) = (mount.clone(), done.clone());
            pool.run(1, move || {
                drop(mount.read());
                done.send(1).unwrap();
            });
        }
        pool.run(2, move || done.send(2).unwrap());
        assert_eq!(finished.recv().unwrap(), 2);
        drop(hung);
        assert_eq!(finished.iter().count(), 1000);
    }
}
