//! Undoes what terminals, pagers, mail and web pages do to single characters.

/// Text, and for each of its bytes the place in the raw bytes.
#[derive(Default)]
pub struct Restored {
    pub text: Vec<u8>,
    pub places: Vec<u32>,
}

/// The width at which a terminal or a pager breaks a line, in the middle of a word if need be.
const TERMINAL_WIDTH: usize = 80;

const REPLACED: [(&str, &str); 19] = [
    ("\u{feff}", ""),
    ("\u{200b}", ""),
    ("\u{a0}", " "),
    ("\u{2018}", "'"),
    ("\u{2019}", "'"),
    ("\u{201c}", "\""),
    ("\u{201d}", "\""),
    ("&gt;", ">"),
    ("&lt;", "<"),
    ("&amp;", "&"),
    ("&quot;", "\""),
    ("&#34;", "\""),
    ("&#39;", "'"),
    ("&#x27;", "'"),
    ("&apos;", "'"),
    ("&nbsp;", " "),
    ("&#160;", " "),
    ("^M\n", "\n"),
    ("^@", ""),
];

/// How the escape character is spelt by `cat -v`, by `less`, by syslog and in source code.
const ESCAPES: [&str; 6] = ["^[[", "ESC[", "#033[", "\\033[", "\\x1b[", "\\u001b["];

pub fn restore(raw: &[u8]) -> Restored {
    let has = |mark: &str| memchr::memmem::find(raw, mark.as_bytes()).is_some();
    let is_quoted_printable =
        has("=3D") || has("=20\n") || has("=20\r") || has("quoted-printable") || has_soft_break(raw);
    let mut restored =
        Restored { text: Vec::with_capacity(raw.len()), places: Vec::with_capacity(raw.len()) };
    let mut at = 0;
    while at < raw.len() {
        let plain =
            raw[at..].iter().position(|&byte| IS_SPECIAL[usize::from(byte)]).unwrap_or(raw.len() - at);
        restored.text.extend_from_slice(&raw[at..at + plain]);
        restored.places.extend(at as u32..(at + plain) as u32);
        at += plain;
        if at < raw.len() {
            let (byte, length) = special(&raw[at..], is_quoted_printable);
            restored.text.extend(byte);
            restored.places.extend(byte.map(|_| at as u32));
            at += length;
        }
    }
    join_broken_lines(&mut restored);
    restored
}

/// The bytes that [`special`] can change.
const IS_SPECIAL: [bool; 256] = {
    let (mut table, mut byte) = ([false; 256], 0);
    while byte < 256 {
        table[byte] = matches!(byte as u8, 0..=8 | 0x0e..0x20 | 0x7f | b'&' | b'<' | b'=' | b'^' | b'\\' | b'#' | b'E' | 0xc2 | 0xe2 | 0xef);
        byte += 1;
    }
    table
};

/// What the start of `rest` stands for, and how long it is.
fn special(rest: &[u8], is_quoted_printable: bool) -> (Option<u8>, usize) {
    let hex = |byte: &u8| char::from(*byte).to_digit(16).filter(|_| !byte.is_ascii_lowercase());
    let unchanged = (Some(rest[0]), 1);
    match rest {
        [0x1b, sequence @ ..] => (None, 1 + escape_length(sequence)),
        [..0x20 | 0x7f, ..] => (None, 1),
        [b'=', b'\n', ..] if is_quoted_printable => (None, 2),
        [b'=', b'\r', b'\n', ..] if is_quoted_printable => (None, 3),
        [b'=', high, low, ..] if is_quoted_printable => match hex(high).zip(hex(low)) {
            Some((high, low)) => (Some((high * 16 + low) as u8), 3),
            None => unchanged,
        },
        [b'=', ..] => unchanged,
        [b'<', ..] => html_tag(rest).unwrap_or(unchanged),
        // Markdown's escapes.
        [b'\\', mark @ (b'[' | b']' | b'_' | b'*' | b'#' | b'"'), ..] if !rest.starts_with(b"\\___") => {
            (Some(*mark), 2)
        }
        _ => {
            let starts = |mark: &str| rest.starts_with(mark.as_bytes());
            let escape = ESCAPES.into_iter().find(|escape| starts(escape)).map(str::len);
            let replaced = || REPLACED.into_iter().find(|(mark, _)| starts(mark));
            match escape {
                Some(length) => (None, length - 1 + escape_length(&rest[length - 1..])),
                None => replaced().map_or(unchanged, |(mark, plain)| (plain.bytes().next(), mark.len())),
            }
        }
    }
}

/// Quoted-printable breaks a long line at 76 columns, the last of which is `=`.
fn has_soft_break(raw: &[u8]) -> bool {
    memchr::memmem::find_iter(raw, b"=\n").any(|end| {
        end >= 75
            && raw[end - 1] != b'='
            && memchr::memrchr(b'\n', &raw[..end]).map_or(0, |at| at + 1) == end - 75
    })
}

/// Only tags that pages use, since logs have `<stderr>`, `<module>` and templates of their own.
fn html_tag(rest: &[u8]) -> Option<(Option<u8>, usize)> {
    let name = rest[1..].strip_prefix(b"/").unwrap_or(&rest[1..]);
    let (name, after) = name.split_at(name.iter().take(11).position(|byte| !byte.is_ascii_alphabetic())?);
    let breaks_line = match std::str::from_utf8(name).ok()?.to_ascii_lowercase().as_str() {
        "br" | "p" | "div" | "pre" | "li" | "tr" | "blockquote" => true,
        "span" | "code" | "a" | "b" | "i" | "em" | "strong" | "font" | "tt" | "td" | "wbr" => false,
        _ => return None,
    };
    let end = after.iter().take(300).position(|&byte| byte == b'>').filter(|_| b" />".contains(&after[0]))?;
    let is_last = matches!(after.get(end + 1), Some(b'\n' | b'\r'));
    Some(((breaks_line && !is_last).then_some(b'\n'), rest.len() - after.len() + end + 1))
}

/// The length of a terminal's control sequence after its escape character.
fn escape_length(sequence: &[u8]) -> usize {
    let through = |is_last: fn(&u8) -> bool| {
        sequence.iter().skip(1).take(256).position(is_last).map_or(1, |last| last + 2)
    };
    match sequence {
        [b'[', ..] => through(|byte| !(0x20..0x40).contains(byte)),
        [b']', ..] => through(|byte| matches!(byte, 0x07 | b'\\')),
        [b'(' | b')', _, ..] => 2,
        _ => 0,
    }
}

/// Joins the lines that fill a terminal's width to the next, if no line is longer.
fn join_broken_lines(restored: &mut Restored) {
    let text = &restored.text;
    let (mut start, mut breaks) = (0, Vec::new());
    for end in memchr::memchr_iter(b'\n', text).chain([text.len()]) {
        let line = text[start..end].strip_suffix(b"\r").unwrap_or(&text[start..end]);
        // A box of the same width has the same mark on both sides.
        let is_box = || line[0] == line[line.len() - 1] && line[0].is_ascii_punctuation() && line[0] != b'=';
        let is_quoted_on = || line[0] == b'>' && text[end + 1] == b'>';
        match line.len() {
            TERMINAL_WIDTH if end + 1 < text.len() && !is_box() && !is_quoted_on() => {
                breaks.push(start + line.len()..end + 1)
            }
            ..=TERMINAL_WIDTH => {}
            _ => return,
        }
        start = end + 1;
    }
    // A table of that width has lines that all start alike.
    let starts_anew = |gap: &std::ops::Range<usize>| {
        text.get(gap.end..gap.end + 3) == text.get(gap.start - TERMINAL_WIDTH..gap.start - TERMINAL_WIDTH + 3)
    };
    if breaks.iter().filter(|gap| starts_anew(gap)).count() * 2 > breaks.len() {
        return;
    }
    let mut kept = vec![true; text.len()];
    breaks.into_iter().for_each(|gap| kept[gap].fill(false));
    let (mut for_text, mut for_places) = (kept.iter(), kept.iter());
    restored.text.retain(|_| for_text.next() == Some(&true));
    restored.places.retain(|_| for_places.next() == Some(&true));
}
