//! Each `srun` step or `mpirun` is a launch of its own, wherever the prefix stands.

use std::thread;

use firstfault_record::{Cause, JobOutcome, LaunchKind, Record};
use firstfault_tests::{Batch, Cluster, Job, Launcher, Submission, eventually, guilty_rank};

use crate::site_hooks::turn_task_prolog_on;
use crate::{assert_blames, assert_verdict, facts};

/// Where the prefix stands.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Prefix {
    BeforeLauncher,
    AroundScript,
    /// The site's hook must be on.
    SiteHook,
    Nowhere,
}

impl Prefix {
    /// A script that has `$ff` before each launcher, with the prefix put in its place.
    pub fn script(self, lines: &str) -> String {
        match self {
            Self::BeforeLauncher => format!("ff=firstfault\n{lines}"),
            Self::AroundScript => {
                format!("cat >steps.sh <<'END'\n{lines}\nEND\nexec firstfault bash steps.sh")
            }
            Self::SiteHook | Self::Nowhere => lines.to_owned(),
        }
    }

    fn submit<'a>(self, cluster: &'a Cluster, lines: &str) -> Job<'a> {
        cluster.submit(Submission::slurm(self.script(lines)))
    }
}

/// A step in which `rank` segfaults, and Slurm then ends the others.
fn crashing_step(rank: u32) -> String {
    format!("$ff srun -K bash -c '((SLURM_PROCID == {rank})) && exec load sleep 1 segv; exec load sleep 200'")
}

/// Waits for the record at `index` to say what became of its script.
#[track_caller]
fn assert_outcome(job: &Job, index: usize, expected: JobOutcome) {
    let outcome = eventually("the script's outcome", || job.records().get(index)?.launch.job_outcome.clone());
    assert_eq!(outcome, expected, "launch {index}");
}

#[track_caller]
fn assert_step(record: &Record, job: &Job, step: u32) {
    let expected = (&LaunchKind::Launcher, Some(format!("{}.{step}", job.id)));
    assert_eq!((&record.launch.kind, record.launch.step.clone()), expected);
}

/// How often the job's output holds the first line of a report.
fn reports(job: &Job) -> usize {
    job.output().lines().filter(|line| line.starts_with("firstfault: ") && line.ends_with(')')).count()
}

fn show(cluster: &Cluster, job: &Job) -> String {
    cluster.node("n1").run_as("alice", &format!("firstfault show {}", job.id))
}

fn a_crashed_mpirun_is_one_record_and_no_failed_job_if_the_script_goes_on(cluster: &Cluster, prefix: Prefix) {
    let mpirun = format!("{} faults-ompi4 segv {}", Launcher::OpenMpi4.command(), guilty_rank(0..6));
    let job = prefix.submit(cluster, &format!("$ff {mpirun}; echo done"));
    let [record] = job.final_records();
    assert_blames(&record, &job, Cause::SegmentationFault);
    assert_eq!((&record.launch.kind, record.ranks.len()), (&LaunchKind::Launcher, 6));
    assert_outcome(&job, 0, JobOutcome::WentOn);
    assert_eq!(reports(&job), usize::from(prefix != Prefix::Nowhere));
    for text in [job.output(), show(cluster, &job)] {
        assert!(!text.contains(&format!("firstfault: job {} failed", job.id)), "{text}");
    }
}

fn a_silent_probe_counts_only_under_a_prefix_of_its_own(cluster: &Cluster, prefix: Prefix) {
    let lines = "$ff srun -n1 -N1 test -e restart.bin || echo cold start\n$ff srun sleep 1\necho finished";
    let job = prefix.submit(cluster, lines);
    if prefix == Prefix::BeforeLauncher {
        let [record] = job.final_records();
        assert_step(&record, &job, 0);
        assert_outcome(&job, 0, JobOutcome::WentOn);
    } else {
        let [] = job.final_records();
        assert!(!job.output().contains("firstfault"));
    }
    assert!(job.output().ends_with("cold start\nfinished\n"));
}

fn a_tolerated_step_with_an_error_message_is_recorded(cluster: &Cluster, prefix: Prefix) {
    let solver = r#"printf 'Traceback (most recent call last):\n  File "mesh.py", line 3, in <module>\nKeyError: 17\n' >&2"#;
    let lines =
        format!("cat >solver <<'EOF'\n{solver}; exit 1\nEOF\n$ff srun -n1 -N1 bash solver\n$ff srun true");
    let job = prefix.submit(cluster, &lines);
    let [record] = job.final_records();
    assert_verdict(&record, Cause::ApplicationError, 0);
    assert_step(&record, &job, 0);
    assert!(facts(&record).contains("KeyError"), "{}", facts(&record));
}

fn a_tolerated_crash_does_not_hide_the_step_that_ended_the_job(cluster: &Cluster, prefix: Prefix) {
    let (first, last) = (guilty_rank(0..3), guilty_rank(3..6));
    let lines = format!("{} || echo skipped\n$ff srun true\n{}", crashing_step(first), crashing_step(last));
    let job = prefix.submit(cluster, &lines);
    let [tolerated, fatal] = job.final_records();
    for (record, rank, step) in [(&tolerated, first, 0), (&fatal, last, 2)] {
        assert_verdict(record, Cause::SegmentationFault, rank);
        assert_step(record, &job, step);
        assert_eq!(record.ranks.len(), 6);
    }
    assert_outcome(&job, 0, JobOutcome::WentOn);
    assert_outcome(&job, 1, JobOutcome::Failed);
    assert_eq!(reports(&job), if prefix == Prefix::Nowhere { 0 } else { 2 });
    let shown = show(cluster, &job);
    assert!(shown.lines().next().unwrap().contains(&format!("rank {last} on")), "{shown}");
}

fn a_script_that_fails_by_itself_has_a_record_of_its_own(cluster: &Cluster, prefix: Prefix) {
    let job = prefix.submit(cluster, "$ff srun true\ncp results.dat archive/ || exit 4");
    let [record] = job.final_records();
    let got = (&record.launch.kind, &record.verdict.cause, record.verdict.origin.exit_code);
    assert_eq!(got, (&LaunchKind::Script, &Cause::ApplicationError, Some(4)), "{}", record.verdict.summary);
}

#[test]
fn the_reason_is_found_in_a_file_that_a_scripts_command_a_rank_or_a_remote_daemon_opened() {
    let cluster = shared_cluster!();
    let fail = "sleep 1; echo ERROR: the mesh has no cells >&2; exit 3";
    let scripts = [
        format!("bash -c '{fail}' >mesh.log 2>&1 || exit 1"),
        format!(
            "srun -K bash -c 'sleep 1; exec 2>rsl.error.$SLURM_PROCID; sleep 10; ((SLURM_PROCID != 4)) && exec sleep 200; {fail}'"
        ),
        format!(
            "{} --output-filename logs bash -c '((OMPI_COMM_WORLD_RANK != 4)) && exec sleep 200; {fail}' &>/dev/null",
            Launcher::OpenMpi4.command()
        ),
    ];
    for job in scripts.map(|script| Prefix::Nowhere.submit(&cluster, &script)) {
        job.wait();
        let has_reason = |record: &Record| facts(record).contains("the mesh has no cells");
        eventually("the reason", || job.records().pop().filter(has_reason));
    }
}

fn a_task_prolog_and_epilog_are_no_ranks(cluster: &Cluster, prefix: Prefix) {
    let rank = guilty_rank(0..6);
    let lines = format!(
        "printf '#!/bin/sh\\nsleep 0.1\\n' >prolog; printf '#!/bin/sh\\nsleep 0.1\\nexit 1\\n' >epilog; chmod +x prolog epilog
        export SLURM_TASK_PROLOG=$PWD/prolog SLURM_TASK_EPILOG=$PWD/epilog
        $ff srun sleep 0.5\n{}",
        crashing_step(rank)
    );
    let job = prefix.submit(cluster, &lines);
    let [record] = job.final_records();
    assert_verdict(&record, Cause::SegmentationFault, rank);
    assert_step(&record, &job, 1);
    assert_eq!(record.ranks.iter().map(|row| row.rank).collect::<Vec<_>>(), Vec::from_iter((0..6).map(Some)));
}

fn a_rank_that_clears_its_environment_is_still_seen(cluster: &Cluster, prefix: Prefix) {
    let script = prefix.script("$ff srun env -i /srv/bin/load sleep 1 segv");
    let job = cluster.submit(Submission::slurm(script).on("n2", 1));
    let [record] = job.final_records();
    assert_verdict(&record, Cause::SegmentationFault, 0);
    assert_eq!(record.verdict.origin.function.as_deref(), Some("segv"));
}

/// Its name, and what it runs.
type Case = (&'static str, fn(&Cluster, Prefix));

/// Makes a test of each case for each place of the prefix. The hook is the whole cluster's, so under it
/// all cases run in one test.
macro_rules! wherever_the_prefix_stands {
    ($($case:ident),+ $(,)?) => {
        $(mod $case {
            use super::Prefix;

            #[test]
            fn before_the_launcher() {
                let cluster = shared_cluster!();
                super::$case(&cluster, Prefix::BeforeLauncher);
            }

            #[test]
            fn around_the_script() {
                let cluster = shared_cluster!();
                super::$case(&cluster, Prefix::AroundScript);
            }

            #[test]
            fn nowhere() {
                let cluster = shared_cluster!();
                super::$case(&cluster, Prefix::Nowhere);
            }
        })+

        const CASES: &[Case] = &[$((stringify!($case), $case)),+];
    };
}

wherever_the_prefix_stands!(
    a_crashed_mpirun_is_one_record_and_no_failed_job_if_the_script_goes_on,
    a_silent_probe_counts_only_under_a_prefix_of_its_own,
    a_tolerated_step_with_an_error_message_is_recorded,
    a_tolerated_crash_does_not_hide_the_step_that_ended_the_job,
    a_script_that_fails_by_itself_has_a_record_of_its_own,
    a_task_prolog_and_epilog_are_no_ranks,
    a_rank_that_clears_its_environment_is_still_seen,
);

fn a_users_own_prefix_gives_one_record_and_one_report(cluster: &Cluster, prefix: Prefix) {
    let rank = guilty_rank(0..6);
    let job = prefix.submit(cluster, &format!("ff=firstfault\n{}", crashing_step(rank)));
    let [record] = job.final_records();
    assert_verdict(&record, Cause::SegmentationFault, rank);
    assert_eq!((record.ranks.len(), reports(&job)), (6, 1));
}

/// The hook works through Bash, so this job has a task prolog and no prefix.
fn a_failing_sh_script_has_a_record(cluster: &Cluster, prefix: Prefix) {
    let job = cluster.submit(Submission { shell: "/bin/sh", ..Submission::slurm(prefix.script("exit 7")) });
    let [record] = job.final_records();
    assert_eq!((&record.launch.kind, record.verdict.origin.exit_code), (&LaunchKind::Script, Some(7)));
}

#[test]
fn every_case_holds_under_the_sites_hook() {
    let mut cluster = whole_cluster!();
    turn_task_prolog_on(&mut cluster);
    let more: [Case; 3] = [
        ("own_prefix", a_users_own_prefix_gives_one_record_and_one_report),
        ("sh_script", a_failing_sh_script_has_a_record),
        ("child_job", crate::job_shapes::assert_a_childs_crash_is_its_own),
    ];
    let cluster = &*cluster;
    thread::scope(|scope| {
        for &(name, case) in CASES.iter().chain(&more) {
            let run = move || case(cluster, Prefix::SiteHook);
            thread::Builder::new().name(name.to_owned()).spawn_scoped(scope, run).unwrap();
        }
    });
}

#[test]
fn a_prefix_inside_a_prefix_gives_one_record_and_one_report() {
    let cluster = shared_cluster!();
    a_users_own_prefix_gives_one_record_and_one_report(&cluster, Prefix::AroundScript);
}

#[test]
fn each_mpirun_of_a_script_is_a_launch_under_every_scheduler() {
    let cluster = shared_cluster!();
    let cases = [
        (Batch::Slurm, Launcher::Hydra, Prefix::Nowhere),
        (Batch::Sge, Launcher::OpenMpi4, Prefix::AroundScript),
        (Batch::Lsf, Launcher::OpenMpi4, Prefix::Nowhere),
    ];
    let jobs = cases.map(|(batch, launcher, prefix)| {
        let (mpirun, program) = (launcher.command(), launcher.program());
        let (first, last) = (guilty_rank(0..6), guilty_rank(0..6));
        let lines = format!("{mpirun} {program} segv {first}\n{mpirun} {program} fpe {last}");
        (cluster.submit(Submission::new(batch, prefix.script(&lines))), first, last)
    });
    for (job, first, last) in &jobs {
        let [tolerated, fatal] = job.final_records();
        assert_verdict(&tolerated, Cause::SegmentationFault, *first);
        assert_verdict(&fatal, Cause::ArithmeticError, *last);
        assert_eq!([tolerated.ranks.len(), fatal.ranks.len()], [6, 6]);
        assert_outcome(job, 1, JobOutcome::Failed);
    }
}

#[test]
fn end_on_fault_around_a_script_ends_the_stuck_launch_and_spares_its_retry() {
    let cluster = shared_cluster!();
    // Without -K, srun waits for the other ranks. The retry outlasts the time that a launcher gets to tear down.
    let stuck = crashing_step(guilty_rank(0..6)).replace(" -K", "");
    let script = Prefix::AroundScript.script(&format!("{stuck} || srun load sleep 12\necho retry: $?"));
    let job = cluster.submit(Submission::slurm(script.replace("firstfault", "firstfault --end-on-fault")));
    let [record] = job.final_records();
    assert_step(&record, &job, 0);
    assert!(job.output().contains("retry: 0\n"));
}

/// Runs `steps` healthy steps between two crashes, and gives the agent's memory in KiB after a third of
/// them and after all.
fn sweep(cluster: &Cluster, steps: u32) -> [u64; 2] {
    let crash = "srun -n1 load sleep 1 segv";
    let healthy = |from, to| {
        format!("for ((n = {from}; n < {to}; n++)); do srun -n1 true; ((n % 50)) || touch ran-$n; done")
    };
    let lines = [
        crash.to_owned(),
        healthy(0, steps / 3),
        "load mark warm await go".to_owned(),
        healthy(steps / 3, steps),
        "load mark swept await again".to_owned(),
        crash.to_owned(),
    ];
    let submission = Submission::slurm(Prefix::AroundScript.script(&lines.join("\n"))).on("n3", 1);
    let job = cluster.submit(Submission { wall_seconds: 7200, ..submission });
    let measure = |steps: std::ops::Range<u32>, mark: &str, next: &str| {
        steps.filter(|step| step % 50 == 0).for_each(|step| job.await_file(&format!("ran-{step}")));
        job.await_file(mark);
        let kib = cluster.node("n3").agent_anonymous_kib();
        std::fs::write(job.path(next), "").unwrap();
        kib
    };
    let memory = [measure(0..steps / 3, "warm", "go"), measure(steps / 3..steps, "swept", "again")];

    let [first, last] = job.final_records();
    assert_step(&last, &job, steps + 1);
    for record in [&first, &last] {
        assert_eq!(record.ranks.len(), 1);
    }
    let [first, last] = [first, last].map(|record| serde_json::to_vec(&record).unwrap().len());
    assert!(last < 2 * first && first < 2 * last, "records of {first} and {last} bytes");
    memory
}

#[test]
fn a_sweep_of_healthy_steps_adds_nothing_to_the_records_around_it() {
    let cluster = shared_cluster!();
    sweep(&cluster, 60);
}

#[test]
#[ignore = "slow: tests/run --full"]
fn a_sweep_of_ten_thousand_steps_leaves_the_agents_memory_flat() {
    let cluster = whole_cluster!();
    let [warm, after] = sweep(&cluster, 10_000);
    assert!(after <= warm + 1024, "{warm} KiB, then {after} KiB");
}
