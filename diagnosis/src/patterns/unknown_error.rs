//! Errors in words that no other table knows, which show a failure only if the output ends on them.
//!
//! Programs also report errors that they survive. So these rows count for nothing unless little
//! follows them, none of it shows the program carrying on, and the log holds no better account.

use firstfault_record::{Cause, Finding};

use super::expression::Expression;
use super::table::*;

/// The most text that can follow such an error, counting its particulars and a short backtrace.
const MAX_LENGTH: usize = 900;

pub fn rows() -> Vec<Pattern> {
    vec![
        // A program's own error message explains a bare exit code or MPI_Abort.
        row("program.own_words", "error: |error : |fatal error|FATAL: | ERROR |ABORT: ")
            .regex(r"(?-i:^\W{0,5}(?:\w+:? )?(?P<reason>(?:ERROR|Error|FATAL|Fatal error|ABORT)\b.{8,}))")
            .unless(concat!(
                r"run: error|slurmstepd|PETSC|UCX|PMIX|Fatal error in \w*(?:MPI|internal)_|MPICH",
                r"|Error (?:code|number|message|termination)|= ?[\d.]|error\W*-?\d[\d.e+-]*$",
            ))
            .clue(ApplicationError)
            .unsure()
            .prose()
            .fallback()
            .body(Body::Message)
            .matches("ERROR: the mesh is upside down")
            .rejects("ERROR NORM = 1.3e-07"),
        row("program.fatal", "fatal error|FATAL: ")
            .regex(r"(?-i:^\W{0,5}(?:FATAL ERROR|FATAL:|Fatal [Ee]rror ?[:!]):?)")
            .unless(r"ERROR ?\((?:proc|node) |non.?fatal|\b(?:no|0) fatal")
            .error(ApplicationError)
            .unsure()
            .prose()
            .fallback()
            .body(Body::Message)
            .says("{who} stopped with an error: {reason}")
            .matches("FATAL: no tide table")
            .rejects("FATAL ERRORS: 0 fatal"),
        unknown("unknown_error.slurm", SLURM_KEYS, LaunchFailure)
            .unless("cgroup|Slurm is temporarily|Lookup failed|unable to unlink|: tasks? [\\d,-]+: ")
            .says("Slurm could not run the step")
            .matches("srun: error: Step layout cannot be honoured")
            .rejects("srun: error: Slurm is temporarily unable to accept job"),
        unknown("unknown_error.runtime", "_ERROR_LOG: |PRTE ERROR: |PMIX ERROR: ", LaunchFailure)
            .regex(RUNTIME)
            .says("the launcher's runtime could not set the job up")
            .matches("PMIX ERROR: PMIX_ERR_UNPACK_FAILURE in file base/plm_base.c at line 90")
            .rejects("PMIX ERROR: NOT-FOUND in file server/pmix_server.c at line 90"),
        unknown("unknown_error.help", HELP_KEYS, LaunchFailure)
            .says("Open MPI could not start the job")
            .matches("The list of cores was empty. Your job will now abort."),
        unknown("unknown_error.launcher", LAUNCHER_KEYS, LaunchFailure)
            .regex(format!(r"{LAUNCHER} .{{0,60}}{COMPLAINT}"))
            .says("the launcher could not start the ranks")
            .matches("mpiexec: failed to reach the ring")
            .rejects("mpiexec -n 4 ./ocean --no-restart"),
        own_error("unknown_error.error", ERROR_KEYS)
            .regex(format!(r"{ERROR}.{{0,160}}?{COMPLAINT}"))
            .matches("ERROR: bathymetry has 3 cells with negative depth")
            .matches("ERROR(12): the exchange timed out")
            .rejects("L2 ERROR: 1.3e-07")
            .rejects("Error in the last solve: 0.0004"),
        own_error("unknown_error.exception", "error: |exception: ")
            .regex(EXCEPTION)
            .says("{who} raised {reason}")
            .matches("tides.GridError: the grids differ")
            .rejects("MeanSquaredError: 0.04"),
        own_error("unknown_error.giving_up", GIVING_UP_KEYS)
            .regex(GIVING_UP)
            .matches("The two grids differ in size. Aborting.")
            .rejects("aborting a slow request"),
        // A summary with times can follow this, so only how much follows is weighed.
        own_error("unknown_error.will_abort", "will now ")
            .regex(r"will now\W{1,9}abort")
            .unless("job will now abort|communicator will now")
            .judge(weigh_by_length)
            .matches("** The grid was not written. The script will now **\n** abort. **")
            .rejects("the solver will now refine the grid"),
        own_error("unknown_error.status", STATUS_KEYS)
            .regex(STATUS)
            .judge(read_status)
            .matches("driver: the forecast failed with exit code 139")
            .rejects("driver: the forecast exited with exit code 0"),
    ]
}

fn unknown(name: &'static str, keys: &'static str, cause: Cause) -> Pattern {
    row(name, keys).clue(cause).unsure().shape().judge(weigh)
}

fn own_error(name: &'static str, keys: &'static str) -> Pattern {
    unknown(name, keys, ApplicationError).unless(SURVIVED).body(Body::Message)
}

/// The parts that launch. The others log errors in healthy jobs too.
const RUNTIME: &str = concat!(
    r"(?:RTE_ERROR_LOG|PRTE ERROR|PMIX ERROR): [^\n]{0,80} in file ",
    r"\S*\b(?:plm|ras|rmaps|ess|odls|nidmap|orterun|orted|prted?)[_./]",
);

const SLURM_KEYS: &str =
    "srun: error: |sbatch: error: |salloc: error: |error: mpi/pmi|Invalid job credential";

const HELP_KEYS: &str = "job will now abort|will now abort. No processes|Please correct the option\
    |check the command line and try again|No available launching agents|We cannot continue\
    |will therefore abort|before the launch could";

const LAUNCHER_KEYS: &str = "mpiexec|mpirun:|mpirun_rsh|mpdroot|mpdboot|prterun|orterun| aprun:| jsrun:";
const LAUNCHER: &str = r"^(?:\S*/)?(?:mpiexec|mpirun|mpdroot|mpdboot|prterun|orterun|aprun|jsrun)[\w.-]*(?: \(\w+ \d+\))?(?::| was)";

const ERROR_KEYS: &str = "error: |error : |error executing|error running|error in |error at |error on |error while|error reading|error opening\
    |error writing| ERROR | ERROR:| ERROR(| ERROR!|[ERROR]| FATAL | FATAL:|[FATAL]|CRITICAL";
/// The word that marks a line as an error, and not as an estimate of one.
const ERROR: &str = concat!(
    r"(?:(?-i:\b(?:ERROR|FATAL|CRITICAL)\b)",
    r"|(?:^\W{0,8}|\] |: )(?:fatal )?(?:error ?[:!]|(?-i:Error) (?:in|at|on|while|reading|opening|writing|executing|running)\b))",
);
/// What an error says, and a line about numerical error does not.
const COMPLAINT: &str = concat!(
    r"(?:\b(?:fail(?:ed|ure|s)?|can ?not|can't|could ?n.t|unable|invalid|not|no|missing|unknown|illegal",
    r"|unexpected|unrecogni[sz]ed|unsupported|bad|wrong|must|too|exceed\w*|nans?|negative|mismatch\w*",
    r"|timed out|empty|diverged|singular|overflow|refused|unavailable|unstable|undefined|undeclared|truncated|fatal",
    r"|denied|lost|corrupt\w*|inconsistent|incorrect|insufficient|out of|at line)\b",
    r"|(?:executing|running) (?:job|command)|\.(?:f|f90|c|cc|cpp|cxx|h):\d)",
);

const EXCEPTION: &str = r"(?-i:^(?P<reason>(?:\w+\.)*(?:[A-Z]\w+Error|\w*Exception): [A-Za-z].*))";

const GIVING_UP_KEYS: &str = "aborting|cannot continue|can't continue|unable to continue|abnormal termination\
    |terminated abnormally|abnormal end|exiting due to|stopping due to|job aborted|run aborted\
    |program aborted|execution aborted|program will stop|program will exit|giving up";
const GIVING_UP: &str = concat!(
    r"(?:^|[.,;:!-] ?)aborting(?: (?:the )?(?:job|run|program|execution|simulation|now))?\W*$",
    r"|(?:cannot|can't|unable to) continue|abnormal (?:termination|end)\b|terminated abnormally",
    r"|(?:exiting|stopping) due to .{0,30}(?:error|fail)|(?:job|run|program|execution) aborted",
    r"|program will (?:stop|exit)|[,;.] giving up\W*$",
);

const STATUS_KEYS: &str = "exit code|exit status|exited with|return code|error code";
const STATUS: &str = concat!(
    r"(?:exited with(?: exit| error| return)?(?: code| status)?",
    r"|(?:fail|error|abort|non-?zero).{0,60}?(?:exit (?:code|status)|return code)",
    r"|(?:failed|stopped|exiting|aborted) with error code)[ :=]{1,3}(?P<exit>-?[1-9]\d*)\b",
);

/// Errors that healthy jobs print: those of libraries that fall back, and of the job script's set-up.
const SURVIVED: &str = concat!(
    r"warn|non.?fatal|\b(?:no|0|without) (?:fatal |critical )?errors?\b|\bif\b|\b(?:is|are|as) expected\b|UCX|UCC|PMIX|NCCL",
    r"|libfabric|slurmstepd|task_p_|cgroup|module|ld\.so|conda|\bpip\b|tput|locale|xauth|TERM\b|epilog|HDF5-DIAG",
    r"|^Error: .*\((?:errno )?-?\d+\)$|cuda_|Unable to register|printf|print_|Error(?: code)?: *0|\berror (?:norm|estimate|bound|tolerance)",
);

/// Signs that the program went on, or came to its proper end.
static CARRIED_ON: LazyLock<Expression> = LazyLock::new(|| {
    Expression::built_in(concat!(
        r"\b(?:success\w*|finished|completed|done|passed|elapsed|(?:total|wall|cpu|run) ?time|normal(?:ly)?",
        r"|ok|wrote|saved|converged|continuing|skip\w*|ignor\w*|retry\w*|trying|fall\w* ?back|instead|(?:using|to) defaults?",
        r"|disabl\w*|(?:step|iter|iteration|epoch|cycle)[ =:]+\d.*(?:step|iter|iteration|epoch|cycle)[ =:]+\d+)\b",
    ))
});

/// Makes the finding an error if the output ends on it, and otherwise only context.
fn weigh(rest: &str, finding: &mut Finding) {
    weigh_by_length(rest, finding);
    if finding.weight == Weight::Error && CARRIED_ON.is_in(rest.as_bytes()) {
        finding.weight = Weight::Context;
    }
}

fn weigh_by_length(rest: &str, finding: &mut Finding) {
    finding.weight = if rest.len() > MAX_LENGTH { Weight::Context } else { Weight::Error };
}

fn read_status(rest: &str, finding: &mut Finding) {
    weigh(rest, finding);
    if let Some(code) = finding.exit_code {
        (finding.cause, finding.signal) = behind_exit_code(code);
    }
}
