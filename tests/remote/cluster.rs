//! Several nodes on one store.

use super::{Store, wide_csv};
use crate::cluster::Nodes;

on_both!(every_node_reads_and_writes);

async fn every_node_reads_and_writes(store: Store) {
    store.put("wide.csv", wide_csv(15_000)).await;
    let (_nodes, client) = Nodes::start_with(&["--config", &store.config_file()]).await;
    client.run("USE far; SET `store.split_size` = '16KB'").await;
    let create = "CREATE TABLE t AS SELECT * FROM `wide.csv`";
    client.spread_plan(create).await;
    client.run(create).await;
    client.run("DELETE FROM t WHERE n > 10000").await;
    let query = "SELECT count(*), sum(n) FROM t";
    assert_eq!(client.rows(query).await, ["10000|50005000"]);
    let files = store.files("t").await;
    let old_and_new = files.iter().filter(|name| name.ends_with(".parquet"));
    assert!(old_and_new.count() >= 3, "{files:?}");
}
