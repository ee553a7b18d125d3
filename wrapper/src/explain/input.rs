//! Reads one saved file, plain or gzip, in flat memory, and refuses what is not text.

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;
use firstfault_diagnosis::scan::Scanner;
use flate2::read::MultiGzDecoder;
use infer::MatcherType;

use super::threads::{self, Input, PIECE_BYTES};

/// How much of a file's start decides what it is.
const HEAD: u64 = 4096;

pub enum Outcome {
    Whole,
    Empty,
    CutShort(io::Error),
    Unreadable(io::Error),
    /// What it is instead of text.
    Binary(String),
}

/// Feeds the text of `file`, or of standard input for `-`, to a stream of the scanner.
pub fn read(file: &Path, scanner: &mut Scanner, stream: usize) -> Outcome {
    let (head, error, mut rest) = match open(file) {
        Ok(opened) => opened,
        Err(error) => return Outcome::Unreadable(error),
    };
    if let Some(what) = binary(&head) {
        return Outcome::Binary(what);
    }
    scanner.feed(stream, &head);
    match error {
        Some(error) if head.is_empty() => return Outcome::Unreadable(error),
        Some(error) => return Outcome::CutShort(error),
        None if head.len() < HEAD as usize && head.trim_ascii().is_empty() => return Outcome::Empty,
        None if head.len() < HEAD as usize => return Outcome::Whole,
        None => {}
    }
    // Most files end before threads would pay.
    let mut start = Vec::new();
    let outcome = rest.by_ref().take(4 * PIECE_BYTES as u64).read_to_end(&mut start);
    scanner.feed(stream, &start);
    let outcome = outcome.and_then(|length| {
        if length < 4 * PIECE_BYTES { Ok(()) } else { threads::scan(rest, scanner, stream) }
    });
    outcome.map_or_else(Outcome::CutShort, |()| Outcome::Whole)
}

/// The first bytes of the text, the error that cut them short if one did, and the rest.
type Opened = (Vec<u8>, Option<io::Error>, Input);

fn open(file: &Path) -> io::Result<Opened> {
    let raw: Input = if file == Path::new("-") { Box::new(io::stdin()) } else { Box::new(File::open(file)?) };
    let unpacked: Input = match split_head(raw) {
        (head, None, rest) if infer::archive::is_gz(&head) => {
            Box::new(MultiGzDecoder::new(Cursor::new(head).chain(rest)))
        }
        (head, None, rest) => Box::new(Cursor::new(head).chain(rest)),
        failed => return Ok(failed),
    };
    Ok(split_head(Box::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).build(unpacked))))
}

fn split_head(mut reader: Input) -> Opened {
    let mut head = Vec::new();
    let error = reader.by_ref().take(HEAD).read_to_end(&mut head).err();
    (head, error, reader)
}

/// What kind of binary file starts so. A log can start with the letters of a signature, and can have the
/// runs of NULs that a crashed node leaves, but it has few other control characters.
fn binary(head: &[u8]) -> Option<String> {
    let controls = head.iter().filter(|byte| matches!(byte, 1..=6 | 0x0e..=0x1a | 0x1c..=0x1f)).count();
    let Some(kind) = infer::get(head).filter(|kind| controls > 0 && kind.matcher_type() != MatcherType::Text)
    else {
        return (controls > 4 && controls * 25 > head.len()).then(|| "binary, not text".to_owned());
    };
    Some(match (kind.matcher_type(), kind.extension()) {
        (MatcherType::App, _) => "a binary program or core file, not a job's output".to_owned(),
        (_, "xz") => unpack_with("xz", "xzcat"),
        (_, "zst") => unpack_with("zstd", "zstdcat"),
        (_, "bz2") => unpack_with("bzip2", "bzcat"),
        (_, archive @ ("zip" | "tar" | "gz" | "7z")) => {
            format!("a binary {archive} archive: unpack it first")
        }
        (_, extension) => format!("a binary {extension} file, not text"),
    })
}

fn unpack_with(format: &str, command: &str) -> String {
    format!("binary, compressed with {format}: use `{command} FILE | firstfault explain -`")
}
