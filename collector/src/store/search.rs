//! Finds and counts the entries that a filter describes.

use anyhow::Result;
use firstfault_record::{Cause, JobMeaning, JobName};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Cursor, entries, host_key, indexable, launches, page_size};
use crate::database::{Conditions, Param, Sql};
use crate::listing::{Listing, RecordKind};

/// The most records that one page looks through for what no index finds, such as a part of a word,
/// and the most that are counted. This is what keeps every page quick.
pub const SCAN_LIMIT: i64 = 10_000;

const NEWEST_FIRST: &str = "ORDER BY at_us DESC, launch DESC";

/// Which records to list. All conditions must hold.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// `None` lists every kind.
    pub kind: Option<RecordKind>,
    /// As people paste it, or a record's id.
    pub job: Option<String>,
    pub cause: Option<String>,
    pub user: Option<String>,
    /// Only this user's, by the start of their ids. Unlike `user`, a job cannot forge that.
    pub uid: Option<u32>,
    pub node: Option<String>,
    pub cluster: Option<String>,
    pub account: Option<String>,
    pub partition: Option<String>,
    pub program: Option<String>,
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
    /// The `cursor` of the next page; null on the last. A page of a search by text, cluster, account,
    /// partition or program may be short, or even empty, and still have one.
    pub next: Option<Cursor>,
}

/// How many records a filter finds on all of its pages.
pub struct Total {
    pub count: i64,
    /// There are older records that were not counted.
    pub partial: bool,
}

pub fn list(sql: &mut Sql, filter: &Filter) -> Result<RecordPage> {
    let (conditions, mut next) = filter.conditions(sql)?;
    let size = page_size(filter.limit);
    let order = format!("{NEWEST_FIRST} LIMIT {}", size + 1);
    let mut rows: Vec<(i64, i64)> = conditions.select(sql, "at_us, launch FROM entries", &order)?;
    if rows.len() > size {
        rows.truncate(size);
        next = rows.last().map(|&(at_us, launch)| Cursor(at_us, launch));
    }
    let records = rows.into_iter().filter_map(|(_, launch)| entries::listing(sql, launch).transpose());
    Ok(RecordPage { records: records.collect::<Result<_>>()?, next })
}

/// A page, and the total of all pages.
pub fn list_and_count(sql: &mut Sql, filter: &Filter) -> Result<(RecordPage, Total)> {
    let page = list(sql, filter)?;
    if filter.cursor.is_none() && page.records.len() < page_size(filter.limit) {
        let total = Total { count: page.records.len() as i64, partial: page.next.is_some() };
        return Ok((page, total));
    }
    let (conditions, rest) = Filter { cursor: None, ..filter.clone() }.conditions(sql)?;
    let limit = format!("{NEWEST_FIRST} LIMIT {}) AS counted", SCAN_LIMIT + 1);
    let count: i64 =
        conditions.select(sql, "COUNT(*) FROM (SELECT 1 FROM entries", &limit)?.pop().unwrap_or(0);
    Ok((page, Total { count: count.min(SCAN_LIMIT), partial: rest.is_some() || count > SCAN_LIMIT }))
}

impl Filter {
    pub fn failures() -> Self {
        Self { kind: Some(RecordKind::Failure), ..Self::default() }
    }

    /// Also gives where they stop short of the oldest record, if they do.
    fn conditions(&self, sql: &mut Sql) -> Result<(Conditions, Option<Cursor>)> {
        let (mut conditions, mut rest) = (self.indexed(sql)?, None);
        let literal =
            |text| entries::searchable(text).replace('!', "!!").replace('%', "!%").replace('_', "!_");
        let name = |name: &Option<String>| name.as_deref().map(indexable);
        let scanned = [
            ("cluster = ?", name(&self.cluster)),
            ("account = ?", name(&self.account)),
            ("partition_name = ?", name(&self.partition)),
            ("program = ?", name(&self.program)),
            ("words LIKE ? ESCAPE '!'", self.text.as_deref().map(|text| format!("%{}%", literal(text)))),
        ];
        if scanned.iter().any(|(_, value)| value.is_some()) {
            let skip = format!("{NEWEST_FIRST} LIMIT 1 OFFSET {}", SCAN_LIMIT - 1);
            if let Some((at_us, launch)) = conditions.select(sql, "at_us, launch FROM entries", &skip)?.pop()
            {
                conditions.and("(at_us, launch) >= (?, ?)", &[&at_us, &launch]);
                rest = Some(Cursor(at_us, launch));
            }
        }
        for (clause, value) in
            scanned.into_iter().chain([("kind = ?", self.kind.map(|kind| kind.as_str().into()))])
        {
            value.iter().for_each(|value| conditions.and(clause, &[value]));
        }
        Ok((conditions, rest))
    }

    /// The conditions that an index can serve.
    fn indexed(&self, sql: &mut Sql) -> Result<Conditions> {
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
            let launch = launches::find(sql, name)?.map(|launch| launch.number);
            called(&mut conditions, &JobName::parse(name), launch);
        }
        let harmless = self.kind.is_some_and(|kind| kind != RecordKind::Failure);
        let cause = self.cause.clone().or_else(|| harmless.then(|| Cause::None.to_string()));
        let node = self.node.as_deref().map(host_key);
        // A cause has many more records than a user, node or job has. SQLite cannot know that, so
        // beside those the cause is put in a form that its index does not serve.
        let narrowed = [&self.job, &self.user, &node].iter().any(|name| name.is_some())
            || self.uid.is_some()
            || self.incident.is_some();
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
        Ok(conditions)
    }
}

/// Asks for what `JobName::matches` accepts, or for `launch`.
fn called(conditions: &mut Conditions, name: &JobName, launch: Option<i64>) {
    let mut clauses = vec!["launch = ?"];
    let mut params: Vec<Box<dyn Param>> = vec![Box::new(launch)];
    for meaning in name.meanings.iter().cloned() {
        match meaning {
            JobMeaning::Whole(id) => {
                clauses.push("job_id = ? OR array_id = ?");
                params.extend([Box::new(id.clone()) as _, Box::new(id) as _]);
            }
            JobMeaning::Task(id, task) => {
                clauses.push("(array_id = ? AND array_task = ?)");
                params.extend([Box::new(id) as _, Box::new(i64::from(task)) as _]);
            }
            JobMeaning::StepOf(id) => {
                clauses.push("(job_id = ? AND shares_id = 0)");
                params.push(Box::new(id));
            }
        }
    }
    let params: Vec<&dyn Param> = params.iter().map(Box::as_ref).collect();
    conditions.and(&format!("({})", clauses.join(" OR ")), &params);
}
