//! The random tag that marks every process below one prefix.

/// A variable under three names, since each launcher passes on different ones to remote ranks:
/// Open MPI only `OMPI_*`, and srun under `sbatch --export` only `SLURM*`.
type Names = [&'static str; 3];

const TAG: Names = ["FIRSTFAULT_LAUNCH", "OMPI_FIRSTFAULT_LAUNCH", "SLURM_FIRSTFAULT_LAUNCH"];
/// `script:JOB` or `launcher:JOB`. `JOB` is empty outside a job.
const AROUND: Names = ["FIRSTFAULT_AROUND", "OMPI_FIRSTFAULT_AROUND", "SLURM_FIRSTFAULT_AROUND"];
const JOB_IDS: [&str; 4] = ["SLURM_JOB_ID", "LSB_JOBID", "PBS_JOBID", "JOB_ID"];

/// What a prefix stands before.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Around {
    /// All below it is one launch.
    #[default]
    Launcher,
    /// Each launcher below it starts a launch of its own.
    Script,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tag {
    pub text: String,
    pub around: Around,
}

/// A tag in a process's environment. A job that is submitted below a prefix inherits it too.
pub struct Inherited {
    pub tag: Tag,
    /// The ids that the prefix's own environment gave its job, if it has said.
    pub jobs: Option<Vec<String>>,
}

impl Tag {
    /// A fresh tag. It cannot be guessed, because knowing a record's id lets a node fetch the record.
    pub fn new(around: Around) -> Self {
        use std::hash::{BuildHasher, Hasher, RandomState};
        // The standard library keys this hasher from the kernel's random source.
        let random = || RandomState::new().build_hasher().finish();
        Self { text: format!("{:016x}{:08x}", random(), random() as u32), around }
    }

    /// The variables to export to the command.
    pub fn environment(&self) -> Vec<(&'static str, String)> {
        let around = if self.around == Around::Script { "script" } else { "launcher" };
        let around = format!("{around}:{}", job_ids(|name| std::env::var(name).ok()).join(","));
        let tag = TAG.map(|name| (name, self.text.clone()));
        tag.into_iter().chain(AROUND.map(|name| (name, around.clone()))).collect()
    }
}

/// Each scheduler's job id in an environment, without PBS's server and index.
pub fn job_ids<T: AsRef<str>>(variable: impl Fn(&str) -> Option<T>) -> Vec<String> {
    let digits = |id: T| id.as_ref().chars().take_while(char::is_ascii_digit).take(20).collect();
    JOB_IDS.into_iter().filter_map(variable).map(digits).filter(|id: &String| !id.is_empty()).collect()
}

/// The tag in an environment.
pub fn inherited<T: AsRef<str>>(variable: impl Fn(&str) -> Option<T>) -> Option<Inherited> {
    let text = TAG.into_iter().find_map(&variable).filter(|text| is_valid(text.as_ref()))?;
    let around = AROUND.into_iter().find_map(&variable);
    let (around, jobs) = around.as_ref().and_then(|around| around.as_ref().split_once(':')).unzip();
    let around = if around == Some("script") { Around::Script } else { Around::Launcher };
    let jobs = jobs.map(|jobs| jobs.split_terminator(',').take(JOB_IDS.len()).map(str::to_owned).collect());
    Some(Inherited { tag: Tag { text: text.as_ref().to_owned(), around }, jobs })
}

/// Whether `text` could have come from [`Tag::new`].
pub fn is_valid(text: &str) -> bool {
    (8..=64).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_alphanumeric())
}
