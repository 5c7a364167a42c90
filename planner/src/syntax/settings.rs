//! `SET`, `RESET`, `ALTER SESSION` and `ALTER SYSTEM`.

use datafusion::sql::sqlparser::tokenizer::Token;
use kiri_common::{Error, Result, SqlState};

use super::reader::Reader;
use super::{Level, Statement};

impl Reader<'_> {
    /// Reads nothing if the next statement is of another kind.
    pub(super) fn setting_statement(&mut self) -> Result<Option<Statement>> {
        Ok(Some(match () {
            () if self.take("ALTER SYSTEM") => self.alter(Level::AlterSystem)?,
            () if self.take("ALTER SESSION") => self.alter(Level::AlterSession)?,
            () if self
                .take_any(&["SET CONSTRAINTS ALL DEFERRED", "SET CONSTRAINTS ALL IMMEDIATE"]) =>
            {
                Statement::Vacuous("SET CONSTRAINTS")
            }
            () if self.take("SET LOCAL") => self.set(Level::SetLocal)?,
            () if self.take_any(&["SET SESSION", "SET"]) => self.set(Level::Set)?,
            () if self.take("RESET") => {
                Statement::Set { level: Level::Reset, name: self.option_or_all()?, value: None }
            }
            () => return Ok(None),
        }))
    }

    fn alter(&mut self, level: Level) -> Result<Statement> {
        if self.take("RESET") {
            return Ok(Statement::Set { level, name: self.option_or_all()?, value: None });
        }
        self.expect("SET")?;
        self.set(level)
    }

    pub(super) fn option_or_all(&mut self) -> Result<Option<String>> {
        if self.take("ALL") { Ok(None) } else { self.option().map(Some) }
    }

    fn option(&mut self) -> Result<String> {
        const PHRASES: [(&str, &str); 3] = [
            ("TIME ZONE", "TimeZone"),
            ("SESSION AUTHORIZATION", "session_authorization"),
            ("TRANSACTION ISOLATION LEVEL", "transaction_isolation"),
        ];
        if let Some((_, name)) = PHRASES.iter().find(|(phrase, _)| self.take(phrase)) {
            return Ok((*name).to_owned());
        }
        let mut name = self.identifier()?.value;
        while matches!(self.parser.peek_token_ref().token, Token::Period | Token::Minus)
            && !name.is_empty()
        {
            name += &self.parser.next_token().to_string();
            name += &self.identifier()?.value;
        }
        Ok(name)
    }

    fn set(&mut self, level: Level) -> Result<Statement> {
        let is_zone = self.word(0).as_deref() == Some("TIME");
        let name = match () {
            () if self.take("NAMES") => "client_encoding".to_owned(),
            () if self.take_any(&["SESSION AUTHORIZATION", "AUTHORIZATION"]) => {
                "session_authorization".to_owned()
            }
            () if self.take("ROLE") => {
                _ = self.parser.consume_token(&Token::Eq) || self.take("TO");
                "role".to_owned()
            }
            () if self.take("SCHEMA") => "search_path".to_owned(),
            () => {
                let name = self.option()?;
                if self.at_end() {
                    return Ok(Statement::Show(Some(name)));
                }
                if !(self.parser.consume_token(&Token::Eq) || self.take("TO") || is_zone) {
                    return Err(self.unexpected());
                }
                name
            }
        };
        let value = if self.take("DEFAULT") || (is_zone && self.take("LOCAL")) {
            None
        } else if is_zone && self.take("INTERVAL") {
            Some(self.zone_offset()?)
        } else {
            Some(self.list(Self::value)?.join(", "))
        };
        Ok(Statement::Set { level, name: Some(name), value })
    }

    /// `'+05:30' HOUR TO MINUTE` as the zone that PostgreSQL makes of it, in which POSIX counts
    /// westward.
    fn zone_offset(&mut self) -> Result<String> {
        let text = self.string()?;
        self.take_any(&["HOUR TO MINUTE", "HOUR"]);
        let (sign, opposite) = if text.starts_with('-') { ('-', '+') } else { ('+', '-') };
        let size = text.strip_prefix(sign).unwrap_or(&text).trim_end_matches("hours").trim();
        let (hours, minutes) = size.split_once(':').unwrap_or((size, "0"));
        let size = match (hours.parse::<u8>(), minutes.parse::<u8>()) {
            (Ok(hours), Ok(0)) => format!("{hours:02}"),
            (Ok(hours), Ok(minutes @ ..60)) => format!("{hours:02}:{minutes:02}"),
            _ => {
                let message = format!("invalid value for parameter \"TimeZone\": \"{text}\"");
                return Err(Error::new(SqlState::INVALID_PARAMETER_VALUE, message)
                    .hint("Write an offset as '+05:30'."));
            }
        };
        Ok(format!("<{sign}{size}>{opposite}{size}"))
    }
}
