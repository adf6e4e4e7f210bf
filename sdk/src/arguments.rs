//! Reads a tool's arguments, and says what is wrong with them.

use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::{Answer, Error, Result, schema};

/// What every proposal carries. Put it in a tool's arguments with `#[serde(flatten)]`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
pub struct Intent {
    /// Why, for the person who decides.
    pub reason: String,
    /// A new key repeats an earlier effect on purpose.
    pub dedupe_key: Option<String>,
    /// The id of a proposal that must commit first.
    pub after: Option<String>,
}

/// The arguments of a tool that takes none.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
pub struct NoArguments {}

pub fn run<A: DeserializeOwned + JsonSchema, R: Into<Answer>>(
    function: fn(A) -> Result<R>,
    arguments: &str,
) -> Result<Answer> {
    // The host has checked the names, so good arguments need no schema.
    let arguments = serde_json::from_str(arguments).or_else(|_| {
        let checked = check(&schema::of::<A>(), arguments)?;
        serde_json::from_str(&checked)
            .map_err(|error| Error::Failed(format!("the arguments do not fit the tool: {error}")))
    })?;
    function(arguments).map(Into::into)
}

/// Names the first argument that `schema` does not allow, or returns them all without the nulls
/// that some models send for what they leave out.
#[cold]
pub(crate) fn check(schema: &Value, arguments: &str) -> Result<String> {
    let mut given: Map<String, Value> = serde_json::from_str(arguments)
        .map_err(|_| Error::failed("the arguments must be a JSON object"))?;
    given.retain(|_, value| !value.is_null());
    for (name, value) in &given {
        let Some(property) = schema["properties"].get(name) else {
            return Err(Error::Failed(format!("there is no argument `{name}`")));
        };
        if let Some(expected) = expectation(property, value) {
            return Err(Error::Failed(format!("the argument `{name}` must be {expected}")));
        }
    }
    let mut required = schema["required"].as_array().into_iter().flatten().flat_map(Value::as_str);
    match required.find(|name| !given.contains_key(*name)) {
        Some(name) => Err(Error::Failed(format!("the argument `{name}` is missing"))),
        None => Ok(Value::Object(given).to_string()),
    }
}

/// What `value` should have been, if it does not fit `property`.
fn expectation(property: &Value, value: &Value) -> Option<String> {
    if property["enum"].as_array().is_some_and(|words| !words.contains(value)) {
        return Some(format!("one of {}", property["enum"]));
    }
    let (fits, kind) = match property["type"].as_str()? {
        "string" => (value.is_string(), "a string"),
        "integer" => (value.is_i64() || value.is_u64(), "a whole number"),
        "number" => (value.is_number(), "a number"),
        "boolean" => (value.is_boolean(), "true or false"),
        "array" => (value.is_array(), "a list"),
        _ => (value.is_object(), "an object"),
    };
    if !fits {
        return Some(kind.to_owned());
    }
    let number = value.as_f64()?;
    let (minimum, maximum) = (&property["minimum"], &property["maximum"]);
    if minimum.as_f64().is_some_and(|minimum| number < minimum) {
        return Some(format!("at least {minimum}"));
    }
    maximum.as_f64().is_some_and(|maximum| number > maximum).then(|| format!("at most {maximum}"))
}
