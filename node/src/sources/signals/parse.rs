//! Reads perf records, as perf_event_open(2) lays them out. Pure, and safe on any bytes.

use perf_event_open_sys::bindings as perf;

use super::{SignalEvent, TraceEvent};
use crate::unwind::{Capture, Mapping};

/// The tracepoint's `result` for a signal that its target ignores.
const IGNORED: i32 = 1;
const HEADER_BYTES: usize = 8;

/// What a ring holds, which decides the shape of its records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RingKind {
    Signals,
    /// Signals with registers and stack.
    Faults,
    Mappings,
}

/// The tracepoint's number, and the offsets of its fields. Both differ between kernels.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout {
    pub id: u64,
    pub running_tid: usize,
    pub signal: usize,
    pub code: usize,
    pub target_tid: usize,
    pub result: usize,
}

impl Layout {
    /// Reads tracefs's `format` file.
    pub fn from_format(format: &str) -> Option<Self> {
        let offset = |name: &str| {
            format.lines().find_map(|line| {
                let mut parts = line.split(';').map(str::trim);
                parts.next().filter(|field| field.rsplit(' ').next() == Some(name))?;
                let offset = parts.next()?.strip_prefix("offset:")?.parse().ok();
                offset.filter(|_| parts.next() == Some("size:4"))
            })
        };
        Some(Self {
            id: format.lines().find_map(|line| line.strip_prefix("ID: "))?.parse().ok()?,
            running_tid: offset("common_pid")?,
            signal: offset("sig")?,
            code: offset("code")?,
            target_tid: offset("pid")?,
            result: offset("result")?,
        })
    }
}

/// Appends the events in `bytes`, a run of whole records. What is malformed is skipped.
pub fn parse_records(kind: RingKind, layout: &Layout, bytes: &[u8], out: &mut Vec<TraceEvent>) {
    let mut records = Fields(bytes);
    while let Some((record_type, mut body)) = records.record() {
        out.extend(match record_type {
            perf::PERF_RECORD_SAMPLE => signal(layout, body).map(TraceEvent::Signal),
            perf::PERF_RECORD_MMAP2 => mapping(body),
            perf::PERF_RECORD_LOST => (body.u64().and_then(|_id| body.u64()))
                .map(|count| TraceEvent::Lost { signals: kind != RingKind::Mappings, count }),
            _ => None,
        });
    }
}

fn signal(layout: &Layout, mut body: Fields) -> Option<SignalEvent> {
    let (sender_pid, _tid, at_ns) = (body.u32()?, body.u32()?, body.u64()?);
    let raw_bytes = body.u32()?;
    let raw = body.take(raw_bytes as usize)?;
    let field = |offset: usize| Fields(raw.get(offset..)?).u32();
    let target_tid = field(layout.target_tid)?;
    // The registers are the sender's, so they say something only when it is the target too.
    let own = field(layout.running_tid)? == target_tid;
    Some(SignalEvent {
        at_ns,
        signal: field(layout.signal)? as i32,
        code: field(layout.code)? as i32,
        sender_pid,
        target_tid,
        delivered: field(layout.result)? as i32 != IGNORED,
        capture: if own { capture(body) } else { None },
    })
}

fn capture(mut body: Fields) -> Option<Capture> {
    let abi = body.u64().filter(|abi| *abi != perf::PERF_SAMPLE_REGS_ABI_NONE as u64)?;
    let registers = words(body.take(Capture::PERF_REGISTERS.count_ones() as usize * 8)?);
    let reserved = body.u64()?;
    let stack = body.take(usize::try_from(reserved).ok()?)?;
    let copied = usize::try_from(body.u64().unwrap_or(0)).ok()?;
    Capture::from_perf(&registers, abi == perf::PERF_SAMPLE_REGS_ABI_64 as u64, words(stack.get(..copied)?))
}

fn mapping(mut body: Fields) -> Option<TraceEvent> {
    let (pid, _tid) = (body.u32()?, body.u32()?);
    let (start, length, offset) = (body.u64()?, body.u64()?, body.u64()?);
    let (_device, inode, _generation) = (body.u64()?, body.u64()?, body.u64()?);
    let executable = body.u32()? as i32 & libc::PROT_EXEC != 0;
    let shared = body.u32()? as i32 & libc::MAP_SHARED != 0;
    if !executable && !shared {
        return None;
    }
    let name = body.take(body.0.len().checked_sub(8)?)?.split(|byte| *byte == 0).next()?;
    let end = start.checked_add(length)?;
    let mapping = Mapping { start, end, offset, executable, shared, inode, ..Mapping::named(name) };
    Some(TraceEvent::Mapping { at_ns: body.u64()?, pid, mapping })
}

fn words(bytes: &[u8]) -> Vec<u64> {
    bytes.as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word)).collect()
}

/// The part of a record that has not been read yet.
struct Fields<'a>(&'a [u8]);

impl<'a> Fields<'a> {
    fn take(&mut self, length: usize) -> Option<&'a [u8]> {
        self.0.split_off(..length)
    }

    fn u32(&mut self) -> Option<u32> {
        self.take(4)?.try_into().ok().map(u32::from_ne_bytes)
    }

    fn u64(&mut self) -> Option<u64> {
        self.take(8)?.try_into().ok().map(u64::from_ne_bytes)
    }

    fn record(&mut self) -> Option<(u32, Self)> {
        let (record_type, _misc) = (self.u32()?, self.take(2)?);
        let size = u16::from_ne_bytes(self.take(2)?.try_into().ok()?);
        Some((record_type, Self(self.take(usize::from(size).checked_sub(HEADER_BYTES)?)?)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Real-time kernels have one more common field, which moves all the others.
    const SHIFTED: &str = "name: signal_generate\nID: 187\nformat:\n\
        \tfield:int common_pid;\toffset:4;\tsize:4;\tsigned:1;\n\
        \tfield:unsigned char common_preempt_lazy_count;\toffset:8;\tsize:1;\tsigned:0;\n\n\
        \tfield:int sig;\toffset:12;\tsize:4;\tsigned:1;\n\
        \tfield:int code;\toffset:20;\tsize:4;\tsigned:1;\n\
        \tfield:pid_t pid;\toffset:40;\tsize:4;\tsigned:1;\n\
        \tfield:int result;\toffset:48;\tsize:4;\tsigned:1;\n";

    #[test]
    fn offsets_come_from_the_format_file() {
        let expected = Layout { id: 187, running_tid: 4, signal: 12, code: 20, target_tid: 40, result: 48 };
        assert_eq!(Layout::from_format(SHIFTED), Some(expected));
        assert_eq!(Layout::from_format(&SHIFTED.replace("int code", "int other")), None);
    }

    #[test]
    fn random_records_give_at_most_one_event_each() {
        let layout = Layout::from_format(SHIFTED).unwrap();
        let mut random = fastrand::Rng::with_seed(5);
        for _ in 0..5000 {
            let size = random.u16(8..400);
            let record_type = [perf::PERF_RECORD_SAMPLE, perf::PERF_RECORD_MMAP2, perf::PERF_RECORD_LOST];
            let mut bytes =
                [&record_type[random.usize(..3)].to_ne_bytes()[..], &[0, 0], &size.to_ne_bytes()].concat();
            // Mostly zeros, so that lengths inside the record are often plausible.
            bytes.extend((8..size).map(|_| if random.u8(..4) == 0 { random.u8(..) } else { 0 }));
            let mut events = Vec::new();
            parse_records(RingKind::Faults, &layout, &bytes, &mut events);
            assert!(events.len() <= 1);
        }
    }
}
