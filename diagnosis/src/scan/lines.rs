//! Cuts text into lines, without the quote marks of mail and the line numbers of viewers.

use std::ops::Range;

/// A line of the text.
pub struct Piece {
    pub range: Range<usize>,
    pub quote_depth: u8,
}

/// Quoted lines that an archive has run together are cut at their quote marks.
pub fn split(text: &[u8]) -> Vec<Piece> {
    let (mut pieces, mut start) = (Vec::new(), 0);
    // Quoted text that was wrapped anew has its old quote marks anywhere in a line.
    let has = |mark: &[u8]| memchr::memmem::find(text, mark).is_some();
    let is_rewrapped = has(b" >\n") && has(b"\n> ") && has(b" > ");
    for end in memchr::memchr2_iter(b'\n', b'\r', text).chain([text.len()]) {
        let line = &text[start..end];
        let is_mark = |&at: &usize| {
            at > 0 && line[at - 1] == b' ' && matches!(line.get(at + 1), Some(b' ' | b'>') | None)
        };
        let marks = memchr::memchr_iter(b'>', line).filter(is_mark);
        // A comparison stands between numbers or names, and seldom thrice on a line.
        let is_joined = is_rewrapped
            || (line.len() > 100 && marks.clone().nth(if line[0] == b'>' { 0 } else { 2 }).is_some());
        let (base, mut from, mut last_mark) = (start, start, start);
        for mark in marks.filter(|_| is_joined).map(|at| base + at).chain([end]) {
            if mark == end || text[last_mark..mark].iter().any(|byte| !b"> ".contains(byte)) {
                pieces.push(unquoted(text, from..mark));
                from = mark;
            }
            last_mark = mark;
        }
        start = end + 1;
    }
    strip_line_numbers(text, &mut pieces);
    pieces
}

fn unquoted(text: &[u8], range: Range<usize>) -> Piece {
    let marks = text[range.clone()].iter().take_while(|byte| b"> \t".contains(byte));
    let quote_depth = marks.clone().filter(|&&byte| byte == b'>').count().min(255) as u8;
    let width = marks.enumerate().filter(|(_, byte)| **byte == b'>').last().map_or(0, |(at, _)| at + 1);
    Piece { range: range.start + width..range.end, quote_depth }
}

/// Removes the numbers of `cat -n`, `less -N`, `grep -n` and code viewers, which could pass for ranks.
fn strip_line_numbers(text: &[u8], pieces: &mut [Piece]) {
    let numbers: Vec<Option<(u64, usize, u8)>> =
        pieces.iter().map(|piece| leading_number(&text[piece.range.clone()])).collect();
    let numbered: Vec<u64> = numbers.iter().flatten().map(|&(number, ..)| number).collect();
    let filled = pieces.iter().filter(|piece| !piece.range.is_empty()).count();
    let all_rise =
        numbered.len() >= 2 && numbered.len() * 10 >= filled * 9 && numbered.is_sorted_by(|a, b| a < b);
    let all_count = all_rise && numbered.windows(2).all(|pair| pair[0] + 1 == pair[1]);
    let lacks_space = pieces.iter().zip(&numbers).any(|(piece, number)| {
        number.is_some_and(|(_, width, _)| {
            text.get(piece.range.start + width + 1).is_some_and(u8::is_ascii_graphic)
        })
    });
    for (place, piece) in pieces.iter_mut().enumerate() {
        let Some((number, width, separator)) = numbers[place] else { continue };
        let is_padded = width >= 6 && text[piece.range.start] == b' ';
        let near = &numbers[place.saturating_sub(2)..numbers.len().min(place + 3)];
        let has_neighbour = near.iter().flatten().any(|other| other.0.abs_diff(number) == 1);
        let is_line_number = match separator {
            b'\t' if is_padded => true,
            // srun's label has a space after its colon, and POE's has none but stands in no order.
            b':' => all_rise && numbered[0] > 0 && lacks_space,
            _ => (is_padded && has_neighbour) || (all_count && numbered[0] == 1),
        };
        if is_line_number {
            piece.range.start = piece.range.end.min(piece.range.start + width + 1);
        }
    }
}

/// A line's first number, the width up to its end, and the byte after it.
fn leading_number(line: &[u8]) -> Option<(u64, usize, u8)> {
    let padding = line.iter().take_while(|&&byte| byte == b' ').count();
    let width = padding + line[padding..].iter().take(9).take_while(|byte| byte.is_ascii_digit()).count();
    let separator = line.get(width).copied().unwrap_or(b' ');
    let number = std::str::from_utf8(&line[padding..width]).ok()?.parse().ok()?;
    b" \t:".contains(&separator).then_some((number, width, separator))
}
