//! A collector on its own, with no cluster, and the real programs that it talks to.

mod browser;
mod launches;
mod postgres;
mod receivers;
mod server;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

pub use browser::Browser;
pub use launches::{Simulated, bare_failure, now_us};
pub use postgres::Postgres;
pub use receivers::{Alertmanager, Mail, Mailbox};
use serde::Serialize;
use serde_json::Value;
pub use server::{Answer, Server, is_installed, request};
use tempfile::TempDir;

use crate::eventually;

pub const NODE_TOKEN: &str = "token-of-the-nodes";
pub const ADMIN_TOKEN: &str = "token-of-the-admins";

/// Writes a token or a password as the programs want it: for its owner alone.
pub fn write_secret(file: &Path, secret: &str) {
    fs::write(file, secret).expect("a secret's file");
    fs::set_permissions(file, fs::Permissions::from_mode(0o600)).expect("its mode");
}

/// The collector's program, running on a free port in a folder of its own.
pub struct Standalone {
    server: Option<Server>,
    program: PathBuf,
    database: String,
    pub url: String,
    pub folder: TempDir,
    /// Variables for its next start.
    pub environment: Vec<(&'static str, String)>,
}

impl Standalone {
    /// `database` is `None` for SQLite. `changes` (YAML) goes on top of the usual settings.
    pub fn start(program: &Path, database: Option<&str>, changes: &str) -> Self {
        let mut collector = Self::plan(program, database, changes);
        collector.restart();
        collector
    }

    /// The same, but not started.
    pub fn plan(program: &Path, database: Option<&str>, changes: &str) -> Self {
        let folder = TempDir::new().expect("a temporary folder");
        for (file, token) in [("node.token", NODE_TOKEN), ("admin.token", ADMIN_TOKEN)] {
            write_secret(&folder.path().join(file), token);
        }
        let database = database.unwrap_or("records.db").to_owned();
        let collector = Self {
            server: None,
            program: program.to_owned(),
            database,
            url: String::new(),
            folder,
            environment: Vec::new(),
        };
        collector.configure(changes);
        collector
    }

    /// Writes the settings. Verdicts settle at once unless `changes` say otherwise.
    pub fn configure(&self, changes: &str) {
        let mut settings = serde_json::json!({
            "cluster": "lab",
            "collector": {
                "listen": "127.0.0.1:0",
                "database": self.database,
                "node_token_file": "node.token",
                "admin_token_file": "admin.token",
            },
            "alerts": { "settle": "0s" },
        });
        let changes: Value = serde_yaml::from_str(changes).expect("YAML");
        for (section, keys) in changes.as_object().into_iter().flatten() {
            for (key, value) in keys.as_object().expect("a section") {
                settings[section][key] = value.clone();
            }
        }
        fs::write(self.file("config.yaml"), settings.to_string()).expect("a settings file");
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// The program with these settings, for a subcommand.
    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        command
            .current_dir(self.folder.path())
            .args(["--config", "config.yaml"])
            .env("NO_PROXY", "127.0.0.1");
        command.envs(self.environment.clone());
        command
    }

    /// Ends it as `kill -9` does.
    pub fn kill(&mut self) {
        self.server = None;
    }

    /// Kills it if it runs, and starts it.
    pub fn restart(&mut self) {
        self.kill();
        let mut command = self.command();
        let server = self.server.insert(Server::start(&mut command));
        let url = |log: String| Some(log.split_once("listening on ")?.1.split_once('\n')?.0.to_owned());
        self.url = server.until("the collector to listen", |server| url(server.log()));
    }

    pub fn server(&self) -> &Server {
        self.server.as_ref().expect("a running collector")
    }

    /// A request with `token`, or with none if that is empty.
    pub fn ask(&self, method: &str, path: &str, token: &str, body: &[u8]) -> Answer {
        let bearer = format!("Bearer {token}");
        let headers = if token.is_empty() { vec![] } else { vec![("Authorization", &*bearer)] };
        request(method, &format!("{}{path}", self.url), &headers, body).expect("an answer")
    }

    /// What the admin gets.
    #[track_caller]
    pub fn get(&self, path: &str) -> Answer {
        self.ask("GET", path, ADMIN_TOKEN, b"").ok()
    }

    /// Posts a record as a node does.
    #[track_caller]
    pub fn post(&self, record: &impl Serialize) {
        self.ask("POST", "/api/v1/records", NODE_TOKEN, &serde_json::to_vec(record).expect("JSON")).ok();
    }

    /// Sends a heartbeat, and gives the launches that the answer says have failed.
    #[track_caller]
    pub fn heartbeat(&self, host: &str, heartbeat: &Value) -> Vec<String> {
        let answer =
            self.ask("PUT", &format!("/api/v1/nodes/{host}"), NODE_TOKEN, heartbeat.to_string().as_bytes());
        serde_json::from_value(answer.ok().json()["failed"].take()).expect("a list of ids")
    }

    /// The ids on the first page of a search.
    #[track_caller]
    pub fn ids(&self, query: &str) -> Vec<String> {
        let records = self.get(&format!("/api/v1/records?{query}")).list("records");
        records.iter().map(|record| record["id"].as_str().expect("an id").to_owned()).collect()
    }

    /// The unresolved incidents of a kind.
    #[track_caller]
    pub fn incidents(&self, kind: &str) -> Vec<Value> {
        self.get(&format!("/api/v1/incidents?kind={kind}")).list("incidents")
    }

    /// Waits until the unresolved incidents of a kind have these counts, in any order.
    #[track_caller]
    pub fn await_incidents(&self, kind: &str, counts: &[u64]) -> Vec<Value> {
        let mut wanted = counts.to_vec();
        wanted.sort_unstable();
        eventually(&format!("incidents of {kind} with the counts {counts:?}"), || {
            let mut incidents = self.incidents(kind);
            incidents.sort_by_key(|incident| incident["count"].as_u64());
            incidents
                .iter()
                .filter_map(|incident| incident["count"].as_u64())
                .eq(wanted.iter().copied())
                .then_some(incidents)
        })
    }
}
