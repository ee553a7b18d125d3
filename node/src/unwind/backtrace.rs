//! Walks a whole stack, from one binary to the next, and names its frames.

use std::collections::HashMap;
use std::rc::Rc;

use firstfault_record::{CodeOwner, Frame};

use super::binary::Binary;
use super::capture::Architecture;
use super::instruction::{self, LONGEST_INSTRUCTION, Target};
use super::mappings::{Mapping, Mappings};
use super::mpi;
use super::root::Root;
use super::walk::{Cursor, Step};

/// How far a walk goes. An MPI call alone can be 20 frames deep, and Python's callers a hundred.
const MOST_PLACES: usize = 256;
/// How many return addresses are tried for a frame whose frame pointer is not known.
const MOST_GUESSES: usize = 64;
const VDSO: &str = "[vdso]";

/// Where a process's code is.
#[derive(Clone, Copy)]
pub struct Code<'a> {
    pub mappings: &'a Mappings,
    pub root: Option<&'a Root>,
    /// When the process was seen to have these mappings.
    pub at_us: i64,
}

/// One function's place on a stack.
pub struct Place {
    pub mapping: Mapping,
    /// `None` if the file cannot be read, which ends the walk.
    pub binary: Option<Rc<Binary>>,
    /// As the binary's symbols count it, or else the offset into the file.
    pub address: u64,
    /// In the process. Beyond the innermost place, this is where a call will return to.
    pub instruction_pointer: u64,
    /// Where on the stack that was saved. `None` if it was in a register, or rests on a guess.
    pub saved_at: Option<u64>,
}

/// The binaries opened so far, and the notes on those that could not be.
#[derive(Default)]
pub struct Binaries(HashMap<(String, u64, bool), Result<Rc<Binary>, String>>);

impl Code<'_> {
    pub(super) fn mapping_at(&self, address: u64) -> Result<Mapping, String> {
        match self.mappings.find(address).filter(|mapping| mapping.executable) {
            Some(mapping) if mapping.is_file() || mapping.path == VDSO => Ok(mapping),
            Some(_) => Err(format!("the code at {address:#x} is in no file: it was generated")),
            None if self.mappings.is_empty() => {
                Err("the process was gone before its mappings were known".to_owned())
            }
            None => Err(format!("no code is known at {address:#x}")),
        }
    }
}

impl Binaries {
    fn get(&mut self, code: Code, mapping: &Mapping) -> Result<Rc<Binary>, String> {
        let open = || match mapping.path.as_str() {
            VDSO => Binary::vdso(VDSO),
            _ => Binary::open(mapping, code.root, code.at_us),
        };
        let key = (mapping.path.clone(), mapping.inode, code.root.is_some());
        let opened = || open().map(Rc::new).map_err(|why| format!("{} {why}", mapping.path));
        self.0.entry(key).or_insert_with(opened).clone()
    }

    /// Up to one instruction's worth of the process's code, from `address` on.
    pub(super) fn bytes_at(&mut self, code: Code, address: u64) -> Option<Vec<u8>> {
        let mapping = code.mapping_at(address).ok()?;
        Some(self.get(code, &mapping).ok()?.bytes_at(mapping.file_offset(address), LONGEST_INSTRUCTION))
    }

    fn place(&mut self, code: Code, cursor: &Cursor) -> Result<(Place, Result<(), String>), String> {
        let at = cursor.instruction_pointer.wrapping_sub(cursor.in_call.into());
        let mapping = code.mapping_at(at)?;
        let offset = mapping.file_offset(at);
        let found = self.get(code, &mapping).and_then(|binary| {
            let address = binary.address_of(offset).ok_or_else(|| format!("{} is damaged", mapping.path))?;
            Ok((binary, address))
        });
        let (binary, address, read) = match found {
            Ok((binary, address)) => (Some(binary), address, Ok(())),
            Err(why) => (None, offset, Err(why)),
        };
        let (instruction_pointer, saved_at) = (cursor.instruction_pointer, cursor.saved_at);
        Ok((Place { mapping, binary, address, instruction_pointer, saved_at }, read))
    }

    /// Appends the places from `cursor` outwards. The error says why they end early.
    pub fn walk(&mut self, code: Code, mut cursor: Cursor, places: &mut Vec<Place>) -> Result<(), String> {
        while places.len() < MOST_PLACES {
            let (place, read) = self.place(code, &cursor)?;
            let step = place.binary.as_ref().map(|binary| cursor.step(binary, place.address));
            let step = match step {
                Some(Step::NeedsFramePointer(function)) if !cursor.guessed => {
                    self.guess_caller(code, &cursor, &place, function).map(Step::Caller).or(step)
                }
                step => step,
            };
            let path = place.mapping.path.clone();
            places.push(place);
            read?;
            cursor = match step {
                Some(Step::Caller(caller)) => *caller,
                Some(Step::Outermost) => return Ok(()),
                Some(Step::Foreign) => return Err("only x86-64 and aarch64 code is unwound".to_owned()),
                Some(Step::OutOfStack) => {
                    return Err("the callers lie beyond the captured part of the stack".to_owned());
                }
                Some(Step::NeedsFramePointer(_)) => return Err("a register is not known".to_owned()),
                Some(Step::NoTable) | None => {
                    return Err(format!("{path} has no unwind table for that code"));
                }
            };
        }
        Err(format!("the stack is deeper than {MOST_PLACES} frames"))
    }

    /// The frame pointer of a sleeping thread is not known, and code built with `-O0` needs it. Each
    /// word that could be the return address is tried. It counts if it follows a call of this very
    /// `function`, or else a call through a pointer, from which the rest of the stack unwinds.
    fn guess_caller<'a>(
        &mut self,
        code: Code,
        cursor: &Cursor<'a>,
        place: &Place,
        function: u64,
    ) -> Option<Box<Cursor<'a>>> {
        let (binary, mut through_pointer) = (place.binary.as_ref()?, None);
        for guess in cursor.guesses(|word| code.mapping_at(word).is_ok()).take(MOST_GUESSES) {
            let Step::Caller(caller) = guess.step(binary, place.address) else { continue };
            let Ok((from, _)) = self.place(code, &caller) else { continue };
            let is_this = |name: String| binary.symbols_at(function).contains(&name);
            match from.called(cursor.architecture()?) {
                Some(Target::Address(called)) if called == function && from.mapping == place.mapping => {
                    return Some(caller);
                }
                Some(target) if from.imported(target).is_some_and(is_this) => return Some(caller),
                Some(Target::Pointer(_)) if through_pointer.is_none() => {
                    let is_whole = self.walk(code, (*caller).clone(), &mut Vec::new()).is_ok();
                    through_pointer = is_whole.then_some(caller);
                }
                _ => {}
            }
        }
        through_pointer
    }
}

impl Place {
    /// The name of the file, without its folder.
    pub fn file_name(&self) -> &str {
        self.mapping.file_name()
    }

    /// Every name that the symbol tables have for this function.
    pub fn symbols(&self) -> Rc<[String]> {
        self.binary.as_ref().map(|binary| binary.symbols_at(self.address)).unwrap_or_default()
    }

    /// The frames here: the inlined calls, then the function that holds them. This reads debug information.
    pub fn frames(&self) -> Vec<Frame> {
        let Some(binary) = &self.binary else {
            return vec![locate(Frame::default(), &self.mapping, self.address)];
        };
        let frames = binary.frames_at(self.address).into_iter();
        let frames = frames.map(|frame| Frame { build_id: binary.build_id.clone(), ..frame });
        frames.map(|frame| locate(frame, &self.mapping, self.address)).collect()
    }

    /// The function of another library that this place calls. That names a callee which has left
    /// the stack by a tail call.
    pub fn imported_callee(&self, architecture: Architecture) -> Option<String> {
        self.imported(self.called(architecture)?)
    }

    /// What the call that returns here goes to.
    fn called(&self, architecture: Architecture) -> Option<Target> {
        let (end, length) = (self.address.checked_add(1)?, LONGEST_INSTRUCTION);
        let bytes = self.binary.as_ref()?.code_at(end.checked_sub(length as u64)?, length)?;
        instruction::call_ending_at(architecture, &bytes, end)
    }

    fn imported(&self, target: Target) -> Option<String> {
        let binary = self.binary.as_ref()?;
        binary.import_at(match target {
            Target::Pointer(slot) => slot?,
            Target::Address(stub) => instruction::slot_of_stub(&binary.code_at(stub, 16)?, stub)?,
        })
    }
}

/// Adds the module, the place in it, and whose code that is.
pub(super) fn locate(frame: Frame, mapping: &Mapping, offset: u64) -> Frame {
    let is_mpi = mpi::is_mpi_file(mapping.file_name());
    let owner = if is_mpi || frame.function.as_deref().is_some_and(mpi::is_mpi_function) {
        CodeOwner::Mpi
    } else if mapping.is_library() {
        CodeOwner::Library
    } else {
        CodeOwner::Application
    };
    Frame { module: Some(mapping.path.clone()), offset: Some(format!("{offset:#x}")), owner, ..frame }
}
