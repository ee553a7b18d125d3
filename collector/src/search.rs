//! The parameters of a search for records, which the API and the pages share.

use firstfault_config::period;
use jiff::Zoned;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::http::Refusal;
use crate::listing::RecordKind;
use crate::store::Cursor;
use crate::store::search::Filter;

const MAX_TEXT_BYTES: usize = 1000;

/// The filters of a list. An empty one, as a form sends, is left out.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Search {
    /// `failure` (the default), `warning`, `healthy` or `all`.
    pub kind: String,
    /// A job, an array or a task as its scheduler prints it (`4182`, `4182.0`, `4100_7`, `7300.pbs01`), or a record's id.
    pub job: String,
    pub cause: String,
    pub user: String,
    /// The node of the first fault.
    pub node: String,
    pub cluster: String,
    pub account: String,
    /// The partition or queue.
    pub partition: String,
    pub program: String,
    /// An incident's id.
    pub incident: String,
    /// Part of the summary, job name, command, function, file or evidence, in any case.
    pub text: String,
    /// An RFC 3339 time, a date, a month, `now`, `today`, `yesterday`, or an age such as `24h`.
    pub since: String,
    /// Written like `since`. A day or a month is included.
    pub until: String,
    /// The `next` of the page before.
    pub cursor: Option<Cursor>,
    /// Records on a page: 50 unless told, and at most 500.
    pub limit: Option<u32>,
}

impl Search {
    pub fn filter(&self) -> Result<Filter, Refusal> {
        let given = |value: &str| Some(value.trim().to_owned()).filter(|value| !value.is_empty());
        let kind = match self.kind.as_str() {
            "" | "failure" => Some(RecordKind::Failure),
            "warning" => Some(RecordKind::Warning),
            "healthy" => Some(RecordKind::Healthy),
            "all" => None,
            _ => return Err(Refusal::bad("kind: use failure, warning, healthy or all")),
        };
        if self.text.len() > MAX_TEXT_BYTES {
            return Err(Refusal::bad(format!("text: it is longer than {MAX_TEXT_BYTES} bytes")));
        }
        let incident = given(&self.incident).map(|id| id.parse()).transpose();
        let (since_us, until_us) =
            period::between(&self.since, &self.until, &Zoned::now()).map_err(Refusal::bad)?;
        Ok(Filter {
            kind,
            job: given(&self.job),
            cause: given(&self.cause),
            user: given(&self.user),
            uid: None,
            node: given(&self.node),
            cluster: given(&self.cluster),
            account: given(&self.account),
            partition: given(&self.partition),
            program: given(&self.program),
            incident: incident.map_err(|_| Refusal::bad("incident: give its number"))?,
            text: given(&self.text),
            since_us,
            until_us,
            cursor: self.cursor,
            limit: self.limit,
        })
    }
}
