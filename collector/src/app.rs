//! What the routes and the background tasks share.

use std::sync::{Arc, PoisonError, RwLock};

use crate::conclusion::Conclusions;
use crate::database::Database;
use crate::health::Health;
use crate::http::body::Budget;
use crate::http::throttle::Throttle;
use crate::metrics::Counters;
use crate::setup::Setup;
use crate::wakeups::Wakeups;

pub struct App {
    setup: RwLock<Arc<Setup>>,
    pub database: Database,
    pub conclusions: Conclusions,
    pub wakeups: Wakeups,
    pub budget: Budget,
    pub health: Health,
    pub throttle: Throttle,
    pub counters: Counters,
    /// Each alert that is on its way holds this for reading.
    pub sending: tokio::sync::RwLock<()>,
}

impl App {
    pub fn new(setup: Setup, database: Database) -> Self {
        Self {
            setup: RwLock::new(Arc::new(setup)),
            database,
            conclusions: Conclusions::default(),
            wakeups: Wakeups::default(),
            budget: Budget::default(),
            health: Health::default(),
            throttle: Throttle::default(),
            counters: Counters::default(),
            sending: tokio::sync::RwLock::default(),
        }
    }

    /// The settings in force now.
    pub fn setup(&self) -> Arc<Setup> {
        Arc::clone(&self.setup.read().unwrap_or_else(PoisonError::into_inner))
    }

    pub fn replace_setup(&self, setup: Setup) {
        *self.setup.write().unwrap_or_else(PoisonError::into_inner) = Arc::new(setup);
    }
}
