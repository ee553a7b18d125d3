//! A submitted job: its output, the fault that was injected, and its records.

use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use firstfault_record::{Cause, Record};

use crate::machine::text_of;
use crate::{Batch, Cluster, PATIENCE, Submission, eventually, poll};

/// conda-forge builds Open MPI without Grid Engine's allocator, though it does start daemons with qrsh.
const SGE_HOSTS_FOR_OPEN_MPI_5: &str = r#"while read -r host slots _; do echo "$host slots=$slots"; done <"$PE_HOSTFILE" >hosts
export PRTE_MCA_prte_default_hostfile=$PWD/hosts
"#;

/// How long to look out for a record that should not come.
const STRAGGLERS: Duration = Duration::from_secs(2);

/// What the failing rank wrote down just before its fault.
#[derive(Clone, Debug, serde::Deserialize)]
pub struct Truth {
    pub rank: u32,
    pub size: u32,
    pub pid: u32,
    pub host: String,
}

/// A job. If a test fails while it holds one, all that is known about the job is printed.
pub struct Job<'a> {
    pub(crate) cluster: &'a Cluster,
    pub submission: Submission,
    pub id: String,
    /// The job's own folder, as the nodes see it.
    pub dir: String,
}

impl Cluster {
    pub fn submit(&self, submission: Submission) -> Job<'_> {
        let serial = self.next_serial();
        let dir = format!("/srv/shared/job-{serial}");
        let site = if submission.batch == Batch::Sge { SGE_HOSTS_FOR_OPEN_MPI_5 } else { "" };
        let script = format!(
            "#!{}\nexport FAULT_TRUTH={dir}/truth PATH=/srv/bin:$PATH\n{site}{}\n",
            submission.shell, submission.script
        );
        let outside = self.outside(&dir);
        fs::create_dir(&outside).expect("the job's folder");
        let owner = fs::metadata(self.dir.join("shared").join(submission.user)).expect("the user's home");
        let owner = Some(std::os::unix::fs::MetadataExt::uid(&owner));
        for (name, text) in [("job.sh", script.as_str()), ("output", "")] {
            fs::write(outside.join(name), text).expect("a file of the job");
            std::os::unix::fs::chown(outside.join(name), owner, owner).expect("its owner");
        }
        std::os::unix::fs::chown(&outside, owner, owner).expect("the folder's owner");
        Job { cluster: self, id: submission.send(self, &dir, serial), submission, dir }
    }
}

impl Job<'_> {
    /// Where a file of the job's folder is on this machine.
    pub fn path(&self, name: &str) -> PathBuf {
        self.cluster.outside(&self.dir).join(name)
    }

    /// A file of the job's folder, or nothing.
    pub fn file(&self, name: &str) -> String {
        text_of(&self.path(name))
    }

    /// Standard output and standard error so far.
    pub fn output(&self) -> String {
        self.file("output")
    }

    /// Waits until a file appears in the job's folder.
    #[track_caller]
    pub fn await_file(&self, name: &str) {
        eventually(&format!("the job to create {name}"), || self.path(name).exists().then_some(()));
    }

    /// Creates the file `go`, which a job may be waiting for.
    pub fn go(&self) {
        fs::write(self.path("go"), "").expect("the file go");
    }

    /// The truth, if the chosen rank has got as far as its fault.
    pub fn truth_so_far(&self) -> Option<Truth> {
        serde_json::from_str(self.file("truth").lines().next()?).ok()
    }

    /// Waits until the chosen rank is about to fail.
    #[track_caller]
    pub fn truth(&self) -> Truth {
        eventually("the job to reach its fault", || self.truth_so_far())
    }

    /// Waits for the job's end.
    #[track_caller]
    pub fn wait(&self) -> &Self {
        eventually("the job to end", || self.has_ended().then_some(()));
        self
    }

    /// The job's failure records in the collector now, oldest first.
    pub fn records(&self) -> Vec<Record> {
        self.cluster.collector.records(&self.id)
    }

    /// Its records of a kind: `failure`, `warning`, `healthy` or `all`.
    pub fn records_of_kind(&self, kind: &str) -> Vec<Record> {
        self.cluster.collector.search(&format!("job={}&kind={kind}", self.id))
    }

    /// The job's records once there are `count` complete ones, or as they are after `limit`.
    pub fn records_within(&self, count: usize, limit: Duration) -> Vec<Record> {
        let settled = |record: &Record| record.complete && record.verdict.cause != Cause::None;
        poll(limit, || Some(self.records()).filter(|all| all.len() >= count && all.iter().all(settled)))
            .unwrap_or_else(|| self.records())
    }

    /// Waits for the job to end and for its one record to be complete.
    #[track_caller]
    pub fn record(&self) -> Record {
        let mut records = self.wait().records_within(1, PATIENCE / 2);
        assert_eq!(records.len(), 1, "the job should have exactly one record");
        assert!(records[0].complete, "the record never became complete");
        records.remove(0)
    }

    /// Waits for the job to end and for its `N` complete records, oldest first. No more may follow them.
    #[track_caller]
    pub fn final_records<const N: usize>(&self) -> [Record; N] {
        self.wait().records_within(N, PATIENCE / 2);
        poll(STRAGGLERS, || (self.records().len() > N).then_some(()));
        let records = self.records();
        assert!(records.iter().all(|record| record.complete), "a record never became complete");
        records.try_into().unwrap_or_else(|all: Vec<_>| panic!("the job has {} records, not {N}", all.len()))
    }

    /// Copies the job's script, output, truth and records, and the agents' logs, into `folder`.
    pub fn keep(&self, folder: &Path) -> std::io::Result<()> {
        fs::create_dir_all(folder)?;
        for name in ["job.sh", "output", "truth"] {
            fs::write(folder.join(name), self.file(name))?;
        }
        for host in &self.submission.hosts {
            fs::write(folder.join(format!("agent-{host}.log")), self.cluster.node(host).agent_log())?;
        }
        for (index, record) in self.records().iter().enumerate() {
            fs::write(folder.join(format!("record-{index}.json")), serde_json::to_vec_pretty(record)?)?;
        }
        Ok(())
    }

    fn account(&self) -> Result<String, std::fmt::Error> {
        let mut text = format!("==== job {} in {}\n", self.id, self.path("").display());
        writeln!(text, "{}\n---- truth\n{}", self.submission.script, self.file("truth"))?;
        writeln!(text, "---- output\n{}", last_lines(&self.output(), 40))?;
        for record in self.records() {
            let verdict = &record.verdict;
            writeln!(
                text,
                "---- record {}, complete: {}, missing: {:?}",
                record.id, record.complete, record.missing_hosts
            )?;
            writeln!(
                text,
                "{} {:?} ({}): {}",
                verdict.cause, verdict.detail, verdict.confidence, verdict.summary
            )?;
        }
        for host in &self.submission.hosts {
            writeln!(text, "---- agent of {host}\n{}", last_lines(&self.cluster.node(host).agent_log(), 6))?;
        }
        Ok(text)
    }
}

impl Drop for Job<'_> {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            return;
        }
        // On another thread, a second panic does not abort the remaining tests.
        std::thread::scope(|scope| {
            let post_mortem = scope.spawn(|| {
                println!("{}", self.account().unwrap_or_default());
                let _ = self.keep(&self.path("kept"));
                self.cancel();
            });
            let _ = post_mortem.join();
        });
    }
}

fn last_lines(text: &str, count: usize) -> String {
    let lines: Vec<_> = text.lines().collect();
    lines[lines.len().saturating_sub(count)..].join("\n")
}
