//! The machine that an observer ran on.

use crate::macros::{open_enum, record_struct};

open_enum! {
    /// Trouble that the kernel logged about the hardware.
    MachineEventKind {
        #[default]
        MachineCheck = "machine_check",
        GpuXid = "gpu_xid",
    }
}

record_struct! {
    /// Facts about a node.
    pub struct Node {
        pub boot_id: Option<String>,
        pub kernel: Option<String>,
        pub architecture: Option<String>,
        pub cpu: Option<String>,
        pub cpus: Option<u32>,
        /// The instruction-set flags of `/proc/cpuinfo`, separated by spaces.
        pub cpu_flags: Option<String>,
        pub memory_bytes: Option<u64>,
    }

    /// A kernel log line about the hardware.
    pub struct MachineEvent {
        pub at_us: i64,
        pub kind: MachineEventKind,
        /// The process that the line names, if it belongs to this launch.
        pub pid: Option<u32>,
        /// The hardware is at fault. Corrected errors and Xids that programs cause are not.
        pub severe: bool,
        pub text: String,
    }
}
