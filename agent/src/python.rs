//! A live Python thread's own frames, read by py-spy without stopping it.
//!
//! Only the child that runs as the user calls this. It is here so that the prefix does not link it.

use firstfault_diagnosis::escape::clip;
use firstfault_record::{CodeOwner, Frame};
use py_spy::config::{Config, LockingStrategy};
use py_spy::{PythonSpy, StackTrace};

/// A running thread's frames change while they are read, which can cut a stack short without an error.
const READS: usize = 3;

/// Innermost first. This parses the interpreter's files, and takes a tenth of a second.
pub fn frames(pid: u32, tid: u32) -> Result<Vec<Frame>, String> {
    // The default would stop the process with ptrace.
    let blocking = LockingStrategy::NonBlocking;
    let config = Config { blocking, full_filenames: true, collect_thread_names: false, ..Config::default() };
    let mut spy = PythonSpy::new(pid as py_spy::Pid, &config).map_err(|error| error.to_string())?;
    let reads = (0..READS).filter_map(|_| own_trace(spy.get_stack_traces().ok()?, pid, tid));
    let trace = reads.max_by_key(|trace| trace.frames.len()).ok_or("the thread is not among Python's")?;
    Ok(trace.frames.iter().map(frame).collect())
}

fn own_trace(traces: Vec<StackTrace>, pid: u32, tid: u32) -> Option<StackTrace> {
    let own = traces.iter().position(|trace| trace.os_thread_id == Some(tid.into()));
    // Python knows the kernel's ids only from 3.11 on, and in a container not the ones seen here.
    let main = traces.len().checked_sub(1).filter(|_| tid == pid);
    traces.into_iter().nth(own.or(main)?)
}

fn frame(frame: &py_spy::Frame) -> Frame {
    let is_installed =
        ["/lib/python", "/lib64/python", "<frozen"].iter().any(|part| frame.filename.contains(part));
    Frame {
        function: Some(clip(&frame.name, 200).into_owned()),
        file: Some(clip(&frame.filename, 400).into_owned()),
        line: u32::try_from(frame.line).ok().filter(|line| *line > 0),
        owner: if is_installed { CodeOwner::Library } else { CodeOwner::Application },
        ..Frame::default()
    }
}
