//! A site's own patterns and advice: the `patterns` section of the settings.

use std::collections::BTreeMap;

use firstfault_record::{Cause, Detail, Owner, SiteAdvice, Speaker, Weight};
use serde::{Deserialize, Deserializer, Serialize};

use crate::patterns::{Expression, Pattern, row};

/// What a site adds to the built-in patterns and advice.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields, expecting = "the keys `messages:` and `advice:`")]
pub struct Site {
    #[serde(deserialize_with = "or_default")]
    pub messages: Vec<Message>,
    /// A further next step for a cause, a detail or a pattern (`system.name`), or under [`Site::ANY_CAUSE`] for every failure.
    #[serde(deserialize_with = "or_default")]
    pub advice: BTreeMap<String, String>,
}

/// A message that the site's programs or scripts print.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields, expecting = "a pattern with `name:`, `contains:` and `cause:`")]
pub struct Message {
    pub name: String,
    /// Words that the message always holds, in any case.
    pub contains: String,
    /// A regular expression that must match too, across those words.
    pub regex: Option<String>,
    pub cause: Cause,
    #[serde(default = "error")]
    pub weight: Weight,
    /// What it says of the process, such as `lost its licence`.
    pub says: Option<String>,
    pub advice: Option<String>,
    #[serde(default)]
    pub owner: Owner,
}

/// Tools that rewrite YAML spell an empty section `null`.
pub fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    section: D,
) -> Result<T, D::Error> {
    Option::deserialize(section).map(Option::unwrap_or_default)
}

fn error() -> Weight {
    Weight::Error
}

impl Message {
    /// The words to look for, spaced as the scanner spaces its text.
    pub fn key(&self) -> String {
        self.contains.split_whitespace().collect::<Vec<&str>>().join(" ")
    }

    /// Why the regular expression cannot be used, if it cannot.
    pub fn regex_problem(&self) -> Option<String> {
        let error = Expression::new(self.regex.as_ref()?).err()?.to_string();
        // The library's first lines repeat the expression with its placeholders filled in.
        Some(error.lines().last().unwrap_or_default().trim_start_matches("error: ").to_owned())
    }

    fn pattern(&self) -> Pattern {
        // A key in capitals would match only so.
        let mut pattern = row(format!("site.{}", self.name), self.key().to_ascii_lowercase())
            .regex(self.regex.clone().unwrap_or_default());
        pattern.cause = Some(self.cause.clone());
        pattern.weight = self.weight.clone();
        pattern.says = self.says.as_ref().map(|says| format!("{{who}} {says}").into());
        pattern.advice = self.advice.clone().map(Into::into);
        pattern.speaker = Speaker::Site;
        pattern.owner = self.owner.clone();
        pattern
    }
}

impl Site {
    /// The key of the advice that follows every failure.
    pub const ANY_CAUSE: &str = "any";

    /// The names of the built-in patterns and of the site's own.
    pub fn pattern_names(&self) -> Vec<String> {
        let own = self.patterns();
        crate::patterns::built_in().iter().chain(&own).map(|pattern| pattern.name.to_string()).collect()
    }

    pub(crate) fn patterns(&self) -> Vec<Pattern> {
        self.messages.iter().map(Message::pattern).collect()
    }

    pub(crate) fn advice(&self) -> Vec<SiteAdvice> {
        let entries = self.advice.iter().map(|(key, text)| SiteAdvice {
            cause: Cause::ALL.iter().find(|cause| cause.as_str() == key).cloned(),
            detail: Detail::ALL.iter().find(|detail| detail.as_str() == key).cloned(),
            pattern: key.contains('.').then(|| key.clone()),
            text: text.clone(),
        });
        entries.collect()
    }
}
