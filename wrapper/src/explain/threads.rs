//! Scans a long file on several CPUs.
//!
//! The threads stand in a ring, round which the file and the scanner are passed. Each reads a piece, passes the
//! file on, searches the piece while it is in its own cache, and feeds it to the scanner when that arrives.

use std::io::{self, Read};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;

use firstfault_diagnosis::scan::{Scanner, Searcher};

pub const PIECE_BYTES: usize = 256 << 10;
/// Reading takes a third of the time, and only one thread can read at once.
const MAX_THREADS: usize = 3;

pub type Input = Box<dyn Read + Send>;

pub fn scan(input: Input, scanner: &mut Scanner, stream: usize) -> io::Result<()> {
    let count = thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
    let searchers: Vec<Searcher> = (0..count).map(|_| scanner.searcher()).collect();
    let places = ring(input, count).zip(ring(scanner, count)).zip(searchers);
    thread::scope(|scope| {
        let start = |((input, scanner), searcher)| {
            thread::Builder::new().spawn_scoped(scope, move || take_turns(&input, &scanner, searcher, stream))
        };
        let threads: Vec<_> = places.map(start).collect::<io::Result<_>>()?;
        threads
            .into_iter()
            .try_for_each(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}

/// From the place before, and to the next. A thread that ends closes both, which ends the others in turn.
type Place<T> = (Receiver<T>, Sender<T>);

fn ring<T>(token: T, count: usize) -> impl Iterator<Item = Place<T>> {
    let (mut senders, receivers): (Vec<_>, Vec<_>) = (0..count).map(|_| mpsc::channel()).unzip();
    let _ = senders[0].send(token);
    senders.rotate_left(1);
    receivers.into_iter().zip(senders)
}

fn take_turns(
    inputs: &Place<Input>,
    scanners: &Place<&mut Scanner>,
    mut searcher: Searcher,
    stream: usize,
) -> io::Result<()> {
    let mut piece = vec![0; PIECE_BYTES];
    while let Ok(mut input) = inputs.0.recv() {
        let (length, outcome) = fill(&mut input, &mut piece);
        if length == piece.len() {
            let _ = inputs.1.send(input);
        }
        let searched = searcher.search(&piece[..length]);
        let Ok(scanner) = scanners.0.recv() else { break };
        scanner.feed_searched(stream, &searched);
        if length < piece.len() {
            return outcome;
        }
        let _ = scanners.1.send(scanner);
    }
    Ok(())
}

/// Unlike `read_exact`, keeps what came before the end or an error.
fn fill(input: &mut Input, piece: &mut [u8]) -> (usize, io::Result<()>) {
    let mut length = 0;
    while length < piece.len() {
        match input.read(&mut piece[length..]) {
            Ok(0) => break,
            Ok(count) => length += count,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return (length, Err(error)),
        }
    }
    (length, Ok(()))
}
