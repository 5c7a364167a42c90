//! One SELECT: its clauses, and the order in which they become operators.

use datafusion::logical_expr::{Expr, LogicalPlan, SortExpr};
use datafusion::sql::sqlparser::ast::{
    self, GroupByExpr, SelectItem, SelectItemQualifiedWildcardKind,
};
use kiri_common::{Error, Result, SqlState};

use super::group::Grouping;
use super::label::label;
use super::plan::{expose_order, filter, projection, sort};
use super::query::ordinal;
use super::scope::{Clause, Frame, Scope, ScopeColumn, ambiguous, matching};
use super::table::name_parts;
use super::text_columns::Mentions;
use super::unnest::add_expansions;
use super::{Binder, Relation, Typed, refuse, syntax_error};
use crate::syntax::{folded, located};

const MAX_GROUPING_SETS: usize = 4096;

/// The expressions of a SELECT, bound but not yet placed.
#[derive(Default)]
struct Clauses {
    condition: Option<Expr>,
    /// The result's columns, then what only sorting and DISTINCT ON need.
    outputs: Vec<(String, Typed)>,
    width: usize,
    grouping: Option<Grouping>,
    having: Option<Expr>,
    /// Positions in `outputs`.
    order: Vec<(usize, ast::OrderByOptions)>,
    distinct_on: Vec<usize>,
}

fn is_wildcard(item: &SelectItem) -> bool {
    matches!(item, SelectItem::Wildcard(_) | SelectItem::QualifiedWildcard(..))
}

impl Binder<'_> {
    /// `as_columns` is whether an outer query names `columns` of this one.
    pub(super) fn select(
        &mut self,
        select: &ast::Select,
        order_by: Option<&ast::OrderBy>,
        as_columns: bool,
    ) -> Result<Relation> {
        refuse([
            (select.into.is_some(), "SELECT INTO"),
            (select.top.is_some(), "TOP"),
            (select.qualify.is_some(), "QUALIFY"),
            (select.exclude.is_some(), "EXCLUDE"),
            (
                select.prewhere.is_some()
                    || !select.connect_by.is_empty()
                    || !select.lateral_views.is_empty(),
                "this clause of another dialect",
            ),
            (
                !(select.cluster_by.is_empty()
                    && select.distribute_by.is_empty()
                    && select.sort_by.is_empty()),
                "CLUSTER, DISTRIBUTE or SORT BY",
            ),
        ])?;
        let mut mentions = Mentions::find(select, order_by);
        mentions.bare |= as_columns && select.projection.iter().any(is_wildcard);
        let Relation { mut plan, scope } = self.from(&select.from, &mentions)?;
        let frame = Frame {
            named_windows: select.named_window.clone(),
            ..Frame::new(scope, Clause::Select)
        };
        let (mut clauses, mut frame) =
            self.within(frame, |binder| binder.clauses(select, order_by))?;

        if let Some(condition) = clauses.condition {
            plan = filter(plan, condition)?;
        }
        let (mut windows, mut expansions) =
            (std::mem::take(&mut frame.windows), std::mem::take(&mut frame.expansions));
        let is_grouped =
            clauses.grouping.is_some() || clauses.having.is_some() || !frame.aggregates.is_empty();
        plan =
            keep_input_order(plan, if is_grouped { &mut frame.aggregates } else { &mut windows })?;
        if is_grouped {
            let uses = clauses
                .outputs
                .iter_mut()
                .map(|(_, value)| &mut value.expr)
                .chain(&mut clauses.having);
            let uses = uses
                .chain(windows.iter_mut().map(|(call, _)| call))
                .chain(expansions.iter_mut().map(|expansion| &mut expansion.array));
            plan = self.group(plan, clauses.grouping.unwrap_or_default(), &frame, uses)?;
        }
        if let Some(having) = clauses.having {
            plan = filter(plan, having)?;
        }
        plan = add_expansions(self.add_windows(plan, windows)?, expansions)?;
        let (mut plan, mut columns) =
            self.project(plan, clauses.outputs.iter().map(|(name, value)| (name.as_str(), value)))?;

        let keys = clauses
            .order
            .iter()
            .map(|(position, options)| self.sort_expr(columns[*position].clone(), options))
            .collect::<Result<Vec<_>>>()?;
        if matches!(select.distinct, Some(ast::Distinct::Distinct)) {
            if columns.len() > clauses.width {
                return Err(Error::new(
                    SqlState::INVALID_COLUMN_REFERENCE,
                    "for SELECT DISTINCT, ORDER BY expressions must appear in select list",
                ));
            }
            plan = self.distinct(plan, &columns)?;
        } else if !clauses.distinct_on.is_empty() {
            let on = clauses.distinct_on.iter().map(|position| columns[*position].clone());
            plan = self.first_of_each(plan, on.collect(), keys.clone())?;
        }
        plan = sort(plan, keys);
        columns.truncate(clauses.width);
        if plan.schema().fields().len() > clauses.width {
            plan = projection(plan, columns.iter().map(|column| column.expr.clone()).collect())?;
        }
        Ok(Relation::new(plan, clauses.outputs.into_iter().map(|(name, _)| name).zip(columns)))
    }

    fn clauses(
        &mut self,
        select: &ast::Select,
        order_by: Option<&ast::OrderBy>,
    ) -> Result<Clauses> {
        let mut clauses = Clauses::default();
        if let Some(sql) = &select.selection {
            clauses.condition = Some(
                self.in_clause(Clause::Where, |binder| binder.search_condition(sql, "WHERE"))?,
            );
        }
        clauses.outputs = self.outputs(&select.projection)?;
        clauses.width = clauses.outputs.len();
        clauses.grouping = self.in_clause(Clause::Plain("GROUP BY"), |binder| {
            binder.grouping(&select.group_by, &clauses.outputs)
        })?;
        self.frame()?.aliases.columns = clauses
            .outputs
            .iter()
            .map(|(name, value)| ScopeColumn::new(name.clone(), value.clone()))
            .collect();
        if let Some(sql) = &select.having {
            clauses.having = Some(
                self.in_clause(Clause::Having, |binder| binder.search_condition(sql, "HAVING"))?,
            );
        }
        for key in super::query::order_keys(order_by)? {
            let position = self.output_position(&key.expr, &mut clauses, "ORDER BY")?;
            clauses.order.push((position, key.options));
        }
        if let Some(ast::Distinct::On(keys)) = &select.distinct {
            for key in keys {
                let position = self.output_position(key, &mut clauses, "DISTINCT ON")?;
                clauses.distinct_on.push(position);
            }
            if !clauses
                .order
                .iter()
                .take(keys.len())
                .all(|(position, _)| clauses.distinct_on.contains(position))
            {
                return Err(Error::new(
                    SqlState::INVALID_COLUMN_REFERENCE,
                    "SELECT DISTINCT ON expressions must match initial ORDER BY expressions",
                ));
            }
        }
        Ok(clauses)
    }

    fn outputs(&mut self, items: &[SelectItem]) -> Result<Vec<(String, Typed)>> {
        let mut outputs = Vec::new();
        for item in items {
            let (relation, options) = match item {
                SelectItem::UnnamedExpr(sql) | SelectItem::ExprWithAlias { expr: sql, .. } => {
                    let value = self.expr(sql)?;
                    // NULL stays untyped for a UNION to decide.
                    let value = if value.data_type.is_null() { value } else { self.settle(value)? };
                    let name = match item {
                        // PostgreSQL would join two strings on separate lines, and refuse others.
                        SelectItem::ExprWithAlias { alias, .. }
                            if alias.quote_style == Some('\'') =>
                        {
                            return Err(located(
                                syntax_error(format!("syntax error at or near \"{alias}\"")),
                                alias.span,
                            ));
                        }
                        SelectItem::ExprWithAlias { alias, .. } => folded(alias),
                        _ => label(sql, &value, &self.frame()?.scope, outputs.len()),
                    };
                    outputs.push((name, value));
                    continue;
                }
                SelectItem::Wildcard(options) => (None, options),
                SelectItem::QualifiedWildcard(
                    SelectItemQualifiedWildcardKind::ObjectName(name),
                    options,
                ) => (name_parts(name).pop(), options),
                other => {
                    return Err(Error::unsupported(format_args!("{other} in the select list")));
                }
            };
            refuse([(!options.to_string().is_empty(), "a modifier after *")])?;
            let scope = &self.frame()?.scope;
            let columns = match relation {
                None if scope.columns.is_empty() => {
                    return Err(syntax_error("SELECT * with no tables specified is not valid"));
                }
                None => scope.visible().collect(),
                Some(relation) => scope.of_relation(&relation).ok_or_else(|| {
                    located(
                        Error::new(
                            SqlState::UNDEFINED_TABLE,
                            format!("missing FROM-clause entry for table \"{}\"", relation.value),
                        ),
                        relation.span,
                    )
                })?,
            };
            outputs.extend(
                columns.into_iter().map(|column| (column.name.clone(), column.value.clone())),
            );
        }
        Ok(outputs)
    }

    /// Where the value of a key is among the outputs, to which it is added if need be.
    fn output_position(
        &mut self,
        key: &ast::Expr,
        clauses: &mut Clauses,
        what: &str,
    ) -> Result<usize> {
        if let Some(position) = named_output(key, &clauses.outputs[..clauses.width], what)? {
            return Ok(position);
        }
        let value = self.expr(key)?;
        let value = self.settle(value)?;
        Ok(clauses.outputs.iter().position(|(_, known)| *known == value).unwrap_or_else(|| {
            clauses.outputs.push(("key".to_owned(), value));
            clauses.outputs.len() - 1
        }))
    }

    fn grouping(
        &mut self,
        group_by: &GroupByExpr,
        outputs: &[(String, Typed)],
    ) -> Result<Option<Grouping>> {
        let items = match group_by {
            GroupByExpr::Expressions(items, modifiers) if modifiers.is_empty() => items,
            other => return Err(Error::unsupported(other)),
        };
        let (mut grouping, mut sets) = (Grouping::default(), vec![Vec::new()]);
        for item in items {
            let mut lists = |lists: &[Vec<ast::Expr>]| {
                let mut list = |list: &Vec<ast::Expr>| {
                    list.iter()
                        .map(|key| self.group_key(key, outputs, &mut grouping.keys))
                        .collect::<Result<Vec<_>>>()
                };
                lists.iter().map(&mut list).collect::<Result<Vec<_>>>()
            };
            let choices: Vec<Vec<usize>> = match item {
                ast::Expr::GroupingSets(given) => lists(given)?,
                ast::Expr::Rollup(given) => lists(given).map(|parts| {
                    (0..=parts.len()).rev().map(|length| parts[..length].concat()).collect()
                })?,
                ast::Expr::Cube(given) if given.len() <= 12 => {
                    lists(given)?.iter().fold(vec![Vec::new()], |sets, part| {
                        product(&sets, &[part.clone(), Vec::new()])
                    })
                }
                ast::Expr::Tuple(keys) => lists(std::slice::from_ref(keys))?,
                key => lists(&[vec![key.clone()]])?,
            };
            if sets.len() * choices.len() > MAX_GROUPING_SETS {
                return Err(Error::new(
                    SqlState::STATEMENT_TOO_COMPLEX,
                    format!("too many grouping sets present (maximum {MAX_GROUPING_SETS})"),
                ));
            }
            sets = product(&sets, &choices);
        }
        grouping.sets = (sets.len() > 1).then_some(sets);
        Ok((!items.is_empty()).then_some(grouping))
    }

    /// The position of a key among `keys`. A name means an input column before it means an output.
    fn group_key(
        &mut self,
        sql: &ast::Expr,
        outputs: &[(String, Typed)],
        keys: &mut Vec<Typed>,
    ) -> Result<usize> {
        let frame = self.frame()?;
        let is_input = matches!(sql, ast::Expr::Identifier(name) if !matches!(frame.scope.position(None, name), Ok(None)));
        let key = match named_output(sql, if is_input { &[] } else { outputs }, "GROUP BY")? {
            Some(position) => outputs[position].1.clone(),
            None => self.expr(sql)?,
        };
        let (key, scope) = (self.settle(key)?, &self.frame()?.scope);
        let is_given = |used: &&datafusion::common::Column| {
            scope.columns.iter().any(|column| column.value.expr.try_as_col() == Some(used))
        };
        if !key.expr.column_refs().iter().all(is_given) {
            return Err(Error::new(
                SqlState::GROUPING_ERROR,
                "aggregate, window and set-returning functions are not allowed in GROUP BY",
            ));
        }
        Ok(keys.iter().position(|known| *known == key).unwrap_or_else(|| {
            keys.push(key);
            keys.len() - 1
        }))
    }

    pub(super) fn sort_expr(
        &mut self,
        value: Typed,
        options: &ast::OrderByOptions,
    ) -> Result<SortExpr> {
        let ascending = options.asc != Some(false);
        Ok(SortExpr::new(
            self.sort_key(value)?.expr,
            ascending,
            options.nulls_first.unwrap_or(!ascending),
        ))
    }

    pub(super) fn sort_keys(&mut self, keys: &[ast::OrderByExpr]) -> Result<Vec<SortExpr>> {
        keys.iter()
            .map(|key| self.expr(&key.expr).and_then(|value| self.sort_expr(value, &key.options)))
            .collect()
    }

    /// The select list and WHERE of a lateral subquery, computed beside the rows of `items`.
    pub(super) fn lateral_select(
        &mut self,
        items: Relation,
        left: &Scope,
        select: &ast::Select,
    ) -> Result<Relation> {
        let mut scope = items.scope;
        // The outer columns are in reach, but `*` means only the subquery's own.
        scope.columns.extend(
            left.columns.iter().map(|column| ScopeColumn {
                reach: super::scope::Reach::Implicit,
                ..column.clone()
            }),
        );
        let ((condition, outputs), _) = self.within(
            Frame::new(scope, Clause::Plain("a lateral subquery over UNNEST")),
            |binder| {
                let condition = select
                    .selection
                    .as_ref()
                    .map(|sql| binder.search_condition(sql, "WHERE"))
                    .transpose()?;
                Ok((condition, binder.outputs(&select.projection)?))
            },
        )?;
        let plan = match condition {
            Some(condition) => filter(items.plan, condition)?,
            None => items.plan,
        };
        self.with_columns(plan, outputs)
    }
}

/// Gives the order of a sorted subquery to those of `calls` that depend on one and name none.
fn keep_input_order(plan: LogicalPlan, calls: &mut [(Expr, String)]) -> Result<LogicalPlan> {
    let orders = calls.iter_mut().filter_map(|(call, _)| match call {
        Expr::AggregateFunction(call)
            if matches!(call.func.name(), "array_agg" | "string_agg") && !call.params.distinct =>
        {
            Some(&mut call.params.order_by)
        }
        Expr::WindowFunction(call)
            if matches!(call.fun.name(), "row_number" | "lag" | "lead" | "ntile") =>
        {
            Some(&mut call.params.order_by)
        }
        _ => None,
    });
    let unordered: Vec<_> = orders.filter(|order| order.is_empty()).collect();
    if unordered.is_empty() {
        return Ok(plan);
    }
    let (plan, order) = expose_order(plan)?;
    unordered.into_iter().for_each(|own| own.clone_from(&order));
    Ok(plan)
}

/// Every union of one of `sets` with one of `choices`.
fn product(sets: &[Vec<usize>], choices: &[Vec<usize>]) -> Vec<Vec<usize>> {
    let union = |set: &Vec<usize>, choice: &Vec<usize>| {
        set.iter()
            .chain(choice)
            .copied()
            .collect::<std::collections::BTreeSet<_>>()
            .into_iter()
            .collect()
    };
    sets.iter().flat_map(|set| choices.iter().map(move |choice| union(set, choice))).collect()
}

/// The output that `key` names by its position or its name, if it does.
pub(super) fn named_output(
    key: &ast::Expr,
    outputs: &[(String, Typed)],
    what: &str,
) -> Result<Option<usize>> {
    if let ast::Expr::Identifier(name) = key {
        let found = matching(name, outputs.iter().enumerate(), |(_, (own, _))| own);
        return match found.split_first() {
            Some(((_, first), rest)) if rest.iter().any(|(_, other)| other.1 != first.1) => {
                Err(ambiguous(name))
            }
            found => Ok(found.map(|((position, _), _)| *position)),
        };
    }
    let Some((number, span)) = ordinal(key) else { return Ok(None) };
    let error = || {
        located(
            Error::new(
                SqlState::INVALID_COLUMN_REFERENCE,
                format!("{what} position {number} is not in select list"),
            ),
            span,
        )
    };
    number.checked_sub(1).filter(|position| *position < outputs.len()).map(Some).ok_or_else(error)
}
