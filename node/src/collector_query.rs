//! Puts a user's question to the collector.

use std::time::Duration;

use firstfault_record::StacksAnswer;
use reqwest::Method;
use serde::de::DeserializeOwned;

use crate::endpoint::{Endpoint, Failure};
use crate::protocol::EndpointStatus;
use crate::query::{Filter, PAGE, Page, Question, STACKS_TIME, WHOLE_RECORD_TIME};

/// With an `owner` the answer holds that user's records alone, which is what the node token allows.
/// Without one, `endpoint` must have the admin token. An error says why there is no answer.
pub async fn ask(endpoint: &Endpoint, owner: Option<u32>, question: &Question) -> Result<Page, String> {
    match question {
        Question::List { filter, cursor, limit } => {
            let route = format!("records?{}", query_string(filter, cursor.clone(), *limit));
            let page = call(endpoint, Method::GET, &route, owner, Duration::ZERO).await?;
            let mut page: Page = page.ok_or("records go to a server that is no collector")?;
            page.records.retain(|record| filter.has_cluster_of(record));
            Ok(page)
        }
        Question::Whole { id } if !firstfault_record::is_valid_id(id) => Ok(Page::default()),
        Question::Whole { id } => {
            let record =
                call(endpoint, Method::GET, &format!("records/{id}"), owner, WHOLE_RECORD_TIME).await?;
            Ok(Page { records: record.into_iter().collect(), next: None })
        }
    }
}

/// Has a running job's nodes asked where its ranks are. `owner` is as for [`ask`].
pub async fn stacks(
    endpoint: &Endpoint,
    owner: Option<u32>,
    job: &str,
    cluster: Option<&str>,
) -> Result<StacksAnswer, String> {
    let encoded =
        |text: &str| form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>().replace('+', "%20");
    let cluster = cluster.map(|name| format!("&cluster={}", encoded(name))).unwrap_or_default();
    let route = format!("jobs/{}/stacks?wait_ms={}{cluster}", encoded(job), STACKS_TIME.as_millis());
    let answer = call(endpoint, Method::POST, &route, owner, STACKS_TIME).await?;
    answer.ok_or_else(|| "records go to a server that cannot ask nodes".to_owned())
}

/// Tries each of the collector's URLs. `None` if there is no such thing.
async fn call<T: DeserializeOwned>(
    endpoint: &Endpoint,
    method: Method,
    route: &str,
    owner: Option<u32>,
    extra_time: Duration,
) -> Result<Option<T>, String> {
    let mut failures = 0;
    while endpoint.has_untried(failures) {
        match endpoint.call(method.clone(), route, owner, None, extra_time).await {
            Ok(answer) => return Ok(Some(answer)),
            Err(Failure::NotFound) => return Ok(None),
            Err(Failure::Refused(why)) => return Err(why),
            Err(Failure::Later(_)) => failures += 1,
        }
    }
    Err(match endpoint.status() {
        EndpointStatus::Unreachable(why) => why,
        EndpointStatus::TokenRefused => "it refuses the token".to_owned(),
        EndpointStatus::None => "endpoint.url names none".to_owned(),
        _ => "its answer could not be read".to_owned(),
    })
}

fn query_string(filter: &Filter, cursor: Option<String>, limit: usize) -> String {
    let time = |at_us: Option<i64>| Some(jiff::Timestamp::from_microsecond(at_us?).ok()?.to_string());
    let parameters = [
        ("job", filter.job.clone()),
        ("user", filter.user.clone()),
        ("node", filter.node.clone()),
        ("cause", filter.cause.clone()),
        ("since", time(filter.since_us)),
        ("until", time(filter.until_us)),
        ("cursor", cursor),
        ("limit", Some(limit.clamp(1, PAGE).to_string())),
    ];
    let given = parameters.into_iter().filter_map(|(name, value)| Some((name, value?)));
    form_urlencoded::Serializer::new(String::new()).extend_pairs(given).finish()
}
