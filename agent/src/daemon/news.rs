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
            agent.open.borrow_mut().insert(part.name.clone(), Rc::new((*part).clone()));
            spawn_local(store(agent.clone(), *part));
        }
        News::Close(name) => {
            if let Some(part) = agent.open.borrow().get(&name) {
                spawn_local(close(agent.clone(), part.clone()));
            }
        }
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

async fn close(agent: Rc<Agent>, part: Rc<Part>) {
    let _turn = agent.keeping.lock().await;
    // A launch is stored again when its job ends. If that came while the disk was busy, it has a close of its own.
    agent.open.borrow_mut().retain(|_, latest| !Rc::ptr_eq(latest, &part));
    let Part { name, uid, record, .. } = Rc::unwrap_or_clone(part);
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

#[cfg(test)]
mod tests {
    use firstfault_config::Settings;
    use firstfault_node::endpoint::Endpoint;
    use firstfault_node::tracker::Scope;
    use firstfault_node::watcher;
    use firstfault_record::Record;
    use tokio::task::LocalSet;

    use super::*;
    use crate::daemon::store::Store;

    #[tokio::test]
    async fn a_launch_that_is_closed_twice_before_the_disk_answers_leaves_nothing_open() {
        let (state, mut settings) = (tempfile::tempdir().unwrap(), Settings::default());
        settings.agent.state_dir = state.path().into();
        settings.agent.socket = state.path().join("agent.sock");
        // Nothing is sent: no task delivers the spool.
        settings.endpoint.url = Some("http://127.0.0.1:1/".into());
        let (endpoint, store) =
            (Endpoint::new(&settings.endpoint).unwrap(), Store::open(&settings.agent).unwrap());
        let watcher = watcher::start(Scope::Prefix(std::process::id()), &settings, drop).unwrap();
        let agent = Rc::new(Agent::new(settings, endpoint, store, watcher));

        let tasks = LocalSet::new();
        let part = Part { name: "7-a".into(), uid: 7, failed: true, record: Record::new("7-a", []) };
        let take_all = async {
            for _ in 0..2 {
                take(&agent, News::Store(part.clone().into()));
                take(&agent, News::Close(part.name.clone()));
            }
        };
        tasks.run_until(take_all).await;
        tasks.await;

        assert!(agent.open_records(7).is_empty());
        assert_eq!(state.path().join("open").read_dir().unwrap().count(), 0);
        assert!(agent.store.with(|disk| disk.records_of(7).get("7-a")).await.is_some());
    }
}
