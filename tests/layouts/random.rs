//! Random data, predicates and changes. A query gives the same rows with layouts on and off, and
//! the same as over a table that never had one.

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use crate::support::Server;

const COLUMNS: [(&str, &str, &[&str]); 5] = [
    ("a", "int", &["-1", "0", "1", "2", "3", "10"]),
    ("f", "float8", &["'NaN'", "'-Infinity'", "'-0'", "0", "0.5", "1.5", "'Infinity'"]),
    ("s", "text", &["''", "'a'", "'A'", "'ab'", "'b'", "'é'"]),
    ("d", "numeric(5,2)", &["-0.01", "0", "1.5", "1.51", "100"]),
    ("t", "date", &["'2023-12-31'", "'2024-01-01'", "'2024-02-29'"]),
];
const OPERATORS: [&str; 7] = ["=", "<>", "<", "<=", ">", ">=", "IS DISTINCT FROM"];

/// A predicate, from which near misses can be made.
#[derive(Clone)]
enum Predicate {
    Test { column: usize, form: usize, values: [usize; 3] },
    Joined(Box<[Predicate; 2]>, &'static str),
    Not(Box<Predicate>),
}

impl Predicate {
    fn random(rng: &mut StdRng, depth: u32) -> Self {
        if depth > 0 && rng.random_bool(0.3) {
            let parts = [Self::random(rng, depth - 1), Self::random(rng, depth - 1)];
            return Self::Joined(Box::new(parts), ["AND", "OR"].choose(rng).unwrap());
        }
        Self::Test {
            column: rng.random_range(0..COLUMNS.len()),
            form: rng.random_range(0..14),
            values: rng.random::<[u8; 3]>().map(usize::from),
        }
    }

    /// Itself, its negation, or itself with one thing changed.
    fn near(&self, rng: &mut StdRng) -> Self {
        let mut near = self.clone();
        match (&mut near, rng.random_range(0..6)) {
            (_, 0) => return Self::Not(Box::new(near)),
            (Self::Test { form, .. }, 1) => *form = rng.random_range(0..14),
            (Self::Test { values, .. }, 2) => values[rng.random_range(0..2)] += 1,
            (Self::Joined(parts, _), 1) => return parts[0].clone(),
            (Self::Joined(parts, _), 2) => **parts = [parts[1].near(rng), parts[0].clone()],
            _ => {}
        }
        near
    }

    fn sql(&self, names: &[String]) -> String {
        let (column, form, values) = match self {
            Self::Joined(parts, op) => {
                return format!("({} {op} {})", parts[0].sql(names), parts[1].sql(names));
            }
            Self::Not(inner) => return format!("NOT ({})", inner.sql(names)),
            Self::Test { column, form, values } => (*column, *form, values),
        };
        let (name, known) = (&names[column], COLUMNS[column].2);
        let [x, y, z] = values.map(|value| known[value % known.len()]);
        match form {
            7 => format!("{name} IN ({x}, {y})"),
            8 => format!("{name} IN ({x}, {y}, {z}, {})", known[0]),
            9 => format!("{name} NOT IN ({x}, {y})"),
            10 => format!("{name} BETWEEN {x} AND {y}"),
            11 => format!("{name} IS NULL"),
            12 => format!("{name} IS NOT NULL"),
            13 => format!("lower({name}::text) LIKE '%{}%'", ["a", "1", "n"][values[0] % 3]),
            _ => format!("{name} {} {x}", OPERATORS[form]),
        }
    }
}

fn random_rows(rng: &mut StdRng, ids: std::ops::Range<u32>, names: &[String]) -> String {
    let mut row =
        |id| {
            let values = COLUMNS.map(|(.., known)| {
                if rng.random_bool(0.15) { "NULL" } else { known.choose(rng).unwrap() }
            });
            format!("({id}, {}, {})", id % 2, values.join(", "))
        };
    format!(
        "(id, p, {}) VALUES {}",
        names.join(", "),
        ids.map(&mut row).collect::<Vec<_>>().join(", ")
    )
}

async fn check(seed: u64) -> usize {
    let server = Server::start();
    let (client, mut rng) = (server.connect().await, StdRng::seed_from_u64(seed));
    let mut names: Vec<_> = COLUMNS.iter().map(|(name, ..)| name.to_string()).collect();
    let columns: Vec<_> =
        COLUMNS.iter().map(|(name, sql_type, _)| format!("{name} {sql_type}")).collect();
    let partitions = if seed.is_multiple_of(2) { "PARTITION BY (p)" } else { "" };
    client.run("SET `layout.block_rows` = 16").await;
    client
        .run(&format!("CREATE TABLE t (id int, p int, {}) {partitions}", columns.join(", ")))
        .await;
    client
        .run(&format!("CREATE TABLE plain (id int, p int, {}) SORTKEY NONE", columns.join(", ")))
        .await;
    let both = async |sql: String| {
        for table in ["t", "plain"] {
            client.run(&sql.replace('@', table)).await;
        }
    };
    both(format!("INSERT INTO @ {}", random_rows(&mut rng, 0..150, &names))).await;
    let (mut stored, mut served) = (Vec::new(), 0);
    for step in 0..14 {
        let column = rng.random_range(0..COLUMNS.len());
        match if step % 7 < 2 { step % 7 } else { rng.random_range(1..9) } {
            0 => loop {
                stored = (0..6).map(|_| Predicate::random(&mut rng, 2)).collect();
                let list: Vec<_> = stored.iter().map(|predicate| predicate.sql(&names)).collect();
                match client.simple_query(&format!("ALTER TABLE t ALTER SORTKEY PREDICATES ({})", list.join(", "))).await {
                    Ok(_) => break,
                    // It is never true, or always.
                    Err(error) => assert_eq!(error.code().unwrap().code(), "42P17", "{list:?}"),
                }
            },
            1 => client.run("SET `layout.last_stage` = 'bits'; OPTIMIZE TABLE t").await,
            2 => client.run("VACUUM SORT t").await,
            3 | 4 => both(format!("INSERT INTO @ {}", random_rows(&mut rng, step * 1000..step * 1000 + 40, &names))).await,
            5 => both(format!("DELETE FROM @ WHERE id % 3 = 0 AND {}", stored[0].near(&mut rng).sql(&names))).await,
            6 => {
                let renamed = format!("{}{step}", COLUMNS[column].0);
                both(format!("ALTER TABLE @ RENAME {} TO {renamed}", names[column])).await;
                names[column] = renamed;
            }
            7 => {
                let ((_, sql_type, known), name) = (COLUMNS[column], &names[column]);
                both(format!("ALTER TABLE @ DROP {name}, ADD {name} {sql_type} DEFAULT {}", known.choose(&mut rng).unwrap())).await;
            }
            _ => client.run("ALTER TABLE t ALTER SORTKEY AUTO; SET `layout.last_stage` = 'sort'; OPTIMIZE TABLE t").await,
        }
        for _ in 0..10 {
            let mut near = || stored.choose(&mut rng).unwrap().clone().near(&mut rng).sql(&names);
            let (first, second) = (near(), near());
            let filter = match rng.random_range(0..4) {
                0 => format!("{first} AND {second}"),
                1 => format!("{first} OR {second}"),
                _ => first,
            };
            let outputs = ["id", "count(*)", &format!("id, {}", names[column])]
                .choose(&mut rng)
                .unwrap()
                .to_string();
            let query = |table| format!("SELECT {outputs} FROM {table} WHERE {filter}");
            assert_eq!(
                client.either_way(&query("t")).await,
                client.sorted(&query("plain")).await,
                "seed {seed}: {filter}"
            );
            served += usize::from(
                client.rows(&format!("EXPLAIN {}", query("t"))).await.concat().contains("layout="),
            );
        }
    }
    served
}

/// `KIRI_TEST_SEEDS=200` tries more.
#[tokio::test]
async fn layouts_never_change_an_answer() {
    let seeds = std::env::var("KIRI_TEST_SEEDS").map_or(4, |seeds| seeds.parse().unwrap());
    let mut served = 0;
    for seed in 0..seeds {
        served += check(seed).await;
    }
    assert!(served as u64 > 25 * seeds, "only {served} queries used a layout");
}
