//! The splitter and the SIMD reader together, against a plain byte-by-byte parser.

use kiri_common::Activity;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::Splits;
use crate::files::FileReader;
use crate::format::Dialect;
use crate::{Storage, Workspace};

/// `None` where the reader must fail.
fn reference(text: &str, dialect: Dialect) -> Option<Vec<Vec<String>>> {
    let chars: Vec<char> = text.trim_start_matches('\u{feff}').chars().chain(['\n']).collect();
    let (escape, ends_field) =
        (char::from(dialect.escape), |c: char| matches!(c, ',' | '\n' | '\r'));
    let (mut rows, mut row, mut at) = (Vec::new(), Vec::new(), 0);
    while at < chars.len() {
        if row.is_empty()
            && (matches!(chars[at], '\n' | '\r')
                || dialect.comment.map(char::from) == Some(chars[at]))
        {
            at += chars[at..].iter().position(|c| matches!(c, '\n' | '\r'))? + 1;
            continue;
        }
        let (mut field, mut stray) = (String::new(), false);
        let quoted = chars[at] == '"';
        at += usize::from(quoted);
        while quoted || !ends_field(chars[at]) {
            let this = *chars.get(at)?;
            at += 1;
            if quoted
                && this == escape
                && chars.get(at).is_some_and(|next| *next == '"' || *next == escape)
            {
                field.push(chars[at]);
                at += 1;
                continue;
            }
            if quoted && this == '"' {
                let after = at + chars[at..].iter().position(|c| *c != ' ')?;
                if ends_field(chars[after]) {
                    at = after;
                    break;
                }
                stray = true;
            }
            field.push(this);
        }
        if stray && field.contains(['\n', '\r']) {
            return None;
        }
        row.push(field);
        if chars[at] != ',' {
            rows.push(std::mem::take(&mut row));
        }
        at += 1;
    }
    Some(rows)
}

/// Reads the ranges last first, so that none can lean on an earlier one having run.
fn read_in_ranges(reader: &FileReader, dialect: Dialect, size: u64) -> Option<Vec<Vec<String>>> {
    let splits = Splits::new(0, reader.size(), size);
    let mut parts = Vec::new();
    for index in (0..Splits::count(0, reader.size(), size)).rev() {
        let mut records = splits.records(index, reader, dialect, &Activity::default()).ok()?;
        let (mut rows, mut scratch) = (Vec::new(), String::new());
        while !records.is_finished() {
            let collect = |record: &super::records::Record| {
                rows.push(
                    (0..record.len())
                        .map(|field| record.field(field, &mut scratch).unwrap().text.to_owned())
                        .collect(),
                );
                Ok(())
            };
            records.read(usize::MAX, usize::MAX, collect).ok()?;
        }
        parts.push(rows);
    }
    Some(parts.into_iter().rev().flatten().collect())
}

fn text() -> impl Strategy<Value = String> {
    let long = "x".repeat(5000);
    let pieces = [
        ",",
        ",",
        "\n",
        "\n",
        "\r\n",
        "\"",
        "\"\"",
        ",\"",
        "\",",
        "\"\n",
        "\\",
        "#",
        " ",
        "a",
        "神奈川",
        "1,2,3\n",
        ",\"a\nb,c\n\",",
    ];
    let piece =
        prop_oneof![60 => prop::sample::select(pieces.map(String::from).to_vec()), 1 => Just(long)];
    (any::<bool>(), prop::collection::vec(piece, 0..40))
        .prop_map(|(mark, pieces)| if mark { "\u{feff}" } else { "" }.to_owned() + &pieces.concat())
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 600, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn every_split_gives_the_same_records(text in text(), backslash: bool, comments: bool) {
        let escape = if backslash { b'\\' } else { b'"' };
        let dialect = Dialect { delimiter: b',', quote: b'"', escape, comment: comments.then_some(b'#'), terminator: b'\r' };
        let root = tempfile::tempdir().unwrap();
        std::fs::write(root.path().join("f.csv"), &text).unwrap();
        let storage = Storage::new(root.path(), &root.path().join(".kiri"), &Default::default()).unwrap();
        let found = storage.list(Workspace::Root, "f.csv", &|_| Ok(crate::stored::Seen::Other), &Activity::default()).unwrap().unwrap();
        let reader = FileReader::open(&storage, &found[0].file).unwrap();
        let expected = reference(&text, dialect);
        for size in [1, 2, 3, 7, 64, 999, 9000, 1 << 20].into_iter().filter(|size| text.len() < 1000 || *size >= 64) {
            prop_assert_eq!(&read_in_ranges(&reader, dialect, size), &expected, "ranges of {} bytes", size);
        }
    }
}
