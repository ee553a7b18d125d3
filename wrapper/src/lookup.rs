//! Finds records for `show` and `list`: at the collector, on this node and in the user's home.
//!
//! The collector is asked through the agent, which knows the caller and gives that user's records
//! alone, or directly by whoever can read the admin token.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::mpsc;
use std::time::Duration;
use std::{fs, io, thread};

use anyhow::{Context, Result, anyhow, ensure};
use clap::Args;
use firstfault_config::{Settings, Token, period};
use firstfault_node::collector_query;
use firstfault_node::endpoint::Endpoint;
use firstfault_node::folder::{self, Folder};
use firstfault_node::query::{self, Answer, Filter, Question};
use firstfault_record::{Cause, Record, StacksAnswer};
use nix::unistd::{User, geteuid};
use tokio::runtime::Runtime;

use crate::{client, messages};

/// The exit code for a question that could not be answered, which is not "there was no failure".
pub const COULD_NOT_FIND_OUT: u8 = 3;
/// A home directory that hangs must not hide what the collector has.
const HOME_WAIT: Duration = Duration::from_secs(5);

/// The options that `show` and `list` share.
#[derive(Debug, Args)]
pub struct Scope {
    /// Only this user's failures; others' need the admin token
    #[arg(long)]
    user: Option<String>,

    /// Only failures since then: a time, a date, today, yesterday, or an age such as 24h
    #[arg(long, value_name = "TIME")]
    since: Option<String>,

    /// Only failures until then; a date includes its day
    #[arg(long, value_name = "TIME")]
    until: Option<String>,

    /// Holds the admin token, which opens all users' records [default: the collector's, if you can read it]
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
}

pub struct Lookup {
    settings: Settings,
    admin: Option<(Endpoint, Runtime)>,
    /// The conditions of the scope.
    pub filter: Filter,
}

#[derive(Default)]
pub struct Found {
    /// Digests of failed launches, the latest fault first.
    pub records: Vec<Record>,
    /// Why the collector could not be asked.
    pub unasked: Option<String>,
    /// The ids of those that came from the collector complete.
    settled: HashSet<String>,
}

/// Turns an error into its message and the exit code that says so.
pub fn exit_code(outcome: Result<ExitCode>) -> ExitCode {
    outcome.unwrap_or_else(|error| {
        messages::say(&format!("{error:#}"));
        ExitCode::from(COULD_NOT_FIND_OUT)
    })
}

/// The collector's URL for records, on a node or on the collector's own machine.
pub fn collector_url(settings: &Settings) -> String {
    settings.endpoint.url.clone().unwrap_or_else(|| settings.collector.url() + "/api/v1/records")
}

impl Lookup {
    pub fn new(settings: Settings, scope: Scope) -> Result<Self> {
        let [since, until] = [scope.since, scope.until].map(Option::unwrap_or_default);
        let (since_us, until_us) =
            period::between(&since, &until, &jiff::Zoned::now()).map_err(|why| anyhow!("--{why}"))?;
        let usual =
            || Some(settings.collector.admin_token_path()).filter(|file| fs::File::open(file).is_ok());
        let admin = scope.token_file.or_else(usual).map(|file| as_admin(&settings, file)).transpose()?;
        let own_name = || User::from_uid(geteuid()).ok().flatten().map(|user| user.name);
        ensure!(
            admin.is_some() || scope.user.is_none() || scope.user == own_name(),
            "other users' records need the admin token: name its file with --token-file"
        );
        let filter = Filter {
            user: scope.user,
            cluster: settings.cluster.clone(),
            since_us,
            until_us,
            ..Filter::default()
        };
        Ok(Self { settings, admin, filter })
    }

    pub fn is_admin(&self) -> bool {
        self.admin.is_some()
    }

    /// The failures that `filter` wants: all, or at least the latest `enough`.
    pub fn list(&self, filter: &Filter, enough: usize) -> Found {
        let (mut found, mut local, mut cursor) = (Found::default(), Vec::new(), None);
        loop {
            let limit = enough - found.records.len();
            let answer = self.ask(&Question::List { filter: filter.clone(), cursor, limit });
            local.extend(answer.local);
            let page = answer.collector.map_err(|why| found.unasked = Some(why)).unwrap_or_default();
            found.records.extend(page.records);
            cursor = page.next.filter(|_| found.records.len() < enough);
            if cursor.is_none() {
                break;
            }
        }
        let settled = found.records.iter().filter(|record| record.complete);
        found.settled = settled.map(|record| record.id.clone()).collect();

        // A node has only its own part, and the copy at home has what had come when the launch ended.
        let wanted = filter.clone();
        let mut copies = self.at_home(move |folder| folder.list(&wanted));
        copies.extend(local);
        copies.sort_by_key(|record| !record.complete);
        if found.unasked.is_none() && (filter.cause.is_some() || filter.node.is_some()) {
            // The collector may have left one of these out because it knows better.
            copies.retain(|record| record.complete);
        }
        let mut by_id = HashMap::new();
        for record in found.records.drain(..).chain(copies) {
            by_id.entry(record.id.clone()).or_insert(record);
        }
        found.records = by_id.into_values().filter(|record| record.verdict.cause != Cause::None).collect();
        found.records.sort_by(|a, b| (query::fault_time(b), &b.id).cmp(&(query::fault_time(a), &a.id)));
        found
    }

    /// A record with its evidence from everywhere, and why the collector's is missing, if it is.
    pub fn whole(&self, id: &str) -> (Option<Record>, Option<String>) {
        let answer = self.ask(&Question::Whole { id: id.to_owned() });
        let (mut parts, unasked) =
            answer.collector.map_or_else(|why| (Vec::new(), Some(why)), |page| (page.records, None));
        if !parts.iter().any(|record| record.complete) {
            let id = id.to_owned();
            parts.extend(self.at_home(move |folder| folder.get(&id)).into_iter().chain(answer.local));
        }
        (folder::merged(parts).pop(), unasked)
    }

    /// Where the ranks of a running job are, or why its nodes could not be asked.
    pub fn stacks(&self, job: &str) -> Result<StacksAnswer, String> {
        let cluster = self.settings.cluster.as_deref();
        match &self.admin {
            Some((endpoint, runtime)) => {
                runtime.block_on(collector_query::stacks(endpoint, None, job, cluster))
            }
            None => client::stacks(&self.settings, job).unwrap_or_else(|error| Err(why_no_agent(&error))),
        }
    }

    fn ask(&self, question: &Question) -> Answer {
        let Some((endpoint, runtime)) = &self.admin else { return self.ask_agent(question) };
        match runtime.block_on(collector_query::ask(endpoint, None, question)) {
            Ok(page) => Answer { collector: Ok(page), local: Vec::new() },
            Err(why) => {
                // An admin's own records may still be had, but they are not the whole answer.
                let own = self.ask_agent(question);
                let local = own.collector.unwrap_or_default().records.into_iter().chain(own.local).collect();
                Answer { collector: Err(why), local }
            }
        }
    }

    fn ask_agent(&self, question: &Question) -> Answer {
        client::records(&self.settings, question)
            .unwrap_or_else(|error| Answer { collector: Err(why_no_agent(&error)), local: Vec::new() })
    }

    fn at_home<T: Default + Send + 'static>(&self, read: impl FnOnce(Folder) -> T + Send + 'static) -> T {
        let Some(path) = self.settings.prefix.records_in() else { return T::default() };
        let (done, answer) = mpsc::channel();
        thread::spawn(move || drop(done.send(read(Folder::new(path)))));
        answer.recv_timeout(HOME_WAIT).unwrap_or_else(|_| {
            messages::say("the records in your home directory are left out: it does not answer");
            T::default()
        })
    }
}

fn why_no_agent(error: &io::Error) -> String {
    let is_absent = matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::ConnectionRefused);
    if is_absent { "no agent runs on this machine".to_owned() } else { error.to_string() }
}

fn as_admin(settings: &Settings, token_file: PathBuf) -> Result<(Endpoint, Runtime)> {
    Token::read(&token_file).context("the admin token")?;
    let (url, token_file) = (Some(collector_url(settings)), Some(token_file));
    let endpoint =
        Endpoint::new(&firstfault_config::Endpoint { url, token_file, ..settings.endpoint.clone() })?;
    Ok((endpoint, tokio::runtime::Builder::new_current_thread().enable_all().build()?))
}

impl Found {
    /// Whether nothing can be added to this digest's report.
    pub fn is_settled(&self, record: &Record) -> bool {
        self.settled.contains(&record.id)
    }

    /// Says that what has been printed may not be all.
    pub fn warn_if_unasked(&self) {
        if let Some(why) = &self.unasked {
            messages::say(&format!(
                "could not ask the collector ({why}), which may know more than the copies here and in your home"
            ));
        }
    }
}
