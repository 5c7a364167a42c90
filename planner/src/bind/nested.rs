//! Arrays, structs and maps: subscripts, members and the functions on them.

use arrow::datatypes::DataType;
use datafusion::logical_expr::{Expr, Operator};
use datafusion::sql::sqlparser::ast::{self, AccessExpr, Ident, Subscript};
use kiri_common::{Error, Result, SqlState};
use kiri_exec::Function;
use kiri_exec::types::{self, Base, Family, TEXT, array_of, array_parts, map_parts};

use super::object::shared_alias;
use super::scope::{ambiguous, matching};
use super::{Binder, MAX_DEPTH, Typed};
use crate::syntax::{located, too_complex};

fn mismatch(message: String) -> Error {
    Error::new(SqlState::DATATYPE_MISMATCH, message)
}

impl Binder<'_> {
    /// `root.a[1].b` and the like.
    pub(super) fn access(&mut self, root: &ast::Expr, chain: &[AccessExpr]) -> Result<Typed> {
        if chain.len() > MAX_DEPTH {
            return Err(too_complex());
        }
        let dotted = |step: &AccessExpr| {
            if let AccessExpr::Dot(ast::Expr::Identifier(name)) = step {
                Some(name.clone())
            } else {
                None
            }
        };
        let (mut value, rest) = match root {
            // The leading names may be a table and its column.
            ast::Expr::Identifier(first) => {
                let path: Vec<_> =
                    [first.clone()].into_iter().chain(chain.iter().map_while(dotted)).collect();
                (self.path(&path)?, &chain[path.len() - 1..])
            }
            other => (self.expr(other)?, chain),
        };
        for step in rest {
            value = match (step, dotted(step)) {
                (_, Some(name)) => {
                    self.member(value, &name).map_err(|error| located(error, name.span))?
                }
                (AccessExpr::Subscript(Subscript::Index { index }), _) => {
                    let index = self.expr(index)?;
                    self.item(value, index)?
                }
                (
                    AccessExpr::Subscript(Subscript::Slice {
                        lower_bound,
                        upper_bound,
                        stride: None,
                    }),
                    _,
                ) if value.family() == Family::Array => {
                    let mut bound = |given: &Option<ast::Expr>, open: i64| {
                        let index = given
                            .as_ref()
                            .map_or(Ok(Typed::literal(open)), |index| self.expr(index))?;
                        self.require(index, &DataType::Int64, "a subscript")
                    };
                    let (from, to) = (bound(lower_bound, 0)?, bound(upper_bound, i64::MAX)?);
                    self.builtin(Function::Slice, [value.clone(), from, to], value.data_type)
                }
                _ => {
                    return Err(Error::unsupported(format_args!(
                        "the subscript {step} on type {}",
                        value.type_name()
                    )));
                }
            };
        }
        Ok(value)
    }

    pub(super) fn member(&mut self, parent: Typed, name: &Ident) -> Result<Typed> {
        let DataType::Struct(fields) = parent.data_type.clone() else {
            if parent.family() == Family::Map || parent.json_container().is_some() {
                return self.item(parent, Typed::text(&name.value));
            }
            let error = Error::new(
                SqlState::WRONG_OBJECT_TYPE,
                format!(
                    "member \"{}\" asked of type {}, which is not a struct",
                    name.value,
                    parent.type_name()
                ),
            );
            return Err(match parent.family() {
                Family::Array => {
                    error.hint("Pick an item with [0], or make a row of each with FLATTEN.")
                }
                _ => error.hint("A JSON key whose values are of different kinds is read as text."),
            });
        };
        match matching(name, fields.iter(), |field| field.name())[..] {
            [field] => Ok(self.builtin(
                Function::Member,
                [parent, Typed::text(field.name())],
                field.data_type().clone(),
            )),
            [] => Err(Error::new(
                SqlState::UNDEFINED_COLUMN,
                format!("member \"{}\" does not exist", name.value),
            )
            .detail(format!("The value's type is {}.", types::full_type_name(&parent.data_type)))
            .suggest(&name.value, fields.iter().map(|field| field.name().as_str()))),
            _ => Err(ambiguous(name)),
        }
    }

    pub(super) fn item(&mut self, container: Typed, index: Typed) -> Result<Typed> {
        if let Some(json) = container.json_container() {
            return self.json_item(&json, index, false).map(|item| self.json_text(item));
        }
        if let (Family::Struct, Some(name)) = (container.family(), index.as_text()) {
            return self.member(container, &Ident::with_quote('"', name));
        }
        let (key, value) =
            match (array_parts(&container.data_type), map_parts(&container.data_type)) {
                (Some((element, _)), _) => (DataType::Int64, element.clone()),
                (_, Some((key, value))) => (key.clone(), value.clone()),
                _ => {
                    return Err(mismatch(format!(
                        "cannot subscript type {} because it is not an array",
                        container.type_name()
                    )));
                }
            };
        let index = self.require(index, &key, "a subscript")?;
        let alias = container.alias;
        Ok(self.builtin(Function::Item, [container, index], value).aliased(alias))
    }

    pub(super) fn array(&mut self, items: Vec<Typed>) -> Result<Typed> {
        if items.is_empty() {
            return self
                .convert(Typed::text("{}"), &array_of(TEXT, Base::One))
                .map(|empty| Typed { openness: super::Openness::Literal, ..empty });
        }
        let items = self
            .unify(items, "ARRAY")?
            .into_iter()
            .map(|item| self.settle(item))
            .collect::<Result<Vec<_>>>()?;
        let alias = shared_alias(&items);
        Ok(self.stock("make_array", items)?.aliased(alias))
    }

    /// `array` with its items, and `value`, converted to a type that they share.
    fn with_element(&mut self, array: Typed, value: Typed, what: &str) -> Result<(Typed, Typed)> {
        let array = if let Some(alias) =
            value.alias.filter(|alias| alias.has_own_input() && array.is_open())
        {
            self.cast_to_alias(array, &array_of(alias.held_as(), Base::One), alias)?
        } else if array.is_open() {
            let element = self.settle(value.clone())?.data_type;
            self.convert(
                array,
                &array_of(
                    if Family::of(&element) == Family::Decimal { types::NUMERIC } else { element },
                    Base::One,
                ),
            )?
        } else {
            array
        };
        let Some((element, base)) = array_parts(&array.data_type) else {
            return Err(Error::new(
                SqlState::WRONG_OBJECT_TYPE,
                format!("{what} needs an array, not type {}", array.type_name()),
            ));
        };
        // A column stands in for the items, so that they are not taken for a literal.
        let (_, items) = self.fresh_column("item", element.clone());
        let both = self.unify(vec![items.aliased(array.alias), value], what)?;
        let value = both.last().cloned().ok_or_else(|| Error::internal("a value went missing"))?;
        Ok((self.convert(array.clone(), &array_of(value.data_type.clone(), base))?, value))
    }

    pub(super) fn any_of_array(
        &mut self,
        value: Typed,
        op: Operator,
        array: Typed,
    ) -> Result<Expr> {
        let (array, value) = self.with_element(array, value, "ANY or ALL")?;
        if value.family() == Family::Interval {
            return Err(Error::unsupported("ANY or ALL on an array of intervals"));
        }
        let accepted = if op == Operator::NotEq { "<>".to_owned() } else { op.to_string() };
        Ok(self
            .builtin(Function::Any, [value, Typed::text(accepted), array], DataType::Boolean)
            .expr)
    }

    /// The result is built in SQL, so it counts from 1.
    pub(super) fn concatenate_arrays(&mut self, left: Typed, right: Typed) -> Result<Typed> {
        let mut sides = Vec::new();
        for side in [left, right] {
            sides.push(match array_parts(&side.data_type) {
                Some((element, _)) => {
                    self.convert(side.clone(), &array_of(element.clone(), Base::One))?
                }
                None if side.is_open() => side,
                None => self.array(vec![side])?,
            });
        }
        let sides = self.unify(sides, "||")?;
        self.stock("array_concat", sides)
    }

    /// `left @> right`, or with [`Function::Overlaps`], `left && right`.
    pub(super) fn array_test(
        &mut self,
        test: Function,
        left: Typed,
        right: Typed,
    ) -> Result<Typed> {
        if left.family() != Family::Array && right.family() != Family::Array {
            return Err(Error::unsupported(format_args!("{} on anything but arrays", test.name())));
        }
        let sides = self.comparable(vec![left, right], test.name())?;
        Ok(self.builtin(test, sides, DataType::Boolean))
    }

    fn key_values(&mut self, parent: &Typed) -> Option<Typed> {
        let (key, value) = match (&parent.data_type, map_parts(&parent.data_type)) {
            (_, Some((key, value))) => (key.clone(), value.clone()),
            (DataType::Struct(fields), _) => {
                let shared = fields.iter().try_fold(DataType::Null, |all, field| {
                    types::common_type(&all, field.data_type())
                });
                (TEXT, shared.unwrap_or(TEXT))
            }
            _ => return None,
        };
        Some(self.builtin(
            Function::KeyValues,
            [parent.clone()],
            array_of(types::struct_of([("key", key), ("value", value)]), Base::Zero),
        ))
    }

    /// `None` if `name` is not a function on nested values that takes these arguments.
    pub(super) fn nested_function(&mut self, name: &str, args: &[Typed]) -> Result<Option<Typed>> {
        let is_array = args.first().is_some_and(|first| first.family() == Family::Array);
        let count =
            |binder: &Self| binder.builtin(Function::Count, args.first().cloned(), DataType::Int32);
        Ok(Some(match (name, args) {
            ("kvgen" | "mappify", [parent]) => return Ok(self.key_values(parent)),
            ("repeated_count", [_]) if is_array => count(self),
            ("repeated_contains", [array, value]) if is_array => {
                let (array, value) = self.with_element(array.clone(), value.clone(), name)?;
                self.builtin(Function::Contains, [array, value], DataType::Boolean)
            }
            ("cardinality", [array])
                if array_parts(&array.data_type).is_some_and(|(item, base)| {
                    base == Base::One && Family::of(item) == Family::Array
                }) =>
            {
                return Err(Error::unsupported("cardinality of an array of arrays")
                    .hint("array_length(a, 1) counts the inner arrays."));
            }
            ("cardinality", [array]) if is_array => self.choose(
                vec![(array.expr.clone().is_not_null(), count(self))],
                Typed::null(&DataType::Null)?,
            )?,
            ("array_length" | "array_lower" | "array_upper", [array, dimension]) if is_array => {
                let base = array_parts(&array.data_type).map_or(1, |(_, base)| base as i32);
                let answer = match name {
                    "array_length" => count(self),
                    "array_lower" => Typed::literal(base),
                    _ => self.arithmetic(Function::Add, count(self), Typed::literal(base - 1))?,
                };
                let has_items = self.compare(count(self), Operator::Gt, Typed::literal(0))?;
                let is_first = self.compare(dimension.clone(), Operator::Eq, Typed::literal(1))?;
                self.choose(vec![(has_items.and(is_first), answer)], Typed::null(&DataType::Null)?)?
            }
            ("array_position" | "array_remove", [array, value]) if is_array => {
                let (array, value) = self.with_element(array.clone(), value.clone(), name)?;
                let (function, returns) = match name {
                    "array_remove" => (Function::Remove, array.data_type.clone()),
                    _ => (Function::Position, DataType::Int32),
                };
                self.builtin(function, [array, value], returns)
            }
            ("array_cat", [left, right]) if is_array => {
                self.concatenate_arrays(left.clone(), right.clone())?
            }
            ("array_append", [array, value]) | ("array_prepend", [value, array])
                if array.family() == Family::Array =>
            {
                let (array, value) = self.with_element(array.clone(), value.clone(), name)?;
                let single = self.array(vec![value])?;
                if name == "array_append" {
                    self.concatenate_arrays(array, single)?
                } else {
                    self.concatenate_arrays(single, array)?
                }
            }
            ("array_to_string", [array, rest @ ..])
                if is_array && (1..=2).contains(&rest.len()) =>
            {
                let mut texts = vec![self.convert(array.clone(), &array_of(TEXT, Base::One))?];
                for arg in rest {
                    texts.push(self.require(arg.clone(), &TEXT, name)?);
                }
                self.stock(name, texts)?
            }
            _ => return Ok(None),
        }))
    }
}
