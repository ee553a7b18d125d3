//! A user's questions: answered from the agent and from the user's own folder of records.

use std::io::{self, Write};

use firstfault_config::Settings;
use firstfault_record::{Cause, Record};

use firstfault_node::folder::{self, Folder};
use firstfault_node::protocol::{self, Reply, Request, Status};

fn ask(settings: &Settings, request: &Request) -> io::Result<Reply> {
    let mut stream = protocol::connect(&settings.agent.socket)?;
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

/// Adds the agent's records to the user's own. Having no agent is no error.
fn with_agents(settings: &Settings, mut records: Vec<Record>, request: &Request) -> io::Result<Vec<Record>> {
    match ask(settings, request) {
        Ok(Reply::Records(more)) => drop(records.splice(..0, more)),
        Err(error)
            if records.is_empty()
                && !matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::ConnectionRefused) =>
        {
            return Err(error);
        }
        _ => {}
    }
    records = folder::merged(records);
    records.retain(|record| record.verdict.cause != Cause::None);
    Ok(records)
}

fn own_folder(settings: &Settings) -> Option<Folder> {
    settings.prefix.records_in().map(Folder::new)
}

/// The caller's failed launches, without their evidence.
pub fn list(settings: &Settings) -> io::Result<Vec<Record>> {
    let own = own_folder(settings).map(|folder| folder.list(&Default::default())).unwrap_or_default();
    // A compute node may have seen only its own part; the user's copy is the merged one.
    let mut records = with_agents(settings, Vec::new(), &Request::List)
        .or_else(|error| if own.is_empty() { Err(error) } else { Ok(Vec::new()) })?;
    records.retain(|record| own.iter().all(|own| own.id != record.id));
    records.extend(own);
    Ok(records)
}

/// The caller's records of a job, or the one with this id.
pub fn show(settings: &Settings, name: &str) -> io::Result<Vec<Record>> {
    let filter = firstfault_node::query::Filter { job: Some(name.to_owned()), ..Default::default() };
    let find =
        |folder: Folder| folder.list(&filter).iter().filter_map(|record| folder.get(&record.id)).collect();
    let own: Vec<Record> = own_folder(settings).map(find).unwrap_or_default();
    let known = own.iter().filter(|record| !record.complete).map(|record| record.id.clone()).collect();
    with_agents(settings, own, &Request::Show { name: name.to_owned(), known })
}

/// How the agent is doing.
pub fn status(settings: &Settings) -> io::Result<Status> {
    match ask(settings, &Request::Status)? {
        Reply::Status(status) => Ok(*status),
        _ => Err(io::Error::other("the agent answered another question")),
    }
}
