//! The HTTP API and the profiles behind it. The pages are tested in a browser, in `tests/web_ui`.

mod archive;
mod manage;
mod profiles;
mod query;
mod safety;
mod secrets;

use std::thread;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use ureq::http::{HeaderMap, Request};

use crate::support::{PATIENCE, Server};

/// A client that sends `headers` with each request.
#[derive(Clone)]
pub struct Http {
    port: u16,
    headers: Vec<(&'static str, String)>,
}

pub struct Reply {
    status: u16,
    headers: HeaderMap,
    pub text: String,
}

impl Reply {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.text).unwrap_or_else(|error| panic!("{error}: {}", self.text))
    }

    fn cookie(&self) -> &str {
        self.headers["set-cookie"].to_str().unwrap().split(';').next().unwrap()
    }
}

fn serving(flags: &[&str]) -> (Server, Http) {
    let server = Server::start_with(flags);
    let http = Http::of(&server);
    (server, http)
}

impl Http {
    pub fn of(server: &Server) -> Self {
        Self { port: server.http_port(), headers: Vec::new() }
    }

    fn with(&self, name: &'static str, value: &str) -> Self {
        let mut client = self.clone();
        client.headers.push((name, value.to_owned()));
        client
    }

    fn send(&self, method: &str, path: &str, kind: &str, body: &str) -> Reply {
        let config = ureq::Agent::config_builder().http_status_as_error(false).proxy(None);
        let agent = ureq::Agent::from(config.timeout_global(Some(4 * PATIENCE)).build());
        let address = format!("http://127.0.0.1:{}{path}", self.port);
        let mut request = Request::builder().method(method).uri(address);
        for (name, value) in &self.headers {
            request = request.header(*name, value);
        }
        let answer = match method {
            "POST" => agent.run(request.header("content-type", kind).body(body).unwrap()),
            _ => agent.run(request.body(()).unwrap()),
        };
        let (head, mut body) = answer.unwrap().into_parts();
        Reply {
            status: head.status.as_u16(),
            headers: head.headers,
            text: body.read_to_string().unwrap(),
        }
    }

    pub fn get(&self, path: &str) -> Reply {
        self.send("GET", path, "", "")
    }

    fn delete(&self, path: &str) -> Reply {
        self.send("DELETE", path, "", "")
    }

    fn post(&self, path: &str, body: &Value) -> Reply {
        self.send("POST", path, "application/json", &body.to_string())
    }

    fn form(&self, path: &str, body: &str) -> Reply {
        self.send("POST", path, "application/x-www-form-urlencoded", body)
    }

    fn submit(&self, sql: &str) -> Reply {
        self.post("/query.json", &json!({ "queryType": "SQL", "query": sql }))
    }

    /// The answer to a query that must complete.
    fn query(&self, sql: &str) -> Value {
        let answer = self.submit(sql).json();
        assert_eq!(answer["queryState"], "COMPLETED", "{sql}\n{answer}");
        answer
    }

    fn rows(&self, sql: &str) -> Value {
        self.query(sql)["rows"].take()
    }

    /// The profile of the query that `answer` or a list's entry is about.
    pub fn profile(&self, answer: &Value) -> Value {
        self.get(&format!("/profiles/{}.json", answer["queryId"].as_str().unwrap())).json()
    }

    fn finished(&self) -> Vec<Value> {
        items(&self.get("/profiles.json?max=10000").json()["finishedQueries"]).to_vec()
    }

    /// Waits until a query runs its plan, and gives its entry.
    fn running(&self) -> Value {
        until("a query runs", || {
            let list = self.get("/profiles/running.json").json();
            items(&list["runningQueries"]).iter().find(|one| one["state"] == "RUNNING").cloned()
        })
    }

    fn cancel(&self, entry: &Value) -> String {
        self.get(&format!("/profiles/cancel/{}", entry["queryId"].as_str().unwrap())).text
    }

    fn in_background(&self, sql: &'static str) -> thread::JoinHandle<Value> {
        let client = self.clone();
        thread::spawn(move || client.submit(sql).json())
    }
}

fn items(list: &Value) -> &[Value] {
    list.as_array().unwrap_or_else(|| panic!("not a list: {list}"))
}

fn until<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(start.elapsed() < PATIENCE, "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(20));
    }
}
