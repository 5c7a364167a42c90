//! Finds the columns of a table's text files, and their types.

use std::sync::Arc;

use indexmap::IndexMap;
use kiri_common::{Activity, Error, Result, SqlState, same_name};
use serde::{Deserialize, Serialize};

use super::guess::Guess;
use super::head::{BLOCK_SIZE, Head, Verdict, header_end};
use super::reader::{check_width, is_null};
use super::records::Records;
use super::spelling::{Readings, Spelling};
use crate::Storage;
use crate::cache::Cached;
use crate::files::{DataFile, FileReader, Window};
use crate::format::{Dialect, Format, Header, TextFormat};
use crate::table::{Columns, Sampling, TableFile, check_column_count, respell};

/// Where a text file's records start, and what its fields are called.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct TextLayout {
    pub body: u64,
    /// Empty for a file that is read as `columns`.
    pub names: Arc<[String]>,
    /// By field, for those that are not read as text. Empty if all are plain.
    pub spellings: Arc<[Spelling]>,
}

/// What one file looks like.
struct Survey {
    head: Head,
    /// Of the records after the first.
    guesses: Vec<(Spelling, Guess)>,
    complete: bool,
}

impl Cached for Survey {
    fn bytes(&self) -> usize {
        self.head.first.iter().map(|name| name.len() + 32).sum()
    }
}

fn survey(
    reader: &FileReader,
    format: &TextFormat,
    budget: u64,
    activity: &Activity,
) -> Result<Survey> {
    let head = Head::read(reader, format)?;
    let (width, mut complete) = (head.first.len(), true);
    let mut readings = vec![Readings::new(head.delimiter); width];
    if format.header == Header::Detect && head.verdict != Verdict::Record {
        let (window, mut scratch) = (Window::new(reader, head.body)?, String::new());
        let dialect = Dialect { delimiter: head.delimiter, ..format.dialect };
        let mut records =
            Records::new(window, dialect, u64::MAX, BLOCK_SIZE).tolerant(format.skip_invalid);
        while !records.is_finished() && records.window.offset() - head.body < budget {
            activity.check()?;
            records.read(usize::MAX, usize::MAX, |record| {
                // A record that a scan will skip has no say in the types.
                if record.is_padding(width)
                    || (format.skip_invalid && check_width(record, width, &mut scratch).is_err())
                {
                    return Ok(());
                }
                for (index, readings) in readings.iter_mut().enumerate() {
                    if let Some(field) = record
                        .field(index, &mut scratch)
                        .filter(|field| !is_null(*field, format, true))
                    {
                        readings.add(field.text);
                    }
                }
                Ok(())
            })?;
        }
        complete = records.is_finished();
    }
    Ok(Survey { head, guesses: readings.into_iter().map(Readings::settle).collect(), complete })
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
fn have_headers(files: &[(&DataFile, &Head)], activity: &Activity) -> Result<bool> {
    let with = |verdict| files.iter().find(|(_, head)| head.verdict == verdict);
    let Some((model, header)) = with(Verdict::Header).or(files.first()) else { return Ok(false) };
    // A line of words is a header only if at least half of it, or of the model, is in both.
    let is_record = |head: &Head| match head.verdict {
        Verdict::Header => false,
        Verdict::Record => true,
        Verdict::Likely if head.first == header.first => false,
        Verdict::Likely => {
            let is_known = |name: &&String| {
                header.first.iter().any(|known| same_name(known.trim(), name.trim()))
            };
            head.first.iter().filter(is_known).count() * 2
                < head.first.len().min(header.first.len())
        }
    };
    match (header.verdict, files.iter().find(|(_, head)| is_record(head))) {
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
            if files.len() == 1 || files.iter().any(|(_, head)| head.first != header.first) {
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
            Header::Skip => layout.body = header_end(&FileReader::open(storage, file)?, format)?,
            Header::Detect | Header::Extract => {
                let budget = sampling.budget(file);
                let load = || survey(&FileReader::open(storage, file)?, format, budget, activity);
                let survey = storage.cache.get(file, format!("{format:?} {budget}"), load)?;
                format.dialect.delimiter = survey.head.delimiter;
                layout.body = survey.head.start;
                if !survey.head.first.is_empty() {
                    surveyed.push((file, format, layout, survey));
                }
            }
        }
    }
    let surveys: Vec<_> = surveyed.iter().map(|(file, .., survey)| (*file, &survey.head)).collect();
    if !have_headers(&surveys, activity)? {
        return Ok(None);
    }
    let (mut guesses, mut complete) = (IndexMap::<String, Guess>::new(), true);
    for (file, format, layout, survey) in surveyed {
        let Survey { head, .. } = &*survey;
        check_column_count(head.first.len(), file)?;
        if head.titles > 0 {
            let (path, titles) = (&file.path, head.titles);
            activity.notice(format!(
                "\"/{path}\" has {titles} line(s) above its header, which are not read"
            ));
        }
        let mut names = column_names(&head.first, format.header == Header::Extract);
        respell(&mut names, &guesses);
        for (name, (_, guess)) in names.iter().zip(&survey.guesses) {
            let guess = if format.header == Header::Extract { Guess::TEXT } else { *guess };
            let merged = guesses.entry(name.clone()).or_insert(guess);
            *merged = merged.merge(guess);
        }
        let spellings = survey.guesses.iter().map(|(spelling, _)| *spelling).collect();
        *layout = TextLayout { body: head.body, names: names.into(), spellings };
        complete &= survey.complete;
    }
    Ok(Some(Columns {
        types: guesses.into_iter().map(|(name, guess)| (name, guess.data_type())).collect(),
        sampled: !complete,
    }))
}
