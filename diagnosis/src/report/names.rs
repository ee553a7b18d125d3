//! What causes, processes, frames and jobs are called.

use firstfault_record::{Cause, CodeOwner, Frame, Job, Origin, hostlist};

use crate::escape;

/// A cause in plain words: `out of memory`.
pub fn words(cause: &Cause) -> String {
    match cause {
        Cause::MpiError => "MPI error".to_owned(),
        Cause::MpiAbort => "MPI_Abort".to_owned(),
        Cause::MissingFinalize => "missing MPI_Finalize".to_owned(),
        Cause::GpuError => "GPU error".to_owned(),
        other => other.as_str().replace('_', " "),
    }
}

/// A process as far as it is known: `rank 37 on n12`, `pid 8812 on n12`, `a process`.
pub fn process(origin: &Origin) -> String {
    let who = match (origin.rank, origin.pid) {
        (Some(rank), _) => format!("rank {rank}"),
        (None, Some(pid)) => format!("pid {pid}"),
        (None, None) => "a process".to_owned(),
    };
    match &origin.host {
        Some(host) => format!("{who} on {}", hostlist::short_name(host)),
        None => who,
    }
}

/// Whether a process of this name is a shell, or a script that one runs.
pub fn is_shell(name: &str) -> bool {
    ["sh", "bash", "dash", "ksh", "zsh", "csh", "tcsh", "slurm_script"].contains(&name)
        || name.ends_with(".sh")
}

/// A function's name without its parameters and template arguments.
pub fn short_name(function: &str) -> String {
    let mut depth = 0_usize;
    let outside = |&c: &char| {
        depth += usize::from(c == '<');
        let outside = depth == 0;
        depth = depth.saturating_sub(usize::from(c == '>'));
        outside
    };
    let name: String = function
        .replace("(anonymous namespace)::", "")
        .chars()
        .filter(outside)
        .take_while(|&c| c != '(')
        .collect();
    escape::clip(if name.is_empty() { function } else { &name }, 80).into_owned()
}

/// A frame on one line, not yet escaped: `update_boundary at halo.c:88 (solver)`.
pub fn frame(frame: &Frame) -> String {
    let module = frame.module.as_deref().map(|path| path.rsplit('/').next().unwrap_or(path));
    let mut line = match (&frame.function, module, &frame.offset) {
        (Some(function), ..) => function.clone(),
        (None, Some(module), Some(offset)) => format!("{module}+{offset}"),
        (None, Some(module), None) => format!("?? in {module}"),
        (None, None, offset) => offset.clone().unwrap_or_else(|| "??".to_owned()),
    };
    match (&frame.file, frame.line) {
        (Some(file), Some(number)) => line += &format!(" at {file}:{number}"),
        (Some(file), None) => line += &format!(" at {file}"),
        (None, _) => {}
    }
    match module {
        _ if frame.inlined => line += " (inlined)",
        Some(module) if frame.function.is_some() => line += &format!(" ({module})"),
        _ => {}
    }
    line
}

/// A frame within a sentence: `update_boundary at halo.c:88`.
pub(crate) fn brief_frame(call: &Frame) -> String {
    let file = call.file.as_deref().and_then(|path| path.rsplit('/').next()).map(str::to_owned);
    let is_plain = call.line.is_some() && call.function.is_some() && call.owner == CodeOwner::Application;
    let module = call.module.clone().filter(|_| !is_plain);
    frame(&Frame { file, module, inlined: false, ..call.clone() })
}

pub(super) fn job_name(job: &Job) -> Option<String> {
    let id = job.id.as_ref()?;
    Some(match job.array_task {
        Some(task) => format!("{}[{task}]", job.array_job.as_ref().unwrap_or(id)),
        None => id.clone(),
    })
}
