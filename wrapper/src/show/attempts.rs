//! The attempts of a requeued job. Only failures are recorded, so Slurm is asked how the last one went.

use std::collections::{BTreeMap, HashMap};
use std::process::Stdio;
use std::time::Duration;

use firstfault_diagnosis::units;
use firstfault_record::{Job, Record, Scheduler};
use tokio::process::Command;

use super::launches;

/// How long each of Slurm's commands may take. The report does not depend on them.
const PATIENCE: Duration = Duration::from_secs(3);

/// The latest attempt of each job that Slurm knows, by the job's own id.
#[derive(Default)]
pub struct LaterAttempts(HashMap<String, Attempt>);

pub struct Attempt {
    /// Counted from 0, as in a record.
    number: u32,
    state: String,
    uid: Option<u32>,
}

impl LaterAttempts {
    pub fn ask(records: &[Record]) -> Self {
        let mut known = Self::default();
        let job = &records[0].job;
        let id = job.array_job.as_ref().or(job.id.as_ref()).filter(|id| id.parse::<u32>().is_ok());
        let Some(id) = id.filter(|_| job.scheduler == Some(Scheduler::Slurm)) else { return known };
        let queue = output_of(
            "squeue",
            &["-h", "-t", "all", "-j", id, "-O", "JobID:30,State:30,UserID:30,RestartCnt"],
        );
        known.read(queue.lines().map(|row| row.split_whitespace().collect()));
        // The controller forgets a job minutes after its end.
        if records.iter().any(|record| record.job.id.as_ref().is_some_and(|id| !known.0.contains_key(id))) {
            let (mut past, rows) =
                (Self::default(), output_of("sacct", &["-nXDP", "-j", id, "-o", "JobIDRaw,State,UID"]));
            past.read(rows.lines().map(|row| row.split('|').collect()));
            past.0.extend(known.0);
            return past;
        }
        known
    }

    /// Reads rows of id, state and uid. Without a count of restarts after those, there is a row for each attempt.
    fn read<'a>(&mut self, rows: impl Iterator<Item = Vec<&'a str>>) {
        for row in rows {
            let [id, state, uid, restarts @ ..] = &row[..] else { continue };
            let was_requeued =
                |earlier: &&Attempt| ["REQUEUED", "NODE_FAIL", "PREEMPTED"].contains(&&*earlier.state);
            let counted = || self.0.get(*id).filter(was_requeued).map_or(0, |earlier| earlier.number + 1);
            let number = restarts.first().and_then(|count| count.parse().ok()).unwrap_or_else(counted);
            // `CANCELLED by 1000`.
            let state = state.split(' ').next().unwrap_or_default().to_owned();
            self.0.insert((*id).to_owned(), Attempt { number, state, uid: uid.parse().ok() });
        }
    }

    /// The job's latest attempt, if that came after this one.
    pub fn after(&self, job: &Job) -> Option<&Attempt> {
        self.0.get(job.id.as_ref()?).filter(|latest| latest.number > job.attempt && latest.uid == job.uid)
    }
}

impl Attempt {
    /// How it went, as the end of a sentence.
    pub fn outcome(&self) -> String {
        match self.state.as_str() {
            "COMPLETED" => "succeeded".to_owned(),
            "PENDING" | "REQUEUED" | "REQUEUE_HOLD" | "SPECIAL_EXIT" => "is waiting to run".to_owned(),
            "RUNNING" | "CONFIGURING" | "COMPLETING" | "SUSPENDED" => "is running".to_owned(),
            state => format!("ended as {state}"),
        }
    }

    /// Whether the job has succeeded, or still can without being submitted again.
    pub fn needs_no_rerun(&self) -> bool {
        !self.outcome().starts_with("ended")
    }
}

/// A heading and a line for each attempt, if there was more than one. `records[0]` is of the latest that failed.
pub fn describe(records: &[Record], later: &LaterAttempts) -> Option<Vec<String>> {
    let job = &records[0].job;
    let later = later.after(job);
    let last = later.map_or(job.attempt, |later| later.number);
    let name = launches::job_name(job).filter(|_| last > 0)?;
    let mut lines = BTreeMap::new();
    for record in records.iter().filter(|record| record.job.id == job.id && record.job.attempt <= job.attempt)
    {
        lines.entry(record.job.attempt).or_insert_with(|| record.verdict.summary.clone());
    }
    lines.extend(later.map(|later| (later.number, later.outcome())));
    let outcome = match later {
        Some(later) => later.outcome(),
        None => format!("failed: {} ({})", records[0].verdict.summary, records[0].verdict.confidence),
    };
    let [times, attempt] = [u64::from(last), u64::from(last) + 1];
    let heading =
        format!("job {name} was requeued {}, and attempt {attempt} {outcome}", units::count(times, "time"));
    let line = |(number, text): (u32, String)| format!("attempt {}  {text}", u64::from(number) + 1);
    Some([heading].into_iter().chain(lines.into_iter().map(line)).collect())
}

/// What a command prints, or nothing if it is missing or slow.
fn output_of(program: &str, arguments: &[&str]) -> String {
    let run = async {
        let mut command = Command::new(program);
        // A user's own defaults would hide jobs, or change the columns.
        let defaults = std::env::vars_os().filter(|(name, _)| {
            ["SQUEUE_", "SACCT_"].iter().any(|start| name.to_string_lossy().starts_with(start))
        });
        defaults.for_each(|(name, _)| _ = command.env_remove(name));
        let output = command.args(arguments).stdin(Stdio::null()).kill_on_drop(true).output();
        tokio::time::timeout(PATIENCE, output).await.ok()?.ok()
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().ok();
    let output = runtime.and_then(|runtime| runtime.block_on(run));
    output.map(|output| String::from_utf8_lossy(&output.stdout).into_owned()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn accounting_rows_are_attempts_only_after_a_requeue_and_only_of_the_same_user() {
        let rows = "7|NODE_FAIL|5\n7|REQUEUED|5\n7|COMPLETED|5\n8|FAILED|5\n8|COMPLETED|5\n9|REQUEUED|6\n9|COMPLETED|6";
        let mut known = LaterAttempts::default();
        known.read(rows.lines().map(|row| row.split('|').collect()));
        let after = |id: &str| known.after(&Job { id: Some(id.into()), uid: Some(5), ..Job::default() });
        let outcomes = ["7", "8", "9"].map(|id| after(id).map(|later| (later.number, later.outcome())));
        assert_eq!(outcomes, [Some((2, "succeeded".to_owned())), None, None]);
    }
}
