//! The tags with which libraries sign their messages, such as Open MPI's `[n12:08812]`.

use std::ops::Range;
use std::sync::LazyLock;

use super::normalise::Normalised;
use crate::patterns::{Expression, Fields};

/// How far before its message a tag can stand.
const REACH: usize = 240;

static TAG: LazyLock<Expression> = LazyLock::new(|| {
    let tags = [
        r"\[{host}:\d+\] \[\[\d+,0\],\d+\]",                  // an Open MPI daemon
        r"\[{host}:{pid}\](?: \[\[\d+,[1-9]\d*\],{rank}\])?", // Open MPI
        r"(?:\[{host}(?::{pid})?\])?\[\[\d+,[1-9]\d*\],{rank}\]", // its transports
        r"\[{host}:{pid} ?: ?\d+(?:: ?\d+)?\]",               // UCX: the third number is a thread
        r"\[{host}:mpi_rank_{rank}\]",                        // MVAPICH
        r"\[Rank {rank}\] \[job id [^\]]*\](?: \[[^\]]*\])*? \[{host}\] -", // Cray MPICH
        r"Rank {rank} \[\w+ \w+ \d+ [^\]]*\] \[[\w-]+\]",     // the same on Aries
        r"\[(?:PG [^\]]*)?rank ?{rank}\]",                    // PyTorch
        r"\[PE_{rank}\]",                                     // Cray PMI
        r"\[{rank}\] ?PETSC",
        r"MPI-process {rank}:",                  // HDF5
        r"\b{host}:{pid}:\d+ \[\d+\]",           // NCCL: the last number is a device
        r"\b{host}:(?:rank{rank}|pid{pid})[.:]", // PSM2
        r"\blibfabric:{pid}:",
        r"\bslurmstepd-{host}:",
        r"\[NID (?P<nid>\d+)\]",
        r"\[{rank}:{host}\]\[", // Intel MPI
        r"\bmlx\d: {host}:",    // the InfiniBand driver
        r"\[{host}:mpispawn_\d+\]",
        r"\[(?:prte|prterun|mpirun|mpiexec)-[\w.-]+@[1-9]\d*,{rank}\]", // Open MPI 5
    ];
    Expression::built_in(&tags.join("|"))
});

/// How programs say which process speaks. A bare "process 7" is as often a pid, and "from rank 7" a peer.
static MENTION: LazyLock<Expression> = LazyLock::new(|| {
    let rank = r"(?:(?:mpi|global|world)[ _-]?)?(?:rank|proc|pe|my_?(?:rank|id|pe)|mpi (?:process|task))";
    let number = r"(?: ?[=:#<])? ?(?P<rank>\d{1,7})\b(?: in comm|\.\d)?";
    let mentions = [
        format!(r"(?:^\W{{0,5}}|\B[(\[]|\b(?:on|in|at|by) ){rank}{number}"),
        r"\bon (?:host|node):? (?P<host>[a-z][\w.-]*\d[\w.-]*)".to_owned(),
        // pdsh, and the launchers that are built on it.
        r"^(?P<host>(?:node|worker|host|compute|gpu)[\w-]*\d|[a-z]+[a-z-]*\d{3}[\w-]*|\d+(?:\.\d+){3}): "
            .to_owned(),
    ];
    Expression::built_in(&mentions.join("|"))
});

/// A tag, and the process that it names.
pub struct Tag {
    pub span: Range<usize>,
    pub fields: Fields,
}

/// The last tag before `text[at]` on its line.
pub fn before(log: &Normalised, at: usize) -> Option<Tag> {
    let from = log.line(at)?.start.max(at.saturating_sub(REACH));
    let last = TAG.spans(&log.text, from..log.line_end(at, 40)).take_while(|span| span.start <= at).last()?;
    let (span, fields) = TAG.read(&log.text, last)?;
    Some(Tag { span, fields })
}

/// The rank and the host that the line at `text[at]` names in words, for want of a tag.
pub fn mentioned(log: &Normalised, at: usize) -> Fields {
    let mut named = Fields::default();
    let Some(line) = log.line(at) else { return named };
    let near = line.start.max(at.saturating_sub(REACH))..log.line_end(at + 1, REACH);
    // A rank in some communicator need not be a world rank, and a number with a fraction is none.
    let is_whole = |words: &[u8]| !words.ends_with(b"comm") && words.iter().nth_back(1) != Some(&b'.');
    for span in MENTION.spans(&log.text, near) {
        let Some((span, fields)) = MENTION.read(&log.text, span) else { continue };
        named.rank = named.rank.or(fields.rank.filter(|_| is_whole(&log.text[span])));
        named.host = named.host.or(fields.host);
    }
    named
}

/// Where the next tag starts, which is where a message ends when lines have run together.
pub fn next(log: &Normalised, range: Range<usize>) -> Option<usize> {
    TAG.spans(&log.text, range).next().map(|span| span.start)
}
