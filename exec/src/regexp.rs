//! Regular expressions with PostgreSQL's escapes, flags and replacement syntax.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, ListBuilder, StringViewBuilder};
use kiri_common::{Error, Result, SqlState};
use regex::{Captures, Regex};

use crate::kernel::{self, Compiled, strings};
use crate::room::Meter;

pub fn compile_regex(pattern: &str) -> Result<Regex> {
    Regex::new(pattern).map_err(|error| {
        Error::new(
            SqlState::INVALID_REGULAR_EXPRESSION,
            format!("invalid regular expression \"{pattern}\""),
        )
        .detail(error.to_string())
    })
}

/// Rewrites each pattern, with its flags, in the syntax of the `regex` crate.
pub fn translate(patterns: &ArrayRef, flags: &ArrayRef) -> Result<ArrayRef> {
    let (patterns, flags) = (strings(patterns)?, strings(flags)?);
    kernel::text_rows(&[patterns, flags], |row, out| {
        let (mut case, mut lines, mut spacing) = ("", "s", "");
        for flag in flags.value(row).chars() {
            match flag {
                'i' => case = "i",
                'c' => case = "",
                'n' | 'm' => lines = "m",
                's' => lines = "s",
                'x' => spacing = "x",
                'g' => {}
                'b' | 'e' | 'p' | 'q' | 't' | 'w' => {
                    return Err(Error::unsupported(format_args!(
                        "the regular expression option \"{flag}\""
                    )));
                }
                _ => {
                    let message = format!("invalid regular expression option: \"{flag}\"");
                    return Err(Error::new(SqlState::INVALID_PARAMETER_VALUE, message));
                }
            }
        }
        out.extend(["(?", case, lines, spacing, ")"]);
        // The optimizer makes a LIKE of a plain text, and forgets to escape a backslash in it.
        if [r"\\", r"\B", r"\x", r"\u", r"\U"].iter().any(|own| patterns.value(row).contains(own)) {
            out.push_str("(?:^)?");
        }
        let mut chars = patterns.value(row).chars();
        while let Some(next) = chars.next() {
            if next != '\\' {
                out.push(next);
                continue;
            }
            match chars.next() {
                Some('b') => out.push_str(r"\x08"),
                Some('B') => out.push_str(r"\\"),
                Some('y') => out.push_str(r"\b"),
                Some('Y') => out.push_str(r"\B"),
                Some('m') => out.push_str(r"\<"),
                Some('M') => out.push_str(r"\>"),
                Some('Z') => out.push_str(r"\z"),
                Some('d') => out.push_str("[0-9]"),
                Some('D') => out.push_str("[^0-9]"),
                Some(plain @ ('<' | '>')) => out.push(plain),
                other => out.extend(std::iter::once('\\').chain(other)),
            }
        }
        Ok(())
    })
}

/// Writes `replacement`, in which `\1` to `\9` are groups and `\&` is the whole match.
fn expand(replacement: &str, groups: &Captures, out: &mut String, meter: &mut Meter) -> Result<()> {
    let mut chars = replacement.chars();
    while let Some(next) = chars.next() {
        let mut group = |index| {
            let text = groups.get(index).map_or("", |found| found.as_str());
            meter.add(text.len()).map(|()| text)
        };
        match (next == '\\').then(|| chars.next()).flatten() {
            None | Some('\\') => out.push(next),
            Some('&') => out.push_str(group(0)?),
            Some(digit @ '1'..='9') => out.push_str(group(digit as usize - '0' as usize)?),
            Some(other) => out.extend([next, other]),
        }
    }
    meter.add(replacement.len())
}

/// `regexp_replace`, with translated patterns.
pub fn replace(
    texts: &ArrayRef,
    patterns: &ArrayRef,
    replacements: &ArrayRef,
    flags: &ArrayRef,
) -> Result<ArrayRef> {
    let mut pattern = Compiled::new(patterns, compile_regex)?;
    let (texts, replacements, flags) = (strings(texts)?, strings(replacements)?, strings(flags)?);
    let mut meter = Meter::new(&[texts]);
    kernel::text_rows(&[texts, patterns, replacements, flags], |row, out| {
        let (text, mut copied) = (texts.value(row), 0);
        let most = if flags.value(row).contains('g') { usize::MAX } else { 1 };
        for groups in pattern.get(row)?.captures_iter(text).take(most) {
            let Some(whole) = groups.get(0) else { continue };
            out.push_str(&text[copied..whole.start()]);
            expand(replacements.value(row), &groups, out, &mut meter)?;
            copied = whole.end();
        }
        out.push_str(&text[copied..]);
        Ok(())
    })
}

/// The groups of a match, or the whole of it if there are none.
fn parts<'t>(groups: &Captures<'t>) -> impl Iterator<Item = Option<&'t str>> {
    let parts = groups.iter().skip(usize::from(groups.len() > 1));
    parts.map(|found| found.map(|found| found.as_str()))
}

/// `regexp_matches`: the parts of the first match, or with the flag `g`, of each.
pub fn all_groups(texts: &ArrayRef, patterns: &ArrayRef, flags: &ArrayRef) -> Result<ArrayRef> {
    let (texts, mut pattern) = (strings(texts)?, Compiled::new(patterns, compile_regex)?);
    let mut meter = Meter::new(&[texts]);
    let mut lists = ListBuilder::new(ListBuilder::new(StringViewBuilder::new()));
    for (row, (text, flags)) in texts.iter().zip(strings(flags)?).enumerate() {
        let given = text.zip(flags).filter(|_| patterns.is_valid(row));
        if let Some((text, flags)) = given {
            let most = if flags.contains('g') { usize::MAX } else { 1 };
            for groups in pattern.get(row)?.captures_iter(text).take(most) {
                parts(&groups).try_for_each(|part| meter.add_item(part.unwrap_or_default()))?;
                lists.values().append_value(parts(&groups));
            }
        }
        lists.append(given.is_some());
    }
    Ok(Arc::new(lists.finish()))
}

/// `regexp_match`: the parts of the first match.
pub fn groups(texts: &ArrayRef, patterns: &ArrayRef) -> Result<ArrayRef> {
    let (texts, mut pattern) = (strings(texts)?, Compiled::new(patterns, compile_regex)?);
    let mut lists = ListBuilder::new(StringViewBuilder::new());
    for row in 0..texts.len() {
        let is_given = texts.is_valid(row) && patterns.is_valid(row);
        let groups = if is_given { pattern.get(row)?.captures(texts.value(row)) } else { None };
        lists.append_option(groups.as_ref().map(parts));
    }
    Ok(Arc::new(lists.finish()))
}

/// `regexp_split_to_array`. An empty match at either end, or right after another, splits nothing.
pub fn split(texts: &ArrayRef, patterns: &ArrayRef) -> Result<ArrayRef> {
    let (texts, mut pattern) = (strings(texts)?, Compiled::new(patterns, compile_regex)?);
    let mut lists = ListBuilder::new(StringViewBuilder::new());
    let mut meter = Meter::new(&[texts]);
    for (row, text) in texts.iter().enumerate() {
        let Some(text) = text.filter(|_| patterns.is_valid(row)) else {
            lists.append_null();
            continue;
        };
        let mut start = 0;
        for found in pattern.get(row)?.find_iter(text) {
            if found.end() > start && found.start() < text.len() {
                meter.add_item(&text[start..found.start()])?;
                lists.values().append_value(&text[start..found.start()]);
                start = found.end();
            }
        }
        lists.values().append_value(&text[start..]);
        lists.append(true);
    }
    Ok(Arc::new(lists.finish()))
}
