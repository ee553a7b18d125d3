//! Takes in the agents' heartbeats, and answers them with the launches that have failed or are asked about.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use firstfault_record::{Heartbeat, HeartbeatReply, PeerState, Question};
use tokio::time::Instant;

use crate::App;
use crate::alerts::Routing;
use crate::clock::now_us;
use crate::database::Sql;
use crate::incidents::{self, suspects};
use crate::silence::strand;
use crate::store::nodes::{self, NodeStatus, Reboot};
use crate::store::{entries, events, launches};

/// The longest that any request is held.
pub const MAX_WAIT_MS: u64 = 120_000;
/// All nodes of a hung launch ask at about the same time, and once is enough for them.
const ASK_AT_MOST_EVERY: Duration = Duration::from_secs(1);

/// Takes in `host`'s heartbeat, and holds it until there is news of its launches or its wait is up.
pub async fn answer(app: &App, host: String, heartbeat: Heartbeat) -> Result<HeartbeatReply> {
    let received_us = now_us();
    let wait_ms = if heartbeat.stopping { 0 } else { heartbeat.wait_ms.min(MAX_WAIT_MS) };
    let deadline = Instant::now() + Duration::from_millis(wait_ms);
    let (host, ids): (Arc<str>, Arc<[String]>) = (host.into(), heartbeat.launches.as_slice().into());
    let running: Arc<[String]> = heartbeat.running().into();
    let unwarned: Arc<[String]> = heartbeat.unwarned.as_slice().into();
    let jobs: Vec<String> = heartbeat.jobs.iter().map(|job| job.launch.clone()).collect();
    let last_question = heartbeat.last_question;
    let mut asking = heartbeat.asking.clone();
    asking.retain(|question| !app.wakeups.was_asked(question, ASK_AT_MOST_EVERY));
    if !asking.is_empty() {
        ask(app, asking).await?;
    }
    let all_ids = [&*ids, &*unwarned, &jobs].concat();
    let interest = app.wakeups.interest(&all_ids);
    let (name, setup) = (Arc::clone(&host), app.setup());
    if app.database.write(move |sql| hear(sql, &setup.routing, &name, &heartbeat, received_us)).await? {
        app.conclusions.request();
    }
    loop {
        let failed = failed(app, Arc::clone(&host), Arc::clone(&ids), Arc::clone(&running)).await?;
        let warned = warned(app, Arc::clone(&unwarned)).await?;
        let questions = app.wakeups.questions(&jobs, last_question);
        let has_news = !failed.is_empty() || !warned.is_empty() || !questions.is_empty();
        if has_news || !interest.changed_before(deadline).await {
            return Ok(HeartbeatReply { received_us, answered_us: now_us(), failed, warned, questions });
        }
    }
}

/// Puts questions to their launches' nodes. Gives a number that none of them is below.
pub async fn ask(app: &App, questions: Vec<Question>) -> Result<i64> {
    let add = move |sql: &mut Sql| {
        let before = events::newest(sql)?;
        questions.iter().try_for_each(|question| events::add(sql, events::QUESTION, question))?;
        Ok(before + 1)
    };
    let number = app.database.write(add).await?;
    app.wakeups.look();
    Ok(number)
}

async fn warned(app: &App, ids: Arc<[String]>) -> Result<Vec<String>> {
    if ids.is_empty() {
        return Ok(Vec::new());
    }
    app.database.read(move |sql| entries::warned(sql, &ids)).await
}

/// The launches that have failed, and once each, those that may be hanging on a lost node.
async fn failed(
    app: &App,
    host: Arc<str>,
    ids: Arc<[String]>,
    running: Arc<[String]>,
) -> Result<Vec<String>> {
    if ids.is_empty() {
        return Ok(Vec::new());
    }
    let name = Arc::clone(&host);
    let look = move |sql: &mut Sql| {
        let untold = if running.is_empty() { Vec::new() } else { nodes::untold(sql, &name, &running)? };
        Ok((entries::failed(sql, &ids)?, untold))
    };
    let (mut failed, untold) = app.database.read(look).await?;
    if !untold.is_empty() {
        failed.extend(untold.iter().cloned());
        let tell =
            move |sql: &mut Sql| untold.iter().try_for_each(|id| nodes::mark_told(sql, &host, id, now_us()));
        app.database.write(tell).await?;
    }
    failed.sort();
    failed.dedup();
    Ok(failed)
}

/// Stores a heartbeat, and says whether the node's state changed.
fn hear(sql: &mut Sql, routing: &Routing, host: &str, heartbeat: &Heartbeat, now_us: i64) -> Result<bool> {
    let before = nodes::find(sql, host)?;
    let interval_ms = heartbeat.interval_ms.max(heartbeat.wait_ms.min(MAX_WAIT_MS)).clamp(100, 86_400_000);
    let mut node = NodeStatus {
        host: host.to_owned(),
        state: if heartbeat.stopping { PeerState::Stopped } else { PeerState::Alive },
        heard_us: now_us,
        interval_us: interval_ms as i64 * 1000,
        reboot: before.as_ref().and_then(|before| before.reboot),
        heartbeat: Heartbeat {
            launches: heartbeat.running(),
            ended: Vec::new(),
            asking: Vec::new(),
            machine_events: Vec::new(),
            ..heartbeat.clone()
        },
    };
    let (mut changed, mut counted) = (true, 0);
    if let Some(before) = &before {
        changed = before.state != node.state;
        if before.heartbeat.agent_started_us == heartbeat.agent_started_us {
            counted = before.heartbeat.launches_seen;
            node.heartbeat.launches_seen = heartbeat.launches_seen.max(counted);
        }
        if before
            .heartbeat
            .boot_id
            .as_ref()
            .zip(heartbeat.boot_id.as_ref())
            .is_some_and(|(old, new)| old != new)
        {
            node.reboot = Some(Reboot { last_heard_us: before.heard_us, back_us: now_us });
            strand(sql, before, now_us)?;
            changed = true;
        } else if before.state == PeerState::Silent {
            nodes::unstrand(sql, host)?;
        }
    }
    nodes::put(sql, &node)?;
    if heartbeat.launches_seen > counted {
        nodes::add_work(
            sql,
            host,
            (heartbeat.launches_seen - counted).try_into().unwrap_or(u32::MAX),
            now_us,
        )?;
    }
    suspects::machine_events(sql, routing, host, &heartbeat.machine_events, None)?;
    if changed {
        incidents::agent_heard(sql, routing, host)?;
        launches::reconsider(sql, now_us)?;
    }
    Ok(changed)
}
