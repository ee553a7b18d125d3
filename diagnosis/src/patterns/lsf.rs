//! LSF: job reports, `bjobs`, `bhist` and `bacct`, and the parallel job starters PAM and TaskStarter.

use super::table::*;

pub fn rows() -> Vec<Pattern> {
    vec![
        row("lsf.script", "LSBATCH: User input")
            .regex(concat!(
                r"LSBATCH: User input{gap}(?:\n|--- )(?:TERM_[A-Z_]+:|Exited|Successfully completed",
                r"|Resource usage summary)",
            ))
            .reach(15_000)
            .weight(Weight::Quote)
            .matches("# LSBATCH: User input\n./ocean\n------\nSuccessfully completed."),
        row("lsf.done", "Successfully completed.|Done successfully")
            .regex(r"Successfully completed\. Resource usage|Done successfully\. The CPU time")
            .weight(Weight::Success)
            .by(Scheduler)
            .matches("Successfully completed.\n\nResource usage summary:")
            .rejects("Step 1 successfully completed."),
        row("lsf.memory", "TERM_MEMLIMIT|TERM_SWAP")
            .regex(reason("MEMLIMIT|SWAP"))
            .fatal(OutOfMemory)
            .sure()
            .by(Scheduler)
            .says("LSF ended the job at its memory limit")
            .matches("TERM_MEMLIMIT: job killed after reaching LSF memory usage limit.")
            .rejects("look up TERM_MEMLIMIT in the manual"),
        row("lsf.time", "TERM_RUNLIMIT|TERM_CPULIMIT|TERM_DEADLINE|TERM_WINDOW")
            .regex(reason("RUNLIMIT|CPULIMIT|DEADLINE|WINDOW"))
            .fatal(TimeLimit)
            .sure()
            .by(Scheduler)
            .matches("TERM_RUNLIMIT: job killed after reaching LSF run time limit."),
        row("lsf.limit", "TERM_PROCESSLIMIT|TERM_THREADLIMIT")
            .regex(reason("PROCESSLIMIT|THREADLIMIT"))
            .fatal(ResourceLimit)
            .sure()
            .by(Scheduler)
            .says("LSF ended the job at its limit on processes or threads")
            .advice("start fewer threads or processes (OMP_NUM_THREADS), or raise `bsub -T` or `-p`")
            .matches("TERM_THREADLIMIT: job killed after reaching LSF thread limit."),
        row("lsf.killed", "TERM_OWNER|TERM_FORCE_|TERM_ADMIN|TERM_BUCKET_KILL|TERM_ORPHAN_SYSTEM")
            .regex(reason("OWNER|FORCE_OWNER|FORCE_ADMIN|ADMIN|BUCKET_KILL|ORPHAN_SYSTEM"))
            .fatal(Cancelled)
            .sure()
            .by(Scheduler)
            .matches("TERM_OWNER: job killed by owner."),
        row(
            "lsf.preempted",
            "TERM_PREEMPT|TERM_REQUEUE_|TERM_LOAD|TERM_CHKPNT|TERM_MC_RECALL|TERM_RC_RECLAIM",
        )
        .regex(reason("PREEMPT|REQUEUE_OWNER|REQUEUE_ADMIN|LOAD|CHKPNT|MC_RECALL|RC_RECLAIM"))
        .fatal(Preempted)
        .by(Scheduler)
        .matches("TERM_PREEMPT: job killed after preemption."),
        row("lsf.node", "TERM_ZOMBIE|TERM_REMOVE_HUNG_JOB")
            .regex(reason("ZOMBIE|REMOVE_HUNG_JOB"))
            .fatal(NodeFailure)
            .by(Scheduler)
            .says("LSF lost touch with the job's host")
            .matches("TERM_ZOMBIE: job exited while LSF is not available."),
        row("lsf.not_started", "TERM_CWD_NOTEXIST|TERM_PRE_EXEC_FAIL|TERM_DATA|TERM_CSM_ALLOC|TERM_KUBE")
            .regex(reason("CWD_NOTEXIST|PRE_EXEC_FAIL|DATA|CSM_ALLOC|KUBE"))
            .fatal(LaunchFailure)
            .by(Scheduler)
            .says("LSF could not start the job: {what}")
            .matches("TERM_CWD_NOTEXIST: current working directory is not accessible."),
        row("lsf.signalled", "TERM_EXTERNAL_SIGNAL|TERM_OTHER|TERM_RMS|TERM_SLURM")
            .regex(reason("EXTERNAL_SIGNAL|OTHER|RMS|SLURM"))
            .fatal(Killed)
            .by(Scheduler)
            .matches("TERM_EXTERNAL_SIGNAL: job killed by a signal external to LSF."),
        row("lsf.unknown", "TERM_UNKNOWN")
            .regex(reason("UNKNOWN"))
            .teardown(Unknown)
            .by(Scheduler)
            .matches("TERM_UNKNOWN: LSF cannot determine a termination reason."),
        row(
            "lsf.exit",
            "Exited with exit code|Exited with signal termination|Exited by signal\
             |Exited by LSF signal",
        )
        .regex(concat!(
            r"(?-i:Exited) (?:with exit code {exit}\.|with signal termination: (?:{signal_words}",
            r"|{signal})|by signal {signal})",
        ))
        .unless(r"tasks? [\d,-]+: Exited")
        .ending()
        .by(Scheduler)
        .matches("Exited with exit code 130.")
        .rejects("the helper exited with exit code 1."),
        row("lsf.exited", "> Exited")
            .regex(r"Subject: Job {job}.*> Exited")
            .teardown(Unknown)
            .by(Scheduler)
            .matches("Subject: Job 4182: <ocean> in cluster <c1> Exited"),
        row("lsf.job", "Subject: Job ")
            .regex(r"Subject: Job {job}\S*: <")
            .informs()
            .matches("Subject: Job 4182: <ocean> in cluster <c1> Done"),
        // PAM lists every task, in no order, with host names cut short. Its task numbers need not be ranks.
        row("lsf.pam_table", "Signaled (SIG| Exit (")
            .regex(r"\b\d{5} {host} \S+ (?:Signaled \({signal}\)|Exit \({exit}\))")
            .ending()
            .unsure()
            .by(Launcher)
            .matches("00003 n2         ocean            Signaled (SIGSEGV)       03/01/2026 14:02:11"),
        row("lsf.task_starter", "TS reports task")
            .regex(r"TS reports task <\d+> pid <{pid}> on host ?<{host}> killed or core dumped")
            .teardown(Unknown)
            .by(Launcher)
            .matches("PJL: TS reports task <3> pid <4100> on host<n2> killed or core dumped"),
        row(
            "lsf.blaunch",
            "lsb_launch(): Failed|Failed while waiting for tasks|Failed while executing tasks",
        )
        .error(LaunchFailure)
        .unsure()
        .by(Launcher)
        .says("LSF could not start tasks on the other hosts")
        .matches("lsb_launch(): Failed while waiting for tasks to finish."),
        row("lsf.only_host", "was executed on host(s)")
            .regex(concat!(
                r"was executed on host\(s\) <(?:\d+\*)?{host}>, in queue <[^>]*>, as user <[^>]*>[^<]*",
                r"(?:<[^>]*>[^<]*)?</",
            ))
            .by(Scheduler)
            .matches(
                "Job was executed on host(s) <4*n3>, in queue <short>, as user <ada> in cluster <c1>\n\
                 </home/ada> was used",
            ),
        row("lsf.started_on", "on Host(s) <|Started on <|Dispatched to <")
            .regex(r"(?:Task\(s\) on Host\(s\)|Started on|Dispatched to) <(?:\d+\*)?{host}>[,;]")
            .by(Scheduler)
            .matches("Started 4 Task(s) on Host(s) <4*n3>, Allocated 4 Slot(s);"),
        row("lsf.refused", "Job not submitted|Cannot open your job file")
            .regex(r"\. Job not submitted|Cannot open your job file")
            .error(LaunchFailure)
            .by(Scheduler)
            .says("LSF refused the job, or could not start it")
            .matches("Bad resource requirement syntax. Job not submitted."),
        row("lsf.stderr_file", "for stderr output of this job")
            .regex(r"Read file <(?P<what>[^>\n]+)> for stderr output")
            .by(Scheduler)
            .advice("the job's errors went to {what}: give that file to `firstfault explain` too")
            .matches("Read file <ocean.err> for stderr output of this job."),
    ]
}

/// A termination reason, which LSF always follows with a colon and a description.
fn reason(names: &str) -> String {
    format!(r"(?-i:(?P<what>TERM_(?:{names})))(?::|$)")
}
