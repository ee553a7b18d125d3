//! Which of a job's failed launches matters most, and what each is called.

use firstfault_diagnosis::units;
use firstfault_node::query::fault_time;
use firstfault_record::{Job, JobOutcome, LaunchKind, Record};
use jiff::tz::TimeZone;

/// `4182`, or for a task of an array `4100_7`.
pub fn job_name(job: &Job) -> Option<String> {
    let id = job.id.as_ref()?;
    Some(
        job.array_task
            .map_or_else(|| id.clone(), |task| format!("{}_{task}", job.array_job.as_ref().unwrap_or(id))),
    )
}

/// Whether `name` stands for a whole array, of which these are tasks. `records` are the latest first.
pub fn are_an_array(records: &[Record], name: &str) -> bool {
    records.first().is_some_and(|latest| {
        let another_task = latest.job.array_task.map(|task| task.wrapping_add(1));
        let id = latest.job.array_job.as_ref().map_or(latest.job.id.clone(), |_| None);
        another_task.is_some() && Job { id, array_task: another_task, ..latest.job.clone() }.is_called(name)
    })
}

/// Takes records with the latest fault first, and moves to the front the launch that ended the job.
/// If a `step` was asked for and it failed, only that is kept.
pub fn put_in_order(records: &mut Vec<Record>, step: Option<&str>) {
    let is_step = |record: &Record| step.is_some() && step_of(record) == step;
    if records.iter().any(is_step) {
        records.retain(is_step);
    }
    let Some(latest) = records.first() else { return };
    // What was over before the latest launch began is of an earlier attempt, or an older job with this id.
    let ended_the_job = |record: &Record| {
        record.launch.job_outcome == Some(JobOutcome::Failed)
            && (&record.job.id, record.job.attempt) == (&latest.job.id, latest.job.attempt)
            && record.ended_us.is_none_or(|ended_us| Some(ended_us) >= latest.started_us)
    };
    let candidates = records.iter().enumerate().filter(|(_, record)| ended_the_job(record));
    let lead =
        candidates.min_by_key(|(_, record)| record.launch.kind == LaunchKind::Script).map(|(index, _)| index);
    records[..=lead.unwrap_or(0)].rotate_right(1);
}

/// `0` or `batch`.
fn step_of(record: &Record) -> Option<&str> {
    record.launch.step.as_deref()?.rsplit('.').next()
}

/// Tells `record` from the others of its job: `step 2 of attempt 1, 2026-03-01 14:02:11`.
pub fn label(record: &Record, all: &[Record]) -> String {
    let mut label = match step_of(record) {
        _ if record.launch.kind == LaunchKind::Script => "the script".to_owned(),
        Some(step) if step != "batch" => format!("step {step}"),
        _ => record.launch.program.clone().unwrap_or_else(|| "a launch".to_owned()),
    };
    if all.iter().any(|other| other.job.attempt > 0) {
        label += &format!(" of attempt {}", record.job.attempt.saturating_add(1));
    }
    if let Some(cluster) = record.job.cluster.as_ref().filter(|_| record.job.cluster != all[0].job.cluster) {
        label += &format!(" on the cluster {cluster}");
    }
    let time = fault_time(record).map(|at_us| units::date_time(at_us, &TimeZone::system()));
    [label].into_iter().chain(time).collect::<Vec<_>>().join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The id of the record that leads, of launches given as id, start, end and outcome.
    fn lead(launches: &[(&str, i64, i64, Option<JobOutcome>)], step: Option<&str>) -> String {
        let record = |(id, started_us, ended_us, outcome): &(&str, i64, i64, Option<JobOutcome>)| {
            let mut record = Record::new(*id, []);
            (record.started_us, record.ended_us) = (Some(*started_us), Some(*ended_us));
            (record.launch.job_outcome, record.launch.step) = (outcome.clone(), Some(format!("7.{id}")));
            record
        };
        let mut records = launches.iter().map(record).collect();
        put_in_order(&mut records, step);
        records.remove(0).id
    }

    #[test]
    fn the_launch_that_ended_the_job_leads_unless_a_step_is_named_or_it_is_an_older_jobs() {
        let (failed, went_on) = (Some(JobOutcome::Failed), Some(JobOutcome::WentOn));
        let side_by_side = [("0", 10, 30, went_on.clone()), ("1", 11, 20, failed.clone())];
        assert_eq!([None, Some("0"), Some("5")].map(|step| lead(&side_by_side, step)), ["1", "0", "1"]);
        assert_eq!(lead(&[("new", 100, 110, went_on), ("old", 1, 2, failed)], None), "new");
    }

    #[test]
    fn only_the_id_of_a_whole_array_asks_for_its_summary() {
        for (array_job, tasks) in [(Some("10"), ["10_3", "10.0"]), (None, ["10[3]", "10.3"])] {
            let job = Job {
                id: Some("10".into()),
                array_job: array_job.map(Into::into),
                array_task: Some(3),
                ..Job::default()
            };
            let records = [Record { job, ..Record::default() }];
            assert!(are_an_array(&records, "10") && !tasks.iter().any(|name| are_an_array(&records, name)));
        }
    }
}
