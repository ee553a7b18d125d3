//! The threads that own the connections: one writer, and a few readers.
//!
//! The writer puts all the writes that are waiting into one transaction, so one sync to disk serves
//! them all. Work may be run again, after a lost connection or another write's failure, so it must
//! have no effect outside the database.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, mpsc};
use std::thread;

use anyhow::{Context, Result, anyhow};
use tokio::sync::oneshot;

use super::{Location, Sql, migrations};

const READERS: usize = 4;
/// Enough to share a sync. With more, every client waits for one batch, and none has its next post
/// parsed meanwhile.
const MAX_BATCH: usize = 48;

#[derive(Clone)]
pub struct Database {
    writes: mpsc::Sender<Box<dyn Task>>,
    reads: mpsc::Sender<Box<dyn Task>>,
    failed: Arc<AtomicBool>,
}

impl Database {
    /// Connects, and brings the format up to date.
    pub async fn open(location: Location) -> Result<Self> {
        let (writes, waiting_writes) = mpsc::channel();
        let (reads, waiting_reads) = mpsc::channel();
        let waiting_reads = Arc::new(Mutex::new(waiting_reads));
        for _ in 0..READERS {
            let (mut link, waiting) = (Link::to(&location), Arc::clone(&waiting_reads));
            thread::Builder::new().name("reader".into()).spawn(move || link.serve_reads(&waiting))?;
        }
        let (opened, outcome) = oneshot::channel();
        let mut link = Link::to(&location);
        thread::Builder::new().name("writer".into()).spawn(move || {
            let _ = opened.send(
                link.with(|sql| migrations::apply(sql).with_context(|| format!("cannot use {location}"))),
            );
            link.serve_writes(&waiting_writes);
        })?;
        outcome.await??;
        Ok(Self { writes, reads, failed: Arc::default() })
    }

    /// Runs `work` in a transaction. It is durable when this returns.
    pub async fn write<T: Send + 'static>(
        &self,
        work: impl Fn(&mut Sql) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        submit(&self.writes, work).await.inspect_err(|_| self.failed.store(true, Ordering::Relaxed))
    }

    /// Whether a write has failed since [`Database::forget_failure`].
    pub fn has_failed(&self) -> bool {
        self.failed.load(Ordering::Relaxed)
    }

    pub fn forget_failure(&self) {
        self.failed.store(false, Ordering::Relaxed);
    }

    /// Runs `work`, each statement of which sees all that was written before it.
    pub async fn read<T: Send + 'static>(
        &self,
        work: impl Fn(&mut Sql) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        submit(&self.reads, work).await
    }
}

async fn submit<T: Send + 'static>(
    queue: &mpsc::Sender<Box<dyn Task>>,
    work: impl Fn(&mut Sql) -> Result<T> + Send + 'static,
) -> Result<T> {
    let (reply, outcome) = oneshot::channel();
    queue.send(Box::new(Work { work, value: None, reply })).ok().context("the database is closed")?;
    outcome.await?
}

trait Task: Send {
    fn run(&mut self, sql: &mut Sql) -> Result<()>;
    fn answer(self: Box<Self>, outcome: Result<()>);
}

struct Work<F, T> {
    work: F,
    value: Option<T>,
    reply: oneshot::Sender<Result<T>>,
}

impl<F: Fn(&mut Sql) -> Result<T> + Send, T: Send> Task for Work<F, T> {
    fn run(&mut self, sql: &mut Sql) -> Result<()> {
        let outcome = catch_unwind(AssertUnwindSafe(|| (self.work)(sql)));
        self.value = Some(outcome.map_err(|_| anyhow!("a database task panicked"))??);
        Ok(())
    }

    fn answer(self: Box<Self>, outcome: Result<()>) {
        let Self { value, reply, .. } = *self;
        let _ = reply.send(outcome.and_then(|()| value.context("the task did not run")));
    }
}

/// A connection that is made when it is needed, and made anew after any failure.
struct Link {
    location: Location,
    sql: Option<Sql>,
}

impl Link {
    fn to(location: &Location) -> Self {
        Self { location: location.clone(), sql: None }
    }

    fn with(&mut self, mut work: impl FnMut(&mut Sql) -> Result<()>) -> Result<()> {
        if self.sql.as_mut().is_some_and(|sql| work(sql).is_ok()) {
            return Ok(());
        }
        self.sql = None;
        let mut sql = self.location.connect()?;
        work(&mut sql)?;
        self.sql = Some(sql);
        Ok(())
    }

    fn serve_reads(&mut self, waiting: &Mutex<mpsc::Receiver<Box<dyn Task>>>) {
        let next = || waiting.lock().ok()?.recv().ok();
        while let Some(mut task) = next() {
            let outcome = self.with(|sql| task.run(sql));
            task.answer(outcome);
        }
    }

    fn serve_writes(&mut self, waiting: &mpsc::Receiver<Box<dyn Task>>) {
        while let Ok(first) = waiting.recv() {
            self.commit([first].into_iter().chain(waiting.try_iter()).take(MAX_BATCH).collect());
        }
    }

    fn commit(&mut self, mut batch: Vec<Box<dyn Task>>) {
        loop {
            let mut culprit = None;
            let outcome = self.with(|sql| {
                sql.transaction(|sql| {
                    let mut tasks = batch.iter_mut().enumerate();
                    culprit = None;
                    tasks.try_for_each(|(index, task)| task.run(sql).inspect_err(|_| culprit = Some(index)))
                })
            });
            match (outcome, culprit) {
                (Ok(()), _) => return batch.into_iter().for_each(|task| task.answer(Ok(()))),
                // One bad write must not fail those that happened to share its transaction.
                (Err(error), Some(index)) => batch.remove(index).answer(Err(error)),
                (Err(error), None) => {
                    return batch.into_iter().for_each(|task| task.answer(Err(anyhow!("{error:#}"))));
                }
            }
        }
    }
}
