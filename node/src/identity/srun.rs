//! Finds out which step an `srun` runs. Its tasks may all be on other nodes, and it tells nobody here.
//!
//! The environment that it prepares for them lies in its heap. Like any environment, that is the
//! user's claim, and only a few variables are taken from it.

use std::fs::File;
use std::os::unix::fs::FileExt;

use memchr::memmem;
use procfs::process::{MMapPath, Process};

use super::environment::Environment;
use super::membership::Step;
use super::slurm;

const MOST_HEAP_BYTES: u64 = 32 << 20;
const PIECE_BYTES: usize = 256 << 10;
/// The longest variable that is taken, and so how far the pieces overlap.
const LONGEST: usize = 16 << 10;
const WANTED: [&str; 5] = ["STEP_", "JOB_ID=", "HET_SIZE=", "CPUS_PER_TASK=", "JOB_NODELIST_HET_GROUP_0="];

/// `None` until the step has been granted.
pub fn step_of(pid: u32) -> Option<Step> {
    let inherited = Environment::of(pid)?;
    let maps = Process::new(pid as i32).ok()?.maps().ok()?;
    let (start, end) = maps.into_iter().find(|map| map.pathname == MMapPath::Heap)?.address;
    let (memory, mut piece, mut fresh) =
        (File::open(format!("/proc/{pid}/mem")).ok()?, vec![0; PIECE_BYTES], Vec::new());
    for at in (start..end.min(start + MOST_HEAP_BYTES)).step_by(PIECE_BYTES - LONGEST) {
        let length = memory.read_at(&mut piece[..PIECE_BYTES.min((end - at) as usize)], at).ok()?;
        collect(&piece[..length], &inherited, &mut fresh);
    }
    let fresh = Environment::from_bytes(fresh);
    // An srun inside a step has inherited that step's variables.
    fresh.get("SLURM_STEP_LAUNCHER_PORT")?;
    let environment = fresh.before(inherited);
    slurm::step(&environment, environment.label("SLURM_JOB_ID")?, environment.number("SLURM_STEP_ID")?, true)
}

/// Adds the wanted variables in `memory` that the process was not started with.
fn collect(memory: &[u8], inherited: &Environment, fresh: &mut Vec<u8>) {
    for at in memmem::find_iter(memory, "SLURM_") {
        let rest = &memory[at..memory.len().min(at + LONGEST)];
        let entry = memchr::memchr(0, rest).and_then(|end| str::from_utf8(&rest[..end]).ok());
        let wanted =
            entry.filter(|entry| WANTED.iter().any(|name| entry["SLURM_".len()..].starts_with(name)));
        if let Some((entry, (name, value))) = wanted.and_then(|entry| Some((entry, entry.split_once('=')?)))
            && inherited.get(name) != Some(value)
            && fresh.len() < 8 * LONGEST
        {
            fresh.extend(entry.bytes().chain([0]));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn inherited_cut_and_unwanted_variables_are_passed_over() {
        let (inherited, mut fresh) = (Environment::from_words("SLURM_STEP_ID=0"), Vec::new());
        collect(
            b"\x01SLURM_STEP_ID=0\0SLURM_JWT=a\0\xffSLURM_STEP_ID=3\0SLURM_STEP_LAUNCHER_PORT=4",
            &inherited,
            &mut fresh,
        );
        assert_eq!(fresh, b"SLURM_STEP_ID=3\0");
    }
}
