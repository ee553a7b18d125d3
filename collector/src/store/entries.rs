//! Concluded records as lists show them.

use anyhow::Result;
use firstfault_diagnosis::escape::clip;
use firstfault_diagnosis::report;

use super::charges::{self, Charge};
use super::indexable;
use crate::database::{Json, Sql};
use crate::listing::{Listing, RecordKind};

/// The most characters of one record that a text search looks in.
const MAX_WORDS: usize = 32_000;

/// Lists and charges `listing`, in place of what was listed for the launch. Gives the gist that it last
/// settled with.
pub fn put(sql: &mut Sql, launch: i64, listing: &Listing) -> Result<Option<String>> {
    let before = sql.first("SELECT at_us, settled_as FROM entries WHERE launch = ?1", &[&launch])?;
    let (before_us, settled_as) = before.unwrap_or((listing.at_us, None));
    let (job, name) = (&listing.job, |name: &Option<String>| name.as_deref().map(indexable));
    let array = job.array_job.as_ref().or(job.array_task.and(job.id.as_ref()));
    sql.execute(
        "INSERT INTO entries (launch, kind, at_us, cause, user_name, host, job_id, array_id, array_task, words,
            shares_id, cluster, account, partition_name, program)
         VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14, ?15) ON CONFLICT (launch) DO UPDATE
         SET kind = ?2, at_us = ?3, cause = ?4, user_name = ?5, host = ?6, job_id = ?7, array_id = ?8, array_task = ?9,
            words = ?10, shares_id = ?11, cluster = ?12, account = ?13, partition_name = ?14, program = ?15",
        &[
            &launch,
            &listing.kind.as_str(),
            &listing.at_us,
            &indexable(listing.verdict.cause.as_str()),
            &name(&listing.user()),
            &listing.host(),
            &name(&job.id),
            &array.map(|array| indexable(array)),
            &job.array_task.map(i64::from),
            &words(listing),
            &(job.array_task.is_some() && job.array_job.is_none()),
            &name(&job.cluster),
            &name(&job.account),
            &name(&job.partition),
            &name(&listing.program),
        ],
    )?;
    sql.execute(
        "INSERT INTO briefs VALUES (?1, ?2) ON CONFLICT (launch) DO UPDATE SET body = excluded.body",
        &[&launch, &Json(listing)],
    )?;
    let charge = (listing.kind == RecordKind::Failure).then(|| Charge::of(listing));
    charges::replace(sql, &listing.id, before_us, charge.as_ref())?;
    Ok(settled_as)
}

/// Text as it is searched: in lower case, and with one space between words, as a mail may wrap it.
pub fn searchable(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase()
}

/// What a text search looks in.
fn words(listing: &Listing) -> String {
    let (verdict, launch) = (&listing.verdict, &listing.launch);
    let names = [&listing.job.name, &listing.program, &verdict.origin.function, &verdict.origin.file];
    let mut parts = vec![listing.headline()];
    parts.extend(names.into_iter().chain([&launch.start_error]).flatten().cloned());
    parts.extend(verdict.evidence.iter().map(|evidence| evidence.text.clone()));
    parts.push(report::command_line(&launch.command));
    clip(&parts.iter().map(|part| searchable(part)).collect::<Vec<_>>().join("\n"), MAX_WORDS).into_owned()
}

pub fn listing(sql: &mut Sql, launch: i64) -> Result<Option<Listing>> {
    Ok(sql.first("SELECT body FROM briefs WHERE launch = ?1", &[&launch])?.map(|Json(listing)| listing))
}

/// The listings of those of `ids` that have one.
pub fn among(sql: &mut Sql, ids: &[String]) -> Result<Vec<Listing>> {
    let rows =
        sql.all("SELECT body FROM launches JOIN briefs ON launch = number WHERE id = ANY(?1)", &[&ids])?;
    Ok(rows.into_iter().map(|Json(listing)| listing).collect())
}

/// Those of `ids` whose verdict is a failure. A hang may yet be withdrawn, so it does not count.
pub fn failed(sql: &mut Sql, ids: &[String]) -> Result<Vec<String>> {
    sql.all(
        "SELECT id FROM launches JOIN entries ON launch = number
         WHERE id = ANY(?1) AND kind = 'failure' AND cause <> 'hang'",
        &[&ids],
    )
}

/// Those of `ids` whose record holds an early warning.
pub fn warned(sql: &mut Sql, ids: &[String]) -> Result<Vec<String>> {
    Ok(among(sql, ids)?.into_iter().filter_map(|listing| listing.warning.and(Some(listing.id))).collect())
}

/// How many entries a migration has left to be filled in.
pub fn outdated(sql: &mut Sql) -> Result<i64> {
    sql.one("SELECT COUNT(*) FROM outdated", &[])
}
