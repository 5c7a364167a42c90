//! The system's options. They are changed by `ALTER SYSTEM`, whose checks and profile apply.

use axum::extract::rejection::FormRejection;
use axum::extract::{Path, State};
use axum::{Extension, Form, Json};
use kiri_common::options::{self, Definition, Kind};
use kiri_common::{Options, Result};
use serde::Deserialize;
use serde_json::{Value, json};

use super::login::Caller;
use super::query::quoted;
use super::{Answer, Failure, Shared, Site};

fn entry(option: &Definition, value: &options::Value, is_set: bool) -> Value {
    let (kind, typed) = match value {
        options::Value::Bool(flag) => ("BOOLEAN", json!(flag)),
        options::Value::Integer(number) => ("LONG", json!(number)),
        options::Value::Float(number) => ("DOUBLE", json!(number)),
        options::Value::Text(text) => ("STRING", json!(text)),
    };
    let mut entry = json!({
        "name": option.name,
        "value": typed,
        "defaultValue": option.default,
        "accessibleScopes": option.scope.drill_name(),
        "kind": kind,
        "optionScope": if is_set { "SYSTEM" } else { "BOOT" },
        "text": if option.is_default(value) { option.default.to_owned() } else { option.show(value) },
        "description": option.help,
    });
    match option.kind {
        Kind::Bool => entry["choices"] = json!(["true", "false"]),
        Kind::Choice(_) => entry["choices"] = json!(option.kind.choices()),
        _ => {}
    }
    entry
}

pub(super) async fn list(State(site): Shared) -> Answer<Json<Value>> {
    let system = site.engine.system_options()?;
    let options = Options::default().with(&system);
    let mut all = options.by_name();
    // Kiri's own come before PostgreSQL's, which have no dot.
    all.sort_by_key(|(option, _)| !option.name.contains('.'));
    let entries = all.iter().map(|(one, value)| entry(one, value, system.contains_key(one.name)));
    Ok(Json(entries.collect()))
}

async fn alter(site: &Site, caller: &Caller, sql: &str) -> Result<Json<Value>> {
    let mut session = caller.session(site)?;
    for statement in session.parse(sql).await? {
        let watch = session.watch();
        watch.run(session.execute(&statement, Vec::new(), watch.activity())).await?;
        session.finish(watch.activity()).await?;
    }
    Ok(Json(json!({ "result": "Success" })))
}

#[derive(Deserialize)]
pub(super) struct Setting {
    value: String,
}

pub(super) async fn set(
    State(site): Shared,
    Extension(caller): Extension<Caller>,
    Path(name): Path<String>,
    form: Result<Form<Setting>, FormRejection>,
) -> Answer<Json<Value>> {
    let (name, value) =
        (options::find(&name)?.name, quoted(&form.map_err(Failure::malformed)?.value));
    Ok(alter(&site, &caller, &format!("ALTER SYSTEM SET `{name}` = {value}")).await?)
}

pub(super) async fn reset(
    State(site): Shared,
    Extension(caller): Extension<Caller>,
    Path(name): Path<String>,
) -> Answer<Json<Value>> {
    Ok(alter(&site, &caller, &format!("ALTER SYSTEM RESET `{}`", options::find(&name)?.name))
        .await?)
}
