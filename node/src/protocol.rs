//! The agent's Unix socket. A message is its length in four big-endian bytes, then that much JSON.
//!
//! The agent takes the caller's user and process from the kernel. All that a request says is that
//! user's claim about that user's own launch.

use std::io::{self, Read};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

use firstfault_record::{
    Clock, Launch, Observer, ObserverKind, Output, Record, Source, StacksAnswer, Warning,
};
use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketFlags, SocketType};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::query::{Answer, Question};
use crate::tag::Around;
use crate::tracker::{FromPrefix, Notice};

pub const MAX_REQUEST_BYTES: usize = 1 << 20;
pub const LONGEST_WAIT_MS: u64 = 600_000;
const MAX_REPLY_BYTES: usize = 1 << 30;
const PATIENCE: Duration = Duration::from_secs(8);

/// What the prefix has seen so far.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    /// Rises by two, which leaves the agent a number with which to close a killed prefix's account.
    pub sequence: u64,
    pub started_us: i64,
    pub launch: Launch,
    pub output: Output,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    /// Makes this connection a prefix's. The next four may then follow.
    Hello {
        tag: String,
        #[serde(default)]
        around: Around,
    },
    Progress(Box<Progress>),
    /// Asks for the record as it stands.
    Peek,
    /// The command has ended; the record is wanted within `wait_ms`.
    Finish {
        failed: bool,
        wait_ms: u64,
    },
    /// The report has been printed.
    Reported,

    /// A question about the caller's stored records.
    Ask(Question),
    /// Where the ranks of the caller's running job are.
    Stacks {
        job: String,
    },
    Status,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reply {
    /// A rank has failed, on some node.
    Failed,
    Warning {
        host: String,
        warning: Warning,
    },
    /// The answer to `Peek`.
    SoFar(Box<Record>),
    /// A launch failed some seconds ago and still runs. `launcher` is set if that is not the prefix's command.
    Stuck {
        record: Box<Record>,
        launcher: Option<u32>,
    },
    /// A launch makes no progress. `launcher` is as for `Stuck`.
    Hung {
        record: Box<Record>,
        launcher: Option<u32>,
    },
    /// That launch has gone on.
    Moving,
    /// A launch has failed, and the script has gone on.
    WentOn(Box<Record>),
    /// The answer to `Finish`: the command's record, or that of the launch that failed it.
    Final(Box<Record>),
    /// The same, where a prefix further in has printed the report.
    FinalAndReported(Box<Record>),
    Answer(Answer),
    /// The stacks, or why the job's nodes could not be asked.
    Stacks(Result<StacksAnswer, String>),
    Status(Box<Status>),
    Refused(String),
}

/// How the agent is doing.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Status {
    pub version: String,
    pub host: String,
    pub sources: Vec<Source>,
    pub endpoint: EndpointStatus,
    /// This node's clock against the collector's.
    pub clock: Option<Clock>,
    pub spooled_records: u64,
    pub refused_records: u64,
    pub dropped_records: u64,
    /// Why records wait in memory instead of on disk.
    pub spool_error: Option<String>,
}

/// What the agent's last request found.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EndpointStatus {
    /// None is set, and no collector listens on this node.
    #[default]
    None,
    Untried,
    Collector,
    /// An HTTP server that takes records, and offers no heartbeats or merged records.
    Plain,
    TokenRefused,
    Unreachable(String),
}

impl Request {
    /// What the tracker is told of a prefix's request. `None` for any other request.
    pub fn into_message(self, host: &str, at_us: i64) -> Option<FromPrefix> {
        Some(match self {
            Self::Progress(progress) => FromPrefix::Progress(progress.observer(host, at_us).into()),
            Self::Peek => FromPrefix::Peek,
            Self::Finish { failed, wait_ms } => {
                FromPrefix::Finish { failed, wait_us: wait_ms.min(LONGEST_WAIT_MS) as i64 * 1000 }
            }
            Self::Reported => FromPrefix::Reported,
            _ => return None,
        })
    }
}

impl From<Notice> for Reply {
    fn from(notice: Notice) -> Self {
        match notice {
            Notice::Refused(why) => Self::Refused(why.to_owned()),
            Notice::Failed => Self::Failed,
            Notice::Warning { host, warning } => Self::Warning { host, warning },
            Notice::SoFar(part) => Self::SoFar(part.record.into()),
            Notice::Stuck { part, launcher } => Self::Stuck { record: part.record.into(), launcher },
            Notice::Hung { record, launcher } => Self::Hung { record, launcher },
            Notice::Moving => Self::Moving,
            Notice::WentOn(part) => Self::WentOn(part.record.into()),
            Notice::Final { part, reported: false } => Self::Final(part.record.into()),
            Notice::Final { part, reported: true } => Self::FinalAndReported(part.record.into()),
        }
    }
}

impl Progress {
    /// The prefix's snapshot.
    pub fn observer(&self, host: &str, at_us: i64) -> Observer {
        let launch = Launch { mpi: self.output.mpi.clone(), world_size: None, ..self.launch.clone() };
        Observer {
            id: "prefix".to_owned(),
            kind: ObserverKind::Prefix,
            snapshot: self.sequence.min(u64::from(u32::MAX)),
            host: Some(host.to_owned()),
            finished: launch.ended_us.is_some(),
            started_us: Some(self.started_us),
            at_us: launch.ended_us.or(Some(at_us)),
            launch,
            output: Some(self.output.clone()),
            ..Observer::default()
        }
    }
}

/// Connects without waiting: a frozen agent's full backlog is an error like any other.
pub fn connect(socket: &Path) -> io::Result<UnixStream> {
    let fd = net::socket_with(
        AddressFamily::UNIX,
        SocketType::STREAM,
        SocketFlags::CLOEXEC | SocketFlags::NONBLOCK,
        None,
    )?;
    net::connect(&fd, &SocketAddrUnix::new(socket)?)?;
    let stream = UnixStream::from(fd);
    stream.set_nonblocking(false)?;
    stream.set_read_timeout(Some(PATIENCE))?;
    stream.set_write_timeout(Some(PATIENCE))?;
    Ok(stream)
}

/// A message with its length in front.
pub fn frame(message: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; 4];
    serde_json::to_writer(&mut bytes, message)?;
    let length = u32::try_from(bytes.len() - 4).map_err(io::Error::other)?;
    bytes[..4].copy_from_slice(&length.to_be_bytes());
    Ok(bytes)
}

/// Reads the JSON of a message. Nesting is limited to 128 levels.
pub fn decode<T: DeserializeOwned>(json: &[u8]) -> io::Result<T> {
    Ok(serde_json::from_slice(json)?)
}

/// Reads one reply. `None` for one from a later release.
pub fn read_reply(from: &mut impl Read) -> io::Result<Option<Reply>> {
    let (mut length, mut json) = ([0; 4], Vec::new());
    from.read_exact(&mut length)?;
    let length = u32::from_be_bytes(length) as usize;
    if length > MAX_REPLY_BYTES || from.take(length as u64).read_to_end(&mut json)? < length {
        return Err(io::Error::new(io::ErrorKind::InvalidData, "the agent's answer was cut short"));
    }
    Ok(decode(&json).ok())
}
