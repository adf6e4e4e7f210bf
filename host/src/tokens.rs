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
    let is_loose =
        |(token, _, value): &&(String, String, String)| stand_ins.token_of(value) != *token;
    let first_spellings = answer.issued.iter().filter(is_loose);
    // The ledger keeps only the first.
    let first_spellings = first_spellings
        .map(|(token, _, value)| (token.clone(), FIRST_SPELLING.into(), value.clone()));
    ledger.remember(scope, first_spellings.collect()).await?;
    let mut spellings = BTreeMap::new();
    for (token, places) in ledger.recall(&found).await? {
        let first = places
            .into_iter()
            .find(|place| place.scope == *scope && place.column == FIRST_SPELLING);
        spellings.extend(first.map(|place| (token, place.value)));
    }
    let issued = answer.issued.into_iter().map(|(token, column, value)| {
        let value = spellings.get(&token).cloned().unwrap_or(value);
        (stand_ins.token_of(&value), column, value)
    });
    ledger.remember(scope, issued.collect()).await?;
    let shown = spellings.iter().map(|(token, value)| (token.clone(), stand_ins.token_of(value)));
    Ok(replace_tokens(&answer.json, &shown.collect()))
}
