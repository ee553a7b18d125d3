//! The tests' random choices, which one printed seed repeats.

use std::cell::RefCell;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Write;
use std::ops::Range;
use std::sync::LazyLock;

/// `$TEST_SEED`, or else a random one.
static SEED: LazyLock<u64> = LazyLock::new(|| {
    let given = std::env::var("TEST_SEED").ok().map(|seed| seed.parse().expect("TEST_SEED is a number"));
    let seed = given.unwrap_or_else(|| fastrand::u64(..1_000_000));
    // Written past the test runner, which hides what passing tests print.
    let _ = writeln!(std::io::stderr(), "Guilty ranks are drawn with TEST_SEED={seed}");
    seed
});

/// Draws the rank that is to fail. A test's draws depend only on the seed and on its thread's name,
/// which is the test's own, so a test that is run again alone gets the same ranks.
pub fn guilty_rank(among: Range<u32>) -> u32 {
    thread_local! {
        static RANDOM: RefCell<fastrand::Rng> = {
            let mut hasher = DefaultHasher::new();
            (*SEED, std::thread::current().name()).hash(&mut hasher);
            RefCell::new(fastrand::Rng::with_seed(hasher.finish()))
        };
    }
    let rank = RANDOM.with_borrow_mut(|random| random.u32(among));
    println!("TEST_SEED={} draws rank {rank}", *SEED);
    rank
}
