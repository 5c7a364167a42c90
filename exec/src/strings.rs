//! Text functions that DataFusion lacks, or defines otherwise than PostgreSQL.

use arrow::array::{Array, ArrayRef};
use arrow::datatypes::{DataType, Int32Type};
use kiri_common::{Error, Result, SqlState};

use crate::cast::blank_to_null;
use crate::kernel::{self, primitive, strings};
use crate::types::TEXT;
use crate::{Settings, cast, number_pattern};

/// `CAST(text AS varchar(length))`, which cuts without complaint.
pub fn clip(texts: &ArrayRef, lengths: &ArrayRef) -> Result<ArrayRef> {
    let (values, limits) = (strings(texts)?, primitive::<Int32Type>(lengths)?);
    if values
        .lengths()
        .zip(limits.values())
        .all(|(bytes, limit)| i64::from(bytes) <= i64::from(*limit))
    {
        return Ok(texts.clone());
    }
    kernel::text_rows(&[texts, lengths], |row, out| {
        out.extend(values.value(row).chars().take(limits.value(row).unsigned_abs() as usize));
        Ok(())
    })
}

/// `to_char` of a decimal.
pub fn format_number(numbers: &ArrayRef, patterns: &ArrayRef) -> Result<ArrayRef> {
    let digits = cast(numbers, &TEXT, &Settings::FIXED)?;
    let (digits, patterns) = (strings(&digits)?, strings(patterns)?);
    kernel::text_rows(&[digits, patterns], |row, out| {
        out.push_str(&number_pattern::format_number(digits.value(row), patterns.value(row))?);
        Ok(())
    })
}

/// `to_number`.
pub fn parse_number(
    texts: &ArrayRef,
    patterns: &ArrayRef,
    returns: &DataType,
    settings: &Settings,
) -> Result<ArrayRef> {
    let patterns = strings(patterns)?;
    let digits = blank_to_null(texts, settings, |texts| {
        kernel::text_rows(&[texts, patterns], |row, out| {
            out.push_str(&number_pattern::parse_number(texts.value(row), patterns.value(row))?);
            Ok(())
        })
    })?;
    cast(&digits, returns, settings)
}

/// Rewrites a pattern with the given escape character (or none) for the stock operators:
/// a `LIKE` pattern to one escaped by backslashes, a `SIMILAR TO` one to a regular expression.
pub fn translate_pattern(
    patterns: &ArrayRef,
    escapes: &ArrayRef,
    similar: bool,
) -> Result<ArrayRef> {
    let (texts, escape_texts) = (strings(patterns)?, strings(escapes)?);
    let invalid = |message| Error::new(SqlState::INVALID_ESCAPE_SEQUENCE, message);
    kernel::text_rows(&[patterns as &dyn Array, escapes], |row, out| {
        let mut escape = escape_texts.value(row).chars();
        let (escape, None) = (escape.next(), escape.next()) else {
            return Err(invalid("invalid escape string")
                .hint("Escape string must be empty or one character."));
        };
        let (mut chars, mut in_class) = (texts.value(row).chars(), false);
        out.push_str(if similar { "(?s)^(?:" } else { "" });
        while let Some(next) = chars.next() {
            match next {
                _ if Some(next) == escape => {
                    let literal = chars.next().ok_or_else(|| {
                        invalid("LIKE pattern must not end with escape character")
                    })?;
                    if matches!(literal, '%' | '_' | '\\') && !similar
                        || similar && literal.is_ascii() && literal != '_'
                    {
                        out.push('\\');
                    }
                    out.push(literal);
                }
                '\\' => out.push_str("\\\\"),
                '[' | ']' => {
                    in_class = next == '[';
                    out.push(next);
                }
                _ if !similar || in_class => out.push(next),
                '%' => out.push_str(".*"),
                '_' => out.push('.'),
                '.' | '^' | '$' => out.extend(['\\', next]),
                _ => out.push(next),
            }
        }
        out.push_str(if similar { ")$" } else { "" });
        Ok(())
    })
}

/// `substring(text FROM regex)`: the first group of the first match, or the whole match.
pub fn first_match(texts: &ArrayRef, patterns: &ArrayRef) -> Result<ArrayRef> {
    let (values, mut pattern) =
        (strings(texts)?, kernel::Compiled::new(patterns, crate::nested::compile_regex)?);
    let mut find = |row| {
        if values.is_null(row) || patterns.is_null(row) {
            return Ok(None);
        }
        let groups = pattern.get(row)?.captures(values.value(row));
        Ok(groups
            .and_then(|groups| groups.get(usize::from(groups.len() > 1)))
            .map(|found| found.as_str()))
    };
    Ok(std::sync::Arc::new(
        (0..values.len()).map(&mut find).collect::<Result<arrow::array::StringViewArray>>()?,
    ))
}
