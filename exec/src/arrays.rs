//! Searching in arrays. A NULL item equals nothing, except where a function is asked for NULL.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, BooleanArray, Int32Array, ListArray, StructArray, UInt32Array,
};
use arrow::buffer::OffsetBuffer;
use arrow::compute::take;
use arrow::datatypes::DataType;
use kiri_common::Result;

use crate::kernel::{comparator, wrong_type};
use crate::nested::{items, lists};
use crate::types;

/// `array @> wanted`, or without `all`, `array && wanted`.
pub fn includes(array: &ArrayRef, wanted: &ArrayRef, all: bool) -> Result<ArrayRef> {
    let (list, wanted) = (lists(array)?, lists(wanted)?);
    let compare = comparator(list.values(), wanted.values())?;
    let decide = |row| {
        let is_found = |item| {
            wanted.values().is_valid(item) && items(list, row).any(|own| compare(own, item).is_eq())
        };
        let mut each = items(wanted, row);
        (list.is_valid(row) && wanted.is_valid(row))
            .then(|| if all { each.all(is_found) } else { each.any(is_found) })
    };
    Ok(Arc::new((0..list.len()).map(decide).collect::<BooleanArray>()))
}

/// `array_position`: the subscript of the first item that is not distinct from `value`.
pub fn position(array: &ArrayRef, value: &ArrayRef) -> Result<ArrayRef> {
    let list = lists(array)?;
    let base = types::array_parts(list.data_type()).map_or(1, |(_, base)| base as i32);
    let compare = comparator(list.values(), value)?;
    let find = |row| {
        items(list, row).position(|item| compare(item, row).is_eq()).map(|at| at as i32 + base)
    };
    Ok(Arc::new((0..list.len()).map(find).collect::<Int32Array>()))
}

/// `array_remove`.
pub fn remove(array: &ArrayRef, value: &ArrayRef, returns: &DataType) -> Result<ArrayRef> {
    let list = lists(array)?;
    let compare = comparator(list.values(), value)?;
    rebuild(list, returns, |item, row| compare(item, row).is_ne(), |values, _| Ok(values))
}

/// `mode`: the first of the longest runs of equal items.
pub fn mode(sorted: &ArrayRef) -> Result<ArrayRef> {
    let list = lists(sorted)?;
    let compare = comparator(list.values(), list.values())?;
    let commonest = |row| {
        let all: Vec<_> = items(list, row).collect();
        let runs = all.chunk_by(|a, b| compare(*a, *b).is_eq());
        runs.rev().max_by_key(|run| run.len())?.first().map(|item| *item as u32)
    };
    Ok(take(list.values(), &(0..list.len()).map(commonest).collect::<UInt32Array>(), None)?)
}

/// Applies `function`, which gives text, to `values`, or to their items if they are arrays.
pub fn itemwise(
    values: &ArrayRef,
    function: impl Fn(&ArrayRef) -> Result<ArrayRef>,
) -> Result<ArrayRef> {
    let (Ok(list), Some((_, base))) = (lists(values), types::array_parts(values.data_type()))
    else {
        return function(values);
    };
    let returns = types::array_of(types::TEXT, base);
    rebuild(list, &returns, |_, _| true, |items, _| function(&items))
}

/// Each item beside its place, counted from 1.
pub fn numbered(array: &ArrayRef, returns: &DataType) -> Result<ArrayRef> {
    let Some((DataType::Struct(fields), _)) = types::array_parts(returns) else {
        return Err(wrong_type(returns));
    };
    let pair = |values, lengths: &[usize]| {
        let places = Int32Array::from_iter_values(lengths.iter().flat_map(|n| 1..=*n as i32));
        let pairs = StructArray::try_new(fields.clone(), vec![values, Arc::new(places)], None)?;
        Ok(Arc::new(pairs) as ArrayRef)
    };
    rebuild(lists(array)?, returns, |_, _| true, pair)
}

/// Arrays of what `finish` makes of the items to `keep`, given how many each row has.
fn rebuild(
    list: &ListArray,
    returns: &DataType,
    keep: impl Fn(usize, usize) -> bool,
    finish: impl Fn(ArrayRef, &[usize]) -> Result<ArrayRef>,
) -> Result<ArrayRef> {
    let DataType::List(element) = returns else { return Err(wrong_type(returns)) };
    let (mut kept, mut lengths) = (Vec::new(), Vec::new());
    for row in 0..list.len() {
        let before = kept.len();
        kept.extend(items(list, row).filter(|item| keep(*item, row)).map(|item| item as u32));
        lengths.push(kept.len() - before);
    }
    let values = finish(take(list.values(), &UInt32Array::from(kept), None)?, &lengths)?;
    let (offsets, nulls) = (OffsetBuffer::from_lengths(lengths), list.nulls().cloned());
    Ok(Arc::new(ListArray::try_new(Arc::clone(element), offsets, values, nulls)?))
}
