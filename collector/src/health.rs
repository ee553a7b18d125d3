//! Whether the collector can store a record now.
//!
//! A full disk still answers reads. So after any write has failed, the answer is no until a trial write
//! succeeds: behind a load balancer no post would come to show that the database has recovered.

use std::time::{Duration, Instant};

use anyhow::Result;
use tokio::sync::Mutex;

use crate::database::Database;
use crate::store::events;

/// More than a usual post adds, so that the trial does not pass where posts fail.
const TRIAL_BYTES: usize = 1 << 20;
/// Anyone may ask, and must not keep the disk busy that way.
const TRIAL_EVERY: Duration = Duration::from_secs(1);

/// When the last trial ended.
#[derive(Default)]
pub struct Health(Mutex<Option<Instant>>);

impl Health {
    pub async fn is_good(&self, database: &Database) -> bool {
        if database.read(events::newest).await.is_err() {
            return false;
        }
        let mut tried = self.0.lock().await;
        if database.has_failed() && tried.is_none_or(|tried| tried.elapsed() > TRIAL_EVERY) {
            if try_writing(database).await.is_ok() {
                database.forget_failure();
            }
            *tried = Some(Instant::now());
        }
        !database.has_failed()
    }
}

async fn try_writing(database: &Database) -> Result<()> {
    let clear = || database.write(|sql| sql.execute("DELETE FROM probes", &[]));
    clear().await?;
    // Random, since PostgreSQL compresses.
    let padding: String = std::iter::repeat_with(fastrand::alphanumeric).take(TRIAL_BYTES).collect();
    database.write(move |sql| sql.execute("INSERT INTO probes VALUES (?1)", &[&padding])).await?;
    clear().await.map(drop)
}
