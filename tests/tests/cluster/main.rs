//! End-to-end tests on one real cluster, which all of them share. `docs/testing.md` describes it.

use std::ops::Deref;
use std::sync::LazyLock;

use firstfault_record::{Cause, Record};
use firstfault_tests::{Batch, Cluster, Job, Node, SlurmVariant, Spare, Submission, cannot_run};

use turns::Turn;

/// The cluster, for a test that leaves n1 to n3 as they are. Such tests run together.
macro_rules! shared_cluster {
    () => {
        match $crate::cluster() {
            Some(cluster) => $crate::Shared { cluster, _turn: $crate::Turn::shared() },
            None => return,
        }
    };
}

/// The cluster, for a test that breaks n1 to n3 or uses up what their jobs share.
macro_rules! whole_cluster {
    () => {
        match $crate::cluster() {
            Some(cluster) => $crate::Whole { cluster, slurm_changed: false, _turn: $crate::Turn::alone() },
            None => return,
        }
    };
}

mod clients;
mod crash_sites;
mod delivery;
mod endings;
mod endpoint;
mod first_fault;
mod hangs;
mod job_shapes;
mod launches;
mod login_node;
mod mail;
mod manual;
mod memory;
mod recovery;
mod retries;
mod shared_memory;
mod site_hooks;
mod steps;
mod storms;
mod support_desk;
mod suspect_node;
mod turns;
mod upgrade;
mod users;

fn cluster() -> Option<&'static Cluster> {
    static CLUSTER: LazyLock<Cluster> = LazyLock::new(|| Cluster::start("cluster"));
    match Cluster::obstacle() {
        Some(obstacle) => {
            cannot_run(obstacle);
            None
        }
        None => Some(&CLUSTER),
    }
}

struct Shared {
    cluster: &'static Cluster,
    _turn: Turn,
}

impl Deref for Shared {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        self.cluster
    }
}

/// Sole use of the cluster. Sizes, agents, crashed nodes and Slurm are put right afterwards.
struct Whole {
    cluster: &'static Cluster,
    slurm_changed: bool,
    _turn: Turn,
}

impl Whole {
    fn change_slurm(&mut self, variant: SlurmVariant) {
        self.slurm_changed = true;
        self.cluster.set_slurm(variant);
    }
}

impl Deref for Whole {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        self.cluster
    }
}

impl Drop for Whole {
    fn drop(&mut self) {
        for node in self.cluster.compute() {
            if !node.shell("root", "true").output().is_ok_and(|output| output.status.success()) {
                node.boot();
            } else if !node.agent_is_running() {
                node.start_agent();
            }
            node.set_shm(None);
            node.set_memory(None);
        }
        if self.slurm_changed {
            self.cluster.set_slurm(SlurmVariant::Plain);
        }
    }
}

/// A spare node with its agent running, and `changes` made to the usual settings.
fn monitored_node<'a>(cluster: &'a Cluster, changes: &str) -> Spare<'a> {
    let node = cluster.spare_node();
    node.configure(changes);
    node.start_agent();
    node
}

/// An LSF job with two slots on one node.
fn job_on(node: &Node, script: &str) -> Submission {
    Submission::new(Batch::Lsf, script).on(&node.name, 2)
}

/// A script in which rank 1 of 2 segfaults after a second.
const SEGFAULT: &str = "firstfault mpirun.mpich -n 1 load sleep 200 : -n 1 load sleep 1 segv";

#[track_caller]
fn assert_verdict(record: &Record, cause: Cause, rank: u32) {
    let verdict = &record.verdict;
    assert_eq!((&verdict.cause, verdict.origin.rank), (&cause, Some(rank)), "{}", verdict.summary);
}

/// The verdict's summary and evidence.
fn facts(record: &Record) -> String {
    let evidence = record.verdict.evidence.iter().map(|fact| fact.text.as_str());
    std::iter::once(record.verdict.summary.as_str()).chain(evidence).collect::<Vec<_>>().join("\n")
}

/// Asserts that a record gives this cause, and the rank and host that the job's truth names.
#[track_caller]
fn assert_blames(record: &Record, job: &Job, cause: Cause) {
    let (truth, verdict) = (job.truth(), &record.verdict);
    let got = (&verdict.cause, verdict.origin.rank, verdict.origin.host.as_deref());
    assert_eq!(got, (&cause, Some(truth.rank), Some(&*truth.host)), "{}", verdict.summary);
}
