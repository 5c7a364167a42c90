//! Runs each script of `slt/` against a server of its own, whose root is a copy of `samples/`.
//!
//! NULL is written `NULL`, empty text `(empty)`, and an error by its SQLSTATE.

use std::fs;
use std::path::Path;

use sqllogictest::{DB, DBOutput, DefaultColumnType, Runner};
use tokio::runtime::Runtime;
use tokio_postgres::SimpleQueryMessage;

use crate::support::{Client, PATIENCE, Server};

const PROJECT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

struct Connection {
    client: Client,
    runtime: Runtime,
}

impl Connection {
    fn open(server: &Server) -> Self {
        let runtime = Runtime::new().unwrap();
        Self { client: runtime.block_on(server.connect()), runtime }
    }
}

impl DB for Connection {
    type Error = tokio_postgres::Error;
    type ColumnType = DefaultColumnType;

    fn run(&mut self, sql: &str) -> Result<DBOutput<DefaultColumnType>, Self::Error> {
        let answer = async { tokio::time::timeout(PATIENCE, self.client.simple_query(sql)).await };
        let (mut types, mut rows, mut count) = (None, Vec::new(), 0);
        for message in self.runtime.block_on(answer).expect(sql)? {
            match message {
                SimpleQueryMessage::RowDescription(columns) => {
                    types = Some(vec![DefaultColumnType::Text; columns.len()]);
                }
                SimpleQueryMessage::Row(row) => {
                    rows.push((0..row.len()).map(|column| shown(row.get(column))).collect());
                }
                SimpleQueryMessage::CommandComplete(affected) => count = affected,
                _ => {}
            }
        }
        Ok(types.map_or(DBOutput::StatementComplete(count), |types| DBOutput::Rows { types, rows }))
    }

    fn error_sql_state(error: &Self::Error) -> Option<String> {
        error.code().map(|state| state.code().to_owned())
    }
}

fn shown(value: Option<&str>) -> String {
    match value {
        None => "NULL".to_owned(),
        Some("") => "(empty)".to_owned(),
        Some(text) => text.replace('\n', "\\n"),
    }
}

fn copy(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        let target = to.join(entry.file_name());
        if entry.path().is_dir() {
            copy(&entry.path(), &target);
        } else {
            fs::copy(entry.path(), target).unwrap();
        }
    }
}

fn run(script: &str) {
    let (server, project) = (Server::start(), Path::new(PROJECT));
    copy(&project.join("samples"), server.root());
    let mut runner = Runner::new(|| std::future::ready(Ok(Connection::open(&server))));
    if let Err(error) = runner.run_file(project.join(format!("tests/slt/{script}.slt"))) {
        panic!("{}", error.display(false));
    }
}

macro_rules! scripts {
    ($($script:ident)*) => {
        $(#[test] fn $script() { run(stringify!($script)) })*

        #[test]
        fn every_script_is_run() {
            for entry in fs::read_dir(Path::new(PROJECT).join("tests/slt")).unwrap() {
                let name = entry.unwrap().file_name().into_string().unwrap();
                let Some(script) = name.strip_suffix(".slt") else { continue };
                assert!([$(stringify!($script)),*].contains(&script), "{name} is not listed");
            }
        }
    };
}

scripts! {
    aggregates arrays casts catalog common_tables dates dialect examples joins logic nested numbers
    options ordering set_operations subqueries text transactions unsupported windows
}
