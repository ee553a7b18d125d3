//! A stretch of output with the damage of its journey undone.
//!
//! After [`pasted`] has restored the characters, mail quotes, line numbers, time stamps and rank labels
//! are removed, and every run of white space becomes one space or one line break. A pattern's space
//! matches either, so re-wrapped and run-together lines read like the original.

use std::ops::Range;

use super::line_prefix::{self, LinePrefix};
use super::lines;
use super::pasted::{self, Restored};

/// Open MPI puts its help texts between rules of so many dashes.
const HELP_RULE: usize = 74;
/// The lengths at which mail clients break lines.
const WRAPPED: Range<usize> = 48..81;
const USUAL_WRAP: usize = 60;

/// Normalised text, and the way back to where it came from.
pub struct Normalised {
    /// Starts and ends with a line break.
    pub text: Vec<u8>,
    /// For each byte of `text`, its place in the raw bytes.
    places: Vec<u32>,
    lines: Vec<Line>,
    pub has_quotes: bool,
}

/// A line that is not blank.
pub struct Line {
    pub start: usize,
    pub end: usize,
    /// How many line feeds precede it in the raw bytes.
    pub number: u64,
    pub prefix: LinePrefix,
    /// The white space that it had after its prefix.
    pub indent: usize,
    pub quote_depth: u8,
    /// It is part of one of Open MPI's help texts.
    pub in_help: bool,
}

impl Normalised {
    pub fn new(raw: &[u8]) -> Self {
        let restored = pasted::restore(raw);
        let pieces = lines::split(&restored.text);
        let room = restored.text.len() + 2;
        let mut log = Self {
            text: Vec::with_capacity(room),
            places: Vec::with_capacity(room),
            lines: Vec::with_capacity(pieces.len()),
            has_quotes: pieces.iter().any(|piece| piece.quote_depth > 0),
        };
        log.text.push(b'\n');
        log.places.push(0);
        let mut line_feeds = memchr::memchr_iter(b'\n', raw).peekable();
        let (mut number, mut in_help, mut in_julia_stack) = (0, false, false);
        for piece in pieces.iter().filter(|piece| !piece.range.is_empty()) {
            let place = restored.places[piece.range.start] as usize;
            while line_feeds.next_if(|&feed| feed < place).is_some() {
                number += 1;
            }
            let text = restored.text[piece.range.clone()].trim_ascii();
            let is_help_rule = text.len() == HELP_RULE && text.iter().all(|&byte| byte == b'-');
            in_help ^= is_help_rule;
            // Julia numbers its frames as Hydra labels ranks, but indents them.
            in_julia_stack =
                text == b"Stacktrace:" || (in_julia_stack && restored.text[piece.range.start] == b' ');
            if let Some((range, prefix, indent)) =
                log.add_line(&restored, piece.range.clone(), !in_julia_stack)
            {
                let Range { start, end } = range;
                log.lines.push(Line {
                    start,
                    end,
                    number,
                    prefix,
                    indent,
                    quote_depth: piece.quote_depth,
                    in_help,
                });
            }
        }
        log
    }

    /// Adds a line unless it is blank, and gives its place, its prefix and its indentation.
    fn add_line(
        &mut self,
        from: &Restored,
        range: Range<usize>,
        has_prefix: bool,
    ) -> Option<(Range<usize>, LinePrefix, usize)> {
        let start = self.text.len();
        let (mut last, mut run) = (b' ', 0);
        for (&byte, &place) in from.text[range.clone()].iter().zip(&from.places[range.clone()]) {
            let byte = if matches!(byte, b'\t' | 0x0b | 0x0c) { b' ' } else { byte };
            run = if byte == last { run + 1 } else { 0 };
            last = byte;
            if run == 0 || !(byte == b' ' || (run >= 3 && matches!(byte, b'-' | b'=' | b'*' | b'#'))) {
                self.text.push(byte);
                self.places.push(place);
            }
        }
        let end = start + self.text[start..].trim_ascii_end().len();
        let (prefix, width) =
            if has_prefix { line_prefix::read(&self.text[start..end]) } else { Default::default() };
        if start + width >= end {
            self.text.truncate(start);
            self.places.truncate(start);
            return None;
        }
        let first = from.places[range.clone()].partition_point(|&place| place < self.places[start + width]);
        let indent = from.text[range.start..range.start + first]
            .iter()
            .rev()
            .take_while(|byte| byte.is_ascii_whitespace())
            .count()
            // The space that ends a prefix is no indentation.
            .saturating_sub(usize::from(width > 0));
        let after = self.places[end - 1] + 1;
        self.text.truncate(end);
        self.places.truncate(end);
        self.text.drain(start..start + width);
        self.places.drain(start..start + width);
        self.text.push(b'\n');
        self.places.push(after);
        Some((start..end - width, prefix, indent))
    }

    /// The text with its line breaks as spaces.
    pub fn flat(&self) -> Vec<u8> {
        self.text.iter().map(|&byte| if byte == b'\n' { b' ' } else { byte }).collect()
    }

    /// Where `text[at]` stands in the raw bytes.
    pub fn raw_place(&self, at: usize) -> usize {
        self.places[at.min(self.places.len() - 1)] as usize
    }

    /// The first byte of the text that stands at or after this place in the raw bytes.
    pub fn place_of(&self, raw_place: usize) -> usize {
        self.places.partition_point(|&place| (place as usize) < raw_place)
    }

    /// The line that holds `text[at]`. A line break belongs to the line after it.
    pub fn line(&self, at: usize) -> Option<&Line> {
        self.lines_through(at).last()
    }

    /// The lines up to the one that holds `text[at]`.
    pub fn lines_through(&self, at: usize) -> &[Line] {
        &self.lines[..self.lines.partition_point(|line| line.start <= at + 1)]
    }

    /// The lines that start after `text[at]`.
    pub fn lines_after(&self, at: usize) -> &[Line] {
        &self.lines[self.lines.partition_point(|line| line.start <= at)..]
    }

    pub fn text_of(&self, line: &Line) -> &[u8] {
        &self.text[line.start..line.end]
    }

    /// Whether a mail client broke one line into these two, as far as that shows.
    pub fn was_wrapped(&self, earlier: &Line, line: &Line) -> bool {
        // A capital starts a new line, unless its word had no room on the last.
        let word = self.text_of(line).iter().take_while(|&&byte| byte != b' ').count();
        let had_room = line.start - earlier.start + word < USUAL_WRAP;
        line.quote_depth > 0
            && !(had_room && self.text[line.start].is_ascii_uppercase())
            && earlier.number + 1 == line.number
            && WRAPPED.contains(&(line.start - earlier.start))
            && self.text[line.start] != b'['
    }

    /// Where the line that holds `text[at]` began before it was wrapped.
    pub fn unwrapped_start(&self, at: usize) -> Option<usize> {
        match self.lines_through(at) {
            [.., earlier, line] if self.was_wrapped(earlier, line) => Some(earlier.start),
            lines => Some(lines.last()?.start),
        }
    }

    /// The end of the line that holds `text[at]`, or `limit` bytes on if that is sooner.
    pub fn line_end(&self, at: usize, limit: usize) -> usize {
        let at = at.min(self.text.len());
        let near = &self.text[at..self.text.len().min(at + limit)];
        at + memchr::memchr(b'\n', near).unwrap_or(near.len())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn normalised(raw: impl AsRef<[u8]>) -> String {
        String::from_utf8_lossy(&Normalised::new(raw.as_ref()).text).into_owned()
    }

    #[test]
    fn colours_nuls_quotes_and_spacing_are_removed() {
        assert_eq!(
            normalised(b"\xef\xbb\xbf> > \x1b[1;31mbad\0\x1b[0m \t news \r\n>\r\n> ------\n"),
            "\nbad news\n---\n"
        );
    }

    #[test]
    fn a_comparison_and_a_programs_own_angle_brackets_survive() {
        assert_eq!(normalised("(9 > 8) in <module>"), "\n(9 > 8) in <module>\n");
        assert_eq!(normalised("<span class=\"q\">&gt; a &amp; b</span><br>c"), "\na & b\nc\n");
    }

    #[test]
    fn line_numbers_are_no_ranks_and_ranks_are_no_line_numbers() {
        let ranks = |raw: &str| -> Vec<_> {
            Normalised::new(raw.as_bytes()).lines.iter().map(|line| line.prefix.rank).collect()
        };
        assert_eq!(ranks("12:one\n40:two\n"), [None, None]);
        assert_eq!(ranks("12: one\n40: two\n"), [Some(12), Some(40)]);
        assert_eq!(ranks("     1\t7: one\n"), [Some(7)]);
    }

    #[test]
    fn lines_keep_their_numbers_past_blank_ones_and_progress_bars() {
        let log = Normalised::new(b"a\n\n\n1%\r2%\rb");
        assert_eq!(log.line(log.text.len() - 2).map(|line| line.number), Some(3));
    }
}
