//! JSON Schemas in the plain subset that every MCP client accepts.

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

pub(crate) fn of<A: JsonSchema>() -> Value {
    let mut settings = SchemaSettings::draft2020_12();
    settings.inline_subschemas = true;
    settings.meta_schema = None;
    let mut schema = settings.into_generator().into_root_schema_for::<A>().to_value();
    simplify(&mut schema);
    if let Some(root) = schema.as_object_mut() {
        // The struct's own comment is for programmers; the tool has a description.
        root.shift_remove("description");
        root.entry("properties").or_insert(json!({}));
    }
    schema
}

fn simplify(schema: &mut Value) {
    if *schema == true {
        *schema = json!({});
    }
    let Some(keywords) = schema.as_object_mut() else { return };
    keywords.retain(|keyword, value| match keyword.as_str() {
        "format" | "title" => false,
        "default" => !value.is_null(),
        "additionalProperties" => *value != true,
        _ => true,
    });
    for (keyword, value) in keywords.iter_mut() {
        match (keyword.as_str(), value) {
            ("properties", Value::Object(members)) => members.values_mut().for_each(simplify),
            ("anyOf" | "oneOf", Value::Array(choices)) => {
                choices.retain(|choice| choice["type"] != "null");
                choices.iter_mut().for_each(simplify);
            }
            ("items" | "additionalProperties", inner) => simplify(inner),
            ("enum", Value::Array(values)) => values.retain(|value| !value.is_null()),
            ("description", Value::String(text)) => *text = text.replace('\n', " "),
            _ => {}
        }
    }
    if let Some(choices) = take_choices(keywords) {
        merge(keywords, choices);
    }
}

/// The alternatives that a schema offers, in whichever way it spells them.
fn take_choices(keywords: &mut Map<String, Value>) -> Option<Vec<Value>> {
    let choices = keywords.shift_remove("anyOf").or_else(|| keywords.shift_remove("oneOf"));
    if let Some(Value::Array(choices)) = choices {
        return Some(choices);
    }
    let any = json!(["string", "number", "boolean", "object"]);
    let types = keywords.get("type").unwrap_or(&any).as_array()?;
    let choices =
        types.iter().filter(|name| *name != "null").map(|name| json!({ "type": name })).collect();
    keywords.shift_remove("type");
    Some(choices)
}

fn merge(keywords: &mut Map<String, Value>, choices: Vec<Value>) {
    if let [Value::Object(only)] = choices.as_slice() {
        for (keyword, value) in only {
            keywords.entry(keyword).or_insert_with(|| value.clone());
        }
    } else if let Some(words) = choices.iter().map(words).collect::<Option<Vec<_>>>() {
        keywords.insert("type".into(), "string".into());
        keywords.insert("enum".into(), words.concat().into());
    } else {
        keywords.insert("anyOf".into(), choices.into());
    }
}

/// The strings that one choice of an enum stands for.
fn words(choice: &Value) -> Option<Vec<Value>> {
    let single = choice.get("const").map(|word| vec![word.clone()]);
    single.or_else(|| choice["enum"].as_array().cloned()).filter(|_| choice["type"] == "string")
}
