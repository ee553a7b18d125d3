//! Brings a database up to this release's format. A released migration is never edited.

use anyhow::{Result, ensure};

use super::Sql;

const MIGRATIONS: &[&str] = &[
    include_str!("../../migrations/001_first.sql"),
    include_str!("../../migrations/002_sessions.sql"),
    include_str!("../../migrations/003_usage.sql"),
];

/// All or nothing, and safe when several collectors start at once.
pub fn apply(sql: &mut Sql) -> Result<()> {
    sql.transaction(|sql| {
        sql.0.script("CREATE TABLE IF NOT EXISTS migrations (version {key})")?;
        let found: i64 = sql.one("SELECT COALESCE(MAX(version), 0) FROM migrations", &[])?;
        ensure!(
            found as usize <= MIGRATIONS.len(),
            "its format is version {found} and this release knows only up to {}: upgrade firstfault",
            MIGRATIONS.len()
        );
        for (version, statements) in (1_i64..).zip(MIGRATIONS).skip(found as usize) {
            sql.0.script(statements)?;
            sql.execute("INSERT INTO migrations VALUES (?1)", &[&version])?;
        }
        Ok(())
    })
}
