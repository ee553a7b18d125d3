//! The kernel's log: OOM kills, machine checks and GPU Xids. It needs `CAP_SYSLOG`.
//!
//! An OOM kill is a report of many lines, which is rate-limited, and then a `Killed process` line,
//! which is not. Every kernel's wording is accepted on every kernel, since vendors back-port them.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::OpenOptionsExt;

use firstfault_diagnosis::scan::{Blame, Xid};
use firstfault_record::{MachineEventKind, MemoryUse};

const MAX_STATS_BYTES: usize = 16 << 10;

/// What ran out.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Constraint {
    /// A cgroup's limit; the path is from the root of the machine's hierarchy.
    Cgroup(Option<String>),
    #[default]
    Node,
    Numa,
}

/// One process killed by the OOM killer.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Kill {
    /// Can be a thread's id.
    pub pid: u32,
    pub name: String,
    pub constraint: Constraint,
    pub limit_bytes: Option<u64>,
    pub victim: MemoryUse,
    pub charged: MemoryUse,
}

/// Something in the log that bears on jobs.
#[derive(Clone, Debug, PartialEq)]
pub enum Entry {
    Kill(Kill),
    Machine { kind: MachineEventKind, pid: Option<u32>, severe: bool, text: String },
}

/// Reads records in order, carrying an OOM report forward to its kill.
#[derive(Default)]
pub struct Parser {
    sequence: Option<u64>,
    /// Records that were overwritten before they were read.
    pub lost: u64,
    report: Kill,
    stats: String,
}

impl Parser {
    /// Takes one record: `priority,sequence,time,flags;text`.
    pub fn feed(&mut self, record: &[u8]) -> Option<Entry> {
        let record = String::from_utf8_lossy(record);
        let (header, text) = record.lines().next()?.split_once(';')?;
        let mut numbers = header.split(',').map(str::parse::<u64>);
        let (priority, sequence) = (numbers.next()?.ok()?, numbers.next()?.ok()?);
        if let Some(last) = self.sequence.replace(sequence) {
            self.lost = self.lost.saturating_add(sequence.saturating_sub(last).saturating_sub(1));
        }
        // Programs can write to the log too, but never with the kernel's facility.
        if priority >= 8 {
            return None;
        }
        self.kill(text).map(Entry::Kill).or_else(|| {
            self.note(text);
            machine_event(text)
        })
    }

    fn note(&mut self, text: &str) {
        if text.contains(" invoked oom-killer: ") {
            (self.report, self.stats) = Default::default();
        } else if text.starts_with("memory: usage ") {
            self.report.limit_bytes = kilobytes(text, "limit ");
        } else if let Some(rest) = text.strip_prefix("oom-kill:constraint=CONSTRAINT_") {
            self.report.constraint = match rest.split(',').next() {
                Some("MEMCG") => {
                    Constraint::Cgroup(between(rest, ",oom_memcg=", ",task_memcg=").map(Into::into))
                }
                Some("CPUSET" | "MEMORY_POLICY") => Constraint::Numa,
                _ => Constraint::Node,
            };
        } else if text.starts_with("Task in ") {
            let limited = text.split_once(" killed as a result of limit of ");
            self.report.constraint = Constraint::Cgroup(limited.map(|(_, path)| path.trim().into()));
        } else if text.starts_with("Memory cgroup out of memory") {
            self.in_cgroup();
        } else if text.starts_with("Memory cgroup stats for ") {
            self.stats.clear();
        } else if self.stats.len() < MAX_STATS_BYTES && is_figures(text) {
            // Some kernels print all of `memory.stat` in one record, and others one line in each.
            self.stats.extend([text.replace("\\x0a", "\n").as_str(), "\n"]);
        }
    }

    fn in_cgroup(&mut self) {
        if !matches!(self.report.constraint, Constraint::Cgroup(_)) {
            self.report.constraint = Constraint::Cgroup(None);
        }
    }

    fn kill(&mut self, text: &str) -> Option<Kill> {
        let (why, rest) = text.split_once("Killed process ")?;
        // A process's own name could spell these words inside some other message.
        if why.starts_with("Memory cgroup out of memory: ") {
            self.in_cgroup();
        } else if !(why.is_empty() || why.starts_with("Out of memory")) {
            return None;
        }
        let (pid, rest) = rest.split_once(" (")?;
        let (named, sizes) = rest.rsplit_once(" total-vm:")?;
        let victim = MemoryUse {
            anonymous_bytes: kilobytes(sizes, "anon-rss:"),
            shared_bytes: kilobytes(sizes, "shmem-rss:"),
            cache_bytes: kilobytes(sizes, "file-rss:"),
        };
        let charged = super::cgroup::parse_stat(&std::mem::take(&mut self.stats));
        let name = named.rsplit_once(')')?.0.to_owned();
        Some(Kill { pid: pid.parse().ok()?, name, victim, charged, ..std::mem::take(&mut self.report) })
    }
}

/// Whether `text` starts like `anon 4096`.
fn is_figures(text: &str) -> bool {
    text.split_once(' ').is_some_and(|(name, value)| {
        name.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_')
            && value.starts_with(|c: char| c.is_ascii_digit())
    })
}

fn between<'a>(text: &'a str, before: &str, after: &str) -> Option<&'a str> {
    Some(text.split_once(before)?.1.split_once(after)?.0)
}

fn number_after(text: &str, label: &str) -> Option<u64> {
    text.split_once(label)?.1.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

fn kilobytes(text: &str, label: &str) -> Option<u64> {
    number_after(text, label)?.checked_mul(1024)
}

fn machine_event(text: &str) -> Option<Entry> {
    let (kind, pid, severe) = if text.starts_with("NVRM: Xid ") || text.starts_with("nvidia-nvswitch") {
        let blame = Some(Xid::read(text)?.blame).filter(|&blame| blame != Blame::Notice)?;
        (MachineEventKind::GpuXid, number_after(text, "pid="), blame.is_hardware())
    } else if text.starts_with("MCE: Killing ") {
        let process = text.rsplit_once(" due to ")?.0;
        (MachineEventKind::MachineCheck, process.rsplit(':').next()?.parse().ok(), true)
    } else if text.starts_with("Memory failure: ")
        || text.starts_with("mce: Uncorrected hardware memory error")
        || (text.starts_with("EDAC ") && text.contains(" UE "))
    {
        (MachineEventKind::MachineCheck, None, true)
    } else if text.starts_with("mce: [Hardware Error]: Machine check events logged") {
        (MachineEventKind::MachineCheck, None, false)
    } else {
        return None;
    };
    let pid = pid.and_then(|pid| u32::try_from(pid).ok());
    Some(Entry::Machine { kind, pid, severe, text: text.chars().take(300).collect() })
}

/// The log from the moment that it was opened.
pub struct KernelLog {
    file: File,
    parser: Parser,
}

impl KernelLog {
    pub fn open() -> io::Result<Self> {
        let mut file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open("/dev/kmsg")?;
        file.seek(SeekFrom::End(0))?;
        Ok(Self { file, parser: Parser::default() })
    }

    pub fn fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }

    /// Hands over what is waiting, and returns how many records were lost.
    pub fn drain(&mut self, mut each: impl FnMut(Entry)) -> u64 {
        let mut record = [0; 8192];
        for _ in 0..8192 {
            match self.file.read(&mut record) {
                Ok(0) => break,
                Ok(length) => self.parser.feed(&record[..length]).into_iter().for_each(&mut each),
                // Records were overwritten; the next one's number says how many.
                Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {}
                Err(_) => break,
            }
        }
        std::mem::take(&mut self.parser.lost)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SIZES: &str = "total-vm:900kB, anon-rss:600kB, file-rss:8kB, shmem-rss:4kB";

    fn entries(lines: &[&str]) -> Vec<Entry> {
        let mut parser = Parser::default();
        lines
            .iter()
            .enumerate()
            .filter_map(|(n, line)| parser.feed(format!("3,{n},1,-;{line}\n").as_bytes()))
            .collect()
    }

    fn kills(lines: &[&str]) -> Vec<Kill> {
        entries(lines)
            .into_iter()
            .filter_map(|entry| if let Entry::Kill(kill) = entry { Some(kill) } else { None })
            .collect()
    }

    #[test]
    fn a_report_belongs_to_the_next_kill_only() {
        let kills = kills(&[
            "other invoked oom-killer: gfp_mask=0xcc0(GFP_KERNEL), order=0",
            "memory: usage 1024kB, limit 1024kB, failcnt 3",
            "anon 700\\x0afile 300\\x0ashmem 200",
            "oom-kill:constraint=CONSTRAINT_MEMCG,nodemask=(null),oom_memcg=/job_1,task_memcg=/job_1/t,task=a,pid=7",
            &format!("Memory cgroup out of memory: Killed process 7 (a (b), c) {SIZES}, UID:5"),
            &format!("Out of memory: Killed process 8 (d) {SIZES}"),
        ]);
        assert_eq!((kills[0].pid, kills[0].name.as_str()), (7, "a (b), c"));
        assert_eq!(kills[0].constraint, Constraint::Cgroup(Some("/job_1".into())));
        assert_eq!((kills[0].limit_bytes, kills[0].charged.shared_bytes), (Some(1 << 20), Some(200)));
        assert_eq!(kills[0].victim.anonymous_bytes, Some(600 << 10));
        assert_eq!((&kills[1].constraint, kills[1].limit_bytes), (&Constraint::Node, None));
    }

    #[test]
    fn an_old_kernel_names_the_sacrificed_child() {
        let kills = kills(&[
            "Task in /slurm/uid_5/job_1/step_0 killed as a result of limit of /slurm/uid_5/job_1",
            "Memory cgroup out of memory: Kill process 7 (parent) score 900 or sacrifice child",
            &format!("Killed process 9 (child), UID 5, {SIZES}"),
        ]);
        assert_eq!(kills.len(), 1);
        assert_eq!(
            (kills[0].pid, &kills[0].constraint),
            (9, &Constraint::Cgroup(Some("/slurm/uid_5/job_1".into())))
        );
    }

    #[test]
    fn v1_figures_come_one_to_a_record() {
        let kill = format!("Memory cgroup out of memory: Killed process 7 (a) {SIZES}");
        let lines = [
            "Memory cgroup stats for /j:",
            "cache 0",
            "shmem 0",
            "total_cache 30",
            "total_rss 70",
            "total_shmem 20",
            &kill,
        ];
        let charged = &kills(&lines)[0].charged;
        assert_eq!(
            [charged.anonymous_bytes, charged.shared_bytes, charged.cache_bytes],
            [Some(70), Some(20), Some(10)]
        );
    }

    #[test]
    fn a_numa_restriction_is_not_the_nodes_limit() {
        let line = format!("Out of memory: Killed process 8 (d) {SIZES}");
        assert_eq!(
            kills(&["oom-kill:constraint=CONSTRAINT_CPUSET,nodemask=0,1", &line])[0].constraint,
            Constraint::Numa
        );
    }

    #[test]
    fn only_the_kernel_is_believed_and_gaps_are_counted() {
        let mut parser = Parser::default();
        parser.feed(b"6,10,1,-;hello\n");
        assert_eq!(
            parser.feed(format!("11,14,1,-;Out of memory: Killed process 8 (d) {SIZES}\n").as_bytes()),
            None
        );
        assert_eq!(parser.lost, 3);
    }

    #[test]
    fn an_xid_that_a_program_causes_is_not_severe() {
        let found = entries(&[
            "NVRM: Xid (PCI:0000:3b:00): 31, pid=77, name=solver, MMU Fault",
            "NVRM: Xid (PCI:0000:3b:00): 79, pid='<unknown>', GPU has fallen off the bus.",
            "NVRM: Xid (PCI:0000:3b:00): 45, pid=77, name=solver, Ch 00000008",
            "nvidia-nvswitch0: SXid (PCI:0000:07:00.0): 24007, Fatal, Link 12 timeout",
            "MCE: Killing a:b:42 due to hardware memory corruption fault at 7f00",
        ]);
        let brief = |entry: &Entry| match entry {
            Entry::Machine { pid, severe, .. } => (*pid, *severe),
            Entry::Kill(_) => panic!("not a kill"),
        };
        assert_eq!(
            found.iter().map(brief).collect::<Vec<_>>(),
            [(Some(77), false), (None, true), (None, true), (Some(42), true)]
        );
    }
}
