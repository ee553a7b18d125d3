//! Tests of the collector's real program, with real servers around it.

use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use firstfault_tests::standalone::{Postgres, Standalone};

/// Runs each test on SQLite and on PostgreSQL.
macro_rules! on_both_stores {
    ($($name:ident),+ $(,)?) => {
        mod sqlite {
            $(#[test]
            fn $name() {
                super::$name(&$crate::Store::Sqlite);
            })+
        }

        mod postgresql {
            $(#[test]
            fn $name() {
                $crate::Store::postgres().iter().for_each(super::$name);
            })+
        }
    };
}

mod access;
mod alerts;
mod contract;
mod desk;
mod faults;
mod first_start;
mod hook;
mod incidents;
mod live;
mod mail;
mod monitoring;
mod nodes;
mod pages;
mod records;
mod relisting;
mod scarcity;
mod search;
mod stacks;
mod storage;
mod suspects;
mod usage;

fn program() -> &'static Path {
    Path::new(env!("CARGO_BIN_EXE_firstfault-collector"))
}

enum Store {
    Sqlite,
    Postgres(Arc<Postgres>),
}

impl Store {
    /// Tests that run at the same time share a server, and the last of them stops it.
    fn postgres() -> Option<Self> {
        static SHARED: Mutex<Weak<Postgres>> = Mutex::new(Weak::new());
        let mut shared = SHARED.lock().unwrap_or_else(PoisonError::into_inner);
        let server = shared.upgrade().or_else(|| Postgres::start().map(Arc::new))?;
        *shared = Arc::downgrade(&server);
        Some(Self::Postgres(server))
    }

    /// A new, empty database.
    fn database(&self) -> Option<String> {
        match self {
            Self::Sqlite => None,
            Self::Postgres(server) => Some(server.database()),
        }
    }

    fn collector(&self, changes: &str) -> Standalone {
        Standalone::start(program(), self.database().as_deref(), changes)
    }
}

/// Text that would do harm wherever it was not kept as text.
const HOSTILE: &str = "<script>window.ran=1</script><!channel> & \"'\r\nBcc: x@lab.test\u{1b}[2J\0%_]]>";
