//! Empties the spool into the endpoint, backing off while that fails.

use std::rc::Rc;
use std::time::Duration;

use firstfault_node::endpoint::{Endpoint, Failure};
use firstfault_node::query::digest;
use firstfault_record::Record;
use tracing::warn;

use super::agent::Agent;

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// Doubles with each failure. The jitter keeps a cluster's agents from coming back in step.
fn pause(failures: u32) -> Duration {
    FIRST_PAUSE.saturating_mul(1 << failures.min(16)).min(LONGEST_PAUSE).mul_f64(0.5 + fastrand::f64() / 2.0)
}

pub(super) async fn run(agent: Rc<Agent>) {
    let mut failures = 0;
    loop {
        let Some(parcel) = agent.store.with(|disk| disk.spool.next()).await else {
            agent.spooled.notified().await;
            continue;
        };
        let endpoint = agent.endpoint();
        match post(&endpoint, parcel.body.clone()).await {
            Ok(()) => agent.store.with(move |disk| disk.spool.delivered(&parcel)).await,
            Err(Failure::Refused(why)) => {
                agent.store.with(move |disk| disk.spool.refuse(&parcel, &why)).await
            }
            Err(failure) => {
                failures += 1;
                match failure {
                    Failure::Later(Some(asked)) => tokio::time::sleep(asked + pause(0)).await,
                    _ if endpoint.has_untried(failures) => {}
                    _ => drop(tokio::time::timeout(pause(failures), agent.recovered.notified()).await),
                }
                continue;
            }
        }
        failures = 0;
    }
}

/// Posts a record. One that is refused, as for its size, goes in ever smaller forms, so that admins
/// still learn of the failure.
async fn post(endpoint: &Endpoint, mut body: Vec<u8>) -> Result<(), Failure> {
    let why = match endpoint.post(body.clone()).await {
        Err(Failure::Refused(why)) => why,
        outcome => return outcome,
    };
    while let Ok(Some(less)) = tokio::task::spawn_blocking(move || smaller(&body)).await {
        body = less;
        match endpoint.post(body.clone()).await {
            Err(Failure::Refused(_)) => {}
            outcome => {
                return outcome.inspect(|()| warn!("delivered a record cut to {} bytes: {why}", body.len()));
            }
        }
    }
    Err(Failure::Refused(why))
}

/// The record at about half its size. At the last it is only its job and its verdict.
fn smaller(body: &[u8]) -> Option<Vec<u8>> {
    let mut record =
        serde_json::from_slice::<Record>(body).ok().filter(|record| !record.observers.is_empty())?;
    // The collector derives these again.
    record.ranks.clear();
    for observer in &mut record.observers {
        observer.trim_to(serde_json::to_vec(observer).ok()?.len() / 2);
    }
    let trimmed = serde_json::to_vec(&record).ok()?;
    if trimmed.len() < body.len() * 9 / 10 {
        return Some(trimmed);
    }
    let mut summary = digest(&record);
    summary
        .verdict
        .gaps
        .push("the endpoint refused the evidence, so this is one node's verdict alone".into());
    serde_json::to_vec(&summary).ok()
}

#[cfg(test)]
mod tests {
    use firstfault_record::{Cause, Coverage, Launch, Node, Observer, ObserverKind, Rank, Source};

    use super::*;

    #[test]
    fn pauses_grow_to_a_limit_and_differ() {
        assert!(
            pause(1) <= 2 * FIRST_PAUSE && pause(5) > 8 * FIRST_PAUSE && pause(u32::MAX) <= LONGEST_PAUSE
        );
        assert!((0..8).any(|_| pause(9) != pause(9)));
    }

    #[test]
    fn a_refused_record_shrinks_step_by_step_to_its_verdict_and_keeps_its_first_fault() {
        let rank = |number: u32| Rank {
            rank: Some(number),
            pid: number,
            signal: Some(if number == 700 { 11 } else { 15 }),
            ended_us: Some(if number == 700 { 1 } else { 900_000 }),
            ..Rank::default()
        };
        let observer = Observer {
            kind: ObserverKind::Agent,
            host: Some("n1".into()),
            finished: true,
            node: Some(Node::default()),
            launch: Launch { world_size: Some(1000), ..Launch::default() },
            sources: vec![Source { coverage: Coverage::Full, ..Source::default() }],
            ranks: (0..1000).map(rank).collect(),
            ..Observer::default()
        };
        let mut record = Record::new("1000-a", [observer]);
        firstfault_diagnosis::conclude(&mut record);
        let forms = std::iter::successors(serde_json::to_vec(&record).ok(), |body| smaller(body));
        let forms: Vec<Record> = forms.take(30).map(|body| serde_json::from_slice(&body).unwrap()).collect();
        assert!((5..30).contains(&forms.len()) && forms.last().unwrap().observers.is_empty());
        for (index, mut form) in forms.into_iter().enumerate() {
            firstfault_diagnosis::conclude(&mut form);
            assert_eq!(
                (&form.verdict.cause, form.verdict.origin.rank),
                (&Cause::SegmentationFault, Some(700))
            );
            let gaps = form.verdict.gaps.join("; ");
            assert_eq!(gaps.contains("too large") || gaps.contains("refused"), index > 0, "{index}: {gaps}");
        }
    }
}
