//! One node of the cluster: running commands there, its agent, and breaking it.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::machine::text_of;
use crate::{Cluster, eventually, stdout_of};

/// A node. It has its own name, mounts, cgroups and network, but shares the machine's kernel.
pub struct Node<'a> {
    pub(crate) cluster: &'a Cluster,
    pub name: String,
}

/// A node outside Slurm and Grid Engine. It is switched off when dropped.
pub struct Spare<'a>(pub(crate) Node<'a>);

impl<'a> std::ops::Deref for Spare<'a> {
    type Target = Node<'a>;

    fn deref(&self) -> &Node<'a> {
        &self.0
    }
}

impl Drop for Spare<'_> {
    fn drop(&mut self) {
        let _ = self.cluster.lab().args(["crash", &self.name]).output();
    }
}

impl Node<'_> {
    pub const SOCKET: &'static str = "/run/firstfault/agent.sock";
    pub const STATE_DIR: &'static str = "/var/local/firstfault";

    /// A shell script to run here as `root`, `alice` or `bob`.
    pub fn shell(&self, user: &str, script: &str) -> Command {
        let mut command = self.cluster.lab();
        command.arg("exec");
        if user != "root" {
            command.args(["--user", user]);
        }
        command.args([&self.name, "bash", "-c", script]);
        command
    }

    /// Runs a script as root. It must succeed.
    #[track_caller]
    pub fn run(&self, script: &str) -> String {
        self.run_as("root", script)
    }

    #[track_caller]
    pub fn run_as(&self, user: &str, script: &str) -> String {
        stdout_of(&mut self.shell(user, script))
    }

    /// Where this node's `/var/local` is on the machine.
    pub fn disk(&self) -> PathBuf {
        self.cluster.dir.join("state/disk").join(&self.name)
    }

    /// Writes `/etc/firstfault/config.yaml`: the usual settings, with those of `changes` (YAML) on top.
    /// A daemon reads them when it next starts.
    pub fn configure(&self, changes: &str) {
        let collector = &self.cluster.collector;
        let usual = format!(
            "cluster: lab
agent: {{socket: {}, state_dir: {}, heartbeat_interval: 2s}}
endpoint: {{url: '{}', token_file: /etc/firstfault/node.token}}
prefix: {{wait: 15s}} # the default is for a release build on a machine that runs one node
collector:
  listen: 127.0.0.1:{}
  database: /var/local/records.db
  node_token_file: /etc/firstfault/node.token
  admin_token_file: /etc/firstfault/admin.token
",
            Self::SOCKET,
            Self::STATE_DIR,
            collector.url("/api/v1/records"),
            collector.port
        );
        let mut settings = serde_yaml::from_str(&usual).expect("the usual settings are YAML");
        overlay(&mut settings, serde_yaml::from_str(changes).expect("the changes are YAML"));
        let etc = self.disk().join("etc");
        let write = |name: &str, text: &str, mode| {
            fs::write(etc.join(name), text).expect("a settings file");
            fs::set_permissions(etc.join(name), fs::Permissions::from_mode(mode)).expect("its mode");
        };
        write("config.yaml", &serde_yaml::to_string(&settings).expect("YAML"), 0o644);
        write("node.token", &collector.node_token, 0o600);
        write("admin.token", &collector.admin_token, 0o600);
    }

    /// Starts the agent and waits until it listens.
    pub fn start_agent(&self) {
        self.start_agent_from("/srv/bin");
    }

    /// The same with the program in another of the node's folders.
    pub fn start_agent_from(&self, folder: &str) {
        self.start_daemon_from(folder, "agent");
        let sockets = format!("/proc/{}/net/unix", self.agent_pid());
        let descriptors = format!("/proc/{}/fd", self.agent_pid());
        // A killed agent leaves its socket file behind, so the file's presence proves nothing.
        eventually(&format!("the agent of {} to listen", self.name), || {
            let Ok(open) = fs::read_dir(&descriptors) else {
                panic!("the agent ended:\n{}", self.agent_log())
            };
            let open: Vec<_> = open.filter_map(|entry| fs::read_link(entry.ok()?.path()).ok()).collect();
            let table = text_of(Path::new(&sockets));
            let mut inodes = table.lines().filter(|row| row.contains("/run/firstfault/"));
            let is_open = |inode| open.contains(&PathBuf::from(format!("socket:[{inode}]")));
            inodes.any(|row| row.split_whitespace().nth(6).is_some_and(is_open)).then_some(())
        });
    }

    /// Sends the agent a signal, such as `TERM` or `KILL`, and waits for it to end.
    pub fn stop_agent(&self, signal: &str) {
        self.stop_daemon("agent", signal);
    }

    pub fn agent_pid(&self) -> u32 {
        self.daemon_pid("agent")
    }

    pub fn agent_is_running(&self) -> bool {
        is_running(self.agent_pid())
    }

    /// The agent's heap and stacks.
    pub fn agent_anonymous_kib(&self) -> u64 {
        let status = text_of(Path::new(&format!("/proc/{}/status", self.agent_pid())));
        let kib = status.lines().find_map(|line| line.strip_prefix("RssAnon:")?.split_whitespace().next());
        kib.expect("a running agent").parse().expect("a number")
    }

    pub fn agent_log(&self) -> String {
        text_of(&self.cluster.outside(&self.daemon_file("agent", "log")))
    }

    /// Starts the `agent` or the `collector`.
    pub fn start_daemon(&self, daemon: &str) {
        self.start_daemon_from("/srv/bin", daemon);
    }

    /// Daemons use the machine's network: the process connector answers in no other.
    fn start_daemon_from(&self, folder: &str, daemon: &str) {
        let (log, pid) = (self.daemon_file(daemon, "log"), self.daemon_file(daemon, "pid"));
        // Where the kernel groups each session's processes, the agent's priority would count only within its own.
        let priority = if daemon == "agent" { "echo -10 2>/dev/null >/proc/self/autogroup;" } else { "" };
        let start = format!("{priority} exec env --default-signal {folder}/firstfault-{daemon}");
        let script = format!("setsid bash -c '{start}' >>{log} 2>&1 & echo $! >{pid}");
        stdout_of(self.cluster.lab().args(["exec", "--host-net", &self.name, "bash", "-c", &script]));
    }

    pub(crate) fn stop_daemon(&self, daemon: &str, signal: &str) {
        let pid = self.daemon_pid(daemon);
        self.run(&format!("kill -s {signal} {pid}"));
        eventually(&format!("the {daemon} to end"), || (!is_running(pid)).then_some(()));
    }

    pub fn daemon_pid(&self, daemon: &str) -> u32 {
        text_of(&self.cluster.outside(&self.daemon_file(daemon, "pid")))
            .trim()
            .parse()
            .expect("it was started")
    }

    fn daemon_file(&self, daemon: &str, extension: &str) -> String {
        format!("/srv/state/log/{daemon}-{}.{extension}", self.name)
    }

    /// Empties `/dev/shm` and gives it a size such as `4480K`; `None` is the usual one.
    pub fn set_shm(&self, size: Option<&str>) {
        stdout_of(self.cluster.lab().args(["shm", &self.name, size.unwrap_or("256M")]));
    }

    /// Gives the node a memory such as `512M`; `None` is the usual one.
    pub fn set_memory(&self, size: Option<&str>) {
        stdout_of(self.cluster.lab().args(["memory", &self.name, size.unwrap_or("4G")]));
    }

    /// Ends everything on the node at once. Its peers see their connections close.
    pub fn crash(&self) {
        stdout_of(self.cluster.lab().args(["crash", &self.name]));
    }

    /// As `crash`, but its peers see nothing.
    pub fn crash_silently(&self) {
        stdout_of(self.cluster.lab().args(["crash", "--silent", &self.name]));
    }

    /// Brings a crashed node back, with its agent.
    pub fn boot(&self) {
        stdout_of(self.cluster.lab().args(["boot", &self.name]));
        self.start_agent();
    }
}

/// A zombie has no executable.
fn is_running(pid: u32) -> bool {
    fs::read_link(format!("/proc/{pid}/exe")).is_ok()
}

fn overlay(settings: &mut serde_yaml::Value, changes: serde_yaml::Value) {
    match changes {
        serde_yaml::Value::Null => {}
        serde_yaml::Value::Mapping(changes) if !settings.is_null() => {
            changes.into_iter().for_each(|(key, change)| overlay(&mut settings[key], change));
        }
        value => *settings = value,
    }
}
