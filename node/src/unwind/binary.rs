//! One executable or library on disk: its code, unwind tables, symbols and lines.

use std::borrow::Cow;
use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::fs::File;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use firstfault_diagnosis::demangle::demangle;
use firstfault_record::Frame;
use object::{Object, ObjectSection, ObjectSegment, ObjectSymbol, ReadCache, SymbolKind};

use super::Mapping;
use super::debug_file::{self, Elf, open_regular};

/// The longest function or file name kept. C++ templates reach many kilobytes.
const LONGEST_NAME: usize = 400;

pub struct Binary {
    path: PathBuf,
    file: File,
    contents: ReadCache<File>,
    pub build_id: Option<String>,
    segments: Vec<Segment>,
    /// Read on first use: a library that is only unwound through needs none of it.
    debug: OnceCell<Debug>,
    /// Ranks mostly crash alike.
    frames: RefCell<HashMap<u64, Vec<Frame>>>,
}

struct Segment {
    address: u64,
    in_file: std::ops::Range<u64>,
}

#[derive(Default)]
struct Debug {
    separate: Option<ReadCache<File>>,
    dwarf: Option<addr2line::Loader>,
    /// Below this address the DWARF is ambiguous, and only symbols are used.
    discarded_end: u64,
}

impl Binary {
    /// Opens the very file that was mapped at `crashed_us`. The error completes "FILE ...".
    pub fn open(mapping: &Mapping, crashed_us: i64) -> Result<Self, String> {
        let path = PathBuf::from(&mapping.path);
        let unreadable = |error: std::io::Error| match error.kind() {
            std::io::ErrorKind::NotFound => "has been deleted, or is inside a container".to_owned(),
            _ => format!("cannot be read: {error}"),
        };
        let file = open_regular(&path).map_err(unreadable)?;
        let metadata = file.metadata().map_err(unreadable)?;
        // Overlay filesystems mark the layer in the high bits.
        let other_inode = metadata.ino() as u32 != mapping.inode as u32;
        // A time in the future only shows that a file server's clock is ahead.
        let crashed = SystemTime::UNIX_EPOCH + Duration::from_micros(crashed_us.max(0) as u64);
        let rewritten = metadata.modified().is_ok_and(|at| crashed < at && at <= SystemTime::now());
        if other_inode || rewritten {
            return Err("is no longer the file that was running".to_owned());
        }
        let contents = ReadCache::new(file.try_clone().map_err(unreadable)?);
        let elf = Elf::parse(&contents).map_err(|_| "is damaged, or not a 64-bit ELF file")?;
        let build_id = elf.build_id().ok().flatten().filter(|id| id.len() <= 64).map(debug_file::hex);
        let segments = elf.segments().map(|segment| {
            let (offset, length) = segment.file_range();
            Segment { address: segment.address(), in_file: offset..offset.saturating_add(length) }
        });
        let segments = segments.collect();
        Ok(Self {
            path,
            file,
            contents,
            build_id,
            segments,
            debug: OnceCell::new(),
            frames: RefCell::default(),
        })
    }

    /// The address that symbols and `addr2line` use for a place in the file.
    pub fn address_of(&self, offset: u64) -> Option<u64> {
        let segment = self.segments.iter().find(|segment| segment.in_file.contains(&offset))?;
        segment.address.checked_add(offset - segment.in_file.start)
    }

    /// Up to `length` bytes of the file.
    pub fn bytes_at(&self, offset: u64, length: usize) -> Vec<u8> {
        let mut bytes = vec![0; length];
        let read = self.file.read_at(&mut bytes, offset).unwrap_or(0);
        bytes.truncate(read);
        bytes
    }

    /// A section's address and contents.
    pub fn section(&self, name: &str) -> Option<(u64, Cow<'_, [u8]>)> {
        let elf = Elf::parse(&self.contents).ok()?;
        let section = elf.section_by_name(name)?;
        Some((section.address(), section.uncompressed_data().ok()?))
    }

    /// Function, file and line at `address`: the inlined calls, then the function that holds them.
    /// Always at least one frame, which may be empty.
    pub fn frames_at(&self, address: u64) -> Vec<Frame> {
        self.frames.borrow_mut().entry(address).or_insert_with(|| self.look_up(address)).clone()
    }

    fn look_up(&self, address: u64) -> Vec<Frame> {
        let debug = self.debug.get_or_init(|| self.load_debug().unwrap_or_default());
        let dwarf = debug.dwarf.as_ref().filter(|_| address >= debug.discarded_end);
        let mut frames = dwarf.map_or_else(Vec::new, |dwarf| dwarf_frames(dwarf, address));
        let mut outermost = frames.pop().unwrap_or_default();
        outermost.inlined = false;
        let symbol = debug.separate.iter().chain([&self.contents]).find_map(|file| symbol_at(file, address));
        // DWARF gives C++ functions of internal linkage without their scope, and the symbol has it.
        if let Some(symbol) = symbol.filter(|name| outermost.function.is_none() || name.starts_with("_Z")) {
            outermost.function = Some(shorten(&demangle(&symbol)));
        }
        frames.push(outermost);
        frames
    }

    fn load_debug(&self) -> Option<Debug> {
        let elf = Elf::parse(&self.contents).ok()?;
        let load = |path: &PathBuf, elf: &Elf| Debug {
            separate: None,
            dwarf: addr2line::Loader::new_with_sup(path, debug_file::supplement(path, elf).as_ref()).ok(),
            discarded_end: discarded_end(elf).unwrap_or(0),
        };
        if elf.has_debug_symbols() {
            return Some(load(&self.path, &elf));
        }
        let path = debug_file::separate(&self.path, &elf)?;
        let separate = ReadCache::new(open_regular(&path).ok()?);
        let debug = load(&path, &Elf::parse(&separate).ok()?);
        Some(Debug { separate: Some(separate), ..debug })
    }
}

/// A linker leaves the debug information of the functions that it discards at address 0. In a
/// position-independent binary a large one reaches over real code, and would lend that its name.
fn discarded_end(elf: &Elf) -> Option<u64> {
    let bytes = elf.section_by_name(".debug_aranges")?.uncompressed_data().ok()?;
    let (mut units, mut end) = (gimli::DebugAranges::new(&bytes, gimli::LittleEndian).headers(), 0);
    while let Ok(Some(unit)) = units.next() {
        let mut ranges = unit.entries();
        while let Ok(Some(range)) = ranges.next_raw() {
            if range.address() == 0 {
                end = end.max(range.length());
            }
        }
    }
    Some(end)
}

fn dwarf_frames(dwarf: &addr2line::Loader, address: u64) -> Vec<Frame> {
    let mut frames = Vec::new();
    let Ok(mut found) = dwarf.find_frames(address) else { return frames };
    loop {
        let frame = match found.next() {
            Ok(Some(frame)) => frame,
            Ok(None) => return frames,
            // Half a chain would pass an inlined function off as the one that holds it.
            Err(_) => return Vec::new(),
        };
        let name = frame.function.as_ref().and_then(|function| function.raw_name().ok());
        frames.push(Frame {
            function: name.map(|name| shorten(&demangle(&name))),
            file: frame.location.as_ref().and_then(|location| location.file).map(shorten),
            line: frame.location.and_then(|location| location.line),
            inlined: true,
            ..Frame::default()
        });
    }
}

/// The function that covers `address`. The nearest symbol below it is not good enough: in a
/// stripped library that is some other function.
fn symbol_at(file: &ReadCache<File>, address: u64) -> Option<String> {
    let elf = Elf::parse(file).ok()?;
    let covering = elf.symbols().chain(elf.dynamic_symbols()).filter(|symbol| {
        address.checked_sub(symbol.address()).is_some_and(|offset| offset < symbol.size())
            && symbol.kind() == SymbolKind::Text
    });
    // Of several names for one function, the shortest is the one that callers know.
    let name = covering.filter_map(|symbol| symbol.name().ok()).min_by_key(|name| name.len())?;
    name.split('@').next().filter(|name| !name.is_empty()).map(str::to_owned)
}

fn shorten(name: &str) -> String {
    match name.char_indices().nth(LONGEST_NAME) {
        Some((end, _)) => format!("{}...", &name[..end]),
        None => name.to_owned(),
    }
}
