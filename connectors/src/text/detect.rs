//! Finds the delimiter, the header and the column types of a table's text files.

use std::sync::Arc;

use indexmap::IndexMap;
use kiri_common::{Activity, Error, Result, SqlState, same_name};
use serde::{Deserialize, Serialize};

use super::guess::Guess;
use super::reader::is_null;
use super::records::Records;
use crate::Storage;
use crate::cache::Cached;
use crate::files::{DataFile, FileReader, Window};
use crate::format::{Dialect, Format, Header, TextFormat};
use crate::table::{Columns, Sampling, TableFile, respell};

/// The records on which the delimiter and the header are judged.
const HEAD_RECORDS: usize = 200;
const BLOCK_SIZE: usize = 1 << 16;

/// Where a text file's records start, and what its fields are called.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct TextLayout {
    pub body: u64,
    /// Empty for a file that is read as `columns`.
    pub names: Arc<[String]>,
}

#[derive(Clone, Copy, PartialEq)]
enum Verdict {
    Header,
    /// All text, where a header cannot be told from a record for sure.
    Likely,
    Record,
}

/// What one file looks like.
struct Survey {
    delimiter: u8,
    first: Vec<String>,
    /// Where the second record may start.
    body: u64,
    verdict: Verdict,
    /// Of the records after the first.
    guesses: Vec<Guess>,
    complete: bool,
}

impl Cached for Survey {
    fn bytes(&self) -> usize {
        self.first.iter().map(|name| name.len() + 32).sum()
    }
}

fn open(reader: &FileReader, dialect: Dialect) -> Result<Records> {
    let mut window = Window::new(reader, 0)?;
    window.skip_byte_order_mark()?;
    Ok(Records::new(window, dialect, u64::MAX, BLOCK_SIZE))
}

/// The next `count` records, or all that are left.
fn take(records: &mut Records, count: usize) -> Result<Vec<Vec<String>>> {
    let (mut rows, mut scratch) = (Vec::new(), String::new());
    while rows.len() < count && !records.is_finished() {
        records.read(usize::MAX, count - rows.len(), |record| {
            rows.push(
                (0..record.len())
                    .filter_map(|index| Some(record.field(index, &mut scratch)?.text.to_owned()))
                    .collect(),
            );
            Ok(())
        })?;
    }
    Ok(rows)
}

/// The position after a file's first record.
pub fn header_end(reader: &FileReader, dialect: Dialect) -> Result<u64> {
    let mut records = open(reader, dialect)?;
    take(&mut records, 1)?;
    Ok(records.window.offset())
}

/// Keeps the extension's delimiter unless another gives even rows and it does not.
fn detect_delimiter(reader: &FileReader, dialect: Dialect) -> u8 {
    let widths = |delimiter| {
        let mut widths = Vec::new();
        let read = open(reader, Dialect { delimiter, ..dialect }).and_then(|mut records| {
            while widths.len() < 2 && !records.is_finished() {
                records.read(usize::MAX, HEAD_RECORDS, |record| {
                    widths.extend((!record.is_padding(2)).then_some(record.len()));
                    Ok(())
                })?;
            }
            Ok(())
        });
        let first = widths.first().copied().filter(|width| *width > 1 && read.is_ok());
        (first, first.is_some() && widths.iter().all(|width| Some(*width) == first))
    };
    let (own, even) = widths(dialect.delimiter);
    if even {
        return dialect.delimiter;
    }
    let others = [b'|', b';', b'\t', b',']
        .into_iter()
        .filter(|other| ![dialect.delimiter, dialect.quote, dialect.escape].contains(other));
    let even_others = others.filter_map(|other| match widths(other) {
        (width, true) if width >= own => Some((width, other)),
        _ => None,
    });
    even_others.max_by_key(|(width, _)| *width).map_or(dialect.delimiter, |(_, other)| other)
}

/// Whether `text` is a year, or begins with one as a month or a date does.
fn is_period(text: &str) -> bool {
    let year = text.split(['-', '/']).next().unwrap_or_default();
    year.parse().is_ok_and(|year: u16| (1900..2100).contains(&year))
}

/// Each column votes: a word above numbers or dates is a name, a number above numbers is not.
fn judge(first: &[String], rest: &[Vec<String>]) -> Verdict {
    let missing = |value: &str| {
        value.is_empty()
            || ["\\N", "NULL", "NA", "N/A", "None", "-"]
                .iter()
                .any(|word| value.eq_ignore_ascii_case(word))
    };
    let (mut names, mut values, mut periods) = (0, 0, 0);
    for (index, top) in first.iter().enumerate().filter(|(_, top)| !top.is_empty()) {
        let below = || rest.iter().filter_map(|row| row.get(index)).map(|value| value.trim());
        let looks_typed = |value: &str| {
            Guess::of(value).is_typed()
                || value.bytes().all(|byte| !byte.is_ascii_alphabetic() && byte.is_ascii())
        };
        let typed_below = below().any(|value| !missing(value))
            && below().all(|value| missing(value) || looks_typed(value));
        let top = top.trim();
        if top == "\\N"
            || Guess::of(top).is_typed()
            || (looks_typed(top) && top.contains(|c: char| c.is_ascii_digit()))
            || below().any(|value| value == top)
        {
            values += 1;
            periods += usize::from(is_period(top) && !below().any(is_period));
        } else if typed_below && !missing(top) {
            names += 1;
        }
    }
    match (names, values) {
        (0, 0) if first.iter().skip(1).filter(|name| name.is_empty()).count() * 2 < first.len() => {
            Verdict::Likely
        }
        _ if names > values => Verdict::Header,
        // Years and dates head columns too, as in `id,2024,2025`.
        (1.., _) if values == periods => Verdict::Header,
        _ => Verdict::Record,
    }
}

fn survey(
    reader: &FileReader,
    format: &TextFormat,
    budget: u64,
    activity: &Activity,
) -> Result<Survey> {
    let delimiter = if format.detect_delimiter {
        detect_delimiter(reader, format.dialect)
    } else {
        format.dialect.delimiter
    };
    let dialect = Dialect { delimiter, ..format.dialect };
    let mut records = open(reader, dialect)?;
    let first = take(&mut records, 1)?.pop().unwrap_or_default();
    let body = records.window.offset();
    let verdict = match format.header {
        Header::Detect => judge(&first, &take(&mut records, HEAD_RECORDS)?),
        _ => Verdict::Header,
    };
    let mut survey = Survey {
        delimiter,
        guesses: vec![Guess::OPEN; first.len()],
        first,
        body,
        verdict,
        complete: true,
    };
    if format.header == Header::Detect && verdict != Verdict::Record {
        let mut records = Records::new(Window::new(reader, body)?, dialect, u64::MAX, BLOCK_SIZE);
        let mut scratch = String::new();
        while !records.is_finished() && records.window.offset() - body < budget {
            activity.check()?;
            records.read(survey.guesses.len(), usize::MAX, |record| {
                if record.is_padding(survey.guesses.len()) {
                    return Ok(());
                }
                for (index, guess) in survey.guesses.iter_mut().enumerate() {
                    if let Some(field) = record
                        .field(index, &mut scratch)
                        .filter(|field| !is_null(*field, format, true))
                    {
                        guess.add(field.text);
                    }
                }
                Ok(())
            })?;
        }
        survey.complete = records.is_finished();
    }
    Ok(survey)
}

/// Drill's spelling of a header field as a column name.
fn drill_name(field: &str) -> String {
    let mut chars = field.chars();
    let name = match chars.next() {
        Some(first) if first.is_alphabetic() => first.to_string(),
        Some(first) if first.is_numeric() => format!("col_{first}"),
        Some(_) if field.chars().count() > 1 => "col_".to_owned(),
        _ => return String::new(),
    };
    name + &chars.map(|next| if next.is_alphanumeric() { next } else { '_' }).collect::<String>()
}

/// Column names for a header: none empty, and no two alike.
fn column_names(header: &[String], drill: bool) -> Vec<String> {
    let mut taken = std::collections::HashSet::new();
    let name = |(index, field): (usize, &String)| {
        let name = if drill { drill_name(field.trim()) } else { field.trim().to_owned() };
        let name = if name.is_empty() { format!("column_{}", index + 1) } else { name };
        let mut candidates =
            std::iter::once(name.clone()).chain((2..).map(|suffix| format!("{name}_{suffix}")));
        candidates
            .find(|candidate| {
                taken.insert(if drill { candidate.to_lowercase() } else { candidate.clone() })
            })
            .unwrap_or_default()
    };
    header.iter().enumerate().map(name).collect()
}

/// Whether the first lines of a table's files are headers, which holds for all or for none.
fn have_headers(files: &[(&DataFile, &Survey)], activity: &Activity) -> Result<bool> {
    let with = |verdict| files.iter().find(|(_, survey)| survey.verdict == verdict);
    let Some((model, header)) = with(Verdict::Header).or(files.first()) else { return Ok(false) };
    // A line of words is a header only if at least half of it, or of the model, is in both.
    let is_record = |survey: &Survey| match survey.verdict {
        Verdict::Header => false,
        Verdict::Record => true,
        Verdict::Likely if survey.first == header.first => false,
        Verdict::Likely => {
            let is_known = |name: &&String| {
                header.first.iter().any(|known| same_name(known.trim(), name.trim()))
            };
            survey.first.iter().filter(is_known).count() * 2
                < survey.first.len().min(header.first.len())
        }
    };
    match (header.verdict, files.iter().find(|(_, survey)| is_record(survey))) {
        (Verdict::Header, None) => Ok(true),
        (Verdict::Header, Some((bare, _))) => {
            let message = format!(
                "file \"/{}\" has a header, but \"/{}\" seems to have none",
                model.path, bare.path
            );
            Err(Error::new(SqlState::BAD_FILE_FORMAT, message)
                .hint("Say which is right with table(dfs.`path`(type => 'text', extractHeader => true)), or name columns[0]."))
        }
        (_, Some(_)) => Ok(false),
        (_, None) => {
            // A wrong guess costs a row, so one that no second file bears out is made known.
            if files.len() == 1 || files.iter().any(|(_, survey)| survey.first != header.first) {
                activity.notice(format!(
                    "the first line of \"/{}\" is taken for a header; if it is data, name columns[0]",
                    model.path
                ));
            }
            Ok(true)
        }
    }
}

/// Works out the columns of text files and records in each file how it is to be read.
/// `None` means that they have no header, and are read as `columns`.
pub fn describe(
    storage: &Storage,
    files: &mut [&mut TableFile],
    sampling: Sampling,
    activity: &Activity,
) -> Result<Option<Columns>> {
    let mut surveyed: Vec<(&DataFile, &mut TextFormat, &mut TextLayout, Arc<Survey>)> = Vec::new();
    for TableFile { file, format, layout, .. } in files.iter_mut().map(|file| &mut **file) {
        let Format::Text(format) = format else { continue };
        activity.check()?;
        match format.header {
            Header::Absent => {}
            Header::Skip => {
                layout.body = header_end(&FileReader::open(storage, file)?, format.dialect)?
            }
            Header::Detect | Header::Extract => {
                let budget = sampling.budget(file);
                let load = || survey(&FileReader::open(storage, file)?, format, budget, activity);
                let survey = storage.cache.get(file, format!("{format:?} {budget}"), load)?;
                format.dialect.delimiter = survey.delimiter;
                if !survey.first.is_empty() {
                    surveyed.push((file, format, layout, survey));
                }
            }
        }
    }
    let surveys: Vec<_> = surveyed.iter().map(|(file, .., survey)| (*file, &**survey)).collect();
    if !have_headers(&surveys, activity)? {
        return Ok(None);
    }
    let (mut guesses, mut complete) = (IndexMap::<String, Guess>::new(), true);
    for (_, format, layout, survey) in surveyed {
        let mut names = column_names(&survey.first, format.header == Header::Extract);
        respell(&mut names, &guesses);
        for (name, guess) in names.iter().zip(&survey.guesses) {
            let guess = if format.header == Header::Extract { Guess::of("text") } else { *guess };
            let merged = guesses.entry(name.clone()).or_insert(guess);
            *merged = merged.merge(guess);
        }
        *layout = TextLayout { body: survey.body, names: names.into() };
        complete &= survey.complete;
    }
    Ok(Some(Columns {
        types: guesses.into_iter().map(|(name, guess)| (name, guess.data_type())).collect(),
        sampled: !complete,
    }))
}
