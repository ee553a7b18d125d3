//! Answers `firstfault show` and `list`, from this node's records and the collector's.
//!
//! The caller's uid comes from the kernel, and every answer holds that user's records alone.

use std::rc::Rc;

use firstfault_node::collector_query;
use firstfault_node::query::{self, Answer, Filter, Question};
use firstfault_node::tracker::Tracker;
use firstfault_record::{Record, RunningLaunch, StacksAnswer};
use tokio::time::{Instant, timeout_at};

use super::agent::Agent;
use super::hangs;

/// The most launches whose stacks are taken for one question.
const MOST_SHOWN: usize = 20;

pub(super) async fn answer(agent: &Agent, uid: u32, mut question: Question) -> Answer {
    if let Question::List { filter, .. } = &mut question {
        // On another cluster of this collector, the same uid may be someone else's.
        filter.cluster.clone_from(&agent.settings().cluster);
    }
    let endpoint = agent.endpoint();
    let (collector, local) = tokio::join!(collector_query::ask(&endpoint, Some(uid), &question), async {
        match question.clone() {
            Question::List { cursor: Some(_), .. } => Vec::new(),
            Question::List { filter, .. } => local_digests(agent, uid, filter).await,
            Question::Whole { id } => local_parts(agent, uid, id).await,
        }
    });
    Answer { collector, local }
}

/// The answer to `Request::Stacks`. Without a collector it holds this node's ranks alone.
pub(super) async fn stacks(agent: &Rc<Agent>, uid: u32, job: &str) -> Result<StacksAnswer, String> {
    let (endpoint, settings) = (agent.endpoint(), agent.settings());
    let of_all = collector_query::stacks(&endpoint, Some(uid), job, settings.cluster.as_deref()).await;
    // A launch that has only just begun is not yet known to the collector.
    if of_all.as_ref().is_ok_and(|answer| answer.question > 0) {
        return of_all;
    }
    let mut running = agent.ask_tracker(Tracker::running).await.unwrap_or_default();
    running.retain(|launch| launch.uid == uid && RunningLaunch::new(&launch.id, &launch.job).is_called(job));
    let (mut records, deadline) = (Vec::new(), Instant::now() + query::STACKS_TIME);
    for launch in running.iter().take(MOST_SHOWN) {
        records.extend(timeout_at(deadline, hangs::stacks_now(agent, launch.key)).await.ok().flatten());
    }
    if records.is_empty() { of_all } else { Ok(StacksAnswer { records, ..StacksAnswer::default() }) }
}

async fn local_parts(agent: &Agent, uid: u32, id: String) -> Vec<Record> {
    let mut parts = agent.open_records(uid);
    parts.retain(|record| record.id == id);
    parts.extend(agent.store.with(move |disk| disk.records_of(uid).get(&id)).await);
    parts
}

async fn local_digests(agent: &Agent, uid: u32, filter: Filter) -> Vec<Record> {
    let open = agent.open_records(uid).into_iter().filter(|record| filter.matches(record));
    let mut digests: Vec<Record> = open.map(|record| query::digest(&record)).collect();
    digests.extend(agent.store.with(move |disk| disk.records_of(uid).list(&filter)).await);
    digests
}
