//! One SQL interface over SQLite and PostgreSQL, with group commit.
//!
//! Statements are written once, with `?1` for parameters and `= ANY(?1)` for a list. Writes run one
//! after another, across all collectors too, so each may read and then write without a race.

mod migrations;
mod postgresql;
mod sqlite;
mod value;
mod workers;

use std::path::PathBuf;

use anyhow::{Context, Result};
use firstfault_config::Collector;

pub use value::{FromRow, Json, Param, Value};
pub use workers::Database;

/// Where the records are.
#[derive(Clone)]
pub enum Location {
    Sqlite(PathBuf),
    Postgres(Box<postgresql::Server>),
}

impl Location {
    pub fn new(settings: &Collector) -> Result<Self> {
        let database = &settings.database;
        match database.split_once("://") {
            Some(("postgres" | "postgresql", _)) => {
                let server = postgresql::Server::new(database, settings.database_ca_file.as_deref())?;
                Ok(Self::Postgres(Box::new(server)))
            }
            Some((scheme, _)) => {
                anyhow::bail!(
                    "collector.database: {scheme}:// is not known: give a path or a postgres:// URL"
                )
            }
            None => Ok(Self::Sqlite(settings.sqlite_file())),
        }
    }

    fn connect(&self) -> Result<Sql> {
        let connection: Result<Box<dyn Connection>> = match self {
            Self::Sqlite(file) => sqlite::open(file).map(|open| Box::new(open) as _),
            Self::Postgres(server) => server.connect().map(|open| Box::new(open) as _),
        };
        connection.map(Sql).with_context(|| format!("cannot open {self}"))
    }
}

/// Never shows a password.
impl std::fmt::Display for Location {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Sqlite(file) => write!(out, "the database {}", file.display()),
            Self::Postgres(server) => write!(out, "the PostgreSQL database {}", server.name()),
        }
    }
}

/// What differs between the two databases.
trait Connection: Send {
    fn query(&mut self, statement: &str, params: &[&dyn Param]) -> Result<Vec<Vec<Value<'static>>>>;
    fn execute(&mut self, statement: &str, params: &[&dyn Param]) -> Result<u64>;
    /// Runs statements that take no parameters, and may name the column types of the migrations.
    fn script(&mut self, statements: &str) -> Result<()>;
    /// Starts a transaction, once every other writer's has ended.
    fn begin(&mut self) -> Result<()>;
    /// Has the `number` of the next new row of `table` follow the highest that is there.
    fn count_on(&mut self, table: &str) -> Result<()>;
}

/// An open connection.
pub struct Sql(Box<dyn Connection>);

impl Sql {
    /// Gives the number of rows that changed.
    pub fn execute(&mut self, statement: &str, params: &[&dyn Param]) -> Result<u64> {
        self.0.execute(statement, params)
    }

    pub fn all<T: FromRow>(&mut self, statement: &str, params: &[&dyn Param]) -> Result<Vec<T>> {
        self.0.query(statement, params)?.into_iter().map(|row| T::from_row(&mut row.into_iter())).collect()
    }

    pub fn first<T: FromRow>(&mut self, statement: &str, params: &[&dyn Param]) -> Result<Option<T>> {
        Ok(self.all(statement, params)?.into_iter().next())
    }

    /// For a statement that always gives a row.
    pub fn one<T: FromRow>(&mut self, statement: &str, params: &[&dyn Param]) -> Result<T> {
        self.first(statement, params)?.with_context(|| format!("no row came from: {statement}"))
    }

    /// Gives the newest row of `table` a higher number.
    pub fn renumber(&mut self, table: &str, from: i64, to: i64) -> Result<()> {
        self.execute(&format!("UPDATE {table} SET number = ?2 WHERE number = ?1"), &[&from, &to])?;
        self.0.count_on(table)
    }

    /// Runs `work` as one transaction, which is durable when this returns.
    fn transaction<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let outcome = self.0.begin().and_then(|()| work(self));
        let outcome = outcome.and_then(|value| self.0.script("COMMIT").map(|()| value));
        if outcome.is_err() {
            // This fails when the database has already rolled back, which is as good.
            let _ = self.0.script("ROLLBACK");
        }
        outcome
    }
}

/// A `WHERE` clause that is put together from the filters in use. Values are always parameters.
#[derive(Clone, Default)]
pub struct Conditions {
    clauses: Vec<String>,
    values: Vec<Value<'static>>,
}

impl Conditions {
    /// Adds a clause in which each `?` stands for the next of `params`.
    pub fn and(&mut self, clause: &str, params: &[&dyn Param]) {
        let mut pieces = clause.split('?');
        let mut numbered = pieces.next().unwrap_or_default().to_owned();
        for (piece, param) in pieces.zip(params) {
            self.values.push(param.value().into_owned());
            numbered += &format!("?{}{piece}", self.values.len());
        }
        self.clauses.push(numbered);
    }

    /// Runs `SELECT {columns} WHERE ... {order}`.
    pub fn select<T: FromRow>(&self, sql: &mut Sql, columns: &str, order: &str) -> Result<Vec<T>> {
        let clauses = if self.clauses.is_empty() { "1 = 1".into() } else { self.clauses.join(" AND ") };
        let params: Vec<&dyn Param> = self.values.iter().map(|value| value as _).collect();
        sql.all(&format!("SELECT {columns} WHERE {clauses} {order}"), &params)
    }
}
