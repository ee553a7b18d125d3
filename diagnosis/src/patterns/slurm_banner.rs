//! The banners with which `slurmstepd` ends a job or a step.

use firstfault_record::EndReason;

use super::table::*;

pub fn rows() -> Vec<Pattern> {
    vec![
        row(
            "slurm.memory_polled",
            "exceeded memory limit|exceeded virtual memory limit|Exceeded job memory limit",
        )
        .regex(concat!(
            r"(?:slurmstepd-{host}: error: )?(?-i:Job |Step |StepId=){job}\S* exceeded ",
            r"(?:virtual )?memory limit(?: \(|,|$)|(?-i:Exceeded) job memory limit\.?(?: [^a]|$)",
        ))
        .fatal(OutOfMemory)
        .sure()
        .by(Scheduler)
        .says("Slurm ended the job for exceeding its memory limit")
        .matches("slurmstepd: error: Job 4182 exceeded memory limit (9 > 8), being killed")
        .matches("slurmstepd: error: Exceeded job memory limit")
        .rejects("step 12 exceeded memory limit of the cache, spilling"),
        // The host in a banner is only the job's first node.
        row("slurm.time_limit", "DUE TO TIME LIMIT")
            .regex(banner("TIME LIMIT"))
            .fatal(TimeLimit)
            .sure()
            .by(Scheduler)
            .matches(
                "slurmstepd: error: *** JOB 4182 ON n1 CANCELLED AT 2026-03-01T14:02:11 DUE TO TIME \
                 LIMIT ***",
            )
            .rejects("Subproblem 3 stopped early due to time limit")
            .rejects("*** SEARCH STOPPED DUE TO TIME LIMIT ***"),
        row("slurm.preempted", "DUE TO PREEMPTION")
            .regex(banner("PREEMPTION"))
            .fatal(Preempted)
            .sure()
            .by(Scheduler)
            .matches(
                "slurmstepd: error: *** JOB 4182 ON n1 CANCELLED AT 2026-03-01T14:02:11 DUE TO \
                 PREEMPTION ***",
            )
            .rejects("state saved due to preemption risk"),
        row("slurm.requeued", "DUE TO JOB REQUEUE")
            .regex(banner("JOB REQUEUE"))
            .fatal(Preempted)
            .sure()
            .by(Scheduler)
            .says("the job was requeued")
            .matches(
                "slurmstepd: error: *** JOB 4182 ON n1 CANCELLED AT 2026-03-01T14:02:11 DUE TO JOB \
                 REQUEUE ***",
            )
            .rejects("restarting due to job requeue"),
        row("slurm.node_failure", "DUE TO NODE |Node failure on")
            .regex(banner("NODE (?:{host} )?FAILURE") + "|error: Node failure on {hosts}")
            .fatal(NodeFailure)
            .sure()
            .by(Scheduler)
            .matches(
                "*** JOB 4182 ON n1 CANCELLED AT 2026-03-01T14:02:11 DUE TO NODE FAILURE, SEE SLURMCTLD \
                 LOG FOR DETAILS ***",
            )
            .matches("srun: error: Node failure on n3")
            .rejects("the truss collapsed due to node failure"),
        row("slurm.job_cancelled", " CANCELLED AT ")
            .regex(concat!(
                r"\*\*\* JOB (?:{job}|\S+)(?: ON \S+)? CANCELLED AT (?:\S+ )?",
                r"(?:DUE to SIGNAL \w+ )?\*\*\*",
            ))
            .fatal(Cancelled)
            .by(Scheduler)
            .matches("slurmstepd: error: *** JOB 4182 ON n1 CANCELLED AT 2026-03-01T14:02:11 ***")
            .rejects("order 7 cancelled at noon"),
        // A step is also "cancelled" to clean up after a task that failed.
        row("slurm.step_cancelled", " CANCELLED AT | KILLED AT ")
            .regex(concat!(
                r"\*\*\* STEP (?:{job}|\S)\S*(?: ON \S+)? (?:CANCELLED|KILLED) AT (?:\S+ )?",
                r"(?:DUE to SIGNAL \w+ |WITH SIGNAL \d+ )?\*\*\*",
            ))
            .teardown(Cancelled)
            .by(Scheduler)
            .matches("slurmstepd: error: *** STEP 4182.0 ON n1 CANCELLED AT 2026-03-01T14:02:11 ***"),
        row("slurm.unkillable", "JOB NOT ENDING WITH SIGNALS")
            .regex(r"(?:STEPD TERMINATED ON {host} AT (?:\S+ )?DUE TO )?JOB NOT ENDING WITH SIGNALS")
            .teardown(Unknown)
            .by(Scheduler)
            .says("processes on {host} outlived SIGKILL, so Slurm gave the step up")
            .advice(
                "they were stuck in the kernel, most often on a filesystem or a GPU: tell the \
                 administrators",
            )
            .matches(
                "*** STEP 4182.0 STEPD TERMINATED ON n2 AT 2026-03-01T14:02:11 DUE TO JOB NOT ENDING \
                 WITH SIGNALS ***",
            ),
        // These two name the node itself, unlike the banners above.
        row("slurm.memory_error", "UNCORRECTABLE MEMORY ERROR")
            .regex(r"(?:JOB|STEP) {job}\S* ON {host} UNCORRECTABLE MEMORY ERROR AT")
            .fatal(HardwareError)
            .sure()
            .by(Scheduler)
            .admin()
            .says("memory on {host} had an uncorrectable error")
            .matches(
                "slurmstepd: error: *** STEP 4182.0 ON n4 UNCORRECTABLE MEMORY ERROR AT \
                 2026-03-01T14:02:11 ***",
            )
            .rejects("INJECTING AN UNCORRECTABLE MEMORY ERROR"),
        row("slurm.not_running", "DUE TO JOB NOT RUNNING")
            .regex(concat!(
                r"(?:(?:JOB|STEP|STEP FOR) {job}\S* )?STEPD TERMINATED ON {host} AT (?:\S+ )?DUE TO JOB ",
                r"NOT RUNNING",
            ))
            .fatal(LaunchFailure)
            .by(Scheduler)
            .admin()
            .says("Slurm gave up on {host}, where the step never started")
            .advice(
                "the node hung while it set the step up, most often on a filesystem or in the prolog: \
                 tell the administrators, and resubmit",
            )
            .matches(
                "error: *** JOB 4182 STEPD TERMINATED ON n4 AT 2026-03-01T14:02:11 DUE TO JOB NOT \
                 RUNNING ***",
            ),
    ]
}

fn banner(reason: &str) -> String {
    format!(
        r"(?-i:(?:(?:JOB|STEP) {{job}}\S*(?: ON \S+)? )?CANCELLED(?: AT(?: \S+){{0,3}}?)? DUE TO {reason})"
    )
}

/// Why Slurm ends the job `id`, if this line of its output says so. A `STEP` banner does not count: it also
/// follows a rank's failure.
pub fn slurm_job_end(line: &str, id: &str) -> Option<EndReason> {
    static ROWS: LazyLock<Vec<Pattern>> = LazyLock::new(rows);
    if line.contains("*** STEP ") {
        return None;
    }
    ROWS.iter().find_map(|row| {
        let key = row.keys().find_map(|key| line.find(key).map(|start| start..start + key.len()))?;
        let (_, fields) = row.find(line.as_bytes(), key, 0)?;
        let reason = match row.cause.as_ref()? {
            OutOfMemory => EndReason::MemoryLimit,
            TimeLimit => EndReason::TimeLimit,
            Preempted => EndReason::Preempted,
            NodeFailure => EndReason::NodeFailure,
            Cancelled => EndReason::Cancelled,
            _ => return None,
        };
        // Only "Exceeded job memory limit" names no job.
        fields.job.map_or(reason == EndReason::MemoryLimit, |job| job == id).then_some(reason)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_banner_of_this_whole_job_ends_it() {
        let end = |words: &str| slurm_job_end(&format!("slurmstepd: error: {words}"), "12");
        assert_eq!(end("*** JOB 12 ON n1 CANCELLED AT T DUE TO TIME LIMIT ***"), Some(EndReason::TimeLimit));
        assert_eq!(
            end("*** JOB 12 ON n1 CANCELLED AT T DUE to SIGNAL Killed ***"),
            Some(EndReason::Cancelled)
        );
        assert_eq!(end("Exceeded job memory limit"), Some(EndReason::MemoryLimit));
        assert_eq!(end("*** JOB 121 ON n1 CANCELLED AT T ***"), None);
        assert_eq!(end("*** STEP 12.0 ON n1 CANCELLED AT T DUE TO TIME LIMIT ***"), None);
    }
}
