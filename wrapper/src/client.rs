//! One question to the agent on this node, and its answer.

use std::io::{self, Write};
use std::time::Duration;

use firstfault_config::Settings;
use firstfault_node::protocol::{self, Reply, Request, Status};
use firstfault_node::query::{Answer, Question, STACKS_TIME, WHOLE_RECORD_TIME};
use firstfault_record::StacksAnswer;

/// What the agent gets beyond the time that it gives the collector.
const MARGIN: Duration = Duration::from_secs(5);

/// `patience` replaces the connection's usual time limit.
pub fn ask(settings: &Settings, request: &Request, patience: Option<Duration>) -> io::Result<Reply> {
    let mut stream = protocol::connect(&settings.agent.socket)?;
    if patience.is_some() {
        stream.set_read_timeout(patience)?;
    }
    stream.write_all(&protocol::frame(request)?)?;
    match protocol::read_reply(&mut stream) {
        Ok(Some(Reply::Refused(why))) => Err(io::Error::other(format!("the agent refused: {why}"))),
        Ok(reply) => reply.ok_or_else(|| io::Error::other("the agent's answer is from a later release")),
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
            Err(io::Error::new(io::ErrorKind::TimedOut, "the agent does not answer"))
        }
        Err(error) => Err(error),
    }
}

/// What the agent and its collector hold of the caller's records.
pub fn records(settings: &Settings, question: &Question) -> io::Result<Answer> {
    let extra = if matches!(question, Question::Whole { .. }) { WHOLE_RECORD_TIME } else { Duration::ZERO };
    let urls = 1 + settings.endpoint.fallback_urls.len() as u32;
    let patience = (settings.endpoint.timeout.0 + extra) * urls + MARGIN;
    match ask(settings, &Request::Ask(question.clone()), Some(patience))? {
        Reply::Answer(answer) => Ok(answer),
        _ => Err(io::Error::other("the agent answered another question")),
    }
}

/// Where the ranks of the caller's running job are.
pub fn stacks(settings: &Settings, job: &str) -> io::Result<Result<StacksAnswer, String>> {
    let urls = 1 + settings.endpoint.fallback_urls.len() as u32;
    let patience = (settings.endpoint.timeout.0 + STACKS_TIME) * urls + STACKS_TIME + MARGIN;
    match ask(settings, &Request::Stacks { job: job.to_owned() }, Some(patience))? {
        Reply::Stacks(answer) => Ok(answer),
        _ => Err(io::Error::other("the agent answered another question")),
    }
}

/// How the agent is doing.
pub fn status(settings: &Settings) -> io::Result<Status> {
    match ask(settings, &Request::Status, None)? {
        Reply::Status(status) => Ok(*status),
        _ => Err(io::Error::other("the agent answered another question")),
    }
}
