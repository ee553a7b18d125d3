//! The Linux kernel's log, from `dmesg`, syslog or the journal.

use super::table::*;

pub fn rows() -> Vec<Pattern> {
    vec![
        // The process that invoked the OOM killer need not be its victim.
        row("linux.oom_kill", "Killed process |out of memory: Kill process")
            .regex(concat!(
                r"(?-i:(?:memory|_task\)): Kill(?:ed)? process {pid},? (?:UID \d+, )?\(",
                r"(?P<what>[^\n]*?)\)|Killed process {pid},? (?:UID \d+, )?\((?P<what>[^\n]*?)\),? ",
                r"(?:UID \d+, )?total-vm)",
            ))
            .fatal(OutOfMemory)
            .sure()
            .by(Kernel)
            .says("{who} ({what}) was killed by the kernel: out of memory")
            .matches("Out of memory: Killed process 8812 (ocean) total-vm:517892kB")
            .matches("Killed process 8812 (ocean), UID 1000, total-vm:517892kB")
            .rejects("cleanup: killed process 4411 (monitor)")
            .rejects("Killed process 4411 (monitor)"),
        row(
            "linux.oom_invoked",
            "invoked oom-killer|oom-kill:constraint=|killed by the OOM killer|OOMKilled",
        )
        .regex(concat!(
            r"invoked oom-killer|oom-kill:constraint=|killed by the OOM killer|Reason: OOMKilled",
            r"|OOMKilled\W+true",
        ))
        .fatal(OutOfMemory)
        .by(Kernel)
        .matches("sshd invoked oom-killer: gfp_mask=0x140dca, order=0, oom_score_adj=0")
        .rejects("\"OOMKilled\": false"),
        row("linux.segfault", "]: segfault at |general protection")
            .regex(r"(?P<what>\S+)\[{pid}\]:? (?:segfault at|general protection)")
            .signal(SIGSEGV)
            .ending()
            .by(Kernel)
            .matches("ocean[4100]: segfault at 0 ip 00000000004013bf sp 00007ffc00000000 error 4"),
        row("linux.invalid_opcode", "trap invalid opcode")
            .regex(r"\[{pid}\] trap invalid opcode")
            .signal(SIGILL)
            .ending()
            .by(Kernel)
            .matches("traps: ocean[4411] trap invalid opcode ip:4025c7 sp:7ffc0000 error:0"),
        row("linux.divide_error", "trap divide error")
            .regex(r"\[{pid}\] trap divide error")
            .signal(SIGFPE)
            .ending()
            .by(Kernel)
            .matches("traps: ocean[4411] trap divide error ip:4025c7 sp:7ffc0000 error:0"),
        row(
            "linux.memory_failure",
            "due to hardware memory corruption|Uncorrected hardware memory error|Memory failure: ",
        )
        .regex(concat!(
            r"(?:Killing \S+:{pid} due to hardware memory corruption",
            r"|corruption fault at [0-9a-f]+)|Uncorrected hardware memory error in",
            r"|Memory failure: \S+ (?:recovery action|Killing|Sending|already hardware poisoned)",
        ))
        .fatal(HardwareError)
        .sure()
        .by(Kernel)
        .says("memory on {host} had an uncorrectable error")
        .matches("MCE: Killing ocean:4411 due to hardware memory corruption fault at 7f0000001000")
        .rejects("bits flip due to hardware memory corruption"),
        // Corrected errors (CE) kill nothing.
        row(
            "linux.machine_check",
            "Machine Check Exception|Fatal machine check| UE memory|Uncorrected error\
             |event severity: fatal|Processor context corrupt",
        )
        .regex(concat!(
            r"Machine Check Exception: [1-9a-f]|Fatal machine check|\d UE memory",
            r"|Hardware Error\]: (?:Uncorrected error|event severity: fatal)",
            r"|Processor context corrupt",
        ))
        .fatal(HardwareError)
        .by(Kernel)
        .says("{host} had an uncorrected machine check")
        .matches("EDAC MC0: 1 UE memory read error on DIMM_A1")
        .rejects("EDAC MC0: 1 CE memory read error on DIMM_A1"),
        row("linux.panic", "Kernel panic - not syncing")
            .fatal(NodeFailure)
            .by(Kernel)
            .says("the kernel of {host} panicked")
            .matches("Kernel panic - not syncing: Fatal exception"),
        row(
            "linux.storage",
            "not responding, timed out|not responding, still trying|was evicted by|I/O error, dev \
             |Buffer I/O error|Remounting filesystem read-only",
        )
        .error(StorageError)
        .admin()
        .by(Kernel)
        .says("a filesystem on {host} failed")
        .matches("nfs: server files1 not responding, timed out"),
        row("earlyoom.kill", "sending SIGTERM to process|sending SIGKILL to process")
            .regex(r#"sending SIG\w+ to process {pid} uid \d+ ".*(?:badness|oom_score)"#)
            .fatal(OutOfMemory)
            .by(Kernel)
            .says("{who} was killed by earlyoom: the node was out of memory")
            .matches("sending SIGTERM to process 4100 uid 1000 \"ocean\": badness 900, VmRSS 60000 MiB"),
        // As POWER and Arm kernels word a trap.
        row("linux.unhandled", "]: unhandled |]: segfault (|]: illegal instruction (|]: bus error (")
            .regex(concat!(
                r"\[{pid}\]: (?:unhandled signal {signal} at|(?:unhandled [\w ]+ fault|segfault",
                r"|illegal instruction|bus error) \({signal}\) at)",
            ))
            .ending()
            .by(Kernel)
            .matches("ocean[4100]: unhandled signal 11 at 0000000000000000 nip 0000000010000a00"),
        row("linux.bus_trap", "trap stack segment|trap alignment check")
            .regex(r"\[{pid}\] trap (?:stack segment|alignment check)")
            .signal(SIGBUS)
            .ending()
            .by(Kernel)
            .matches("traps: ocean[4411] trap stack segment ip:4025c7 sp:7ffc0000 error:0"),
        row("linux.oom_reaped", "oom_reaper: reaped process|systemd-oomd killed")
            .regex(r"oom_reaper: reaped process {pid}|systemd-oomd killed")
            .fatal(OutOfMemory)
            .by(Kernel)
            .matches("oom_reaper: reaped process 8812 (ocean), now anon-rss:0kB"),
        row("linux.amdgpu", "retry page fault|GPU reset begin|amdgpu_job_timedout")
            .regex(r"amdgpu.*(?:retry page fault|GPU reset begin)|amdgpu_job_timedout")
            .error(GpuError)
            .by(Kernel)
            .says("a GPU on {host} faulted")
            .matches("amdgpu 0000:c1:00.0: amdgpu: GPU reset begin!"),
        row(
            "linux.lockup",
            "BUG: soft lockup|detected hard LOCKUP|BUG: unable to handle|BUG: kernel NULL pointer\
             |kernel BUG at",
        )
        .error(NodeFailure)
        .unsure()
        .by(Kernel)
        .says("the kernel of {host} hung or crashed")
        .matches("watchdog: BUG: soft lockup - CPU#3 stuck for 22s! [ocean:4100]"),
    ]
}
