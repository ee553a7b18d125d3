//! Record ids. All nodes of a launch work out the same one without talking.
//!
//! Each begins with the uid that the kernel gave, so a user who copies another's tag or variables
//! writes to a record of their own.

use firstfault_record::Job;

/// The record of a prefix's command.
pub fn of_tag(uid: u32, tag: &str) -> String {
    format!("{uid}-{tag}")
}

/// The launch that goes by `name` below a prefix around a script.
pub(crate) fn within_tag(uid: u32, tag: &str, name: &str) -> String {
    format!("{uid}-{tag}-{:016x}", hash(name))
}

/// The launch that goes by `name` in a job. Job ids come round again and clusters share names, so
/// `name` must hold something of this run alone, such as a launcher's port.
pub(crate) fn within_job(uid: u32, job: &Job, name: &str) -> Option<String> {
    let (scheduler, id) = (job.scheduler.as_ref()?, job.id.as_deref()?);
    let digits: String = id.chars().take_while(char::is_ascii_alphanumeric).take(20).collect();
    Some(format!("{uid}-{scheduler}-{digits}-{:016x}", hash(name)))
}

/// FNV-1a: the standard library's hashers may change between releases, and nodes must agree.
fn hash(text: &str) -> u64 {
    text.bytes()
        .fold(0xcbf2_9ce4_8422_2325, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3))
}

/// Whether a record id is one of `uid`'s.
pub fn belongs_to(id: &str, uid: u32) -> bool {
    firstfault_record::is_valid_id(id)
        && id.split_once('-').is_some_and(|(owner, _)| owner.parse() == Ok(uid))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_id_belongs_to_one_user_only() {
        for id in [of_tag(100, "0123456789abcdef"), within_tag(100, "0123456789abcdef", "../n1:40000")] {
            assert!(belongs_to(&id, 100));
            assert!(!belongs_to(&id, 10) && !belongs_to(&id, 1000) && !belongs_to("100-../x", 100));
        }
    }
}
