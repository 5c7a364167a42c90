//! GROUP BY.

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Expr, GroupingSet, LogicalPlan};
use kiri_common::{Error, Result, SqlState};
use kiri_exec::types::Family;

use super::plan::{aggregate, extend};
use super::scope::Frame;
use super::subquery::has_subquery;
use super::{Binder, Typed};

/// The keys of GROUP BY, and with ROLLUP and its kin, the sets of them to group by.
#[derive(Default)]
pub(super) struct Grouping {
    pub keys: Vec<Typed>,
    pub sets: Option<Vec<Vec<usize>>>,
}

/// Fails if `expr` uses a column of `input` that is not among `keys`.
fn check_grouped(expr: &Expr, input: &LogicalPlan, keys: &[Expr], frame: &Frame) -> Result<()> {
    let mut used = Vec::new();
    expr.apply(|inner| {
        match inner {
            Expr::Column(column) => used.push(column.clone()),
            other => used.extend(super::subquery::outer_columns(other)),
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    let is_loose = |column: &datafusion::common::Column| {
        input.schema().has_column(column) && !keys.contains(&Expr::Column(column.clone()))
    };
    let Some(loose) = used.into_iter().find(is_loose) else { return Ok(()) };
    let known =
        frame.scope.columns.iter().find(|column| column.value.expr.try_as_col() == Some(&loose));
    let name = known.map_or(&loose.name, |column| &column.name);
    Err(Error::new(
        SqlState::GROUPING_ERROR,
        format!(
            "column \"{name}\" must appear in the GROUP BY clause or be used in an aggregate function"
        ),
    ))
}

impl Binder<'_> {
    /// Adds the grouping operator, and rewrites `uses`, which are over its input, to be over it.
    pub(super) fn group<'u>(
        &mut self,
        plan: LogicalPlan,
        grouping: Grouping,
        frame: &Frame,
        uses: impl Iterator<Item = &'u mut Expr>,
    ) -> Result<LogicalPlan> {
        let (mut computed, mut replacements, mut windows) = (Vec::new(), Vec::new(), Vec::new());
        for key in &grouping.keys {
            let column = match key.expr {
                _ if key.family() == Family::Interval => {
                    let (name, column) = self.fresh_column("key", key.data_type.clone());
                    windows.push((self.representative(key)?, name));
                    column.expr
                }
                Expr::Column(_) => key.expr.clone(),
                _ => {
                    let (name, column) = self.fresh_column("key", key.data_type.clone());
                    computed.push(key.expr.clone().alias(name));
                    column.expr
                }
            };
            replacements.push((key.expr.clone(), column));
        }
        let replace = |expr: Expr| {
            let rewritten = expr.transform_down(|expr| {
                match replacements
                    .iter()
                    .find(|(key, _)| *key == expr && key.as_literal().is_none())
                {
                    Some((_, column)) => {
                        Ok(Transformed::new(column.clone(), true, TreeNodeRecursion::Jump))
                    }
                    None => Ok(Transformed::no(expr)),
                }
            });
            rewritten.data()
        };
        let mut aggregates = Vec::new();
        for (call, name) in &frame.aggregates {
            let is_grouping =
                matches!(call, Expr::AggregateFunction(call) if call.func.name() == "grouping");
            let call = if is_grouping {
                let call = replace(call.clone())?;
                let is_key = |arg: &Expr| replacements.iter().any(|(_, column)| column == arg);
                if matches!(&call, Expr::AggregateFunction(call) if !call.params.args.iter().all(is_key))
                {
                    return Err(Error::new(
                        SqlState::GROUPING_ERROR,
                        "arguments to GROUPING must be grouping expressions of the associated query level",
                    ));
                }
                call
            } else {
                self.hoist_subqueries(call.clone(), &mut computed)?
            };
            aggregates.push(call.alias(name));
        }
        let input = extend(self.add_windows(plan, windows)?, computed)?;
        let key_columns: Vec<_> = replacements.iter().map(|(_, column)| column.clone()).collect();
        for used in uses {
            // A constant that is a key is NULL in the sets that leave it out.
            *used =
                match replacements.iter().find(|(key, _)| key == used && grouping.sets.is_some()) {
                    Some((_, column)) => column.clone(),
                    None => replace(std::mem::take(used))?,
                };
            check_grouped(used, &input, &key_columns, frame)?;
        }
        let keys = match grouping.sets {
            Some(sets) => vec![Expr::GroupingSet(GroupingSet::GroupingSets(
                sets.iter()
                    .map(|set| set.iter().map(|key| key_columns[*key].clone()).collect())
                    .collect(),
            ))],
            None => key_columns,
        };
        if keys.is_empty() && aggregates.is_empty() {
            aggregates.push(
                datafusion::functions_aggregate::count::count(Typed::literal(1i64).expr)
                    .alias(self.fresh_name("count")),
            );
        }
        aggregate(input, keys, aggregates)
    }

    /// Moves the arguments of `call` that hold subqueries into `computed`, since only a
    /// projection or a filter can hold one.
    pub(super) fn hoist_subqueries(
        &mut self,
        call: Expr,
        computed: &mut Vec<Expr>,
    ) -> Result<Expr> {
        let hoisted = call.map_children(|arg| {
            if !has_subquery(&arg) {
                return Ok(Transformed::no(arg));
            }
            let (name, column) = self.fresh_column("argument", DataType::Null);
            computed.push(arg.alias(name));
            Ok(Transformed::yes(column.expr))
        });
        Ok(hoisted.data()?)
    }
}
