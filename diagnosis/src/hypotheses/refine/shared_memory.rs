//! Ties a SIGBUS to the filesystem behind the page that could not be had.

use std::path::Path;

use firstfault_record::{Cause, Detail, Filesystem};

use crate::facts::Watched;
use crate::hypotheses::hypothesis::{Basis, Hypothesis, Note};
use crate::thresholds::FULL_SLACK_BYTES;

/// Decides between a full filesystem and a plain bus error.
pub fn explain<'a>(messages: &[Hypothesis], process: Watched<'a>, first: &mut Hypothesis<'a>) {
    let mapping = first.crash().and_then(|crash| crash.mapping.as_ref());
    let candidates = process.observer.filesystems.iter().filter(|filesystem| {
        mapping.is_none_or(|mapping| mapping.shared && Path::new(&mapping.path).starts_with(&filesystem.path))
    });
    let filesystem = match mapping {
        Some(_) => candidates.max_by_key(|filesystem| filesystem.path.len()),
        None => candidates.rev().max_by_key(|filesystem| was_full(filesystem)),
    };
    if let Some(filesystem) =
        filesystem.filter(|filesystem| was_full(filesystem) || was_filled(filesystem, process))
    {
        let measured = was_full(filesystem);
        let basis = if measured && mapping.is_some() { Basis::Stated } else { Basis::Inferred };
        first.narrow(Cause::SharedMemoryExhausted, basis);
        let is_large = |bytes: u64| bytes > 0 && bytes >= filesystem.size_bytes / 2;
        first.detail = filesystem.leftover_bytes.is_some_and(is_large).then_some(Detail::Leftovers);
        return first.notes.push(Note::Filled { filesystem, measured });
    }
    // A bus error has many reasons, and none of them was found.
    let stated =
        mapping.is_none() && messages.iter().any(|message| message.cause == Cause::SharedMemoryExhausted);
    first.narrow(if stated { Cause::SharedMemoryExhausted } else { Cause::BusError }, Basis::Inferred);
    let behind = filesystem.filter(|_| mapping.is_some());
    first.notes.extend(
        behind.and_then(|filesystem| {
            Some(Note::HadRoom { filesystem, used_bytes: filesystem.at_fault_bytes? })
        }),
    );
}

fn was_full(filesystem: &Filesystem) -> bool {
    let size = filesystem.size_bytes;
    filesystem.at_fault_bytes.is_some_and(|used| size.saturating_sub(used) <= FULL_SLACK_BYTES.min(size / 32))
}

/// An unlinked segment dies with its rank, so the fullness can be missed. The rank's peak still
/// shows that it had touched about as much as was free.
fn was_filled(filesystem: &Filesystem, process: Watched) -> bool {
    let free = filesystem
        .size_bytes
        .saturating_sub(filesystem.usage.points.iter().map(|&(_, used)| used).max().unwrap_or(0));
    let peak = process.rank.peak_rss_bytes.unwrap_or(0);
    let leap = peak.saturating_sub(process.rank.rss.last().unwrap_or(0));
    // A sample can fall amid the filling, and hide the leap. The fault's place in a file whose pages
    // have gone tells as much.
    let offset = process.rank.crash.as_ref().and_then(|crash| Some(crash.mapping.as_ref()?.offset_bytes));
    let reach = offset.filter(|&offset| filesystem.at_fault_bytes < Some(offset)).unwrap_or(0).min(peak);
    free < filesystem.size_bytes / 10 || leap.max(reach) >= free - free / 8
}
