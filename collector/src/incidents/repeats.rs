//! Groups failures that are alike, so that an array of 10,000 is one entry with a count.

use anyhow::Result;
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use firstfault_diagnosis::escape::clip;
use firstfault_diagnosis::report;
use firstfault_record::{CodeOwner, Frame, Scope};
use ring::digest;

use super::note_change;
use crate::database::Sql;
use crate::listing::Listing;
use crate::store::incidents::{self, Clue, Incident, IncidentKind, IncidentState};
use crate::store::indexable;
use crate::store::search::{self, Filter};

/// Deeper frames differ between calls that reach the same bug.
const FRAMES: usize = 3;

/// What a failure shares with its repeats.
pub struct Likeness {
    /// Equal for failures that are alike. The space keeps it apart from the names of hosts.
    pub subject: String,
    title: String,
}

impl Likeness {
    /// The cause, with the top application frames; or with no stack, the node that failed as a
    /// whole; or else the user and the program.
    pub fn of(listing: &Listing) -> Self {
        let verdict = &listing.verdict;
        let own = verdict.stack.iter().filter(|frame| frame.owner == CodeOwner::Application);
        let frames: Vec<&Frame> = own.take(FRAMES).collect();
        let function = frames.first().map_or(&verdict.origin.function, |top| &top.function);
        let program =
            listing.program.as_ref().or(listing.job.name.as_ref()).or(listing.launch.command.first());
        let mut place =
            function.as_ref().map(|function| format!(" in {}", clip(function, 80))).unwrap_or_default();
        let traits = match (frames.first(), listing.host()) {
            (Some(top), _) => {
                let calls: Vec<_> = frames.iter().map(|frame| call(frame)).collect();
                format!("{calls:?} {:?}", top.line)
            }
            (None, Some(host)) if verdict.scope == Scope::Node => {
                place = format!(" on {host}");
                host
            }
            _ => format!("{:?} {program:?} {function:?}", listing.user()),
        };
        let program = program.filter(|_| verdict.scope != Scope::Node);
        let program =
            program.map(|program| format!("{}: ", clip(base_name(program), 40))).unwrap_or_default();
        let hash = digest::digest(&digest::SHA256, format!("{} {traits}", verdict.cause).as_bytes());
        Self {
            subject: format!("like {}", BASE64_URL_SAFE_NO_PAD.encode(&hash.as_ref()[..18])),
            title: format!("{program}{}{place}", clip(&report::words(&verdict.cause), 40)),
        }
    }
}

/// A frame, less what differs between two users' copies of one program.
fn call(frame: &Frame) -> [Option<&str>; 3] {
    let function = frame.function.as_deref().or(frame.offset.as_deref());
    [frame.module.as_deref().map(base_name), function, frame.file.as_deref().map(base_name)]
}

fn base_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// Counts a failure in the unresolved incident of its likeness, or in a new one.
pub fn join(sql: &mut Sql, listing: &Listing) -> Result<Incident> {
    let Likeness { subject, title } = Likeness::of(listing);
    let known = incidents::latest(sql, IncidentKind::Failures, &subject)?;
    let mut incident =
        known.filter(|known| known.state != IncidentState::Resolved).unwrap_or_else(|| Incident {
            title,
            cause: Some(listing.verdict.cause.clone()),
            owner: listing.verdict.owner.clone(),
            node: listing.host(),
            ..Incident::default()
        });
    incident.node.take_if(|node| Some(&*node) != listing.host().as_ref());
    incident.add(Clue::of(listing), listing.user(), 1);
    incidents::put(sql, &subject, &mut incident)?;
    Ok(incident)
}

/// Takes back one count of the incident `id`, for a record whose verdict has changed.
pub fn leave(sql: &mut Sql, id: i64) -> Result<()> {
    let Some(mut incident) = incidents::find(sql, id)? else { return Ok(()) };
    incident.count = incident.count.saturating_sub(1);
    if incident.count == 0 {
        incidents::remove(sql, id)?;
        return note_change(sql, &Incident { state: IncidentState::Resolved, ..incident });
    }
    let newest = Filter { incident: Some(id), limit: Some(1), ..Filter::failures() };
    incident.evidence = search::list(sql, &newest)?.records.iter().map(Clue::of).collect();
    let mut users = Vec::new();
    for user in incident.users {
        let theirs = search::list(sql, &Filter { user: Some(indexable(&user)), ..newest.clone() })?;
        users.extend(theirs.records.first().map(|_| user));
    }
    incident.users = users;
    incidents::update(sql, &incident)?;
    note_change(sql, &incident)
}

impl Clue {
    pub fn of(listing: &Listing) -> Self {
        let text = clip(&listing.headline(), 400).into_owned();
        Self { at_us: listing.at_us, text, record: Some(listing.id.clone()) }
    }
}
