//! `/cluster.json`.

use axum::extract::State;
use axum::{Extension, Json};
use serde::Serialize;
use serde_json::{Value, json};

use super::listen::Peer;
use super::login::Caller;
use super::{Answer, Shared};
use crate::machine;
use crate::node::{Status, VERSION};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Drillbit {
    address: &'static str,
    /// Drill gives ports as text.
    http_port: Option<String>,
    user_port: Option<String>,
    version: &'static str,
    current: bool,
    version_match: bool,
    state: &'static str,
    running_queries: usize,
    #[serde(flatten)]
    status: Status,
}

pub(super) async fn nodes(
    State(site): Shared,
    Extension(caller): Extension<Caller>,
    Extension(peer): Extension<Peer>,
) -> Answer<Json<Value>> {
    let ports = site.engine.node.ports();
    let this = Drillbit {
        address: machine::host_name(),
        http_port: ports.map(|ports| ports.http.to_string()),
        user_port: ports.map(|ports| ports.sql.to_string()),
        version: VERSION,
        current: true,
        version_match: true,
        state: "ONLINE",
        running_queries: site.engine.profiles.running_count(),
        status: site.blocking(|site| Ok(site.engine.node.status())).await?,
    };
    Ok(Json(json!({
        "drillbits": [this],
        "currentVersion": VERSION,
        "mismatchedVersions": [],
        "authEnabled": !caller.is_trusted,
        "userEncryptionEnabled": peer.is_encrypted,
        "bitEncryptionEnabled": false,
    })))
}
