//! The `alerts` section: who hears of what.

use std::collections::BTreeMap;
use std::path::PathBuf;

use firstfault_record::{Cause, Owner, hostlist};
use serde::{Deserialize, Serialize};

use crate::url::check_url;
use crate::{Invalid, Span};

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields, expecting = "indented keys such as `receivers:`")]
pub struct Alerts {
    /// The longest that a failure waits for the job's other nodes to report before it alerts.
    pub settle: Span,
    /// When the daily digest goes out: `HH:MM` on the collector's clock.
    pub digest_at: String,
    /// The PEM certificate of a private authority that signed the receivers'.
    pub ca_file: Option<PathBuf>,
    /// Send receivers' tokens over plain HTTP beyond loopback.
    pub allow_http: bool,
    #[serde(deserialize_with = "firstfault_diagnosis::site::or_default")]
    pub receivers: BTreeMap<String, Receiver>,
    /// With none, every receiver gets what is an admin's to mend.
    #[serde(deserialize_with = "firstfault_diagnosis::site::or_default")]
    pub rules: Vec<AlertRule>,
}

/// Somewhere to send alerts. Exactly one of the four kinds is set.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields, expecting = "one of `slack:`, `alertmanager:`, `email:`, `webhook:`")]
pub struct Receiver {
    pub slack: Option<Hook>,
    pub webhook: Option<Hook>,
    pub alertmanager: Option<Alertmanager>,
    pub email: Option<Email>,
    /// The least time between two messages. Alerts that come sooner share the next one.
    pub min_interval: Span,
}

/// An address that takes a JSON post.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields, expecting = "indented keys such as `url_file:`")]
pub struct Hook {
    pub url: Option<String>,
    /// Holds the URL, where that is a secret.
    pub url_file: Option<PathBuf>,
    /// Holds a bearer token.
    pub token_file: Option<PathBuf>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields, expecting = "indented keys such as `urls:`")]
pub struct Alertmanager {
    /// Every instance, such as `http://HOST:9093`.
    pub urls: Vec<String>,
    /// Holds a bearer token.
    pub token_file: Option<PathBuf>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields, expecting = "indented keys such as `server:`")]
pub struct Email {
    /// `HOST` or `HOST:PORT`.
    pub server: String,
    pub security: MailSecurity,
    pub from: String,
    pub to: Vec<String>,
    pub user: Option<String>,
    pub password_file: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum MailSecurity {
    /// Plain SMTP, on port 25 unless told.
    #[default]
    None,
    /// On port 587 unless told.
    Starttls,
    /// On port 465 unless told.
    Tls,
}

/// What an alert is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum AlertKind {
    Failure,
    Warning,
    SuspectNode,
    SilentAgent,
}

/// Sends the alerts that meet every condition. An empty list admits all.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields, expecting = "a rule with keys such as `to:`")]
pub struct AlertRule {
    /// Names of receivers.
    pub to: Vec<String>,
    pub kind: Vec<AlertKind>,
    pub cause: Vec<Cause>,
    pub owner: Vec<Owner>,
    /// Host lists, such as `gpu[01-16]`.
    pub node: Vec<String>,
    pub user: Vec<String>,
    pub min_nodes: u64,
    pub min_ranks: u64,
    /// How long the first failure of an incident waits for its repeats.
    pub group_wait: Span,
    /// The least time between two messages about one incident's repeats.
    pub group_interval: Span,
    /// Hold these alerts for the daily digest.
    pub digest: bool,
}

impl Default for Alerts {
    fn default() -> Self {
        Self {
            settle: Span::seconds(30),
            digest_at: "08:00".into(),
            ca_file: None,
            allow_http: false,
            receivers: BTreeMap::new(),
            rules: Vec::new(),
        }
    }
}

impl Default for Receiver {
    fn default() -> Self {
        Self { slack: None, webhook: None, alertmanager: None, email: None, min_interval: Span::seconds(1) }
    }
}

impl Default for AlertRule {
    fn default() -> Self {
        Self {
            to: Vec::new(),
            kind: Vec::new(),
            cause: Vec::new(),
            owner: Vec::new(),
            node: Vec::new(),
            user: Vec::new(),
            min_nodes: 0,
            min_ranks: 0,
            group_wait: Span::seconds(10),
            group_interval: Span::seconds(3600),
            digest: false,
        }
    }
}

impl AlertKind {
    /// The word as it stands in a rule.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Failure => "failure",
            Self::Warning => "warning",
            Self::SuspectNode => "suspect_node",
            Self::SilentAgent => "silent_agent",
        }
    }
}

impl Alerts {
    /// The hour and minute of `digest_at`.
    pub fn digest_time(&self) -> Option<(i8, i8)> {
        let (hour, minute) = self.digest_at.split_once(':')?;
        let (hour, minute) = (hour.parse().ok()?, minute.parse().ok()?);
        ((0..24).contains(&hour) && (0..60).contains(&minute)).then_some((hour, minute))
    }

    pub(crate) fn check(&self) -> Result<(), Invalid> {
        Invalid::outside("alerts.settle", self.settle, Span::seconds(0), Span::seconds(3600))?;
        Invalid::unless(self.digest_time().is_some(), "alerts.digest_at", "is not a time such as 08:00")?;
        for (name, receiver) in &self.receivers {
            receiver.check(&format!("alerts.receivers.{name}"))?;
        }
        let mut rules = self.rules.iter().enumerate();
        rules.try_for_each(|(index, rule)| rule.check(&format!("alerts.rules[{index}]"), self))
    }
}

impl Receiver {
    fn check(&self, key: &str) -> Result<(), Invalid> {
        match (&self.slack, &self.webhook, &self.alertmanager, &self.email) {
            (Some(hook), None, None, None) => hook.check(&format!("{key}.slack"))?,
            (None, Some(hook), None, None) => hook.check(&format!("{key}.webhook"))?,
            (None, None, Some(Alertmanager { urls, .. }), None) => {
                let key = format!("{key}.alertmanager");
                Invalid::unless(!urls.is_empty(), &key, "needs urls")?;
                urls.iter().try_for_each(|url| check_url(&format!("{key}.urls"), url))?;
            }
            (None, None, None, Some(email)) => email.check(&format!("{key}.email"))?,
            _ => {
                return Err(Invalid::new(key, "needs exactly one of slack, alertmanager, email and webhook"));
            }
        }
        Invalid::outside(&format!("{key}.min_interval"), self.min_interval, Span::seconds(0), Span::days(7))
    }
}

impl Hook {
    fn check(&self, key: &str) -> Result<(), Invalid> {
        Invalid::unless(self.url.is_some() != self.url_file.is_some(), key, "needs either url or url_file")?;
        self.url.iter().try_for_each(|url| check_url(&format!("{key}.url"), url))
    }
}

impl Email {
    fn check(&self, key: &str) -> Result<(), Invalid> {
        let addressed = !self.server.is_empty() && !self.from.is_empty() && !self.to.is_empty();
        Invalid::unless(addressed, key, "needs server, from and to")?;
        let paired = self.user.is_some() == self.password_file.is_some();
        Invalid::unless(paired, key, "needs both user and password_file, or neither")?;
        let hidden = self.user.is_none() || self.security != MailSecurity::None;
        Invalid::unless(hidden, key, "would send the password in the clear: set security to starttls or tls")
    }
}

impl AlertRule {
    fn check(&self, key: &str, alerts: &Alerts) -> Result<(), Invalid> {
        Invalid::unless(!self.to.is_empty(), key, "needs `to`: the names of its receivers")?;
        let receivers = alerts.receivers.keys().map(String::as_str).collect();
        among(&format!("{key}.to"), self.to.iter().map(String::as_str), receivers)?;
        let causes = Cause::ALL.iter().map(Cause::as_str).collect();
        among(&format!("{key}.cause"), self.cause.iter().map(Cause::as_str), causes)?;
        let owners = Owner::ALL.iter().map(Owner::as_str).collect();
        among(&format!("{key}.owner"), self.owner.iter().map(Owner::as_str), owners)?;
        let lists = self.node.iter().all(|list| hostlist::expand(list).is_some());
        Invalid::unless(lists, &format!("{key}.node"), "is not a host list such as n[01-16]")?;
        for (name, span) in [("group_wait", self.group_wait), ("group_interval", self.group_interval)] {
            Invalid::outside(&format!("{key}.{name}"), span, Span::seconds(0), Span::days(7))?;
        }
        Ok(())
    }
}

/// A misspelt word would silently match nothing, so it is refused.
fn among<'a>(key: &str, mut words: impl Iterator<Item = &'a str>, known: Vec<&str>) -> Result<(), Invalid> {
    let Some(word) = words.find(|word| !known.contains(word)) else { return Ok(()) };
    let hint = match crate::near_miss(word, known.iter().copied()) {
        Some(near) => format!("did you mean `{near}`?"),
        None if known.is_empty() => "none is defined".to_owned(),
        None => format!("use one of {}", known.join(", ")),
    };
    Err(Invalid::new(key, format!("`{word}` is unknown: {hint}")))
}
