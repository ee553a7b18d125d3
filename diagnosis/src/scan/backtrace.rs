//! Reads the backtrace that follows a crash message, in the forms that runtimes print.

use std::sync::LazyLock;

use firstfault_record::{CodeOwner, Frame};

use super::normalise::Normalised;
use super::tag;
use crate::demangle::demangle;
use crate::patterns::{Expression, Fields};

pub const MAX_FRAMES: usize = 32;
/// The most text between a message and its first frame, and between two frames that have no tag.
const FIRST_GAP: usize = 1000;
const GAP: usize = 160;

static FRAME: LazyLock<Expression> = LazyLock::new(|| {
    let forms = [
        // glibc's backtrace_symbols, whole or with a long name cut off
        r"{module}\({function}?(?:[+-]{offset})?\) ?\[0x[0-9a-f]+\]",
        r"{module}\((?P<function>_Z\w+)",
        r"\] {module} ?\[{offset}\]",
        // gfortran, gdb and the sanitizers
        r"#{number} 0x[0-9a-f]+(?: in (?:\?+|{function}))?(?:(?: at)? {file}:{line})?",
        // UCX
        r"\b{number} 0x[0-9a-f]+ {function}\(\) (?:\?+:0|:0|{file}:{line})",
        // Intel Fortran
        r"{module} [0-9A-F]{8,16} (?:Unknown|{function}) (?:Unknown|{line}) (?:Unknown|{file})",
        // PETSc
        r"#{number} {function}\(\) (?:at {file}:{line}|line {line} in {file})",
        // macOS
        r"\b{number} {module} 0x[0-9a-f]{16} {function} \+ \d+",
        // Solaris
        r"\s(?P<module>/[\w./+-]+):(?:{function}\+)?{offset}",
    ];
    Expression::built_in(&forms.join("|"))
});

/// The frames after `text[from]` that belong to the process with this pid and prefix.
pub fn read(log: &Normalised, from: usize, reach: usize, pid: Option<u32>) -> Vec<Frame> {
    let prefix = |at: usize| log.line(at).and_then(|line| line.prefix.rank);
    let (mut frames, mut last_end, mut last_number) = (Vec::new(), from, None);
    for span in FRAME.spans(&log.text, from..log.text.len().min(from + reach)) {
        let signed = tag::before(log, span.start).and_then(|tag| tag.fields.pid);
        if signed.is_some_and(|signed| Some(signed) != pid) || prefix(span.start) != prefix(from) {
            continue;
        }
        let gap = if frames.is_empty() { FIRST_GAP } else { GAP };
        let too_far = signed.is_none() && prefix(from).is_none() && span.start - last_end > gap;
        let Some((span, fields)) = FRAME.read(&log.text, span).filter(|_| !too_far) else { break };
        if fields.number.is_some() && fields.number <= last_number || frames.len() == MAX_FRAMES {
            break;
        }
        (last_end, last_number) = (span.end, fields.number);
        let outermost = fields.function.as_deref().is_some_and(|name| name.starts_with("__libc_start"));
        if outermost {
            break;
        }
        frames.push(frame(fields));
    }
    without_handler(frames)
}

fn frame(fields: Fields) -> Frame {
    let function = fields.function.map(|symbol| name(&symbol));
    Frame {
        owner: owner(fields.module.as_deref(), function.as_deref()),
        offset: fields.offset.filter(|_| function.is_none()),
        function,
        file: fields.file,
        line: fields.line.filter(|&line| line > 0),
        module: fields.module.filter(|module| module != "Unknown"),
        ..Frame::default()
    }
}

fn starts_with_any(name: Option<&str>, starts: &[&str]) -> bool {
    let name = name.map(|path| path.rsplit('/').next().unwrap_or(path));
    name.is_some_and(|name| starts.iter().any(|start| name.starts_with(start)))
}

fn owner(module: Option<&str>, function: Option<&str>) -> CodeOwner {
    const MPI_MODULES: &[&str] =
        &["libmpi", "libopen-", "mca_", "libmca_", "libuc", "libfabric", "libpmi", "libpsm", "libhcoll"];
    const MPI_FUNCTIONS: &[&str] = &["MPI", "PMPI", "ompi_", "opal_", "mca_", "ucp_", "uct_", "ucs_"];
    if starts_with_any(module, MPI_MODULES) || starts_with_any(function, MPI_FUNCTIONS) {
        CodeOwner::Mpi
    } else if starts_with_any(module, &["lib", "ld-", "linux-vdso"]) {
        CodeOwner::Library
    } else if module.is_some() || function.is_some() {
        CodeOwner::Application
    } else {
        CodeOwner::Unknown
    }
}

/// Whether the frame is the C or C++ runtime's, which `abort` and `memcpy` die in for their callers.
pub fn is_runtime(frame: &Frame) -> bool {
    const MODULES: &[&str] = &[
        "libc.",
        "libc-",
        "libpthread",
        "libstdc++",
        "libc++",
        "libgcc",
        "libgfortran",
        "libsystem_",
        "linux-vdso",
    ];
    const FUNCTIONS: &[&str] = &[
        "__restore_rt",
        "_sigtramp",
        "__funlockfile",
        "_L_unlock",
        "killpg",
        "__GI_",
        "__pthread_kill",
        "gsignal",
        "__sigaction",
        "__kernel_rt_sig",
        "__mem",
        "_intel_fast_mem",
        "__intel_",
        "for_",
        "for__",
        "_gfortran",
    ];
    starts_with_any(frame.module.as_deref(), MODULES)
        || starts_with_any(frame.function.as_deref(), FUNCTIONS)
        || matches!(frame.function.as_deref(), Some("raise" | "abort"))
}

/// Drops the frames of the code that printed the backtrace, up to where the signal struck.
fn without_handler(mut frames: Vec<Frame>) -> Vec<Frame> {
    let prints = |frame: &Frame| {
        let name = frame.function.as_deref().unwrap_or("handler").to_ascii_lowercase();
        ["handler", "backtrace", "handle_error", "stackframe", "stacktrace", "tracebackqq"]
            .iter()
            .any(|word| name.contains(word))
    };
    let printing = frames.iter().take_while(|frame| prints(frame) || is_runtime(frame)).count();
    let trampoline = frames[..printing]
        .iter()
        .position(|frame| is_runtime(frame) && !(prints(frame) && frame.function.is_some()));
    let named_handler =
        frames[..printing].iter().rposition(|frame| prints(frame) && frame.function.is_some());
    // Solaris enters a handler through two frames of libc.
    let trampoline = trampoline.map(|first| {
        first
            + usize::from(
                frames[first..printing]
                    .iter()
                    .take(2)
                    .filter(|frame| frame.module.as_deref().is_some_and(|path| path.ends_with("libc.so.1")))
                    .count()
                    == 2,
            )
    });
    frames.drain(..trampoline.max(named_handler).map_or(0, |last| last + 1));
    // Bare addresses tell a reader nothing.
    frames.retain(|frame| frame.function.is_some() || frame.module.is_some());
    frames
}

/// A symbol's source name. Of a C++ symbol that was cut short, the name without its parameters.
fn name(symbol: &str) -> String {
    let whole = demangle(symbol);
    if !whole.starts_with("_ZN") {
        return whole;
    }
    // The name ends at some `E`, and is then a whole symbol if `v` stands in for its parameters.
    let mended =
        symbol.match_indices('E').take(24).map(|(end, _)| demangle(&format!("{}v", &symbol[..=end])));
    mended.into_iter().find_map(|name| Some(format!("{}(…)", name.rsplit_once("()")?.0))).unwrap_or(whole)
}
