//! Submitting, watching and cancelling a job under each batch system.

use std::fs;
use std::io::Write;
use std::path::Path;

use crate::machine::text_of;
use crate::{Cluster, Job, eventually};

/// A batch system. LSF and PBS are stand-ins: see `lab/batch`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Batch {
    Slurm,
    Sge,
    Lsf,
    Pbs,
}

impl Batch {
    pub const ALL: [Self; 4] = [Self::Slurm, Self::Sge, Self::Lsf, Self::Pbs];

    /// As a record names it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Slurm => "slurm",
            Self::Sge => "sge",
            Self::Lsf => "lsf",
            Self::Pbs => "pbs",
        }
    }

    /// The system of `lab/in-debian` has no Grid Engine.
    pub fn is_installed(self) -> bool {
        self != Self::Sge || Path::new("/usr/sbin/sge_qmaster").exists()
    }
}

/// What to ask a scheduler for.
#[derive(Clone, Debug)]
pub struct Submission {
    pub batch: Batch,
    /// It starts in the job's own folder.
    pub script: String,
    /// The script's `#!` line, which only Slurm obeys.
    pub shell: &'static str,
    /// `alice` or `bob`.
    pub user: &'static str,
    /// The script runs on the first. Grid Engine takes only that one and their number from here.
    pub hosts: Vec<String>,
    pub ranks_per_host: u32,
    /// On each host. Grid Engine has no such limit.
    pub memory_mib: u32,
    /// LSF or PBS enforces the memory by polling. For Slurm see `SlurmVariant`.
    pub polled_memory: bool,
    pub wall_seconds: u32,
    /// More options for `sbatch` or `qsub`.
    pub options: String,
}

impl Submission {
    /// A job of alice's with six ranks on three nodes, 128 MiB on each, and five minutes.
    pub fn new(batch: Batch, script: impl Into<String>) -> Self {
        Self {
            batch,
            script: script.into(),
            shell: "/bin/bash",
            user: "alice",
            hosts: Cluster::COMPUTE.map(String::from).into(),
            ranks_per_host: 2,
            memory_mib: 128,
            polled_memory: false,
            wall_seconds: 300,
            options: String::new(),
        }
    }

    pub fn slurm(script: impl Into<String>) -> Self {
        Self::new(Batch::Slurm, script)
    }

    /// The same with `ranks` ranks on one host. A spare node can run LSF and PBS jobs.
    pub fn on(self, host: &str, ranks: u32) -> Self {
        Self { hosts: vec![host.to_owned()], ranks_per_host: ranks, ..self }
    }

    pub fn options(self, options: &str) -> Self {
        Self { options: options.to_owned(), ..self }
    }

    pub fn ranks(&self) -> u32 {
        self.hosts.len() as u32 * self.ranks_per_host
    }

    /// Submits `dir/job.sh` and returns the job's id.
    pub(crate) fn send(&self, cluster: &Cluster, dir: &str, serial: u32) -> String {
        let Self { user, hosts, ranks_per_host, memory_mib, wall_seconds, options, .. } = self;
        let submit = |command: String| {
            let answer =
                cluster.node("head").run_as(user, &format!("cd {dir} && {command} {options} job.sh"));
            answer.trim().split('.').next().unwrap_or_default().to_owned()
        };
        match self.batch {
            Batch::Slurm => submit(format!(
                "sbatch --parsable -J solver -o output --open-mode append -w {} -N {} -n {} \
                 --ntasks-per-node {ranks_per_host} --mem {memory_mib} -t 0:{wall_seconds}",
                hosts.join(","),
                hosts.len(),
                self.ranks()
            )),
            Batch::Sge => submit(format!(
                "qsub -terse -N solver -cwd -j y -o output -pe mpi {} -masterq all.q@{} -l h_rt={wall_seconds}",
                self.ranks(),
                hosts[0]
            )),
            Batch::Lsf => {
                self.start_stand_in(cluster, dir, format!("{}", 20_000 + serial), ["sbatchd", "res"])
            }
            Batch::Pbs => self.start_stand_in(cluster, dir, format!("{}", 30_000 + serial), ["pbs_mom"; 2]),
        }
    }

    fn start_stand_in(&self, cluster: &Cluster, dir: &str, id: String, daemons: [&str; 2]) -> String {
        let Self { user, hosts, ranks_per_host, memory_mib, wall_seconds, .. } = self;
        let enforce = if self.polled_memory { "polled" } else { "cgroup" };
        let job = format!("{id} {user} {dir} {memory_mib} {enforce} {wall_seconds} {ranks_per_host}");
        for (index, host) in hosts.iter().enumerate() {
            cluster.node(host).run(&format!(
                "install -d -o {user} {dir}/batch && setsid -f {} /srv/bin/batch {} {job} {} >>{dir}/batch/log 2>&1",
                daemons[index.min(1)],
                self.batch.name(),
                hosts.join(" ")
            ));
        }
        id
    }
}

impl Job<'_> {
    /// Whether the scheduler has written the job off. Its processes may still be ending.
    pub fn is_accounted(&self) -> bool {
        let state = |file: &str| text_of(&self.cluster.dir.join("state").join(file));
        match self.submission.batch {
            Batch::Slurm => state("log/jobcomp.log").contains(&format!("JobId={} ", self.id)),
            // Each host writes a row; only the job script's has no parallel task id.
            Batch::Sge => state("sge/cell/common/accounting").lines().any(|row| {
                let fields: Vec<_> = row.split(':').collect();
                fields.get(5) == Some(&&*self.id) && fields.get(41) == Some(&"NONE")
            }),
            Batch::Lsf | Batch::Pbs => self.path("batch/ended").exists(),
        }
    }

    /// Whether the job is over.
    pub fn has_ended(&self) -> bool {
        // The files come first because asking the scheduler costs far more.
        let head = self.cluster.node("head");
        self.is_accounted()
            && match self.submission.batch {
                Batch::Slurm => head.run(&format!("squeue -h -j {}", self.id)).is_empty(),
                Batch::Sge => !head
                    .run("qstat -u '*'")
                    .lines()
                    .any(|row| row.trim().split(' ').next() == Some(&self.id)),
                Batch::Lsf | Batch::Pbs => true,
            }
    }

    /// Cancels the job as its owner, if it has not ended.
    pub fn cancel(&self) {
        let command = match self.submission.batch {
            Batch::Slurm => "scancel",
            Batch::Sge => "qdel",
            Batch::Lsf | Batch::Pbs => return self.stop_stand_in("cancel"),
        };
        self.cluster.node("head").run_as(self.submission.user, &format!("{command} {} || true", self.id));
    }

    /// Has Slurm end the job and run it again.
    pub fn requeue(&self) {
        let (head, id) = (self.cluster.node("head"), &self.id);
        head.run(&format!("scontrol requeue {id}"));
        eventually("the requeue", || {
            head.run(&format!("squeue -h -j {id} -o %T")).contains("PENDING").then_some(())
        });
        // Slurm would hold the job back for two minutes.
        head.run(&format!("sleep 2; scontrol update job={id} StartTime=now"));
    }

    /// Has the LSF or PBS stand-in end the job for `cancel`, `preempt` or `lost`.
    pub fn stop_stand_in(&self, reason: &str) {
        for host in &self.submission.hosts {
            // Opened for reading too, a pipe takes the line even if its daemon is gone.
            let path = self.path(&format!("batch/{host}"));
            let mut pipe = eventually("the daemon's pipe", || {
                fs::File::options().read(true).write(true).open(&path).ok()
            });
            pipe.write_all(format!("stop {reason}\n").as_bytes()).expect("room in the pipe");
        }
    }
}
