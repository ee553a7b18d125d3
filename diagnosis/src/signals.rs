//! Linux's signals: their names, their descriptions, and the cause that a death by each means.

use firstfault_record::Cause;

pub const SIGHUP: i32 = 1;
pub const SIGINT: i32 = 2;
pub const SIGILL: i32 = 4;
pub const SIGTRAP: i32 = 5;
pub const SIGABRT: i32 = 6;
pub const SIGBUS: i32 = 7;
pub const SIGFPE: i32 = 8;
pub const SIGKILL: i32 = 9;
pub const SIGUSR1: i32 = 10;
pub const SIGSEGV: i32 = 11;
pub const SIGUSR2: i32 = 12;
pub const SIGPIPE: i32 = 13;
pub const SIGTERM: i32 = 15;
pub const SIGXCPU: i32 = 24;
pub const SIGXFSZ: i32 = 25;
pub const SIGSYS: i32 = 31;

/// Signals 1 to 31, with glibc's descriptions.
const SIGNALS: [(&str, &str); 31] = [
    ("HUP", "hangup"),
    ("INT", "interrupt"),
    ("QUIT", "quit"),
    ("ILL", "illegal instruction"),
    ("TRAP", "trace/breakpoint trap"),
    ("ABRT", "aborted"),
    ("BUS", "bus error"),
    ("FPE", "floating point exception"),
    ("KILL", "killed"),
    ("USR1", "user defined signal 1"),
    ("SEGV", "segmentation fault"),
    ("USR2", "user defined signal 2"),
    ("PIPE", "broken pipe"),
    ("ALRM", "alarm clock"),
    ("TERM", "terminated"),
    ("STKFLT", "stack fault"),
    ("CHLD", "child exited"),
    ("CONT", "continued"),
    ("STOP", "stopped (signal)"),
    ("TSTP", "stopped"),
    ("TTIN", "stopped (tty input)"),
    ("TTOU", "stopped (tty output)"),
    ("URG", "urgent I/O condition"),
    ("XCPU", "CPU time limit exceeded"),
    ("XFSZ", "file size limit exceeded"),
    ("VTALRM", "virtual timer expired"),
    ("PROF", "profiling timer expired"),
    ("WINCH", "window changed"),
    ("IO", "I/O possible"),
    ("PWR", "power failure"),
    ("SYS", "bad system call"),
];

/// What other systems and runtimes call them.
const OTHER_WORDS: [(&str, i32); 7] = [
    ("iot", SIGABRT),
    ("abort", SIGABRT),
    ("segmentation violation", SIGSEGV),
    ("memory fault", SIGSEGV),
    ("floating-point exception", SIGFPE),
    ("floating exception", SIGFPE),
    ("arithmetic exception", SIGFPE),
];

fn entry(signal: i32) -> Option<(&'static str, &'static str)> {
    SIGNALS.get(usize::try_from(signal).ok()?.checked_sub(1)?).copied()
}

/// `SIGSEGV`, or `signal 40` for one that has no name.
pub fn name(signal: i32) -> String {
    entry(signal).map_or_else(|| format!("signal {signal}"), |(name, _)| format!("SIG{name}"))
}

/// `segmentation fault`.
pub fn description(signal: i32) -> &'static str {
    entry(signal).map_or("unknown signal", |(_, description)| description)
}

/// The cause that a death by this signal shows, when nothing else is known.
pub fn cause(signal: i32) -> Cause {
    match signal {
        SIGILL => Cause::IllegalInstruction,
        SIGABRT | SIGTRAP | SIGSYS => Cause::Abort,
        SIGBUS => Cause::BusError,
        SIGFPE => Cause::ArithmeticError,
        SIGSEGV => Cause::SegmentationFault,
        SIGINT => Cause::Cancelled,
        SIGXCPU => Cause::TimeLimit,
        SIGXFSZ => Cause::ResourceLimit,
        _ => Cause::Killed,
    }
}

/// What a non-zero exit code shows, and the signal that it stands for. Shells give 128 plus the
/// signal, PBS 256 plus it, and Python its negative.
pub fn behind_exit_code(code: i32) -> (Cause, Option<i32>) {
    let signal = match code {
        126 | 127 => return (Cause::LaunchFailure, None),
        // Intel Fortran exits with the number of its message for SIGSEGV.
        174 => SIGSEGV,
        130 | 132 | 134..=137 | 139..=141 | 143 | 152 | 153 => code - 128,
        257..=287 => code - 256,
        -4 | -9..=-6 | -11 | -15 => -code,
        _ => return (Cause::ApplicationError, None),
    };
    (cause(signal), Some(signal))
}

/// Whether a process brings this signal on itself.
pub fn is_crash(signal: i32) -> bool {
    matches!(signal, SIGILL | SIGTRAP | SIGABRT | SIGBUS | SIGFPE | SIGSEGV | SIGSYS)
}

/// The signal that `text` starts with: `11`, `SIGSEGV`, `SEGV` or `Segmentation fault`.
pub(crate) fn parse(text: &str) -> Option<i32> {
    let text = text.to_ascii_lowercase();
    let word = text.split(|c: char| !c.is_ascii_alphanumeric()).next()?;
    if let Ok(number) = word.parse() {
        return (1..=64).contains(&number).then_some(number);
    }
    let word = word.strip_prefix("sig").unwrap_or(word);
    let starts = |words: &str| text.get(..words.len()).is_some_and(|head| head.eq_ignore_ascii_case(words));
    let known =
        SIGNALS.iter().zip(1..).find(|((name, words), _)| name.eq_ignore_ascii_case(word) || starts(words));
    known.map(|(_, signal)| signal).or_else(|| {
        OTHER_WORDS.iter().find(|(words, _)| word == *words || starts(words)).map(|&(_, signal)| signal)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn signals_are_read_by_number_name_and_description() {
        for text in ["11", "SIGSEGV: invalid", "SEGV", "Segmentation Fault (11)", "Memory fault(coredump)"] {
            assert_eq!(parse(text), Some(SIGSEGV), "{text}");
        }
        assert_eq!(parse("IOT/Abort trap"), Some(SIGABRT));
        assert_eq!(parse("139"), None);
    }

    #[test]
    fn a_signal_without_a_name_keeps_its_number() {
        assert_eq!([11, 40, 0, -1].map(name), ["SIGSEGV", "signal 40", "signal 0", "signal -1"]);
    }
}
