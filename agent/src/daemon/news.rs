//! Acts on the tracker's news: spools each part of a record, and leaves reports that no prefix could print.

use std::rc::Rc;

use firstfault_diagnosis::conclude;
use firstfault_node::as_user;
use firstfault_node::output_file::Home;
use firstfault_node::tracker::{News, Part};
use firstfault_record::Cause;
use tokio::task::{spawn_blocking, spawn_local};
use tracing::{info, warn};

use super::agent::Agent;
use super::gathering;

const MOST_MACHINE_EVENTS: usize = 64;

pub(super) fn take(agent: &Rc<Agent>, news: News) {
    match news {
        News::LaunchesChanged => {
            agent.changed.notify_one();
            agent.monitors.launches_changed.notify_one();
        }
        News::Machine(event) => {
            warn!("the kernel reports: {}", event.text);
            let mut events = agent.machine_events.borrow_mut();
            if events.len() < MOST_MACHINE_EVENTS {
                events.push(event);
            }
            agent.changed.notify_one();
        }
        News::Store(mut part) => {
            conclude(&mut part.record);
            agent.open.borrow_mut().insert(part.name.clone(), (*part).clone());
            spawn_local(store(agent.clone(), *part));
        }
        News::Close(name) => drop(spawn_local(close(agent.clone(), name))),
        News::Leave { part, report_in } => drop(spawn_local(leave(agent.clone(), *part, report_in))),
        News::Tell { prefix, notice } => agent.tell(prefix, notice),
    }
}

async fn store(agent: Rc<Agent>, Part { name, record, .. }: Part) {
    // The turn is taken first, so that snapshots reach the disk in order.
    let _turn = agent.keeping.lock().await;
    let deliver = agent.endpoint().exists().await;
    agent.store.with(move |disk| disk.put(&name, &record, deliver)).await;
    agent.spooled.notify_one();
}

async fn close(agent: Rc<Agent>, name: String) {
    let _turn = agent.keeping.lock().await;
    let Some(Part { uid, record, .. }) = agent.open.borrow_mut().remove(&name) else { return };
    if record.verdict.cause != Cause::None {
        info!("recorded {} of job {}", record.id, record.job.id.as_deref().unwrap_or("none"));
    }
    agent.store.with(move |disk| disk.close(&name, uid, &record)).await;
}

async fn leave(agent: Rc<Agent>, Part { uid, record, .. }: Part, report_in: Option<Home>) {
    let record = gathering::gather_at_leisure(&agent, record).await;
    let (id, folder) = (record.id.clone(), agent.settings().prefix.record_dir.clone());
    if record.verdict.cause != Cause::None
        && let Ok(Err(error)) =
            spawn_blocking(move || as_user::leave_record(uid, record, folder, report_in)).await
    {
        warn!("cannot leave the report of {id} with its user: {error}");
    }
}
