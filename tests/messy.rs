//! Text as spreadsheets and other locales write it reads like the clean file, or says why not.

use std::io::Write;

use encoding_rs::{EUC_JP, SHIFT_JIS, WINDOWS_1252};

use crate::support::files::serving;

const COLUMNS: &str = "id bigint, name text, price numeric(18,2), day date";
const ROWS: [&str; 3] =
    ["1|Ann|1234.50|2025-03-04", "2|Bo|0.75|2025-12-31", "3|Cy|NULL|2025-01-02"];
const CLEAN: &str =
    "id,name,price,day\n1,Ann,1234.50,2025-03-04\n2,Bo,0.75,2025-12-31\n3,Cy,,2025-01-02\n";

fn utf16(text: &str, encode: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(encode).collect()
}

#[tokio::test]
async fn variants_read_like_the_clean_file() {
    let german = "id;name;price;day\r\n1;Ann;1.234,50;04.03.2025\r\n2;Bo;0,75;31.12.2025\r\n3;Cy;;02.01.2025\r\n";
    let dated = |days: [&str; 3]| {
        CLEAN
            .replace("2025-03-04", days[0])
            .replace("2025-12-31", days[1])
            .replace("2025-01-02", days[2])
    };
    let texts = [
        CLEAN.replace(',', "\t"),
        CLEAN.replace(',', "|").replace('\n', "\r"),
        CLEAN.replace("id,name,price,day", "\u{feff} id ,name , price,day"),
        german.to_owned(),
        format!("sep=;\r\n{german}"),
        format!("\u{feff}sep=:\n{}", CLEAN.replace(',', ":")),
        format!("Sales report\n\n{CLEAN}"),
        format!("Sales report,,,\nFirst quarter,,,\n,,,\n{CLEAN},,,\n,,,\n"),
        format!("Umsatz, März\r\n{german}"),
        format!("Exported,2025-03-05\n{CLEAN}"),
        CLEAN.replace("\n2,", "\n\n,,,\n  \n2,"),
        dated(["3/4/2025", "12/31/2025", "1/2/2025"]),
        dated(["2025/3/4", "2025/12/31", "2025年1月2日"]),
        dated(["04-Mar-2025", "31 December 2025", "\"Jan 2, 2025\""]),
    ];
    let tabbed = format!("\u{feff}{}", german.replace(';', "\t"));
    let encoded = [
        utf16(&tabbed, u16::to_le_bytes),
        utf16(&tabbed, u16::to_be_bytes),
        utf16(CLEAN, u16::to_le_bytes),
    ];
    let (server, client) = serving(&[]).await;
    for (number, bytes) in texts.into_iter().map(String::into_bytes).chain(encoded).enumerate() {
        let name = format!("{number}.CSV");
        server.write(&name, &bytes);
        for size in [7, 1 << 20] {
            client.run(&format!("SET store.split_size = {size}")).await;
            let (table, text) = (format!("`{name}`"), String::from_utf8_lossy(&bytes));
            assert_eq!(client.columns(&table).await, COLUMNS, "{text}");
            assert_eq!(client.all(&table).await, ROWS, "{text}");
            assert_eq!(
                client.rows(&format!("SELECT count(*) FROM {table}")).await,
                ["3"],
                "{text}"
            );
        }
    }
    // Each file of a folder has its own way.
    assert_eq!(
        client.rows("SELECT count(*), sum(price), count(DISTINCT day) FROM `*.CSV`").await,
        ["51|20999.25|3"]
    );
}

#[tokio::test]
async fn what_is_ambiguous_stays_and_what_is_left_out_is_said() {
    let (_server, client) = serving(&[
        ("unsure.csv", "day;amount\n03/04/2025;1,000\n05/06/2025;2,500\n"),
        ("mixed/a.csv", "day;n\n31.12.2025;1\n"),
        ("mixed/b.csv", "day;n\nunknown;2\n"),
        ("titled.csv", "Report\nname,city\nAnn,Nara\n,\n"),
        ("blank.csv", "name,,\nAnn,1,2\nBo,3,4\n"),
        ("bare.csv", "sep=;\n1;2\n3;4\n"),
    ])
    .await;
    assert_eq!(client.all("`unsure.csv`").await, ["03/04/2025|1,000", "05/06/2025|2,500"]);
    assert_eq!(client.all("mixed").await, ["31.12.2025|1", "unknown|2"]);
    assert_eq!(client.all("`bare.csv`").await, ["{1,2}", "{3,4}"]);
    assert_eq!(client.rows("SELECT count(*) FROM `blank.csv` WHERE filename <> ''").await, ["3"]);
    client.notices();
    assert_eq!(client.all("`titled.csv`").await, ["Ann|Nara"]);
    let notices = client.notices().join("\n");
    assert!(
        notices.contains("1 line(s) above its header")
            && notices.contains("nothing but delimiters"),
        "{notices}"
    );
    // Drill's reading takes every line.
    assert_eq!(client.rows("SELECT count(columns[0]) FROM `titled.csv`").await, ["4"]);
}

#[tokio::test]
async fn encodings_are_named_or_suggested() {
    // The second bytes of 表 and ポ are a backslash and a pipe, and the rest are only in CP932.
    let line = "表ポ①髙ｱ,神奈川県横須賀市の売上です\r\n";
    let text = format!(
        "名前,住所,番号\r\n{}",
        (0..40_000).map(|n| line.replace('\r', &format!(",{n}\r"))).collect::<String>()
    );
    let (server, client) = serving(&[]).await;
    let mut zipped = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    zipped.write_all(&SHIFT_JIS.encode(&text).0).unwrap();
    server.write("a.csv", SHIFT_JIS.encode(&text).0);
    server.write("a.csv.gz", zipped.finish().unwrap());
    server.write("b.json", EUC_JP.encode("{\"県\": \"奈良\"}").0);
    server.write("c.csv", WINDOWS_1252.encode("name,n\nCafé crème à Genève,1\n").0);
    server.write("d.json", utf16("\u{feff}{\"a\": \"神\"}", u16::to_le_bytes));
    for (name, encoding) in [("a.csv", "Shift_JIS"), ("a.csv.gz", "cp932")] {
        let sql = format!(
            "SELECT 名前, count(*), sum(番号) FROM table(dfs.`{name}`(encoding => '{encoding}')) GROUP BY 1"
        );
        assert_eq!(client.rows(&sql).await, ["表ポ①髙ｱ|40000|799980000"]);
    }
    assert_eq!(
        client.rows("SELECT 県 FROM table(dfs.`b.json`(encoding => 'EUC_JP'))").await,
        ["奈良"]
    );
    assert_eq!(
        client.all("table(dfs.`c.csv`(encoding => 'latin1'))").await,
        ["Café crème à Genève|1"]
    );
    assert_eq!(client.all("`d.json`").await, ["神"]);
    for (name, likely) in [("a.csv", "'Shift_JIS'"), ("c.csv", "'windows-1252'")] {
        let error = client.fails(&format!("SELECT * FROM `{name}`"), "22021", name).await;
        assert!(error.hint().unwrap().contains(likely), "{error:?}");
    }
    client.fails("SELECT * FROM table(dfs.`c.csv`(encoding => 'EUC-JP'))", "22021", "line 2").await;
    client
        .fails("SELECT * FROM table(dfs.`c.csv`(encoding => 'klingon'))", "22023", "klingon")
        .await;
}

#[tokio::test]
async fn bad_rows_can_be_skipped_and_are_counted() {
    let (server, client) = serving(&[]).await;
    let good: String = (0..20).map(|n| format!("{n};x\n")).collect();
    let bad: [&[u8]; 4] =
        [b"surplus;y;z\n", b"7;caf\xe9\n", b"8;\"5\" nails\n", b"9;\"never closed\n"];
    let parts = bad.map(|line| [line, b"100;\"a;b\"\n"].concat());
    server.write(
        "t.csv",
        [b"n;s\n", good.as_bytes(), &parts[..3].concat(), bad[3], good.as_bytes()].concat(),
    );
    client.error("SELECT * FROM `t.csv`").await;
    client.run("SET `store.text.reader.skip_bad_rows` = true").await;
    for size in [5, 64, 1 << 20] {
        client.run(&format!("SET store.split_size = {size}")).await;
        for (sql, answer) in [("count(*)", "43"), ("sum(n)", "680")] {
            assert_eq!(client.rows(&format!("SELECT {sql} FROM `t.csv`")).await, [answer]);
            assert_eq!(
                client.notices(),
                ["skipped 4 invalid record(s) of \"/t.csv\": line 22, line 24, line 26, line 28"]
            );
        }
    }
    client.error("SELECT * FROM table(dfs.`t.csv`(skipBadRows => false))").await;
}
