//! Takes arguments in the forms in which clients send them, where their meaning is plain.

use leine_policy::{Error, Result};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::Arguments;

/// Beyond this, a float no longer holds every whole number.
const LARGEST_EXACT: f64 = 9e15;

pub fn parse<T: DeserializeOwned>(arguments: &Arguments) -> Result<T> {
    T::deserialize(arguments).map_err(|error| Error::failed(format!("bad arguments: {error}")))
}

/// Gives each argument the type that `properties`, those of a tool's schema, have for it.
pub fn conform(arguments: &mut Arguments, properties: &Arguments) {
    for (name, value) in arguments {
        let wanted = properties.get(name).and_then(|it| it["type"].as_str());
        if let Some(converted) = wanted.and_then(|wanted| converted(value, wanted)) {
            *value = converted;
        }
    }
}

fn converted(value: &Value, wanted: &str) -> Option<Value> {
    match (wanted, value) {
        ("string", Value::Number(number)) if !number.is_f64() => Some(number.to_string().into()),
        ("integer", Value::Number(number)) if number.is_f64() => {
            let whole =
                number.as_f64().filter(|it| it.fract() == 0.0 && it.abs() < LARGEST_EXACT)?;
            Some((whole as i64).into())
        }
        ("integer" | "number" | "boolean" | "array" | "object", Value::String(text)) => {
            let inner: Value = text
                .parse()
                .ok()
                .or_else(|| text.to_lowercase().parse::<bool>().ok().map(Value::from))?;
            let fits = match inner {
                Value::Number(_) => ["integer", "number"].contains(&wanted),
                Value::Bool(_) => wanted == "boolean",
                Value::Array(_) => wanted == "array",
                Value::Object(_) => wanted == "object",
                Value::Null | Value::String(_) => false,
            };
            fits.then(|| converted(&inner, wanted).unwrap_or(inner))
        }
        _ => None,
    }
}
