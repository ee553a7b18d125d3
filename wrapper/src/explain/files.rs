//! The files that the arguments stand for.

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use walkdir::{DirEntry, WalkDir};

/// Open MPI's `--output-filename DIR` writes `DIR/JOB/rank.N/stderr`.
const MAX_DEPTH: usize = 4;
/// Two for each rank of a very large job.
const MAX_FILES: usize = 100_000;

pub struct File {
    pub path: PathBuf,
    /// It was an argument itself, and not found in a directory.
    pub is_named: bool,
}

/// Replaces each directory by the regular files below it, in order of their names. Hidden files are left
/// out, and links are not followed.
pub fn expand(arguments: &[PathBuf]) -> anyhow::Result<Vec<File>> {
    let mut files = Vec::new();
    for argument in arguments {
        if argument == Path::new("-") || !argument.is_dir() {
            files.push(File { path: argument.clone(), is_named: true });
            continue;
        }
        let shows =
            |entry: &DirEntry| entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".");
        for entry in
            WalkDir::new(argument).max_depth(MAX_DEPTH).sort_by_file_name().into_iter().filter_entry(shows)
        {
            let path = match entry {
                Ok(entry) if entry.file_type().is_file() => entry.into_path(),
                Ok(_) => continue,
                // Reading it reports the error, and the other files are still explained.
                Err(error) => error.path().map(Path::to_owned).context(error)?,
            };
            files.push(File { path, is_named: false });
            let name = argument.display();
            ensure!(files.len() <= MAX_FILES, "{name} holds more than the limit of {MAX_FILES} files");
        }
    }
    Ok(files)
}
