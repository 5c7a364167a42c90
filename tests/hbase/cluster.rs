//! Regions dealt to the nodes of a cluster.

use super::{CLUSTER, either_way, java, published};
use crate::cluster::Nodes;

#[tokio::test]
#[ignore = "needs HBase: run ci/test"]
async fn regions_are_read_on_several_nodes() {
    let _shared = CLUSTER.read().await;
    let puts: String =
        ('a'..='z').map(|key| format!("put spread {key} cf:c {}\n", key as u8 % 3)).collect();
    java(&format!("create spread cf d h l p t\n{puts}")).await;
    let (nodes, client) = Nodes::start_with(&["--hbase", &published("zookeeper")]).await;
    nodes[0].write("keys.json", r#"{"k": "b"} {"k": "n"} {"k": "y"}"#);
    let key = "CONVERT_FROM(row_key, 'UTF8')";
    for (query, expected) in [
        ("SELECT count(*), count(DISTINCT cf.c) FROM hbase.spread".to_owned(), "26|3"),
        (
            format!(
                "SELECT string_agg({key}, '' ORDER BY row_key) FROM hbase.spread WHERE cf.c = '0'"
            ),
            "cfilorux",
        ),
        (format!("SELECT count(*) FROM hbase.spread JOIN keys.json ON {key} = k"), "3"),
    ] {
        client.spread_plan(&query).await;
        assert_eq!(either_way(&client, &query).await, [expected]);
    }
    let sifted = format!("SELECT {key} FROM hbase.spread WHERE cf.c = '0'");
    client.spread_plan(&sifted).await;
    assert_eq!(client.rows(&sifted).await.concat(), "cfilorux", "in the order of the keys");
    assert_eq!(client.notices(), [""; 0]);
}
