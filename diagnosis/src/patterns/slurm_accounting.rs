//! Slurm's records: `sacct`, `scontrol`, `seff`, the job's mail and the log of `slurmctld`.

use firstfault_record::{Confidence, Finding};

use super::table::*;

pub fn rows() -> Vec<Pattern> {
    vec![
        row("slurm.state_oom", "OUT_OF_ME")
            .regex(state(r"OUT_OF_ME(?:MORY|\+)"))
            .fatal(OutOfMemory)
            .sure()
            .by(Scheduler)
            .judge(doubt_bare_row)
            .matches("4182.0  ocean  32  OUT_OF_ME+  0:125"),
        row("slurm.state_timeout", "TIMEOUT|DEADLINE")
            .regex(state("(?:TIMEOUT|DEADLINE)"))
            .fatal(TimeLimit)
            .sure()
            .by(Scheduler)
            .judge(doubt_bare_row)
            .matches("4182  ocean  batch  32  TIMEOUT  0:0")
            .matches("SLURM-job '4182' failed, SLURM status is: 'TIMEOUT'.")
            .rejects("export TIMEOUT=60"),
        row("slurm.state_node", "NODE_FAIL|BOOT_FAIL")
            .regex(state("(?:NODE|BOOT)_FAIL"))
            .fatal(NodeFailure)
            .sure()
            .by(Scheduler)
            .judge(doubt_bare_row)
            .matches("JobState=NODE_FAIL Reason=NodeDown"),
        row("slurm.state_preempted", "PREEMPTED|REQUEUED")
            .regex(state("(?:PREEMPTED|REQUEUED)"))
            .fatal(Preempted)
            .sure()
            .by(Scheduler)
            .judge(doubt_bare_row)
            .matches("State: PREEMPTED (exit code 0)"),
        // The steps of a job that ran out of time are "CANCELLED" too; the job's own row says by whom.
        row("slurm.state_cancelled", "CANCELLED")
            .regex(state(r"CANCELLED(?:\+| by \d+)") + "|(?-i:(?:State[=:] ?|Ended, |status is: ')CANCELLED)")
            .fatal(Cancelled)
            .by(Scheduler)
            .matches("4182|ocean|CANCELLED by 1000|0:0"),
        row("slurm.state_failed", " FAILED|=FAILED|FAILED (exit code")
            .regex(concat!(
                r"(?-i:\bFAILED)(?:[ |](?:0:(?P<signal>[1-9]\d?)|{exit}:0)\b| \(exit code {exit}\)",
                r"|, ExitCode {exit})|JobState=FAILED{gap}ExitCode=(?:0:{signal}|{exit})",
            ))
            .reach(300)
            .ending()
            .by(Scheduler)
            .matches("4182  ocean  batch  32  FAILED  3:0")
            .rejects("3 tests FAILED"),
        // The logs of `slurmctld`.
        row("slurm.state_logged_end", " WTERMSIG | WEXITSTATUS ")
            .regex(r"JobId={job}\S* (?:WTERMSIG {signal}|WEXITSTATUS {exit})")
            .ending()
            .by(Scheduler)
            .matches("_job_complete: JobId=4182 WTERMSIG 9"),
        row("slurm.state_logged_time", "Time limit exhausted for")
            .regex(r"Time limit exhausted for JobId={job}")
            .fatal(TimeLimit)
            .sure()
            .by(Scheduler)
            .matches("Time limit exhausted for JobId=4182"),
        row("slurm.state_logged_node", " on failed node |due to failure of node")
            .regex(r"(?:Killing|requeue job) .*(?:on failed|due to failure of) node {host}")
            .fatal(NodeFailure)
            .by(Scheduler)
            .matches("Killing JobId=4182 on failed node n4"),
        row("slurm.state_logged_cancel", "REQUEST_KILL_JOB")
            .regex(r"REQUEST_KILL_JOB (?:JobId=|job ){job}")
            .fatal(Cancelled)
            .by(Scheduler)
            .matches("_slurm_rpc_kill_job: REQUEST_KILL_JOB JobId=4182 uid 1000"),
        row("slurm.step_signalled", "CANCELLED")
            .regex(r"(?-i:CANCELLED)[ |]0:(?P<signal>[1-9]\d?)\b")
            .ending()
            .unsure()
            .by(Scheduler)
            .matches("4182.batch  batch  32  CANCELLED 0:15"),
    ]
}

/// A state in a row of `sacct`, or as `scontrol`, `seff`, the job's mail and Snakemake give it.
fn state(word: &str) -> String {
    let before = r"^(?P<job>\d{4,})(?:[_.+]\S+?)?[ |](?:.*[ |])?|State[=:] ?|(?:Failed|Ended), |status is: '";
    format!(r"(?-i:(?:{before}){word}(?:[ |,']|$)|\b{word}[ |]\d+:\d+)")
}

/// With no exit code and no label, a row is only a number and a word, which a program can print too.
fn doubt_bare_row(row: &str, finding: &mut Finding) {
    // A row that was wrapped has it on the next line.
    let has_exit_code =
        row.get(..finding.text.len() + 4).unwrap_or(row).contains("0:") || finding.text.contains("0:");
    if !has_exit_code && !["State", "Slurm", "SLURM"].iter().any(|label| finding.text.contains(label)) {
        finding.confidence = Confidence::Likely;
    }
}
