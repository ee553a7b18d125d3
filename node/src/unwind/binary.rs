//! One executable or library on disk: its code, unwind tables, symbols and lines.

use std::borrow::Cow;
use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::fs::File;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::{Duration, SystemTime};

use firstfault_diagnosis::demangle::demangle;
use firstfault_record::Frame;
use object::{
    Object, ObjectSection, ObjectSegment, ObjectSymbol, ObjectSymbolTable, ReadCache, RelocationTarget,
    SymbolKind,
};
use rustix::fs::{MemfdFlags, memfd_create};

use super::capture::read_memory;
use super::debug_file::{self, Elf, open_regular};
use super::mappings::{Mapping, Mappings};
use super::root::Root;

/// The longest function or file name kept. C++ templates reach many kilobytes.
const LONGEST_NAME: usize = 400;

pub struct Binary {
    /// `/`, or a container's root. `path` begins with it.
    root: PathBuf,
    path: PathBuf,
    file: File,
    contents: ReadCache<File>,
    pub build_id: Option<String>,
    segments: Vec<Segment>,
    /// Read on first use: a library that is only unwound through needs none of it.
    debug: OnceCell<Debug>,
    /// Ranks mostly crash alike.
    frames: RefCell<HashMap<u64, Vec<Frame>>>,
    symbols: RefCell<HashMap<u64, Rc<[String]>>>,
    defines_mpi: OnceCell<bool>,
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
    /// Opens the very file that was mapped at `mapped_us`. The error completes "FILE ...".
    pub fn open(mapping: &Mapping, root: Option<&Root>, mapped_us: i64) -> Result<Self, String> {
        let outside = || Self::open_below(Path::new("/"), mapping, mapped_us);
        // The kernel gives a path from outside the container if that was entered by `chroot`.
        root.map_or_else(outside, |root| {
            Self::open_below(root.path(), mapping, mapped_us).or_else(|why| outside().map_err(|_| why))
        })
    }

    /// The kernel's code for reading the clock, which is the same in this process as in any other.
    pub fn vdso(name: &str) -> Result<Self, String> {
        let copy = || {
            let own = std::process::id();
            let mapping = Mappings::from_proc(own).ok()?.iter().find(|mapping| mapping.path == name)?;
            let file = File::from(memfd_create(name, MemfdFlags::CLOEXEC).ok()?);
            let bytes = read_memory(own, mapping.start, (mapping.end - mapping.start) as usize);
            file.write_all_at(&bytes, 0).ok().map(|()| file)
        };
        Self::parse("/".into(), name.into(), copy().ok_or("cannot be read")?)
    }

    fn open_below(root: &Path, mapping: &Mapping, mapped_us: i64) -> Result<Self, String> {
        let path = root.join(mapping.path.trim_start_matches('/'));
        let unreadable = |error: std::io::Error| match error.kind() {
            std::io::ErrorKind::NotFound => "has been deleted, or is inside a container".to_owned(),
            _ => format!("cannot be read: {error}"),
        };
        let file = open_regular(&path).map_err(unreadable)?;
        let metadata = file.metadata().map_err(unreadable)?;
        // Overlay filesystems mark the layer in the high bits.
        let other_inode = metadata.ino() as u32 != mapping.inode as u32;
        // A time in the future only shows that a file server's clock is ahead.
        let mapped = SystemTime::UNIX_EPOCH + Duration::from_micros(mapped_us.max(0) as u64);
        let rewritten = metadata.modified().is_ok_and(|at| mapped < at && at <= SystemTime::now());
        if other_inode || rewritten {
            return Err("is no longer the file that was running".to_owned());
        }
        Self::parse(root.to_owned(), path, file)
    }

    fn parse(root: PathBuf, path: PathBuf, file: File) -> Result<Self, String> {
        let contents = ReadCache::new(file.try_clone().map_err(|error| format!("cannot be read: {error}"))?);
        let elf = Elf::parse(&contents).map_err(|_| "is damaged, or not a 64-bit ELF file")?;
        let build_id = elf.build_id().ok().flatten().filter(|id| id.len() <= 64).map(debug_file::hex);
        let segments = elf.segments().map(|segment| {
            let (offset, length) = segment.file_range();
            Segment { address: segment.address(), in_file: offset..offset.saturating_add(length) }
        });
        let segments = segments.collect();
        Ok(Self {
            root,
            path,
            file,
            contents,
            build_id,
            segments,
            debug: OnceCell::new(),
            frames: RefCell::default(),
            symbols: RefCell::default(),
            defines_mpi: OnceCell::new(),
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

    /// Up to `length` bytes from `address` on.
    pub fn code_at(&self, address: u64, length: usize) -> Option<Vec<u8>> {
        let offset = self.segments.iter().find_map(|segment| {
            let offset = segment.in_file.start.checked_add(address.checked_sub(segment.address)?)?;
            segment.in_file.contains(&offset).then_some(offset)
        });
        Some(self.bytes_at(offset?, length))
    }

    /// Every name of the function that covers `address`, without opening a debug file.
    pub fn symbols_at(&self, address: u64) -> Rc<[String]> {
        let mut known = self.symbols.borrow_mut();
        known.entry(address).or_insert_with(|| symbols_at(&self.contents, address).into()).clone()
    }

    /// Whether this is an MPI library proper, whatever its file is called.
    pub fn defines_mpi(&self) -> bool {
        *self.defines_mpi.get_or_init(|| {
            Elf::parse(&self.contents).is_ok_and(|elf| {
                elf.dynamic_symbols().any(|symbol| symbol.is_definition() && symbol.name() == Ok("PMPI_Init"))
            })
        })
    }

    /// The function whose address the loader puts at `slot`.
    pub fn import_at(&self, slot: u64) -> Option<String> {
        let elf = Elf::parse(&self.contents).ok()?;
        let (_, relocation) = elf.dynamic_relocations()?.find(|(address, _)| *address == slot)?;
        let RelocationTarget::Symbol(index) = relocation.target() else { return None };
        Some(elf.dynamic_symbol_table()?.symbol_by_index(index).ok()?.name().ok()?.to_owned())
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
        // Of several names for one function, the shortest is the one that callers know.
        let shortest = |file| symbols_at(file, address).into_iter().min_by_key(String::len);
        let symbol = debug.separate.iter().chain([&self.contents]).find_map(shortest);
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
            dwarf: addr2line::Loader::new_with_sup(
                path,
                debug_file::supplement(&self.root, path, elf).as_ref(),
            )
            .ok(),
            discarded_end: discarded_end(elf).unwrap_or(0),
        };
        if elf.has_debug_symbols() {
            return Some(load(&self.path, &elf));
        }
        let path = debug_file::separate(&self.root, &self.path, &elf)?;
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

/// The names of the function that covers `address`. The nearest symbol below it is not good
/// enough: in a stripped library that is some other function.
fn symbols_at(file: &ReadCache<File>, address: u64) -> Vec<String> {
    let Ok(elf) = Elf::parse(file) else { return Vec::new() };
    let covering = elf.symbols().chain(elf.dynamic_symbols()).filter(|symbol| {
        address.checked_sub(symbol.address()).is_some_and(|offset| offset < symbol.size())
            && symbol.kind() == SymbolKind::Text
    });
    let names = covering.filter_map(|symbol| symbol.name().ok()?.split('@').next());
    names.filter(|name| !name.is_empty()).map(str::to_owned).collect()
}

fn shorten(name: &str) -> String {
    match name.char_indices().nth(LONGEST_NAME) {
        Some((end, _)) => format!("{}...", &name[..end]),
        None => name.to_owned(),
    }
}
