//! The random tag that marks every process of one launch, and the record ids made from it.

use firstfault_record::Job;

/// The tag goes out under three names, since each launcher passes on different ones to remote
/// ranks: Open MPI only `OMPI_*`, and srun under `sbatch --export` only `SLURM*`.
pub(crate) const VARIABLES: [&str; 3] =
    ["FIRSTFAULT_LAUNCH", "OMPI_FIRSTFAULT_LAUNCH", "SLURM_FIRSTFAULT_LAUNCH"];

/// A fresh tag. It cannot be guessed, because knowing a record's id lets a node fetch the record.
pub fn new() -> String {
    use std::hash::{BuildHasher, Hasher, RandomState};
    // The standard library keys this hasher from the kernel's random source.
    let random = || RandomState::new().build_hasher().finish();
    format!("{:016x}{:08x}", random(), random() as u32)
}

/// The variables to export to the launcher.
pub fn environment(tag: &str) -> Vec<(&'static str, String)> {
    VARIABLES.iter().map(|&name| (name, tag.to_owned())).collect()
}

/// Whether `tag` could have come from [`new`].
pub fn is_valid(tag: &str) -> bool {
    (8..=64).contains(&tag.len()) && tag.bytes().all(|byte| byte.is_ascii_alphanumeric())
}

/// The record id of a tagged launch. The uid comes from the kernel, so a user who copies another's
/// tag writes to a record of their own.
pub fn record_id(uid: u32, tag: &str) -> String {
    format!("{uid}-{tag}")
}

/// The record id of a job without the prefix, the same on each of its nodes. `run` tells apart jobs
/// whose ids have wrapped.
pub(crate) fn job_record_id(uid: u32, job: &Job, run: &str) -> Option<String> {
    let (scheduler, id) = (job.scheduler.as_ref()?, job.id.as_deref()?);
    let whole = format!("{:?} {id} {:?} {} {run}", job.cluster, job.array_task, job.attempt);
    // FNV-1a: the standard library's hashers may change between releases, and nodes must agree.
    let hash = whole
        .bytes()
        .fold(0xcbf2_9ce4_8422_2325_u64, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3));
    let digits: String = id.chars().take_while(char::is_ascii_alphanumeric).take(20).collect();
    Some(format!("{uid}-{scheduler}-{digits}-{hash:016x}"))
}

/// Whether a record id is one of `uid`'s.
pub fn belongs_to(id: &str, uid: u32) -> bool {
    firstfault_record::is_valid_id(id)
        && id.split_once('-').is_some_and(|(owner, _)| owner.parse() == Ok(uid))
}

#[cfg(test)]
mod tests {
    use firstfault_record::Scheduler;

    use super::*;

    #[test]
    fn a_record_id_belongs_to_one_user_only() {
        let id = record_id(100, &new());
        assert!(belongs_to(&id, 100));
        assert!(!belongs_to(&id, 10) && !belongs_to(&id, 1000) && !belongs_to("100-../x", 100));
    }

    #[test]
    fn requeues_array_tasks_and_wrapped_ids_get_records_of_their_own() {
        let job = Job { scheduler: Some(Scheduler::Lsf), id: Some("7".into()), ..Job::default() };
        let ids = [
            job_record_id(1, &job, ""),
            job_record_id(1, &job, "later"),
            job_record_id(1, &Job { attempt: 1, ..job.clone() }, ""),
            job_record_id(1, &Job { array_task: Some(2), ..job.clone() }, ""),
        ];
        assert_eq!(ids.iter().flatten().collect::<std::collections::BTreeSet<_>>().len(), 4);
    }
}
