//! `firstfault-collector init`: the certificate, the tokens and the settings that a cluster needs.
//!
//! Nothing that exists is replaced, so it can be run again, and on a site that only lacks TLS.

use std::fs::{self, Permissions};
use std::net::Ipv6Addr;
use std::os::unix::fs::{PermissionsExt, chown};
use std::path::{Path, PathBuf, absolute};

use anyhow::{Context, Result, ensure};
use firstfault_config::{DEFAULT_FILE, Settings, loopback_port};
use nix::unistd::{Group, geteuid, gethostname};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair,
    KeyUsagePurpose,
};
use reqwest::Url;
use serde_json::json;
use time::{Duration, OffsetDateTime};

use crate::{private_file, tokens};

const YEARS: i64 = 10;
/// The collector's unit runs in this group.
const GROUP: &str = "firstfault";

struct Files {
    authority: PathBuf,
    certificate: PathBuf,
    key: PathBuf,
    node_token: PathBuf,
    admin_token: PathBuf,
}

/// `names` are those by which nodes and admins reach this machine. Nodes use the first.
pub fn run(config: Option<&Path>, mut names: Vec<String>) -> Result<()> {
    let file = absolute(Settings::locate(config).unwrap_or_else(|| DEFAULT_FILE.into()))?;
    let settings = if file.try_exists()? { Settings::read(&file)? } else { Settings::default() };
    if names.is_empty() {
        // A new certificate must still fit the name that the nodes use.
        let url = settings.endpoint.url.as_deref().filter(|url| loopback_port(url).is_none());
        let known =
            url.and_then(|url| Some(Url::parse(url).ok()?.host_str()?.trim_matches(['[', ']']).to_owned()));
        names.push(known.unwrap_or(gethostname()?.to_string_lossy().into_owned()));
    }
    for name in &names {
        let is_name = rustls::pki_types::ServerName::try_from(name.as_str()).is_ok();
        ensure!(is_name, "{name:?} is not a host's name or address: give it without a scheme or a port");
    }
    let beside = |name| file.with_file_name(name);
    let files = Files {
        authority: beside("ca.pem"),
        certificate: beside("collector.pem"),
        key: beside("collector.key"),
        node_token: settings.collector.node_token_file.clone().unwrap_or_else(|| beside("node.token")),
        admin_token: settings.collector.admin_token_file.clone().unwrap_or_else(|| beside("admin.token")),
    };
    files.make_certificate(&names)?;
    for token in [&files.node_token, &files.admin_token] {
        make(token, &format!("{}\n", tokens::random()?.reveal()), true)?;
    }
    let host =
        if names[0].parse::<Ipv6Addr>().is_ok() { format!("[{}]", names[0]) } else { names[0].clone() };
    let port = settings.collector.listen.port();
    let url = format!("https://{host}:{port}");
    let text = files.settings(&url, port);
    if settings.is_default() {
        fs::write(&file, text).with_context(|| format!("cannot write {}", file.display()))?;
        fs::set_permissions(&file, Permissions::from_mode(0o644))?;
        println!("Wrote {}", file.display());
    } else if settings.collector.tls.certificate_file.is_none() {
        println!(
            "\n{} has settings of yours, so it is left alone. Merge these into it:\n\n{text}",
            file.display()
        );
    }
    println!("\nCopy these to the same place on every compute and login node, with their modes:");
    [&file, &files.authority, &files.node_token].iter().for_each(|file| println!("  {}", file.display()));
    println!(
        "Then start the collector, and sign in at {url}/ with the token in {}",
        files.admin_token.display()
    );
    Ok(())
}

impl Files {
    /// The authority's key is never written, so nobody can make it sign anything else.
    fn make_certificate(&self, names: &[String]) -> Result<()> {
        let all = [&self.authority, &self.certificate, &self.key];
        if self.certificate.exists() && self.key.exists() {
            println!(
                "Kept {}: for a new one, first remove it, its key and ca.pem",
                self.certificate.display()
            );
            return Ok(());
        }
        if let Some(stray) = all.iter().find(|file| file.exists()) {
            anyhow::bail!(
                "{} belongs to another certificate: move it away, and run this again",
                stray.display()
            );
        }
        let parameters = |names: Vec<String>, common_name: String| -> Result<_> {
            let (mut parameters, now) = (CertificateParams::new(names)?, OffsetDateTime::now_utc());
            // Some nodes' clocks are behind.
            (parameters.not_before, parameters.not_after) =
                (now - Duration::DAY, now + Duration::days(365 * YEARS));
            parameters.distinguished_name.push(DnType::CommonName, common_name);
            Ok(parameters)
        };
        let mut authority =
            parameters(Vec::new(), format!("firstfault authority {:08x}", fastrand::u32(..)))?;
        authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        authority.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;
        let local = ["localhost", "127.0.0.1", "::1"].map(String::from);
        let mut server = parameters([names, &local].concat(), "firstfault collector".into())?;
        server.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        server.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate()?;
        make(&self.authority, &authority.pem(), false)?;
        make(&self.certificate, &server.signed_by(&key, &authority)?.pem(), false)?;
        make(&self.key, &key.serialize_pem(), true)
    }

    /// A JSON string is a YAML string too, whatever the path holds.
    fn settings(&self, url: &str, port: u16) -> String {
        let [authority, certificate, key, node_token, admin_token] =
            [&self.authority, &self.certificate, &self.key, &self.node_token, &self.admin_token]
                .map(|file| json!(file.to_string_lossy()));
        let any = if url.contains('[') { "[::]" } else { "0.0.0.0" };
        format!(
            r#"# The same file goes to every machine. `man firstfault.yaml` lists all settings.
endpoint:
  url: "{url}/api/v1/records"
  token_file: {node_token}
  ca_file: {authority}
collector:
  listen: "{any}:{port}"
  public_url: "{url}"
  node_token_file: {node_token}
  admin_token_file: {admin_token}
  tls:
    certificate_file: {certificate}
    key_file: {key}
"#
        )
    }
}

/// Makes `file` unless it exists. The collector's group may read a secret, and everyone the rest.
fn make(file: &Path, content: &str, is_secret: bool) -> Result<()> {
    let write = || {
        if !private_file::create(file, content.as_bytes())? {
            return Ok("Kept");
        }
        let group = Group::from_name(GROUP)?.filter(|_| geteuid().is_root());
        chown(file, None, group.as_ref().map(|group| group.gid.as_raw()))?;
        let secret_mode = if group.is_some() { 0o640 } else { 0o600 };
        fs::set_permissions(file, Permissions::from_mode(if is_secret { secret_mode } else { 0o644 }))?;
        anyhow::Ok("Made")
    };
    println!("{} {}", write().with_context(|| format!("cannot make {}", file.display()))?, file.display());
    Ok(())
}
