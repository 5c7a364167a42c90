//! A plugin's keys go in, and never come out.

use std::fs;
use std::os::unix::fs::MetadataExt;

use serde_json::{Value, json};

use super::serving;
use crate::support::kiri;

/// Nothing connects to it, since no workspace may be written and no query is run.
fn plugin(connection: &str, config: Value) -> Value {
    json!({ "name": "lake", "config": { "type": "file", "connection": connection, "config": config } })
}

#[test]
fn secrets_are_masked_and_survive_an_edit() {
    let (server, http) = serving(&[]);
    let config = json!({
        "fs.s3a.endpoint": "http://127.0.0.1:1",
        "fs.s3a.access.key": "hush-1",
        "fs.s3a.secret.key": "hush-2",
        "fs.s3a.session.token": "hush-3",
    });
    assert_eq!(http.post("/storage/lake.json", &plugin("s3a://b", config)).status, 200);
    assert!(!http.get("/storage.json").text.contains("hush"));
    let mut shown = http.get("/storage/lake.json").json();
    assert_eq!(shown["config"]["config"]["fs.s3a.secret.key"], "********");

    shown["config"]["config"]["fs.s3a.access.key"] = "hush-4".into();
    assert_eq!(http.post("/storage/lake.json", &shown).status, 200);
    assert_eq!(http.post("/storage/lake/enable/false", &json!({})).status, 200);
    let path = server.root().join(".kiri/storage.json");
    let kept = fs::read_to_string(&path).unwrap();
    assert!(["hush-2", "hush-3", "hush-4"].iter().all(|secret| kept.contains(secret)), "{kept}");
    assert_eq!(path.metadata().unwrap().mode() & 0o777, 0o600);

    shown["name"] = "copy".into();
    assert!(http.post("/storage/copy.json", &shown).text.contains("is masked"));
}

#[test]
fn bad_settings_are_refused_without_being_repeated() {
    let (server, http) = serving(&[]);
    for (connection, config, words) in [
        ("s3a://key:hush@b", json!({}), "cannot hold credentials"),
        (
            "s3://b",
            json!({ "fs.s3a.endpoint": "http://key:hush@127.0.0.1:1" }),
            "without credentials",
        ),
        ("s3://b", json!({ "fs.s3a.secret.key": "hush" }), "must both be set"),
        ("s3://b", json!({ "fs.s3a.secretkey": "hush" }), "not supported"),
        ("s3://b", json!({ "kiri.lease": "soon" }), "must be a time"),
        ("s3://", json!({}), "not the name of a bucket"),
        ("hdfs://127.0.0.1:1", json!({ "fs.s3a.secret.key": "hush" }), "not supported"),
        ("hdfs://127.0.0.1:port", json!({}), "not the address of a NameNode"),
        ("file:///", json!({ "kiri.lease": "5s" }), "not supported"),
        ("gs://b", json!({}), "not supported"),
    ] {
        let reply = http.post("/storage/lake.json", &plugin(connection, config));
        assert!(reply.status >= 400 && reply.text.contains(words), "{}", reply.text);
        assert!(!reply.text.contains("hush"), "{}", reply.text);
    }

    server.write("bad.toml", "[storage.lake.config]\n'fs.s3a.secret.key' = hush/1\n");
    let output = kiri(server.root()).args(["sql", "--config", "bad.toml", "SELECT 1"]).output();
    let said = String::from_utf8(output.unwrap().stderr).unwrap();
    assert!(said.contains("Line 2") && !said.contains("hush"), "{said}");
}
