//! A whole query: WITH, its body, ORDER BY and LIMIT.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::ScalarValue;
use datafusion::datasource::cte_worktable::CteWorkTable;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};
use datafusion::sql::sqlparser::ast::{
    self, Ident, LimitClause, OrderByKind, SetExpr, SetOperator, SetQuantifier,
};
use datafusion::sql::sqlparser::tokenizer::Span;
use kiri_common::{Error, Result, SqlState};
use kiri_exec::types::{common_type, type_name};

use super::plan::{is_volatile, projection, sort};
use super::scope::{Clause, Frame, Scope};
use super::select::named_output;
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

pub(super) fn order_keys(order_by: Option<&ast::OrderBy>) -> Result<&[ast::OrderByExpr]> {
    match order_by.map(|order_by| &order_by.kind) {
        None => Ok(&[]),
        Some(OrderByKind::Expressions(keys)) => Ok(keys),
        Some(OrderByKind::All(_)) => Err(Error::unsupported("ORDER BY ALL")),
    }
}

/// The number, if `key` is a bare whole one.
pub(super) fn ordinal(key: &ast::Expr) -> Option<(usize, Span)> {
    let ast::Expr::Value(literal) = key else { return None };
    let ast::Value::Number(digits, _) = &literal.value else { return None };
    Some((digits.parse().ok()?, literal.span))
}

impl Binder<'_> {
    /// `as_columns` is whether an outer query names `columns` of this one.
    pub(super) fn query(&mut self, query: &ast::Query, as_columns: bool) -> Result<Relation> {
        let is_foreign = query.for_clause.is_some()
            || query.settings.is_some()
            || query.format_clause.is_some()
            || !query.pipe_operators.is_empty();
        refuse([
            (!query.locks.is_empty(), "locking rows"),
            (is_foreign, "this clause of another dialect"),
        ])?;
        let enclosing = self.common_tables.len();
        for (with, table) in query
            .with
            .iter()
            .flat_map(|with| with.cte_tables.iter().map(move |table| (with, table)))
        {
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
        let relation = self.nested(|binder| {
            let relation = match &*query.body {
                SetExpr::Select(select) => {
                    binder.select(select, query.order_by.as_ref(), as_columns)?
                }
                body => binder
                    .body(body, as_columns)
                    .and_then(|relation| binder.order(relation, query.order_by.as_ref()))?,
            };
            binder.limit(relation, query)
        });
        self.common_tables.truncate(enclosing);
        relation
    }

    pub(super) fn body(&mut self, body: &SetExpr, as_columns: bool) -> Result<Relation> {
        match body {
            SetExpr::Select(select) => self.select(select, None, as_columns),
            SetExpr::Query(query) => self.query(query, as_columns),
            SetExpr::Values(values) => self.values(values),
            SetExpr::SetOperation { .. } => {
                self.nested(|binder| binder.set_operation(body, as_columns))
            }
            SetExpr::Table(_) => Err(Error::unsupported("TABLE").hint("Write SELECT * FROM.")),
            _ => Err(Error::unsupported("changing data inside a query")),
        }
    }

    /// ORDER BY over something other than a SELECT, which sees only the result's columns.
    fn order(&mut self, relation: Relation, order_by: Option<&ast::OrderBy>) -> Result<Relation> {
        let outputs: Vec<_> = relation
            .scope
            .columns
            .iter()
            .map(|column| (column.name.clone(), column.value.clone()))
            .collect();
        let (keys, frame) =
            self.within(Frame::new(relation.scope, Clause::Plain("ORDER BY")), |binder| {
                let key = |key: &ast::OrderByExpr| {
                    let named = named_output(&key.expr, &outputs, "ORDER BY")?
                        .map(|position| outputs[position].1.clone());
                    named
                        .map_or_else(|| binder.expr(&key.expr), Ok)
                        .and_then(|value| binder.sort_expr(value, &key.options))
                };
                order_keys(order_by)?.iter().map(key).collect::<Result<Vec<_>>>()
            })?;
        Ok(Relation { plan: sort(relation.plan, keys), scope: frame.scope })
    }

    fn limit(&mut self, relation: Relation, query: &ast::Query) -> Result<Relation> {
        let (limit, offset) = match &query.limit_clause {
            None => (None, None),
            Some(LimitClause::OffsetCommaLimit { offset, limit }) => (Some(limit), Some(offset)),
            Some(LimitClause::LimitOffset { limit, offset, limit_by }) => {
                refuse([(!limit_by.is_empty(), "LIMIT BY")])?;
                (limit.as_ref(), offset.as_ref().map(|offset| &offset.value))
            }
        };
        let mut fetch = self.row_count(limit, "LIMIT", SqlState::INVALID_ROW_COUNT_IN_LIMIT)?;
        if let Some(first) = &query.fetch {
            refuse([(first.with_ties || first.percent, "FETCH with ties or in percent")])?;
            fetch = first.quantity.as_ref().map_or(Ok(Some(1)), |count| {
                self.row_count(Some(count), "FETCH", SqlState::INVALID_ROW_COUNT_IN_LIMIT)
            })?;
        }
        let skip = self.row_count(offset, "OFFSET", SqlState::INVALID_ROW_COUNT_IN_OFFSET)?;
        if fetch.is_none() && skip.is_none() {
            return Ok(relation);
        }
        Ok(Relation {
            plan: LogicalPlanBuilder::new(relation.plan)
                .limit(skip.unwrap_or(0), fetch)?
                .build()?,
            scope: relation.scope,
        })
    }

    pub(super) fn row_count(
        &mut self,
        sql: Option<&ast::Expr>,
        what: &'static str,
        state: SqlState,
    ) -> Result<Option<usize>> {
        let Some(sql) = sql else { return Ok(None) };
        let (count, _) = self
            .within(Frame::new(Scope::default(), Clause::Plain(what)), |binder| binder.expr(sql))?;
        let count = if count.family().is_number() {
            self.convert(count, &DataType::Int64)?
        } else {
            self.require(count, &DataType::Int64, what)?
        };
        match self.constant(&count, &format!("a {what}"))? {
            ScalarValue::Int64(Some(..0)) => {
                Err(Error::new(state, format!("{what} must not be negative")))
            }
            // The optimizer adds offsets to limits.
            ScalarValue::Int64(count) => Ok(count.map(|count| (count as usize).min(1 << 60))),
            _ => Ok(None),
        }
    }

    fn values(&mut self, values: &ast::Values) -> Result<Relation> {
        let (rows, _) =
            self.within(Frame::new(Scope::default(), Clause::Plain("VALUES")), |binder| {
                values.rows.iter().map(|row| binder.exprs(&row.content)).collect::<Result<Vec<_>>>()
            })?;
        let width = rows.first().map_or(0, Vec::len);
        if width == 0 || rows.iter().any(|row| row.len() != width) {
            return Err(syntax_error("VALUES lists must all be the same length"));
        }
        let mut exprs = vec![Vec::with_capacity(width); rows.len()];
        let mut columns = Vec::new();
        for position in 0..width {
            let mut data_type = DataType::Null;
            for (row, value) in exprs
                .iter_mut()
                .zip(self.unify(rows.iter().map(|row| row[position].clone()).collect(), "VALUES")?)
            {
                let value = self.settle(value)?;
                refuse([(
                    super::subquery::has_subquery(&value.expr) || value.expr.contains_outer(),
                    "a subquery or an outer column in VALUES",
                )])?;
                row.push(value.expr);
                data_type = value.data_type;
            }
            let label = format!("column{}", position + 1);
            columns.push((self.fresh_column(&label, data_type), label));
        }
        let fields: Vec<_> = columns
            .iter()
            .map(|((name, column), _)| {
                arrow::datatypes::Field::new(name, column.data_type.clone(), true)
            })
            .collect();
        let schema = Arc::new(arrow::datatypes::Schema::new(fields).try_into()?);
        let plan = LogicalPlan::Values(datafusion::logical_expr::Values { schema, values: exprs });
        Ok(Relation::new(plan, columns.into_iter().map(|((_, column), label)| (label, column))))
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
            if value.family() == kiri_exec::types::Family::Decimal {
                kiri_exec::types::NUMERIC
            } else {
                value.data_type.clone()
            }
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
            .map(|(name, column)| {
                arrow::datatypes::Field::new(name, column.data_type.clone(), true)
            })
            .collect();
        let name = self.fresh_name(&table.name);
        let source = Source::LastRound {
            table: name.clone(),
            schema: Arc::new(arrow::datatypes::Schema::new(fields)),
        };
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
