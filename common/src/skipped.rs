//! The bad rows that a statement's scans passed over.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

/// Merging is idempotent: a file that is scanned twice, as in a self-join or by a second node,
/// counts once. That holds because a file whose bad rows are skipped is read in one piece.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Eq, Serialize)]
pub struct SkippedRows {
    /// By file, how many there are as far as it has been read.
    counts: BTreeMap<String, u64>,
    /// The files and lines of the first few.
    first: BTreeSet<(String, u64)>,
}

impl SkippedRows {
    /// How many are named by their line.
    pub const NAMED: usize = 5;

    /// The first `count` of the file at `path`, of which the first few are on `lines`.
    pub fn of_file(path: &str, count: u64, lines: &[u64]) -> Self {
        Self {
            counts: [(path.to_owned(), count)].into_iter().filter(|_| count > 0).collect(),
            first: lines.iter().map(|line| (path.to_owned(), *line)).collect(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.counts.is_empty()
    }

    pub fn merge(&mut self, other: Self) {
        for (path, count) in other.counts {
            let known = self.counts.entry(path).or_default();
            *known = count.max(*known);
        }
        self.first.extend(other.first);
        while self.first.len() > Self::NAMED {
            self.first.pop_last();
        }
    }

    pub(crate) fn notice(&self) -> Option<String> {
        let (only, _) = self.counts.first_key_value()?;
        let (files, count) = (self.counts.len(), self.counts.values().sum::<u64>());
        let place = |(path, line): &(String, u64)| match files {
            1 => format!("line {line}"),
            _ => format!("\"/{path}\" line {line}"),
        };
        let places: Vec<_> = self.first.iter().map(place).collect();
        let source = if files == 1 { format!("\"/{only}\"") } else { format!("{files} files") };
        let more = if count > places.len() as u64 { ", ..." } else { "" };
        Some(format!("skipped {count} invalid record(s) of {source}: {}{more}", places.join(", ")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parts_merge_in_any_order_and_any_number_of_times() {
        let parts = [("b", 9, &[1, 2, 3, 4, 5][..]), ("a", 1, &[7]), ("a", 2, &[7, 8])];
        for order in [[0, 1, 2, 2], [2, 1, 0, 0], [1, 0, 2, 1]] {
            let mut all = SkippedRows::default();
            for (path, count, lines) in order.map(|index| parts[index]) {
                let sent =
                    serde_json::to_string(&SkippedRows::of_file(path, count, lines)).unwrap();
                all.merge(serde_json::from_str(&sent).unwrap());
            }
            assert_eq!(
                all.notice().unwrap(),
                "skipped 11 invalid record(s) of 2 files: \"/a\" line 7, \"/a\" line 8, \
                 \"/b\" line 1, \"/b\" line 2, \"/b\" line 3, ..."
            );
        }
    }
}
