//! Verdicts on made-up launches of six ranks, two to each of three nodes.

mod confidence;
mod crashes;
mod endings;
mod first_faults;
mod memory;
mod properties;
mod reasons;
mod retry;
mod scale;

use firstfault_record::{
    Cause, Clock, Confidence, Coverage, Crash, Job, Launch, Node, Observer, ObserverKind, Rank, Record,
    Scheduler, SenderRole, Sent, Source, SourceKind, Verdict,
};

use crate::scan::Scanner;
use crate::thresholds::{MILLISECOND, SECOND};

const MIB: u64 = 1 << 20;
/// When the first fault happens, unless a test says otherwise.
const T: i64 = 100 * SECOND;

fn sent(at_us: i64, signal: i32, role: SenderRole) -> Option<Sent> {
    Some(Sent { at_us, signal, role, ..Sent::default() })
}

/// A launch whose ranks were all stopped by their launcher, a second after [`T`].
#[derive(Clone, Debug)]
struct Story {
    nodes: Vec<Observer>,
    others: Vec<Observer>,
    exit_code: i32,
    output: String,
}

impl Story {
    fn new() -> Self {
        let rank = |number: u32| Rank {
            rank: Some(number),
            pid: 100 + number,
            uses_mpi: true,
            started_us: Some(SECOND),
            ended_us: Some(T + SECOND + MILLISECOND),
            signal: Some(15),
            killed_by: sent(T + SECOND, 15, SenderRole::Launcher),
            told_to_stop: sent(T + SECOND, 15, SenderRole::Launcher),
            peak_rss_bytes: Some(100 * MIB),
            ..Rank::default()
        };
        let hosts = ["n1", "n2", "n3"].map(String::from);
        let node = |(host, index): (&String, u32)| Observer {
            id: host.clone(),
            kind: ObserverKind::Agent,
            host: Some(host.clone()),
            finished: true,
            clock: Some(Clock { offset_us: 0, error_us: 200 }),
            job: Job { scheduler: Some(Scheduler::Slurm), hosts: hosts.to_vec(), ..Job::default() },
            launch: Launch { world_size: Some(6), ..Launch::default() },
            node: Some(Node::default()),
            sources: vec![Source {
                kind: SourceKind::KernelLog,
                coverage: Coverage::Full,
                ..Source::default()
            }],
            ranks: vec![rank(2 * index), rank(2 * index + 1)],
            ..Observer::default()
        };
        Self {
            nodes: hosts.iter().zip(0..).map(node).collect(),
            others: Vec::new(),
            exit_code: 1,
            output: String::new(),
        }
    }

    fn rank(&mut self, number: usize) -> &mut Rank {
        &mut self.nodes[number / 2].ranks[number % 2]
    }

    fn ends(&mut self, number: usize, at_us: i64, signal: Option<i32>, exit_code: Option<i32>) -> &mut Rank {
        let rank = self.rank(number);
        *rank = Rank {
            ended_us: Some(at_us),
            signal,
            exit_code,
            killed_by: None,
            told_to_stop: None,
            ..rank.clone()
        };
        rank
    }

    fn exits(&mut self, number: usize, at_us: i64, code: i32) {
        self.ends(number, at_us, None, Some(code));
    }

    fn crashes(&mut self, number: usize, at_us: i64, signal: i32) -> &mut Rank {
        let rank = self.ends(number, at_us + 5 * MILLISECOND, Some(signal), None);
        rank.crash = Some(Crash { at_us, signal, code: 1, ..Crash::default() });
        rank
    }

    /// Sets a node's clock wrong. `measured` if a collector has told its agent so.
    fn skew(&mut self, node: usize, by_us: i64, measured: bool) {
        let observer = &mut self.nodes[node];
        observer.clock = measured.then_some(Clock { offset_us: by_us, error_us: 200 });
        for rank in &mut observer.ranks {
            let signals = rank.killed_by.iter_mut().chain(&mut rank.told_to_stop).map(|sent| &mut sent.at_us);
            let times = rank
                .started_us
                .iter_mut()
                .chain(&mut rank.ended_us)
                .chain(rank.crash.iter_mut().map(|crash| &mut crash.at_us));
            times.chain(signals).for_each(|at_us| *at_us += by_us);
        }
    }

    fn observers(&self) -> Vec<Observer> {
        let mut scanner = Scanner::new(&Default::default());
        scanner.feed(0, self.output.as_bytes());
        let launch =
            Launch { exit_code: Some(self.exit_code), ended_us: Some(T + 2 * SECOND), ..Launch::default() };
        let output = Some(scanner.snapshot());
        let prefix = Observer {
            id: "prefix".into(),
            kind: ObserverKind::Prefix,
            finished: true,
            launch,
            output,
            ..Observer::default()
        };
        self.nodes.iter().chain(&self.others).cloned().chain([prefix]).collect()
    }

    fn verdict(&self) -> Verdict {
        crate::diagnose(&Record::new("test", self.observers()))
    }

    fn blames(&self) -> (Cause, Option<u32>, Confidence) {
        let verdict = self.verdict();
        (verdict.cause, verdict.origin.rank, verdict.confidence)
    }
}
