//! The grammar of statements.

use datafusion::sql::sqlparser::ast::{Ident, Query, TableFactor};
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::{Location, Token, TokenWithSpan};
use kiri_common::{Error, Result, SqlState};

use super::grammar::Grammar;
use super::lexer::{tokenize, too_complex};
use super::{
    Attributes, CreateTable, CreateView, ExplainStyle, Level, Listing, Name, ObjectKind, RowFilter,
    Statement, folded, located,
};

const MAX_NESTING: usize = 500;

/// Statements of PostgreSQL's that Kiri does not have, by their first word.
const UNSUPPORTED: &str = "ALTER CALL CHECKPOINT CLOSE CLUSTER COMMENT COPY CREATE DECLARE DELETE DISCARD DO DROP EXECUTE FETCH GRANT \
    IMPORT INSERT LISTEN LOAD LOCK MERGE MOVE NOTIFY PREPARE REFRESH REINDEX RELEASE REVOKE SAVEPOINT TRUNCATE UNLISTEN UPDATE VACUUM";

/// The statements of `sql`, of which there may be none.
pub fn parse(sql: &str) -> Result<Vec<Statement>> {
    let tokens = tokenize(sql)?;
    let parser = Parser::new(&Grammar)
        .with_recursion_limit(MAX_NESTING)
        .with_tokens_with_locations(tokens.clone());
    let mut reader = Reader { sql, tokens, parser };
    let mut statements = Vec::new();
    loop {
        while reader.parser.consume_token(&Token::SemiColon) {}
        if reader.at_end() {
            return Ok(statements);
        }
        statements.push(reader.statement()?);
        if !reader.at_end() {
            return Err(reader.unexpected());
        }
    }
}

struct Reader<'a> {
    sql: &'a str,
    tokens: Vec<TokenWithSpan>,
    parser: Parser<'a>,
}

impl<'a> Reader<'a> {
    fn at_end(&self) -> bool {
        matches!(self.parser.peek_token_ref().token, Token::EOF | Token::SemiColon)
    }

    /// The word `ahead` tokens from here in upper case, if it is an unquoted one.
    fn word(&self, ahead: usize) -> Option<String> {
        match &self.parser.peek_nth_token_ref(ahead).token {
            Token::Word(word) if word.quote_style.is_none() => {
                Some(word.value.to_ascii_uppercase())
            }
            _ => None,
        }
    }

    /// Consumes the words of `phrase` if they all come next, and not as the start of a dotted name.
    fn take(&mut self, phrase: &str) -> bool {
        let count = phrase.split(' ').count();
        let found = phrase
            .split(' ')
            .enumerate()
            .all(|(ahead, word)| self.word(ahead).as_deref() == Some(word))
            && self.parser.peek_nth_token_ref(count).token != Token::Period;
        if found {
            (0..count).for_each(|_| self.parser.advance_token());
        }
        found
    }

    fn take_any(&mut self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| self.take(phrase))
    }

    fn expect(&mut self, phrase: &str) -> Result<()> {
        if self.take(phrase) {
            Ok(())
        } else {
            Err(self.unexpected().detail(format!("Expected {phrase}.")))
        }
    }

    fn unexpected(&self) -> Error {
        self.syntax_error(Some(self.parser.peek_token_ref()))
    }

    fn syntax_error(&self, token: Option<&TokenWithSpan>) -> Error {
        match token.filter(|token| token.token != Token::EOF) {
            Some(token) => located(
                Error::new(SqlState::SYNTAX_ERROR, format!("syntax error at or near \"{token}\"")),
                token.span,
            ),
            None => {
                let end = self.tokens.last().map_or(Location::empty(), |token| token.span.end);
                Error::new(SqlState::SYNTAX_ERROR, "syntax error at end of input")
                    .at(end.line, end.column)
            }
        }
    }

    /// Runs a rule of `sqlparser`'s, and words its error as PostgreSQL would.
    fn stock<T>(
        &mut self,
        rule: impl FnOnce(&mut Parser<'a>) -> Result<T, ParserError>,
    ) -> Result<T> {
        rule(&mut self.parser).map_err(|error| {
            let (ParserError::ParserError(text) | ParserError::TokenizerError(text)) = error else {
                return too_complex();
            };
            let (reason, place) = text.rsplit_once(" at Line: ").unwrap_or((&text, ""));
            let place = place.split_once(", Column: ").and_then(|(line, column)| {
                Some(Location::new(line.parse().ok()?, column.parse().ok()?))
            });
            let token = self.tokens.iter().find(|token| Some(token.span.start) == place);
            let reason = reason
                .split(", found: ")
                .next()
                .unwrap_or(reason)
                .replace("Expected: ", "Expected ");
            self.syntax_error(token).detail(format!("{reason}."))
        })
    }

    fn name(&mut self) -> Result<Name> {
        let mut name = vec![self.stock(Parser::parse_identifier)?];
        while self.parser.consume_token(&Token::Period) {
            name.push(self.stock(Parser::parse_identifier)?);
        }
        Ok(name)
    }

    fn list<T>(&mut self, item: impl Fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.parser.consume_token(&Token::Comma) {
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// `(a, b)`, or nothing.
    fn columns(&mut self) -> Result<Vec<Ident>> {
        if !self.parser.consume_token(&Token::LParen) {
            return Ok(Vec::new());
        }
        let columns = self.list(|reader| reader.stock(Parser::parse_identifier))?;
        if self.word(0).is_some() {
            return Err(Error::unsupported("declaring the types of columns")
                .hint("Use CREATE TABLE ... AS with casts."));
        }
        self.stock(|parser| parser.expect_token(&Token::RParen))?;
        Ok(columns)
    }

    fn string(&mut self) -> Result<String> {
        let text = match &self.parser.peek_token_ref().token {
            Token::SingleQuotedString(text) | Token::EscapedStringLiteral(text) => text.clone(),
            Token::DollarQuotedString(text) => text.value.clone(),
            _ => return Err(self.unexpected().detail("Expected a string.")),
        };
        self.parser.advance_token();
        Ok(text)
    }

    fn query(&mut self) -> Result<Box<Query>> {
        self.stock(Parser::parse_query)
    }

    /// A table's name or `table(...)`, without the alias that `sqlparser` would make of a next word.
    fn table(&mut self) -> Result<Box<TableFactor>> {
        let is_call = self.word(0).as_deref() == Some("TABLE")
            && self.parser.peek_nth_token_ref(1).token == Token::LParen;
        if is_call {
            self.take("TABLE");
            return Ok(Box::new(TableFactor::TableFunction {
                expr: self.stock(Parser::parse_expr)?,
                alias: None,
            }));
        }
        if self.take("TABLE") {
            return self.table();
        }
        Ok(Box::new(TableFactor::Table {
            name: self.name()?.into(),
            alias: None,
            args: None,
            with_hints: Vec::new(),
            version: None,
            with_ordinality: false,
            partitions: Vec::new(),
            json_path: None,
            sample: None,
            index_hints: Vec::new(),
        }))
    }

    fn statement(&mut self) -> Result<Statement> {
        let first = self.word(0).unwrap_or_default();
        if matches!(first.as_str(), "SELECT" | "WITH" | "VALUES" | "TABLE")
            || self.parser.peek_token_ref().token == Token::LParen
        {
            return self.query().map(Statement::Query);
        }
        Ok(match () {
            () if self.take("EXPLAIN") => self.explain()?,
            () if self.take("EXECUTE PLAN") => Statement::ExecutePlan(self.string()?),
            () if self.take("CREATE TABLE") => self.create_table()?,
            () if self.take("CREATE VIEW") => self.create_view(false)?,
            () if self.take("CREATE OR REPLACE VIEW") => self.create_view(true)?,
            () if self.take("DROP TABLE") => self.drop(ObjectKind::Table)?,
            () if self.take("DROP VIEW") => self.drop(ObjectKind::View)?,
            () if self.take("ALTER SYSTEM") => self.alter(Level::AlterSystem)?,
            () if self.take("ALTER SESSION") => self.alter(Level::AlterSession)?,
            () if self.take("SET TRANSACTION") => {
                Statement::SetTransaction { read_only: self.transaction_modes()?, lasting: false }
            }
            () if self.take("SET SESSION CHARACTERISTICS AS TRANSACTION") => {
                Statement::SetTransaction { read_only: self.transaction_modes()?, lasting: true }
            }
            () if self.take("SET LOCAL") => self.set(Level::SetLocal)?,
            () if self.take_any(&["SET SESSION", "SET"]) => self.set(Level::Set)?,
            () if self.take("RESET") => {
                Statement::Set { level: Level::Reset, name: self.option_or_all()?, value: None }
            }
            () if self.take("SHOW") => self.show()?,
            () if self.take_any(&["DESCRIBE", "DESC"]) => self.describe()?,
            () if self.take("USE") => Statement::Use(self.name()?),
            () if self.take_any(&["ANALYZE", "ANALYSE"]) => self.analyze()?,
            () if self.take("REFRESH TABLE METADATA") => {
                _ = self.take("COLUMNS NONE")
                    || (self.take("COLUMNS") && !self.columns()?.is_empty());
                Statement::RefreshMetadata(self.table()?)
            }
            () if self.take_any(&["BEGIN", "START TRANSACTION"]) => {
                self.take_any(&["WORK", "TRANSACTION"]);
                self.transaction_modes().map(|_| Statement::Begin)?
            }
            () if self.take_any(&["COMMIT", "END"]) => self.end_transaction(Statement::Commit)?,
            () if self.take_any(&["ROLLBACK", "ABORT"]) => {
                self.end_transaction(Statement::Rollback)?
            }
            () if self.take_any(&["DEALLOCATE PREPARE", "DEALLOCATE"]) => {
                Statement::Deallocate(if self.take("ALL") {
                    None
                } else {
                    Some(folded(&self.stock(Parser::parse_identifier)?))
                })
            }
            () if self.take("DISCARD ALL") => Statement::DiscardAll,
            () if UNSUPPORTED.split(' ').any(|known| known == first) => {
                let object =
                    self.word(1).filter(|_| matches!(first.as_str(), "ALTER" | "CREATE" | "DROP"));
                return Err(Error::unsupported(
                    object.map_or(first.clone(), |object| format!("{first} {object}")),
                ));
            }
            () => return Err(self.unexpected()),
        })
    }

    fn explain(&mut self) -> Result<Statement> {
        let style = if self.take("PLAN") {
            let attributes = match () {
                () if self.take("INCLUDING ALL ATTRIBUTES") => Attributes::All,
                () if self.take("EXCLUDING ATTRIBUTES") => Attributes::None,
                () => {
                    self.take("INCLUDING ATTRIBUTES");
                    Attributes::Usual
                }
            };
            if self.take("WITH TYPE") {
                return Err(Error::unsupported("EXPLAIN PLAN WITH TYPE"));
            }
            let logical = !self.take("WITH IMPLEMENTATION") && self.take("WITHOUT IMPLEMENTATION");
            self.expect("FOR")?;
            ExplainStyle::Drill { logical, attributes }
        } else {
            self.explain_options()?
        };
        match self.statement()? {
            inner @ (Statement::Query(_)
            | Statement::CreateTable(_)
            | Statement::ExecutePlan(_)) => Ok(Statement::Explain(style, Box::new(inner))),
            _ => Err(Error::unsupported("EXPLAIN of this statement")),
        }
    }

    fn explain_options(&mut self) -> Result<ExplainStyle> {
        let (mut analyze, mut costs) = (self.take_any(&["ANALYZE", "ANALYSE"]), true);
        self.take("VERBOSE");
        let opens_query =
            matches!(self.word(1).as_deref(), None | Some("SELECT" | "WITH" | "VALUES"));
        if !opens_query && self.parser.consume_token(&Token::LParen) {
            let option = |reader: &mut Self| {
                let name = reader.stock(Parser::parse_identifier)?.value.to_ascii_uppercase();
                let is_bare =
                    matches!(reader.parser.peek_token_ref().token, Token::Comma | Token::RParen);
                Ok((
                    name,
                    if is_bare { "TRUE".to_owned() } else { reader.value()?.to_ascii_uppercase() },
                ))
            };
            for (name, value) in self.list(option)? {
                let on = !matches!(value.as_str(), "FALSE" | "OFF" | "0");
                match name.as_str() {
                    "ANALYZE" | "ANALYSE" => analyze = on,
                    "COSTS" => costs = on,
                    "VERBOSE" | "TIMING" | "SUMMARY" if on => {}
                    "FORMAT" if value == "TEXT" => {}
                    "VERBOSE" | "BUFFERS" | "SETTINGS" | "WAL" if !on => {}
                    _ => {
                        return Err(Error::unsupported(format_args!(
                            "the EXPLAIN option {name} {value}"
                        )));
                    }
                }
            }
            self.stock(|parser| parser.expect_token(&Token::RParen))?;
        }
        Ok(ExplainStyle::Postgres { analyze, costs })
    }

    fn create_table(&mut self) -> Result<Statement> {
        let if_not_exists = self.take("IF NOT EXISTS");
        let (name, columns) = (self.name()?, self.columns()?);
        let mut partition_by = Vec::new();
        if self.take("PARTITION BY") {
            partition_by = Some(self.columns()?)
                .filter(|keys| !keys.is_empty())
                .ok_or_else(|| self.unexpected())?;
        }
        self.expect("AS")?;
        Ok(Statement::CreateTable(CreateTable {
            name,
            columns,
            partition_by,
            if_not_exists,
            query: self.query()?,
        }))
    }

    fn create_view(&mut self, or_replace: bool) -> Result<Statement> {
        let if_not_exists = !or_replace && self.take("IF NOT EXISTS");
        let (name, columns) = (self.name()?, self.columns()?);
        self.expect("AS")?;
        let start = self.offset(self.parser.peek_token_ref().span.start);
        let query = self.query()?;
        let sql = self.sql[start..self.offset(self.parser.peek_token_ref().span.start)]
            .trim_end()
            .to_owned();
        Ok(Statement::CreateView(CreateView {
            name,
            columns,
            or_replace,
            if_not_exists,
            query,
            sql,
        }))
    }

    /// The byte at a location. The end of the input has none, and gives the length.
    fn offset(&self, location: Location) -> usize {
        let Some(line) = (location.line as usize).checked_sub(1) else { return self.sql.len() };
        let start: usize = self.sql.split_inclusive('\n').take(line).map(str::len).sum();
        let column =
            self.sql[start..].char_indices().nth((location.column as usize).saturating_sub(1));
        column.map_or(self.sql.len(), |(offset, _)| start + offset)
    }

    fn drop(&mut self, kind: ObjectKind) -> Result<Statement> {
        let if_exists = self.take("IF EXISTS");
        let names = self.list(Self::name)?;
        self.take_any(&["RESTRICT", "CASCADE"]);
        Ok(Statement::Drop { kind, names, if_exists })
    }

    fn analyze(&mut self) -> Result<Statement> {
        self.take("VERBOSE");
        let with_rows = self.word(0).as_deref() == Some("TABLE");
        let table = if self.at_end() { None } else { Some(self.table()?) };
        self.take("COMPUTE STATISTICS");
        let columns = self.columns()?;
        if let Some(word) = self.word(0).filter(|word| {
            matches!(word.as_str(), "ESTIMATE" | "SAMPLE" | "REFRESH" | "DROP" | "COLUMNS")
        }) {
            return Err(Error::unsupported(format_args!("ANALYZE with {word}")));
        }
        Ok(Statement::Analyze { table, columns, with_rows })
    }

    fn alter(&mut self, level: Level) -> Result<Statement> {
        if self.take("RESET") {
            return Ok(Statement::Set { level, name: self.option_or_all()?, value: None });
        }
        self.expect("SET")?;
        self.set(level)
    }

    fn option_or_all(&mut self) -> Result<Option<String>> {
        if self.take("ALL") { Ok(None) } else { self.option().map(Some) }
    }

    fn option(&mut self) -> Result<String> {
        const PHRASES: [(&str, &str); 2] =
            [("TIME ZONE", "TimeZone"), ("TRANSACTION ISOLATION LEVEL", "transaction_isolation")];
        if let Some((_, name)) = PHRASES.iter().find(|(phrase, _)| self.take(phrase)) {
            return Ok((*name).to_owned());
        }
        let mut name = self.stock(Parser::parse_identifier)?.value;
        while matches!(self.parser.peek_token_ref().token, Token::Period | Token::Minus)
            && !name.is_empty()
        {
            name += &self.parser.next_token().to_string();
            name += &self.stock(Parser::parse_identifier)?.value;
        }
        Ok(name)
    }

    /// A word, string or signed number, as text.
    fn value(&mut self) -> Result<String> {
        let sign = if self.parser.consume_token(&Token::Minus) { "-" } else { "" };
        _ = self.parser.consume_token(&Token::Plus);
        match self.parser.peek_token().token {
            Token::Number(number, _) => {
                self.parser.advance_token();
                Ok(format!("{sign}{number}"))
            }
            Token::Word(_) => Ok(self
                .name()?
                .iter()
                .map(|part| part.value.as_str())
                .collect::<Vec<_>>()
                .join(".")),
            _ => self.string(),
        }
    }

    fn set(&mut self, level: Level) -> Result<Statement> {
        let is_zone = self.word(0).as_deref() == Some("TIME");
        let name = match () {
            () if self.take("NAMES") => "client_encoding".to_owned(),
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
        } else {
            Some(self.list(Self::value)?.join(", "))
        };
        Ok(Statement::Set { level, name: Some(name), value })
    }

    fn show(&mut self) -> Result<Statement> {
        let place =
            |reader: &mut Self| reader.take_any(&["FROM", "IN"]).then(|| reader.name()).transpose();
        let listing = match () {
            () if self.take_any(&["SCHEMAS", "DATABASES"]) => Listing::Schemas,
            () if self.take("TABLES") => Listing::Tables(place(self)?),
            () if self.take("FILES") => Listing::Files(place(self)?),
            () => return self.option_or_all().map(Statement::Show),
        };
        let filter = match () {
            () if self.take("LIKE") => Some(RowFilter::Like(self.string()?)),
            () if self.take("WHERE") => {
                Some(RowFilter::Where(Box::new(self.stock(Parser::parse_expr)?)))
            }
            () => None,
        };
        Ok(Statement::List(listing, filter))
    }

    fn describe(&mut self) -> Result<Statement> {
        if matches!(self.word(0).as_deref(), Some("SCHEMA" | "DATABASE")) && self.word(1).is_some()
        {
            return Err(Error::unsupported("DESCRIBE SCHEMA"));
        }
        let table = match self.word(0).as_deref() {
            Some("SELECT" | "WITH") => Box::new(TableFactor::Derived {
                lateral: false,
                subquery: self.query()?,
                alias: None,
                sample: None,
            }),
            _ => self.table()?,
        };
        let pattern = if self.at_end() { None } else { Some(self.value()?) };
        Ok(Statement::List(Listing::Columns(table), pattern.map(RowFilter::Like)))
    }

    /// Whether the modes ask for a read-only transaction, if they say.
    fn transaction_modes(&mut self) -> Result<Option<bool>> {
        let mut read_only = None;
        while !self.at_end() {
            match () {
                () if self.take("READ ONLY") => read_only = Some(true),
                () if self.take("READ WRITE") => read_only = Some(false),
                () if self.take("ISOLATION LEVEL")
                    && self.take_any(&[
                        "SERIALIZABLE",
                        "REPEATABLE READ",
                        "READ COMMITTED",
                        "READ UNCOMMITTED",
                    ]) => {}
                () if self.take_any(&["DEFERRABLE", "NOT DEFERRABLE"])
                    || self.parser.consume_token(&Token::Comma) => {}
                () => return Err(self.unexpected()),
            }
        }
        Ok(read_only)
    }

    fn end_transaction(&mut self, statement: Statement) -> Result<Statement> {
        self.take_any(&["WORK", "TRANSACTION"]);
        match self.word(0).as_deref() {
            Some("TO") => Err(Error::unsupported("ROLLBACK TO SAVEPOINT")),
            Some("AND" | "PREPARED") => {
                Err(Error::unsupported("chaining or preparing a transaction"))
            }
            _ => Ok(statement),
        }
    }
}
