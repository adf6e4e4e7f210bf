//! The host's own SQL functions, and the common ones that the bundled SQLite is built without.

use std::sync::Arc;

use regex::Regex;
use rusqlite::functions::{Context, FunctionFlags};
use rusqlite::types::{Value, ValueRef};
use rusqlite::{Connection, Error};
use sha2::{Digest, Sha256};

use super::handle::Meter;

/// The names of a function, and the function.
type Named<F> = (&'static str, F);
type Unary = fn(f64) -> f64;
type Binary = fn(f64, f64) -> f64;

const ROUNDING: &[Named<Unary>] =
    &[("ceil ceiling", f64::ceil), ("floor", f64::floor), ("trunc", f64::trunc)];

const UNARY: &[Named<Unary>] = &[
    ("acos", f64::acos),
    ("acosh", f64::acosh),
    ("asin", f64::asin),
    ("asinh", f64::asinh),
    ("atan", f64::atan),
    ("atanh", f64::atanh),
    ("cos", f64::cos),
    ("cosh", f64::cosh),
    ("degrees", f64::to_degrees),
    ("exp", f64::exp),
    ("ln", |x| positive(x).ln()),
    ("log log10", |x| positive(x).log10()),
    ("log2", |x| positive(x).log2()),
    ("radians", f64::to_radians),
    ("sin", f64::sin),
    ("sinh", f64::sinh),
    ("sqrt", f64::sqrt),
    ("tan", f64::tan),
    ("tanh", f64::tanh),
];

const BINARY: &[Named<Binary>] = &[
    ("atan2", f64::atan2),
    ("log", |base, x| positive(x).ln() / positive(base.ln())),
    ("mod", |x, y| x % y),
    ("pow power", f64::powf),
];

/// SQLite turns NaN into NULL, which is what its own functions give outside their domain.
fn positive(x: f64) -> f64 {
    if x > 0.0 { x } else { f64::NAN }
}

fn number(context: &Context, at: usize) -> f64 {
    match context.get_raw(at) {
        ValueRef::Integer(number) => number as f64,
        ValueRef::Real(number) => number,
        value => {
            let digits =
                value.as_str().ok().filter(|text| text.contains(|c: char| c.is_ascii_digit()));
            digits.and_then(|text| text.trim().parse().ok()).unwrap_or(f64::NAN)
        }
    }
}

fn each<F: Copy>(functions: &[Named<F>]) -> impl Iterator<Item = Named<F>> {
    functions.iter().flat_map(|(names, function)| names.split(' ').map(|name| (name, *function)))
}

pub fn register(db: &Connection, meter: &Arc<Meter>) -> rusqlite::Result<()> {
    let pure = FunctionFlags::SQLITE_UTF8
        | FunctionFlags::SQLITE_DETERMINISTIC
        | FunctionFlags::SQLITE_INNOCUOUS;
    for (name, round) in each(ROUNDING) {
        db.create_scalar_function(name, 1, pure, move |context| match context.get_raw(0) {
            ValueRef::Integer(whole) => Ok(Value::Integer(whole)),
            value @ ValueRef::Text(_) if let Ok(whole) = text(value).trim().parse() => {
                Ok(Value::Integer(whole))
            }
            _ => Ok(Value::Real(round(number(context, 0)))),
        })?;
    }
    for (name, function) in each(UNARY) {
        db.create_scalar_function(name, 1, pure, move |context| Ok(function(number(context, 0))))?;
    }
    for (name, function) in each(BINARY) {
        db.create_scalar_function(name, 2, pure, move |context| {
            Ok(function(number(context, 0), number(context, 1)))
        })?;
    }
    db.create_scalar_function("pi", 0, pure, |_| Ok(std::f64::consts::PI))?;
    db.create_scalar_function("leine_sha256", 1, pure, |context| {
        Ok(context.get_raw(0).as_bytes_or_null()?.map(|text| hex::encode(Sha256::digest(text))))
    })?;
    db.create_scalar_function("regexp", 2, pure, |context| {
        if context.get_raw(0) == ValueRef::Null || context.get_raw(1) == ValueRef::Null {
            return Ok(None);
        }
        let pattern = context.get_or_create_aux(0, |pattern| Regex::new(&text(pattern)))?;
        Ok(Some(pattern.is_match(&text(context.get_raw(1)))))
    })?;
    register_slots(db, meter, pure)?;
    register_meters(db, meter)
}

/// A value as a stand-in's text. Values that SQLite holds equal, such as 1 and 1.0, have the same.
fn text(value: ValueRef) -> String {
    match value {
        ValueRef::Null => String::new(),
        ValueRef::Integer(number) => number.to_string(),
        // A large float would be spelled with rounded digits, which are another integer's.
        ValueRef::Real(number) if number.fract() == 0.0 && number.abs() < i64::MAX as f64 => {
            (number as i64).to_string()
        }
        ValueRef::Real(number) => number.to_string(),
        ValueRef::Text(bytes) if let Ok(text) = str::from_utf8(bytes) => text.to_owned(),
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => format!("\\x{}", hex::encode(bytes)),
    }
}

/// The blob or number that [`text`] would spell in this way, or else the text itself.
fn typed(spelled: String) -> Value {
    if let Some(bytes) = spelled.strip_prefix("\\x").and_then(|digits| hex::decode(digits).ok()) {
        return Value::Blob(bytes);
    }
    let number = spelled.parse().map(Value::Integer).or_else(|_| spelled.parse().map(Value::Real));
    number.ok().filter(|number| text(number.into()) == spelled).unwrap_or(Value::Text(spelled))
}

fn register_slots(
    db: &Connection,
    meter: &Arc<Meter>,
    pure: FunctionFlags,
) -> rusqlite::Result<()> {
    let meter = meter.clone();
    db.create_scalar_function("leine_slot", 1, pure, move |context| {
        // While it plans, SQLite passes the number in the type of the column beside it.
        Ok(meter.slots.lock().get(number(context, 0) as usize).cloned())
    })?;
    db.create_scalar_function("leine_text", 1, pure, |context| {
        Ok(Some(context.get_raw(0)).filter(|value| *value != ValueRef::Null).map(text))
    })?;
    db.create_scalar_function("leine_typed", 1, pure, |context| Ok(typed(context.get(0)?)))
}

fn register_meters(db: &Connection, meter: &Arc<Meter>) -> rusqlite::Result<()> {
    let flags = FunctionFlags::SQLITE_UTF8;
    let [visits, values, rows] = [(); 3].map(|()| meter.clone());
    db.create_scalar_function("leine_visit", 2, flags, move |context| {
        let table = context.get::<u32>(0)? as usize;
        if visits
            .rows_left
            .lock()
            .get_mut(table)
            .and_then(|left| left.checked_sub(1).map(|now| *left = now))
            .is_some()
        {
            return Ok(true);
        }
        *visits.exceeded.lock() = Some(table);
        Err(Error::UserFunctionError("too many rows".into()))
    })?;
    db.create_scalar_function("leine_values", -1, flags, move |context| {
        values.capture.lock().add_values(context).map(|()| true)
    })?;
    db.create_scalar_function("leine_row", 2, flags, move |context| {
        let [table, key_length] = [context.get::<u32>(0)?, context.get(1)?].map(|it| it as usize);
        match rows.capture.lock().end_row(table, key_length) {
            true => Ok(true),
            false => Err(Error::UserFunctionError("too many rows".into())),
        }
    })
}
