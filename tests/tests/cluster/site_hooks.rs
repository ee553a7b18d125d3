//! The hooks of `deploy/hooks` under the real schedulers: a job that never mentions firstfault runs
//! under it, and runs as ever where firstfault is broken.

use std::process::Command;

use firstfault_record::Cause;
use firstfault_tests::{Batch, Cluster, Launcher, Submission, repository, stdout_of};

use crate::{Whole, assert_blames};

/// Installs the hooks below `/srv/TREE`, with `program` as its firstfault, and gives their folder.
fn install(cluster: &Cluster, tree: &str, program: &str) -> String {
    let hooks = format!("/srv/{tree}/share/firstfault/hooks");
    cluster
        .node("head")
        .run(&format!("mkdir -p {hooks} /srv/{tree}/bin; ln -sf {program} /srv/{tree}/bin/firstfault"));
    stdout_of(
        Command::new("cp").arg("-rT").arg(repository().join("deploy/hooks")).arg(cluster.outside(&hooks)),
    );
    hooks
}

fn assert_prefixed(cluster: &Cluster, submission: impl Fn(String) -> Submission) {
    let launcher = Launcher::OpenMpi4;
    let failing = cluster.submit(submission(format!("{} {} segv 3", launcher.command(), launcher.program())));
    let healthy = cluster.submit(submission("echo \"$(ps -o comm= $PPID) [${BASH_ENV-}]\"".into()));
    let record = failing.record();
    assert_blames(&record, &failing, Cause::SegmentationFault);
    assert_eq!(failing.output().matches("firstfault: job").count(), 1);
    assert_eq!(healthy.wait().output(), "firstfault []\n");
}

fn assert_unharmed(cluster: &Cluster, submission: impl Fn(String) -> Submission) {
    assert_eq!(cluster.submit(submission("echo ran".into())).wait().output(), "ran\n");
}

/// Sets Slurm up as the admin's guide says.
pub fn turn_task_prolog_on(cluster: &mut Whole) {
    // Slurm's settings are written afresh when the test lets go of the cluster.
    cluster.slurm_changed = true;
    let hooks = install(cluster, "slurm-site", "/srv/bin/firstfault");
    cluster.node("head").run(&format!(
        "echo TaskProlog={hooks}/slurm-task-prolog >>/srv/state/slurm/slurm.conf; scontrol reconfigure"
    ));
    for node in cluster.compute() {
        let reloaded = || node.shell("root", "scontrol show slurmd").output().unwrap().status.success();
        firstfault_tests::eventually("slurmd to answer", || reloaded().then_some(()));
    }
}

#[test]
fn slurm_runs_every_batch_script_under_the_prefix() {
    let mut cluster = whole_cluster!();
    turn_task_prolog_on(&mut cluster);
    assert_prefixed(&cluster, Submission::slurm);
    install(&cluster, "slurm-site", "/bin/false");
    assert_unharmed(&cluster, Submission::slurm);
    assert_eq!(cluster.node("head").run("sinfo --noheader --states=drain,down --format=%N").trim(), "");
}

#[test]
fn grid_engine_runs_every_batch_script_under_the_prefix() {
    let cluster = shared_cluster!();
    let hooks = install(&cluster, "sge-site", "/srv/bin/firstfault");
    cluster.node("head").run(&format!("sed -i s,/usr/share/firstfault/hooks,{hooks}, {hooks}/sge_request"));
    // qsub reads the file of -@ as it reads the site's sge_request, but for this job alone.
    let submission = |script| Submission::new(Batch::Sge, script).options(&format!("-@ {hooks}/sge_request"));
    assert_prefixed(&cluster, submission);
    install(&cluster, "sge-site", "/missing");
    assert_unharmed(&cluster, submission);
}
