//! How finished profiles are kept.

use std::fs;
use std::io::Write;

use serde_json::json;

use super::{Http, serving, until};
use crate::support::files::names_in;
use crate::support::{ENDLESS_WORK, kiri};

fn queries(http: &Http) -> Vec<String> {
    http.finished().iter().map(|entry| entry["query"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn profiles_outlast_the_process_and_are_shared() {
    let (mut server, http) = serving(&[]);
    let answer = http.query("SELECT 'before'");
    let profile = http.profile(&answer);
    assert!(
        kiri(server.root()).args(["sql", "SELECT 'beside'"]).output().unwrap().status.success()
    );
    let client = http.in_background(ENDLESS_WORK);
    let stopped = http.running();
    server.restart();
    _ = client.join();

    let http = Http::of(&server);
    assert_eq!(queries(&http)[1..], ["SELECT 'beside'", "SELECT 'before'"]);
    assert_eq!(http.profile(&answer), profile);
    assert_eq!(http.profile(&stopped)["state"], 3);
}

#[test]
fn profiles_are_written_unasked_and_damage_loses_only_itself() {
    let (mut server, http) = serving(&[]);
    http.query("SELECT 'first'");
    let path = server.root().join(".kiri/profiles/000000000000.jsonl");
    let line = until("it is written", || {
        fs::read_to_string(&path).ok().filter(|text| text.ends_with('\n'))
    });
    server.kill();
    let newer = line.replace("\"version\":1,", "\"version\":2,");
    write!(fs::File::options().append(true).open(&path).unwrap(), "{newer}{}", &line[..40])
        .unwrap();
    server.restart();

    let http = Http::of(&server);
    http.query("SELECT 'second'");
    assert_eq!(queries(&http), ["SELECT 'second'", "SELECT 'first'"]);
}

#[test]
fn only_the_latest_are_kept() {
    let (server, http) = serving(&[]);
    let oldest = http.query("ALTER SYSTEM SET `exec.query_profile.capacity` = 120");
    for round in 0..5 {
        http.query(&(0..90).map(|n| format!("SELECT {};", round * 90 + n)).collect::<String>());
        http.finished();
    }
    assert_eq!(queries(&http), (330..450).rev().map(|n| format!("SELECT {n}")).collect::<Vec<_>>());
    assert_eq!(names_in(server.root().join(".kiri/profiles")).len(), 2);
    assert_eq!(http.profile(&oldest)["sqlState"], "42704");
}

#[test]
fn a_server_that_may_not_or_cannot_write_keeps_them_in_memory() {
    let (server, http) = serving(&["--read-only"]);
    assert_eq!(http.profile(&http.query("SELECT 1"))["rows"], json!(1));
    assert!(!server.root().join(".kiri").exists());

    let (server, http) = serving(&[]);
    server.write(".kiri/profiles", "a file in the folder's place");
    assert_eq!(http.profile(&http.query("SELECT 1"))["rows"], json!(1));
}
