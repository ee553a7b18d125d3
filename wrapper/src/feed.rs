//! `firstfault feed`: the collector's incidents and alerts in an admin's terminal.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use firstfault_config::{Settings, Token};
use firstfault_diagnosis::escape::terminal;
use firstfault_diagnosis::units;
use firstfault_node::http;
use jiff::tz::TimeZone;
use reqwest::{Client, Response};
use serde::Deserialize;
use serde_json::Value;

use crate::{lookup, messages};

/// The collector sends a sign of life every 15 s.
const QUIET_LIMIT: Duration = Duration::from_secs(45);
const RECONNECT: Duration = Duration::from_secs(2);
const MAX_LINE_BYTES: usize = 1 << 20;

#[derive(Debug, clap::Args)]
pub struct Arguments {
    /// Print the last ten alerts, and then each new one as it comes
    #[arg(long, short)]
    follow: bool,
    /// Print one JSON object on each line
    #[arg(long)]
    json: bool,
    /// The collector, as http://HOST:PORT [default: from endpoint.url, else from collector.listen]
    #[arg(long)]
    url: Option<String>,
    /// Holds the admin token [default: the collector's own file]
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
}

/// What an incident and an alert have in common.
#[derive(Deserialize)]
struct Entry {
    kind: String,
    #[serde(alias = "last_us")]
    at_us: i64,
    title: String,
    count: u64,
    users: Vec<String>,
    state: Option<String>,
    drain_command: Option<String>,
}

#[derive(Deserialize)]
struct IncidentPage {
    incidents: Vec<Value>,
    next: Option<String>,
}

struct Feed {
    client: Client,
    url: String,
    token: Token,
    json: bool,
}

pub fn run(arguments: Arguments, config: Option<&Path>) -> Result<ExitCode> {
    let settings = Settings::load(config)?;
    let url = arguments.url.unwrap_or_else(|| lookup::collector_url(&settings));
    settings.endpoint.check_cleartext(&url)?;
    let token_file = arguments.token_file.unwrap_or_else(|| settings.collector.admin_token_path());
    let client = http::client([&url], settings.endpoint.ca_file.as_deref())?;
    let feed = Feed {
        client: client.connect_timeout(QUIET_LIMIT / 4).read_timeout(QUIET_LIMIT).build()?,
        url: url.trim_end_matches('/').trim_end_matches("/api/v1/records").to_owned(),
        token: Token::read(&token_file).context("the feed needs the admin token")?,
        json: arguments.json,
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime
        .block_on(async { if arguments.follow { feed.follow().await } else { feed.incidents().await } })?;
    Ok(ExitCode::SUCCESS)
}

impl Feed {
    async fn get(&self, path: &str, last_event: Option<&str>) -> Result<Response> {
        let mut request =
            self.client.get(format!("{}/api/v1/{path}", self.url)).bearer_auth(self.token.reveal());
        if let Some(id) = last_event {
            request = request.header("Last-Event-ID", id);
        }
        let answer =
            request.send().await.with_context(|| format!("cannot reach the collector at {}", self.url))?;
        match answer.status().as_u16() {
            200 => Ok(answer),
            401 | 403 => bail!("the collector wants its admin token: name that file with --token-file"),
            _ => bail!("the collector at {} answered {}", self.url, answer.status()),
        }
    }

    /// Prints the unresolved incidents, those of nodes first.
    async fn incidents(&self) -> Result<()> {
        let mut any = false;
        for kind in ["suspect_node", "silent_agent", "failures"] {
            let page: IncidentPage =
                self.get(&format!("incidents?kind={kind}&limit=500"), None).await?.json().await?;
            page.incidents.iter().try_for_each(|incident| self.print(incident))?;
            any |= !page.incidents.is_empty();
            if page.next.is_some() {
                messages::say(&format!("older incidents are at {}/", self.url));
            }
        }
        if !any && !self.json {
            println!("No incident is open.");
        }
        Ok(())
    }

    /// Only the first connection must succeed. Later ones resume where the last one stopped.
    async fn follow(&self) -> Result<()> {
        let mut stream = self.get("events?last=10", None).await?;
        let mut last_event = None;
        loop {
            self.print_events(stream, &mut last_event).await?;
            messages::say("lost the collector; trying again");
            stream = loop {
                tokio::time::sleep(RECONNECT).await;
                if let Ok(stream) = self.get("events", last_event.as_deref()).await {
                    break stream;
                }
            };
        }
    }

    /// Prints the alerts among server-sent events until the stream ends.
    async fn print_events(&self, mut stream: Response, last_event: &mut Option<String>) -> Result<()> {
        let mut unread = Vec::new();
        while let Ok(Some(chunk)) = stream.chunk().await {
            unread.extend_from_slice(&chunk);
            while let Some(end) = unread.windows(2).position(|pair| pair == b"\n\n") {
                let event = String::from_utf8_lossy(&unread[..end]).into_owned();
                unread.drain(..end + 2);
                let field =
                    |name: &str| event.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
                if let (Some("alert"), Some(data)) = (field("event:"), field("data:")) {
                    self.print(&serde_json::from_str(data)?)?;
                }
                *last_event = field("id:").map(str::to_owned).or(last_event.take());
            }
            anyhow::ensure!(unread.len() < MAX_LINE_BYTES, "{} does not send firstfault's events", self.url);
        }
        Ok(())
    }

    fn print(&self, object: &Value) -> Result<()> {
        let text = if self.json { object.to_string() } else { Entry::deserialize(object)?.text() };
        Ok(writeln!(io::stdout(), "{text}")?)
    }
}

impl Entry {
    fn text(&self) -> String {
        let mut title = self.title.clone();
        match self.kind.as_str() {
            "failures" => {
                title += &format!(" ({} of {})", units::count(self.count, "failure"), self.users.join(", "))
            }
            "failure" if self.count > 1 => title += &format!(" [{} alike]", self.count),
            _ => {}
        }
        if self.state.as_deref() == Some("acknowledged") {
            title += " [acknowledged]";
        }
        let time = units::date_time(self.at_us, &TimeZone::system());
        let line = format!("{time}  {:12}  {}", terminal(&self.kind.replace('_', " ")), terminal(&title));
        match &self.drain_command {
            Some(command) => format!("{line}\n    to drain it: {}", terminal(command)),
            None => line,
        }
    }
}
