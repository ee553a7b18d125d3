//! Builds the programs in `programs/`.

use std::path::{Path, PathBuf};
use std::process::Command;

use firstfault_record::{Crash, Frame};
use tempfile::TempDir;

pub struct Program {
    pub path: PathBuf,
    source: PathBuf,
    directory: TempDir,
}

impl Program {
    pub fn build(compiler: &str, source: &str) -> Self {
        let directory = TempDir::new().unwrap();
        let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/crashes/programs").join(source);
        let program = Self { path: directory.path().join("app"), source, directory };
        program.shell(&format!("{compiler} -o app '{}'", program.source.display()));
        program
    }

    /// `crash.c`, optimised and with debug information.
    pub fn c(options: &str) -> Self {
        Self::build(&format!("gcc -g -O2 -pthread {options}"), "crash.c")
    }

    /// Runs a command in the program's folder.
    pub fn shell(&self, script: &str) {
        let status = Command::new("sh").args(["-ec", script]).current_dir(&self.directory).status().unwrap();
        assert!(status.success(), "{script}");
    }

    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new("prlimit");
        command.args(["--core=0", "--stack=8388608"]).arg(&self.path).args(arguments.split(' '));
        command.current_dir(&self.directory).stderr(std::process::Stdio::null());
        command
    }

    /// Asserts that `frame` is in `function`, on the line marked `at:MARK`.
    #[track_caller]
    pub fn assert_at(&self, frame: &Frame, function: &str, mark: &str) {
        let source = std::fs::read_to_string(&self.source).unwrap();
        let line = source.lines().position(|line| line.ends_with(&format!("at:{mark}"))).unwrap() as u32 + 1;
        let found = (frame.function.as_deref(), frame.file.as_deref(), frame.line);
        assert_eq!(found, (Some(function), self.source.to_str(), Some(line)));
    }
}

pub fn functions(crash: &Crash) -> Vec<&str> {
    crash.frames.iter().map(|frame| frame.function.as_deref().unwrap_or("?")).collect()
}
