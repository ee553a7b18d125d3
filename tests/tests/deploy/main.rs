//! The packages and what `deploy/` holds, each handed to its real tool.
//!
//! Each test is a script in `checks/`, run on a throw-away overlay of this machine's system folders.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use firstfault_tests::{Page, binaries, cannot_run, repository, stdout_of};

/// Holds the packages of version 1 and, to upgrade to, of version 2.
static PACKAGES: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("packages");
    for formats in [&["1", "deb", "rpm", "tar"][..], &["2", "deb", "rpm"]] {
        let mut package = Command::new(repository().join("deploy/package"));
        stdout_of(
            package
                .arg("--binaries")
                .arg(binaries())
                .arg("--out")
                .arg(&folder)
                .arg("--version")
                .args(formats),
        );
    }
    folder
});

fn check(script: &str, arguments: &[&str]) {
    if !std::fs::metadata("/proc/self").is_ok_and(|process| process.uid() == 0) {
        return cannot_run("installing packages needs root");
    }
    let here = repository().join("tests/tests/deploy");
    let mut overlay = Command::new("unshare");
    overlay
        .args(["--mount", "--net", "bash"])
        .arg(here.join("overlay.sh"))
        .arg(here.join("checks").join(script));
    stdout_of(overlay.args(arguments).env("PACKAGES", &*PACKAGES).env("DEPLOY", repository().join("deploy")));
}

#[test]
fn the_deb_keeps_settings_and_data_through_upgrade_and_removal() {
    check("lifecycle.sh", &["deb"]);
}

#[test]
fn the_rpm_keeps_settings_and_data_through_upgrade_and_removal() {
    check("lifecycle.sh", &["rpm"]);
}

#[test]
fn the_units_man_pages_and_completions_pass_their_tools() {
    check("contents.sh", &[]);
}

#[test]
fn the_tarball_runs_from_a_home_directory_through_its_modulefile() {
    check("tarball.sh", &[]);
}

#[test]
fn the_playbook_installs_a_collector_and_changes_nothing_the_second_time() {
    check("ansible.sh", &[]);
}

#[test]
fn the_lsf_hook_prefixes_a_job_script_and_keeps_its_options_arguments_and_exit_code() {
    check("lsf.sh", &[]);
}

#[test]
fn the_admins_guide_sets_up_a_cluster_over_tls_as_printed() {
    let commands = ["docs/admin-guide.md", "docs/api.md"].map(|path| Page::read(path).commands().concat());
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, commands.concat().replace("\\\n", "")).unwrap();
    check("manual.sh", &[file.path().to_str().unwrap()]);
}
