//! From the parameters that a plugin gives to the values that go into a request.

use serde_json::Value;

use super::only::Allowed;
use super::parameter::Parameter;
use super::service::{Route, Service};
use super::template::{map_strings, strings};
use super::{Object, Tokens, listed, plain, quoted};
use crate::config::Connection;
use crate::stand_in::{find_tokens, replace_tokens};
use crate::{Error, Result, Rule};

const MOST_BYTES: usize = 256 * 1024;
/// A token counts as this many characters, so that a length limit does not measure its value.
const TOKEN_ALLOWANCE: usize = 100;

#[derive(Clone, Debug, Default)]
pub(super) struct Values {
    /// Normalised, with stand-in tokens in place.
    pub shown: Object,
    /// With the values behind the tokens.
    pub real: Object,
}

pub(super) fn parse(parameters: &str) -> Result<Object> {
    if parameters.len() > MOST_BYTES {
        return Err(Rule::SizeLimit.refuse(
            format!("the request's parameters exceed {MOST_BYTES} bytes"),
            "send less at once",
        ));
    }
    serde_json::from_str(parameters).map_err(|_| {
        Rule::Parameter.refuse("the parameters are not a JSON object", "fix the plugin")
    })
}

impl Service {
    /// Checks `given` against the route and `only`. Without `tokens`, a token is ordinary text.
    pub(super) fn values(
        &self,
        connection: &Connection,
        route: &Route,
        given: &Object,
        tokens: Option<&Tokens>,
    ) -> Result<Values> {
        let taken = || self.parameters.iter().filter(|(name, _)| route.takes(name));
        let open = || taken().filter(|(_, it)| !it.setting).map(|(name, _)| name.as_str());
        if let Some(unknown) = given.keys().find(|key| !open().any(|name| name == *key)) {
            return Err(Rule::Parameter.refuse(
                format!("the route has no parameter {}", quoted(unknown)),
                format!("its parameters are: {}", listed(open())),
            ));
        }
        let mut values = Values::default();
        for (name, parameter) in taken() {
            let value = match parameter.setting {
                true => connection.settings.get(name).map(|setting| setting.as_str().into()),
                false => given.get(name).filter(|value| !value.is_null()).cloned(),
            };
            if let Some(value) = value.or_else(|| parameter.default.clone()) {
                let (shown, real) = resolve(route, name, parameter, &value, tokens)?;
                values.shown.insert(name.clone(), shown);
                values.real.insert(name.clone(), real);
            } else if route.slots().any(|slot| slot == (name, false)) {
                return Err(Rule::Parameter.refuse(
                    format!("`{name}` is missing"),
                    format!("give {}", parameter.expectation()),
                ));
            }
            require_allowed(connection, route, name, parameter, &values)?;
        }
        Ok(values)
    }
}

/// The value as the agent may see it, and as it is sent.
fn resolve(
    route: &Route,
    name: &str,
    parameter: &Parameter,
    value: &Value,
    tokens: Option<&Tokens>,
) -> Result<(Value, Value)> {
    let normalise = |candidate: &Value| {
        parameter.normalise(candidate).ok_or_else(|| {
            Rule::Parameter.refuse(
                format!("{} does not fit `{name}`", quoted(&plain(value))),
                format!("give {}", parameter.expectation()),
            )
        })
    };
    let used: Vec<_> = strings(value).into_iter().flat_map(find_tokens).collect();
    let Some(tokens) = tokens.filter(|_| !used.is_empty()) else {
        return normalise(value).map(|value| (value.clone(), value));
    };
    if let Some(unknown) = used.iter().find(|token| !tokens.contains_key(**token)) {
        return Err(Rule::StandIn.refuse(
            format!("`{unknown}` is not a token that this connection may resolve"),
            "use a token from a query's answer, and have its column listed in `resolve`",
        ));
    }
    let shown = if parameter.kind.holds_text() {
        strings(value).into_iter().try_for_each(require_apart)?;
        let padding = used.iter().map(|token| ((*token).to_owned(), "x".repeat(TOKEN_ALLOWANCE)));
        let padding: Tokens = padding.collect();
        let by_length = Parameter { pattern: None, ..parameter.clone() };
        let padded = map_strings(value, &|text| replace_tokens(text, &padding));
        by_length.normalise(&padded).and_then(|_| by_length.normalise(value)).ok_or_else(|| {
            Rule::Parameter.refuse(
                format!("`{name}` does not fit; a token counts as {TOKEN_ALLOWANCE} characters"),
                format!("give {}", parameter.expectation()),
            )
        })?
    } else if route.recipient.as_deref() == Some(name) && plain(value).trim() == used[0] {
        used[0].into()
    } else {
        return Err(misplaced(name));
    };
    let real = normalise(&map_strings(&shown, &|text| replace_tokens(text, tokens)))?;
    Ok((shown, real))
}

fn misplaced(name: &str) -> Error {
    Rule::StandIn.refuse(
        format!("a token cannot stand in `{name}` like this"),
        "use a token as the whole recipient, or inside a text",
    )
}

/// Run together with a word, a short value would not be recognised when it is read back.
fn require_apart(text: &str) -> Result<()> {
    let joins = |c: char| c.is_ascii_alphanumeric();
    for token in find_tokens(text) {
        let touches = text.match_indices(token).any(|(at, _)| {
            let after = &text[at + token.len()..];
            text[..at].ends_with(joins) || after.starts_with(joins) || after.starts_with("[tok_")
        });
        if touches {
            return Err(Rule::StandIn.refuse(
                format!("`{token}` touches a letter, a digit or another token"),
                "put a space or punctuation around it",
            ));
        }
    }
    Ok(())
}

fn require_allowed(
    connection: &Connection,
    route: &Route,
    name: &str,
    parameter: &Parameter,
    values: &Values,
) -> Result<()> {
    let Some(entries) = connection.only.get(name) else { return Ok(()) };
    let allowed = Allowed::new(parameter, entries);
    let is_filtered = route.lists.as_ref().is_some_and(|listing| listing.parameter == name);
    let passes = match values.real.get(name) {
        Some(value) if is_filtered => allowed.leads_to_admitted(value),
        Some(value) => allowed.admits(value),
        // Left out, a filter would mean everything.
        None => is_filtered,
    };
    if passes {
        return Ok(());
    }
    let message = match values.shown.get(name) {
        Some(value) => format!("{} is outside `only.{name}`", quoted(&plain(value))),
        None => format!("`{name}` is missing, and `only.{name}` restricts it"),
    };
    let help = format!(
        "use a value that `connections` lists, or have it added to `connections.{}.only.{name}`",
        connection.name
    );
    Err(Rule::NotGranted.refuse(message, help))
}
