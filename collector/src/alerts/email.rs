//! Mail over SMTP.
//!
//! A server that refuses one address fails the whole transaction, so such a message goes again to each
//! address by itself. One bad address then holds up neither the others nor later alerts.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use firstfault_config::{Email, MailSecurity, read_secret};
use futures_util::{StreamExt, stream};
use lettre::address::Envelope;
use lettre::message::Mailbox;
use lettre::message::header::{ContentType, HeaderName, HeaderValue};
use lettre::transport::smtp::Error;
use lettre::transport::smtp::authentication::Credentials;
use lettre::transport::smtp::client::{Certificate, Tls, TlsParameters};
use lettre::transport::smtp::extension::ClientId;
use lettre::{Address, AsyncSmtpTransport, AsyncTransport, Tokio1Executor};

use super::Message;
use super::post::Undelivered;
use crate::{tls, tokens};

const MAX_TEXT: usize = 200_000;
const MAX_CONNECTIONS: usize = 4;
/// The pauses before an address that was put off, as by greylisting, is tried again.
const RETRY_SECONDS: [u64; 5] = [2, 60, 300, 900, 3600];
/// Replies about signing in. They are the settings' fault, so the message waits until that is mended.
const NOT_SIGNED_IN: [u16; 4] = [530, 534, 535, 538];

#[derive(Clone)]
pub struct Mailer {
    transport: AsyncSmtpTransport<Tokio1Executor>,
    own_name: String,
    from: Mailbox,
    to: Vec<Mailbox>,
}

impl Mailer {
    pub fn new(email: &Email, ca_file: Option<&Path>) -> Result<Self> {
        let split =
            email.server.rsplit_once(':').and_then(|(host, port)| Some((host, Some(port.parse().ok()?))));
        let (host, port) = split.unwrap_or((&email.server, None));
        let host = host.trim_matches(['[', ']']);
        let parameters = || -> Result<TlsParameters> {
            let mut builder = TlsParameters::builder(host.to_owned());
            for authority in ca_file.map(tls::certificates).transpose()?.unwrap_or_default() {
                builder = builder.add_root_certificate(Certificate::from_der(authority.to_vec())?);
            }
            Ok(builder.build_rustls()?)
        };
        let (security, usual_port) = match email.security {
            MailSecurity::None => (Tls::None, 25),
            MailSecurity::Starttls => (Tls::Required(parameters()?), 587),
            MailSecurity::Tls => (Tls::Wrapper(parameters()?), 465),
        };
        let mailbox = |address: &String| {
            address.parse::<Mailbox>().with_context(|| format!("{address:?} is not a mail address"))
        };
        let (from, to) = (mailbox(&email.from)?, email.to.iter().map(mailbox).collect::<Result<_>>()?);
        let own_name = own_name(&nix::unistd::gethostname()?.to_string_lossy(), &from.email);
        let mut transport = AsyncSmtpTransport::<Tokio1Executor>::builder_dangerous(host)
            .port(port.unwrap_or(usual_port))
            .hello_name(ClientId::Domain(own_name.clone()))
            .tls(security);
        if let (Some(user), Some(file)) = (&email.user, &email.password_file) {
            let password = read_secret(file).map_err(tokens::with_remedy)?;
            transport =
                transport.credentials(Credentials::new(user.clone(), password.trim_end_matches('\n').into()));
        }
        Ok(Self { transport: transport.build(), own_name, from, to })
    }

    pub async fn send(&self, message: &Message) -> Result<(), Undelivered> {
        let mail = self.compose(message).map_err(Undelivered::for_now)?;
        let (addresses, mail) = (mail.envelope().to().to_vec(), mail.formatted());
        let Err(error) = self.send_to(&addresses, &mail).await else { return Ok(()) };
        if addresses.len() == 1 || error.status().is_none() || is_about_signing_in(&error) {
            return Err(Undelivered {
                why: error.to_string(),
                for_good: is_final(&error),
                retry_after: None,
            });
        }
        let alone = async |address: Address| {
            let error = self.send_to(std::slice::from_ref(&address), &mail).await.err();
            error.map(|error| (address, error))
        };
        let outcomes: Vec<_> =
            stream::iter(addresses.clone()).map(alone).buffered(MAX_CONNECTIONS).collect().await;
        let failures: Vec<(Address, Error)> = outcomes.into_iter().flatten().collect();
        let reasons: Vec<String> =
            failures.iter().map(|(address, error)| format!("to {address}: {error}")).collect();
        let (why, reached) = (reasons.join("; "), addresses.len() - failures.len());
        if failures.is_empty() {
            return Ok(());
        }
        if reached == 0 {
            let for_good = failures.iter().all(|(_, error)| is_final(error));
            return Err(Undelivered { why, for_good, retry_after: None });
        }
        // Sending the whole message again would repeat it to those who have it.
        for (address, _) in failures.into_iter().filter(|(_, error)| !is_final(error)) {
            tokio::spawn(self.clone().retry(address, mail.clone()));
        }
        let why = format!("{why}; it reached {reached} of the {} addresses", addresses.len());
        Err(Undelivered { why, for_good: true, retry_after: None })
    }

    fn compose(&self, message: &Message) -> Result<lettre::Message> {
        // RFC 3834: this keeps out-of-office replies away.
        let automatic =
            HeaderValue::new(HeaderName::new_from_ascii_str("Auto-Submitted"), "auto-generated".into());
        // Mail readers would decode a user's `=?utf-8?...?=` into text that was never escaped.
        let subject = super::line(&message.subject()).replace("=?", "= ?");
        let id = format!("<{:032x}@{}>", fastrand::u128(..), self.own_name);
        let mail = self.to.iter().cloned().fold(lettre::Message::builder(), |mail, to| mail.to(to));
        let mail = mail.from(self.from.clone()).subject(subject).message_id(Some(id)).raw_header(automatic);
        Ok(mail.header(ContentType::TEXT_PLAIN).body(message.text(MAX_TEXT))?)
    }

    async fn send_to(&self, addresses: &[Address], mail: &[u8]) -> Result<(), Error> {
        // It fails only for want of an address, and then there is nothing to send.
        let Ok(envelope) = Envelope::new(Some(self.from.email.clone()), addresses.to_vec()) else {
            return Ok(());
        };
        self.transport.send_raw(&envelope, mail).await.map(drop)
    }

    async fn retry(self, address: Address, mail: Vec<u8>) {
        for seconds in RETRY_SECONDS {
            tokio::time::sleep(Duration::from_secs(seconds)).await;
            match self.send_to(std::slice::from_ref(&address), &mail).await {
                Ok(()) => return tracing::info!("the mail that was put off has reached {address}"),
                Err(error) if is_final(&error) => break,
                Err(_) => {}
            }
        }
        tracing::error!("gave up on a mail to {address}");
    }
}

fn is_about_signing_in(error: &Error) -> bool {
    error.status().is_some_and(|code| NOT_SIGNED_IN.contains(&code.into()))
}

fn is_final(error: &Error) -> bool {
    error.is_permanent() && !is_about_signing_in(error)
}

/// The name to greet with. Servers commonly refuse `localhost`, a name without a domain, and `_`.
fn own_name(host: &str, sender: &Address) -> String {
    let host = host.replace(|letter: char| !letter.is_ascii_alphanumeric() && letter != '.', "-");
    match host.split_once('.') {
        _ if host.starts_with("localhost") => sender.domain().to_owned(),
        Some(_) => host,
        None => format!("{host}.{}", sender.domain()),
    }
}
