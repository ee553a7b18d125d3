//! Export and import as JSON Lines: one whole record on each line, with when it first came.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use firstfault_diagnosis::units;
use firstfault_record::Record;
use serde::{Deserialize, Serialize};

use crate::api::record::report;
use crate::clock::now_us;
use crate::conclusion::Conclusions;
use crate::database::{Database, Location, Sql};
use crate::store::launches::{self, Report};

/// Far above any record, but it keeps a file with no line ends from filling the memory.
const MAX_LINE_BYTES: u64 = 1 << 30;
/// About how much goes into one transaction.
const BATCH_BYTES: usize = 1 << 20;

#[derive(Serialize)]
struct Line<'a> {
    #[serde(flatten)]
    record: &'a Record,
    received_us: i64,
}

#[derive(Deserialize)]
struct Arrival {
    received_us: Option<i64>,
}

pub async fn export(location: Location) -> Result<()> {
    if let Location::Sqlite(file) = &location {
        ensure!(file.try_exists().unwrap_or(true), "{location} does not exist");
    }
    let (database, mut out) = (Database::open(location).await?, BufWriter::new(io::stdout()));
    let mut after = 0;
    loop {
        let page = database.read(move |sql| launches::after(sql, after)).await?;
        let Some(&(last, _)) = page.last() else { return Ok(out.flush()?) };
        after = last;
        for (_, id) in page {
            let Some(found) = Conclusions::default().current(&database, &id).await? else { continue };
            serde_json::to_writer(
                &mut out,
                &Line { record: &found.record, received_us: found.launch.received_us },
            )?;
            out.write_all(b"\n")?;
        }
    }
}

/// A bad line is reported and passed over, and the rest are imported.
pub async fn import(location: Location, file: &Path) -> Result<()> {
    let mut input: Box<dyn BufRead> = match file.to_str() {
        Some("-") => Box::new(BufReader::new(io::stdin())),
        _ => Box::new(BufReader::new(
            File::open(file).with_context(|| format!("cannot read {}", file.display()))?,
        )),
    };
    let database = Database::open(location).await?;
    let (mut batch, mut batch_bytes, mut good, mut bad) = (Vec::new(), 0, 0, 0);
    for number in 1_u64.. {
        let mut line = Vec::new();
        let length = input.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line)?;
        ensure!(
            (length as u64) < MAX_LINE_BYTES,
            "{}:{number}: the line is longer than 1 GiB",
            file.display()
        );
        match parse(line.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&line)) {
            Ok(parsed) => batch.extend(parsed),
            Err(why) => {
                eprintln!("{}:{number}: {why}", file.display());
                bad += 1;
            }
        }
        batch_bytes += length;
        if batch_bytes > BATCH_BYTES || length == 0 {
            let reports = std::mem::take(&mut batch);
            (good, batch_bytes) = (good + reports.len() as u64, 0);
            database.write(move |sql| store(sql, &reports)).await?;
        }
        if length == 0 {
            break;
        }
    }
    Conclusions::default().pass(&database, 0).await?;
    println!("Imported {}.", units::count(good, "record"));
    ensure!(bad == 0, "passed over {}", units::count(bad, "bad line"));
    Ok(())
}

fn parse(line: &[u8]) -> Result<Option<(Report, i64)>, String> {
    if line.trim_ascii().is_empty() {
        return Ok(None);
    }
    let report = report(line)?;
    let Arrival { received_us } = serde_json::from_slice(line).map_err(|error| error.to_string())?;
    Ok(Some((report, received_us.unwrap_or(i64::MAX).clamp(0, now_us()))))
}

fn store(sql: &mut Sql, reports: &[(Report, i64)]) -> Result<()> {
    reports
        .iter()
        .try_for_each(|(report, received_us)| report.store(sql, now_us(), Some(*received_us)).map(drop))
}
