//! Every number that a verdict depends on, with its reason.

pub const MILLISECOND: i64 = 1_000;
pub const SECOND: i64 = 1_000_000;

// Clocks

/// How far apart ranks start. A larger difference is taken for a skewed clock.
pub const START_SPREAD_US: i64 = 2 * SECOND;
/// What NTP leaves between two nodes.
pub const SYNCHRONISED_US: i64 = 5 * MILLISECOND;

// How long before its end a process may really have failed

/// Exit handlers run, and the kernel frees its memory.
pub const EXIT_SLACK_US: i64 = 50 * MILLISECOND;
/// A signal whose sending was not seen, or an OOM kill known only from a counter.
pub const SIGNAL_SLACK_US: i64 = SECOND;
/// A crash handler prints a backtrace.
pub const CRASH_SLACK_US: i64 = 2 * SECOND;
/// A rank that calls `MPI_Abort` may be left to wait for its launcher's signal.
pub const ABORT_SLACK_US: i64 = 3 * SECOND;
/// A core file is written.
pub const CORE_SLACK_US: i64 = 60 * SECOND;

// What belongs together

/// Ranks that fail the same way within this time fail of one thing.
pub const TOGETHER_US: i64 = 5 * SECOND;
/// A scheduler's signals to one job, on all of its nodes, fall within this time.
pub const ONE_ACTION_US: i64 = 5 * SECOND;
/// A process that works on for this long after an outsider's signal, and then exits, has survived it.
pub const OUTLIVED_US: i64 = 10 * SECOND;
/// LSF leaves ten minutes between a run limit's warning and the kill.
pub const LONGEST_GRACE_US: i64 = 660 * SECOND;
/// A scheduler's signal this close to the deadline is the time limit's.
pub const NEAR_DEADLINE_US: i64 = 5 * SECOND;
/// With this much time left, the time limit is ruled out.
pub const FAR_FROM_DEADLINE_US: i64 = 60 * SECOND;
/// A helper's or a daemon's OOM kill explains a failure that comes within this time.
pub const OOM_AFTERMATH_US: i64 = 60 * SECOND;
/// A GPU error surfaces at the program's next call into the driver.
pub const GPU_AFTERMATH_US: i64 = 120 * SECOND;
/// A heartbeat this shortly before the job's end shows that the node was not what held it up.
pub const HELD_UP_US: i64 = 5 * SECOND;

// Distances in the output

/// Messages within this many bytes of each other belong to one event.
pub const NEAR_BYTES: u64 = 8 << 10;
/// How far apart the lines of one process's last message can lie.
pub const ONE_MESSAGE_BYTES: u64 = 1500;
/// A reason can be printed this far after the message that it explains.
pub const JUST_AFTER_BYTES: u64 = 400;

// Memory

/// A rank stands out from this many times the median.
pub const LARGE_RANK_RATIO: f64 = 1.8;
/// A rank is growing if it rose at this many samples in a row, up to the last.
pub const GROWTH_SAMPLES: usize = 3;
/// Growth for this long, at less than [`LOADING_BYTES_PER_SECOND`], may be a leak in every rank.
pub const LEAK_MS: u64 = 10_000;
/// A program that allocates or reads its data grows at least this fast.
pub const LOADING_BYTES_PER_SECOND: u64 = 100 << 20;
/// A huge page that does not fit leaves up to this much free, on a filesystem large enough for them.
pub const FULL_SLACK_BYTES: u64 = 2 << 20;
/// From this share of its size, a filesystem is too full to be ruled out, and a node has no more to give.
pub const CLOSE_PERCENT: u64 = 90;
/// A job that ran into a limit shows only that it needs more, so a retry asks for this many times as much.
pub const RETRY_FACTOR: u64 = 2;

// Sizes

/// The reasoning compares findings in pairs, and records are users' claims. One scanner keeps fewer.
pub const MAX_FINDINGS: usize = 1000;
/// Of one message in many ranks' files, so many are kept and the rest are counted.
pub const MAX_COPIES: usize = 9;
/// So many of the output's failures are traced to a process.
pub const MAX_TRACED: usize = 32;
pub const MAX_CITED_LINES: usize = 4;
pub const MAX_CANDIDATES: usize = 16;
