//! Runs each script of `slt/` against a server of its own, whose root is a copy of `samples/`.
//!
//! The scripts of `bi/` make their own tables, and must give the same answers on PostgreSQL.
//!
//! NULL is written `NULL`, empty text `(empty)`, and an error by its SQLSTATE.

use std::fs;
use std::path::{Path, PathBuf};

use sqllogictest::{DB, DBOutput, DefaultColumnType, Runner};
use tokio::runtime::Runtime;
use tokio_postgres::{Client, Config, NoTls, SimpleQueryMessage};

use crate::support::{PATIENCE, Server};

const PROJECT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

struct Connection {
    client: Client,
    runtime: Runtime,
}

impl Connection {
    fn open(config: &Config) -> Self {
        let runtime = Runtime::new().unwrap();
        let (client, connection) = runtime.block_on(config.connect(NoTls)).unwrap();
        runtime.spawn(connection);
        Self { client, runtime }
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

pub fn copy_samples(root: &Path) {
    copy(&Path::new(PROJECT).join("samples"), root);
}

/// Those in a folder of `tests/`.
pub fn scripts(folder: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(Path::new(PROJECT).join("tests").join(folder)).unwrap();
    let paths = entries.map(|entry| entry.unwrap().path());
    paths.filter(|path| path.extension() == Some("slt".as_ref())).collect()
}

pub fn address_of(server: &Server) -> Config {
    Config::new().host("127.0.0.1").port(server.port()).user("tester").clone()
}

/// The first failure of the script, if any.
fn failure_of(script: &Path, config: &Config) -> Option<String> {
    failure_on("one-node", script, config)
}

/// `label` is what `skipif` and `onlyif` may name.
pub fn failure_on(label: &str, script: &Path, config: &Config) -> Option<String> {
    let mut runner = Runner::new(|| std::future::ready(Ok(Connection::open(config))));
    runner.add_label(label);
    runner.run_file(script).err().map(|error| error.display(false).to_string())
}

fn run(script: &str) {
    let (server, project) = (Server::start(), Path::new(PROJECT));
    copy_samples(server.root());
    let script = project.join(format!("tests/slt/{script}.slt"));
    if let Some(failure) = failure_of(&script, &address_of(&server)) {
        panic!("{failure}");
    }
}

fn run_bi_scripts(run: impl Fn(&Path) -> Option<String>) {
    let scripts = scripts("bi");
    assert!(!scripts.is_empty());
    let failures: Vec<_> = scripts.iter().filter_map(|script| run(script)).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn bi_on_kiri() {
    run_bi_scripts(|script| {
        let server = Server::start();
        failure_of(script, &address_of(&server))
    });
}

#[test]
#[ignore = "needs PostgreSQL: run ci/test"]
fn bi_on_postgres() {
    let address = std::env::var("KIRI_TEST_POSTGRES").expect("KIRI_TEST_POSTGRES is not set");
    let (config, database): (Config, _) =
        (address.parse().unwrap(), format!("kiri_bi_{}", std::process::id()));
    run_bi_scripts(|script| {
        let mut admin = Connection::open(&config);
        admin.run(&format!("CREATE DATABASE {database}")).unwrap();
        let failure = failure_of(script, config.clone().dbname(&database));
        admin.run(&format!("DROP DATABASE {database} WITH (FORCE)")).unwrap();
        failure
    });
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
    aggregates arrays bytes casts catalog common_tables dates dialect examples functions joins logic nested numbers
    options ordering set_operations subqueries text transactions unsupported windows
}
