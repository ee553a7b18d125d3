//! Secrets in a command line. When in doubt, more is masked: no verdict rests on an argument.

use std::ffi::OsString;

use firstfault_diagnosis::escape::clip;

use super::signs::{self, MASK, Name};

const MAX_ARGUMENTS: usize = 256;
const MAX_ARGUMENT_CHARS: usize = 1024;
/// Hydra's options that take a variable's name and its value as two arguments.
const VARIABLE_OPTIONS: &[&str] = &["env", "genv"];

/// `command` as text that is fit for a record, masked and bounded in size.
pub(super) fn masked(command: &[OsString], known: &[String]) -> Vec<String> {
    let mut masker = Masker::default();
    let mut shown: Vec<String> = (command.iter().take(MAX_ARGUMENTS))
        .map(|argument| {
            let text = signs::mask_values(&argument.to_string_lossy(), known);
            clip(&masker.argument(&mask_url_passwords(&text)), MAX_ARGUMENT_CHARS).into_owned()
        })
        .collect();
    if command.len() > MAX_ARGUMENTS {
        shown.push(format!("… and {} more", command.len() - MAX_ARGUMENTS));
    }
    shown
}

fn is_name_char(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || "-_.".contains(letter)
}

/// Reads arguments word by word, since one may hold a whole script (`sh -c '...'`).
#[derive(Default)]
struct Masker {
    after_variable_option: bool,
    next_argument_is_secret: bool,
}

impl Masker {
    fn argument(&mut self, argument: &str) -> String {
        if std::mem::take(&mut self.next_argument_is_secret) && !argument.starts_with("--") {
            return MASK.to_owned();
        }
        let (mut shown, mut rest) = (String::new(), argument);
        while let Some(start) = rest.find(is_name_char) {
            let end = rest[start..]
                .find(|letter| !is_name_char(letter))
                .map_or(rest.len(), |length| start + length);
            let (word, after) = (&rest[start..end], &rest[end..]);
            let opens_argument = shown.is_empty() && start == 0;
            shown.push_str(&rest[..start]);
            shown.push_str(if signs::is_issued_token(word) { MASK } else { word });
            rest = after;

            let takes_next_word = word.starts_with('-') || self.after_variable_option || word == "Bearer";
            self.after_variable_option =
                word.starts_with('-') && VARIABLE_OPTIONS.contains(&word.trim_matches('-'));
            if Name::of(word) == Name::Ordinary {
                continue;
            }
            self.next_argument_is_secret = takes_next_word && after.is_empty();
            if let Some((separator, remainder)) = split_value(after, opens_argument, takes_next_word) {
                shown.extend([separator, MASK]);
                rest = remainder;
            }
        }
        shown + rest
    }
}

/// For the text after a secret's name: what stands before its value, and what follows the value.
fn split_value(after: &str, opens_argument: bool, takes_next_word: bool) -> Option<(&str, &str)> {
    let quotes = ['"', '\''];
    let assigned = after.trim_start_matches(quotes).strip_prefix(['=', ':']);
    let value = assigned.or_else(|| after.strip_prefix(' ').filter(|_| takes_next_word))?.trim_start();
    let separator = &after[..after.len() - value.len()];
    let length = match value.chars().next()? {
        // The shell has already taken the quotes off, so spaces may be part of the value.
        _ if opens_argument && assigned.is_some() => None,
        quote if quotes.contains(&quote) => value[1..].find(quote).map(|index| index + 2),
        // A header, as in `Authorization: Basic ...`.
        _ if separator.contains(':') => value.find(quotes),
        _ => value.find(char::is_whitespace),
    };
    Some((separator, &value[length.unwrap_or(value.len())..]))
}

/// `scheme://user:password@host` keeps its user. A lone user may be a token, and goes too.
fn mask_url_passwords(text: &str) -> String {
    let mut parts = text.split("://");
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |shown, part| {
        let authority = part.split(['/', ' ']).next().unwrap_or_default();
        let Some(at) = authority.rfind('@') else { return shown + "://" + part };
        let user = authority[..at].find(':').map_or("", |colon| &authority[..=colon]);
        shown + "://" + user + MASK + &part[at..]
    })
}

#[cfg(test)]
mod tests {
    use std::os::unix::ffi::OsStringExt;

    use super::*;

    /// Arguments are separated by `|`.
    fn mask(command: &str) -> String {
        let command: Vec<OsString> = command.split('|').map(Into::into).collect();
        masked(&command, &["0123456789abcdef".into()]).join("|")
    }

    #[test]
    fn secrets_are_masked_wherever_launchers_and_scripts_put_them() {
        for (command, expected) in [
            ("app|--password=two words|in.dat", "app|--password=***|in.dat"),
            ("app|--api-key|hunter2|-n|4", "app|--api-key|***|-n|4"),
            ("app|--accessKey|hunter2", "app|--accessKey|***"),
            ("mpirun|-x|PGPASSWORD=hunter2|app", "mpirun|-x|PGPASSWORD=***|app"),
            ("mpiexec|-genv|HF_TOKEN|hunter2|app", "mpiexec|-genv|HF_TOKEN|***|app"),
            (
                "srun|--export=ALL,AWS_SECRET_ACCESS_KEY=a/b+c|app",
                "srun|--export=ALL,AWS_SECRET_ACCESS_KEY=***|app",
            ),
            ("sh|-c|app --token hunter2 in.dat", "sh|-c|app --token *** in.dat"),
            ("sh|-c|env SECRET='a b' app", "sh|-c|env SECRET=*** app"),
            ("curl|-H|Authorization: Basic aHVudGVy", "curl|-H|Authorization: ***"),
            (r#"app|{"password": "a b", "n": 1}"#, r#"app|{"password": ***, "n": 1}"#),
            ("app|postgres://ada:hun@ter2@db/runs", "app|postgres://ada:***@db/runs"),
            ("app|https://host/data?token=hunter2", "app|https://host/data?token=***"),
            ("app|ghp_0123456789012345678901234567", "app|***"),
            ("app|login=0123456789abcdef", "app|login=***"),
        ] {
            assert_eq!(mask(command), expected);
        }
    }

    #[test]
    fn ordinary_arguments_stay_as_they_are() {
        for command in [
            "mpirun|-np|4|--mca|btl|self,tcp|/home/ada/run/solver|größe.in",
            "train|--max-tokens|512|--tokenizer|bpe|--token-file|t.txt|--monkey|3",
            "app|--no-auth|in.dat|secret|santa|--key|--verbose",
            "mpirun|-x|HF_TOKEN|app|https://host/a@b",
        ] {
            assert_eq!(mask(command), command);
        }
    }

    #[test]
    fn a_huge_or_binary_command_line_is_cut_to_size() {
        let command = vec![OsString::from_vec(vec![0xff; 5000]); 300];
        let shown = masked(&command, &[]);
        assert_eq!((shown.len(), shown[0].chars().count()), (MAX_ARGUMENTS + 1, MAX_ARGUMENT_CHARS));
        assert_eq!(shown[MAX_ARGUMENTS], "… and 44 more");
    }

    proptest::proptest! {
        #![proptest_config(proptest::test_runner::Config {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            ..Default::default()
        })]
        #[test]
        fn a_password_is_masked_whatever_comes_before_it(before in "([-=:'\" /@é]|key|token|://|x){0,12}") {
            let shown = mask(&format!("app|{before}|--password=hunter2"));
            proptest::prop_assert!(!shown.contains("hunter2"), "{shown}");
        }
    }
}
