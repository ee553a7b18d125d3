//! The `collector` section: the central endpoint.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::{Path, PathBuf};

use nix::unistd::{AccessFlags, access};
use serde::{Deserialize, Serialize};

use crate::url::check_url;
use crate::{Invalid, Size, Span};

/// Where the collector keeps its records unless told otherwise.
const DEFAULT_DATABASE: &str = "/var/lib/firstfault/records.db";

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields, expecting = "indented keys such as `listen:`")]
pub struct Collector {
    pub listen: SocketAddr,
    /// The path of an SQLite file, or a `postgres://` URL.
    pub database: String,
    /// The PEM certificate of the private authority that signed PostgreSQL's.
    pub database_ca_file: Option<PathBuf>,
    /// Holds the token with which agents post records. See [`Collector::node_token_path`].
    pub node_token_file: Option<PathBuf>,
    /// Holds the token with which admins read them.
    pub admin_token_file: Option<PathBuf>,
    /// The address at which admins reach the pages, for links in alerts.
    pub public_url: Option<String>,
    #[serde(deserialize_with = "firstfault_diagnosis::site::or_default")]
    pub tls: Tls,
    /// Listen beyond loopback without TLS, so that tokens cross the network in the clear.
    pub allow_http: bool,
    #[serde(deserialize_with = "firstfault_diagnosis::site::or_default")]
    pub trusted_proxy: TrustedProxy,
    #[serde(deserialize_with = "crate::quantity::retention")]
    pub keep_records: Span,
    /// The largest body of one post.
    pub max_record_size: Size,
    /// How far back faults count against a node, and how long an incident must be quiet to resolve.
    pub incident_window: Span,
}

/// Set both files to serve HTTPS.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields, expecting = "indented keys such as `certificate_file:`")]
pub struct Tls {
    /// The PEM certificate, followed by any intermediate ones.
    pub certificate_file: Option<PathBuf>,
    pub key_file: Option<PathBuf>,
}

/// A reverse proxy that signs admins in, and names them in a header.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields, expecting = "indented keys such as `header:`")]
pub struct TrustedProxy {
    /// Unset, no proxy is trusted.
    pub header: Option<String>,
    /// Holds a secret that the proxy sends too, since others may connect from its address.
    pub secret_file: Option<PathBuf>,
    /// The header counts only on connections from these addresses.
    pub addresses: Vec<IpAddr>,
    /// Empty admits everyone whom the proxy names.
    #[serde(deserialize_with = "firstfault_diagnosis::site::or_default")]
    pub users: Vec<String>,
}

impl Default for Collector {
    fn default() -> Self {
        Self {
            listen: (Ipv4Addr::LOCALHOST, 7463).into(),
            database: DEFAULT_DATABASE.into(),
            database_ca_file: None,
            node_token_file: None,
            admin_token_file: None,
            public_url: None,
            tls: Tls::default(),
            allow_http: false,
            trusted_proxy: TrustedProxy::default(),
            keep_records: Span::days(90),
            max_record_size: Size(32 << 20),
            incident_window: Span::days(1),
        }
    }
}

impl Default for TrustedProxy {
    fn default() -> Self {
        let addresses = vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()];
        Self { header: None, secret_file: None, addresses, users: Vec::new() }
    }
}

impl Collector {
    /// Where a program on the collector's own machine reaches it, with no slash at the end.
    pub fn url(&self) -> String {
        if let Some(url) = &self.public_url {
            return url.trim_end_matches('/').to_owned();
        }
        let scheme = if self.tls.certificate_file.is_some() { "https" } else { "http" };
        if self.listen.ip().is_unspecified() {
            format!("{scheme}://localhost:{}", self.listen.port())
        } else {
            format!("{scheme}://{}", self.listen)
        }
    }

    /// The SQLite file. The default one stands for a file in the user's own state folder only where it
    /// does not exist and cannot be made: one that exists is never passed over.
    pub fn sqlite_file(&self) -> PathBuf {
        if self.database != DEFAULT_DATABASE && !self.database.contains("://") {
            return self.database.clone().into();
        }
        let usual = Path::new(DEFAULT_DATABASE);
        let can_make = || {
            let nearest = usual.ancestors().find(|path| path.exists());
            nearest.is_some_and(|path| access(path, AccessFlags::W_OK).is_ok())
        };
        let own = crate::prefix::own_state_folder().map(|folder| folder.join("records.db"));
        own.filter(|_| !usual.try_exists().unwrap_or(true) && !can_make()).unwrap_or_else(|| usual.into())
    }

    /// `node_token_file`, else the file that the collector makes beside its database.
    pub fn node_token_path(&self) -> PathBuf {
        self.node_token_file.clone().unwrap_or_else(|| self.sqlite_file().with_file_name("node.token"))
    }

    /// `admin_token_file`, else the file that the collector makes beside its database.
    pub fn admin_token_path(&self) -> PathBuf {
        self.admin_token_file.clone().unwrap_or_else(|| self.sqlite_file().with_file_name("admin.token"))
    }

    pub(crate) fn check(&self) -> Result<(), Invalid> {
        Invalid::if_empty("collector.database", self.database.as_ref())?;
        if let Some(url) = &self.public_url {
            check_url("collector.public_url", url)?;
        }
        Invalid::unless(
            self.tls.certificate_file.is_some() == self.tls.key_file.is_some(),
            "collector.tls",
            "needs both certificate_file and key_file",
        )?;
        let century = Span::days(36_500);
        Invalid::outside("collector.keep_records", self.keep_records, Span::seconds(1), century)?;
        Invalid::outside("collector.incident_window", self.incident_window, Span::seconds(1), century)?;
        Invalid::outside("collector.max_record_size", self.max_record_size, Size(64 << 10), Size(256 << 20))
    }
}
