//! Changes a JSON document and leaves it JSON, which changing its bytes seldom does.

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use serde_json::{Value, json};

/// The pointers to `value`, which is at `path`, and to all that is in it.
fn pointers(value: &Value, path: String, found: &mut Vec<String>) {
    let mut visit = |step: &str, inner| pointers(inner, format!("{path}/{step}"), found);
    match value {
        Value::Array(items) => {
            items.iter().zip(0..).for_each(|(item, at)| visit(&at.to_string(), item))
        }
        Value::Object(members) => members.iter().for_each(|(key, member)| visit(key, member)),
        _ => {}
    }
    found.push(path);
}

/// `input` with one value dropped, doubled, made extreme or replaced by another of its own.
pub fn json(input: &[u8], seed: u32) -> Option<Vec<u8>> {
    let mut document: Value = serde_json::from_slice(input).ok()?;
    let (mut random, mut places) = (StdRng::seed_from_u64(seed.into()), Vec::new());
    pointers(&document, String::new(), &mut places);
    let place = places.choose(&mut random)?;
    let key = |place: &str| place.rsplit('/').next().map(str::to_owned);
    let alike: Vec<_> = places.iter().filter(|other| key(other) == key(place)).collect();
    let other =
        if random.random() { *alike.choose(&mut random)? } else { places.choose(&mut random)? };
    let other = document.pointer(other)?.clone();
    let extremes =
        json!([null, true, "", [], {}, 0, 1, -1, 64, 0.5, u32::MAX, i64::MIN, i64::MAX, u64::MAX]);
    match (document.pointer_mut(place)?, random.random_range(0..4)) {
        (Value::Array(items), 0) => _ = items.pop(),
        (Value::Array(items), 1) => items.push(items.choose(&mut random).cloned().unwrap_or(other)),
        (value, 1 | 2) => *value = extremes.as_array()?.choose(&mut random)?.clone(),
        (value, _) => *value = other,
    }
    serde_json::to_vec(&document).ok()
}
