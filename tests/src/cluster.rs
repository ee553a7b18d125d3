//! Starts the cluster of `lab/lab`, and installs firstfault and the fault programs on it.

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};

use crate::launcher::open_mpi_5;
use crate::machine::{WORK_DIR, text_of};
use crate::{Batch, Collector, Launcher, Node, Spare, binaries, eventually, repository, stdout_of};

/// How Slurm is set up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SlurmVariant {
    Plain,
    /// `OverMemoryKill`: no cgroup limit, and no kernel OOM kill.
    PolledMemory,
    /// `job_container/tmpfs`: each job has its own `/tmp` and `/dev/shm`.
    PrivateShm,
}

/// Slurm and Grid Engine on three nodes, an agent on each, and a collector.
///
/// It goes down when it is dropped or when this process ends, however that happens.
pub struct Cluster {
    /// The nodes see this folder as `/srv`.
    pub dir: PathBuf,
    pub collector: Collector,
    keeper: Child,
    serial: AtomicU32,
}

impl Cluster {
    pub const COMPUTE: [&str; 3] = ["n1", "n2", "n3"];

    /// Why this machine cannot run a cluster, if it cannot.
    pub fn obstacle() -> Option<&'static str> {
        if !fs::metadata("/proc/self").is_ok_and(|process| process.uid() == 0) {
            Some("the test cluster needs root")
        } else if !text_of(Path::new("/proc/self/cgroup")).contains(":freezer:") {
            Some("the test cluster needs cgroup v1 (boot with systemd.unified_cgroup_hierarchy=0)")
        } else if !Path::new("/usr/sbin/slurmctld").exists() {
            Some("Slurm is missing; tests/run installs it")
        } else {
            None
        }
    }

    /// Starts a cluster in `$LAB_DIR`, or else in a folder called `name`. If another one is using
    /// that folder, this waits for it to go down.
    pub fn start(name: &str) -> Self {
        let binaries = binaries();
        let dir = std::env::var_os("LAB_DIR").map_or(Path::new(WORK_DIR).join(name), PathBuf::from);
        fs::create_dir_all(&dir).expect("the cluster's folder");
        let mut hold = Command::new("flock");
        hold.arg("--close").arg(&dir).arg(repository().join("tests/lab/lab")).arg("hold");
        hold.args(Batch::Sge.is_installed().then_some("--sge"));
        hold.env("LAB_DIR", &dir).envs(open_mpi_5().map(|tree| ("LAB_OMPI5", tree)));
        // In a group of its own it outlives a Ctrl-C, and cleans up after it.
        let mut keeper =
            hold.process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().expect("flock");
        let mut greeting = String::new();
        BufReader::new(keeper.stdout.take().expect("a pipe"))
            .read_line(&mut greeting)
            .expect("the lab's answer");
        let cluster = Self { dir, collector: Collector::plan(), keeper, serial: AtomicU32::new(1) };
        assert!(
            greeting.starts_with("up"),
            "the cluster did not start: see {}/state/log",
            cluster.dir.display()
        );

        cluster.install(binaries);
        cluster.node("head").configure("");
        cluster.start_collector();
        for node in cluster.compute() {
            node.configure("");
            node.start_agent();
        }
        cluster
    }

    fn install(&self, binaries: &Path) {
        let lab = repository().join("tests/lab");
        let programs = ["firstfault", "firstfault-agent", "firstfault-collector"]
            .map(|name| (binaries.join(name), name));
        let daemons = ["sbatchd", "res", "pbs_mom"].map(|name| (PathBuf::from("/bin/bash"), name));
        let starters = ["blaunch", "pbs_tmrsh"].map(|name| (lab.join("blaunch"), name));
        let scripts = [(lab.join("batch"), "batch"), (repository().join("tests/programs/ranks"), "ranks")];
        for (from, name) in programs.into_iter().chain(daemons).chain(starters).chain(scripts) {
            // A copy made by this process could be held open by a fork, and then refuse to run.
            stdout_of(Command::new("install").arg("-D").arg(from).arg(self.dir.join("bin").join(name)));
        }
        let sources = repository().join("tests/programs");
        self.compile("gcc", &sources.join("load.c"), "load");
        self.compile("mpicc.openmpi", &sources.join("faults.c"), "faults-ompi4");
        self.compile("mpicc.mpich", &sources.join("faults.c"), "faults-mpich");
        if Launcher::OpenMpi5.is_installed() {
            self.compile("OMPI_CC=gcc /opt/openmpi5/bin/mpicc", &sources.join("faults.c"), "faults-ompi5");
        }
    }

    /// Builds `source` with debug information as `/srv/bin/NAME`, which is on every node's path.
    pub fn compile(&self, compiler: &str, source: &Path, name: &str) {
        let file = source.file_name().expect("a source file").to_string_lossy();
        fs::copy(source, self.dir.join("bin").join(&*file)).expect("a copy of the source");
        self.node("head").run(&format!("cd /srv/bin && {compiler} -g -O1 -rdynamic -o {name} {file}"));
    }

    /// Starts the collector, with the settings of the node `head`.
    pub fn start_collector(&self) {
        self.node("head").start_daemon("collector");
        eventually("the collector to answer", || self.collector.get("/healthz").ok());
    }

    /// Sends the collector a signal, such as `TERM` or `KILL`, and waits for it to end.
    pub fn stop_collector(&self, signal: &str) {
        self.node("head").stop_daemon("collector", signal);
    }

    /// `head`, `n1`, `n2` or `n3`.
    pub fn node(&self, name: &str) -> Node<'_> {
        Node { cluster: self, name: name.to_owned() }
    }

    pub fn compute(&self) -> [Node<'_>; 3] {
        Self::COMPUTE.map(|name| self.node(name))
    }

    /// Boots a node outside Slurm and Grid Engine, where a test may break things without disturbing
    /// the others. Its agent is set up but not started.
    pub fn spare_node(&self) -> Spare<'_> {
        let node = self.node(&format!("s{}", self.next_serial()));
        stdout_of(self.lab().args(["boot", &node.name]));
        node.configure("");
        Spare(node)
    }

    /// Restarts Slurm, which must be idle.
    pub fn set_slurm(&self, variant: SlurmVariant) {
        let name = match variant {
            SlurmVariant::Plain => "plain",
            SlurmVariant::PolledMemory => "polled-memory",
            SlurmVariant::PrivateShm => "private-shm",
        };
        stdout_of(self.lab().args(["slurm", name]));
    }

    /// Where a path that the nodes see below `/srv` is on this machine.
    pub fn outside(&self, path: &str) -> PathBuf {
        self.dir.join(path.strip_prefix("/srv/").expect("a path below /srv"))
    }

    pub(crate) fn lab(&self) -> Command {
        let mut command = Command::new(repository().join("tests/lab/lab"));
        command.env("LAB_DIR", &self.dir);
        command
    }

    pub(crate) fn next_serial(&self) -> u32 {
        self.serial.fetch_add(1, Ordering::Relaxed)
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        // Waiting closes the keeper's input, which is its cue.
        let _ = self.keeper.wait();
    }
}
