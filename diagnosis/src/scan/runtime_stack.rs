//! The stacks that Java, Julia and Python's faulthandler print, innermost first.

use std::sync::LazyLock;

use firstfault_record::{CodeOwner, Frame};

use super::backtrace::MAX_FRAMES;
use super::normalise::Normalised;
use super::traceback;
use crate::patterns::{Expression, Fields};

/// The most text between a message and its first frame, and between two frames.
const FIRST_GAP: usize = 600;
const GAP: usize = 40;

static JAVA: LazyLock<Expression> = LazyLock::new(|| {
    Expression::built_in(r"\bat (?:[\w.@]+/+)?(?P<function>[\w.$<>]+)\((?:{file}:{line}|[^)\n]*)\)")
});

static JAVA_CAUSE: LazyLock<Expression> = LazyLock::new(|| Expression::built_in(r"Caused by: {reason}"));

/// After an error, and after a signal.
static JULIA: LazyLock<Expression> = LazyLock::new(|| {
    Expression::built_in(concat!(
        r"^\[\d+\] (?P<function>[^(\n]+).*\n@ (?:\S+ )?(?P<file>\S+):{line}.*",
        r"|^(?P<function>\S+) at (?:{module} \(unknown line\)|(?P<file>\S+):{line}).*|^unknown function.*",
    ))
});

/// The frames of the thread that crashed, which is not always listed first.
pub fn python(log: &Normalised, from: usize, reach: usize) -> Vec<Frame> {
    let near = &log.text[from..log.text.len().min(from + reach)];
    let current = memchr::memmem::find(near, b"Current thread ").unwrap_or(0);
    let frames = run(&traceback::FRAME, log, from + current, near.len() - current);
    frames.map(traceback::python_frame).collect()
}

pub fn java(log: &Normalised, from: usize, reach: usize) -> Vec<Frame> {
    let is_library =
        |name: &str| ["java.", "javax.", "jdk.", "sun."].iter().any(|start| name.starts_with(start));
    run(&JAVA, log, from, reach)
        .map(|fields| frame(fields.function.as_deref().is_some_and(is_library), fields))
        .collect()
}

/// The last exception in the chain that follows `text[from]`, which is the one that began it.
pub fn java_root_cause(log: &Normalised, from: usize) -> Option<String> {
    let in_chain =
        |text: &&[u8]| ["at ", "... ", "Caused by: "].iter().any(|start| text.starts_with(start.as_bytes()));
    let chain = log.lines_after(from).iter().take(300).map(|line| log.text_of(line)).take_while(in_chain);
    let last = chain.filter(|text| text.starts_with(b"Caused")).last()?;
    Some(JAVA_CAUSE.read(last, 0..last.len())?.1.reason?.1)
}

pub fn julia(log: &Normalised, from: usize, reach: usize) -> Vec<Frame> {
    let is_library =
        |file: &str| file.starts_with("./") || file.contains("/julia/") || file.contains("/.julia/");
    let named = run(&JULIA, log, from, reach).filter(|fields| fields.function.is_some());
    named.map(|fields| frame(fields.file.as_deref().is_none_or(is_library), fields)).collect()
}

fn frame(is_library: bool, Fields { function, file, line, module, .. }: Fields) -> Frame {
    let owner = match &module {
        Some(module) if module.contains("libmpi") => CodeOwner::Mpi,
        _ if is_library => CodeOwner::Library,
        _ => CodeOwner::Application,
    };
    Frame { function, file, line, module, owner, ..Frame::default() }
}

/// The frames after `text[from]` that follow each other closely, on the lines of one rank.
fn run<'a>(
    form: &'a Expression,
    log: &'a Normalised,
    from: usize,
    reach: usize,
) -> impl Iterator<Item = Fields> {
    let rank = |at: usize| log.line(at).and_then(|line| line.prefix.rank);
    let mut limit = from + FIRST_GAP;
    (form.spans(&log.text, from..log.text.len().min(from + reach)))
        .filter(move |span| rank(span.start) == rank(from))
        .take_while(move |span| std::mem::replace(&mut limit, span.end + GAP) >= span.start)
        .filter_map(|span| Some(form.read(&log.text, span)?.1))
        .take(MAX_FRAMES)
}
