//! A fault that the kernel's log puts down to the hardware.

use firstfault_record::{Cause, MachineEvent, MachineEventKind};

use crate::facts::{Facts, Watched};
use crate::hypotheses::hypothesis::{Basis, Hypothesis, Note, is_vague};
use crate::signals::SIGBUS;
use crate::thresholds::{GPU_AFTERMATH_US, SIGNAL_SLACK_US};

/// `BUS_MCEERR_AR` and `BUS_MCEERR_AO`.
const MEMORY_ERROR_CODES: [i32; 2] = [4, 5];

/// The log covers every job and GPU of the node. A line is this job's cause only if it names the
/// process, or the process itself met a GPU error.
pub fn explain<'a>(facts: &'a Facts, process: Watched<'a>, first: &mut Hypothesis<'a>) {
    let Some(fault) = first.moment else { return };
    let near = process.observer.machine_events.iter().filter(|event| {
        let moment = facts.moment(process.observer, event.at_us);
        !fault.surely_before(&moment, SIGNAL_SLACK_US) && !moment.surely_before(&fault, GPU_AFTERMATH_US)
    });
    let names_it = |event: &MachineEvent| event.pid.is_some_and(|pid| process.has_pid(pid));
    let event = near.max_by_key(|event| (names_it(event), event.severe));
    let bad_memory =
        first.crash().is_some_and(|crash| crash.signal == SIGBUS && MEMORY_ERROR_CODES.contains(&crash.code));
    let machine_check = event.filter(|event| event.kind == MachineEventKind::MachineCheck && event.severe);
    if bad_memory || machine_check.is_some_and(names_it) {
        (first.cause, first.basis, first.detail, first.words) =
            (Cause::HardwareError, Basis::Stated, None, None);
        return first.notes.extend(machine_check.map(Note::Hardware));
    }
    let Some(event) = event else { return };
    let is_xid = event.kind == MachineEventKind::GpuXid;
    let gave_up = is_vague(&first.cause) || first.cause == Cause::Killed;
    // The agent gives a pid only if it is this launch's, as a worker's is.
    let is_ours = event.pid.is_some();
    if is_xid && first.cause == Cause::GpuError && (is_ours || event.severe) {
        first.notes.push(Note::Hardware(event));
    } else if is_xid && gave_up && is_ours {
        first.narrow(Cause::GpuError, Basis::Inferred);
        (first.detail, first.words) = (None, None);
        first.notes.push(Note::Hardware(event));
    } else if event.severe && (!is_xid || (gave_up && facts.record.job.gpus != Some(0))) {
        first.notes.push(Note::NearbyHardware(event));
    }
}
