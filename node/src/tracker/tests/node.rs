//! A made-up node: it gives the tracker events, answers its tasks and keeps its news.

use std::collections::{BTreeMap, HashMap};

use firstfault_record::{Job, Record, Scheduler};

use crate::clock::{MILLISECOND, SECOND};
use crate::identity::launchers::RankId;
use crate::identity::{Identity, Membership, Step};
use crate::sources::signals::SignalEvent;
use crate::tracker::tree::shell_code;
use crate::tracker::{Answer, Effect, Event, News, Question, Scope, Setup, Task, Tracker};

pub const USER: u32 = 1000;
/// Wait statuses.
pub const SEGFAULT: i32 = libc::SIGSEGV;
pub const fn exit(code: i32) -> i32 {
    code << 8
}

pub struct Node {
    pub tracker: Tracker,
    pub now: i64,
    pub news: Vec<News>,
    /// Tasks wait in `late` while this is set.
    pub is_slow: bool,
    late: Vec<Task>,
    wake_us: i64,
    last_pid: u32,
    /// What `/proc` would say.
    pub identities: HashMap<u32, Identity>,
    steps: HashMap<u32, Step>,
}

impl Node {
    pub fn new(host: &str) -> Self {
        let setup = Setup {
            scope: Scope::Node,
            settings: Default::default(),
            host: host.to_owned(),
            node: firstfault_record::Node { cpus: Some(4), ..Default::default() },
            pid: 2,
            sources: Default::default(),
        };
        let now = 1_800_000_000 * SECOND;
        Self {
            tracker: Tracker::new(setup, now),
            now,
            news: Vec::new(),
            is_slow: false,
            late: Vec::new(),
            wake_us: i64::MAX,
            last_pid: 100,
            identities: HashMap::new(),
            steps: HashMap::new(),
        }
    }

    pub fn tell(&mut self, event: Event) {
        let mut events = vec![Event::Tick, event];
        while let Some(event) = events.pop() {
            for effect in self.tracker.handle(event, self.now) {
                match effect {
                    Effect::Task { task, .. } if self.is_slow => self.late.push(task),
                    Effect::Task { task, .. } => events.extend([Event::Tick, self.answer(&task)]),
                    Effect::Read { .. } => {}
                    Effect::Announce(news) => self.news.push(news),
                    Effect::Wait(wait) => self.wake_us = wait.until_us,
                }
            }
        }
    }

    fn answer(&self, task: &Task) -> Event {
        match *task {
            Task::Identify { pid, serial } => {
                Event::Identified { pid, serial, identity: self.identities.get(&pid).cloned().map(Box::new) }
            }
            Task::Ask { launch, question: Question::Step { srun } } => {
                Event::Answer { launch, answer: Answer::Step(self.steps.get(&srun).cloned()) }
            }
            _ => task.refusal(),
        }
    }

    /// Reads now what the late tasks ask for. The caller says when the tracker hears of it.
    pub fn late_answers(&mut self) -> Vec<Event> {
        self.is_slow = false;
        std::mem::take(&mut self.late).iter().map(|task| self.answer(task)).collect()
    }

    pub fn wait(&mut self, span_us: i64) {
        let until_us = self.now + span_us;
        while self.now < until_us {
            self.now = self.wake_us.clamp(self.now + MILLISECOND, until_us.max(self.now + MILLISECOND));
            self.tell(Event::Tick);
        }
    }

    /// Forks `parent` and runs a program.
    pub fn start(&mut self, parent: u32, identity: Identity) -> u32 {
        self.last_pid += 1;
        self.start_as(self.last_pid, parent, identity)
    }

    pub fn start_as(&mut self, pid: u32, parent: u32, identity: Identity) -> u32 {
        let parent_name = self.identities.get(&parent).map_or("slurmstepd", |parent| &parent.name).to_owned();
        self.identities.insert(pid, Identity { parent_name, ..identity });
        self.now += MILLISECOND;
        self.tell(Event::Fork { at_us: self.now, parent, pid });
        self.tell(Event::Exec { at_us: self.now, pid });
        pid
    }

    pub fn exec(&mut self, pid: u32, identity: Identity) {
        self.identities.insert(pid, identity);
        self.tell(Event::Exec { at_us: self.now, pid });
        self.wait(100 * MILLISECOND);
    }

    pub fn end(&mut self, pid: u32, status: i32) {
        self.identities.remove(&pid);
        self.now += MILLISECOND;
        self.tell(Event::Exit { at_us: self.now, pid, tid: pid, status: Some(status), stats: None });
    }

    /// With no sender, the kernel raises it for a fault.
    pub fn signal(&mut self, pid: u32, signal: i32, sender: Option<&str>) {
        let (code, sender_pid) = if sender.is_some() { (0, 50) } else { (1, pid) };
        let event = SignalEvent {
            at_ns: 0,
            signal,
            code,
            sender_pid,
            target_tid: pid,
            delivered: true,
            capture: None,
        };
        let sender = sender.map(|name| (name.to_owned(), 0));
        self.tell(Event::Signal { at_us: self.now, signal: event.into(), sender });
    }

    pub fn start_script(&mut self, job: &str) -> u32 {
        let mut script = program("bash", job);
        script.membership.is_job_script = true;
        self.start(1, script)
    }

    /// Runs `srun` in a script, and gives its pid.
    pub fn start_srun(&mut self, script: u32, job: &str, number: u32) -> u32 {
        self.steps.insert(self.last_pid + 1, step(job, number));
        let srun = self.start(script, program("srun", job));
        self.wait(50 * MILLISECOND);
        srun
    }

    pub fn start_task(&mut self, job: &str, number: u32, rank: u32) -> u32 {
        self.start(1, task(job, number, rank))
    }

    /// Runs a step of one task, which ends with `status`, and its `srun` likewise.
    pub fn run_step(&mut self, script: u32, job: &str, number: u32, status: i32) {
        let (srun, task) = (self.start_srun(script, job, number), self.start_task(job, number, 0));
        self.wait(100 * MILLISECOND);
        self.end(task, status);
        self.end(srun, exit(shell_code(status)));
    }

    /// The latest snapshots of each record that this node has stored, in the order of their first.
    pub fn records(&self) -> Vec<Record> {
        let mut records = BTreeMap::<&str, (usize, Record)>::new();
        for (order, news) in self.news.iter().enumerate() {
            if let News::Store(part) = news {
                let empty = (order, Record::new(&part.record.id, []));
                records.entry(&part.record.id).or_insert(empty).1.absorb(part.record.observers.clone());
            }
        }
        let mut records: Vec<(usize, Record)> = records.into_values().collect();
        records.sort_by_key(|&(order, _)| order);
        records.iter_mut().for_each(|(_, record)| firstfault_diagnosis::conclude(record));
        records.into_iter().map(|(_, record)| record).collect()
    }

    /// Waits until all has settled, and gives exactly `N` records.
    #[track_caller]
    pub fn final_records<const N: usize>(&mut self) -> [Record; N] {
        self.wait(120 * SECOND);
        assert!(self.tracker.is_idle() || !self.identities.is_empty(), "a launch has outlived all processes");
        let records = self.records();
        let summaries: Vec<String> = records.iter().map(|record| record.verdict.summary.clone()).collect();
        records.try_into().unwrap_or_else(|_| panic!("{N} records were expected: {summaries:#?}"))
    }
}

pub fn program(name: &str, job: &str) -> Identity {
    let job = Job { scheduler: Some(Scheduler::Slurm), id: Some(job.to_owned()), ..Job::default() };
    let membership = Membership { job, ..Membership::default() };
    Identity { name: name.to_owned(), uid: USER, membership, ..Identity::default() }
}

fn step(job: &str, number: u32) -> Step {
    Step { job: job.to_owned(), number, run: format!("port {number}"), ..Step::default() }
}

pub fn task(job: &str, number: u32, rank: u32) -> Identity {
    let mut task = Identity { rank: Some(RankId::of_task(rank)), ..program("solver", job) };
    task.membership.step = Some(step(job, number));
    task
}
