//! A collector and an agent on this machine, with default settings but for their addresses.

use std::fs::{self, File};
use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use firstfault_record::{ObserverKind, Record};
use firstfault_tests::{binaries, eventually, free_port, repository, stdout_of};
use nix::sys::signal::{Signal, kill};
use nix::time::{clock_getcpuclockid, clock_gettime};
use nix::unistd::Pid;
use tempfile::TempDir;

pub struct Site {
    collector: Option<Daemon>,
    dir: TempDir,
}

impl Site {
    pub fn start() -> Self {
        let dir = tempfile::tempdir_in("/var/tmp").expect("a scratch folder");
        let mut site = Self { collector: None, dir };
        let (dir, address) = (site.dir.path().display(), free_address());
        let settings = format!(
            "prefix: {{record_dir: {dir}/records}}
agent: {{socket: {dir}/agent.sock, state_dir: {dir}/state}}
endpoint: {{url: 'http://{address}/api/v1/records', token_file: {dir}/node.token}}
collector:
  listen: {address}
  database: {dir}/records.db
  node_token_file: {dir}/node.token
  admin_token_file: {dir}/admin.token
"
        );
        let token = || std::iter::repeat_with(fastrand::alphanumeric).take(40).collect();
        for (name, text) in [("config.yaml", settings), ("node.token", token()), ("admin.token", token())] {
            firstfault_tests::standalone::write_secret(&site.path(name), &text);
        }
        site.collector = Some(site.daemon(&mut site.command(binaries().join("firstfault-collector"))));
        eventually("the collector to listen", || TcpStream::connect(address).ok());
        site
    }

    pub fn agent(&self) -> Daemon {
        let agent = self.daemon(&mut self.command(binaries().join("firstfault-agent")));
        eventually("the agent to listen", || UnixStream::connect(self.path("agent.sock")).ok());
        agent
    }

    pub fn daemon(&self, command: &mut Command) -> Daemon {
        let log = || File::options().create(true).append(true).open(self.path("log")).expect("a log file");
        Daemon(command.stdin(Stdio::null()).stdout(log()).stderr(log()).spawn().expect("the daemon starts"))
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    /// A command in the site's folder, with `firstfault` first on its path.
    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.current_dir(self.dir.path()).env("FIRSTFAULT_CONFIG", self.path("config.yaml"));
        command.env("PATH", format!("{}:/usr/bin:/bin", binaries().display()));
        command
    }

    pub fn firstfault(&self) -> Command {
        self.command(binaries().join("firstfault"))
    }

    /// Builds `tests/programs/NAME.c` as `./NAME`.
    pub fn compile(&self, compiler: &str, name: &str) {
        let source = repository().join(format!("tests/programs/{name}.c"));
        stdout_of(self.command(compiler).args(["-O2", "-o", name]).arg(source));
    }

    /// An agent that missed the job would be cheap indeed. The launch needs `--record record.json`.
    pub fn assert_agent_saw(&self, ranks: usize) {
        let text = fs::read(self.path("record.json")).expect("the launch's record");
        let record: Record = serde_json::from_slice(&text).expect("a record");
        let agents = record.observers.iter().filter(|observer| observer.kind == ObserverKind::Agent);
        assert_eq!(agents.map(|agent| agent.ranks.len()).sum::<usize>(), ranks, "ranks that the agent saw");
    }
}

pub fn free_address() -> SocketAddr {
    (Ipv4Addr::LOCALHOST, free_port()).into()
}

/// A process that is ended when this is dropped.
pub struct Daemon(pub Child);

impl Daemon {
    fn pid(&self) -> Pid {
        Pid::from_raw(self.0.id() as i32)
    }

    /// The scheduler's own count, for all threads that the process has ever had.
    pub fn cpu_seconds(&self) -> f64 {
        let time = clock_getcpuclockid(self.pid()).and_then(clock_gettime).expect("the process's CPU clock");
        std::time::Duration::from(time).as_secs_f64()
    }

    pub fn resident_bytes(&self) -> f64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.pid())).unwrap_or_default();
        let kib = status
            .lines()
            .find_map(|line| line.strip_prefix("VmRSS:")?.split_whitespace().next()?.parse().ok());
        kib.map(|kib: f64| kib * 1024.0).expect("the process is still running")
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        if let Ok(None) = self.0.try_wait() {
            let _ = kill(self.pid(), Signal::SIGTERM);
            let _ = self.0.wait();
        }
    }
}
