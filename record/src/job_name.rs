//! Job ids as Slurm, LSF, Grid Engine and PBS print them, and as people paste them.

use crate::Job;

/// What someone who names a job may mean.
#[derive(Clone, Debug, PartialEq)]
pub struct JobName {
    /// A job is meant if it fits any of these. `2.4` has two: Grid Engine's task and Slurm's step.
    pub meanings: Vec<JobMeaning>,
    /// The Slurm step that the name may end in: `0` or `batch`.
    pub step: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum JobMeaning {
    /// The job with this id, or every task of the array with this id.
    Whole(String),
    /// One task of an array.
    Task(String, u32),
    /// The job with this id, unless the tasks of an array share that id, as they do outside Slurm.
    StepOf(String),
}

impl JobName {
    /// Text that is no scheduler's spelling is taken as an id, as it stands.
    pub fn parse(text: &str) -> Self {
        let text = text.trim().trim_start_matches(['#', '<']).trim_end_matches(['>', ',', ':', '.']);
        let (id, rest) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
        let mut name = Self { meanings: vec![JobMeaning::Whole(text.to_owned())], step: None };
        if id.is_empty() || rest.is_empty() {
            return name;
        }
        let (part, suffix) = rest.split_once('.').unwrap_or((rest, ""));
        // A step of a heterogeneous job is `24.0+1`.
        let step = suffix.split('+').next().unwrap_or(suffix);
        let number = step.parse::<u32>().ok();
        if number.is_some() || ["batch", "extern", "interactive"].contains(&step) {
            name.step = Some(step.to_owned());
        }
        let id = id.to_owned();
        name.meanings.extend(match (part, number) {
            ("", Some(task)) => vec![JobMeaning::Task(id.clone(), task), JobMeaning::StepOf(id)],
            // `4182.batch`, PBS's `7300.server`, or qsub's `2.1-10:1`.
            ("", None) => vec![JobMeaning::Whole(id)],
            _ => part_of(id, part),
        });
        name
    }

    pub fn matches(&self, job: &Job) -> bool {
        let (own, array) = (job.id.as_ref(), job.array_job.as_ref().or(job.id.as_ref()));
        self.meanings.iter().any(|meaning| match meaning {
            JobMeaning::Whole(id) => own == Some(id) || array == Some(id),
            JobMeaning::Task(id, task) => array == Some(id) && job.array_task == Some(*task),
            JobMeaning::StepOf(id) => {
                own == Some(id) && (job.array_task.is_none() || job.array_job.is_some())
            }
        })
    }

    /// A job that matches has one of these as its own id or its array's.
    pub fn ids(&self) -> impl Iterator<Item = &str> {
        self.meanings.iter().map(|meaning| match meaning {
            JobMeaning::Whole(id) | JobMeaning::Task(id, _) | JobMeaning::StepOf(id) => id.as_str(),
        })
    }
}

/// Reads what follows an id: `_7`, `[7]`, `_[1-9%2]`, `[]` or `+1`.
fn part_of(id: String, part: &str) -> Vec<JobMeaning> {
    if let Some(offset) = part.strip_prefix('+') {
        // Slurm numbers the components of a heterogeneous job in a row, and a launch that spans
        // them goes by the first one's id.
        let component = || id.parse::<u64>().ok()?.checked_add(offset.parse().ok()?);
        let ids = component().map(|component| [component.to_string(), id]);
        return ids.into_iter().flatten().map(JobMeaning::StepOf).collect();
    }
    let tasks = part.strip_prefix('_');
    let bracketed = tasks.unwrap_or(part).strip_prefix('[').and_then(|tasks| tasks.strip_suffix(']'));
    match bracketed.or(tasks).map(str::parse) {
        Some(Ok(task)) => vec![JobMeaning::Task(id, task)],
        Some(Err(_)) if bracketed.is_some() => vec![JobMeaning::Whole(id)],
        _ => Vec::new(),
    }
}

impl Job {
    /// Whether `name` is one of the ways to refer to this job.
    pub fn is_called(&self, name: &str) -> bool {
        JobName::parse(name).matches(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_schedulers_spellings_name_the_right_jobs() {
        let job = |id: &str, array: Option<&str>, array_task| Job {
            id: Some(id.into()),
            array_job: array.map(Into::into),
            array_task,
            ..Job::default()
        };
        let jobs = [
            ("plain", job("24", None, None)),
            ("component", job("25", None, None)),
            ("slurm3", job("12", Some("10"), Some(3))),
            ("slurm4", job("10", Some("10"), Some(4))),
            ("sge4", job("2", None, Some(4))),
            ("sge5", job("2", None, Some(5))),
        ];
        for (names, expected) in [
            ("24|24.0|24.batch|24.extern|#24|<24>| 24,|24.pbs01.example.org|24+0|24.0+1", "plain"),
            ("24+1|24+1.0|24+1.batch", "plain component"),
            ("10_3|10_3.0|10_3.batch|10[3]|10_[3]|12|12.0", "slurm3"),
            ("10|10_[1-9%2]|10[]", "slurm3 slurm4"),
            ("10_4|10.0", "slurm4"),
            ("2.4|2[4]|2_4|<2[4]>|2[4].pbs01", "sge4"),
            ("2|2.1-10:1|2[].pbs01", "sge4 sge5"),
            ("|240|24_0|2.6|12_3|24x|24+|24_|24-slurm-7|24+99999999999999999999|é", ""),
        ] {
            for name in names.split('|') {
                let called = jobs.iter().filter(|(_, job)| job.is_called(name)).map(|(label, _)| *label);
                assert_eq!(called.collect::<Vec<_>>().join(" "), expected, "{name}");
            }
        }
    }

    #[test]
    fn a_step_is_told_from_a_servers_name() {
        let steps = ["1_3.0", "7.batch", "24.1+1", "7300.pbs01", "7"].map(|name| JobName::parse(name).step);
        assert_eq!(steps.each_ref().map(Option::as_deref), [Some("0"), Some("batch"), Some("1"), None, None]);
    }
}
