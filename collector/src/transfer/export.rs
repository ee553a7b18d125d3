//! `firstfault-collector export`.

use std::io::{self, BufWriter, Write};

use anyhow::{Result, ensure};
use firstfault_record::Record;

use super::tables::{self, Table};
use super::{Settled, Standing};
use crate::as_posted;
use crate::conclusion::{Concluded, Conclusions};
use crate::database::{Database, Location, Sql};
use crate::store::launches;

pub async fn run(location: Location, records_only: bool) -> Result<()> {
    if let Location::Sqlite(file) = &location {
        ensure!(file.try_exists().unwrap_or(true), "{location} does not exist");
    }
    let (database, mut out) = (Database::open(location).await?, BufWriter::new(io::stdout()));
    if !records_only {
        write_tables(&database, &mut out).await?;
    }
    let mut after = 0;
    loop {
        let page = database.read(move |sql| launches::after(sql, after)).await?;
        let Some(&(last, _)) = page.last() else { return Ok(out.flush()?) };
        after = last;
        for (_, id) in page {
            if let Some(found) = Conclusions::default().current(&database, &id).await? {
                write_record(&database, found, &mut out).await?;
            }
        }
    }
}

async fn write_tables(database: &Database, out: &mut impl Write) -> Result<()> {
    for Table { name, page, .. } in tables::ALL {
        let mut last = None;
        loop {
            let rows = database.read(move |sql| page(sql, last.as_ref())).await?;
            if rows.is_empty() {
                break;
            }
            writeln!(out, r#"{{"table":"{name}","rows":{}}}"#, serde_json::to_string(&rows)?)?;
            last = rows.last().cloned();
        }
    }
    Ok(())
}

async fn write_record(database: &Database, found: Concluded, out: &mut impl Write) -> Result<()> {
    let (launch, record) = (found.launch, found.record.clone());
    let settled = database.read(move |sql| settled(sql, launch.number)).await?;
    let received_us = Some(launch.received_us);
    let size = database.read(move |sql| launches::size(sql, launch.number)).await?;
    if size.fits() {
        let json = database.read(move |sql| as_posted::json(sql, &found)).await?;
        return write_line(out, &json, &Standing { received_us, settled });
    }
    let (part, mut after) = (Record::new(&record.id, []), String::new());
    loop {
        let rows =
            database.read(move |sql| launches::rows(sql, launch.number, 0, &after, size.page_rows())).await?;
        let Some(last) = rows.last() else { break };
        after = last.observer.clone();
        let json = as_posted::with_observers(&part, rows.into_iter().map(|row| row.body).collect())?;
        write_line(out, &json, &Standing { received_us, settled: None })?;
    }
    write_line(out, &as_posted::with_observers(&record, Vec::new())?, &Standing { received_us, settled })
}

fn settled(sql: &mut Sql, launch: i64) -> Result<Option<Settled>> {
    let row = sql.first(
        "SELECT incident, blames, settled_as FROM entries WHERE launch = ?1 AND settled_as IS NOT NULL",
        &[&launch],
    )?;
    Ok(row.map(|(incident, blames, gist)| Settled { incident, blames, gist }))
}

/// Joins two JSON objects, neither of them empty.
fn write_line(out: &mut impl Write, record: &str, standing: &Standing) -> Result<()> {
    Ok(writeln!(out, "{},{}", &record[..record.len() - 1], &serde_json::to_string(standing)?[1..])?)
}
