//! Concluded records as lists show them.

use anyhow::Result;
use firstfault_diagnosis::escape::clip;
use firstfault_record::Cause;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Cursor, host_key, indexable, losses, page_size};
use crate::database::{Conditions, Json, Sql};
use crate::listing::{Listing, RecordKind};

/// The most records that one page of a text search looks through. No index finds a part of a word,
/// so this is what keeps such a page quick.
const SEARCH_SPAN: usize = 20_000;

const NEWEST_FIRST: &str = "ORDER BY at_us DESC, launch DESC";

/// Which records to list. All conditions must hold.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// `None` lists every kind.
    pub kind: Option<RecordKind>,
    /// Only this user's, by the start of their ids. Unlike `user`, a job cannot forge that.
    pub uid: Option<u32>,
    pub job: Option<String>,
    pub cause: Option<String>,
    pub user: Option<String>,
    pub node: Option<String>,
    pub incident: Option<i64>,
    pub text: Option<String>,
    pub since_us: Option<i64>,
    pub until_us: Option<i64>,
    pub cursor: Option<Cursor>,
    pub limit: Option<u32>,
}

/// Records, newest first.
#[derive(Deserialize, Serialize, JsonSchema)]
pub struct RecordPage {
    pub records: Vec<Listing>,
    /// The `cursor` of the next page; null on the last. A page of a text search may be short, or
    /// even empty, and still have one.
    pub next: Option<Cursor>,
}

/// Lists `listing`, in place of what was listed for the launch. Gives the gist that it last settled with.
pub fn put(sql: &mut Sql, launch: i64, listing: &Listing) -> Result<Option<String>> {
    let before: Option<(String, i64, String, i64, Option<String>)> = sql.first(
        "SELECT kind, at_us, cause, node_seconds, settled_as FROM entries WHERE launch = ?1",
        &[&launch],
    )?;
    let (job, cause) = (&listing.job, indexable(listing.verdict.cause.as_str()));
    let array = job.array_job.as_ref().or(job.array_task.and(job.id.as_ref()));
    sql.execute(
        "INSERT INTO entries
            (launch, kind, at_us, cause, user_name, host, job_id, array_id, array_task, node_seconds, words)
         VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11) ON CONFLICT (launch) DO UPDATE
         SET kind = ?2, at_us = ?3, cause = ?4, user_name = ?5, host = ?6, job_id = ?7, array_id = ?8,
            array_task = ?9, node_seconds = ?10, words = ?11",
        &[
            &launch,
            &listing.kind.as_str(),
            &listing.at_us,
            &cause,
            &listing.user().as_deref().map(indexable),
            &listing.host(),
            &job.id.as_deref().map(indexable),
            &array.map(|array| indexable(array)),
            &job.array_task.map(i64::from),
            &listing.node_seconds(),
            &words(listing),
        ],
    )?;
    sql.execute(
        "INSERT INTO briefs VALUES (?1, ?2) ON CONFLICT (launch) DO UPDATE SET body = excluded.body",
        &[&launch, &Json(listing)],
    )?;
    if listing.kind == RecordKind::Failure {
        losses::add(sql, listing.at_us, &cause, 1, listing.node_seconds())?;
    }
    let Some((kind, at_us, cause, node_seconds, settled_as)) = before else { return Ok(None) };
    if kind == RecordKind::Failure.as_str() {
        losses::add(sql, at_us, &cause, -1, -node_seconds)?;
    }
    Ok(settled_as)
}

/// What a text search looks in.
fn words(listing: &Listing) -> String {
    let origin = &listing.verdict.origin;
    let names = [&listing.job.name, &listing.program, &origin.function, &origin.file].into_iter().flatten();
    let mut words = vec![listing.headline()];
    words.extend(names.cloned().chain([listing.launch.command.join(" ")]));
    words.extend(listing.verdict.evidence.first().map(|evidence| evidence.text.clone()));
    words.iter().map(|part| clip(part, 200).to_lowercase()).collect::<Vec<_>>().join("\n")
}

pub fn listing(sql: &mut Sql, launch: i64) -> Result<Option<Listing>> {
    Ok(sql.first("SELECT body FROM briefs WHERE launch = ?1", &[&launch])?.map(|Json(listing)| listing))
}

/// Those of `ids` whose verdict is a failure.
pub fn failed(sql: &mut Sql, ids: &[String]) -> Result<Vec<String>> {
    sql.all(
        "SELECT id FROM launches JOIN entries ON launch = number WHERE id = ANY(?1) AND kind = 'failure'",
        &[&ids],
    )
}

/// Those of `ids` whose record holds an early warning.
pub fn warned(sql: &mut Sql, ids: &[String]) -> Result<Vec<String>> {
    let listings: Vec<Json<Listing>> =
        sql.all("SELECT body FROM launches JOIN briefs ON launch = number WHERE id = ANY(?1)", &[&ids])?;
    Ok(listings.into_iter().filter_map(|Json(listing)| listing.warning.and(Some(listing.id))).collect())
}

pub fn list(sql: &mut Sql, filter: &Filter) -> Result<RecordPage> {
    let mut conditions = filter.conditions();
    let mut next = None;
    if let Some(text) = &filter.text {
        let skip = format!("{NEWEST_FIRST} LIMIT 1 OFFSET {}", SEARCH_SPAN - 1);
        if let Some(&(at_us, launch)) = conditions.select(sql, "at_us, launch FROM entries", &skip)?.first() {
            conditions.and("(at_us, launch) >= (?, ?)", &[&at_us, &launch]);
            next = Some(Cursor(at_us, launch));
        }
        let literal = text.to_lowercase().replace('!', "!!").replace('%', "!%").replace('_', "!_");
        conditions.and("words LIKE ? ESCAPE '!'", &[&format!("%{literal}%")]);
    }
    if let Some(kind) = filter.kind {
        conditions.and("kind = ?", &[&kind.as_str()]);
    }
    let size = page_size(filter.limit);
    let order = format!("{NEWEST_FIRST} LIMIT {}", size + 1);
    let mut rows: Vec<(i64, i64)> = conditions.select(sql, "at_us, launch FROM entries", &order)?;
    if rows.len() > size {
        rows.truncate(size);
        next = rows.last().map(|&(at_us, launch)| Cursor(at_us, launch));
    }
    let records = rows.into_iter().filter_map(|(_, launch)| listing(sql, launch).transpose());
    Ok(RecordPage { records: records.collect::<Result<_>>()?, next })
}

impl Filter {
    /// The conditions that an index can serve.
    fn conditions(&self) -> Conditions {
        let mut conditions = Conditions::default();
        if let Some(uid) = self.uid {
            // `.` is the character after `-`. A job has fewer records than a user, so its index leads.
            let own = match self.job {
                Some(_) => "EXISTS (SELECT 1 FROM launches WHERE number = launch AND id >= ? AND id < ?)",
                None => "launch IN (SELECT number FROM launches WHERE id >= ? AND id < ?)",
            };
            conditions.and(own, &[&format!("{uid}-"), &format!("{uid}.")]);
        }
        if let Some(name) = &self.job {
            // The spellings of `Job::is_called`.
            let task = name.trim_end_matches(']').split_once(['_', '.', '[']);
            let task = task.and_then(|(array, task)| Some((array, i64::from(task.parse::<u32>().ok()?))));
            let (array, task) = (task.map(|(array, _)| array.to_owned()), task.map(|(_, task)| task));
            conditions.and(
                "(job_id = ? OR array_id = ? OR (array_id = ? AND array_task = ?))",
                &[name, name, &array, &task],
            );
        }
        let harmless = self.kind.is_some_and(|kind| kind != RecordKind::Failure);
        let cause = self.cause.clone().or_else(|| harmless.then(|| Cause::None.to_string()));
        let node = self.node.as_deref().map(host_key);
        // A cause has many more records than a user, node or job has. SQLite cannot know that, so
        // beside those the cause is put in a form that its index does not serve.
        let narrowed = self.job.is_some() || self.user.is_some() || node.is_some() || self.incident.is_some();
        let by_cause = if narrowed { "cause || '' = ?" } else { "cause = ?" };
        for (clause, value) in [(by_cause, &cause), ("user_name = ?", &self.user), ("host = ?", &node)] {
            value.iter().for_each(|value| conditions.and(clause, &[value]));
        }
        let numbers =
            [("incident = ?", self.incident), ("at_us >= ?", self.since_us), ("at_us < ?", self.until_us)];
        for (clause, value) in numbers {
            value.iter().for_each(|value| conditions.and(clause, &[value]));
        }
        if let Some(Cursor(at_us, launch)) = self.cursor {
            conditions.and("(at_us, launch) < (?, ?)", &[&at_us, &launch]);
        }
        conditions
    }
}
