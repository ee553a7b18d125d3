//! The settings as a whole, and where they come from.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::file::{decode, read_at_most};
use crate::{Agent, Alerts, Collector, Endpoint, Error, Invalid, Patterns, Prefix, Size, yaml};

/// Names the settings file when `--config` does not.
pub const CONFIG_VARIABLE: &str = "FIRSTFAULT_CONFIG";
/// The site's settings file. Unlike a file that was asked for by name, it may be absent.
pub const DEFAULT_FILE: &str = "/etc/firstfault/config.yaml";
/// The largest settings file that is read.
pub const MAX_FILE_SIZE: Size = Size(256 << 10);

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields, expecting = "sections such as `agent:` and `endpoint:`")]
pub struct Settings {
    /// Tells apart the jobs of clusters that share a collector.
    pub cluster: Option<String>,
    #[serde(deserialize_with = "firstfault_diagnosis::site::or_default")]
    pub prefix: Prefix,
    #[serde(deserialize_with = "firstfault_diagnosis::site::or_default")]
    pub agent: Agent,
    #[serde(deserialize_with = "firstfault_diagnosis::site::or_default")]
    pub endpoint: Endpoint,
    #[serde(deserialize_with = "firstfault_diagnosis::site::or_default")]
    pub collector: Collector,
    #[serde(deserialize_with = "firstfault_diagnosis::site::or_default")]
    pub alerts: Alerts,
    #[serde(deserialize_with = "firstfault_diagnosis::site::or_default")]
    pub patterns: Patterns,
}

impl Settings {
    /// Reads the file that [`Settings::locate`] finds, or gives the defaults if there is none.
    pub fn load(flag: Option<&Path>) -> Result<Self, Error> {
        Self::locate(flag).map_or_else(|| Ok(Self::default()), |file| Self::read(&file))
    }

    /// The file in force: `flag`, else `$FIRSTFAULT_CONFIG`, else the site's file if it exists.
    pub fn locate(flag: Option<&Path>) -> Option<PathBuf> {
        let variable = || std::env::var_os(CONFIG_VARIABLE).filter(|value| !value.is_empty());
        // A file that cannot even be looked for counts as present, so that the reason is reported.
        let site = || Path::new(DEFAULT_FILE).try_exists().unwrap_or(true).then(|| DEFAULT_FILE.into());
        flag.map(Path::to_path_buf).or_else(|| variable().map(PathBuf::from)).or_else(site)
    }

    pub fn read(file: &Path) -> Result<Self, Error> {
        let bytes = read_at_most(file, MAX_FILE_SIZE).map_err(|error| Error::new(file, error.to_string()))?;
        Self::parse(&decode(&bytes, file)?, file)
    }

    /// Reads settings from `text`. `file` only labels errors.
    pub fn parse(text: &str, file: &Path) -> Result<Self, Error> {
        let mut settings: Self = yaml::parse(text, file)?;
        *settings.endpoint.nearby = settings.collector.clone();
        settings.check().map_err(|Invalid { key, problem }| Error {
            line: yaml::line_of(text, &key),
            key: Some(key),
            ..Error::new(file, problem)
        })?;
        Ok(settings)
    }

    /// Whether nothing is set, as in the file that the package installs.
    pub fn is_default(&self) -> bool {
        *self == Self::default()
    }

    /// Every key that has a value or a default of its own, such as `agent.socket`.
    pub fn keys() -> Vec<String> {
        yaml::keys(&Self::default())
    }

    fn check(&self) -> Result<(), Invalid> {
        self.prefix.check()?;
        self.agent.check()?;
        crate::patterns::check(&self.patterns)?;
        self.endpoint.check()?;
        self.alerts.check()?;
        self.collector.check()
    }
}
