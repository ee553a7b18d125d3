//! The `patterns` section: a site's own messages and advice. The scanner defines its shape.

use firstfault_diagnosis::scan::{MAX_KEY, MIN_KEY};
use firstfault_diagnosis::site::Message;
pub use firstfault_diagnosis::site::Site as Patterns;
use firstfault_record::{Cause, Detail, Owner, Weight};

use crate::{Invalid, near_miss};

/// Every prefix checks the settings before its job starts, and every record carries the advice.
const MAX_MESSAGES: usize = 200;
const MAX_TEXT: usize = 500;
/// Causes and details are listed in an error. The hundreds of patterns are not.
const MAX_LISTED: usize = 100;

pub(crate) fn check(patterns: &Patterns) -> Result<(), Invalid> {
    let too_many = format!("has more than the limit of {MAX_MESSAGES} messages");
    Invalid::unless(patterns.messages.len() <= MAX_MESSAGES, "patterns.messages", &too_many)?;
    for (place, message) in patterns.messages.iter().enumerate() {
        let key = format!("patterns.messages[{place}]");
        let is_new = patterns.messages[..place].iter().all(|earlier| earlier.name != message.name);
        Invalid::unless(is_new, &format!("{key}.name"), "is the name of an earlier message")?;
        check_message(&key, message)?;
    }
    for (subject, text) in &patterns.advice {
        let key = format!("patterns.advice.{subject}");
        if subject.contains('.') {
            one_of(&key, subject, patterns.pattern_names().iter().map(String::as_str))?;
        } else {
            let details = Detail::ALL.iter().map(Detail::as_str);
            one_of(&key, subject, causes().chain(details).chain([Patterns::ANY_CAUSE]))?;
        }
        check_text(&key, text)?;
    }
    Ok(())
}

fn check_message(key: &str, message: &Message) -> Result<(), Invalid> {
    let field = |name: &str| format!("{key}.{name}");
    check_text(&field("name"), &message.name)?;
    let fits = message.key().split('|').all(|words| (MIN_KEY..=MAX_KEY).contains(&words.len()));
    let length = format!("must be {MIN_KEY} to {MAX_KEY} bytes long, as must each alternative between `|`");
    Invalid::unless(fits, &field("contains"), &length)?;
    one_of(&field("cause"), message.cause.as_str(), causes())?;
    let weights = [&Weight::Fatal, &Weight::Error, &Weight::Clue, &Weight::Quote];
    one_of(&field("weight"), message.weight.as_str(), weights.map(Weight::as_str))?;
    one_of(&field("owner"), message.owner.as_str(), Owner::ALL.iter().map(Owner::as_str))?;
    for (name, text) in [("regex", &message.regex), ("says", &message.says), ("advice", &message.advice)] {
        text.iter().try_for_each(|text| check_text(&field(name), text))?;
    }
    message.regex_problem().map_or(Ok(()), |problem| Err(Invalid::new(field("regex"), problem)))
}

fn causes() -> impl Iterator<Item = &'static str> {
    Cause::ALL.iter().filter(|cause| **cause != Cause::None).map(Cause::as_str)
}

fn one_of<'a>(key: &str, word: &str, choices: impl IntoIterator<Item = &'a str>) -> Result<(), Invalid> {
    let choices: Vec<&str> = choices.into_iter().collect();
    let hint = match near_miss(word, choices.iter().copied()) {
        _ if choices.contains(&word) => return Ok(()),
        Some(choice) => format!("did you mean `{choice}`?"),
        None if choices.len() > MAX_LISTED => "a finding's `pattern` in a record gives the name".to_owned(),
        None => format!("expected one of: {}", choices.join(", ")),
    };
    Err(Invalid::new(
        key,
        format!("unknown value `{}`; {hint}", firstfault_diagnosis::escape::clip(word, 64)),
    ))
}

fn check_text(key: &str, text: &str) -> Result<(), Invalid> {
    Invalid::unless(!text.trim().is_empty(), key, "is empty")?;
    Invalid::unless(text.len() <= MAX_TEXT, key, &format!("is longer than the limit of {MAX_TEXT} bytes"))
}
