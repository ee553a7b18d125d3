//! The time of a verdict on 8,192 ranks, and whether it grows in step with them.

use std::fs;
use std::time::Instant;

use firstfault_record::{Cause, Record};
use firstfault_tests::standalone::Simulated;
use firstfault_tests::stdout_of;

use crate::outputs::{STORM_RANKS, mpi_error};
use crate::pairs::{Pairs, milliseconds};
use crate::simulation::RANKS_PER_NODE;
use crate::site::Site;
use crate::table::row;

pub fn of_two_sizes(site: &Site) {
    compare("watched by agents", |ranks| {
        let launch = Simulated::new("verdict", ranks / RANKS_PER_NODE, RANKS_PER_NODE);
        let reports: Vec<Record> = launch.reports().collect();
        move || {
            let observers: Vec<_> = reports.iter().flat_map(|report| report.observers.clone()).collect();
            let started = Instant::now();
            let mut record = Record::new("verdict", observers);
            firstfault_diagnosis::conclude(&mut record);
            let taken = started.elapsed().as_secs_f64();
            assert_eq!(record.verdict.origin.rank, Some(launch.victim()));
            taken
        }
    });
    let explain = |name: String| {
        move || {
            let started = Instant::now();
            let json = stdout_of(site.firstfault().args(["explain", "--json", &name]));
            let taken = started.elapsed().as_secs_f64();
            assert_eq!(
                serde_json::from_str::<Record>(&json).expect("a record").verdict.cause,
                Cause::MpiError
            );
            taken
        }
    };
    compare("from one log with an error of each", |ranks| {
        let name = format!("{ranks}.log");
        fs::write(site.path(&name), (0..ranks).map(mpi_error).collect::<String>()).expect("a file");
        explain(name)
    });
    compare("from a file for each", |ranks| {
        fs::create_dir(site.path(&ranks.to_string())).expect("a folder");
        for rank in 0..ranks {
            fs::write(site.path(&format!("{ranks}/out.{rank}")), mpi_error(rank)).expect("a file");
        }
        explain(ranks.to_string())
    });
}

/// `prepare` takes a number of ranks, and gives the measurement.
fn compare<Measure: FnMut() -> f64>(how: &str, prepare: impl Fn(u32) -> Measure) {
    let pairs = Pairs::interleaved(6, prepare(STORM_RANKS), prepare(STORM_RANKS / 10));
    let is_met = pairs.means()[0] < 0.5 && pairs.ratio().value <= 12.0;
    let target = "under 0.5 s, and at most 12x a tenth of the ranks";
    row(&format!("Verdict for 8,192 ranks, {how}"), &pairs.describe(milliseconds), target, is_met);
}
