//! The findings of all of a record's observers as one log, and whether the launch is known to have failed.

use std::collections::{HashMap, HashSet};

use firstfault_record::{
    Confidence, Finding, Launch, Observer, ObserverKind, Output, Record, Scheduler, Speaker, Voice, Weight,
    Wording, hostlist,
};

use crate::ranks::RankSet;
use crate::signals;
use crate::thresholds::{MAX_COPIES, MAX_FINDINGS, NEAR_BYTES};

const NO_STREAM: u32 = u32::MAX;

/// What is known of the launch apart from its output.
#[derive(Clone, Copy, PartialEq)]
pub enum Run {
    Running,
    Succeeded,
    Failed,
    /// Saved output, about which nothing else is known.
    Unknown,
}

pub struct Log {
    /// In order of stream and offset, without what is only quoted.
    pub findings: Vec<Finding>,
    /// How many more there were than [`MAX_FINDINGS`].
    pub left_out: usize,
    pub run: Run,
    /// Whether anybody read any output.
    pub was_read: bool,
    pub shows_mpi: bool,
    pub scheduler: Option<Scheduler>,
    pub job: Option<String>,
    stream_bytes: Vec<u64>,
}

impl Log {
    pub fn of(record: &Record) -> Self {
        let mut observers: Vec<&Observer> = record.observers.iter().collect();
        observers.sort_by_key(|observer| &observer.kind);
        let outputs: Vec<&Output> =
            observers.iter().filter_map(|observer| observer.output.as_ref()).collect();
        let mut findings = gather(&outputs);
        let mut log = Self {
            left_out: thin(&mut findings),
            findings,
            run: run(record),
            was_read: !outputs.is_empty(),
            shows_mpi: outputs.iter().any(|output| output.mpi.is_some()),
            scheduler: (record.job.scheduler.clone())
                .or_else(|| outputs.iter().find_map(|output| output.scheduler.clone())),
            job: record.job.id.clone().or_else(|| outputs.iter().find_map(|output| output.job.clone())),
            stream_bytes: outputs.iter().flat_map(|output| output.stream_bytes.iter().copied()).collect(),
        };
        log.drop_quotes();
        log.part_messages();
        log.forget_daemons_as_ranks();
        log.weigh_unknown_errors();
        log.findings.extend(command_end(&record.launch));
        log
    }

    fn drop_quotes(&mut self) {
        let quotes: Vec<Finding> =
            self.findings.extract_if(.., |finding| finding.weight == Weight::Quote).collect();
        // A quoted script's end is known only by the scheduler's next words, which are not quoted.
        self.findings.retain(|finding| {
            !quotes.iter().any(|quote| {
                holds(quote, finding) && (finding.voice != Voice::Scheduler || end(finding) < end(quote))
            })
        });
    }

    /// A message's length is a guess, and must not take in what another process printed next.
    fn part_messages(&mut self) {
        for place in 0..self.findings.len() {
            let (message, later) = (&self.findings[place], &self.findings[place + 1..]);
            if let Some(next) = next_message(message, later) {
                self.findings[place].length = (next.offset - message.offset) as u32;
            }
        }
    }

    /// Hydra and `mpirun` start one daemon for each node with `srun`, whose "tasks" are then not ranks.
    fn forget_daemons_as_ranks(&mut self) {
        let is_other_launcher = |finding: &Finding| {
            matches!(finding.speaker, Speaker::Hydra | Speaker::Mpirun | Speaker::Torchrun)
        };
        if !self.findings.iter().any(is_other_launcher) {
            return;
        }
        for task in self.findings.iter_mut().filter(|finding| finding.speaker == Speaker::Srun) {
            (task.rank, task.ranks) = (None, None);
            if task.voice == Voice::Launcher && task.signal.is_none() {
                (task.weight, task.host) = (Weight::Teardown, None);
            }
        }
    }

    /// An error known only by its shape is a failure only as the last resort of saved output. With
    /// several streams, the program may have carried on in another.
    fn weigh_unknown_errors(&mut self) {
        let is_unknown = |finding: &Finding| finding.wording == Wording::Shape;
        let says_more = |finding: &Finding| match finding.weight {
            Weight::Error => !is_unknown(finding) && self.is_at_end(finding),
            Weight::Fatal | Weight::Teardown => true,
            Weight::Success => finding.voice == Voice::Scheduler,
            _ => false,
        };
        let streams = self.stream_bytes.iter().filter(|&&bytes| bytes > 0).count();
        let needed = self.run == Run::Unknown && streams == 1 && !self.findings.iter().any(says_more);
        for finding in self.findings.iter_mut().filter(|finding| !needed && is_unknown(finding)) {
            finding.weight = Weight::Context;
        }
    }

    /// Whether little follows the finding in its stream.
    pub fn is_at_end(&self, finding: &Finding) -> bool {
        self.stream_bytes
            .get(finding.stream as usize)
            .is_none_or(|&bytes| bytes.saturating_sub(end(finding)) <= NEAR_BYTES)
    }

    /// Whether `earlier` comes shortly before `later`, or ends another stream.
    pub fn leads_to(&self, earlier: &Finding, later: &Finding) -> bool {
        if earlier.stream != later.stream {
            return self.is_at_end(earlier);
        }
        earlier.offset <= later.offset && later.offset.saturating_sub(end(earlier)) <= NEAR_BYTES
    }
}

/// Another process's message that starts inside `message`. One of the two names its rank and the other does not,
/// and either the second is fatal or one of them tells of a lost peer.
fn next_message<'a>(message: &Finding, later: &'a [Finding]) -> Option<&'a Finding> {
    let is_failure = |finding: &Finding| {
        finding.voice == Voice::Process && matches!(finding.weight, Weight::Fatal | Weight::Error)
    };
    let inside = || later.iter().take_while(|inner| is_failure(message) && holds(message, inner));
    let has_lost_peer = |next: &Finding| {
        let mut complaints = inside().filter(|inner| inner.voice == Voice::Peer);
        complaints.any(|peer| precedes(peer, next) || holds(next, peer))
    };
    inside().find(|next| {
        is_failure(next)
            && precedes(message, next)
            && next.rank.is_some() != message.rank.is_some()
            && same_process(message, next) != Some(true)
            && (next.weight == Weight::Fatal || has_lost_peer(next))
    })
}

/// The findings of all observers, with each message once and with streams numbered apart.
fn gather(outputs: &[&Output]) -> Vec<Finding> {
    let mut first_stream = 0_u32;
    let mut all: Vec<(usize, u32, &Finding)> = Vec::new();
    for (reader, output) in outputs.iter().enumerate() {
        let findings = output.findings.iter();
        all.extend(findings.map(|finding| (reader, finding.stream.saturating_add(first_stream), finding)));
        first_stream = first_stream.saturating_add(output.stream_bytes.len() as u32);
    }
    // A file repeats what the prefix saw, but in order with the scheduler's banners, so the last
    // reader's copy counts. Equal words from different ranks are different messages.
    let mut last_reader = HashMap::new();
    for &(reader, _, finding) in &all {
        for rank in [finding.rank, None] {
            last_reader.insert((&finding.pattern, &finding.text, rank), reader);
        }
    }
    all.retain(|(reader, _, finding)| {
        last_reader[&(&finding.pattern, &finding.text, finding.rank)] == *reader
    });

    let mut kept: Vec<Finding> = Vec::new();
    let mut copies: HashMap<(&str, &str), Vec<usize>> = HashMap::new();
    let mut folded: HashMap<usize, RankSet> = HashMap::new();
    for (_, stream, finding) in all {
        let places = copies.entry((&finding.pattern, &finding.text)).or_default();
        if let Some(&place) = places.get(MAX_COPIES - 1) {
            let last = &mut kept[place];
            folded.entry(place).or_insert_with(|| RankSet::of(last)).add_all(&RankSet::of(finding));
            last.repeats = last.repeats.saturating_add(finding.repeats).saturating_add(1);
            last.at_least |= finding.at_least;
        } else {
            places.push(kept.len());
            kept.push(Finding { stream, ..finding.clone() });
        }
    }
    for (place, ranks) in folded.into_iter().filter(|(_, ranks)| !ranks.is_empty()) {
        kept[place].ranks = Some(ranks.to_string());
    }
    kept
}

/// Cuts the commonest patterns' findings, so that a flood cannot push out the one line that matters.
/// Returns how many were cut.
fn thin(findings: &mut Vec<Finding>) -> usize {
    let excess = findings.len().saturating_sub(MAX_FINDINGS);
    if excess == 0 {
        return 0;
    }
    let mut counts: HashMap<&str, usize> = HashMap::new();
    let mut order: Vec<(usize, usize)> = Vec::new();
    for (place, finding) in findings.iter().enumerate() {
        order.push((*counts.entry(&finding.pattern).and_modify(|count| *count += 1).or_default(), place));
    }
    order.sort_unstable();
    let mut places: Vec<usize> = order[..MAX_FINDINGS].iter().map(|&(_, place)| place).collect();
    places.sort_unstable();
    let cut: HashSet<&str> =
        order[MAX_FINDINGS..].iter().map(|&(_, place)| &*findings[place].pattern).collect();
    let keep = |place: usize| {
        let finding = &findings[place];
        Finding { at_least: finding.at_least || cut.contains(&*finding.pattern), ..finding.clone() }
    };
    *findings = places.into_iter().map(keep).collect();
    excess
}

/// How the command under the prefix ended, as one more account of the job.
fn command_end(launch: &Launch) -> Option<Finding> {
    let ((cause, signal), text) = match (launch.signal, launch.exit_code) {
        (Some(signal), _) => {
            ((signals::cause(signal), Some(signal)), format!("the command died of {}", signals::name(signal)))
        }
        (None, None | Some(0)) => return None,
        (None, Some(code)) => {
            (signals::behind_exit_code(code), format!("the command exited with code {code}"))
        }
    };
    Some(Finding {
        cause,
        signal,
        exit_code: launch.exit_code,
        text,
        voice: Voice::Scheduler,
        weight: Weight::Fatal,
        confidence: Confidence::Likely,
        stream: NO_STREAM,
        ..Finding::default()
    })
}

/// Whether it stands for the command's exit status, and was never printed.
pub fn is_command_end(finding: &Finding) -> bool {
    finding.stream == NO_STREAM
}

fn run(record: &Record) -> Run {
    let is_watching = |observer: &Observer| {
        !observer.finished && (observer.kind == ObserverKind::Prefix || observer.node.is_some())
    };
    let watching = record.observers.iter().any(is_watching);
    // A job's output file is read once the scheduler has ended it, but also while ranks still run.
    let has_running_ranks = record.ranks.iter().any(|rank| rank.ended_us.is_none());
    let over =
        !has_running_ranks && record.observers.iter().any(|observer| observer.kind == ObserverKind::Log);
    match (record.launch.exit_code, record.launch.signal) {
        (Some(0), None) => Run::Succeeded,
        (None, None) if watching && !over => Run::Running,
        (None, None) => Run::Unknown,
        _ => Run::Failed,
    }
}

pub fn end(finding: &Finding) -> u64 {
    finding.offset.min(u64::MAX / 2) + u64::from(finding.length)
}

/// Whether `inner` starts within the text of `outer`.
pub fn holds(outer: &Finding, inner: &Finding) -> bool {
    outer.stream == inner.stream
        && (outer.offset..end(outer)).contains(&inner.offset)
        && !std::ptr::eq(outer, inner)
}

/// Whether `earlier` is known to have been printed before `later`.
pub fn precedes(earlier: &Finding, later: &Finding) -> bool {
    earlier.stream == later.stream && earlier.offset < later.offset
}

/// Whether two findings are about one process. `None` if they do not show.
pub fn same_process(a: &Finding, b: &Finding) -> Option<bool> {
    let hosts = same_host(a, b);
    match (a.rank.zip(b.rank), a.pid.zip(b.pid)) {
        (Some((a, b)), _) => Some(a == b),
        _ if hosts == Some(false) => Some(false),
        (_, Some((a, b))) => Some(a == b),
        _ => None,
    }
}

pub fn same_host(a: &Finding, b: &Finding) -> Option<bool> {
    Some(hostlist::same_host(a.host.as_ref()?, b.host.as_ref()?))
}
