//! Fills in the entries and charges that a migration left out, from the stored records.
//!
//! It runs beside the collector's other work, so that a large database does not hold up the start.
//! A verdict stays as it was listed, because incidents and alerts have counted it.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;

use crate::App;
use crate::database::Sql;
use crate::listing::Listing;
use crate::store::entries;

const RETRY: Duration = Duration::from_secs(5);

/// Idles once it is done, as a task that ends stops the collector.
pub async fn run(app: Arc<App>) {
    loop {
        match batch(&app).await {
            Ok(0) => return std::future::pending().await,
            Ok(_) => {}
            Err(error) => {
                tracing::warn!("cannot add up older records: {error:#}");
                tokio::time::sleep(RETRY).await;
            }
        }
    }
}

/// Takes the newest first, and gives how many it took.
async fn batch(app: &App) -> Result<usize> {
    let newest = "SELECT launch, id FROM outdated LEFT JOIN launches ON number = launch ORDER BY launch DESC LIMIT 128";
    let rows: Vec<(i64, Option<String>)> = app.database.read(|sql| sql.all(newest, &[])).await?;
    let mut measured = Vec::new();
    for (launch, id) in rows {
        measured.push((launch, measure(app, id).await?));
    }
    let count = measured.len();
    let store =
        move |sql: &mut Sql| measured.iter().try_for_each(|(launch, fresh)| relist(sql, *launch, fresh));
    if count > 0 {
        app.database.write(store).await?;
    }
    Ok(count)
}

/// `None` for a record that has been deleted or is damaged.
async fn measure(app: &App, id: Option<String>) -> Result<Option<Listing>> {
    let Some(id) = id else { return Ok(None) };
    match app.conclusions.listed(&app.database, &id).await {
        Err(error) if error.is::<serde_json::Error>() => {
            tracing::error!("cannot read {id}, so it is in no total: {error}");
            Ok(None)
        }
        found => Ok(found?.map(|found| Listing::new(&found.record, 0, 0))),
    }
}

fn relist(sql: &mut Sql, launch: i64, fresh: &Option<Listing>) -> Result<()> {
    sql.execute("DELETE FROM outdated WHERE launch = ?1", &[&launch])?;
    let Some(Listing { node_count, core_count, gpu_count, .. }) = *fresh else { return Ok(()) };
    // One that has cores was listed again meanwhile, for a late report.
    let Some(old) = entries::listing(sql, launch)?.filter(|old| old.core_count == 0) else { return Ok(()) };
    entries::put(sql, launch, &Listing { node_count, core_count, gpu_count, ..old }).map(drop)
}
