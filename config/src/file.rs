//! Reads a small text file, whichever editor saved it.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileTypeExt;
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::{Error, Size};

/// Reads a small file whole. A named pipe is refused unopened, since opening one can wait for ever.
pub fn read_at_most(file: &Path, limit: Size) -> io::Result<Vec<u8>> {
    if file.symlink_metadata()?.file_type().is_fifo() {
        return Err(io::Error::other("is a named pipe, not a file"));
    }
    let mut bytes = Vec::new();
    File::open(file)?.take(limit.0 + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > limit.0 {
        return Err(io::Error::other(format!("is larger than the limit of {limit}")));
    }
    Ok(bytes)
}

/// Accepts UTF-8 with or without a byte-order mark, UTF-16 with one, and any kind of line end.
pub fn decode(bytes: &[u8], file: &Path) -> Result<String, Error> {
    let mut reader = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes);
    let mut decoded = Vec::new();
    reader.read_to_end(&mut decoded).map_err(|error| Error::new(file, error.to_string()))?;
    let text = str::from_utf8(&decoded).map_err(|error| Error {
        line: Some(decoded[..error.valid_up_to()].split(|byte| *byte == b'\n').count()),
        ..Error::new(file, "is not valid UTF-8: save it as UTF-8 text")
    })?;
    if text.contains('\0') {
        return Err(Error::new(file, "holds NUL bytes: save it as UTF-8 text"));
    }
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}
