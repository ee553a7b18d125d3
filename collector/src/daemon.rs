//! The running collector: start-up, signals, and what systemd is told.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use firstfault_config::Settings;
use sd_notify::NotifyState;
use tokio::signal::unix::{SignalKind, signal};

use crate::database::{Database, Location};
use crate::http::listener;
use crate::incidents::{review, settlement, suspects};
use crate::setup::Setup;
use crate::store::events;
use crate::{App, alerts, api, conclusion, metrics, pages, relisting, retention, silence, tokens, wakeups};

/// Serves until SIGTERM or SIGINT.
pub async fn run(config: Option<&Path>) -> Result<()> {
    let mut hangup = signal(SignalKind::hangup())?;
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let mut setup = prepare(config)?;
    let location = Location::new(&setup.settings.collector)?;
    let listener = listener::bind(setup.settings.collector.listen)?;
    let (asked, address) = (setup.settings.collector.listen, listener.local_addr()?);
    setup.settings.collector.listen = address;
    let database = Database::open(location.clone()).await?;
    let newest = database.read(events::newest).await?;
    tracing::info!("keeping records in {location}");
    let scheme = if setup.tls.is_some() { "https" } else { "http" };
    let app = Arc::new(App::new(setup, database));

    let mut tasks = tokio::task::JoinSet::new();
    tasks.spawn(conclusion::run(Arc::clone(&app)));
    tasks.spawn(wakeups::run(Arc::clone(&app), newest));
    tasks.spawn(silence::watch(Arc::clone(&app)));
    tasks.spawn(settlement::run(Arc::clone(&app)));
    tasks.spawn(suspects::run(Arc::clone(&app)));
    tasks.spawn(review::run(Arc::clone(&app)));
    tasks.spawn(relisting::run(Arc::clone(&app)));
    tasks.spawn(alerts::delivery::run(Arc::clone(&app)));
    tasks.spawn(alerts::delivery::keep_firing(Arc::clone(&app)));
    tasks.spawn(retention::run(Arc::clone(&app)));
    tasks.spawn(feed_watchdog());
    let routes = api::routes().merge(pages::routes()).fallback(pages::fallback);
    let routes = routes.layer(axum::middleware::from_fn_with_state(Arc::clone(&app), metrics::count_request));
    let server =
        tokio::spawn(listener::serve(Arc::clone(&app), listener, routes.with_state(Arc::clone(&app))));
    tracing::info!("listening on {scheme}://{address}");
    notify(NotifyState::Ready);

    loop {
        tokio::select! {
            _ = hangup.recv() => match reload(&app, config, asked) {
                Ok(()) => tracing::info!("reloaded the settings"),
                Err(error) => tracing::error!("keeping the old settings: {error:#}"),
            },
            _ = terminate.recv() => break,
            _ = interrupt.recv() => break,
            // A collector that takes records and never alerts is worse than one that restarts.
            ended = tasks.join_next() => anyhow::bail!("a background task ended: {ended:?}"),
        }
    }
    notify(NotifyState::Stopping);
    app.wakeups.stop();
    server.await?;
    alerts::delivery::finish(&app).await;
    Ok(())
}

fn prepare(config: Option<&Path>) -> Result<Setup> {
    let settings = Settings::load(config)?;
    tokens::make_missing(&settings.collector)?;
    Setup::new(settings)
}

/// `asked` is the address that the settings gave at the start, whose port may be 0.
fn reload(app: &App, config: Option<&Path>, asked: std::net::SocketAddr) -> Result<()> {
    let (mut setup, old) = (prepare(config)?, app.setup());
    let (new, old) = (&mut setup.settings.collector, &old.settings.collector);
    ensure!(
        new.listen == asked && new.database == old.database,
        "a change to collector.listen or collector.database needs a restart"
    );
    new.listen = old.listen;
    app.replace_setup(setup);
    Ok(())
}

fn notify(state: NotifyState<'_>) {
    if let Err(error) = sd_notify::notify(false, &[state]) {
        tracing::warn!("cannot notify systemd: {error}");
    }
}

/// Shows that the runtime still turns. The database is left out: a restart would not mend it.
async fn feed_watchdog() {
    let period_us = std::env::var("WATCHDOG_USEC").ok().and_then(|period| period.parse::<u64>().ok());
    let Some(period_us @ 1..) = period_us else { return std::future::pending().await };
    loop {
        notify(NotifyState::Watchdog);
        tokio::time::sleep(Duration::from_micros(period_us / 3)).await;
    }
}
