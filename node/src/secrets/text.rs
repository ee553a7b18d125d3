//! Secrets in a program's messages.
//!
//! A message is the reason for a failure, and `unexpected token: }` or `bad key: cutoff` must stay
//! readable. So where a name leaves doubt, only a value that looks made by a machine is masked.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::signs::{self, MASK, Name};

/// Each holds a secret in its group.
static SHAPES: LazyLock<[Regex; 6]> = LazyLock::new(|| {
    [
        // The password of a URL. Digits and a slash after the colon are a port.
        r"://[^ /:@]*:([0-9]*[^ 0-9/][^ ]*|[0-9]+)@[^ @/]*(?:[ /]|$)",
        // A quotation may have been cut short before the `@`.
        r"://[^ /:@]*:([0-9]*[^ 0-9/][^ /]*)…",
        // A token in the place of a URL's user.
        r"://([^ /:@]{16,})@",
        r#"(?i-u:authorization)['"]?[:=] *b?['"]?(?:Basic|Bearer|Digest|Negotiate|[Tt]oken) +([^ '"]+)"#,
        r"-----BEGIN [A-Z ]*PRIVATE KEY-----((?s).+?)(?:-----END|$)",
        r"hooks\.slack\.com/services/([A-Za-z0-9/]+)",
    ]
    .map(|shape| Regex::new(shape).expect("the tests compile it"))
});

/// Where the secrets in `text` are. They may overlap.
pub(super) fn find(text: &str) -> Vec<Range<usize>> {
    let mut found = Vec::new();
    if ["://", "-----", "hooks.", "uthorization", "UTHORIZATION"].iter().any(|sign| text.contains(sign)) {
        let captures = SHAPES.iter().flat_map(|shape| shape.captures_iter(text));
        found.extend(captures.filter_map(|groups| Some(groups.get(1)?.range())));
    }
    let is_name_char = |letter: char| letter.is_ascii_alphanumeric() || "-_.".contains(letter);
    for word in text.split(|letter| !is_name_char(letter)).filter(|word| !word.is_empty()) {
        let start = word.as_ptr().addr() - text.as_ptr().addr();
        let end = start + word.len();
        // `hf_energy_and_gradient` is a function.
        if signs::is_issued_token(word) && looks_random(word) {
            found.push(start..end);
        } else if let Some(value) = value_of(word, &text[..start], &text[end..]) {
            found.push(end + value.start..end + value.end);
        }
    }
    found
}

pub(super) fn masked(text: &str) -> String {
    let mut found = find(text);
    found.sort_by_key(|secret| secret.start);
    let (mut shown, mut done) = (String::new(), 0);
    for secret in found {
        if secret.start >= done {
            shown.extend([&text[done..secret.start], MASK]);
        }
        done = done.max(secret.end);
    }
    shown + &text[done..]
}

/// The place in `after` of the secret that `word` names, if it names one.
fn value_of(word: &str, before: &str, after: &str) -> Option<Range<usize>> {
    const QUOTES: [char; 2] = ['"', '\''];
    let name = Name::of(word);
    if name == Name::Ordinary || after.starts_with("::") {
        return None;
    }
    let (is_option, rest) = (word.starts_with('-'), after.trim_start_matches(['"', '\'', '\\']));
    let assigned = rest.trim_start_matches(' ').strip_prefix(['=', ':']);
    // Python prints a command as `['app', '--password', 'x']`.
    let next_word = || rest.strip_prefix(", ").filter(|_| is_option).or(rest.strip_prefix(' '));
    let opening = assigned.or_else(next_word)?.trim_start_matches([' ', '>', '\\']);
    let (value, quote) = match opening.chars().next()? {
        quote if QUOTES.contains(&quote) => (&opening[1..], Some(quote)),
        _ => (opening, None),
    };
    let in_query = before.ends_with(['?', '&']);
    let ends = |letter: char| match quote {
        Some(quote) => letter == quote,
        None => letter.is_whitespace() || QUOTES.contains(&letter) || (in_query && letter == '&'),
    };
    let (start, length) = (after.len() - value.len(), value.find(ends).unwrap_or(value.len()));
    let (value, sentence_goes_on) = (&value[..length], quote.is_none() && value[length..].starts_with(' '));
    let bare = value.trim_end_matches([',', ')', '.']);
    let is_secret = match name {
        _ if ["", "=", "None", "null", MASK].contains(&bare) || value.starts_with("--") => false,
        // A path only says where a secret is.
        _ if value.starts_with('/') && !looks_random(value) => false,
        _ if looks_random(value) => true,
        _ if in_query || (is_option && word.ends_with("token")) => true,
        _ if word == "Bearer" => value.len() >= 8 && !value.chars().all(char::is_lowercase),
        Name::Secret if is_option => true,
        // `cannot read the secret: No such file` is a sentence.
        Name::Secret if rest.starts_with(':') => !(sentence_goes_on && bare.chars().all(char::is_alphabetic)),
        Name::Secret => assigned.is_some(),
        _ => false,
    };
    is_secret.then_some(start..start + length)
}

/// Whether `word` has a run of twelve letters and digits that keeps changing between their kinds.
fn looks_random(word: &str) -> bool {
    word.split(|letter: char| !letter.is_ascii_alphanumeric()).filter(|run| run.len() >= 12).any(|run| {
        let pairs = || run.as_bytes().windows(2);
        let digits = pairs().filter(|pair| pair[0].is_ascii_digit() != pair[1].is_ascii_digit()).count();
        let capitals = run.bytes().filter(u8::is_ascii_uppercase).count();
        digits >= 2 || capitals * 3 >= run.len() || run.len() >= 32
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_masked_in_the_forms_that_programs_print() {
        // The secret stands between bars.
        for line in [
            "OperationalError: could not connect to postgres://ada:|hun@ter/2|@db:5432/runs",
            "failed: redis://:|1234|@cache and more",
            "request failed: postgres://ada:|cutSho|…",
            "fatal: cannot clone https://|0a1b2c3d4e5f6a7b8c9d|@git.example.org/x",
            "401 for https://host/data?X-Amz-Signature=|abc|&part=2",
            "403 for https://host/data?a=1&token=|hunter| (retrying)",
            "headers={'Authorization': '|Bearer abc.def|'}",
            "sent Bearer |madeUp4Rt8mZ| and was refused",
            "Command '['app', '--password', '|two words|', 'in.dat']' returned 1",
            "cannot run app --api-key |hunter| in.dat",
            "cannot run app --token=|hunter| in.dat",
            r#"bad config {"db": {"password": "|a b|", "n": 1}}"#,
            "login failed: host=db password=|hunter| user=ada",
            "Invalid password: |hunter|",
            "DB_PASS = |hunter|",
            "invalid token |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| for repo",
            "InvalidAccessKeyId: |AKIAMADEUPMADEUPMADE|",
            "wrong key: |9f8e7d6c5b4a39281706|",
            "cannot parse -----BEGIN RSA PRIVATE KEY-----| MIIEow IBAAKC |-----END RSA",
        ] {
            let parts: Vec<&str> = line.split('|').collect();
            assert_eq!(masked(&parts.concat()), [parts[0], MASK, parts[2]].concat());
        }
        assert!(!masked("curl -H Authorization: Basic aHVudGVy failed").contains("aHVudGVy"));
    }

    #[test]
    fn the_reason_for_a_failure_stays_readable() {
        for line in [
            "KeyError: 'temperature'",
            "SyntaxError: unexpected token: }",
            "unknown key: 'ecutwfcc' in pass: 3, sig=11",
            "Missing key(s) in state_dict; bad key: encoder.layers.11.self_attention.weight",
            "no matching signature: (float64, int32)",
            "in Token::parse and std::map<Key, Secret>::at",
            "hf_energy_and_gradient at /home/ada/hf_calculations_2024/scf.f90:12",
            "cannot read the secret: No such file or directory",
            "password authentication failed for user \"ada\"",
            "pad_token=None, PWD=/home/ada/run2",
            "pw.x: error; pw: cannot reach http://host:8080/a@b or ssh://git@host/x",
            "Bearer authentication is required",
        ] {
            assert_eq!(masked(line), line);
        }
    }

    proptest::proptest! {
        #![proptest_config(proptest::test_runner::Config {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            ..Default::default()
        })]
        #[test]
        fn a_password_is_masked_whatever_comes_before_it(before in "([-=:'\" /@é…]|key|secret|://|x){0,12}") {
            let shown = masked(&format!("{before} --password=hunter2"));
            proptest::prop_assert!(!shown.contains("hunter2"), "{shown}");
        }
    }
}
