//! From a rank's sampled threads to what it is doing, and where. This parses the job's binaries.

use std::sync::mpsc;
use std::time::{Duration, Instant};

use firstfault_record::{Activity, CodeOwner, Frame};
use serde::{Deserialize, Serialize};

use super::libraries;
use super::mpi_call::MpiCall;
use super::sample::{RankSample, ThreadSample};
use super::thread::{State, Thread};
use crate::unwind::{Binaries, Code, Cursor, Place, Root};

pub(super) const MOST_FRAMES: usize = 32;
const PYTHON_READERS: usize = 16;

/// Reads the Python frames of a process's thread, innermost first.
pub type PythonFrames = fn(pid: u32, tid: u32) -> Result<Vec<Frame>, String>;

#[derive(Debug, Serialize, Deserialize)]
pub struct Request {
    pub(super) samples: Vec<RankSample>,
    /// Name the frames, and spend at most this long on Python's. `None` reads no debug information.
    pub(super) naming: Option<Duration>,
}

/// One rank's place.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Location {
    /// Which of the sampled threads speaks for the rank.
    pub(super) thread: usize,
    pub(super) activity: Activity,
    pub(super) mpi_call: Option<String>,
    pub(super) waits_for: Option<String>,
    /// Where a waiting rank's MPI call will return to.
    pub(super) return_address: Option<u64>,
    /// Where that is kept on the stack. `None` if it rests on a guess.
    pub(super) saved_at: Option<u64>,
    pub(super) frames: Vec<Frame>,
    pub(super) other_threads: bool,
    pub(super) note: Option<String>,
}

/// One thread's stack.
struct Stack<'a> {
    sample: &'a ThreadSample,
    places: Vec<Place>,
    /// Why the places end early.
    cut: Option<String>,
    call: Option<MpiCall>,
}

/// Python's frames are to replace a location's from this one on.
type PythonWanted = Option<(Thread, usize)>;

impl Request {
    /// The containers' roots, which the child takes over before it becomes the user.
    pub fn roots(&mut self) -> impl Iterator<Item = &mut Root> {
        self.samples.iter_mut().filter_map(|sample| sample.root.as_mut())
    }
}

/// Each rank's location, in order. Each binary is read once for all of them.
pub fn locate(request: &Request, python: PythonFrames) -> Vec<Location> {
    let mut binaries = Binaries::default();
    let each =
        request.samples.iter().map(|sample| locate_rank(sample, &mut binaries, request.naming.is_some()));
    let (mut locations, wanted): (Vec<Location>, Vec<PythonWanted>) = each.unzip();
    add_python(&mut locations, &wanted, python, Instant::now() + request.naming.unwrap_or_default());
    locations
}

fn locate_rank(rank: &RankSample, binaries: &mut Binaries, naming: bool) -> (Location, PythonWanted) {
    let code = Code { mappings: &rank.mappings, root: rank.root.as_ref(), at_us: rank.at_us };
    let stacks: Vec<Stack> = rank.threads.iter().map(|sample| Stack::new(sample, code, binaries)).collect();
    let own: Vec<usize> = (0..stacks.len()).filter(|&index| !stacks[index].is_helper()).collect();
    // A thread at work may yet end another's wait, so it speaks first. Then one that waits in MPI.
    let precedence = |&index: &usize| match stacks[index].activity() {
        Activity::Computing => 0,
        Activity::Waiting => 1,
        _ => 2,
    };
    let thread = own.iter().copied().min_by_key(precedence).unwrap_or(0);
    let Some(stack) = stacks.get(thread) else {
        return (Location { note: Some("it had ended".to_owned()), ..Location::default() }, None);
    };
    let activity = stack.activity();
    let caller = stack.caller().filter(|_| activity == Activity::Waiting);
    let (frames, python) = if naming { stack.frames() } else { Default::default() };
    let location = Location {
        thread,
        mpi_call: stack.call.as_ref().and_then(|call| call.name.clone()),
        waits_for: stack.waits_for(&activity),
        activity,
        return_address: caller.map(|caller| caller.instruction_pointer),
        saved_at: caller.and_then(|caller| caller.saved_at),
        other_threads: own.len() > 1 || rank.has_more_threads,
        note: stack.cut.clone().filter(|_| frames.is_empty()),
        frames,
    };
    (location, python)
}

impl<'a> Stack<'a> {
    fn new(sample: &'a ThreadSample, code: Code, binaries: &mut Binaries) -> Self {
        let mut places = Vec::new();
        let capture = sample.capture.as_ref().map_err(String::clone);
        let architecture = capture.as_ref().ok().and_then(|capture| capture.architecture);
        let cut = capture.and_then(|capture| binaries.walk(code, Cursor::new(capture), &mut places)).err();
        let call = architecture.and_then(|architecture| MpiCall::find(&places, architecture));
        Self { sample, places, cut, call }
    }

    /// The place that made the MPI call.
    fn caller(&self) -> Option<&Place> {
        self.places.get(self.call.as_ref()?.index + 1)
    }

    /// Whether a library started this thread for its own ends, or it idles in OpenMP's pool.
    fn is_helper(&self) -> bool {
        let is_asleep = self.sample.state != State::Running;
        let mut files = self.places.iter().map(Place::file_name).filter(|file| !libraries::is_system(file));
        let is_runtime = |file| {
            libraries::serves_mpi(file)
                || libraries::is_gpu(file)
                || is_asleep && libraries::has_thread_pool(file)
        };
        files.clone().next().is_some_and(libraries::is_openmp) || self.cut.is_none() && files.all(is_runtime)
    }

    fn is_in_gpu_library(&self) -> bool {
        self.places.iter().any(|place| libraries::is_gpu(place.file_name()))
    }

    fn activity(&self) -> Activity {
        let state = self.sample.state;
        let outside = if state == State::Running { Activity::Computing } else { Activity::Blocked };
        match &self.call {
            _ if state.is_halted() => Activity::Stopped,
            _ if state == State::Uninterruptible => Activity::Blocked,
            Some(call) if call.is_polling() => Activity::Computing,
            Some(call) if call.is_file_access() && state != State::Running => Activity::Blocked,
            // MPI has called back into the program, as for a reduction of the user's own.
            Some(call) if self.has_program_inside(call) => outside,
            Some(_) if self.caller().is_some() => Activity::Waiting,
            _ if self.is_in_gpu_library() => Activity::Computing,
            // The part of the stack that could not be read may be an MPI call.
            _ if self.cut.is_some()
                && self.places.iter().all(|place| libraries::serves_mpi(place.file_name())) =>
            {
                Activity::Unknown
            }
            _ => outside,
        }
    }

    fn has_program_inside(&self, call: &MpiCall) -> bool {
        let is_library = |place: &Place| place.mapping.is_library();
        is_library(&self.places[call.index]) && !self.places[..call.index].iter().all(is_library)
    }

    fn waits_for(&self, activity: &Activity) -> Option<String> {
        match (activity, self.sample.state) {
            (_, State::Traced) => Some("by a debugger".to_owned()),
            (_, State::Frozen) => Some("by its cgroup's freezer".to_owned()),
            (Activity::Blocked, _) => self.sample.waits_for.clone(),
            (Activity::Computing, _) if self.is_in_gpu_library() => Some("waiting for a GPU".to_owned()),
            _ => None,
        }
    }

    /// The frames outside MPI and the C library, out to `main`.
    fn frames(&self) -> (Vec<Frame>, PythonWanted) {
        let outside = &self.places[self.call.as_ref().map_or(0, |call| call.index + 1)..];
        let (mut frames, mut python) = (Vec::<Frame>::new(), None);
        for place in outside.iter().filter(|place| !libraries::serves_mpi(place.file_name())) {
            if libraries::is_python(place.file_name()) {
                python.get_or_insert((self.sample.thread, frames.len()));
            }
            if frames.len() >= MOST_FRAMES {
                break;
            }
            frames.extend(place.frames().into_iter().filter(|frame| frame.owner != CodeOwner::Mpi));
            if frames.last().is_some_and(|frame| frame.function.as_deref() == Some("main")) {
                break;
            }
        }
        (frames, python)
    }
}

/// Reads several interpreters at once. Those that are not done by `deadline` keep their native frames.
fn add_python(locations: &mut [Location], wanted: &[PythonWanted], python: PythonFrames, deadline: Instant) {
    let mut wanted: Vec<_> =
        wanted.iter().enumerate().filter_map(|(index, one)| Some((index, (*one)?))).collect();
    // Ranks in a rare place come first, since they are the ones that a report names.
    let key = |index: usize| (&locations[index].activity, &locations[index].mpi_call);
    wanted.sort_by_cached_key(|&(index, _)| {
        (0..locations.len()).filter(|&other| key(other) == key(index)).count()
    });
    let (send, results) = mpsc::channel();
    for reader in 0..PYTHON_READERS.min(wanted.len()) {
        let share: Vec<_> = wanted.iter().copied().skip(reader).step_by(PYTHON_READERS).collect();
        let send = send.clone();
        let read = move || {
            share.into_iter().try_for_each(|(index, (thread, from))| {
                send.send((index, from, python(thread.pid, thread.tid)))
            })
        };
        // A reader that cannot start leaves its ranks with the note below.
        let _ = std::thread::Builder::new().spawn(read);
    }
    drop(send);
    for (index, _) in &wanted {
        locations[*index].note = Some("there was no time to read its Python frames".to_owned());
    }
    while let Ok((index, from, read)) =
        results.recv_timeout(deadline.saturating_duration_since(Instant::now()))
    {
        let location = &mut locations[index];
        location.note = read.as_ref().err().map(|why| format!("its Python frames cannot be read: {why}"));
        // The interpreter has none left while it shuts down.
        if let Some(frames) = read.ok().filter(|frames| !frames.is_empty()) {
            location.frames.splice(from.., frames);
        }
    }
}
