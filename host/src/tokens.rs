//! Issues the tokens of an answer, so that the agent can use them later.
//!
//! Where a collation holds several spellings equal, the database's token stands for them all. The
//! agent gets the token of the first spelling that Leine met. So a value has one token in all
//! columns, whatever their collations, and a person can make that token from its text.

use std::collections::BTreeMap;

use leine_db::Answer;
use leine_policy::Result;
use leine_policy::sql::StandIns;
use leine_policy::stand_in::{find_tokens, replace_tokens};

use crate::entry::Entry;

/// Stands in the vault where a column's name would.
const FIRST_SPELLING: &str = "(first spelling)";

/// Returns the answer's text with the tokens that the agent gets.
pub async fn issue(entry: &Entry, stand_ins: &StandIns, answer: Answer) -> Result<String> {
    let mut found: Vec<_> = find_tokens(&answer.json).into_iter().map(str::to_owned).collect();
    if found.is_empty() || entry.link.connection.stand_in.is_empty() {
        return Ok(answer.json);
    }
    found.sort_unstable();
    found.dedup();
    let (ledger, scope) = (&entry.ledger, &entry.link.scope);
    let mut spellings = spellings(entry, &found).await?;
    let is_new_class = |(token, _, value): &&(String, String, String)| {
        !spellings.contains_key(token) && stand_ins.token_of(value) != *token
    };
    let new = answer.issued.iter().filter(is_new_class);
    let new: Vec<_> = new
        .map(|(token, _, value)| (token.clone(), FIRST_SPELLING.into(), value.clone()))
        .collect();
    if !new.is_empty() {
        // The ledger keeps only the first, which may be another process's.
        ledger.remember(scope, new).await?;
        spellings = self::spellings(entry, &found).await?;
    }
    let issued = answer.issued.into_iter().map(|(token, column, value)| {
        let value = spellings.get(&token).cloned().unwrap_or(value);
        (stand_ins.token_of(&value), column, value)
    });
    ledger.remember(scope, issued.collect()).await?;
    let shown = spellings.iter().map(|(token, value)| (token.clone(), stand_ins.token_of(value)));
    Ok(replace_tokens(&answer.json, &shown.collect()))
}

/// The value that the ledger has for each of `tokens`.
async fn spellings(entry: &Entry, tokens: &[String]) -> Result<BTreeMap<String, String>> {
    let known = entry.ledger.recall(tokens).await?.into_iter().filter_map(|(token, places)| {
        Some((token, places.into_iter().find(|place| place.scope == entry.link.scope)?.value))
    });
    Ok(known.collect())
}
