//! Grid Engine: `qacct`, the job's mail, and the logs of `sge_execd` and `sge_qmaster`.

use firstfault_record::{Confidence, Finding};

use super::table::*;

pub fn rows() -> Vec<Pattern> {
    vec![
        row("sge.memory", "exceeds job hard limit|exceeds job master hard limit")
            .regex(concat!(
                r#"(?:\|{host}\|\w\|)?job {job}\S* exceeds job (?:master )?hard limit ""#,
                r#"(?P<what>\w*(?:mem|rss|data)\w*)""#,
            ))
            .fatal(OutOfMemory)
            .sure()
            .by(Scheduler)
            .says("Grid Engine ended the job for exceeding {what}")
            .matches(
                "main|n4|W|job 4182 exceeds job hard limit \"h_vmem\" of queue \"all.q@n4\" (9.1 > \
                 limit:8.0)",
            ),
        row("sge.time", "exceeded hard wallclock time|exceeds job hard limit|exceeded soft wallclock time")
            .regex(concat!(
                r"job {job}\S* (?:exceeded (?:hard|soft) wallclock time",
                r#"|exceeds job hard limit "h_(?:cpu|rt)")"#,
            ))
            .fatal(TimeLimit)
            .sure()
            .by(Scheduler)
            .matches("main|n4|W|job 4182.1 exceeded hard wallclock time - initiate terminate method"),
        row("sge.enforced_time", "execd enforced h_rt|execd enforced h_cpu")
            .regex(r": (?:execd|cgroups) enforced \w+ limit")
            .fatal(TimeLimit)
            .sure()
            .by(Scheduler)
            .matches("failed       44  : execd enforced h_rt limit"),
        row(
            "sge.enforced_memory",
            "execd enforced h_vmem|execd enforced h_rss|cgroups enforced memory limit",
        )
        .regex(r": (?:execd|cgroups) enforced \w+ limit")
        .fatal(OutOfMemory)
        .sure()
        .by(Scheduler)
        .matches("failed       46  : execd enforced h_vmem limit"),
        row("sge.enforced", "qmaster enforced h_rt")
            .signal(SIGKILL)
            .ending()
            .unsure()
            .by(Scheduler)
            .says("Grid Engine killed the job at h_rt, h_cpu or h_vmem")
            .advice(
                "hold `ru_wallclock`, `cpu` and `maxvmem` in `qacct -j` against the job's limits to see \
                 which it was",
            )
            .matches("failed       37  : qmaster enforced h_rt, h_cpu, or h_vmem limit"),
        row("sge.signal", "died through signal")
            .regex(r"job {job}\S* died through signal \w+ \({signal}\)")
            .ending()
            .by(Scheduler)
            .matches("job 4182.1 died through signal KILL (9)"),
        row("sge.qacct_exit", "exit_status")
            .regex(concat!(
                r"(?-i:(?:hostname:? {host}{gap})?\bfailed:? \d+(?:[^_]|h_|d_)*exit_status:? {exit}",
                r"|^exit_status:? {exit})",
            ))
            .ending()
            .by(Scheduler)
            .judge(hold_against_limits)
            .matches("failed       0\nexit_status  1"),
        row("sge.mail_exit", "Exit Status")
            .regex(concat!(
                r"(?-i:(?:Host = {host}{gap})?Exit Status = {exit}",
                r"(?: Signal = \w+{gap}Host = {host})?)",
            ))
            .reach(300)
            .ending()
            .by(Scheduler)
            .matches("Host             = n4\nExit Status      = 137"),
        row("sge.not_started", "exit_status")
            .regex(concat!(
                r"(?:hostname {host}{gap})?\bfailed (?:[1-9]|1[01]|14|2[6-9]",
                r"|3[1-68]) : (?P<what>[a-z/_ ]+?) exit_status",
            ))
            .fatal(LaunchFailure)
            .by(Scheduler)
            .says("Grid Engine could not start the job: it failed {what}")
            .advice(
                "check the working directory, the output paths and the shell; `qstat -j` gives the \
                 error reason",
            )
            .matches("failed       26  : opening input/output file\nexit_status  0"),
        row(
            "sge.error_state",
            "failed opening input/output file|failed changing into working directory\
             |failed searching requested shell|can't chdir to|can't open output file\
             |executing task of job|didn't accept task|Unable to initialize environment because\
             |failed in prolog|failed in pestart",
        )
        .regex(concat!(
            r"failed (?:opening input/output|changing into working|searching requested|in prolog",
            r"|in pestart)|error: can't (?:chdir to|open output file \x22)",
            r"|executing task of job \d|didn't accept task",
            r"|Unable to initialize environment because",
        ))
        .fatal(LaunchFailure)
        .by(Scheduler)
        .says("Grid Engine could not start the job or one of its tasks")
        .matches(
            "error reason    1: 03/01/2026 14:02:11 [1000:4100]: error: can't chdir to /x: No such \
                 file or directory",
        )
        .rejects("plot: can't open output file fig.png, skipping"),
        row("sge.rescheduled", ": rescheduling|: migrating")
            .regex(r"failed 2[45] : ")
            .fatal(Preempted)
            .by(Scheduler)
            .says("the job was rescheduled")
            .matches("failed       25  : rescheduling"),
        row("sge.deleted", "has registered the job|has deleted job|deleted_by ")
            .regex(r"has registered the job \S+ for deletion|has deleted job \d|deleted_by \w+@")
            .fatal(Cancelled)
            .by(Scheduler)
            .matches("ada has registered the job 4182 for deletion"),
        row("sge.commlib", "commlib error: got ")
            .regex(r#"commlib error: got (?:read|select) error \((?:closing "{peer_host})?"#)
            .clue(Unknown)
            .by(Peer)
            .matches("error: commlib error: got read error (closing \"n2/shepherd_ijs/1\")"),
        row("sge.script", "/job_scripts/")
            .regex(r"/job_scripts/{job}")
            .informs()
            .matches("/var/spool/sge/n4/job_scripts/4182: line 7: cd: run"),
        row(
            "sge.refused",
            "Unable to run job: |request could not be scheduled|caused action: Job|can't stat() ",
        )
        .regex(concat!(
            r"Unable to run job: |request could not be scheduled",
            r#"|caused action: Job(?:-array task)? \S+ set to ERROR|can't stat\(\) "[^"]*" as std"#,
        ))
        .unless(r"warning")
        .error(LaunchFailure)
        .by(Scheduler)
        .says("Grid Engine could not start the job")
        .matches(
            "Unable to run job: job rejected: the requested parallel environment \"mpi\" does not \
                 exist.",
        ),
        row("sge.task_failed", "tightly integrated parallel task")
            .regex(r"tightly integrated parallel task \d+\.{host} of job \S+ failed")
            .fatal(Unknown)
            .unsure()
            .by(Launcher)
            .says("a task on {host} failed, and Grid Engine ended the job")
            .matches("tightly integrated parallel task 1.n2 of job 4182.1 failed - killing job"),
    ]
}

/// `qacct` does not say which limit killed a job, but it lists both the limits and what was used.
fn hold_against_limits(record: &str, finding: &mut Finding) {
    finding.text = format!(
        "qacct: {}",
        ["failed", "exit_status"]
            .map(|name| format!("{name} {}", field(record, name).unwrap_or("?")))
            .join(", ")
    );
    if finding.signal.is_none_or(crate::signals::is_crash) {
        return;
    }
    let requests = record.split_once("category").map_or("", |(_, requests)| requests);
    let slots = field(record, "slots").and_then(quantity).unwrap_or(1.0);
    let limits = [("ru_wallclock", "h_rt", 1.0, TimeLimit), ("maxvmem", "h_vmem", slots, OutOfMemory)];
    for (use_name, limit_name, factor, cause) in limits {
        let Some((used, limit)) = field(record, use_name).zip(field(requests, limit_name)) else { continue };
        if quantity(used)
            .zip(quantity(limit))
            .is_some_and(|(used, limit)| limit > 0.0 && used >= 0.99 * factor * limit)
        {
            finding.text += &format!(", {use_name} {used} with {limit_name}={limit}");
            finding.says = Some(format!("Grid Engine killed the job at {limit_name}"));
            (finding.cause, finding.confidence) = (cause, Confidence::Likely);
            (finding.signal, finding.exit_code) = (None, None);
            return;
        }
    }
}

/// The word after `name`, in `name value` or `name=value`.
fn field<'a>(record: &'a str, name: &str) -> Option<&'a str> {
    record.split([' ', ',', '=', ':']).filter(|word| !word.is_empty()).skip_while(|word| *word != name).nth(1)
}

/// Seconds or bytes: `57600s`, `16000M`, `7.9GB`.
fn quantity(word: &str) -> Option<f64> {
    let (number, unit) = word.split_at(word.find(char::is_alphabetic).unwrap_or(word.len()));
    let power = unit
        .chars()
        .next()
        .and_then(|unit| "KMGT".find(unit.to_ascii_uppercase()))
        .map_or(0, |place| place as i32 + 1);
    Some(number.parse::<f64>().ok()? * 1024_f64.powi(power))
}
