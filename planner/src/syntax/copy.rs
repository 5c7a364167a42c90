//! `COPY`, with its options in both the present form and the one from before PostgreSQL 9.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::sql::sqlparser::ast::{Expr, Ident};
use datafusion::sql::sqlparser::tokenizer::Token;
use kiri_common::{Error, Result, SqlState, options};

use super::reader::Reader;
use super::session::select;
use super::{Name, Statement};

#[derive(Debug)]
pub struct Copy {
    pub way: CopyWay,
    pub options: CopyOptions,
}

#[derive(Debug)]
pub enum CopyWay {
    /// The rows of a query, `TO STDOUT`.
    Out(Arc<Statement>),
    /// `FROM STDIN`. No columns means all.
    In { table: Name, columns: Vec<Ident> },
}

#[derive(Clone, Debug)]
pub struct CopyOptions {
    pub format: CopyFormat,
    pub header: Header,
    pub delimiter: u8,
    pub null: String,
    pub quote: u8,
    pub escape: u8,
    pub force_quote: Forced,
    pub force_not_null: Forced,
    pub force_null: Forced,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CopyFormat {
    Text,
    Csv,
    Binary,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Header {
    Absent,
    Present,
    /// Present, and checked against the columns.
    Match,
}

/// The columns that a `FORCE_` option applies to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Forced {
    All,
    Columns(Vec<String>),
}

/// The options as they were written, by name. One without a value has the text `true`.
#[derive(Default)]
struct Written {
    texts: BTreeMap<String, String>,
    lists: BTreeMap<String, Forced>,
}

impl Reader<'_> {
    pub(super) fn copy(&mut self) -> Result<Copy> {
        let way = if self.parser.consume_token(&Token::LParen) {
            let query = self.query()?;
            self.close()?;
            self.expect("TO")?;
            CopyWay::Out(Arc::new(Statement::Query(query)))
        } else {
            let (table, columns) = (self.name()?, self.columns()?);
            if self.take("FROM") {
                CopyWay::In { table, columns }
            } else {
                self.expect("TO")?;
                CopyWay::Out(select(
                    columns.into_iter().map(Expr::Identifier).collect(),
                    Some(table),
                )?)
            }
        };
        if !self.take_any(&["STDIN", "STDOUT"]) {
            self.take("PROGRAM");
            self.string()?;
            return Err(Error::unsupported("COPY to or from a file or program on the server").hint(
                "Use psql's \\copy. A file under the root can be queried by its name, and CREATE TABLE AS writes one.",
            ));
        }
        self.take("WITH");
        let mut written = Written::default();
        if self.parser.consume_token(&Token::LParen) {
            self.copy_option(&mut written)?;
            while self.parser.consume_token(&Token::Comma) {
                self.copy_option(&mut written)?;
            }
            self.close()?;
        } else {
            while self.old_copy_option(&mut written)? {}
        }
        if self.take("WHERE") {
            return Err(Error::unsupported("COPY with WHERE"));
        }
        Ok(Copy { options: written.settle(matches!(way, CopyWay::In { .. }))?, way })
    }

    fn copy_option(&mut self, written: &mut Written) -> Result<()> {
        let name = self.label()?;
        if name.starts_with("force_") {
            let is_list = self.parser.consume_token(&Token::LParen);
            add(&mut written.lists, &name, self.forced()?)?;
            return if is_list { self.close() } else { Ok(()) };
        }
        let is_bare = matches!(self.parser.peek_token_ref().token, Token::Comma | Token::RParen);
        add(&mut written.texts, &name, if is_bare { "true".into() } else { self.value()? })
    }

    /// Whether there was one.
    fn old_copy_option(&mut self, written: &mut Written) -> Result<bool> {
        let word = self.word(0).unwrap_or_default().to_ascii_lowercase();
        let forces = ["FORCE QUOTE", "FORCE NOT NULL", "FORCE NULL"];
        if let Some(phrase) = forces.into_iter().find(|phrase| self.take(phrase)) {
            add(
                &mut written.lists,
                &phrase.to_ascii_lowercase().replace(' ', "_"),
                self.forced()?,
            )?;
        } else if self.take_any(&["BINARY", "CSV"]) {
            add(&mut written.texts, "format", word)?;
        } else if self.take_any(&["HEADER", "FREEZE"]) {
            add(&mut written.texts, &word, "true".into())?;
        } else if self.take_any(&["DELIMITER", "NULL", "QUOTE", "ESCAPE", "ENCODING"]) {
            self.take("AS");
            add(&mut written.texts, &word, self.string()?)?;
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    fn forced(&mut self) -> Result<Forced> {
        if self.parser.consume_token(&Token::Mul) {
            return Ok(Forced::All);
        }
        self.list(|reader| Ok(reader.identifier()?.value)).map(Forced::Columns)
    }
}

fn add<T>(options: &mut BTreeMap<String, T>, name: &str, value: T) -> Result<()> {
    match options.insert(name.to_owned(), value) {
        None => Ok(()),
        Some(_) => Err(Error::new(SqlState::SYNTAX_ERROR, "conflicting or redundant options")),
    }
}

fn invalid(message: impl Into<String>) -> Error {
    Error::new(SqlState::INVALID_PARAMETER_VALUE, message)
}

impl Written {
    fn settle(mut self, is_input: bool) -> Result<CopyOptions> {
        let format =
            match self.texts.remove("format").map(|name| name.to_ascii_lowercase()).as_deref() {
                None | Some("text") => CopyFormat::Text,
                Some("csv") => CopyFormat::Csv,
                Some("binary") => CopyFormat::Binary,
                Some(other) => {
                    return Err(invalid(format!("COPY format \"{other}\" not recognized")));
                }
            };
        let header =
            match self.texts.remove("header").map(|word| word.to_ascii_lowercase()).as_deref() {
                None | Some("false" | "off" | "0") => Header::Absent,
                _ if format == CopyFormat::Binary => {
                    return Err(Error::unsupported("COPY HEADER in binary format"));
                }
                Some("true" | "on" | "1") => Header::Present,
                Some("match") if is_input => Header::Match,
                Some(_) => {
                    return Err(invalid("HEADER takes a Boolean value, or MATCH in COPY FROM"));
                }
            };
        let is_csv = format == CopyFormat::Csv;
        for name in self.texts.keys().chain(self.lists.keys()) {
            let applies = match name.as_str() {
                "encoding" | "freeze" => true,
                "delimiter" | "null" => format != CopyFormat::Binary,
                "quote" | "escape" => is_csv,
                "force_quote" => is_csv && !is_input,
                "force_not_null" | "force_null" => is_csv && is_input,
                "default" => return Err(Error::unsupported("the COPY option DEFAULT")),
                _ => {
                    return Err(Error::new(
                        SqlState::SYNTAX_ERROR,
                        format!("option \"{name}\" not recognized"),
                    ));
                }
            };
            if !applies {
                let name = name.to_ascii_uppercase();
                return Err(Error::unsupported(format_args!(
                    "the COPY option {name} in this format or direction"
                )));
            }
        }
        if let Some(encoding) = self.texts.get("encoding") {
            let known = options::CLIENT_ENCODING.definition().parse(encoding);
            known.map_err(|_| {
                Error::unsupported(format_args!("COPY in the encoding {encoding}"))
                    .hint("Use UTF8.")
            })?;
        }
        let byte = |name: &str, default| match self.texts.get(name).map(String::as_bytes) {
            None => Ok(default),
            Some([b'\r' | b'\n']) => {
                Err(invalid(format!("COPY {name} cannot be newline or carriage return")))
            }
            Some([byte]) => Ok(*byte),
            Some(_) => Err(Error::new(
                SqlState::FEATURE_NOT_SUPPORTED,
                format!("COPY {name} must be a single one-byte character"),
            )),
        };
        let (delimiter, quote) =
            (byte("delimiter", if is_csv { b',' } else { b'\t' })?, byte("quote", b'"')?);
        let escape = byte("escape", quote)?;
        let null =
            self.texts.remove("null").unwrap_or_else(|| if is_csv { "" } else { "\\N" }.into());
        // In the text format, these mean something else behind a backslash.
        if if is_csv {
            delimiter == quote
        } else {
            matches!(delimiter, b'\\' | b'.' | b'a'..=b'z' | b'0'..=b'9')
        } {
            return Err(invalid(format!("COPY delimiter cannot be \"{}\"", char::from(delimiter))));
        }
        if null
            .bytes()
            .any(|byte| [b'\r', b'\n', delimiter].contains(&byte) || (is_csv && byte == quote))
        {
            return Err(invalid(
                "COPY null representation cannot hold a line break, the delimiter or the quote",
            ));
        }
        let [force_quote, force_not_null, force_null] =
            ["force_quote", "force_not_null", "force_null"]
                .map(|name| self.lists.remove(name).unwrap_or(Forced::Columns(Vec::new())));
        Ok(CopyOptions {
            format,
            header,
            delimiter,
            null,
            quote,
            escape,
            force_quote,
            force_not_null,
            force_null,
        })
    }
}
