//! Sort keys, layouts by predicates, the telemetry and the advisor.

mod advisor;
mod foreign;
mod keys;
mod matching;
mod random;

use crate::support::Client;

/// Rows in which no column follows another, for a FROM clause.
fn events(rows: u32) -> String {
    format!(
        "(SELECT n AS id, (n * 7919 % 100003)::int AS x, (n * 31 % 47)::int AS a, \
         CASE WHEN n % 53 = 0 THEN 'Western United States' ELSE 'Region ' || n % 11 END AS region, \
         nullif(n % 59, 0) AS code FROM generate_series(1, {rows}) g(n)) e"
    )
}

impl Client {
    /// The line of the scan in the plan of `sql`, after a run.
    async fn scan_line(&self, sql: &str) -> String {
        let plan = self.rows(&format!("EXPLAIN ANALYZE {sql}")).await.join("\n");
        plan.lines().find(|line| line.contains("Scan(")).unwrap_or_default().to_owned()
    }

    /// A counter of the scan of `sql`.
    async fn counter(&self, sql: &str, name: &str) -> u64 {
        let line = self.scan_line(sql).await;
        let digits =
            |rest: &str| rest.split(|c: char| !c.is_ascii_digit()).next().unwrap().parse().unwrap();
        line.split_once(&format!(" {name}=")).map_or(0, |(_, rest)| digits(rest))
    }

    /// The sorted rows of `sql`, which must be the same without layouts.
    async fn either_way(&self, sql: &str) -> Vec<String> {
        let with = self.sorted(sql).await;
        self.run("SET `layout.enabled` = false").await;
        let without = self.sorted(sql).await;
        self.run("RESET `layout.enabled`").await;
        assert_eq!(with, without, "{sql}");
        with
    }
}
