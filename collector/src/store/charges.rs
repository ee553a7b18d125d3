//! What each failed launch cost, kept for good. Every change here also changes the sums in `usage`.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::indexable;
use super::usage::{self, Cost, Dimension};
use crate::database::{Conditions, Param, Sql};
use crate::listing::Listing;

const COLUMNS: &str = "id, at_us, cause, user_name, account, program, partition_name, host, cluster, \
    node_seconds, core_seconds, gpu_seconds";

/// One failed launch. A name that is not known is empty.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct Charge {
    /// Its record's.
    pub id: String,
    pub at_us: i64,
    cause: String,
    user: String,
    account: String,
    program: String,
    partition: String,
    node: String,
    cluster: String,
    node_seconds: i64,
    core_seconds: i64,
    gpu_seconds: i64,
}

impl Charge {
    pub fn of(listing: &Listing) -> Self {
        let name = |name: &Option<String>| name.as_deref().map(indexable).unwrap_or_default();
        let (job, seconds) = (&listing.job, listing.seconds());
        Self {
            id: listing.id.clone(),
            at_us: listing.at_us,
            cause: indexable(listing.verdict.cause.as_str()),
            user: name(&listing.user()),
            account: name(&job.account),
            program: name(&listing.program),
            partition: name(&job.partition),
            node: name(&listing.host()),
            cluster: name(&job.cluster),
            node_seconds: seconds * listing.node_count as i64,
            core_seconds: seconds * listing.core_count as i64,
            gpu_seconds: seconds * listing.gpu_count as i64,
        }
    }

    /// In the order of `Dimension::ALL`.
    fn names(&self) -> [&String; Dimension::ALL.len()] {
        [&self.cause, &self.user, &self.account, &self.program, &self.partition, &self.node, &self.cluster]
    }

    /// Adds it to the sums, or with a `sign` of -1 takes it out.
    fn count(&self, sql: &mut Sql, sign: i64) -> Result<()> {
        let cost = Cost {
            failures: sign,
            node_seconds: sign * self.node_seconds,
            core_seconds: sign * self.core_seconds,
            gpu_seconds: sign * self.gpu_seconds,
        };
        usage::add(sql, self.at_us, self.names(), cost)
    }
}

fn select(sql: &mut Sql, conditions: &Conditions, order: &str) -> Result<Vec<Charge>> {
    let rows = conditions.select(sql, &format!("{COLUMNS} FROM charges"), order)?;
    let charge = |(
        (id, at_us, cause, user),
        (account, program, partition, node, cluster),
        (node_seconds, core_seconds, gpu_seconds),
    )| Charge {
        id,
        at_us,
        cause,
        user,
        account,
        program,
        partition,
        node,
        cluster,
        node_seconds,
        core_seconds,
        gpu_seconds,
    };
    Ok(rows.into_iter().map(charge).collect())
}

/// Charges `new` in place of what the record `id` was charged for a fault at `old_us`.
pub fn replace(sql: &mut Sql, id: &str, old_us: i64, new: Option<&Charge>) -> Result<()> {
    let mut conditions = Conditions::default();
    conditions.and("id = ? AND at_us = ?", &[&id, &old_us]);
    let old = select(sql, &conditions, "")?.pop();
    if old.as_ref() == new {
        return Ok(());
    }
    if let Some(old) = old {
        sql.execute("DELETE FROM charges WHERE id = ?1 AND at_us = ?2", &[&id, &old_us])?;
        old.count(sql, -1)?;
    }
    new.map_or(Ok(()), |new| restore(sql, new))
}

/// Adds `charge`, unless its launch has one.
pub fn restore(sql: &mut Sql, charge: &Charge) -> Result<()> {
    let mut params: Vec<&dyn Param> = vec![&charge.id, &charge.at_us];
    params.extend(charge.names().map(|name| name as &dyn Param));
    params.extend([&charge.node_seconds as &dyn Param, &charge.core_seconds, &charge.gpu_seconds]);
    let values = "?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12";
    let statement = format!("INSERT INTO charges ({COLUMNS}) VALUES ({values}) ON CONFLICT DO NOTHING");
    if sql.execute(&statement, &params)? > 0 { charge.count(sql, 1) } else { Ok(()) }
}

/// The next charges whose records have been deleted. An import makes the others from their records.
pub fn orphans(sql: &mut Sql, after: Option<&Charge>) -> Result<Vec<Charge>> {
    let mut conditions = Conditions::default();
    conditions.and(
        "NOT EXISTS (SELECT 1 FROM launches JOIN entries ON launch = number
            WHERE launches.id = charges.id AND entries.at_us = charges.at_us)",
        &[],
    );
    after.iter().for_each(|last| conditions.and("(id, at_us) > (?, ?)", &[&last.id, &last.at_us]));
    select(sql, &conditions, "ORDER BY id, at_us LIMIT 1000")
}
