//! Slurm: `srun`, `slurmstepd`, `salloc` and `sbatch`.

use super::table::*;

pub fn rows() -> Vec<Pattern> {
    vec![
        row("slurm.task", ": task |: tasks ")
            .regex(concat!(
                r"\w*run: error: (?:{hosts}|\S+): tasks? {ranks}: (?:Exited with exit code {exit}",
                r"|{signal_words})",
            ))
            .ending()
            .by(Launcher)
            .speaker(Speaker::Srun)
            .matches("srun: error: n2: task 3: Segmentation fault (core dumped)")
            .rejects("queue: task 3: Killed"),
        // Once a node has had an OOM kill, every task that ends there is reported so.
        row("slurm.task_oom", ": Out Of Memory")
            .regex(r"error: {hosts}: tasks? {ranks}: Out Of Memory")
            .fatal(OutOfMemory)
            .sure()
            .by(Scheduler)
            .speaker(Speaker::Srun)
            .matches("srun: error: n2: task 1: Out Of Memory")
            .rejects("cache: out of memory, evicting"),
        row("slurm.oom", " oom-kill event| oom_kill event")
            .regex(concat!(
                r"(?:slurmstepd-{host}: error: )?Detected \d+ oom.kill event(?:\S* in (?:StepId=",
                r"|step ){job})?",
            ))
            .fatal(OutOfMemory)
            .sure()
            .by(Scheduler)
            .matches("slurmstepd: error: Detected 1 oom_kill event in StepId=4182.batch.")
            .rejects("no oom-kill event was seen"),
        // Old versions print this whenever the cgroup touched its limit, even with file cache.
        row("slurm.memory_touched", "memory limit at some point")
            .clue(OutOfMemory)
            .by(Scheduler)
            .matches("slurmstepd: error: Exceeded step memory limit at some point."),
        row(
            "slurm.step_ending",
            "Terminating job step|Terminating StepId|Job step aborted|DUE TO TASK FAILURE\
             |Force Terminated|First task exited|Timed out waiting for job step|Abandoning IO \
             |aborted before step completely|non-zero exit code or other failure",
        )
        .regex(concat!(
            r"run: .*(?:Terminat|Job step aborted|First task exited|Timed out waiting",
            r"|Abandoning IO|aborted before step)|FAILED \(non-zero exit code or other failure",
            r"|DUE TO TASK FAILURE",
        ))
        .teardown(Unknown)
        .by(Scheduler)
        .matches("srun: Job step aborted: Waiting up to 32 seconds for job step to finish."),
        row("slurm.interrupted", "sending Ctrl-C to |forcing job termination")
            .teardown(Cancelled)
            .by(Scheduler)
            .matches("srun: sending Ctrl-C to StepId=4182.0"),
        row("slurm.revoked", "has exceeded its time limit and its allocation")
            .regex(r"Job {job} has exceeded its time limit and its allocation")
            .fatal(TimeLimit)
            .sure()
            .by(Scheduler)
            .matches("salloc: Job 4182 has exceeded its time limit and its allocation has been revoked."),
        row("slurm.no_program", "execve(): ")
            .regex(r"(?:slurmstepd-{host}: )?error: execve\(\): {what}")
            .fatal(LaunchFailure)
            .sure()
            .by(Launcher)
            .says("srun could not start {what}")
            .advice("check the program's path and permissions on the compute nodes")
            .matches("slurmstepd: error: execve(): ./ocean: No such file or directory"),
        row("slurm.launch", "Task launch for |Application launch failed|task launch failed| launch failed: ")
            .regex(concat!(
                r"error: (?:Task launch for \S+ failed on node {host}: {what}",
                r"|(?:Application|task \d+) launch failed: {what})",
            ))
            .fatal(LaunchFailure)
            .by(Launcher)
            .says("srun could not launch its tasks: {what}")
            .matches(
                "srun: error: Task launch for StepId=4182.0 failed on node n2: Communication connection \
                 failure",
            ),
        row(
            "slurm.refused",
            "Unable to create step|Unable to create job step|Unable to allocate resources\
             |Batch job submission failed|Unable to confirm allocation|Job submit/allocate failed",
        )
        .regex(concat!(
            r"(?:error: (?P<reason>[^\n:]+) s(?:batch|alloc|run): )?",
            r"error: (?:Unable to (?:create (?:job )?step|allocate resources",
            r"|confirm allocation)(?: for job (?:{job}|\w+))?|Batch job submission failed",
            r"|Job submit/allocate failed): {what}",
        ))
        .fatal(LaunchFailure)
        .by(Launcher)
        .says("Slurm refused the request: {what}")
        .advice("make the tasks, CPUs, memory and GPUs that are asked for fit within what the job or the partition allows")
        .matches(
            "srun: error: Unable to create step for job 4182: More processors requested than \
                 permitted",
        ),
        row(
            "slurm.bad_request",
            "srun: fatal: |Couldn't find the specified plugin|cannot find mpi plugin\
             |Invalid MPI type|CPU binding outside of job step|Unable to satisfy cpu bind\
             |srun: unrecognized option|Could not open stdout file|IO setup failed\
             |Job credential expired|srun: invalid option|srun: error: Invalid \
             |srun: error: Unable to resolve",
        )
        .fatal(LaunchFailure)
        .by(Launcher)
        .says("srun could not start the step")
        .advice("correct the option that the message names")
        .matches("srun: error: CPU binding outside of job step allocation, allocated CPUs are: 0x0F."),
        row("slurm.node_lost", "io error with slurmstepd on node").error(NodeFailure).by(Launcher).matches(
            "srun: error: step_launch_notify_io_failure: aborting, io error with slurmstepd on node 1",
        ),
        row("slurm.script", "/slurm_script")
            .regex(r"job0*{job}/slurm_script")
            .informs()
            .matches("/var/spool/slurmd/job04182/slurm_script: line 7: cd: run"),
        row(
            "slurm.plugin",
            "task_init() failed with rc|Failed to invoke spank plugin|couldn't start container\
             |task_p_pre_launch failed|Prolog failed|TaskProlog failed\
             |failed to acquire job resources|Slurmd could not execve job\
             |Could not run slurm task_prolog|spank: required plugin",
        )
        .fatal(LaunchFailure)
        .by(Launcher)
        .says("the site's set-up for the job failed before its tasks started")
        .admin()
        .advice("the job did nothing wrong: give the administrators this message, and resubmit")
        .matches("slurmstepd: error: TaskProlog failed status=1"),
        row(
            "slurm.controller",
            "Unable to contact slurm controller|Zero Bytes were transmitted\
             |Socket timed out on send/recv",
        )
        .clue(NetworkError)
        .by(Peer)
        .says("errors from Slurm's own connections")
        .matches("srun: error: slurm_receive_msg: Socket timed out on send/recv operation"),
        row("slurm.only_host", "NodeList=")
            .regex(r"(?-i:\bNodeList=|SLURM_(?:JOB_)?NODELIST=){host}(?: |$)")
            .by(Scheduler)
            .matches("sched: Allocate JobId=4182 NodeList=n4 #CPUs=2")
            .rejects("sched: Allocate JobId=4182 NodeList=n[4-5] #CPUs=2"),
        row(
            "slurm.prolog",
            "Prolog failure on|env setup failure on node|Prolog hung on node|Prolog/Epilog failure on",
        )
        .regex(concat!(
            r"(?:Prolog(?:/Epilog)? failure|Prolog or job env setup failure",
            r"|Prolog hung) on nodes? {hosts}",
        ))
        .fatal(LaunchFailure)
        .by(Scheduler)
        .admin()
        .says("the site's prolog failed on {host}")
        .advice("the job did nothing wrong: resubmit it, and tell the administrators the node")
        .matches("salloc: Prolog failure on node n4"),
        row("slurm.expired", " has expired")
            .regex(r"error: Slurm job {job} has expired")
            .fatal(LaunchFailure)
            .by(Launcher)
            .says("srun was started for a job that had already ended")
            .advice(
                "this shell still has an old allocation's SLURM_JOB_ID: leave it, or get a new allocation",
            )
            .matches("srun: error: Slurm job 4182 has expired")
            .rejects("the licence has expired"),
        row(
            "slurm.script_refused",
            "does not look like a batch script|Batch script contains DOS line|Batch script is empty",
        )
        .fatal(LaunchFailure)
        .by(Scheduler)
        .detail(Detail::BadInput)
        .says("sbatch refused the script")
        .advice("start the script with #!/bin/bash, and save it with Unix line ends")
        .matches("sbatch: error: Batch script contains DOS line breaks"),
    ]
}
