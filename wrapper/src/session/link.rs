//! The prefix's connection to the agent.

use std::io::{self, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::mpsc;

use super::shared::Input;
use firstfault_node::protocol::{self, MAX_REQUEST_BYTES, Progress, Request};
use firstfault_node::tag::Tag;

pub(super) struct Link(UnixStream);

impl Link {
    /// Says hello. Replies, and the connection's end, arrive as inputs.
    pub(super) fn open(socket: &Path, tag: &Tag, inputs: mpsc::Sender<Input>) -> io::Result<Self> {
        let mut link = Self(protocol::connect(socket)?);
        link.send(&Request::Hello { tag: tag.text.clone(), around: tag.around })?;
        let mut replies = link.0.try_clone()?;
        replies.set_read_timeout(None)?;
        std::thread::Builder::new().name("agent".into()).spawn(move || {
            while let Ok(reply) = protocol::read_reply(&mut replies) {
                reply.into_iter().for_each(|reply| drop(inputs.send(Input::Reply(reply))));
            }
            inputs.send(Input::Hangup)
        })?;
        Ok(link)
    }

    /// A failure shuts the connection, since half a message may have gone out.
    pub(super) fn send(&mut self, request: &Request) -> io::Result<()> {
        let message = protocol::frame(request)?;
        let mut rest = &message[..];
        let mut sent = || {
            while !rest.is_empty() {
                // The job's SIGPIPE disposition is in force here, and may be fatal.
                match rustix::net::send(&self.0, rest, rustix::net::SendFlags::NOSIGNAL) {
                    Err(rustix::io::Errno::INTR) => {}
                    sent => rest = &rest[sent?..],
                }
            }
            self.0.flush()
        };
        sent().inspect_err(|_| drop(self.0.shutdown(std::net::Shutdown::Both)))
    }

    /// Sends the progress, less its last findings if they would not fit.
    pub(super) fn send_progress(&mut self, progress: &Progress) -> io::Result<()> {
        let mut progress = progress.clone();
        while serde_json::to_vec(&progress)?.len() + 64 > MAX_REQUEST_BYTES {
            let (findings, command) = (&mut progress.output.findings, &mut progress.launch.command);
            if findings.is_empty() && command.is_empty() {
                return Ok(());
            }
            findings.truncate(findings.len() / 2);
            command.truncate(command.len() / 2);
        }
        self.send(&Request::Progress(Box::new(progress)))
    }
}
