//! `firstfault-agent`: the watcher's thread, and beside it one thread of tasks for socket, disk and HTTP.

mod agent;
mod delivery;
mod gathering;
mod handoff;
mod hang_notices;
mod hangs;
mod heartbeat;
mod monitors;
mod news;
mod offset;
mod prefix;
mod questions;
mod socket;
mod spool;
mod store;

use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, bail};
use firstfault_config::Settings;
use firstfault_node::endpoint::Endpoint;
use firstfault_node::tracker::{Event, Scope, Tracker};
use firstfault_node::watcher;
use firstfault_record::{Coverage, Heartbeat};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use sd_notify::NotifyState;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;
use tokio::task::{LocalSet, spawn_local};
use tokio::time::{sleep, timeout};
use tracing::{error, info, warn};
use tracing_subscriber::prelude::*;

use self::agent::Agent;
use self::store::Store;

const PRUNE_EVERY: Duration = Duration::from_secs(6 * 3600);
/// How long stopping waits for the disk, and then for the collector.
const FAREWELL: Duration = Duration::from_secs(2);

/// Checks what the settings name: the token and the certificates.
pub fn check(settings: &Settings) -> anyhow::Result<()> {
    settings.endpoint.token()?;
    Endpoint::new(&settings.endpoint).map(drop)
}

/// Runs the agent until SIGTERM or SIGINT.
pub fn run(config: Option<PathBuf>) -> anyhow::Result<()> {
    let settings = Settings::load(config.as_deref())?;
    firstfault_node::heap::share_one_arena();
    start_logging();
    firstfault_node::as_user::allow_children();
    // Each helps where it is allowed: a descriptor for every rank, and a CPU when a rank faults.
    let _ = getrlimit(Resource::RLIMIT_NOFILE)
        .and_then(|(_, most)| setrlimit(Resource::RLIMIT_NOFILE, most, most));
    let _ = rustix::process::setpriority_process(None, -10);
    let _ = std::fs::write("/proc/self/oom_score_adj", "-1000");
    let mut builder = tokio::runtime::Builder::new_current_thread();
    let runtime = builder.enable_all().thread_keep_alive(Duration::from_secs(2)).build()?;
    let result = LocalSet::new().block_on(&runtime, serve(config, settings));
    runtime.shutdown_background();
    result
}

/// To standard error, or with priorities to the journal if that is where it leads.
fn start_logging() {
    // The variable alone proves nothing: every shell below a service inherits it.
    let stream =
        rustix::fs::fstat(std::io::stderr()).map(|stream| format!("{}:{}", stream.st_dev, stream.st_ino));
    let is_journal = stream.is_ok_and(|stream| std::env::var("JOURNAL_STREAM") == Ok(stream));
    let journal = is_journal.then(tracing_journald::layer).and_then(Result::ok);
    let stderr = journal
        .is_none()
        .then(|| tracing_subscriber::fmt::layer().with_target(false).with_writer(std::io::stderr));
    let own = tracing_subscriber::filter::Targets::new().with_target("firstfault", tracing::Level::INFO);
    tracing_subscriber::registry().with(journal).with(stderr).with(own).init();
}

async fn serve(config: Option<PathBuf>, settings: Settings) -> anyhow::Result<()> {
    let [hangup, terminate, interrupt] =
        [SignalKind::hangup(), SignalKind::terminate(), SignalKind::interrupt()].map(signal);
    let (mut hangup, mut terminate, mut interrupt) = (hangup?, terminate?, interrupt?);
    let endpoint = Endpoint::new(&settings.endpoint)?;
    let listener = socket::listen(&settings.agent.socket)?;
    let (socket, (tell, mut news)) = (settings.agent.socket.clone(), mpsc::unbounded_channel());
    let store = Store::open(&settings.agent)?;
    handoff::prepare(&settings.agent);
    let watcher = watcher::start(Scope::Node, &settings, move |news| drop(tell.send(news)))?;
    let agent = Rc::new(Agent::new(settings, endpoint, store, watcher));
    let sources = agent.ask_tracker(Tracker::sources).await.context("the watcher did not start")?;
    for source in sources.iter().filter(|source| source.coverage != Coverage::Full) {
        warn!(
            "{} evidence is {}: {}",
            source.kind,
            source.coverage,
            source.note.as_deref().unwrap_or_default()
        );
    }
    let deliver = agent.endpoint().exists().await;
    agent.store.with(move |disk| disk.close_abandoned(deliver)).await;
    let mut tasks = tokio::task::JoinSet::new();
    tasks.spawn_local(socket::run(agent.clone(), listener));
    tasks.spawn_local(delivery::run(agent.clone()));
    tasks.spawn_local(heartbeat::run(agent.clone()));
    tasks.spawn_local(handoff::run(agent.clone()));
    tasks.spawn_local(hangs::run(agent.clone()));
    tasks.spawn_local(prune(agent.clone()));
    spawn_local(pet_watchdog(agent.clone()));
    info!("watching {}; listening on {}", agent.site().host, socket.display());
    let _ = sd_notify::notify(false, &[NotifyState::Ready]);

    loop {
        tokio::select! {
            news = news.recv() => news::take(&agent, news.context("the watcher has stopped")?),
            ended = tasks.join_next() => bail!("a task has stopped: {ended:?}"),
            _ = hangup.recv() => match async { agent.reload(Settings::load(config.as_deref())?).await }.await {
                Ok(()) => info!("reloaded the settings"),
                Err(error) => error!("keeping the old settings: {error:#}"),
            },
            _ = terminate.recv() => break,
            _ = interrupt.recv() => break,
        }
    }

    let _ = sd_notify::notify(false, &[NotifyState::Stopping]);
    tasks.abort_all();
    let _ = std::fs::remove_file(socket);
    agent.watcher.send(Event::Stopping);
    agent.ask_tracker(|_| ()).await;
    std::iter::from_fn(|| news.try_recv().ok()).for_each(|news| news::take(&agent, news));
    tokio::task::yield_now().await;
    let _ = timeout(FAREWELL, agent.keeping.lock()).await;
    let _ = timeout(FAREWELL, agent.store.with(|disk| disk.spool.flush())).await;
    // Without this the collector would take the silence for a lost node.
    let goodbye = Heartbeat { stopping: true, ..heartbeat::compose(&agent, Duration::ZERO).await };
    let _ = timeout(FAREWELL, agent.endpoint().beat(&goodbye)).await;
    Ok(())
}

async fn prune(agent: Rc<Agent>) {
    loop {
        let age = agent.settings().agent.keep_records.0;
        agent.store.with(move |disk| disk.prune(age)).await;
        sleep(PRUNE_EVERY).await;
    }
}

/// Tells systemd that both threads are turning.
async fn pet_watchdog(agent: Rc<Agent>) {
    let mut limit_us = 0;
    while sd_notify::watchdog_enabled(false, &mut limit_us) && agent.ask_tracker(|_| ()).await.is_some() {
        let _ = sd_notify::notify(false, &[NotifyState::Watchdog]);
        sleep(Duration::from_micros(limit_us / 3)).await;
    }
}
