//! The evidence of a captured crash: what happened, in whose code, and on which CPU.

use firstfault_record::{CodeOwner, Crash, CrashKind, Frame, Observer, Record, hostlist};

use crate::facts::Facts;
use crate::facts::cpu::Comparison;
use crate::facts::crash_site::{self, has_mpi, module_name, split_at_application};
use crate::hypotheses::{Hypothesis, Note};
use crate::report::brief_frame;
use crate::signals::{SIGABRT, SIGFPE, SIGILL};
use crate::units;

pub fn remarks(facts: &Facts, observer: &Observer, first: &Hypothesis) -> Vec<String> {
    let Some(crash) = first.crash() else { return Vec::new() };
    let mut all = Vec::from_iter(what_happened(facts.record, observer, crash, crash_site::frames(crash)));
    for note in &first.notes {
        match (note, crash.frames.first()) {
            (Note::Cpu(cpu), Some(frame)) => all.extend(against_cpus(observer, cpu, frame)),
            (Note::PythonFrames(frames), _) => {
                let own = split_at_application(frames).0.len() % frames.len().max(1);
                let calls: Vec<String> = frames[own..].iter().take(3).map(brief_frame).collect();
                all.push(format!("in Python: {}", calls.join(", called from ")));
            }
            _ => {}
        }
    }
    all.extend(crash.core_file.as_ref().map(|place| format!("core file: {place}")));
    all
}

fn against_cpus(observer: &Observer, cpu: &Comparison, frame: &Frame) -> Vec<String> {
    let Comparison { instruction, missing, able, unable, .. } = cpu;
    let text = &instruction.text;
    if instruction.needs.is_empty() {
        return vec![format!("`{text}` needs no CPU extension that is known to be missing anywhere")];
    }
    let function = frame
        .function
        .as_ref()
        .map_or_else(|| brief_frame(frame), |name| format!("{name} ({})", module_name(frame)));
    let needs = format!("`{text}` in {function} needs {}", instruction.needs.join(" and "));
    let host = observer.host.as_deref().map_or("this node", hostlist::short_name);
    let model = observer.node.as_ref().and_then(|node| node.cpu.as_ref());
    let node = model.map_or_else(|| host.to_owned(), |model| format!("{host} ({model})"));
    let mut all = vec![match missing.len() {
        _ if cpu.has_all => format!("{needs}, which {node} has: the CPU is not too old"),
        0 => needs,
        count if count == instruction.needs.len() => format!("{needs}; {node} lacks it"),
        _ => format!("{needs}; {node} lacks {}", missing.join(" and ")),
    }];
    let which = if cpu.all_reported { "of the job's nodes" } else { "of the nodes that reported" };
    if !able.is_empty() {
        let more = if able.len() > 4 { ", ..." } else { "" };
        let (count, some) = (able.len(), able[..able.len().min(4)].join(", "));
        let verb = if count == 1 { "has" } else { "have" };
        all.push(format!("{count} {which} {verb} it ({some}{more}), out of {}", count + unable.len()));
    } else if unable.len() > 1 && !missing.is_empty() {
        all.push(format!("none {which} has it"));
    }
    all
}

fn what_happened(record: &Record, observer: &Observer, crash: &Crash, frames: &[Frame]) -> Option<String> {
    let frame = frames.first()?;
    let address = crash.address.as_deref().unwrap_or("unknown");
    let what = match (&crash.kind, crash.signal) {
        (CrashKind::NullDereference, _) => format!("null pointer dereference (address {address})"),
        (CrashKind::StackOverflow, _) => {
            let limit = crash.stack_limit_bytes.or(observer.job.limits.stack_bytes);
            match limit.or(record.job.limits.stack_bytes).filter(|bytes| *bytes != u64::MAX) {
                Some(bytes) => format!("stack overflow (stack limit {})", units::bytes(bytes)),
                None => "stack overflow".to_owned(),
            }
        }
        (CrashKind::BadCall, _) => format!("call through a bad function pointer ({address})"),
        (CrashKind::Trap, SIGILL) => {
            "a trap that the compiler put there (ud2), not a CPU mismatch,".to_owned()
        }
        (CrashKind::Trap, _) => "a breakpoint or trap".to_owned(),
        (_, SIGABRT) => "abort".to_owned(),
        (_, SIGFPE) => arithmetic_fault(crash.code).to_owned(),
        _ if crash.address.is_some() => format!("bad access to address {address}"),
        _ => "the fault was".to_owned(),
    };
    Some(format!("{what} in {}{}", brief_frame(frame), whose(frames)))
}

/// By `si_code`, as sigaction(2) lists them.
fn arithmetic_fault(code: i32) -> &'static str {
    match code {
        1 => "integer division by zero, or one that overflows,",
        3 => "floating-point division by zero",
        4 => "floating-point overflow",
        5 => "floating-point underflow",
        7 => "invalid floating-point operation",
        _ => "arithmetic fault",
    }
}

fn whose(frames: &[Frame]) -> String {
    let (inner, caller) = split_at_application(frames);
    let owner = match inner.first().map(|frame| &frame.owner) {
        None => return ", in the application's own code".to_owned(),
        Some(CodeOwner::Mpi) => ", in the MPI library",
        Some(CodeOwner::Library) if has_mpi(inner) => ", in a library that MPI called",
        Some(CodeOwner::Library) => ", in a library",
        Some(_) => "",
    };
    caller.map_or_else(|| owner.to_owned(), |caller| format!("{owner}, called from {}", brief_frame(caller)))
}
