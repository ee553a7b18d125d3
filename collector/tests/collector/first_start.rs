//! A fresh host: `init`, and a restore by root before the collector has ever run.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use firstfault_tests::standalone::{Server, Standalone, bare_failure, is_installed};
use firstfault_tests::{cannot_run, stdout_of};

use crate::program;

#[test]
fn init_makes_all_that_a_cluster_needs_for_tls_and_replaces_nothing() {
    if !is_installed("curl") {
        return;
    }
    let site = Standalone::plan(program(), None, "");
    ["node.token", "admin.token"].iter().for_each(|token| fs::remove_file(site.file(token)).unwrap());
    fs::write(site.file("config.yaml"), include_str!("../../../config/config.yaml")).unwrap();
    assert!(
        stdout_of(site.command().args(["init", "head.lab.test"]))
            .contains("sign in at https://head.lab.test:7463/")
    );
    let files = ["config.yaml", "ca.pem", "collector.pem", "collector.key", "node.token", "admin.token"];
    let is_public = |name| fs::metadata(site.file(name)).unwrap().permissions().mode() & 0o007 != 0;
    assert_eq!(files.map(is_public), [true, true, true, false, false, false]);
    let contents = || files.map(|name| fs::read_to_string(site.file(name)).unwrap());
    let before = contents();
    stdout_of(site.command().args(["init", "other.lab.test"]));
    assert_eq!(contents(), before);
    // A new certificate is for the name in the settings.
    files[1..4].iter().for_each(|name| fs::remove_file(site.file(name)).unwrap());
    stdout_of(site.command().arg("init"));
    stdout_of(site.command().arg("check"));

    let on_loopback = before[0].replace("0.0.0.0:7463", "127.0.0.1:0") + "  database: records.db\n";
    fs::write(site.file("config.yaml"), on_loopback).unwrap();
    let mut server = Server::start(&mut site.command());
    let port = server.until("it to listen", |server| {
        Some(server.log().split_once("https://127.0.0.1:")?.1.split_once('\n')?.0.to_owned())
    });
    let ask = |host: &str| {
        let mut curl = Command::new("curl");
        curl.args([
            "--silent",
            "--noproxy",
            "*",
            "--resolve",
            &format!("{host}:{port}:127.0.0.1"),
            "--cacert",
        ])
        .arg(site.file("ca.pem"));
        curl.args(["--oauth2-bearer", before[5].trim(), &format!("https://{host}:{port}/api/v1/nodes")])
            .output()
            .unwrap()
            .stdout
    };
    assert_eq!([ask("head.lab.test"), ask("other.lab.test")], [&br#"{"nodes":[]}"#[..], b""]);
}

#[test]
fn init_leaves_a_sites_own_settings_and_tokens_and_prints_what_to_add() {
    let site = Standalone::plan(program(), None, "");
    let contents = || ["config.yaml", "node.token"].map(|name| fs::read_to_string(site.file(name)).unwrap());
    let before = contents();
    let said = stdout_of(site.command().args(["init", "10.1.2.3"]));
    assert!(
        said.contains("Merge these") && said.contains("certificate_file") && contents() == before,
        "{said}"
    );
    let slip = site.command().args(["init", "https://head:7463"]).output().unwrap();
    assert!(String::from_utf8_lossy(&slip.stderr).contains("without a scheme or a port"));
}

/// The state folder is as the package makes it, with `daemon` for the collector's account.
const RESTORE: &str = r#"set -e
mount -t tmpfs -o mode=755 lib /var/lib
install "$1" /var/lib/collector
install -d -m 1775 -g daemon /var/lib/firstfault
install -d -o daemon /var/lib/home
echo "$2" | /var/lib/collector import -
own() { HOME=/var/lib/home setpriv --reuid daemon --regid daemon --clear-groups /var/lib/collector "$@"; }
own export --records-only
chown root /var/lib/firstfault/records.db
chmod 755 /var/lib/firstfault
own export 2>&1 || find /var/lib/home -type f"#;

#[test]
fn what_root_imports_belongs_to_the_collector_and_a_closed_database_is_never_passed_over() {
    if !nix::unistd::geteuid().is_root() {
        return cannot_run("it needs root");
    }
    let mut shell = Command::new("unshare");
    shell
        .args(["--mount", "sh", "-c", RESTORE, "sh"])
        .arg(program())
        .arg(bare_failure("1", "alice", "n1").to_string());
    let said = stdout_of(shell.env("FIRSTFAULT_CONFIG", "/dev/null").env_remove("XDG_STATE_HOME"));
    let lines: Vec<&str> = said.lines().collect();
    assert!(lines.len() == 3 && lines[1].contains("alice"), "{said}");
    assert!(lines[2].contains("run `chown daemon /var/lib/firstfault/records.db`"), "{said}");
}
