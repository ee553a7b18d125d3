//! The tools that set a job's environment up: modules, conda, Spack and virtual environments.
//!
//! A script carries on after these fail, so they only explain a later failure.

use super::table::*;

pub fn rows() -> Vec<Pattern> {
    vec![
        row("modules.not_loaded", "Lmod has detected the following error|Unable to locate a modulefile")
            .regex(r"Lmod has detected the following error:|(?P<reason>Unable to locate a modulefile.*)")
            .clue(LaunchFailure)
            .detail(Detail::Environment)
            .body(Body::Message)
            .says("a module could not be loaded")
            .advice("correct the `module load` lines of the job script")
            .matches("Lmod has detected the following error: The following module(s) are unknown: \"tides\""),
        row(
            "conda.not_activated",
            "CondaError: |CommandNotFoundError: |EnvironmentNameNotFound|EnvironmentLocationNotFound\
             |Could not find conda environment",
        )
        .regex(concat!(
            r"(?P<reason>(?:CondaError: Run|CommandNotFoundError: Your shell",
            r"|Environment\w+NotFound: |Could not find conda env).*)",
        ))
        .clue(ApplicationError)
        .detail(Detail::Environment)
        .says("the conda environment was not activated")
        .advice(
            "activate it in the job script: `source \"$(conda info \
                 --base)/etc/profile.d/conda.sh\"`, then `conda activate NAME`",
        )
        .matches("CondaError: Run 'conda init' before 'conda activate'"),
        row("venv.not_activated", "/activate: No such file")
            .regex(r"(?P<reason>\S+/activate: No such file.*)")
            .clue(ApplicationError)
            .detail(Detail::Environment)
            .says("the virtual environment was not activated")
            .advice("correct the path to `activate` in the job script")
            .matches("job.sh: line 3: env/bin/activate: No such file or directory"),
        row("spack.not_loaded", "matches no installed packages|matches multiple packages")
            .regex(r"==> Error: {reason}")
            .clue(ApplicationError)
            .detail(Detail::Environment)
            .says("a Spack package could not be loaded")
            .advice("correct the `spack load` lines of the job script")
            .matches("==> Error: Spec 'tides' matches no installed packages."),
    ]
}
