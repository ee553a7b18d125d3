//! The receivers of the settings, ready to be sent to.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use firstfault_config::{Alerts, Receiver};
use futures_util::future::join_all;
use reqwest::Client;
use reqwest::redirect::Policy;

use super::email::Mailer;
use super::post::{Target, Undelivered};
use super::{Message, alertmanager, slack};
use crate::tls;

/// The longest that sending one message may take.
pub const SEND_TIME: Duration = Duration::from_secs(15);

pub struct Receivers {
    client: Client,
    channels: BTreeMap<String, Channel>,
}

enum Channel {
    Slack(Target),
    Webhook(Target),
    Alertmanager(Vec<Target>),
    Email(Box<Mailer>),
}

impl Receivers {
    pub fn new(settings: &Alerts) -> Result<Self> {
        let client = Client::builder()
            .tls_backend_preconfigured(tls::client(settings.ca_file.as_deref())?)
            .user_agent(concat!("firstfault-collector/", env!("CARGO_PKG_VERSION")))
            .redirect(Policy::none())
            // Within `SEND_TIME`, so that one hung Alertmanager does not undo the others' success.
            .timeout(SEND_TIME * 2 / 3)
            .build()?;
        let channel = |(name, receiver): (&String, &Receiver)| {
            let channel =
                Channel::new(receiver, settings).with_context(|| format!("alerts.receivers.{name}"))?;
            Ok((name.clone(), channel))
        };
        Ok(Self { client, channels: settings.receivers.iter().map(channel).collect::<Result<_>>()? })
    }

    pub async fn send(&self, name: &str, message: &Message) -> Result<(), Undelivered> {
        let channel = self
            .channels
            .get(name)
            .ok_or_else(|| Undelivered::for_now(anyhow!("it is not in the settings")))?;
        let sent = tokio::time::timeout(SEND_TIME, channel.send(&self.client, message)).await;
        sent.unwrap_or_else(|_| Err(Undelivered::for_now(anyhow!("it did not answer in time"))))
    }
}

impl Channel {
    fn new(receiver: &Receiver, settings: &Alerts) -> Result<Self> {
        Ok(match receiver {
            Receiver { slack: Some(hook), .. } => Self::Slack(Target::of_hook(hook, settings.allow_http)?),
            Receiver { webhook: Some(hook), .. } => {
                Self::Webhook(Target::of_hook(hook, settings.allow_http)?)
            }
            Receiver { email: Some(email), .. } => {
                Self::Email(Box::new(Mailer::new(email, settings.ca_file.as_deref())?))
            }
            Receiver { alertmanager, .. } => {
                let instances = alertmanager.as_ref().context("it is of no kind")?;
                let target = |url: &String| {
                    let base = url.trim_end_matches('/').trim_end_matches(alertmanager::PATH);
                    Target::new(
                        &format!("{base}{}", alertmanager::PATH),
                        instances.token_file.as_deref(),
                        settings.allow_http,
                    )
                };
                Self::Alertmanager(instances.urls.iter().map(target).collect::<Result<_>>()?)
            }
        })
    }

    async fn send(&self, client: &Client, message: &Message) -> Result<(), Undelivered> {
        match self {
            Self::Slack(target) => target.post(client, &slack::body(message)).await,
            Self::Webhook(target) => target.post(client, message).await,
            Self::Email(mailer) => mailer.send(message).await,
            // Instances do not pass alerts to each other, so each gets them. One is enough to notify.
            Self::Alertmanager(targets) => {
                let body = alertmanager::body(message);
                let outcomes = join_all(targets.iter().map(|target| target.post(client, &body))).await;
                outcomes.into_iter().reduce(Result::or).unwrap_or(Ok(()))
            }
        }
    }
}
