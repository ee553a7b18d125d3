//! The system call that a thread sleeps in, from `/proc/PID/task/TID/syscall`.

use std::fs;

use firstfault_diagnosis::escape::clip;

use super::thread::Thread;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Syscall {
    /// -1 for a thread that is in none, as when it was stopped or waits for a page.
    number: libc::c_long,
    arguments: Vec<u64>,
    pub stack_pointer: u64,
    pub instruction_pointer: u64,
}

impl Syscall {
    /// `None` while the thread runs.
    pub fn of(thread: Thread) -> Option<Self> {
        let text = thread.read("syscall")?;
        let mut words = text.split_whitespace();
        let number = words.next()?.parse().ok()?;
        let hex = |word: &str| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok();
        let mut arguments: Vec<u64> = words.map(hex).collect::<Option<_>>()?;
        let (instruction_pointer, stack_pointer) = (arguments.pop()?, arguments.pop()?);
        Some(Self { number, arguments, stack_pointer, instruction_pointer })
    }

    /// What the thread waits for, to follow "is blocked": `reading /scratch/in.fifo`.
    pub fn waits_for(&self, thread: Thread) -> Option<String> {
        let on = |verb: &str| Some(format!("{verb} {}", self.file(thread)?));
        let plain = |words: &str| Some(words.to_owned());
        match self.number {
            libc::SYS_read | libc::SYS_readv | libc::SYS_pread64 | libc::SYS_preadv => on("reading"),
            libc::SYS_recvfrom | libc::SYS_recvmsg | libc::SYS_getdents64 => on("reading"),
            libc::SYS_write | libc::SYS_writev | libc::SYS_pwrite64 | libc::SYS_pwritev => on("writing to"),
            libc::SYS_sendto | libc::SYS_sendmsg | libc::SYS_fsync | libc::SYS_fdatasync => on("writing to"),
            libc::SYS_flock | libc::SYS_fcntl => on("waiting for a lock on"),
            libc::SYS_close => plain("closing a file"),
            libc::SYS_ioctl => on("waiting for"),
            libc::SYS_openat => plain("opening a file"),
            libc::SYS_newfstatat | libc::SYS_statx => plain("looking up a file"),
            libc::SYS_connect | libc::SYS_accept | libc::SYS_accept4 => plain("waiting for a connection"),
            libc::SYS_futex => plain("waiting for a lock or another thread"),
            libc::SYS_wait4 | libc::SYS_waitid | libc::SYS_clone => plain("waiting for a child process"),
            libc::SYS_nanosleep | libc::SYS_clock_nanosleep => plain("sleeping"),
            -1 => plain("waiting for a page of memory"),
            _ => {
                let function = thread.read("wchan").filter(|name| name.len() > 1)?;
                Some(format!("waiting in the kernel's {function}"))
            }
        }
    }

    /// The file that the first argument stands for. Only its name is read.
    fn file(&self, thread: Thread) -> Option<String> {
        let descriptor = *self.arguments.first()? as u32;
        let target = fs::read_link(format!("/proc/{}/fd/{descriptor}", thread.pid)).ok()?;
        let target = target.to_string_lossy();
        Some(match (descriptor, target.split_once(':')) {
            (0, Some(("pipe" | "socket", _))) => "standard input".to_owned(),
            (1, Some(("pipe" | "socket", _))) => "standard output".to_owned(),
            (2, Some(("pipe" | "socket", _))) => "standard error".to_owned(),
            (_, Some((kind @ ("pipe" | "socket"), _))) => format!("a {kind}"),
            _ => clip(target.trim_end_matches(" (deleted)"), 200).into_owned(),
        })
    }
}
