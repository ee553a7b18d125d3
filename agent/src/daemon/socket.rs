//! Serves the Unix socket. Every limit is a user's own, so a flood or a stall costs only its author.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::path::Path;
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::{Mutex, OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::task::spawn_local;
use tokio::time::{sleep, timeout};

use super::agent::Agent;
use super::prefix::Prefix;
use super::questions;
use firstfault_node::protocol::{self, MAX_REQUEST_BYTES, Reply, Request, Status};
use firstfault_node::tag::{self, Tag};
use firstfault_node::tracker::Tracker;

const CONNECTIONS_PER_USER: usize = 512;
/// What one user's messages may hold of the agent's memory, being read or kept.
const BYTES_PER_USER: usize = 8 << 20;
/// For a first request to come, and for any message to pass once it has begun.
const PATIENCE: Duration = Duration::from_secs(10);
/// After each request a user waits this long, and as long again for each 10 kB of it.
const PAUSE: Duration = Duration::from_millis(1);

/// What one user's connections share.
struct Allowance {
    bytes: Arc<Semaphore>,
    pace: Mutex<()>,
    /// Questions about stored records are answered one at a time.
    question: Mutex<()>,
}

struct Caller {
    agent: Rc<Agent>,
    uid: u32,
    pid: u32,
    allowance: Rc<Allowance>,
    requests: OwnedReadHalf,
    replies: mpsc::UnboundedSender<Reply>,
}

pub(super) fn listen(path: &Path) -> anyhow::Result<UnixListener> {
    ensure!(protocol::connect(path).is_err(), "another agent is listening on {}", path.display());
    let bind = || {
        if let Some(directory) =
            path.parent().filter(|directory| !directory.exists() && *directory != Path::new(""))
        {
            fs::create_dir_all(directory)?;
            fs::set_permissions(directory, Permissions::from_mode(0o755))?;
        }
        if path.symlink_metadata().is_ok_and(|stale| stale.file_type().is_socket()) {
            fs::remove_file(path)?;
        }
        let listener = UnixListener::bind(path)?;
        fs::set_permissions(path, Permissions::from_mode(0o666)).map(|()| listener)
    };
    bind().with_context(|| format!("cannot listen on {} (agent.socket)", path.display()))
}

pub(super) async fn run(agent: Rc<Agent>, listener: UnixListener) {
    let users: RefCell<HashMap<u32, Weak<Allowance>>> = RefCell::default();
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            // Out of descriptors, most likely.
            sleep(Duration::from_millis(100)).await;
            continue;
        };
        let Ok(peer) = stream.peer_cred() else { continue };
        let mut users = users.borrow_mut();
        users.retain(|_, allowance| allowance.strong_count() > 0);
        let allowance = users.get(&peer.uid()).and_then(Weak::upgrade).unwrap_or_else(|| {
            let bytes = Arc::new(Semaphore::new(BYTES_PER_USER));
            Rc::new(Allowance { bytes, pace: Mutex::new(()), question: Mutex::new(()) })
        });
        users.insert(peer.uid(), Rc::downgrade(&allowance));
        if Rc::strong_count(&allowance) > CONNECTIONS_PER_USER {
            let refusal = Reply::Refused(format!("you have more than {CONNECTIONS_PER_USER} connections"));
            let _ = protocol::frame(&refusal).and_then(|bytes| stream.try_write(&bytes));
        } else {
            spawn_local(serve(agent.clone(), stream, peer.uid(), peer.pid().unwrap_or(0) as u32, allowance));
        }
    }
}

async fn serve(agent: Rc<Agent>, stream: UnixStream, uid: u32, pid: u32, allowance: Rc<Allowance>) {
    let (requests, writer) = stream.into_split();
    let (replies, outbox) = mpsc::unbounded_channel();
    let mut caller = Caller { agent, uid, pid, allowance: allowance.clone(), requests, replies };
    let converse = async move {
        if let Err(error) = caller.converse().await {
            let _ = caller.replies.send(Reply::Refused(error.to_string()));
        }
    };
    // The connection counts against its user until the last reply has gone.
    tokio::join!(converse, write_replies(writer, outbox, &allowance));
}

async fn write_replies(
    mut writer: OwnedWriteHalf,
    mut outbox: mpsc::UnboundedReceiver<Reply>,
    allowance: &Allowance,
) {
    while let Some(reply) = outbox.recv().await {
        let Ok(bytes) = protocol::frame(&reply) else { return };
        drop(reply);
        let room = allowance.bytes.try_acquire_many(bytes.len().min(BYTES_PER_USER / 2) as u32);
        if room.is_err() || !matches!(timeout(PATIENCE, writer.write_all(&bytes)).await, Ok(Ok(()))) {
            return;
        }
    }
}

impl Caller {
    /// The next request, with the share of its user's allowance that it takes. `None` at the end.
    async fn read(&mut self) -> io::Result<Option<(Request, OwnedSemaphorePermit)>> {
        let Ok(length) = self.requests.read_u32().await else { return Ok(None) };
        if length as usize > MAX_REQUEST_BYTES {
            return Err(io::Error::other(format!("a request can have at most {MAX_REQUEST_BYTES} bytes")));
        }
        let body = async {
            let room =
                self.allowance.bytes.clone().acquire_many_owned(length).await.map_err(io::Error::other)?;
            let mut json = vec![0; length as usize];
            self.requests.read_exact(&mut json).await?;
            io::Result::Ok((json, room))
        };
        let (json, room) = timeout(PATIENCE, body).await??;
        let _turn = self.allowance.pace.lock().await;
        sleep(PAUSE * (1 + length / 10_000)).await;
        Ok(Some((protocol::decode(&json)?, room)))
    }

    async fn converse(&mut self) -> io::Result<()> {
        let Some((request, _)) = timeout(PATIENCE, self.read()).await?? else { return Ok(()) };
        let (agent, uid) = (&self.agent, self.uid);
        let reply = match request {
            Request::Hello { tag, around } if tag::is_valid(&tag) => {
                return self.serve_prefix(Tag { text: tag, around }).await;
            }
            Request::Status => Reply::Status(Box::new(self.status().await)),
            Request::Ask(question) => {
                let _turn = self.allowance.question.lock().await;
                Reply::Answer(questions::answer(agent, uid, question).await)
            }
            Request::Stacks { job } => {
                let _turn = self.allowance.question.lock().await;
                Reply::Stacks(questions::stacks(agent, uid, &job).await)
            }
            _ => return Err(io::Error::other("a prefix begins with hello and a valid tag")),
        };
        self.replies.send(reply).map_err(|_| io::ErrorKind::BrokenPipe.into())
    }

    async fn serve_prefix(&mut self, tag: Tag) -> io::Result<()> {
        let attach = Prefix::attach(self.agent.clone(), self.uid, self.pid, tag, self.replies.clone());
        let prefix = timeout(PATIENCE, attach).await??;
        // The latest progress stays in memory, and so stays charged to its user.
        let mut _kept = None;
        while let Some((request, room)) = self.read().await? {
            match request {
                Request::Progress(_) => _kept = Some(room),
                // Asking without reading must not pile records up.
                Request::Peek | Request::Finish { .. } => prefix.until_answered().await,
                _ => {}
            }
            prefix.pass_on(request)?;
        }
        Ok(())
    }

    async fn status(&self) -> Status {
        let (agent, counts) = (&self.agent, self.agent.store.counts());
        Status {
            version: env!("CARGO_PKG_VERSION").to_owned(),
            host: agent.site().host.clone(),
            sources: agent.ask_tracker(Tracker::sources).await.unwrap_or_default(),
            endpoint: agent.endpoint().status(),
            clock: agent.clock(),
            spooled_records: counts.waiting,
            refused_records: counts.refused,
            dropped_records: counts.dropped,
            spool_error: counts.error,
        }
    }
}
