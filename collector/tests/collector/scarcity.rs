//! Too little memory and too little disk, in a real cgroup and on a real filesystem.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use firstfault_tests::standalone::{NODE_TOKEN, Simulated, Standalone, bare_failure};
use firstfault_tests::{cannot_run, eventually, stdout_of};
use serde_json::Value;
use tempfile::TempDir;

use crate::{Store, program};

/// A program that runs `script` in a mount namespace of its own, and then becomes the collector.
fn collector_after(script: &str) -> Option<(TempDir, PathBuf)> {
    if !nix::unistd::geteuid().is_root() {
        cannot_run("it needs root");
        return None;
    }
    let folder = TempDir::new().unwrap();
    let (text, wrapper) = (folder.path().join("text"), folder.path().join("collector"));
    let run = format!("set -e; {script}; exec {} \"$@\"", program().display());
    fs::write(&text, format!("#!/bin/sh\nexec unshare --mount sh -c '{run}' sh \"$@\"\n")).unwrap();
    // A file that this process had open for writing could be busy in another thread's fork.
    stdout_of(Command::new("install").args([&text, &wrapper]));
    Some((folder, wrapper))
}

/// A memory cgroup below this process's own, which is removed at the end.
struct Cgroup(PathBuf);

impl Cgroup {
    fn new(name: &str, bytes: u64) -> Option<Self> {
        let own = fs::read_to_string("/proc/self/cgroup").unwrap();
        let versions = [
            (":memory:/", "/sys/fs/cgroup/memory", "memory.limit_in_bytes"),
            ("0::/", "/sys/fs/cgroup", "memory.max"),
        ];
        let made = versions.into_iter().find_map(|(mark, root, limit)| {
            let path = Path::new(root).join(own.lines().find_map(|line| line.split_once(mark))?.1);
            let cgroup = Self(path.join(format!("firstfault-{name}-{}", std::process::id())));
            fs::create_dir(&cgroup.0).ok()?;
            let file = Some(cgroup.0.join(limit)).filter(|file| file.exists())?;
            fs::write(file, bytes.to_string()).ok().map(|()| cgroup)
        });
        if made.is_none() {
            cannot_run("no memory cgroup can be made");
        }
        made
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        let _ = fs::remove_dir(&self.0);
    }
}

fn ranks_in(export: &str) -> usize {
    let lines = export.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let observers =
        lines.flat_map(|mut line| serde_json::from_value::<Vec<Value>>(line["observers"].take()).unwrap());
    observers.filter_map(|observer| observer["ranks"].as_array().map(Vec::len)).sum()
}

fn a_launch_too_large_for_memory_is_cut_down_and_stays_whole_in_a_backup(nodes: u32) {
    let Some(cgroup) = Cgroup::new(&format!("{nodes}"), 80 << 20) else { return };
    let Some((_folder, wrapper)) = collector_after(&format!("echo $$ >{}/cgroup.procs", cgroup.0.display()))
    else {
        return;
    };
    let (mut collector, launch) = (Standalone::start(&wrapper, None, ""), Simulated::new("big", nodes, 128));
    launch.reports().for_each(|report| collector.post(&report));
    collector.restart();
    collector.post(&bare_failure("small", "bob", "n1"));
    eventually("both to be listed", || (collector.ids("").len() == 2).then_some(()));
    let record = collector.get("/api/v1/records/big").json();
    let verdict = &record["verdict"];
    assert_eq!(
        (&verdict["cause"], &verdict["origin"]["rank"]),
        (&"out_of_memory".into(), &launch.victim().into())
    );
    assert!(record["complete"] == true && verdict["gaps"].to_string().contains("too large"), "{verdict}");

    let export = stdout_of(collector.command().args(["export", "--records-only"]));
    assert_eq!(ranks_in(&export), nodes as usize * 128);
    let roomy = Store::Sqlite.collector("");
    fs::write(roomy.file("backup"), export).unwrap();
    assert!(stdout_of(roomy.command().args(["import", "backup"])).starts_with("Imported 2 records"));
    assert_eq!(roomy.get("/api/v1/records/big").list("ranks").len(), nodes as usize * 128);
}

#[test]
fn a_launch_just_over_the_collectors_share_of_memory() {
    a_launch_too_large_for_memory_is_cut_down_and_stays_whole_in_a_backup(66);
}

#[test]
#[ignore = "slow: it posts more than the collector's whole memory"]
fn a_launch_larger_than_the_collectors_whole_memory() {
    a_launch_too_large_for_memory_is_cut_down_and_stays_whole_in_a_backup(800);
}

#[test]
fn health_fails_while_the_disk_is_full_and_returns_without_a_post() {
    let Some((_folder, wrapper)) = collector_after("mkdir -p db; mount -t tmpfs -o size=8m db db") else {
        return;
    };
    let collector = Standalone::start(&wrapper, Some("db/records.db"), "");
    let health = || collector.ask("GET", "/healthz", "", b"").status;
    assert_eq!(health(), 200);
    let ballast = format!("/proc/{}/cwd/db/ballast", collector.server().pid());
    assert!(fs::write(&ballast, vec![1; 8 << 20]).is_err());
    let post = |id: u32| {
        collector.ask(
            "POST",
            "/api/v1/records",
            NODE_TOKEN,
            bare_failure(&id.to_string(), "alice", "n1").to_string().as_bytes(),
        )
    };
    assert!((0..100).any(|id| post(id).status == 503));
    assert_eq!(health(), 503);
    assert!(collector.get("/metrics").text.contains("firstfault_store_up 0"));
    fs::remove_file(ballast).unwrap();
    eventually("health to return", || (health() == 200).then_some(()));
    post(100).ok();
}
