//! What gives a secret away: its name, or the shape that its issuer gives it.

pub(super) const MASK: &str = "***";
const SHORTEST_ISSUED_TOKEN: usize = 20;

/// A secret's name ends in one of these, with `-` and `_` left out: `PGPASSWORD`, `--api-key`.
const NAME_ENDINGS: &[&str] = &[
    "accesskey",
    "accountkey",
    "apikey",
    "authorization",
    "credential",
    "credentials",
    "licensekey",
    "passphrase",
    "passwd",
    "password",
    "privatekey",
    "secret",
    "secretkey",
];
/// These mean other things too. They count as words of their own: `SORT_KEY`, but not `--monkey`.
const LAST_WORDS: &[&str] = &["auth", "bearer", "key", "pass", "pw", "pwd", "sig", "signature"];
/// How the tokens of AWS, Google, JWT, GitHub, GitLab, Hugging Face, npm, PyPI, OpenAI, Stripe and Slack begin.
const ISSUED_PREFIXES: &str = "AKIA ASIA AIza ya29. eyJ gho_ ghp_ ghr_ ghs_ ghu_ github_pat_ glpat- hf_ npm_ \
                               pypi- sk- sk_live_ xapp- xoxb- xoxp-";

/// What a name says of its value.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Name {
    Ordinary,
    /// `key`, `pass` or `token`, which parsers and solvers say too.
    Doubtful,
    Secret,
}

impl Name {
    pub(super) fn of(name: &str) -> Self {
        let name = name.trim_start_matches('-');
        let lower = name.to_ascii_lowercase();
        let last_word = lower.rsplit(['-', '_', '.']).next().unwrap_or_default();
        let joined = lower.replace(['-', '_'], "");
        if lower.starts_with("no-") {
            Self::Ordinary
        } else if NAME_ENDINGS.iter().any(|ending| joined.ends_with(ending)) {
            Self::Secret
        } else if lower.ends_with("token") {
            if lower == "token" { Self::Doubtful } else { Self::Secret }
        } else if LAST_WORDS.contains(&last_word) || name.ends_with("Key") {
            // A variable such as `DB_PASS`.
            let is_variable = name.contains('_') && !name.contains(char::is_lowercase);
            if is_variable { Self::Secret } else { Self::Doubtful }
        } else {
            Self::Ordinary
        }
    }
}

pub(super) fn is_issued_token(word: &str) -> bool {
    word.len() >= SHORTEST_ISSUED_TOKEN && ISSUED_PREFIXES.split(' ').any(|prefix| word.starts_with(prefix))
}

pub(super) fn mask_values(text: &str, values: &[String]) -> String {
    values.iter().fold(text.to_owned(), |text, value| text.replace(value, MASK))
}
