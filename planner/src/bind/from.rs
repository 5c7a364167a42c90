//! FROM: tables, subqueries, functions, and the joins between them.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::{JoinConstraint as Constraint, NullEquality};
use datafusion::logical_expr::utils::split_conjunction_owned;
use datafusion::logical_expr::{Expr, Join, JoinType, LogicalPlan, LogicalPlanBuilder, Operator};
use datafusion::sql::sqlparser::ast::{
    self, FunctionArg, FunctionArgExpr, Ident, JoinConstraint, JoinOperator, TableFactor,
    TableWithJoins,
};
use kiri_common::{Error, Result, SqlState, same_name};

use super::decorrelate::from_outside;
use super::operator::balanced;
use super::scope::{Clause, Frame, Reach, Scope, ScopeColumn};
use super::subquery::{filter, has_subquery};
use super::table::name_parts;
use super::text_columns::Mentions;
use super::{Binder, Relation, Typed, extend, refuse, set_functions, syntax_error};
use crate::syntax::{folded, located};

pub(super) fn alias_of(factor: &TableFactor) -> Option<&ast::TableAlias> {
    use TableFactor as F;
    match factor {
        F::Table { alias, .. }
        | F::Derived { alias, .. }
        | F::TableFunction { alias, .. }
        | F::Function { alias, .. }
        | F::UNNEST { alias, .. }
        | F::NestedJoin { alias, .. } => alias.as_ref(),
        _ => None,
    }
}

/// What the columns of `factor` are qualified by.
fn name_of(factor: &TableFactor) -> Option<String> {
    match (alias_of(factor), factor) {
        (Some(alias), _) => Some(folded(&alias.name)),
        (None, TableFactor::Table { name, .. } | TableFactor::Function { name, .. }) => {
            name_parts(name).last().map(folded)
        }
        _ => None,
    }
}

/// A call of a function that returns rows.
struct RowSource<'a> {
    name: String,
    args: Vec<&'a ast::Expr>,
    ordinality: bool,
}

fn row_source(factor: &TableFactor) -> Result<Option<RowSource<'_>>> {
    let (name, args, ordinality) = match factor {
        TableFactor::UNNEST { array_exprs, with_offset: false, with_ordinality, .. } => {
            return Ok(Some(RowSource {
                name: "unnest".into(),
                args: array_exprs.iter().collect(),
                ordinality: *with_ordinality,
            }));
        }
        TableFactor::Table { name, args: Some(args), with_ordinality, .. } => {
            (name, &args.args, *with_ordinality)
        }
        TableFactor::Function { name, args, with_ordinality, .. } => (name, args, *with_ordinality),
        _ => return Ok(None),
    };
    let plain = |arg| match arg {
        &FunctionArg::Unnamed(FunctionArgExpr::Expr(ref arg)) => Ok(arg),
        _ => Err(syntax_error("a format's arguments need table() around them")
            .hint("Write table(dfs.`path`(type => 'text')).")),
    };
    let name = name_parts(name).last().map(folded).unwrap_or_default();
    Ok(Some(RowSource { name, args: args.iter().map(plain).collect::<Result<_>>()?, ordinality }))
}

pub(super) fn join(
    left: LogicalPlan,
    right: LogicalPlan,
    join_type: JoinType,
    condition: Option<Expr>,
) -> Result<LogicalPlan> {
    let join = Join::try_new(
        Arc::new(left),
        Arc::new(right),
        Vec::new(),
        condition,
        join_type,
        Constraint::On,
        NullEquality::NullEqualsNothing,
        false,
    )?;
    Ok(LogicalPlan::Join(join))
}

pub(super) fn beside(mut left: Scope, right: Scope) -> Result<Scope> {
    let mut aliases: Vec<_> =
        right.columns.iter().filter_map(|column| column.relation.as_ref()).collect();
    aliases.dedup();
    if let Some(twice) = aliases
        .into_iter()
        .find(|alias| left.columns.iter().any(|column| column.relation.as_ref() == Some(alias)))
    {
        return Err(Error::new(
            SqlState::DUPLICATE_ALIAS,
            format!("table name \"{twice}\" specified more than once"),
        ));
    }
    left.columns.extend(right.columns);
    Ok(left)
}

pub(super) fn one_row() -> Result<Relation> {
    Ok(Relation { plan: LogicalPlanBuilder::empty(true).build()?, scope: Scope::default() })
}

impl Binder<'_> {
    pub(super) fn from(
        &mut self,
        items: &[TableWithJoins],
        mentions: &Mentions,
    ) -> Result<Relation> {
        let is_single = matches!(items, [only] if only.joins.is_empty());
        let relation = self
            .join_list(items, &|alias| (mentions.bare && is_single) || mentions.through(alias))?;
        // Among several tables, a bare `columns` means the one without a header, if there is one.
        if mentions.bare
            && !is_single
            && !relation.scope.visible().any(|column| same_name(&column.name, "columns"))
        {
            return self.join_list(items, &|_| true);
        }
        Ok(relation)
    }

    /// `as_columns` says, by alias, which tables the query wants as Drill reads them.
    fn join_list(
        &mut self,
        items: &[TableWithJoins],
        as_columns: &dyn Fn(&str) -> bool,
    ) -> Result<Relation> {
        let mut all: Option<Relation> = None;
        for item in items {
            // An inner or left join can take everything before the comma as its left side, which
            // lets it hold lateral items. A right or full join would then mean something else.
            let stands_alone = item.joins.iter().any(|join| {
                matches!(
                    join.join_operator,
                    JoinOperator::Right(_)
                        | JoinOperator::RightOuter(_)
                        | JoinOperator::FullOuter(_)
                )
            }) || item.joins.iter().any(|join| {
                matches!(
                    join_kind(&join.join_operator),
                    Ok((_, JoinConstraint::Using(_) | JoinConstraint::Natural))
                )
            });
            let (before, left) = if stands_alone { (all, None) } else { (None, all) };
            let mut relation = match left {
                Some(left) => self.join_factor(
                    left,
                    &item.relation,
                    JoinType::Inner,
                    &JoinConstraint::None,
                    as_columns,
                )?,
                None => self.any_factor(&item.relation, as_columns)?,
            };
            for step in &item.joins {
                let (join_type, constraint) = join_kind(&step.join_operator)?;
                relation =
                    self.join_factor(relation, &step.relation, join_type, constraint, as_columns)?;
            }
            all = Some(match before {
                Some(left) => {
                    self.join_relations(left, relation, JoinType::Inner, &JoinConstraint::None)?
                }
                None => relation,
            });
        }
        all.map_or_else(one_row, Ok)
    }

    fn any_factor(
        &mut self,
        factor: &TableFactor,
        as_columns: &dyn Fn(&str) -> bool,
    ) -> Result<Relation> {
        let TableFactor::NestedJoin { table_with_joins, .. } = factor else {
            return self.factor(factor, as_columns(&name_of(factor).unwrap_or_default()));
        };
        let mut relation = self.nested(|binder| {
            binder.join_list(std::slice::from_ref(table_with_joins), as_columns)
        })?;
        apply_alias(&mut relation.scope, factor)?;
        Ok(relation)
    }

    /// One item of FROM that depends on none before it.
    pub(super) fn factor(&mut self, factor: &TableFactor, as_columns: bool) -> Result<Relation> {
        if let Some(source) = row_source(factor)? {
            return self.function_rows(one_row()?, &source, factor, false);
        }
        let mut relation = match factor {
            TableFactor::Table {
                name,
                sample: None,
                version: None,
                json_path: None,
                with_hints,
                ..
            } if with_hints.is_empty() => {
                let name = name_parts(name);
                match self.common_table(&name, as_columns)? {
                    Some(relation) => relation,
                    None => self.named_table(&name, BTreeMap::new(), as_columns)?,
                }
            }
            TableFactor::TableFunction { expr, .. } => {
                let (name, arguments) = self.table_call(expr)?;
                self.named_table(&name, arguments, as_columns)?
            }
            TableFactor::Derived { subquery, sample: None, .. } => {
                let relation = self.query(subquery, as_columns)?;
                self.settle_columns(relation)?
            }
            other => return Err(Error::unsupported(format_args!("{other} in FROM"))),
        };
        apply_alias(&mut relation.scope, factor)?;
        Ok(relation)
    }

    /// The rows of a function for each row of `left`. Only the function's columns are in scope.
    fn function_rows(
        &mut self,
        left: Relation,
        source: &RowSource,
        factor: &TableFactor,
        keep_empty: bool,
    ) -> Result<Relation> {
        let stands_alone =
            left.scope.columns.is_empty() && matches!(left.plan, LogicalPlan::EmptyRelation(_));
        let (args, _) = self
            .within(Frame::new(left.scope, Clause::Plain("functions in FROM")), |binder| {
                binder.exprs(source.args.iter().copied())
            })?;
        let is_constant = |arg: &Typed| !has_subquery(&arg.expr) && !arg.expr.contains_outer();
        let mut relation = match source.name.as_str() {
            "generate_series"
                if stands_alone
                    && !source.ordinality
                    && args.iter().all(is_constant)
                    && self.own_series_type(&args).is_none() =>
            {
                self.series_table(args)?
            }
            "unnest" | "flatten" if !args.is_empty() => {
                self.unnest_arrays(left.plan, args, &source.name, source.ordinality, keep_empty)?
            }
            name if set_functions::NAMES.contains(&name) => {
                let rows = vec![self.set_function(name, args)?];
                self.unnest_arrays(left.plan, rows, name, source.ordinality, keep_empty)?
            }
            // Any other function gives one row.
            name => {
                refuse([(source.ordinality, "WITH ORDINALITY on this function")])?;
                let value = self.function(name, args).and_then(|value| self.settle(value))?;
                self.with_columns(left.plan, [(name.to_owned(), value)])?
            }
        };
        let width = relation.scope.columns.len() - usize::from(source.ordinality);
        match (alias_of(factor), relation.scope.columns.first_mut()) {
            _ if set_functions::OF_RECORDS.contains(&source.name.as_str()) => {
                relation = self.spread_first(relation)?;
            }
            // The alias of a function with one column names that column too.
            (Some(alias), Some(first)) if width == 1 => first.name = folded(&alias.name),
            _ => {}
        }
        apply_alias(&mut relation.scope, factor)?;
        Ok(relation)
    }

    /// `plan` with `values` beside its own columns. Only those values are in scope.
    pub(super) fn with_columns(
        &mut self,
        plan: LogicalPlan,
        values: impl IntoIterator<Item = (String, Typed)>,
    ) -> Result<Relation> {
        let (mut computed, mut columns) = (Vec::new(), Vec::new());
        for (label, value) in values {
            let value = self.settle(value)?;
            let (name, column) = self.fresh_column(&label, value.data_type);
            computed.push(value.expr.alias(name));
            columns.push((label, column.aliased(value.alias)));
        }
        Ok(Relation::new(extend(plan, computed)?, columns))
    }

    /// Puts the members of the first column, a struct, in its place.
    fn spread_first(&mut self, relation: Relation) -> Result<Relation> {
        let (mut columns, mut members) = (relation.scope.columns.into_iter(), Vec::new());
        if let Some(ScopeColumn { value: record, .. }) = columns.next()
            && let DataType::Struct(fields) = &record.data_type
        {
            for name in fields.iter().map(|field| field.name()) {
                members.push((name.clone(), self.member(record.clone(), &Ident::new(name))?));
            }
        }
        members.extend(columns.map(|column| (column.name, column.value)));
        self.with_columns(relation.plan, members)
    }

    fn join_factor(
        &mut self,
        left: Relation,
        factor: &TableFactor,
        join_type: JoinType,
        constraint: &JoinConstraint,
        as_columns: &dyn Fn(&str) -> bool,
    ) -> Result<Relation> {
        let is_true = |sql: &ast::Expr| matches!(sql, ast::Expr::Value(value) if value.value == ast::Value::Boolean(true));
        let unconditional = matches!(constraint, JoinConstraint::None)
            || matches!(constraint, JoinConstraint::On(sql) if is_true(sql));
        let can_extend = (join_type == JoinType::Left && unconditional)
            || (join_type == JoinType::Inner
                && matches!(constraint, JoinConstraint::None | JoinConstraint::On(_)));
        let scope = left.scope.clone();
        // What needs no join is tried first. It fails on an aggregate, for one.
        if let TableFactor::Derived { lateral: true, subquery, .. } = factor
            && join_type == JoinType::Inner
            && unconditional
            && let Some((select, inner)) = lateral_function(subquery)?
        {
            let left = Relation { plan: left.plan.clone(), scope: scope.clone() };
            let items = self.function_rows(left, &inner, &select.from[0].relation, false);
            if let Ok(mut relation) =
                items.and_then(|items| self.lateral_select(items, &scope, select))
            {
                apply_alias(&mut relation.scope, factor)?;
                return Ok(Relation { plan: relation.plan, scope: beside(scope, relation.scope)? });
            }
        }
        let extended = match (row_source(factor)?, factor) {
            (Some(source), _) if can_extend && self.uses_scope(&source.args, &scope)? => {
                self.function_rows(left, &source, factor, join_type == JoinType::Left)?
            }
            (Some(_), _) | (None, TableFactor::Derived { lateral: true, .. }) => {
                let (right, _) = self
                    .within(Frame::new(scope, Clause::Plain("FROM")), |binder| {
                        binder.factor(factor, false)
                    })?;
                return self.join_relations(left, right, join_type, constraint);
            }
            _ => {
                let right = self.any_factor(factor, as_columns)?;
                return self.join_relations(left, right, join_type, constraint);
            }
        };
        let scope = beside(scope, extended.scope)?;
        let JoinConstraint::On(sql) = constraint else {
            return Ok(Relation { plan: extended.plan, scope });
        };
        let (condition, scope) = self.join_condition(sql, scope)?;
        Ok(Relation { plan: filter(extended.plan, condition)?, scope })
    }

    fn uses_scope(&mut self, args: &[&ast::Expr], scope: &Scope) -> Result<bool> {
        let (args, _) = self
            .within(Frame::new(scope.clone(), Clause::Plain("functions in FROM")), |binder| {
                binder.exprs(args.iter().copied())
            })?;
        Ok(args.iter().any(|arg| arg.expr.any_column_refs()))
    }

    fn join_condition(&mut self, sql: &ast::Expr, scope: Scope) -> Result<(Expr, Scope)> {
        let frame = Frame::new(scope, Clause::Plain("JOIN conditions"));
        self.within(frame, |binder| binder.search_condition(sql, "JOIN/ON"))
            .map(|(condition, frame)| (condition, frame.scope))
    }

    fn join_relations(
        &mut self,
        left: Relation,
        right: Relation,
        join_type: JoinType,
        constraint: &JoinConstraint,
    ) -> Result<Relation> {
        let (condition, scope) = match constraint {
            JoinConstraint::None => (None, beside(left.scope, right.scope)?),
            JoinConstraint::On(sql) => {
                let (condition, scope) =
                    self.join_condition(sql, beside(left.scope, right.scope)?)?;
                (Some(condition), scope)
            }
            JoinConstraint::Using(names) => self.using(
                left.scope,
                right.scope,
                &names.iter().flat_map(name_parts).collect::<Vec<_>>(),
                join_type,
            )?,
            JoinConstraint::Natural => {
                let shared = left.scope.visible().filter(|own| {
                    right.scope.visible().any(|other| same_name(&own.name, &other.name))
                });
                let names: Vec<_> =
                    shared.map(|column| Ident::with_quote('"', &column.name)).collect();
                self.using(left.scope, right.scope, &names, join_type)?
            }
        };
        let plan = match condition {
            // Such a condition picks the right rows for each left row, as a lateral item would.
            Some(condition) if has_subquery(&condition) && join_type == JoinType::Left => {
                let (late, early): (Vec<_>, Vec<_>) =
                    split_conjunction_owned(condition).into_iter().partition(has_subquery);
                let late = from_outside(balanced(late, Operator::And), left.plan.schema())?;
                join(
                    left.plan,
                    filter(right.plan, late)?,
                    join_type,
                    Some(balanced(early, Operator::And)),
                )?
            }
            Some(condition) if has_subquery(&condition) => {
                refuse([(
                    join_type != JoinType::Inner,
                    "a subquery in the condition of a right or full join",
                )])?;
                filter(join(left.plan, right.plan, join_type, None)?, condition)?
            }
            condition => join(left.plan, right.plan, join_type, condition)?,
        };
        Ok(Relation { plan, scope })
    }

    fn using(
        &mut self,
        mut left: Scope,
        mut right: Scope,
        names: &[Ident],
        join_type: JoinType,
    ) -> Result<(Option<Expr>, Scope)> {
        let (mut conditions, mut merged) = (Vec::new(), Scope::default());
        for name in names {
            let take = |scope: &mut Scope, side: &str| {
                let message = format!(
                    "column \"{}\" specified in USING clause does not exist in {side} table",
                    name.value
                );
                let position = scope.position(None, name)?.ok_or_else(|| {
                    located(Error::new(SqlState::UNDEFINED_COLUMN, message), name.span)
                })?;
                scope.columns[position].reach = Reach::Qualified;
                Ok::<_, Error>(scope.columns[position].clone())
            };
            let (a, b) = (take(&mut left, "left")?, take(&mut right, "right")?);
            conditions.push(self.compare(a.value.clone(), Operator::Eq, b.value.clone())?);
            let value = match join_type {
                JoinType::Full => self.function("coalesce", vec![a.value, b.value])?,
                JoinType::Right => b.value,
                _ => a.value,
            };
            merged.columns.push(ScopeColumn::new(a.name, value));
        }
        Ok((Some(balanced(conditions, Operator::And)), beside(merged, beside(left, right)?)?))
    }
}

fn join_kind(operator: &JoinOperator) -> Result<(JoinType, &JoinConstraint)> {
    use JoinOperator as J;
    let (join_type, constraint) = match operator {
        J::CrossJoin(constraint) => return Ok((JoinType::Inner, constraint)),
        J::Join(constraint) | J::Inner(constraint) => (JoinType::Inner, constraint),
        J::Left(constraint) | J::LeftOuter(constraint) => (JoinType::Left, constraint),
        J::Right(constraint) | J::RightOuter(constraint) => (JoinType::Right, constraint),
        J::FullOuter(constraint) => (JoinType::Full, constraint),
        _ => {
            return Err(Error::unsupported("this kind of join")
                .hint("Semi and anti joins are written with EXISTS."));
        }
    };
    if *constraint == JoinConstraint::None {
        Err(syntax_error("JOIN needs ON or USING"))
    } else {
        Ok((join_type, constraint))
    }
}

/// Recognizes Drill's `LATERAL (SELECT ... FROM UNNEST(t.a) u(x))`, which needs no join.
fn lateral_function(query: &ast::Query) -> Result<Option<(&ast::Select, RowSource<'_>)>> {
    let ast::SetExpr::Select(select) = &*query.body else { return Ok(None) };
    let is_plain = query.with.is_none()
        && query.order_by.is_none()
        && query.limit_clause.is_none()
        && query.fetch.is_none()
        && select.distinct.is_none();
    let ungrouped = select.having.is_none()
        && matches!(&select.group_by, ast::GroupByExpr::Expressions(keys, _) if keys.is_empty());
    match &select.from[..] {
        [only] if is_plain && ungrouped && only.joins.is_empty() => {
            Ok(row_source(&only.relation)?.map(|source| (&**select, source)))
        }
        _ => Ok(None),
    }
}

fn apply_alias(scope: &mut Scope, factor: &TableFactor) -> Result<()> {
    let columns: Vec<_> = alias_of(factor)
        .iter()
        .flat_map(|alias| &alias.columns)
        .map(|column| folded(&column.name))
        .collect();
    name_of(factor).map_or(Ok(()), |name| scope.rename(&name, &columns))
}
