//! Recognises a Slurm job: by its cgroup where there is one, else by its environment.

use firstfault_diagnosis::scan::slurm_job_end;
use firstfault_record::{Job, Scheduler, SchedulerEnd, hostlist};

use super::clues::Clues;
use super::environment::{self, Environment};
use super::membership::{Membership, Step};
use crate::clock::SECOND;
use crate::sources::cgroup;
use crate::tag;

/// Step ids from here up stand for the batch, extern and interactive steps.
const FIRST_SPECIAL_STEP: u32 = 0xffff_fff0;

/// What a cgroup path says.
#[derive(Debug, PartialEq, Eq)]
struct Layout<'a> {
    /// `job_<id>`, or a SLUID.
    job: &'a str,
    step: &'a str,
    /// How many of the path's components lead to the job's cgroup.
    depth: usize,
}

/// Matches from the root only, since users can name cgroups as they like further down.
fn layout(path: &str) -> Option<Layout<'_>> {
    let parts: Vec<&str> = path.strip_prefix('/')?.split('/').take(5).collect();
    let v1 =
        |top: &str, user: &str| (top == "slurm" || top.starts_with("slurm_")) && user.starts_with("uid_");
    let v2 = |slice: &str, scope: &str| {
        slice.ends_with(".slice") && slice != "user.slice" && scope.ends_with("slurmstepd.scope")
    };
    let [top, second, job, step, ..] = parts[..] else { return None };
    let sluid =
        job.len() == 14 && job.starts_with('s') && job.bytes().all(|byte| byte.is_ascii_alphanumeric());
    ((v1(top, second) || v2(top, second)) && (job.starts_with("job_") || sluid)).then_some(Layout {
        job,
        step: step.strip_prefix("step_")?,
        depth: 3,
    })
}

/// The job and the step in the title of a `slurmstepd: [4182.0]`.
fn title_of(stepd: u32) -> Option<(String, String)> {
    let title = environment::arguments(stepd).into_iter().next()?;
    let (id, step) = title.strip_prefix("slurmstepd: [")?.split([']', ' ']).next()?.split_once('.')?;
    id.parse::<u32>().is_ok().then(|| (id.to_owned(), step.to_owned()))
}

/// A step's number in a cgroup's name or a title. A heterogeneous step's has `+COMPONENT` after it.
fn step_number(name: &str) -> Option<u32> {
    name.split('+').next()?.parse().ok().filter(|&number| number < FIRST_SPECIAL_STEP)
}

/// What root's slurmstepd starts. A job can end before it could be asked, and then this is all that is known.
pub(super) fn started_by(stepd: u32) -> Option<Membership> {
    let (id, step) = title_of(stepd)?;
    let is_job_script = step == "batch";
    let step = step_number(&step).map(|number| Step { job: id.clone(), number, ..Step::default() });
    let job = Job { scheduler: Some(Scheduler::Slurm), id: Some(id), proven: true, ..Job::default() };
    (is_job_script || step.is_some()).then_some(Membership {
        job,
        step,
        is_job_script,
        ..Membership::default()
    })
}

/// A variable's value for each component of a heterogeneous job, or else its one value.
fn of_each_component<'a>(environment: &'a Environment, name: &str) -> Vec<&'a str> {
    let groups: Vec<&str> =
        (0..128).map_while(|group| environment.get(&format!("{name}_HET_GROUP_{group}"))).collect();
    if groups.is_empty() { Vec::from_iter(environment.get(name)) } else { groups }
}

/// The sum of a list such as `32(x3),16`.
fn total(list: &str) -> Option<u32> {
    list.split(',').try_fold(0_u32, |sum, item| {
        let (each, times) = item.trim_end_matches(')').split_once("(x").unwrap_or((item, "1"));
        sum.checked_add(each.parse::<u32>().ok()?.checked_mul(times.parse().ok()?)?)
    })
}

/// Step `number` of `job`, as the environment of one of its tasks describes it.
pub(super) fn step(environment: &Environment, job: String, number: u32, wants_hosts: bool) -> Option<Step> {
    // Each component of a heterogeneous step has a port of its own.
    let run = environment
        .label("SLURM_JOB_NODELIST_HET_GROUP_0")
        .or_else(|| environment.label("SLURM_STEP_LAUNCHER_PORT"));
    let hosts = environment.get("SLURM_STEP_NODELIST").filter(|_| wants_hosts).and_then(hostlist::expand);
    let each = environment.number("SLURM_CPUS_PER_TASK").unwrap_or(1);
    let tasks = environment.number::<u32>("SLURM_STEP_NUM_TASKS");
    let cores = tasks.and_then(|tasks| tasks.checked_mul(each));
    let step =
        Step { job, number, run: run.unwrap_or_default(), hosts: hosts.unwrap_or_default(), tasks, cores };
    (number < FIRST_SPECIAL_STEP).then_some(step)
}

/// Whether a job's script has the array variables of the job that submitted it. slurmstepd adds a
/// job's own, side by side, after those of the submitting shell, and leaves inherited ones in place.
fn inherits_array(clues: &Clues, id: &str) -> bool {
    let (environment, name) = (clues.environment, "SLURM_ARRAY_JOB_ID");
    let Some(array) = environment.number::<u32>(name).filter(|array| array.to_string() != id) else {
        return false;
    };
    let submitter = tag::inherited(|name| environment.get(name))
        .and_then(|inherited| inherited.jobs?.first()?.parse::<u32>().ok());
    // A shell puts its variables in an order of its own when it hands over to a program.
    let is_as_started = clues.name == "slurm_script" || clues.name.ends_with("sh");
    let is_out_of_place = || {
        let later: Vec<&[u8]> = environment.names().skip_while(|other| *other != name.as_bytes()).collect();
        let is_users = |other: &&[u8]| matches!(*other, b"_" | b"SHLVL" | b"PATH");
        later.iter().any(is_users) || later.get(1).is_some_and(|next| *next != b"SLURM_ARRAY_TASK_ID")
    };
    submitter.map_or_else(|| is_as_started && is_out_of_place(), |submitter| array <= submitter)
}

pub(super) fn recognise(clues: &Clues) -> Option<Membership> {
    let environment = clues.environment;
    let layout = clues.cgroups().find_map(layout);
    let claimed = environment.number::<u32>("SLURM_JOB_ID").map(|id| id.to_string());
    let is_stepds = clues.parent_name == "slurmstepd";
    if layout.is_none() && claimed.is_none() && !is_stepds {
        return None;
    }
    let in_path = layout
        .as_ref()
        .and_then(|layout| Some((layout.job.strip_prefix("job_")?.to_owned(), layout.step.to_owned())));
    let stepd = || clues.ancestors().find(|(_, status)| status.name == "slurmstepd" && status.uid == 0);
    let (proven, step_name) = in_path.or_else(|| title_of(stepd()?.0)).unzip();
    // The cgroup has a component's id, and users know a heterogeneous job by its first component's.
    let components = of_each_component(environment, "SLURM_JOB_ID");
    let component =
        components.iter().position(|id| Some(*id) == proven.as_deref()).filter(|_| components.len() > 1);
    let id = component.map(|_| environment::label(components[0])).or(proven.clone()).or(claimed)?;
    let own = |name: &str| match component {
        Some(group) => environment.number::<u64>(&format!("{name}_HET_GROUP_{group}")),
        None => environment.number(name),
    };

    let step_name = step_name.or_else(|| Some(layout.as_ref()?.step.to_owned()));
    let number = step_name.as_deref().map_or_else(|| environment.number("SLURM_STEP_ID"), step_number);
    let step = number.and_then(|number| {
        step(environment, id.clone(), number, environment.get("SLURM_PROCID") == Some("0"))
    });
    let is_task_hook = match environment.get("SLURM_SCRIPT_CONTEXT") {
        // A task keeps its prolog's variable. The prolog runs below the process that is to become the task.
        Some("prolog_task") => {
            let mut above =
                clues.ancestors().map(|(_, status)| status).skip_while(|status| status.name != "slurmstepd");
            above.next().is_some_and(|task| task.uid == clues.uid)
                && above.next().is_some_and(|stepd| stepd.name == "slurmstepd")
        }
        context => context == Some("epilog_task"),
    };
    let is_job_script =
        is_stepds && !is_task_hook && step_name.map_or(step.is_none(), |name| name == "batch");
    let in_array = !(is_job_script && inherits_array(clues, &id));

    let mut job = Job {
        scheduler: Some(Scheduler::Slurm),
        cluster: environment.label("SLURM_CLUSTER_NAME"),
        proven: proven.as_ref() == Some(&id),
        id: Some(id),
        array_job: environment.label("SLURM_ARRAY_JOB_ID").filter(|_| in_array),
        array_task: environment.number("SLURM_ARRAY_TASK_ID").filter(|_| in_array),
        attempt: environment.number("SLURM_RESTART_COUNT").unwrap_or(0),
        name: environment.label("SLURM_JOB_NAME"),
        account: environment.label("SLURM_JOB_ACCOUNT"),
        partition: environment.label("SLURM_JOB_PARTITION"),
        cores: total(&of_each_component(environment, "SLURM_JOB_CPUS_PER_NODE").join(",")),
        gpus: gpus(environment),
        ..Job::default()
    };
    if clues.wants_hosts {
        job.hosts = hostlist::expand(&of_each_component(environment, "SLURM_JOB_NODELIST").join(","))
            .unwrap_or_default();
    }
    let per_cpu = || own("SLURM_MEM_PER_CPU")?.checked_mul(environment.number("SLURM_CPUS_ON_NODE")?);
    let megabytes = own("SLURM_MEM_PER_NODE").or_else(per_cpu).filter(|&size| size > 0);
    job.limits.memory_bytes = megabytes.and_then(|size| size.checked_mul(1 << 20));
    let [start, end] =
        ["SLURM_JOB_START_TIME", "SLURM_JOB_END_TIME"].map(|name| environment.number::<u32>(name));
    job.limits.deadline_us = end.map(|end| i64::from(end) * SECOND);
    job.limits.wall_seconds = end.zip(start).and_then(|(end, start)| end.checked_sub(start)).map(u64::from);
    // `sbatch --export` keeps ENVIRONMENT from the tasks, and leaves a mark of its own.
    let is_batch =
        environment.get("ENVIRONMENT") == Some("BATCH") || environment.get("SLURM_EXPORT_ENV").is_some();
    Some(Membership {
        job,
        run: format!("{start:?} {:?}", environment.label("SLURM_JOB_NODELIST")),
        task: task_in_cgroup(clues.cgroups).filter(|_| step.is_some() && is_stepds),
        step,
        is_job_script,
        is_task_hook,
        is_interactive: !is_batch && !is_job_script && environment.get("SLURM_JOB_ID").is_some(),
        cgroup_depth: layout.map(|layout| layout.depth),
        ..Membership::default()
    })
}

/// Only the accounting cgroup is named after a task's number in the step. The others count on each node.
fn task_in_cgroup(cgroups: &str) -> Option<u32> {
    let (_, path) =
        cgroup::memberships(cgroups).find(|(names, _)| names.split(',').any(|name| name == "cpuacct"))?;
    layout(path).and(path.rsplit_once("/task_"))?.1.parse().ok()
}

fn gpus(environment: &Environment) -> Option<u32> {
    // A request can name a type, as in `a100:4`.
    let requested =
        environment.get("SLURM_GPUS").and_then(|request| request.rsplit(':').next()?.parse().ok());
    requested.or_else(|| {
        environment
            .number::<u32>("SLURM_GPUS_ON_NODE")?
            .checked_mul(environment.number("SLURM_JOB_NUM_NODES")?)
    })
}

/// Reads a line of a job's output for slurmstepd's word on why job `id` ends.
pub(super) fn end_in(line: &str, id: &str) -> Option<SchedulerEnd> {
    Some(SchedulerEnd { reason: slurm_job_end(line, id)?, text: line.trim().to_owned() })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn membership(variables: &str, cgroups: &str) -> Membership {
        Clues::sample(variables, cgroups, recognise)
    }

    #[test]
    fn a_heterogeneous_job_goes_by_its_first_id_and_has_each_components_own_limit() {
        let variables = "SLURM_JOB_ID=3 SLURM_JOB_ID_HET_GROUP_0=3 SLURM_JOB_ID_HET_GROUP_1=4 SLURM_MEM_PER_NODE=300 \
            SLURM_MEM_PER_NODE_HET_GROUP_1=120 SLURM_JOB_NODELIST_HET_GROUP_0=n1 SLURM_JOB_NODELIST_HET_GROUP_1=n[2-3] \
            SLURM_JOB_CPUS_PER_NODE_HET_GROUP_0=2 SLURM_JOB_CPUS_PER_NODE_HET_GROUP_1=8(x2)";
        let job = membership(variables, "4:memory:/slurm/uid_5/job_4/step_0").job;
        assert_eq!(
            (job.id.as_deref(), job.limits.memory_bytes, job.cores),
            (Some("3"), Some(120 << 20), Some(18))
        );
        assert_eq!(job.hosts, ["n1", "n2", "n3"]);
    }

    #[test]
    fn a_job_that_an_array_task_submitted_is_not_that_task() {
        let task =
            |variables: &str| membership(variables, "4:memory:/slurm/uid_5/job_60/step_batch").job.array_task;
        let (array, tag) = (
            "SLURM_ARRAY_JOB_ID=47 SLURM_ARRAY_TASK_ID=7",
            "FIRSTFAULT_LAUNCH=12345678 FIRSTFAULT_AROUND=script",
        );
        assert_eq!(
            [task(&format!("PATH=/bin {array}")), task(&format!("{array} PATH=/bin"))],
            [Some(7), None]
        );
        assert_eq!(task("SLURM_ARRAY_TASK_ID=7 PATH=/bin SLURM_ARRAY_JOB_ID=47 SLURM_JOB_NAME=x"), None);
        assert_eq!(
            [task(&format!("{array} PATH=/bin {tag}:40")), task(&format!("{array} {tag}:54"))],
            [Some(7), None]
        );
    }

    #[test]
    fn a_task_with_no_environment_is_known_by_its_cgroups() {
        let task = membership(
            "",
            "4:memory:/slurm/uid_5/job_12/step_3/task_0\n2:cpu,cpuacct:/slurm/uid_5/job_12/step_3/task_9",
        );
        assert_eq!(
            (task.step.map(|step| step.number), task.task, task.is_interactive),
            (Some(3), Some(9), false)
        );
    }

    #[test]
    fn every_cgroup_layout_is_recognised() {
        for (path, job, step) in [
            ("/slurm/uid_5/job_12/step_0/task_1", "job_12", "0"),
            ("/slurm_n1/uid_5/job_12/step_batch", "job_12", "batch"),
            ("/system.slice/slurmstepd.scope/job_12/step_3/user/task_0", "job_12", "3"),
            (
                "/hpc.slice/n1_slurmstepd.scope/sEKNKTV3WPV500/step_extern/user/task_special",
                "sEKNKTV3WPV500",
                "extern",
            ),
        ] {
            assert_eq!(layout(path), Some(Layout { job, step, depth: 3 }));
        }
    }

    #[test]
    fn a_users_own_cgroup_and_another_containers_prove_nothing() {
        assert_eq!(layout("/user.slice/user-5.slice/slurm/uid_5/job_12/step_0"), None);
        assert_eq!(layout("/../n2/slurm/uid_5/job_12/step_0"), None);
    }

    #[test]
    fn the_cgroup_overrules_a_forged_job_id() {
        let job =
            membership("SLURM_JOB_ID=99 SLURM_MEM_PER_NODE=128", "4:memory:/slurm/uid_5/job_12/step_0").job;
        assert_eq!(
            (job.id.as_deref(), job.proven, job.limits.memory_bytes),
            (Some("12"), true, Some(128 << 20))
        );
        assert!(!membership("SLURM_JOB_ID=99", "0::/").job.proven);
    }
}
