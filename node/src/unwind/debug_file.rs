//! Finds debug information that was split off a binary, in the places where GDB looks.

use std::fs::{File, OpenOptions};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use object::read::elf::ElfFile64;
use object::{Endianness, Object, ReadCache};

const DEBUG_ROOT: &str = "usr/lib/debug";

pub type Elf<'a> = ElfFile64<'a, Endianness, &'a ReadCache<File>>;

/// Opens a regular file. Anything else, such as a pipe left under its name, is refused at once.
pub fn open_regular(path: &Path) -> io::Result<File> {
    let file = OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path)?;
    if file.metadata()?.is_file() { Ok(file) } else { Err(io::Error::other("not a regular file")) }
}

/// The debug file of the binary at `path`, below `root`. One from another build is never taken.
pub fn separate(root: &Path, path: &Path, elf: &Elf) -> Option<PathBuf> {
    let build_id = elf.build_id().ok().flatten();
    if let Some(found) = build_id.and_then(|id| by_build_id(root, id)) {
        return Some(found);
    }
    let (name, checksum) = elf.gnu_debuglink().ok()??;
    let (directory, name) = (path.parent()?, std::ffi::OsStr::from_bytes(name));
    let mirror = root.join(DEBUG_ROOT).join(directory.strip_prefix(root).ok()?);
    let mut candidates =
        [directory, &directory.join(".debug"), &mirror].map(|place| place.join(name)).into_iter();
    candidates.find(|candidate| match build_id {
        Some(id) => candidate != path && has_build_id(candidate, id),
        None => crc32(candidate).is_ok_and(|found| found == checksum),
    })
}

/// The file into which `dwz` moved what several debug files have in common.
pub fn supplement(root: &Path, path: &Path, elf: &Elf) -> Option<PathBuf> {
    let (name, build_id) = elf.gnu_debugaltlink().ok()??;
    let name = Path::new(std::ffi::OsStr::from_bytes(name));
    let named = match name.strip_prefix("/") {
        Ok(absolute) => root.join(absolute),
        Err(_) => path.canonicalize().unwrap_or_else(|_| path.to_owned()).parent()?.join(name),
    };
    if has_build_id(&named, build_id) { Some(named) } else { by_build_id(root, build_id) }
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn by_build_id(root: &Path, id: &[u8]) -> Option<PathBuf> {
    let (first, rest) = id.split_at_checked(1)?;
    let path = root.join(format!("{DEBUG_ROOT}/.build-id/{}/{}.debug", hex(first), hex(rest)));
    has_build_id(&path, id).then_some(path)
}

fn has_build_id(path: &Path, id: &[u8]) -> bool {
    open_regular(path)
        .is_ok_and(|file| Elf::parse(&ReadCache::new(file)).is_ok_and(|elf| elf.build_id() == Ok(Some(id))))
}

fn crc32(path: &Path) -> io::Result<u32> {
    let (mut file, mut hasher, mut block) = (open_regular(path)?, crc32fast::Hasher::new(), vec![0; 1 << 16]);
    loop {
        match file.read(&mut block)? {
            0 => return Ok(hasher.finalize()),
            length => hasher.update(&block[..length]),
        }
    }
}
