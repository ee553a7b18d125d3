//! A report's first line. It says that the job failed only if it did: a script can outlive a launch.

use firstfault_record::{
    Cause, Confidence, JobOutcome, LaunchKind, Observer, ObserverKind, Record, SenderRole, Stop,
};

use super::names::{is_shell, job_name, words};

/// The verdict in one sentence, not yet escaped: `job 4182 failed: rank 37 … (confirmed)`.
pub fn headline(record: &Record) -> String {
    let verdict = &record.verdict;
    let job = job_name(&record.job);
    if verdict.cause == Cause::None {
        return job
            .map_or_else(|| "no failure shows".to_owned(), |job| format!("job {job}: no failure shows"));
    }
    let summary = if verdict.summary.is_empty() { words(&verdict.cause) } else { verdict.summary.clone() };
    let summary =
        summary.strip_prefix("the job ").map_or_else(|| summary.clone(), |rest| format!("it {rest}"));
    let is_running =
        record.launch.ended_us.is_none() && record.ranks.iter().any(|rank| rank.ended_us.is_none());
    if verdict.cause == Cause::Hang && is_running {
        let job = job.map_or_else(|| "the job".to_owned(), |job| format!("job {job}"));
        let state = if verdict.confidence == Confidence::Possible { "makes no progress" } else { "is hung" };
        return format!("{job} {state}: {summary} ({})", verdict.confidence);
    }
    let step = record.launch.step.as_ref().filter(|step| !step.ends_with(".batch"));
    let launch = match (step, &job) {
        (Some(step), _) => format!("step {step}"),
        (None, Some(job)) => format!("a launch of job {job}"),
        (None, None) => "a launch".to_owned(),
    };
    let lead = match (job_outcome(record), job, step) {
        (Some(JobOutcome::WentOn), ..) => format!("{launch} failed, and the job went on:"),
        // Outside a scheduler, the command that the user ran is all the job that there is.
        (_, None, _) => "the job failed:".to_owned(),
        (Some(JobOutcome::Failed), Some(job), Some(step)) => format!("job {job} failed: in step {step},"),
        (Some(JobOutcome::Failed), Some(job), None) => format!("job {job} failed:"),
        (_, Some(job), Some(step)) => format!("job {job} has a failed step, {step}:"),
        (_, Some(job), None) => format!("job {job} has a failed launch:"),
    };
    format!("{lead} {summary} ({})", verdict.confidence)
}

/// What became of the job. `None` while its script may yet go on.
pub fn job_outcome(record: &Record) -> Option<JobOutcome> {
    if let Some(outcome) = &record.launch.job_outcome {
        return Some(outcome.clone());
    }
    let any = |holds: fn(&Observer) -> bool| record.observers.iter().any(holds);
    let scripts = || record.observers.iter().filter_map(|observer| observer.script.as_ref());
    let stopped_the_script = |stop: &Stop| stop.head && stop.sent.role == SenderRole::Scheduler;
    let mut stops = record.observers.iter().flat_map(|observer| &observer.stops);
    if any(|observer| observer.scheduler_end.is_some()) || stops.any(stopped_the_script) {
        return Some(JobOutcome::Failed);
    }
    // A launcher that returns 0 after a crash has not gone on to anything.
    if scripts().any(|script| script.exit_code == Some(0) && script.command.as_deref().is_some_and(is_shell))
    {
        return Some(JobOutcome::WentOn);
    }
    // Under a prefix, `script` is the prefix's command, and the job's own script is not seen.
    let has_prefix = any(|observer| observer.kind == ObserverKind::Prefix);
    let failed = record.launch.kind == LaunchKind::Script
        || !any(|observer| observer.kind != ObserverKind::Log)
        || (!has_prefix && scripts().any(|script| script.failed()));
    failed.then_some(JobOutcome::Failed)
}

#[cfg(test)]
mod tests {
    use firstfault_record::{Job, Launch, Rank, Verdict};

    use super::*;

    fn lead(
        job: Option<&str>,
        step: Option<&str>,
        job_outcome: Option<JobOutcome>,
        script: Option<i32>,
    ) -> String {
        let observer = Observer {
            kind: ObserverKind::Agent,
            job: Job { id: job.map(Into::into), ..Job::default() },
            launch: Launch { step: step.map(Into::into), job_outcome, ..Launch::default() },
            script: Some(Rank { command: Some("bash".into()), exit_code: script, ..Rank::default() }),
            ..Observer::default()
        };
        let verdict = Verdict { cause: Cause::Abort, summary: "rank 1 aborted".into(), ..Verdict::default() };
        headline(&Record { verdict, ..Record::new("test", [observer]) })
            .replace(" rank 1 aborted (possible)", "")
    }

    #[test]
    fn the_job_is_said_to_have_failed_only_if_it_did() {
        let (job, step) = (Some("7"), Some("7.1"));
        assert_eq!(lead(job, step, Some(JobOutcome::WentOn), None), "step 7.1 failed, and the job went on:");
        assert_eq!(lead(job, step, Some(JobOutcome::Failed), None), "job 7 failed: in step 7.1,");
        assert_eq!(lead(job, step, None, None), "job 7 has a failed step, 7.1:");
        assert_eq!(lead(job, None, None, None), "job 7 has a failed launch:");
        assert_eq!(lead(job, None, None, Some(1)), "job 7 failed:");
        assert_eq!(lead(None, None, None, Some(0)), "a launch failed, and the job went on:");
        assert_eq!(lead(None, None, None, None), "the job failed:");
    }
}
