//! Runs scenarios on the cluster, together wherever they cannot disturb each other.

use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use firstfault_record::Cause;
use firstfault_tests::{Batch, Cluster, Job, PATIENCE, SlurmVariant, eventually, poll};
use serde_json::Value;

use crate::golden;
use crate::scenario::{Blow, Scenario, Stage};
use crate::score::{Expected, Score, Scoreboard};

/// After its fault a job has this long to end. Then it hangs, and is cancelled as a user would.
const HANG: Duration = Duration::from_secs(20);
/// A hang of 3 s must be told within 30 s more.
const NOTICE: Duration = Duration::from_secs(33);
/// After a job's end its record has this long to become complete. Then it is scored as it is.
const SETTLE: Duration = Duration::from_secs(20);
/// The LSF and PBS stand-ins notice a lost node after this time, as the lab's Slurm does.
const NODE_TIMEOUT: Duration = Duration::from_secs(20);

pub struct Run<'a> {
    pub cluster: &'a Cluster,
    pub workers: usize,
    /// Where each miss is kept.
    pub kept: PathBuf,
    pub keep_all: bool,
    pub record_golden: bool,
    pub lost_node: &'static str,
    pub scoreboard: Mutex<Scoreboard>,
}

type Started<'a> = (&'a Scenario, Job<'a>);

impl Run<'_> {
    pub fn all(&self, scenarios: &[Scenario]) {
        let of = |stage| scenarios.iter().filter(|scenario| scenario.stage == stage).collect::<Vec<_>>();
        let head = self.cluster.node("head");
        head.run(
            "cd /tmp && gcc -shared -o libgone.so -xc /dev/null && \
             gcc -o /srv/bin/needs-library /srv/bin/load.c -Wl,--no-as-needed -L. -lgone && rm libgone.so",
        );
        let mut ended = self.together(&of(Stage::Shared));
        for scenario in scenarios {
            if let Stage::Alone { shm, memory } = scenario.stage {
                self.set_nodes(shm, memory);
                ended.extend(self.together(&[scenario]));
                self.end_stray_ranks();
                self.set_nodes(None, None);
            }
        }
        let polled = of(Stage::PolledMemory);
        if !polled.is_empty() {
            self.cluster.set_slurm(SlurmVariant::PolledMemory);
            ended.extend(self.together(&polled));
            self.cluster.set_slurm(SlurmVariant::Plain);
        }
        self.preempt(&of(Stage::Preemption));
        for silent in [false, true] {
            self.lose_node(&of(Stage::LostNode { silent }), silent);
        }
        // Healthy jobs are judged last, so that a late record counts too.
        if !ended.is_empty() {
            thread::sleep(Duration::from_secs(3));
        }
        self.each(&ended, self.workers, |(scenario, job)| self.judge(scenario, job));
    }

    /// The launches that agents still hold, though every job has ended.
    pub fn leaked_launches(&self) -> Vec<Value> {
        let held = || {
            let nodes = self.cluster.collector.get("/api/v1/nodes").expect("the collector's answer");
            let nodes: Value = serde_json::from_str(&nodes).expect("JSON");
            let of_node = |node: &Value| node["heartbeat"]["launches"].as_array().cloned().expect("a list");
            nodes["nodes"].as_array().expect("a list").iter().flat_map(of_node).collect::<Vec<_>>()
        };
        poll(PATIENCE, || held().is_empty().then(Vec::new)).unwrap_or_else(held)
    }

    pub fn scoreboard(&self) -> MutexGuard<'_, Scoreboard> {
        self.scoreboard.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn set_nodes(&self, shm: Option<&str>, memory: Option<&str>) {
        self.each(&self.cluster.compute(), 3, |node| {
            node.set_shm(shm);
            node.set_memory(memory);
        });
    }

    /// `qdel` misses Hydra's ranks, which lead their own process groups. Hung ones would spin for ever.
    fn end_stray_ranks(&self) {
        let end = "pgrep --ns $$ --nslist uts '^faults-' | xargs -r kill -9 2>/dev/null || true";
        self.each(&self.cluster.compute(), 3, |node| node.run(end));
    }

    /// Runs and judges jobs that need nothing but their own blow. Returns the healthy ones unjudged.
    fn together<'a>(&'a self, scenarios: &[&'a Scenario]) -> Vec<Started<'a>> {
        // A job that waits for its time limit is idle, so it does not take a worker.
        let (idle, busy): (Vec<&Scenario>, Vec<_>) =
            scenarios.iter().partition(|s| s.fault.cause == Cause::TimeLimit);
        let waiting = self.start_hanging(&idle);
        let healthy = self.each(&busy, self.workers, |&scenario| {
            let job = self.cluster.submit(scenario.submission());
            self.play(scenario, &job);
            if scenario.fault.cause == Cause::None {
                return Some((scenario, job));
            }
            self.judge(scenario, &job);
            None
        });
        self.each(&waiting, waiting.len(), |(scenario, job)| self.judge(scenario, job.wait()));
        healthy.into_iter().flatten().collect()
    }

    fn play(&self, scenario: &Scenario, job: &Job) {
        eventually("the fault", || (job.truth_so_far().is_some() || job.is_accounted()).then_some(()));
        match (scenario.fault.blow, job.truth_so_far()) {
            (Blow::Cancel, Some(_)) => job.cancel(),
            (Blow::Stall, Some(_)) => {
                poll(NOTICE, || job.output().contains("firstfault: ").then_some(()));
                job.cancel();
            }
            (Blow::Kill9, Some(truth)) => {
                drop(self.cluster.node(&truth.host).run(&format!("kill -9 {}", truth.pid)))
            }
            _ => {}
        }
        let may_hang = scenario.fault.cause != Cause::None && scenario.fault.blow != Blow::Scheduler;
        if may_hang && poll(HANG, || job.has_ended().then_some(())).is_none() {
            job.cancel();
        }
        job.wait();
    }

    /// Starts jobs and waits until each is under way.
    fn start_hanging<'a>(&'a self, scenarios: &[&'a Scenario]) -> Vec<Started<'a>> {
        self.each(scenarios, self.workers, |&scenario| {
            let job = self.cluster.submit(scenario.submission());
            eventually("the job to start", || {
                (job.truth_so_far().is_some() || job.is_accounted()).then_some(())
            });
            (scenario, job)
        })
    }

    fn preempt(&self, scenarios: &[&Scenario]) {
        let jobs = self.start_hanging(scenarios);
        jobs.iter()
            .filter(|(scenario, _)| scenario.batch == Batch::Lsf)
            .for_each(|(_, job)| job.stop_stand_in("preempt"));
        if !jobs.is_empty() {
            self.cluster.node("head").run_as("bob", "sbatch -N3 --exclusive -o /dev/null --wrap true");
        }
        self.each(&jobs, jobs.len(), |(scenario, job)| self.judge(scenario, job.wait()));
    }

    fn lose_node(&self, scenarios: &[&Scenario], silent: bool) {
        let jobs = self.start_hanging(scenarios);
        if jobs.is_empty() {
            return;
        }
        let node = self.cluster.node(self.lost_node);
        if silent {
            node.crash_silently()
        } else {
            node.crash()
        }
        self.each(&jobs, jobs.len(), |(scenario, job)| {
            let written_off = || job.is_accounted().then_some(());
            if matches!(scenario.batch, Batch::Lsf | Batch::Pbs) && poll(NODE_TIMEOUT, written_off).is_none()
            {
                job.stop_stand_in("lost");
            }
            poll(PATIENCE, written_off);
            self.judge(scenario, job);
            job.cancel();
        });
        node.boot();
    }

    fn judge(&self, scenario: &Scenario, job: &Job) {
        let cause = scenario.fault.cause.clone();
        let truth = job.truth_so_far();
        let unstartable = matches!(scenario.fault.blow, Blow::Unstartable(_));
        // `scancel` continues a stopped rank, which may reach its end before SIGTERM does.
        let finished = scenario.fault.blow != Blow::Stall && job.output().contains("solver: done");
        let folder = self.kept.join(scenario.name.replace('/', "-"));
        // A node that is not the job's cannot be lost to it.
        let spared = cause == Cause::NodeFailure
            && scenario.batch == Batch::Sge
            && !job.file("hosts").contains(self.lost_node);
        let injected =
            unstartable || truth.as_ref().is_some_and(|truth| truth.size == job.submission.ranks());
        if !injected || spared || finished != (cause == Cause::None) {
            println!("NOT RUN {} (job {}): the job did not go as planned", scenario.name, job.id);
            job.keep(&folder).expect("a folder for the job's files");
            self.scoreboard().not_run += 1;
            return;
        }

        if scenario.batch == Batch::Lsf && scenario.fault.blow != Blow::Own {
            // LSF gives its reason only after the job, and the agent then amends the record.
            thread::sleep(Duration::from_secs(3));
        }
        let records = if finished { job.records_of_kind("all") } else { job.records_within(1, SETTLE) };
        let (rank, host) = match (scenario.fault.blow, truth) {
            (Blow::Own | Blow::Kill9 | Blow::Stall, Some(truth)) => {
                (Some(Some(truth.rank)), Some(Some(truth.host)))
            }
            _ if cause == Cause::NodeFailure => (None, Some(Some(self.lost_node.to_owned()))),
            // The scheduler ends the whole job, so naming the largest rank is neither needed nor wrong.
            _ if unstartable || cause == Cause::OutOfMemory => (None, None),
            _ => (Some(None), Some(None)),
        };
        let expected = Expected { cause, rank, host };
        let score = Score::new(&expected, &records);
        if self.record_golden && score.miss.is_none() {
            golden::write(&scenario.name, &expected, &records[0]);
        }
        if let Some(miss) = &score.miss {
            println!("MISS {} (job {}): {miss}", scenario.name, job.id);
        }
        if score.miss.is_some() || self.keep_all {
            job.keep(&folder).expect("a folder for the job's files");
        }
        let row = format!("{} {}", scenario.batch.name(), scenario.launcher.name());
        self.scoreboard().add(row, score);
    }

    /// Does `work` for each item, `workers` at a time. An item that panics counts as not run.
    fn each<T: Sync, R: Send>(&self, items: &[T], workers: usize, work: impl Fn(&T) -> R + Sync) -> Vec<R> {
        let (queue, results) = (Mutex::new(items.iter()), Mutex::new(Vec::new()));
        let next = || queue.lock().expect("nothing panics with the queue").next();
        thread::scope(|scope| {
            for _ in 0..workers.min(items.len()) {
                scope.spawn(|| {
                    while let Some(item) = next() {
                        match std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| work(item))) {
                            Ok(result) => {
                                results.lock().expect("nothing panics with the results").push(result)
                            }
                            Err(_) => self.scoreboard().not_run += 1,
                        }
                    }
                });
            }
        });
        results.into_inner().expect("nothing panics with the results")
    }
}
