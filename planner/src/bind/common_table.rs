//! WITH, and WITH RECURSIVE.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::datasource::cte_worktable::CteWorkTable;
use datafusion::logical_expr::LogicalPlanBuilder;
use datafusion::sql::sqlparser::ast::{self, Ident, SetExpr, SetOperator, SetQuantifier};
use kiri_common::{Error, Result, SqlState};
use kiri_exec::types::{Family, NUMERIC, common_type, type_name};

use super::plan::{is_volatile, projection};
use super::{Binder, Relation, Typed, refuse, syntax_error};
use crate::syntax::folded;

/// A table of a WITH clause. It is bound anew at each use, with names of its own.
pub(super) struct CommonTable {
    name: String,
    columns: Vec<String>,
    source: Source,
    uses: AtomicUsize,
}

enum Source {
    /// With how many enclosing queries it can see.
    Query { query: Box<ast::Query>, recursive: bool, frames: usize },
    /// A recursive table as its own recursive term sees it: the rows of the last round.
    LastRound { table: String, schema: SchemaRef },
}

impl Binder<'_> {
    /// Brings the tables of `with` into scope. The caller takes them out again.
    pub(super) fn define_common_tables(&mut self, with: &ast::With) -> Result<()> {
        let enclosing = self.common_tables.len();
        for table in &with.cte_tables {
            let name = folded(&table.alias.name);
            if self.common_tables[enclosing..].iter().any(|known| known.name == name) {
                return Err(Error::new(
                    SqlState::DUPLICATE_ALIAS,
                    format!("WITH query name \"{name}\" specified more than once"),
                ));
            }
            let source = Source::Query {
                query: table.query.clone(),
                recursive: with.recursive,
                frames: self.frames.len(),
            };
            let columns = table.alias.columns.iter().map(|column| folded(&column.name)).collect();
            self.common_tables.push(Arc::new(CommonTable {
                name,
                columns,
                source,
                uses: AtomicUsize::new(0),
            }));
        }
        Ok(())
    }

    /// The table of a WITH clause that `name` means, if any.
    pub(super) fn common_table(
        &mut self,
        name: &[Ident],
        as_columns: bool,
    ) -> Result<Option<Relation>> {
        let [name] = name else { return Ok(None) };
        let Some(position) =
            self.common_tables.iter().rposition(|table| table.name == folded(name))
        else {
            return Ok(None);
        };
        let table = Arc::clone(&self.common_tables[position]);
        let is_repeat = table.uses.fetch_add(1, Ordering::Relaxed) > 0;
        let mut relation = match &table.source {
            Source::LastRound { .. } if is_repeat => {
                return Err(Error::new(
                    SqlState::INVALID_RECURSION,
                    format!(
                        "recursive reference to query \"{}\" must not appear more than once",
                        table.name
                    ),
                ));
            }
            Source::LastRound { table, schema } => {
                self.provided(table, Arc::new(CteWorkTable::new(table, Arc::clone(schema))), None)?
            }
            Source::Query { query, recursive, frames } => {
                // It sees what was in scope where it was defined.
                let later = (
                    self.common_tables.split_off(position),
                    self.frames.split_off((*frames).min(self.frames.len())),
                );
                let bound = if *recursive {
                    self.recursive(&table, query)
                } else {
                    self.query(query, as_columns)
                };
                self.common_tables.extend(later.0);
                self.frames.extend(later.1);
                self.settle_columns(bound?)?
            }
        };
        refuse([(
            is_repeat && is_volatile(&relation.plan)?,
            "a second use of a WITH query that calls a volatile function",
        )])?;
        relation.scope.rename(&table.name, &table.columns)?;
        Ok(Some(relation))
    }

    fn recursive(&mut self, table: &CommonTable, query: &ast::Query) -> Result<Relation> {
        let SetExpr::SetOperation { left, op: SetOperator::Union, set_quantifier, right } =
            &*query.body
        else {
            return self.query(query, false);
        };
        if query.with.is_some()
            || query.order_by.is_some()
            || query.limit_clause.is_some()
            || query.fetch.is_some()
        {
            return self.query(query, false);
        }
        let seed = self.body(left, false).and_then(|seed| self.settle_columns(seed))?;
        let mut labels: Vec<_> =
            seed.scope.columns.iter().map(|column| column.name.clone()).collect();
        labels.iter_mut().zip(&table.columns).for_each(|(label, given)| label.clone_from(given));
        // A decimal's digits may grow from round to round.
        let lasting = |value: &Typed| {
            if value.family() == Family::Decimal { NUMERIC } else { value.data_type.clone() }
        };
        let columns: Vec<_> = labels
            .iter()
            .zip(&seed.scope.columns)
            .map(|(label, column)| {
                let (name, own) = self.fresh_column(label, lasting(&column.value));
                (name, own.aliased(column.value.alias))
            })
            .collect();
        let fields: Vec<_> = columns
            .iter()
            .map(|(name, column)| Field::new(name, column.data_type.clone(), true))
            .collect();
        let name = self.fresh_name(&table.name);
        let source =
            Source::LastRound { table: name.clone(), schema: Arc::new(Schema::new(fields)) };
        let last_round = Arc::new(CommonTable {
            name: table.name.clone(),
            columns: labels.clone(),
            source,
            uses: AtomicUsize::new(0),
        });
        self.common_tables.push(Arc::clone(&last_round));
        let step = self.body(right, false);
        self.common_tables.pop();
        if last_round.uses.load(Ordering::Relaxed) == 0 {
            return step.and_then(|_| self.query(query, false));
        }
        let mut terms = Vec::new();
        for term in [seed, step?] {
            if term.scope.columns.len() != columns.len() {
                return Err(syntax_error("each UNION query must have the same number of columns"));
            }
            let mut exprs = Vec::new();
            for (own, (name, column)) in term.scope.columns.into_iter().zip(&columns) {
                if common_type(&own.value.data_type, &column.data_type).as_ref()
                    != Some(&column.data_type)
                {
                    let message = format!(
                        "recursive query \"{}\" has type {} in its first term but {} overall",
                        table.name,
                        type_name(&column.data_type),
                        own.value.type_name()
                    );
                    return Err(Error::new(SqlState::DATATYPE_MISMATCH, message)
                        .hint("Cast the output of the first term to the right type."));
                }
                exprs.push(self.convert(own.value, &column.data_type)?.expr.alias(name));
            }
            terms.push(projection(term.plan, exprs)?);
        }
        let [seed, step] =
            <[_; 2]>::try_from(terms).map_err(|_| Error::internal("a term went missing"))?;
        let plan = LogicalPlanBuilder::new(seed)
            .to_recursive_query(name, step, *set_quantifier != SetQuantifier::All)?
            .build()?;
        Ok(Relation::new(
            plan,
            labels.into_iter().zip(columns.into_iter().map(|(_, column)| column)),
        ))
    }
}
