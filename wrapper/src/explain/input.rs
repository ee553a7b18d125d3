//! Reads one saved file, plain or gzip, in flat memory, and refuses what is not text.

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;
use infer::MatcherType;

/// How much of a file's start decides what it is.
const HEAD: u64 = 4096;
const BUFFER: usize = 64 << 10;

pub enum Outcome {
    Whole,
    Empty,
    CutShort(io::Error),
    Unreadable(io::Error),
    /// What it is instead of text.
    Binary(String),
}

/// Hands the text of `file`, or of standard input for `-`, to `take` piece by piece.
pub fn read(file: &Path, mut take: impl FnMut(&[u8])) -> Outcome {
    let (head, error, mut rest) = match open(file) {
        Ok(opened) => opened,
        Err(error) => return Outcome::Unreadable(error),
    };
    if let Some(what) = binary(&head) {
        return Outcome::Binary(what);
    }
    take(&head);
    match error {
        Some(error) if head.is_empty() => return Outcome::Unreadable(error),
        Some(error) => return Outcome::CutShort(error),
        None if head.len() < HEAD as usize && head.trim_ascii().is_empty() => return Outcome::Empty,
        None if head.len() < HEAD as usize => return Outcome::Whole,
        None => {}
    }
    let mut buffer = vec![0; BUFFER];
    loop {
        match rest.read(&mut buffer) {
            Ok(0) => return Outcome::Whole,
            Ok(length) => take(&buffer[..length]),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Outcome::CutShort(error),
        }
    }
}

/// The first bytes of the text, the error that cut them short if one did, and the rest.
type Opened = (Vec<u8>, Option<io::Error>, Box<dyn Read>);

fn open(file: &Path) -> io::Result<Opened> {
    let raw: Box<dyn Read> =
        if file == Path::new("-") { Box::new(io::stdin()) } else { Box::new(File::open(file)?) };
    let unpacked: Box<dyn Read> = match split_head(raw) {
        (head, None, rest) if infer::archive::is_gz(&head) => {
            Box::new(MultiGzDecoder::new(Cursor::new(head).chain(rest)))
        }
        (head, None, rest) => Box::new(Cursor::new(head).chain(rest)),
        failed => return Ok(failed),
    };
    Ok(split_head(Box::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).build(unpacked))))
}

fn split_head(mut reader: Box<dyn Read>) -> Opened {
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
