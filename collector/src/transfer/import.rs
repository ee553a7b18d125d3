//! `firstfault-collector import`. It merges: where the database knows a thing already, that stands.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use firstfault_diagnosis::units;
use serde::Deserialize;
use serde_json::Value;

use super::{Settled, Standing, tables};
use crate::api::record::report;
use crate::clock::now_us;
use crate::conclusion::{self, Conclusions};
use crate::database::{Database, Location, Sql};
use crate::store::launches::Report;

/// Far above any record, but it keeps a file with no line ends from filling the memory.
const MAX_LINE_BYTES: u64 = 1 << 30;
/// About how much goes into one transaction.
const BATCH_BYTES: usize = 1 << 20;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Rows {
    table: String,
    rows: Vec<Value>,
}

struct Import {
    database: Database,
    batch: Vec<(Report, Standing)>,
    batch_bytes: usize,
    /// Each incident's id in the file, and here.
    incidents: HashMap<i64, i64>,
    records: u64,
    last_id: String,
}

/// A bad line is reported and passed over, and the rest are imported.
pub async fn run(location: Location, file: &Path) -> Result<()> {
    let mut input: Box<dyn BufRead> = match file.to_str() {
        Some("-") => Box::new(BufReader::new(io::stdin())),
        _ => Box::new(BufReader::new(
            File::open(file).with_context(|| format!("cannot read {}", file.display()))?,
        )),
    };
    let database = Database::open(location.clone()).await?;
    let (batch, incidents, last_id) = Default::default();
    let (mut import, mut bad) =
        (Import { database, batch, batch_bytes: 0, incidents, records: 0, last_id }, 0);
    for number in 1_u64.. {
        let mut line = Vec::new();
        let length = input.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line)?;
        ensure!(
            (length as u64) < MAX_LINE_BYTES,
            "{}:{number}: the line is longer than 1 GiB",
            file.display()
        );
        if length == 0 {
            break;
        }
        if let Err(why) = import.take(line.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&line)).await? {
            eprintln!("{}:{number}: {why}", file.display());
            bad += 1;
        }
    }
    import.flush().await?;
    Conclusions::default().pass(&import.database, 0).await?;
    println!("Imported {} into {location}.", units::count(import.records, "record"));
    ensure!(bad == 0, "passed over {}", units::count(bad, "bad line"));
    Ok(())
}

impl Import {
    /// The outer error is the database's, and the inner one the line's.
    async fn take(&mut self, line: &[u8]) -> Result<Result<(), String>> {
        if line.trim_ascii().is_empty() {
            return Ok(Ok(()));
        }
        if let Ok(rows) = serde_json::from_slice(line) {
            return self.take_rows(rows).await;
        }
        let standing = || serde_json::from_slice::<Standing>(line).map_err(|error| error.to_string());
        let (report, mut standing) = match report(line).and_then(|report| Ok((report, standing()?))) {
            Ok(parsed) => parsed,
            Err(why) => return Ok(Err(why)),
        };
        // A failure whose incident did not come along is grouped anew.
        standing.settled = standing.settled.and_then(|settled| match settled.incident {
            Some(id) => Some(Settled { incident: Some(*self.incidents.get(&id)?), ..settled }),
            None => Some(settled),
        });
        self.records += u64::from(std::mem::replace(&mut self.last_id, report.id.clone()) != report.id);
        self.batch.push((report, standing));
        self.batch_bytes += line.len();
        if self.batch_bytes > BATCH_BYTES {
            self.flush().await?;
        }
        Ok(Ok(()))
    }

    async fn take_rows(&mut self, Rows { table, rows }: Rows) -> Result<Result<(), String>> {
        let Some(known) = tables::ALL.iter().find(|known| known.name == table) else {
            return Ok(Err(format!("this release has no table {table:?}: upgrade firstfault")));
        };
        let restore =
            move |sql: &mut Sql| rows.iter().map(|row| (known.restore)(sql, row)).collect::<Result<Vec<_>>>();
        match self.database.write(restore).await {
            Ok(renumbered) => self.incidents.extend(renumbered.into_iter().flatten()),
            Err(error) if error.is::<serde_json::Error>() => {
                return Ok(Err(format!("not rows of {table}: {error}")));
            }
            Err(error) => return Err(error),
        }
        Ok(Ok(()))
    }

    async fn flush(&mut self) -> Result<()> {
        let batch = std::mem::take(&mut self.batch);
        self.batch_bytes = 0;
        self.database.write(move |sql| store(sql, &batch)).await
    }
}

/// A record that had been counted is listed in the same transaction, or a running collector would count it again.
fn store(sql: &mut Sql, batch: &[(Report, Standing)]) -> Result<()> {
    for (report, standing) in batch {
        report.store(sql, now_us(), Some(standing.received_us.unwrap_or(i64::MAX).clamp(0, now_us())))?;
    }
    let counted =
        || batch.iter().filter_map(|(report, standing)| Some((&report.id, standing.settled.as_ref()?)));
    conclusion::list_now(sql, counted().map(|(id, _)| id.as_str()))?;
    for (id, Settled { incident, blames, gist }) in counted() {
        let launch: i64 = sql.one("SELECT number FROM launches WHERE id = ?1", &[id])?;
        let restored = sql.execute(
            "UPDATE entries SET incident = ?2, blames = ?3, settled_as = ?4 WHERE launch = ?1 AND settled_as IS NULL",
            &[&launch, incident, blames, gist],
        )?;
        if restored > 0 {
            sql.execute("DELETE FROM unsettled WHERE launch = ?1", &[&launch])?;
        }
    }
    Ok(())
}
