//! The 22 TPC-H queries at scale 0.01.
//!
//! `tpch_answers.txt` holds what DuckDB answers on the same data, a `# qNN` line before each.

use std::fmt::Display;

use tpchgen::distribution::Distributions;
use tpchgen::generators as g;
use tpchgen::text::TextPool;

use super::{execute_plan, explain_as};
use crate::support::{Client, Server};

const SCALE: f64 = 0.01;

fn file(header: &str, rows: impl IntoIterator<Item = impl Display>) -> String {
    let (prefix, names) = header.split_once(' ').unwrap();
    let header: Vec<_> = names.split(' ').map(|name| format!("{prefix}_{name}")).collect();
    rows.into_iter().fold(header.join("|") + "\n", |text, row| text + &format!("{row}\n"))
}

fn tables() -> [(&'static str, String); 8] {
    // The standard pool of comment text is 300 MB, and slow to make in a debug build.
    let words = Distributions::static_default();
    let pool = TextPool::new(1 << 20, words);
    macro_rules! rows {
        ($generator:ident) => {
            g::$generator::new_with_distributions_and_text_pool(SCALE, 1, 1, words, &pool).iter()
        };
    }
    [
        (
            "region",
            file(
                "r regionkey name comment",
                g::RegionGenerator::new_with_distributions_and_text_pool(words, &pool).iter(),
            ),
        ),
        (
            "nation",
            file(
                "n nationkey name regionkey comment",
                g::NationGenerator::new_with_distributions_and_text_pool(words, &pool).iter(),
            ),
        ),
        (
            "supplier",
            file(
                "s suppkey name address nationkey phone acctbal comment",
                rows!(SupplierGenerator),
            ),
        ),
        (
            "customer",
            file(
                "c custkey name address nationkey phone acctbal mktsegment comment",
                rows!(CustomerGenerator),
            ),
        ),
        (
            "part",
            file(
                "p partkey name mfgr brand type size container retailprice comment",
                rows!(PartGenerator),
            ),
        ),
        (
            "partsupp",
            file(
                "ps partkey suppkey availqty supplycost comment",
                g::PartSuppGenerator::new_with_text_pool(SCALE, 1, 1, &pool).iter(),
            ),
        ),
        (
            "orders",
            file(
                "o orderkey custkey orderstatus totalprice orderdate orderpriority clerk shippriority comment",
                rows!(OrderGenerator),
            ),
        ),
        (
            "lineitem",
            file(
                "l orderkey partkey suppkey linenumber quantity extendedprice discount tax returnflag linestatus \
                 shipdate commitdate receiptdate shipinstruct shipmode comment",
                rows!(LineItemGenerator),
            ),
        ),
    ]
}

/// DuckDB gives quotients as doubles.
fn agree(ours: &str, theirs: &str) -> bool {
    let close = |(a, b): (&str, &str)| {
        a == b
            || a.parse::<f64>()
                .is_ok_and(|a| b.parse::<f64>().is_ok_and(|b| (a - b).abs() <= 1e-12 * a.abs()))
    };
    ours.split('|').count() == theirs.split('|').count()
        && ours.split('|').zip(theirs.split('|')).all(close)
}

pub async fn load(server: &Server, client: &Client) {
    for (name, text) in tables() {
        server.write(format!("{name}.tbl"), text);
        client.run(&format!("CREATE TABLE {name} AS SELECT * FROM {name}.tbl")).await;
    }
}

/// Each with the rows of its answer.
pub fn queries() -> Vec<(String, Vec<&'static str>)> {
    let query = |answer: &'static str| {
        let (number, rows) = answer.split_once('\n').unwrap();
        let path = format!("{}/../bench/tpch/q{number}.sql", env!("CARGO_MANIFEST_DIR"));
        (std::fs::read_to_string(path).unwrap(), rows.lines().collect())
    };
    let all: Vec<_> = include_str!("tpch_answers.txt").split("# q").skip(1).map(query).collect();
    assert_eq!(all.len(), 22);
    all
}

pub fn check(rows: &[String], answer: &[&str], query: &str) {
    assert_eq!(rows.len(), answer.len(), "{query}");
    for (ours, theirs) in rows.iter().zip(answer) {
        assert!(agree(ours, theirs), "{query}\n{ours} is not {theirs}");
    }
}

#[tokio::test]
async fn all_queries_give_the_right_answers_as_sql_and_as_plans() {
    let server = Server::start();
    let client = server.connect().await;
    load(&server, &client).await;
    client.run("SET slice_target = 1000; SET planner.width.max_per_node = 2").await;
    for (query, answer) in queries() {
        for statement in [&execute_plan(&explain_as(&client, "", &query).await.1), &query] {
            check(&client.rows(statement).await, &answer, &query);
        }
    }
}
