//! The Xid and SXid lines of NVIDIA's driver in the kernel's log.

use firstfault_record::{Finding, Owner};

use super::table::*;
use super::xid::{Blame, Xid};

pub fn rows() -> Vec<Pattern> {
    vec![
        row("linux.xid", "NVRM: Xid")
            .regex(r"NVRM: Xid \([^)]*\): \d+,(?: pid='?{pid})?")
            .error(GpuError)
            .by(Kernel)
            .judge(read_xid)
            .matches("NVRM: Xid (PCI:0000:3b:00): 31, pid=4100, name=ocean, MMU Fault"),
        row("linux.sxid", "SXid (PCI")
            .regex(r"SXid \([^)]*\): \d+,")
            .error(GpuError)
            .by(Kernel)
            .judge(read_xid)
            .matches(
                "nvidia-nvswitch0: SXid (PCI:0000:07:00.0): 24007, Fatal, Link 12 sourcetrack timeout \
                 error",
            ),
        row("linux.xid_lost", "has fallen off the bus")
            .regex(r"GPU.* has fallen off the bus")
            .unless(r"Xid")
            .fatal(GpuError)
            .admin()
            .by(Kernel)
            .says("a GPU on {host} stopped answering")
            .advice(DRAIN)
            .matches("NVRM: GPU 0000:3b:00.0: GPU has fallen off the bus."),
    ]
}

const DRAIN: &str = "have the node drained and the GPU reset or replaced; the job did nothing wrong";

fn read_xid(line: &str, finding: &mut Finding) {
    let Some(xid) = Xid::read(line) else { return };
    let (cause, says) = match xid.blame {
        Blame::Notice => return finding.weight = Weight::Context,
        Blame::Program => (GpuError, "{who} faulted on a GPU"),
        Blame::Memory => (HardwareError, "a GPU on {host} had an uncorrectable memory error"),
        Blame::Link => (HardwareError, "a link between GPUs on {host} failed"),
        Blame::Device => (GpuError, "a GPU on {host} failed"),
    };
    (finding.cause, finding.says) = (cause, Some(format!("{says} ({xid})")));
    if xid.blame.is_hardware() {
        (finding.weight, finding.owner, finding.advice) = (Weight::Fatal, Owner::Admin, Some(DRAIN.into()));
    }
}
