//! The catalog as the agent may see it.

use serde_json::{Map, Value, json};

use super::catalog::{Catalog, ForeignKey, Name, Relation};
use super::inquiry::Granted;
use super::lexer::{Kind, lex};
use super::partial::Open;
use super::protection::Cover;
use super::reach::Reach;
use crate::config::Dialect;
use crate::rights::{Access, Standing};
use crate::text::{prefix, wildcard};

/// Enough for a description; the comment stays whole in the database.
const COMMENT_BYTES: usize = 500;

/// Of the columns that a search finds.
const MOST_COLUMNS: usize = 100;

/// `catalog` holds every relation, and `columns` the names of their columns if there is a `search`.
pub fn list_tables(
    catalog: &Catalog,
    access: &Access,
    search: Option<&str>,
    columns: &[(Name, String)],
) -> Value {
    let search =
        format!("*{}*", search.unwrap_or_default().trim().to_lowercase().replace('%', "*"));
    let matches = |text: &str| search == "**" || wildcard(&search, &text.to_lowercase());
    let limits = access.connection().limits;
    let mut listed = Vec::new();
    for relation in catalog.all() {
        let standing = catalog.standing(access, relation);
        let follows_parent = relation.is_partition
            && relation
                .parents
                .iter()
                .filter_map(|name| catalog.get(name))
                .any(|p| catalog.standing(access, p) == standing);
        let label = relation.label();
        if standing != Standing::Hidden
            && !follows_parent
            && (matches(&label) || relation.comment.as_deref().is_some_and(matches))
        {
            let list = match standing {
                Standing::OnRequest => "on_request",
                _ if relation.is_view() => "views",
                _ => "tables",
            };
            listed.push((!relation.in_default_schema, label, list));
        }
    }
    listed.sort();
    let granted = Granted { listing: catalog, access };
    let found =
        columns.iter().filter(|(_, column)| matches(column)).filter_map(|(table, column)| {
            Some((true, format!("{}.{column}", granted.get(table)?.label()), "columns"))
        });
    let mut found: Vec<_> = found.collect();
    found.sort();
    let most = limits.rows.min((listed.len() + MOST_COLUMNS) as u64);
    listed.extend(found);
    let total = listed.len();
    let mut room = limits.bytes.saturating_sub(150);
    let mut answer = json!({ "tables": [] });
    for (shown, (_, label, list)) in listed.into_iter().enumerate() {
        if shown as u64 == most || room < label.len() + 3 {
            answer["truncated"] = true.into();
            answer["note"] = format!("{shown} of {total}; narrow the list with `search`").into();
            return answer;
        }
        room -= label.len() + 3;
        match answer[list].as_array_mut() {
            Some(labels) => labels.push(label.into()),
            None => answer[list] = json!([label]),
        }
    }
    answer["truncated"] = false.into();
    answer
}

/// The readings of a table's name as an argument: as `db_tables` lists it, then as SQL.
pub fn split_table_name(text: &str, dialect: Dialect) -> Vec<(Option<String>, String)> {
    let text = text.trim();
    let mut readings = vec![(None, text.to_owned())];
    readings.extend(
        text.split_once('.').map(|(schema, name)| (Some(schema.to_owned()), name.to_owned())),
    );
    let name = |token: &super::Token| {
        if dialect.rules().names.server_folds_tables {
            token.unquoted().into()
        } else {
            token.name.to_string()
        }
    };
    match &lex(text, dialect).unwrap_or_default()[..] {
        [table] => readings.push((None, name(table))),
        [schema, dot, table] if dot.kind == Kind::Dot => {
            readings.push((Some(name(schema)), name(table)))
        }
        _ => {}
    }
    readings
}

/// Describes the one relation that `reach` names. `incoming` are the keys that refer to it, by their tables' labels.
pub fn describe(
    reach: &Reach,
    relation: &Relation,
    rows: Option<u64>,
    incoming: Vec<(String, &ForeignKey)>,
) -> Value {
    let shield = reach.shield(relation);
    let comment = |comment: &Option<String>| {
        comment.as_deref().map(|text| prefix(text, COMMENT_BYTES).to_owned())
    };
    let columns = relation.columns.iter().enumerate().map(|(at, column)| {
        let protection = shield.and_then(|shield| shield.columns[at].as_ref());
        let open = protection.and_then(|it| it.open.as_deref());
// A sequence is named after its table, which may be a hidden one.
        let default = if column.serial {
            Some("[set by the database]".to_owned())
        } else {
            column.default.clone()
        };
        compact(json!({
            "name": column.name,
            "type": column.type_name,
        "invisible": column.invisible,
            "not_null": column.not_null,
            "default": default.filter(|_| protection.is_none()),
            "generated": column.generated.as_ref().filter(|_| protection.is_none_or(|it| it.cover == Cover::Derived)),
            "comment": comment(&column.comment),
            "values": column.values,
            "masked": protection.is_some_and(|p| p.cover != Cover::StandIn) && open != Some(&Open::Text),
            "scrubbed": open == Some(&Open::Text),
            "open_keys": match open { Some(Open::Keys(keys) | Open::Rows { keys, .. }) => Some(keys), _ => None },
            "keys_in": match open { Some(Open::Rows { by, .. }) => Some(by), _ => None },
            "stand_in": protection.is_some_and(|p| p.cover == Cover::StandIn),
            "lookup": protection.is_some_and(|p| p.lookup),
        }))
    });
    let label = |name: &Name| reach.catalog.get(name).and_then(|table| reach.public_label(table));
    let foreign_keys = relation.foreign_keys.iter().filter_map(|key| {
        Some(compact(json!({ "columns": key.columns, "table": label(&key.table)?, "references": key.references })))
    });
    compact(json!({
        "table": relation.label(),
        "kind": relation.kind,
        "comment": comment(&relation.comment),
        "unreadable": reach.blocked(relation).map(|blocked| format!("it {}", blocked.reason)),
        "rows": rows,
        "columns": columns.collect::<Vec<_>>(),
        "primary_key": relation.primary_key,
        "foreign_keys": foreign_keys.collect::<Vec<_>>(),
        "referenced_by": Vec::from_iter(incoming.iter().map(|(table, key)| json!({ "table": table, "columns": key.columns, "references": key.references }))),
        "indexes": relation.indexes,
    }))
}

/// Leaves out members that say nothing, since every byte costs the user tokens.
fn compact(object: Value) -> Value {
    let Value::Object(members) = object else { return object };
    let says_something = |value: &Value| {
        !matches!(value, Value::Null | Value::Bool(false))
            && value.as_array().is_none_or(|a| !a.is_empty())
    };
    Value::Object(
        members.into_iter().filter(|(_, value)| says_something(value)).collect::<Map<_, _>>(),
    )
}
