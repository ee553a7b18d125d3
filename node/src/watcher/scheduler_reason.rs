//! Finds the scheduler's own reason for ending a job, which its signals do not give.

use std::path::{Path, PathBuf};
use std::time::Duration;

use firstfault_record::{Job, SchedulerEnd};

use crate::output_file::OutputFile;
use crate::{as_user, identity};

/// The pauses, in milliseconds, between looks for LSF's job report.
const LSF_REPORT_PAUSES: [u64; 10] = [0, 100, 200, 300, 500, 1000, 2000, 5000, 10_000, 30_000];

/// Looks in the scheduler's log, or else in the job's output, where its word can come late.
pub(super) fn find(
    job: &Job,
    uid: u32,
    log: Option<&Path>,
    mut files: Vec<OutputFile>,
    surely: bool,
) -> Option<SchedulerEnd> {
    if let Some(log) = log {
        return identity::scheduler_end(job, &OutputFile::whole(log).read_end().ok()?);
    }
    files.dedup_by(|later, first| later.path == first.path);
    (0..if surely { 5 } else { 1 }).take_while(|_| !files.is_empty()).find_map(|attempt| {
        std::thread::sleep(Duration::from_millis(attempt * 50));
        files.iter().find_map(|file| identity::scheduler_end(job, &as_user::read_end(uid, file)?))
    })
}

/// Waits for the report that LSF writes after the job. An earlier attempt's is in the same file, and must not be taken for it.
pub(super) fn await_lsf_report(job: &Job, uid: u32, path: PathBuf) -> Option<SchedulerEnd> {
    let file = OutputFile::whole(path);
    let earlier = (job.attempt > 0).then(|| as_user::read_end(uid, &file)).flatten();
    let report = LSF_REPORT_PAUSES.into_iter().find_map(|pause| {
        std::thread::sleep(Duration::from_millis(pause));
        let text = as_user::read_end(uid, &file)?;
        let reports = |text: &str| identity::lsf_reports(job, text).count();
        (reports(&text) > earlier.as_deref().map_or(0, reports)).then_some(text)
    });
    identity::scheduler_end(job, identity::lsf_reports(job, &report?).last()?)
}
