//! Follows the event log, and wakes the requests that are held for a launch or for any event.
//! Questions for nodes pass through the log too, so each reaches whichever collector a node talks to.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::Result;
use firstfault_record::Question;
use tokio::sync::{Notify, watch};
use tokio::time::Instant;

use crate::App;
use crate::database::Sql;
use crate::store::events;

/// How soon another collector's events are noticed.
const POLL: Duration = Duration::from_millis(200);

/// How long a question waits for a node that is between two heartbeats.
const QUESTION_LIFE: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Wakeups {
    held: Mutex<HashMap<String, Vec<Arc<Notify>>>>,
    /// For each launch, the latest question of each reason, and when it came.
    asked: Mutex<HashMap<String, Vec<(Question, Instant)>>>,
    written: Notify,
    newest: watch::Sender<i64>,
    stopping: watch::Sender<bool>,
}

/// A request's interest in some launches. Changes count from when it is made, so make it first and
/// look at the database second.
pub struct Interest<'a> {
    wakeups: &'a Wakeups,
    ids: &'a [String],
    changed: Arc<Notify>,
}

impl Wakeups {
    /// Reads the log now, since this collector may have added to it.
    pub fn look(&self) {
        self.written.notify_one();
    }

    /// Follows the number of the newest event.
    pub fn newest(&self) -> watch::Receiver<i64> {
        self.newest.subscribe()
    }

    /// Lets every held request go.
    pub fn stop(&self) {
        self.stopping.send_replace(true);
    }

    pub async fn stopped(&self) {
        let _ = self.stopping.subscribe().wait_for(|&stopping| stopping).await;
    }

    pub fn interest<'a>(&'a self, ids: &'a [String]) -> Interest<'a> {
        let changed = Arc::new(Notify::new());
        let mut held = self.held();
        for id in ids {
            held.entry(id.clone()).or_default().push(Arc::clone(&changed));
        }
        Interest { wakeups: self, ids, changed }
    }

    /// The questions about these launches that are later than `number`.
    pub fn questions(&self, launches: &[String], number: i64) -> Vec<Question> {
        let asked = self.asked();
        let about = launches.iter().filter_map(|id| asked.get(id)).flatten();
        let open = about.filter(|(question, at)| question.number > number && at.elapsed() < QUESTION_LIFE);
        open.map(|(question, _)| question.clone()).collect()
    }

    /// Whether the same has been asked within `time`.
    pub fn was_asked(&self, question: &Question, time: Duration) -> bool {
        let is_same =
            |(earlier, at): &(Question, Instant)| earlier.reason == question.reason && at.elapsed() < time;
        self.asked().get(&question.launch).is_some_and(|earlier| earlier.iter().any(is_same))
    }

    fn remember(&self, questions: Vec<Question>) {
        let mut asked = self.asked();
        asked.retain(|_, earlier| earlier.iter().any(|(_, at)| at.elapsed() < QUESTION_LIFE));
        for question in questions {
            let earlier = asked.entry(question.launch.clone()).or_default();
            earlier.retain(|(other, _)| other.reason != question.reason);
            earlier.push((question, Instant::now()));
        }
    }

    fn asked(&self) -> MutexGuard<'_, HashMap<String, Vec<(Question, Instant)>>> {
        self.asked.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn held(&self) -> MutexGuard<'_, HashMap<String, Vec<Arc<Notify>>>> {
        self.held.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Interest<'_> {
    /// Waits for a change. False if the time is up or the collector is stopping.
    pub async fn changed_before(&self, deadline: Instant) -> bool {
        Instant::now() < deadline
            && tokio::select! {
                () = self.changed.notified() => true,
                () = tokio::time::sleep_until(deadline) => false,
                () = self.wakeups.stopped() => false,
            }
    }
}

impl Drop for Interest<'_> {
    fn drop(&mut self) {
        let mut held = self.wakeups.held();
        for id in self.ids {
            let Some(waiting) = held.get_mut(id) else { continue };
            waiting.retain(|other| !Arc::ptr_eq(other, &self.changed));
            if waiting.is_empty() {
                held.remove(id);
            }
        }
    }
}

/// Follows the log after the event `seen` for as long as the collector runs.
pub async fn run(app: Arc<App>, mut seen: i64) {
    loop {
        let _ = tokio::time::timeout(POLL, app.wakeups.written.notified()).await;
        // The tasks that write report a failing database. Held requests time out meanwhile.
        if let Ok(newest) = wake_after(&app, seen).await {
            seen = newest;
        }
    }
}

async fn wake_after(app: &App, seen: i64) -> Result<i64> {
    let newest = app.database.read(events::newest).await?;
    if newest > seen {
        let read = move |sql: &mut Sql| {
            Ok((events::wakes(sql, seen, newest)?, events::questions(sql, seen, newest)?))
        };
        let (mut ids, questions) = app.database.read(read).await?;
        ids.extend(questions.iter().map(|question| question.launch.clone()));
        app.wakeups.remember(questions);
        let held = app.wakeups.held();
        ids.iter().filter_map(|id| held.get(id)).flatten().for_each(|changed| changed.notify_one());
        app.wakeups.newest.send_replace(newest);
    }
    Ok(newest.max(seen))
}
