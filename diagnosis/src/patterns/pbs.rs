//! PBS Professional, OpenPBS and Torque: the job's output, its mail and `qstat -f`.

use firstfault_record::{Confidence, Finding};

use super::table::*;

pub fn rows() -> Vec<Pattern> {
    vec![
        row(
            "pbs.time",
            "PBS: job killed: |exceeded its walltime limit|exceeded resource walltime\
             |exceeded resource cput|exceeded wallclock limit",
        )
        .regex(concat!(
            r"job exceeded wallclock limit|PBS: job killed: (?:walltime|p?cput) ",
            r"|(?-i:Job) exceeded its walltime limit|exceeded resource (?:walltime|cput) limit",
        ))
        .fatal(TimeLimit)
        .sure()
        .by(Scheduler)
        .matches("=>> PBS: job killed: walltime 3620 exceeded limit 3600")
        .rejects("the inner solve exceeded its walltime limit"),
        row(
            "pbs.memory",
            "PBS: job killed: |Cgroup mem limit exceeded|Cgroup memory limit exceeded\
             |Cgroup memsw limit exceeded|exceeded its memory limit|exceeded memory allocation\
             |usage hard limit",
        )
        .regex(concat!(
            r"exceeded (?:MEM|SWAP) usage hard limit|PBS: job killed: (?:[pv]*mem|swap)\b",
            r"|(?-i:Cgroup) mem\w* limit exceeded|Job exceeded its memory limit",
            r"|job \S+ exceeded memory allocation(?: on node {host})?",
        ))
        .fatal(OutOfMemory)
        .sure()
        .by(Scheduler)
        .says("PBS ended the job at its memory limit")
        .matches("=>> PBS: job killed: mem 9000kb exceeded limit 8000kb")
        .matches("Cgroup memory limit exceeded: Killed process 4100")
        .rejects("the cache exceeded memory allocation, evicting"),
        row("pbs.cpus", "PBS: job killed: ncpus")
            .fatal(ResourceLimit)
            .sure()
            .by(Scheduler)
            .says("PBS ended the job for using more CPUs than it had asked for")
            .advice("set OMP_NUM_THREADS, or ask for more with `-l select=...:ncpus=`")
            .matches("=>> PBS: job killed: ncpus 7.90 exceeded limit 4 (sum)"),
        row("pbs.node", "PBS: job killed: node |(node failure)|lost communication with")
            .regex(concat!(
                r"PBS: job killed: node \d+ \({host}\)|(?:Exec host: {host}{gap})?\(node failure\)",
                r"|PBS.*lost communication with {host}",
            ))
            .fatal(NodeFailure)
            .by(Scheduler)
            .matches("=>> PBS: job killed: node 1 (n2) requested job terminate, 'EOF' (code 1099)"),
        row("pbs.preempted", "job preempted|job was preempted")
            .regex(r"^job preempted$|MOAB_INFO: job was preempted|Job preempted by")
            .fatal(Preempted)
            .by(Scheduler)
            .matches("MOAB_INFO:  job was preempted")
            .rejects("restart here in case the job was preempted"),
        row("pbs.deleted", "Job deleted at request of|Job to be deleted at request of")
            .fatal(Cancelled)
            .by(Scheduler)
            .matches("Job deleted at request of ada@login1"),
        row("pbs.status_memory", "Exit_status")
            .regex(status("26|27", "26|27", "10"))
            .fatal(OutOfMemory)
            .by(Scheduler)
            .says("PBS ended the job at its memory limit")
            .matches("    Exit_status = -27")
            .matches("Exit_status=-10"),
        row("pbs.status_time", "Exit_status")
            .regex(status("28|29", "28|29", "11|12"))
            .fatal(TimeLimit)
            .by(Scheduler)
            .judge(doubt_torque)
            .matches("    Exit_status = -29"),
        row("pbs.status_not_started", "Exit_status")
            .regex(status("[123789]|13|16|17|2[123]|30", "10", "13"))
            .fatal(LaunchFailure)
            .by(Scheduler)
            .says("PBS could not start the job")
            .advice(
                "`tracejob` gives the reason to an administrator; check first that the output paths and \
                 your account are valid on the nodes",
            )
            .matches("    Exit_status = -10")
            .matches("Exit_status=-9")
            .rejects("Exit_status=-10"),
        row("pbs.status_node", "Exit_status")
            .regex(r"Exit_status ?= ?-(?:[456]|14|20)\b")
            .fatal(NodeFailure)
            .by(Scheduler)
            .says("PBS lost one of the job's nodes, or restarted its daemon there")
            .matches("    Exit_status = -14"),
        row("pbs.status_rerun", "Exit_status")
            .regex(r"(?:Exit_status ?= ?-1[58]|(?-i:Exit_status = -1[12]))\b")
            .fatal(Preempted)
            .unsure()
            .by(Scheduler)
            .says("PBS requeued the job")
            .matches("    Exit_status = -11")
            .rejects("Exit_status=-11"),
        row("pbs.status_hook", "Exit_status")
            .regex(r"Exit_status ?= ?-19\b")
            .fatal(Cancelled)
            .by(Scheduler)
            .says("a hook of the site's deleted the job")
            .matches("    Exit_status = -19"),
        row("pbs.status_cpus", "Exit_status")
            .regex(r"Exit_status ?= ?-2[45]\b")
            .fatal(ResourceLimit)
            .by(Scheduler)
            .says("PBS ended the job for using more CPUs than it had asked for")
            .advice("set OMP_NUM_THREADS, or ask for more with `-l select=...:ncpus=`")
            .matches("    Exit_status = -25"),
        row("pbs.status", "Exit_status")
            .regex(r"(?-i:Exit_status) ?= ?(?P<exit>\d+)")
            .ending()
            .by(Scheduler)
            .matches("    Exit_status = 271"),
        row("pbs.job", "PBS Job Id: ")
            .regex(r"PBS Job Id: {job}")
            .informs()
            .matches("PBS Job Id: 4182.pbs01"),
        row(
            "pbs.not_executed",
            "Job cannot be executed|Job exceeds queue resource limits|Failed to stage in\
             |Bad UID for job execution",
        )
        .fatal(LaunchFailure)
        .by(Scheduler)
        .says("PBS could not start the job")
        .matches("Job cannot be executed\nSee Administrator for help"),
        row("pbs.aborted", "Aborted by PBS Server")
            .teardown(Unknown)
            .by(Scheduler)
            .matches("Aborted by PBS Server"),
        row("pbs.only_host", "Exec host: ")
            .regex(r"Exec host: {host}/[\d,-]+ ")
            .by(Scheduler)
            .matches("Exec host:  n3/0-7\nAborted by PBS Server"),
        row("pbs.executed_on", "exec_host")
            .regex(r"exec_host ?= ?{host}/[\d,*-]+(?: [^+]|$)")
            .by(Scheduler)
            .matches("    exec_host = n3/0*8")
            .rejects("    exec_host = n3/0*8+n4/0*8"),
        row(
            "pbs.refused",
            "qsub: Job rejected|qsub: Unknown |qsub: Illegal |qsub: submit error|qsub: would exceed\
             |qsub: Job violates|qsub: Unauthorized|qsub: Access to queue",
        )
        .error(LaunchFailure)
        .by(Scheduler)
        .says("PBS refused the job")
        .matches("qsub: Job violates queue and/or server resource limits"),
    ]
}

/// A negative status. OpenPBS (`job.h`) and Torque (`pbs_job.h`) disagree on those from -8 to -13, so these
/// go by their spelling: OpenPBS's `qstat -f` prints `Exit_status = -10`, Torque's has a small `e`, and
/// Torque's mail has no spaces.
fn status(either: &str, open_pbs: &str, torque: &str) -> String {
    let open_pbs = format!("Exit_status = -(?:{open_pbs})");
    let torque = format!("(?:exit_status = |Exit_status=)-(?:{torque})");
    format!(r"(?:exit_status ?= ?-(?:{either})|(?-i:{open_pbs}|{torque}))\b")
}

/// OpenPBS's mail and accounting log have no spaces either, and there -11 and -12 are reruns.
fn doubt_torque(_: &str, finding: &mut Finding) {
    if finding.text.contains("=-1") {
        finding.confidence = Confidence::Possible;
    }
}
