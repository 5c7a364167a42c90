//! `/profiles.json`, `/profiles/{id}.json` and cancelling.

use axum::extract::rejection::QueryRejection;
use axum::extract::{Path, Query, State};
use axum::http::{HeaderMap, Uri};
use axum::response::IntoResponse;
use axum::{Extension, Json};
use chrono::DateTime;
use kiri_common::{Error, SqlState};
use serde::Deserialize;
use serde_json::{Value, json};

use super::listen::Peer;
use super::login::{self, Caller};
use super::{Answer, Failure, Shared, guard, pages};
use crate::profile::Summary;

const DEFAULT_LISTED: usize = 100;
/// How much of a statement's text a list shows, as in Drill.
const LISTED_CHARACTERS: usize = 150;
const LISTED_LINES: usize = 8;

#[derive(Deserialize)]
pub(super) struct Filter {
    max: Option<usize>,
    #[serde(default)]
    search: String,
}

/// Whether each of `words`, which are in lower case, occurs somewhere in the profile's summary.
fn matches(one: &Summary, words: &str) -> bool {
    let error = one.error.as_deref().unwrap_or_default();
    let text =
        || format!("{} {} {} {} {error}", one.query, one.user, one.state.name(), one.query_id);
    words.is_empty() || {
        let text = text().to_lowercase();
        words.split_whitespace().all(|word| text.contains(word))
    }
}

fn entry(one: &Summary, base: &str) -> Value {
    let lines = one.query.split_inclusive('\n').take(LISTED_LINES);
    let start = DateTime::from_timestamp_millis(one.start).unwrap_or_default();
    let mut entry = json!({
        "queryId": one.query_id,
        "startTime": one.start,
        "endTime": one.end,
        "time": start.format("%m/%d/%Y %H:%M:%S").to_string(),
        "duration": format!("{:.3} sec", one.total_nanos as f64 / 1e9),
        "link": format!("{base}/profiles/{}.json", one.query_id),
        "foreman": one.foreman.address,
        "query": lines.flat_map(str::chars).take(LISTED_CHARACTERS).collect::<String>(),
        "state": one.state.name(),
        "user": one.user,
        "totalCost": one.total_cost,
        "totalNanos": one.total_nanos,
        "rows": one.rows,
        "progress": one.progress,
        "error": one.error,
    });
    entry.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
    entry
}

pub(super) async fn list(
    State(site): Shared,
    Extension(caller): Extension<Caller>,
    Extension(peer): Extension<Peer>,
    filter: Result<Query<Filter>, QueryRejection>,
    uri: Uri,
    headers: HeaderMap,
) -> Answer<Json<Value>> {
    let Query(Filter { max, search }) = filter.map_err(Failure::malformed)?;
    let scheme = if peer.is_encrypted { "https" } else { "http" };
    let base = format!("{scheme}://{}", guard::header(&headers, "host").unwrap_or_default());
    let answer = site.blocking(move |site| {
        let (listing, words) =
            (site.engine.profiles.list(&caller.viewer())?, search.to_lowercase());
        let running = Value::from_iter(listing.running.iter().map(|one| entry(one, &base)));
        let finished = listing.finished.iter().filter(|one| matches(one, &words));
        let finished = finished.take(max.unwrap_or(DEFAULT_LISTED)).map(|one| entry(one, &base));
        let finished = Value::from_iter(finished);
        Ok(match uri.path() {
            "/profiles/running.json" => json!({ "runningQueries": running, "errors": [] }),
            "/profiles/completed.json" => json!({ "finishedQueries": finished, "errors": [] }),
            _ => json!({ "runningQueries": running, "finishedQueries": finished, "errors": [] }),
        })
    });
    Ok(Json(answer.await?))
}

/// The page, or with `.json` the profile itself.
pub(super) async fn one(
    State(site): Shared,
    Extension(peer): Extension<Peer>,
    Path(name): Path<String>,
    headers: HeaderMap,
) -> Answer {
    let Some(id) = name.strip_suffix(".json") else {
        return Ok(pages::shell().await.into_response());
    };
    let viewer = match login::identify(&site, peer, &headers).await {
        Ok(caller) => caller.viewer(),
        Err(error) => return Ok(login::challenge(error, &headers)),
    };
    let found = match id.parse() {
        Ok(id) => site.blocking(move |site| site.engine.profiles.find(id, &viewer)).await?,
        Err(_) => None,
    };
    let json = found.ok_or_else(|| {
        Error::new(SqlState::UNDEFINED_OBJECT, format!("there is no profile \"{id}\""))
            .hint("Only the latest are kept, and only admins see those of other users.")
    })?;
    Ok(([("content-type", "application/json")], json).into_response())
}

pub(super) async fn cancel(
    State(site): Shared,
    Extension(caller): Extension<Caller>,
    Path(id): Path<String>,
) -> String {
    match id.parse().is_ok_and(|id| site.engine.profiles.cancel(id, &caller.viewer())) {
        true => format!("Cancelled query {id}.\n"),
        false => format!("Query {id} is not running here, or is not yours to cancel.\n"),
    }
}
