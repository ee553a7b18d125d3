//! Runs thousands of launches while firstfault's own parts keep failing, and checks that every failure
//! is stored exactly once and that no job is harmed.

mod link;
mod troubles;

use std::collections::BTreeMap;
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use clap::Parser;
use firstfault_record::{Cause, Confidence, Record};
use firstfault_tests::{Cluster, Job, PATIENCE, Submission, cannot_run, poll, stdout_of};

/// Runs launches while agents and the collector are killed, disks fill and the network is cut.
#[derive(Parser)]
struct Arguments {
    #[arg(long, default_value_t = 2000)]
    launches: u32,
    /// Draws the failures and the troubles [default: random]
    #[arg(long)]
    seed: Option<u64>,
}

/// The launches are shared out among this many Slurm jobs, two of which start on each node.
const JOBS: u32 = 6;

struct Launch {
    number: u32,
    /// It has a rank on each node, and not two on one.
    spans_nodes: bool,
    guilty_rank: Option<u32>,
}

impl Launch {
    fn draw(number: u32, random: &mut fastrand::Rng) -> Self {
        let spans_nodes = random.u8(..10) == 0;
        let guilty_rank = (random.u8(..5) == 0).then(|| random.u32(..2));
        Self { number, spans_nodes, guilty_rank }
    }

    /// A line of its job's script. Its number ends the command line, and so names it in its record.
    fn line(&self) -> String {
        let (launcher, rank) =
            if self.spans_nodes { ("srun bash -c", "SLURM_PROCID") } else { ("ranks 2", "PMI_RANK") };
        let crash = self.guilty_rank.map(|guilty| format!("(({rank} == {guilty})) && exec load segv; "));
        let ranks = format!("sleep 0.2; {}echo ran", crash.unwrap_or_default());
        let n = self.number;
        format!("firstfault {launcher} '{ranks}; : launch {n}' >out-{n} 2>err-{n}; echo $? >status-{n}")
    }

    /// What went wrong for its user or in the collector, if anything did.
    fn fault(&self, job: &Job, records: &[&Record]) -> Option<String> {
        let [out, err, status] =
            ["out", "err", "status"].map(|name| job.file(&format!("{name}-{}", self.number)));
        let ids: Vec<_> = records.iter().map(|record| &record.id).collect();
        let Some(guilty) = self.guilty_rank else {
            // Slurm talks about its own delays.
            let quiet = err.lines().all(|line| line.starts_with("srun: "));
            let unharmed =
                status == "0\n" && out == "ran\n".repeat(2 + usize::from(self.spans_nodes)) && quiet;
            return (!unharmed || !ids.is_empty())
                .then(|| format!("healthy, but {status:?} {out:?} {err:?} {ids:?}"));
        };
        let [Record { verdict, .. }] = records else { return Some(format!("it has the records {ids:?}")) };
        let is_right = verdict.cause == Cause::SegmentationFault
            && verdict.origin.rank.is_none_or(|rank| rank == guilty);
        if status != "139\n" || !err.contains("firstfault: ") {
            Some(format!("it ended with {status:?} and {err:?}"))
        } else {
            (!is_right && verdict.confidence == Confidence::Confirmed)
                .then(|| format!("{ids:?} says: {}", verdict.summary))
        }
    }
}

/// The collector's failure records, by the number in their command line.
fn stored(cluster: &Cluster) -> BTreeMap<Option<u32>, Vec<Record>> {
    let mut stored = BTreeMap::<_, Vec<_>>::new();
    for line in
        stdout_of(&mut cluster.node("head").shell("root", "firstfault-collector export --records-only"))
            .lines()
    {
        let record: Record = serde_json::from_str(line).expect("a record");
        let number =
            record.launch.command.last().and_then(|ranks| ranks.rsplit_once(": launch ")?.1.parse().ok());
        if record.verdict.cause != Cause::None {
            stored.entry(number).or_default().push(record);
        }
    }
    stored
}

fn submit<'a>(cluster: &'a Cluster, index: u32, launches: &[Launch]) -> Job<'a> {
    let lines: Vec<_> =
        launches.iter().filter(|launch| launch.number % JOBS == index).map(Launch::line).collect();
    let job = Submission { ranks_per_host: 1, wall_seconds: 4 * 3600, ..Submission::slurm(lines.join("\n")) };
    let host = Cluster::COMPUTE[index as usize % 3];
    cluster.submit(
        Submission { memory_mib: 256, ..job }.options(&format!("--constraint 'n1|n2|n3' --batch {host}")),
    )
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    if let Some(obstacle) = Cluster::obstacle() {
        cannot_run(obstacle);
        return ExitCode::SUCCESS;
    }
    let seed = arguments.seed.unwrap_or_else(|| fastrand::u64(..1_000_000));
    let mut random = fastrand::Rng::with_seed(seed);
    let launches: Vec<_> = (0..arguments.launches).map(|number| Launch::draw(number, &mut random)).collect();
    let failing: Vec<_> = launches.iter().filter(|launch| launch.guilty_rank.is_some()).collect();
    let (started, cluster) = (Instant::now(), Cluster::start("soak"));
    let links = troubles::prepare(&cluster);
    println!(
        "{} launches, of which {} fail, with --seed {seed} in {}",
        launches.len(),
        failing.len(),
        cluster.dir.display()
    );

    let jobs: Vec<_> = (0..JOBS).map(|index| submit(&cluster, index, &launches)).collect();
    let job_of = |launch: &Launch| &jobs[(launch.number % JOBS) as usize];
    let over = AtomicBool::new(false);
    thread::scope(|scope| {
        for trouble in troubles::all(&cluster, &links) {
            let (random, over) = (random.fork(), &over);
            scope.spawn(move || trouble.repeat_until(over, random));
        }
        let ends = |launch: &Launch| {
            poll(PATIENCE, || {
                job_of(launch).path(&format!("status-{}", launch.number)).exists().then_some(())
            })
        };
        // A launch that hangs is reported below, as one with no status.
        let _ = launches.iter().try_for_each(ends);
        over.store(true, Ordering::Relaxed);
    });

    poll(PATIENCE, || {
        thread::sleep(Duration::from_secs(5));
        let stored = stored(&cluster);
        failing.iter().all(|launch| stored.contains_key(&Some(launch.number))).then_some(())
    });
    // An agent can be in its longest pause between tries, with a second record of one failure.
    thread::sleep(Duration::from_secs(35));
    let stored = stored(&cluster);
    let records_of = |number| stored.get(&number).into_iter().flatten().collect::<Vec<_>>();
    let mut faults = 0;
    for launch in &launches {
        if let Some(fault) = launch.fault(job_of(launch), &records_of(Some(launch.number))) {
            println!("launch {} in {}: {fault}", launch.number, job_of(launch).dir);
            faults += 1;
        }
    }
    for record in records_of(None) {
        println!("record {} is of no launch: {}", record.id, record.verdict.summary);
        faults += 1;
    }
    println!("{faults} faults. Seed {seed}, {} s.", started.elapsed().as_secs());
    if faults == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
