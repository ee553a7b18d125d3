//! Tells a message from a sentence about it.

use std::sync::LazyLock;

use crate::patterns::Expression;

/// How much of a line before a match is read.
pub const REACH: usize = 72;

/// Words that make the rest of their clause a supposition.
static SUPPOSES: LazyLock<Expression> = LazyLock::new(|| {
    Expression::built_in(concat!(
        r"(?:^|\s)(?:if|unless|whether|might|(?-i:may)|could be|would|avoids?|prevents?|never|in case|such as",
        r"|no longer|risk of|(?:check|look|search|watch|grep)(?:s|ing|ed)? for)\s[^-.,:;!?=*>\[\]]{0,50}(?:\*\*\* )?\z",
    ))
});

/// A person's account, or a quotation in one.
static REPORTS: LazyLock<Expression> =
    LazyLock::new(|| Expression::built_in(r#"(?-i:\b(?:I|[Ww]e|[Mm]y)) [a-z][^.:;!?\[]{0,50}\z|\s["`']\z"#));

/// Whether the start of a line only supposes what follows, as in "if you see Segmentation fault".
pub fn supposes(before: &[u8]) -> bool {
    // Open MPI says "It appears as if" of what has happened.
    has_words(before) && SUPPOSES.is_in(before) && memchr::memmem::find(before, b"as if ").is_none()
}

/// Whether somebody is telling of the message that follows.
pub fn reports(before: &[u8]) -> bool {
    has_words(before) && REPORTS.is_in(before)
}

/// Whether a key was written otherwise than its system writes it. A first letter can change with its place.
pub fn is_respelt(key: &str, text: &[u8]) -> bool {
    let letters =
        |text: &'_ [u8]| text.iter().copied().filter(u8::is_ascii_alphabetic).skip(1).collect::<Vec<u8>>();
    letters(key.as_bytes()) != letters(text)
}

/// Spares most messages the expressions.
fn has_words(before: &[u8]) -> bool {
    before.contains(&b' ')
}

/// Scripts that are echoed or traced, the source lines of a traceback, and firstfault's own notices only
/// mention failures.
pub fn is_mention(line: &[u8]) -> bool {
    const STARTS: [&str; 9] =
        ["+ ", "++ ", "echo ", "grep ", "raise ", "except ", "print(", "if grep ", "firstfault: "];
    STARTS.iter().any(|start| line.starts_with(start.as_bytes()))
}
