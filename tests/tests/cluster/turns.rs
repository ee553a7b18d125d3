//! Which tests use the cluster when.
//!
//! A test that needs it alone lets all that can share it go first. If it made them wait instead, as a
//! fair lock does, the cluster would run empty again for each such test.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

struct Users {
    sharing: usize,
    waiting_to_share: usize,
    alone: bool,
}

static USERS: Mutex<Users> = Mutex::new(Users { sharing: 0, waiting_to_share: 0, alone: false });
static CHANGED: Condvar = Condvar::new();

fn users() -> MutexGuard<'static, Users> {
    USERS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A test's right to use the cluster, until it is dropped.
pub enum Turn {
    Shared,
    Alone,
}

impl Turn {
    pub fn shared() -> Self {
        // Tests spend most of their time waiting for a job, so more run at once than there are cores.
        let most = std::thread::available_parallelism().map_or(1, usize::from) + 4;
        let mut users = users();
        users.waiting_to_share += 1;
        let mut users = CHANGED.wait_while(users, |users| users.alone || users.sharing >= most).unwrap();
        users.waiting_to_share -= 1;
        users.sharing += 1;
        Self::Shared
    }

    pub fn alone() -> Self {
        let is_wanted = |users: &mut Users| users.alone || users.sharing + users.waiting_to_share > 0;
        CHANGED.wait_while(users(), is_wanted).unwrap().alone = true;
        Self::Alone
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        match self {
            Self::Shared => users().sharing -= 1,
            Self::Alone => users().alone = false,
        }
        CHANGED.notify_all();
    }
}
