//! Where a launch's output goes, and what was found in it. Nothing is read unless the launch fails.

use firstfault_record::{Cause, Confidence, Finding, Output, Voice, Weight, Wording};

use crate::output_file::{MOST_FILES, OutputFile};

const MOST_RELAYED: usize = 256;

#[derive(Default)]
pub struct OutputProbe {
    /// The standard error and output of the launcher or the script, where they are files.
    pub streams: Vec<OutputFile>,
    /// One of the two is a pipe or a terminal, which only a prefix can read.
    pub is_piped: bool,
    /// When the ranks are next asked which files they write.
    pub next_look_us: i64,
    /// Files that the launcher has opened for its ranks.
    opened: Vec<OutputFile>,
    /// What the files held when they were last read.
    scanned: Option<Output>,
    /// What a prefix around the script found in its pipes while this launch was the latest.
    relayed: Vec<Finding>,
    /// Another launch that failed wrote to the same file at the same time.
    pub is_contested: bool,
}

impl OutputProbe {
    pub fn add_opened(&mut self, files: Vec<OutputFile>) {
        for file in files {
            if self.opened.len() < MOST_FILES && !self.opened.contains(&file) {
                self.opened.push(file);
            }
        }
    }

    pub fn opened(&self) -> &[OutputFile] {
        &self.opened
    }

    /// What is written to these files from here on is the script's.
    pub fn end_at(&mut self, positions: &[OutputFile]) {
        for stream in &mut self.streams {
            let position = positions
                .iter()
                .filter(|position| position.path == stream.path)
                .map(|position| position.offset);
            stream.end = position.max().filter(|&end| end > stream.offset);
        }
    }

    /// What a script's earlier launch wrote is not the script's own.
    pub fn skip(&mut self, launch: &Self) {
        for stream in &mut self.streams {
            let theirs = launch.streams.iter().find(|theirs| theirs.path == stream.path);
            stream.offset = stream.offset.max(theirs.map_or(0, |theirs| theirs.end.unwrap_or(theirs.offset)));
        }
    }

    pub fn shares_a_file_with(&self, other: &Self) -> bool {
        self.streams.iter().any(|own| other.streams.iter().any(|theirs| theirs.path == own.path))
    }

    pub fn set_scanned(&mut self, output: Output) {
        self.scanned = Some(output);
    }

    pub fn add_relayed(&mut self, findings: impl IntoIterator<Item = Finding>) {
        self.relayed.extend(findings);
        self.relayed.truncate(MOST_RELAYED);
    }

    /// All that was found. A message that may be another launch's proves little.
    pub fn found(&self) -> Option<Output> {
        let mut output = self.scanned.clone().or_else(|| (!self.relayed.is_empty()).then(Output::default))?;
        let files = output.stream_bytes.len() as u32;
        let relayed =
            self.relayed.iter().map(|finding| Finding { stream: files + finding.stream, ..finding.clone() });
        output.findings.extend(relayed);
        for finding in output.findings.iter_mut().filter(|_| self.is_contested) {
            finding.confidence = Confidence::Possible;
        }
        Some(output)
    }

    /// Whether the output holds an error message, beyond the launcher's note of an exit code or of a stop.
    pub fn states_an_error(&self) -> bool {
        let findings = || self.scanned.iter().flat_map(|output| &output.findings).chain(&self.relayed);
        let is_error = |finding: &Finding| {
            let is_only_an_end = matches!(
                finding.cause,
                Cause::ApplicationError | Cause::Cancelled | Cause::Killed | Cause::Unknown | Cause::None
            );
            // `srun: error: ...` has the shape of any program's error too.
            let is_anothers = |other: &Finding| {
                let span = other.offset..other.offset + u64::from(other.length);
                other.stream == finding.stream
                    && span.contains(&finding.offset)
                    && other.voice != Voice::Process
            };
            let is_programs = finding.voice == Voice::Process
                && finding.wording != Wording::LastLine
                && !findings().any(is_anothers);
            matches!(finding.weight, Weight::Fatal | Weight::Error)
                && (is_programs || (finding.voice != Voice::Process && !is_only_an_end))
        };
        !self.is_contested && findings().any(is_error)
    }
}
