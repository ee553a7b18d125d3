//! Slurm: `srun`, `slurmstepd`, `sbatch`, and the output of `sacct` and `scontrol`.

use super::table::*;

pub fn rows() -> Vec<Pattern> {
    vec![
row("slurm.task", ": task |: tasks ", r"\w*run: error: (?:{hosts}|\S+): tasks? {ranks}: (?:Exited with exit code {exit}|{signal_words})").ending().by(Launcher).speaker(Speaker::Srun),
// Once a node has had an OOM kill, every task that ends there is reported so.
row("slurm.task_oom", ": Out Of Memory", r"error: {hosts}: tasks? {ranks}: Out Of Memory").fatal(OutOfMemory).sure().by(Scheduler).speaker(Speaker::Srun),
row("slurm.oom", " oom-kill event| oom_kill event", r"(?:slurmstepd-{host}: error: )?Detected \d+ oom.kill event(?:\S* in (?:StepId=|step ){job})?").fatal(OutOfMemory).sure().by(Scheduler),
row("slurm.memory_polled", "exceeded memory limit|exceeded virtual memory limit|Exceeded job memory limit", r"(?:slurmstepd-{host}: error: )?(?:Job |Step |StepId=){job}\S* exceeded (?:virtual )?memory limit|Exceeded job memory limit\.?(?: [^a]|$)").fatal(OutOfMemory).sure().by(Scheduler).says("Slurm ended the job for exceeding its memory limit"),
// Old versions print this whenever the cgroup touched its limit, even with file cache.
row("slurm.memory_touched", "memory limit at some point", "").clue(OutOfMemory).by(Scheduler),
// The host in a banner is only the job's first node.
row("slurm.time_limit", "DUE TO TIME LIMIT", banner("DUE TO TIME LIMIT")).fatal(TimeLimit).sure().by(Scheduler),
row("slurm.preempted", "DUE TO PREEMPTION", banner("DUE TO PREEMPTION")).fatal(Preempted).sure().by(Scheduler),
row("slurm.requeued", "DUE TO JOB REQUEUE", banner("DUE TO JOB REQUEUE")).fatal(Preempted).sure().by(Scheduler).says("the job was requeued"),
row("slurm.node_failure", "DUE TO NODE |Node failure on", banner("DUE TO NODE (?:{host} )?FAILURE") + "|error: Node failure on {hosts}").fatal(NodeFailure).sure().by(Scheduler),
row("slurm.job_cancelled", " CANCELLED AT ", r"\*\*\* JOB (?:{job}|\S+)(?: ON \S+)? CANCELLED AT (?:\d\S+ )?(?:DUE to SIGNAL \w+ )?\*\*\*").fatal(Cancelled).by(Scheduler),
// A step is also "cancelled" to clean up after a task that failed.
row("slurm.step_cancelled", " CANCELLED AT | KILLED AT ", r"\*\*\* STEP (?:{job}|\S)\S*(?: ON \S+)? (?:CANCELLED|KILLED) AT (?:\d\S+ )?(?:DUE to SIGNAL \w+ |WITH SIGNAL \d+ )?\*\*\*").teardown(Cancelled).by(Scheduler),
row("slurm.step_ending", "Terminating job step|Terminating StepId|Job step aborted|DUE TO TASK FAILURE|Force Terminated|First task exited|Timed out waiting for job step|Abandoning IO |aborted before step completely|non-zero exit code or other failure", r"run: .*(?:Terminat|Job step aborted|First task exited|Timed out waiting|Abandoning IO|aborted before step)|FAILED \(non-zero exit code or other failure|DUE TO TASK FAILURE").teardown(Unknown).by(Scheduler),
row("slurm.interrupted", "sending Ctrl-C to |forcing job termination", "").teardown(Cancelled).by(Scheduler),
row("slurm.revoked", "has exceeded its time limit and its allocation", "").fatal(TimeLimit).sure().by(Scheduler),
row("slurm.unkillable", "JOB NOT ENDING WITH SIGNALS", "").teardown(Unknown).by(Scheduler),
row("slurm.no_program", "execve(): ", r"(?:slurmstepd-{host}: )?error: execve\(\): {what}").fatal(LaunchFailure).sure().by(Launcher).says("srun could not start {what}").advice("check the program's path and permissions on the compute nodes"),
row("slurm.launch", "Task launch for |Application launch failed|task launch failed| launch failed: ", r"error: (?:Task launch for \S+ failed on node {host}: {what}|(?:Application|task \d+) launch failed: {what})").fatal(LaunchFailure).by(Launcher).says("srun could not launch its tasks: {what}"),
row("slurm.refused", "Unable to create step|Unable to create job step|Unable to allocate resources|Batch job submission failed|Unable to confirm allocation|Job submit/allocate failed", r"error: (?:Unable to (?:create (?:job )?step|allocate resources|confirm allocation)(?: for job (?:{job}|\w+))?|Batch job submission failed|Job submit/allocate failed): {what}").fatal(LaunchFailure).by(Launcher).says("Slurm refused the request: {what}").advice("make srun's tasks, CPUs, memory and GPUs fit within what the job or the partition allows"),
row("slurm.bad_request", "srun: fatal: |Couldn't find the specified plugin|cannot find mpi plugin|Invalid MPI type|CPU binding outside of job step|Unable to satisfy cpu bind|srun: unrecognized option|Could not open stdout file|IO setup failed|Job credential expired|srun: invalid option|srun: error: Invalid |srun: error: Unable to resolve", "").fatal(LaunchFailure).by(Launcher).says("srun could not start the step"),
row("slurm.node_lost", "io error with slurmstepd on node", "").error(NodeFailure).by(Launcher),
row("slurm.state_oom", "OUT_OF_ME", state(r"OUT_OF_ME(?:MORY|\+)")).fatal(OutOfMemory).sure().by(Scheduler).speaker(Speaker::Accounting),
row("slurm.state_timeout", "TIMEOUT|DEADLINE", state("(?:TIMEOUT|DEADLINE)")).fatal(TimeLimit).sure().by(Scheduler).speaker(Speaker::Accounting),
row("slurm.state_node", "NODE_FAIL|BOOT_FAIL", state("(?:NODE|BOOT)_FAIL")).fatal(NodeFailure).sure().by(Scheduler).speaker(Speaker::Accounting),
row("slurm.state_preempted", "PREEMPTED|REQUEUED", state("(?:PREEMPTED|REQUEUED)")).fatal(Preempted).sure().by(Scheduler).speaker(Speaker::Accounting),
// The steps of a job that ran out of time are "CANCELLED" too; the job's own row says by whom.
row("slurm.state_cancelled", "CANCELLED", state(r"CANCELLED(?:\+| by \d+)") + r"|(?-i:State[=:] ?CANCELLED)|(?-i:Ended, CANCELLED)").fatal(Cancelled).by(Scheduler).speaker(Speaker::Accounting),
row("slurm.state_failed", " FAILED|=FAILED|FAILED (exit code", r"(?-i:\bFAILED)(?:[ |](?:0:(?P<signal>[1-9]\d?)|{exit}:0)\b| \(exit code {exit}\)|, ExitCode {exit})|JobState=FAILED{gap}ExitCode=(?:0:{signal}|{exit})").reach(300).ending().by(Scheduler).speaker(Speaker::Accounting),
row("slurm.script", "/slurm_script", r"job0*{job}/slurm_script").informs(),
row("slurm.plugin", "task_init() failed with rc|Failed to invoke spank plugin|couldn't start container|task_p_pre_launch failed|Prolog failed|TaskProlog failed|failed to acquire job resources|Slurmd could not execve job|Could not run slurm task_prolog|spank: required plugin", "").fatal(LaunchFailure).by(Launcher).says("the site's set-up for the job failed before its tasks started"),
row("slurm.step_signalled", "CANCELLED", r"(?-i:CANCELLED)[ |]0:(?P<signal>[1-9]\d?)\b").ending().unsure().by(Scheduler),
row("slurm.controller", "Unable to contact slurm controller|Zero Bytes were transmitted|Socket timed out on send/recv", "").clue(NetworkError).by(Peer).says("errors from Slurm's own connections"),
row("slurm.only_host", "NodeList=", r"(?-i:\bNodeList=|SLURM_(?:JOB_)?NODELIST=){host}(?: |$)").by(Scheduler),
// The logs of `slurmctld`.
row("slurm.state_logged_end", " WTERMSIG | WEXITSTATUS ", r"JobId={job}\S* (?:WTERMSIG {signal}|WEXITSTATUS {exit})").ending().by(Scheduler).speaker(Speaker::Accounting),
row("slurm.state_logged_time", "Time limit exhausted for", r"Time limit exhausted for JobId={job}").fatal(TimeLimit).sure().by(Scheduler).speaker(Speaker::Accounting),
row("slurm.state_logged_node", " on failed node |due to failure of node", r"(?:Killing|requeue job) .*(?:on failed|due to failure of) node {host}").fatal(NodeFailure).by(Scheduler).speaker(Speaker::Accounting),
row("slurm.state_logged_cancel", "REQUEST_KILL_JOB", r"REQUEST_KILL_JOB (?:JobId=|job ){job}").fatal(Cancelled).by(Scheduler).speaker(Speaker::Accounting),
    ]
}

fn banner(reason: &str) -> String {
    format!(r"(?:(?:JOB|STEP) {{job}}\S*(?: ON \S+)? CANCELLED AT (?:\d\S+ )?)?{reason}")
}

/// A state in a row of `sacct`, or as `scontrol`, `seff` and the job's mail give it.
fn state(word: &str) -> String {
    format!(
        r"(?-i:(?:^(?P<job>\d{{4,}})(?:[_.+]\S+?)?[ |](?:.*[ |])?|State[=:] ?|(?:Failed|Ended), ){word}(?:[ |,]|$)|\b{word}[ |]\d+:\d+)"
    )
}
