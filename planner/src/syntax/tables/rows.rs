//! The grammar of the statements that add, remove and rearrange a table's rows.

use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;
use kiri_common::Result;

use super::{Delete, Insert, TableStatement};
use crate::syntax::reader::Reader;

impl Reader<'_> {
    pub(super) fn insert(&mut self) -> Result<TableStatement> {
        self.expect("INTO")?;
        let name = self.name()?;
        if self.take("AS") {
            self.identifier()?;
        }
        let opens_query = matches!(self.word(1).as_deref(), Some("SELECT" | "WITH" | "VALUES"))
            || self.parser.peek_nth_token_ref(1).token == Token::LParen;
        let columns = if opens_query { Vec::new() } else { self.columns()? };
        self.refuse(&["OVERRIDING"])?;
        let query = if self.take("DEFAULT VALUES") { None } else { Some(self.query()?) };
        self.refuse(&["ON CONFLICT", "RETURNING"])?;
        Ok(TableStatement::Insert(Insert { name, columns, query }))
    }

    pub(super) fn delete(&mut self) -> Result<TableStatement> {
        self.expect("FROM")?;
        self.take("ONLY");
        let name = self.name()?;
        let is_keyword = matches!(self.word(0).as_deref(), Some("USING" | "WHERE" | "RETURNING"));
        let has_alias = self.take("AS") || !(is_keyword || self.at_end());
        let alias = has_alias.then(|| self.identifier()).transpose()?;
        let table = |reader: &mut Self| reader.stock(Parser::parse_table_and_joins);
        let using = if self.take("USING") { self.list(table)? } else { Vec::new() };
        self.refuse(&["WHERE CURRENT OF"])?;
        let condition = self.take("WHERE").then(|| self.expression()).transpose()?;
        self.refuse(&["RETURNING"])?;
        Ok(TableStatement::Delete(Delete {
            name,
            alias,
            using,
            condition: condition.map(Box::new),
        }))
    }

    pub(super) fn truncate(&mut self) -> Result<TableStatement> {
        self.take("ONLY");
        let names = self.list(Self::name)?;
        self.take_any(&["RESTART IDENTITY", "CONTINUE IDENTITY"]);
        self.take_any(&["RESTRICT", "CASCADE"]);
        Ok(TableStatement::Truncate(names))
    }

    /// Every form sorts and merges, since a DELETE leaves nothing to reclaim.
    pub(super) fn vacuum(&mut self) -> Result<TableStatement> {
        let listed = self.columns()?;
        self.take_any(&["SORT ONLY", "SORT", "FULL"]);
        self.take("VERBOSE");
        let analyze = self.take("ANALYZE")
            || listed.iter().any(|option| option.value.eq_ignore_ascii_case("analyze"));
        let name = if self.at_end() { None } else { Some(self.name()?) };
        Ok(TableStatement::Vacuum { name, analyze })
    }
}
