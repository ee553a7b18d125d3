//! SQLite, with a write-ahead log that is synced at every commit.

use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Result, bail};
use nix::unistd::{AccessFlags, access};
use rusqlite::types::{ToSqlOutput, ValueRef};
use rusqlite::{CachedStatement, ToSql};

use super::{Connection, Param, Value};
use crate::{memory, private_file};

pub fn open(file: &Path) -> Result<rusqlite::Connection> {
    // It holds every user's records, and SQLite would make it readable to all.
    private_file::create(file, b"")?;
    // SQLite would open it for reading only, and every post would then fail.
    if let Err(error) = access(file, AccessFlags::R_OK | AccessFlags::W_OK) {
        bail!("{}: {}", error.desc(), private_file::how_to_own(file));
    }
    let connection = rusqlite::Connection::open(file)?;
    connection.busy_timeout(Duration::from_secs(10))?;
    connection.set_prepared_statement_cache_capacity(128);
    connection.execute_batch(
        "PRAGMA page_size = 8192; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;
         PRAGMA wal_autocheckpoint = 4096; PRAGMA journal_size_limit = 67108864; PRAGMA temp_store = MEMORY;",
    )?;
    connection.pragma_update(None, "cache_size", -(memory::cache_bytes() as i64 >> 10))?;
    rusqlite::vtab::array::load_module(&connection)?;
    Ok(connection)
}

fn bound<'a>(
    connection: &'a rusqlite::Connection,
    statement: &str,
    params: &[&dyn Param],
) -> Result<CachedStatement<'a>> {
    let mut statement = connection.prepare_cached(&statement.replace("= ANY(", "IN rarray("))?;
    for (index, param) in params.iter().enumerate() {
        statement.raw_bind_parameter(index + 1, param.value())?;
    }
    Ok(statement)
}

impl ToSql for Value<'_> {
    fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
        match self {
            Self::Integer(number) => number.to_sql(),
            Self::Text(text) => Ok(ToSqlOutput::Borrowed(text.as_deref().into())),
            Self::List(list) => {
                Ok(ToSqlOutput::Array(Rc::new(list.iter().cloned().map(Into::into).collect())))
            }
        }
    }
}

impl Connection for rusqlite::Connection {
    fn query(&mut self, statement: &str, params: &[&dyn Param]) -> Result<Vec<Vec<Value<'static>>>> {
        let mut statement = bound(self, statement, params)?;
        let width = statement.column_count();
        let (mut rows, mut all) = (statement.raw_query(), Vec::new());
        while let Some(row) = rows.next()? {
            let column = |index| match row.get_ref(index)? {
                ValueRef::Null => Ok(Value::Integer(None)),
                ValueRef::Integer(number) => Ok(Value::Integer(Some(number))),
                text @ ValueRef::Text(_) => Ok(Value::Text(Some(text.as_str()?.to_owned().into()))),
                other => bail!("a column holds a {} value", other.data_type()),
            };
            all.push((0..width).map(column).collect::<Result<_>>()?);
        }
        Ok(all)
    }

    fn execute(&mut self, statement: &str, params: &[&dyn Param]) -> Result<u64> {
        Ok(bound(self, statement, params)?.raw_execute()? as u64)
    }

    fn script(&mut self, statements: &str) -> Result<()> {
        let statements = statements
            .replace("{serial}", "INTEGER PRIMARY KEY AUTOINCREMENT")
            .replace("{key}", "INTEGER PRIMARY KEY")
            .replace("{text}", "TEXT");
        Ok(self.execute_batch(&statements)?)
    }

    fn count_on(&mut self, table: &str) -> Result<()> {
        self.script(&format!(
            "UPDATE sqlite_sequence SET seq = (SELECT MAX(number) FROM {table}) WHERE name = '{table}'"
        ))
    }

    fn begin(&mut self) -> Result<()> {
        self.script("BEGIN IMMEDIATE")
    }
}
