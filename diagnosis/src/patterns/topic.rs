//! What a program's reason for stopping is about, which decides the detail and the advice.

use std::sync::{LazyLock, OnceLock};

use firstfault_record::{Cause, Detail, Finding};

use super::expression::Expression;

/// The first topic whose words are in the reason applies.
pub type Topics = LazyLock<Vec<Topic>>;

#[derive(Default)]
pub struct Topic {
    words: &'static str,
    cause: Option<Cause>,
    detail: Option<Detail>,
    advice: Option<&'static str>,
    #[cfg(test)]
    pub sample: &'static str,
    compiled: OnceLock<Expression>,
}

pub fn topic(words: &'static str) -> Topic {
    Topic { words, ..Topic::default() }
}

impl Topic {
    pub fn cause(self, cause: Cause) -> Self {
        Self { cause: Some(cause), ..self }
    }

    pub fn detail(self, detail: Detail) -> Self {
        Self { detail: Some(detail), ..self }
    }

    pub fn advice(self, advice: &'static str) -> Self {
        Self { advice: Some(advice), ..self }
    }

    /// A reason for which a test expects this topic and no earlier one.
    pub fn matches(self, _sample: &'static str) -> Self {
        Self {
            #[cfg(test)]
            sample: _sample,
            ..self
        }
    }

    pub fn fits(&self, reason: &str) -> bool {
        self.compiled.get_or_init(|| Expression::built_in(self.words)).is_in(reason.as_bytes())
    }

    pub fn apply(&self, finding: &mut Finding) {
        if let Some(cause) = &self.cause {
            finding.cause = cause.clone();
        }
        finding.detail.clone_from(&self.detail);
        finding.advice = self.advice.map(str::to_owned).or(finding.advice.take());
    }
}

/// For any program's error, after its own topics.
pub static GENERAL: Topics = LazyLock::new(|| {
    vec![
        topic(r"No module named|cannot open shared object|undefined symbol|is not installed|command not found")
            .detail(Detail::Environment)
            .advice("load the module or activate the environment that provides it in the job script")
            .matches("the tides package is not installed"),
        topic(concat!(
            r"\bdiverge(?:d|s|nce detected)|bl[eo]w(?:s|n|ing)?[\s-]?up|unstable|instability",
            r"|(?:not|n't|failed to|unable to|no) converge|convergence fail|not? ?-?finite|non-?finite",
            r"|negative (?:\w+ )?(?:density|pressure|temperature|energy|jacobian)|\b(?:cfl|courant)\b",
            r"|\bnans? (?:detected|found|encountered|in |values? in)|time.?step (?:is )?too small",
            r"|(?:\b(?:is|are|became|got|detected|found|returned|produced) |= ?)nans?\b",
        ))
        .detail(Detail::Diverged)
        .advice(
            "the computation blew up or did not converge: look at the last steps before it, and try a \
             shorter step or gentler settings",
        )
        .matches("negative density in cell 4411"),
        topic(concat!(
            r"No such file|FileNotFound|file\b.{0,100}(?:not found|does ?n.t exist|is missing)",
            r"|(?:can ?not|can't|could ?n.t|unable to|failed to) (?:open|find|read) (?:\w+ ){0,2}file",
        ))
        .detail(Detail::BadInput)
        .advice("check that path from the directory that the job starts in, and that every node can see it")
        .matches("cannot open the mesh file coast.msh"),
        topic(concat!(
            r"(?:unknown|unrecogni[sz]ed|invalid|missing|illegal|unexpected) (?:\w+ )?(?:keyword|option|input)",
            r"|(?:unknown|unrecogni[sz]ed|missing) (?:\w+ )?(?:parameter|key|section)s?\b|namelist",
            r"|input (?:file|deck|script|parameter)|pars(?:e|ing) error|(?:error|failed to) pars",
        ))
        .detail(Detail::BadInput)
        .advice("correct what the message names in the program's input or options")
        .matches("unknown keyword 'viscosty' in line 12"),
    ]
});
