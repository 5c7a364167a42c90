//! Operators: logic, comparison, arithmetic and pattern matching.

use arrow::datatypes::DataType;
use datafusion::logical_expr::{Expr, Like, Operator, binary_expr};
use datafusion::sql::sqlparser::ast::{self, BinaryOperator as B, UnaryOperator as U, Value};
use kiri_common::{Error, Result};
use kiri_exec::Function;
use kiri_exec::types::{self, Family, NUMERIC, TEXT, decimal_for, digits};

use super::coerce::no_operator;
use super::expr::number;
use super::{Binder, Typed, syntax_error};

pub(super) fn comparison(op: &B) -> Option<Operator> {
    Some(match op {
        B::Eq => Operator::Eq,
        B::NotEq => Operator::NotEq,
        B::Lt => Operator::Lt,
        B::LtEq => Operator::LtEq,
        B::Gt => Operator::Gt,
        B::GtEq => Operator::GtEq,
        _ => return None,
    })
}

/// The operands of a chain of `op`, found without recursion.
pub(super) fn chain<'e>(sql: &'e ast::Expr, op: &B) -> Vec<&'e ast::Expr> {
    let (mut operands, mut pending) = (Vec::new(), vec![sql]);
    while let Some(next) = pending.pop() {
        match next {
            ast::Expr::BinaryOp { left, op: own, right } if own == op => {
                pending.extend([&**right, &**left])
            }
            ast::Expr::Nested(inner) if !matches!(**inner, ast::Expr::Subquery(_)) => {
                pending.push(inner)
            }
            _ => operands.push(next),
        }
    }
    operands
}

/// Joins `operands` as a balanced tree, which stays shallow however many there are.
pub(super) fn balanced(mut operands: Vec<Expr>, op: Operator) -> Expr {
    if operands.len() <= 1 {
        return operands.pop().unwrap_or_else(|| Typed::literal(op == Operator::And).expr);
    }
    let right = operands.split_off(operands.len().div_ceil(2));
    binary_expr(balanced(operands, op), op, balanced(right, op))
}

fn pair(values: Vec<Typed>) -> Result<[Typed; 2]> {
    values.try_into().map_err(|_| Error::internal("an operator lost an operand"))
}

impl Binder<'_> {
    pub(super) fn binary(&mut self, left: &ast::Expr, op: &B, right: &ast::Expr) -> Result<Typed> {
        if let B::And | B::Or = op {
            let mut operands = Vec::new();
            for operand in chain(left, op).into_iter().chain(chain(right, op)) {
                let value = self.expr(operand)?;
                operands.push(self.condition(value, &op.to_string())?);
            }
            return Ok(Typed::boolean(balanced(
                operands,
                if *op == B::And { Operator::And } else { Operator::Or },
            )));
        }
        if let Some(op) = comparison(op) {
            let (left, right) = (self.row(left)?, self.row(right)?);
            return self.compare_rows(left, op, right).map(Typed::boolean);
        }
        let (left, right) = (self.expr(left)?, self.expr(right)?);
        let stock = |op| move |[left, right]: [Typed; 2]| binary_expr(left.expr, op, right.expr);
        let regex = |binder: &mut Self, op| {
            binder.texts([left.clone(), right.clone()], "~").map(stock(op)).map(Typed::boolean)
        };
        match op {
            B::Plus => self.arithmetic(Function::Add, left, right),
            B::Minus => self.arithmetic(Function::Subtract, left, right),
            B::Multiply => self.arithmetic(Function::Multiply, left, right),
            B::Divide => self.arithmetic(Function::Divide, left, right),
            B::Modulo => self.arithmetic(Function::Modulo, left, right),
            B::PGExp => self.function("power", vec![left, right]),
            B::PGStartsWith => self.function("starts_with", vec![left, right]),
            B::StringConcat => self.concatenate(left, right),
            B::PGRegexMatch => regex(self, Operator::RegexMatch),
            B::PGRegexIMatch => regex(self, Operator::RegexIMatch),
            B::PGRegexNotMatch => regex(self, Operator::RegexNotMatch),
            B::PGRegexNotIMatch => regex(self, Operator::RegexNotIMatch),
            B::PGLikeMatch | B::PGILikeMatch => {
                self.like(left, right, None, *op == B::PGILikeMatch).map(Typed::boolean)
            }
            B::PGNotLikeMatch | B::PGNotILikeMatch => self
                .like(left, right, None, *op == B::PGNotILikeMatch)
                .map(|test| Typed::boolean(!test)),
            B::BitwiseAnd => self.bitwise(left, Operator::BitwiseAnd, right),
            B::BitwiseOr => self.bitwise(left, Operator::BitwiseOr, right),
            B::PGBitwiseXor => self.bitwise(left, Operator::BitwiseXor, right),
            B::PGBitwiseShiftLeft => self.bitwise(left, Operator::BitwiseShiftLeft, right),
            B::PGBitwiseShiftRight => self.bitwise(left, Operator::BitwiseShiftRight, right),
            other => Err(Error::unsupported(format_args!("the operator {other}"))),
        }
    }

    pub(super) fn unary(&mut self, op: U, operand: &ast::Expr) -> Result<Typed> {
        match (op, operand) {
            (U::Minus, ast::Expr::Value(literal))
                if let Value::Number(digits, _) = &literal.value =>
            {
                return number(&format!("-{digits}"));
            }
            // PostgreSQL binds the sign tighter than `^`, and the parser does not.
            (U::Minus, ast::Expr::BinaryOp { left, op: B::PGExp, right }) => {
                let args = vec![self.nested(|binder| binder.unary(op, left))?, self.expr(right)?];
                return self.function("power", args);
            }
            _ => {}
        }
        let value = self.expr(operand)?;
        if op == U::Not {
            return Ok(Typed::boolean(!self.condition(value, "NOT")?));
        }
        let value = self.adapt(value, &NUMERIC, false)?;
        match (op, value.family()) {
            (U::Plus, family) if family.is_number() => Ok(value),
            (U::Minus, family) if family.is_number() || family == Family::Interval => {
                Ok(self.builtin(Function::Negate, [value.clone()], value.data_type))
            }
            (U::BitwiseNot, Family::Integer) => {
                self.bitwise(value, Operator::BitwiseXor, Typed::literal(-1i16))
            }
            (U::PGAbs, _) => self.function("abs", vec![value]),
            _ => Err(no_operator("", &op.to_string(), &value.type_name())),
        }
    }

    /// The fields of a row constructor, or the one value of anything else.
    pub(super) fn row(&mut self, sql: &ast::Expr) -> Result<Vec<Typed>> {
        match sql {
            ast::Expr::Tuple(fields) => self.exprs(fields),
            other => self.exprs([other]),
        }
    }

    pub(super) fn compare(&mut self, left: Typed, op: Operator, right: Typed) -> Result<Expr> {
        let [left, right] = pair(self.comparable(vec![left, right], &op.to_string())?)?;
        Ok(binary_expr(left.expr, op, right.expr))
    }

    /// Compares field by field; for an ordering, the first field that differs decides.
    pub(super) fn compare_rows(
        &mut self,
        left: Vec<Typed>,
        op: Operator,
        right: Vec<Typed>,
    ) -> Result<Expr> {
        if left.len() != right.len() {
            return Err(syntax_error("unequal number of entries in row expressions"));
        }
        let mut rest: Option<Expr> = None;
        for (left, right) in left.into_iter().zip(right).rev() {
            let mut field = |op| self.compare(left.clone(), op, right.clone());
            rest = Some(match (rest, op) {
                (None, _) => field(op)?,
                (Some(rest), Operator::Eq) => field(op)?.and(rest),
                (Some(rest), Operator::NotEq) => field(op)?.or(rest),
                (Some(rest), Operator::Lt | Operator::LtEq) => {
                    field(Operator::Lt)?.or(field(Operator::Eq)?.and(rest))
                }
                (Some(rest), _) => field(Operator::Gt)?.or(field(Operator::Eq)?.and(rest)),
            });
        }
        rest.ok_or_else(|| syntax_error("cannot compare rows of zero length"))
    }

    pub(super) fn distinct_from(
        &mut self,
        left: &ast::Expr,
        op: Operator,
        right: &ast::Expr,
    ) -> Result<Expr> {
        let (left, right) = (self.expr(left)?, self.expr(right)?);
        self.compare(left, op, right)
    }

    pub(super) fn in_list(
        &mut self,
        value: &ast::Expr,
        list: &[ast::Expr],
        negated: bool,
    ) -> Result<Expr> {
        let mut values = self.row(value)?;
        if values.len() > 1 {
            let mut matches = Vec::new();
            for item in list {
                let item = self.row(item)?;
                matches.push(self.compare_rows(values.clone(), Operator::Eq, item)?);
            }
            let any = balanced(matches, Operator::Or);
            return Ok(if negated { !any } else { any });
        }
        values.extend(self.exprs(list)?);
        // The optimizer merges IN lists as sets, which goes wrong if one holds NULL.
        let has_null = values[1..]
            .iter()
            .any(|item| item.as_literal().is_some_and(|literal| literal.is_null()));
        let mut values = self.comparable(values, "=")?.into_iter().map(|value| value.expr);
        let value = values.next().ok_or_else(|| Error::internal("IN lost its operand"))?;
        let items: Vec<_> = values
            .filter(|item| !item.as_literal().is_some_and(|literal| literal.is_null()))
            .collect();
        let unknown = Typed::null(&DataType::Boolean)?.expr;
        Ok(match (items.is_empty(), has_null) {
            (true, _) => unknown,
            (_, false) => value.in_list(items, negated),
            (_, true) => binary_expr(
                value.in_list(items, negated),
                if negated { Operator::And } else { Operator::Or },
                unknown,
            ),
        })
    }

    /// `left op ANY (right)`, or with `all`, `left op ALL (right)`.
    pub(super) fn quantified(
        &mut self,
        left: &ast::Expr,
        op: &B,
        right: &ast::Expr,
        all: bool,
    ) -> Result<Expr> {
        let op = comparison(op)
            .ok_or_else(|| Error::unsupported(format_args!("ANY or ALL with the operator {op}")))?;
        // All pass exactly when none fails.
        let op = if all { op.negate().unwrap_or(op) } else { op };
        let any = match right {
            ast::Expr::Subquery(query) => self.any_of_subquery(left, op, query)?,
            _ => {
                let (value, array) = (self.expr(left)?, self.expr(right)?);
                self.any_of_array(value, op, array)?
            }
        };
        Ok(if all { !any } else { any })
    }

    /// Operands that must be text.
    fn texts(&mut self, [left, right]: [Typed; 2], symbol: &str) -> Result<[Typed; 2]> {
        if [&left, &right].iter().any(|side| !side.is_open() && side.family() != Family::Text) {
            return Err(no_operator(&left.type_name(), symbol, &right.type_name()));
        }
        Ok([self.settle(left)?, self.settle(right)?])
    }

    pub(super) fn like(
        &mut self,
        text: Typed,
        pattern: Typed,
        escape: Option<Typed>,
        any_case: bool,
    ) -> Result<Expr> {
        let [text, mut pattern] = self.texts([text, pattern], "~~")?;
        if let Some(escape) = escape {
            pattern = self.builtin(Function::LikePattern, [pattern, escape], TEXT);
        }
        Ok(Expr::Like(Like::new(
            false,
            Box::new(text.expr),
            Box::new(pattern.expr),
            None,
            any_case,
        )))
    }

    pub(super) fn similar(
        &mut self,
        text: Typed,
        pattern: Typed,
        escape: Option<Typed>,
    ) -> Result<Expr> {
        let [text, pattern] = self.texts([text, pattern], "~")?;
        let regex = self.builtin(
            Function::SimilarPattern,
            [pattern, escape.unwrap_or_else(|| Typed::text("\\"))],
            TEXT,
        );
        Ok(binary_expr(text.expr, Operator::RegexMatch, regex.expr))
    }

    fn concatenate(&mut self, left: Typed, right: Typed) -> Result<Typed> {
        let either = |family| left.family() == family || right.family() == family;
        if either(Family::Array) {
            return self.concatenate_arrays(left, right);
        }
        let to = match () {
            () if either(Family::Bytes) => types::BYTES,
            () if either(Family::Text) || either(Family::Null) => TEXT,
            () => return Err(no_operator(&left.type_name(), "||", &right.type_name())),
        };
        let (left, right) = (self.convert(left, &to)?, self.convert(right, &to)?);
        Ok(Typed::new(binary_expr(left.expr, Operator::StringConcat, right.expr), to))
    }

    fn bitwise(&mut self, left: Typed, op: Operator, right: Typed) -> Result<Typed> {
        let error = no_operator(&left.type_name(), &op.to_string(), &right.type_name());
        let own = left.data_type.clone();
        let [left, right] =
            pair(self.unify(vec![left, right], "operand").map_err(|_| error.clone())?)?;
        if left.family() != Family::Integer {
            return Err(error);
        }
        let is_shift = matches!(op, Operator::BitwiseShiftLeft | Operator::BitwiseShiftRight)
            && own.is_integer();
        let to = if is_shift { own } else { left.data_type.clone() };
        Ok(Typed::new(
            binary_expr(self.convert(left, &to)?.expr, op, self.convert(right, &to)?.expr),
            to,
        ))
    }

    pub(super) fn arithmetic(&mut self, op: Function, left: Typed, right: Typed) -> Result<Typed> {
        let error = no_operator(&left.type_name(), op.name(), &right.type_name());
        if left.data_type.is_temporal() || right.data_type.is_temporal() {
            return self.temporal_arithmetic(op, left, right)?.ok_or(error);
        }
        let is_loose = |side: &Typed| side.is_open() || side.family() == Family::Text;
        let partner =
            |side: &Typed| if is_loose(side) { DataType::Int64 } else { side.data_type.clone() };
        let (for_left, for_right) = (partner(&right), partner(&left));
        if !for_left.is_numeric() || !for_right.is_numeric() {
            return Err(error);
        }
        let (left, right) =
            (self.adapt(left, &for_left, false)?, self.adapt(right, &for_right, false)?);
        let common =
            types::common_type(&left.data_type, &right.data_type).ok_or_else(|| error.clone())?;
        match (Family::of(&common), op) {
            (Family::Float, Function::Modulo | Function::Quotient) => Err(error),
            (Family::Decimal, _) | (_, Function::Quotient) => {
                self.decimal_arithmetic(op, left, right)
            }
            _ => {
                let args = [self.convert(left, &common)?, self.convert(right, &common)?];
                Ok(self.builtin(op, args, common))
            }
        }
    }

    fn decimal_arithmetic(&mut self, op: Function, left: Typed, right: Typed) -> Result<Typed> {
        let (mut left, mut right) = (self.exact(left)?, self.exact(right)?);
        let is_free = left.data_type == NUMERIC || right.data_type == NUMERIC;
        let shape = |side: &Typed| {
            digits(&side.data_type).ok_or_else(|| Error::internal("a decimal without digits"))
        };
        let ((whole_a, scale_a), (whole_b, scale_b)) = (shape(&left)?, shape(&right)?);
        let returns = match op {
            Function::Quotient => decimal_for(whole_a + scale_b, 0),
            _ if is_free || op == Function::Divide => NUMERIC,
            Function::Multiply => decimal_for(whole_a + whole_b, scale_a + scale_b),
            _ => decimal_for(whole_a.max(whole_b) + 1, scale_a.max(scale_b)),
        };
        if matches!(op, Function::Add | Function::Subtract) {
            // Digits are added as they stand, so only the scale and the width have to agree.
            for side in [&mut left, &mut right] {
                let aligned = matches!((&side.data_type, &returns), (DataType::Decimal128(_, own), DataType::Decimal128(_, scale)) if own == scale);
                if !aligned {
                    *side = self.convert(side.clone(), &returns)?;
                }
            }
        }
        Ok(self.builtin(op, [left, right], returns))
    }
}
