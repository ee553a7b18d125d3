//! One summary for an array: its failed tasks by cause, and how to submit them again.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use firstfault_diagnosis::{escape, report, units};
use firstfault_record::{Job, Record, Scheduler, hostlist};

use super::attempts::LaterAttempts;
use super::launches;

const MAX_LINE_CHARS: usize = 300;

/// A heading and the lines of a table. `records` are the latest fault first.
pub fn summary(records: &[Record], later: &LaterAttempts) -> Vec<String> {
    let job = &records[0].job;
    let array = job.array_job.as_ref().or(job.id.as_ref()).cloned().unwrap_or_default();
    let mut by_task: BTreeMap<u32, Vec<Record>> = BTreeMap::new();
    for record in
        records.iter().filter(|record| (record.job.uid, &record.job.cluster) == (job.uid, &job.cluster))
    {
        record.job.array_task.iter().for_each(|&task| by_task.entry(task).or_default().push(record.clone()));
    }
    let (mut groups, mut requeued) =
        (BTreeMap::<_, Vec<(u32, &Record)>>::new(), BTreeMap::<_, Vec<u32>>::new());
    for (&task, failures) in &mut by_task {
        launches::put_in_order(failures, None);
        let (record, verdict) = (&failures[0], &failures[0].verdict);
        match later.after(&record.job).filter(|later| later.needs_no_rerun()) {
            Some(later) => requeued.entry(later.outcome()).or_default().push(task),
            // Crashes in two places are two bugs.
            None => {
                groups.entry((&verdict.cause, &verdict.origin.function)).or_default().push((task, record))
            }
        }
    }
    let mut groups: Vec<_> = groups.into_values().collect();
    groups.sort_by_key(|group| Reverse(group.len()));
    let failed: Vec<u32> = groups.iter().flatten().map(|(task, _)| *task).collect();

    let mut lines = vec![match failed.len() {
        0 => format!("array {array}: every task that failed was requeued"),
        count => format!("array {array}: {} failed", units::count(count as u64, "task")),
    }];
    let mut row = |label: &str, text: &str| lines.push(format!("{label:10} {text}"));
    for group in &groups {
        let (task, record) = group[0];
        let (verdict, tasks) = (&record.verdict, hostlist::ranges(group.iter().map(|(task, _)| *task)));
        row(
            &units::count(group.len() as u64, "task"),
            &format!("{}: {tasks}", report::words(&verdict.cause)),
        );
        row(
            "",
            &format!(
                "task {task}: {} ({})",
                escape::clip(&verdict.summary, MAX_LINE_CHARS),
                verdict.confidence
            ),
        );
        if let Some(advice) = verdict.advice.first() {
            row("", &format!("next: {}", escape::clip(advice, MAX_LINE_CHARS)));
        }
        row("", &format!("report: firstfault show {array}_{task}"));
    }
    for (outcome, tasks) in requeued {
        row("requeued", &format!("{}: a later attempt {outcome}", hostlist::ranges(tasks)));
    }
    if !failed.is_empty() {
        row("resubmit", &resubmission(job, &hostlist::ranges(failed)));
    }
    lines
}

/// The scheduler's words for running these `tasks`, such as `1-3,7`, again.
fn resubmission(job: &Job, tasks: &str) -> String {
    // These two take one range at a time.
    let each = |option: &str| {
        tasks.split(',').map(|range| format!("qsub {option} {range}")).collect::<Vec<_>>().join(", ")
    };
    match job.scheduler {
        Some(Scheduler::Lsf) => {
            // The name is the user's own text, in a line that is meant to be pasted.
            let is_plain = |letter: &char| letter.is_ascii_alphanumeric() || "-_.".contains(*letter);
            let name: String = job.name.iter().flat_map(|name| name.chars()).take_while(is_plain).collect();
            format!("bsub -J '{}[{tasks}]'", if name.is_empty() { "array" } else { &name })
        }
        Some(Scheduler::Sge) => each("-t"),
        Some(Scheduler::Pbs) => each("-J"),
        _ => format!("sbatch --array={tasks}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_scheduler_is_told_in_its_own_words() {
        let words = |scheduler| {
            resubmission(
                &Job { scheduler: Some(scheduler), name: Some("md[4]'".into()), ..Job::default() },
                "1-3,7",
            )
        };
        assert_eq!(
            [Scheduler::Slurm, Scheduler::Lsf, Scheduler::Sge].map(words),
            ["sbatch --array=1-3,7", "bsub -J 'md[1-3,7]'", "qsub -t 1-3, qsub -t 7"]
        );
    }
}
