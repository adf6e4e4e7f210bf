//! Bearer tokens, one agent of one guard.toml each.

use jiff::Timestamp;
use leine_policy::{Result, Rule};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::record::{Record, sha256};
use crate::{Approver, Ledger, clock, keys};

pub(crate) const DOCUMENT: &str = "tokens";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Token {
    pub id: String,
    pub config: String,
    pub agent: String,
    pub created: Timestamp,
    pub expires: Timestamp,
    pub created_by: String,
}

/// Each token with the SHA-256 of its secret, which is too random to need a slow hash.
type Tokens = Vec<(Token, String)>;

fn live(mut tokens: Tokens) -> Tokens {
    let now = clock::timestamp(clock::now());
    tokens.retain(|(token, _)| token.expires > now);
    tokens
}

impl Ledger {
    /// Returns the token's description and its secret, which cannot be had again.
    pub async fn create_token(
        &self,
        config: &str,
        agent: &str,
        expires: Timestamp,
        by: &Approver,
    ) -> Result<(Token, String)> {
        let secret = format!("leine_{}", hex::encode(keys::random::<32>()?));
        transaction!(self.store, PowerLoss, |tx| {
            tx.require(by).await?;
            let token = Token {
                id: keys::new_id()?,
                config: config.into(),
                agent: agent.into(),
                created: tx.time(),
                expires,
                created_by: by.name().into(),
            };
            let mut tokens = live(tx.document(DOCUMENT).await?);
            tokens.push((token.clone(), sha256(&secret)));
            tx.save(DOCUMENT, &tokens).await?;
            let record = Record::decision("create-token", Some(by.name()), json!(token));
            tx.append(record.about("", Some(agent))).await?;
            Ok((token, secret))
        })
    }

    /// The live tokens of a guard.toml.
    pub async fn tokens(&self, config: &str) -> Result<Vec<Token>> {
        let tokens = live(self.store.document(DOCUMENT).await?).into_iter();
        Ok(tokens.map(|(token, _)| token).filter(|token| token.config == config).collect())
    }

    /// The live token of this guard.toml that has `secret`.
    pub async fn check_token(&self, config: &str, secret: &str) -> Result<Option<Token>> {
        let wanted = sha256(secret);
        let mut tokens = live(self.store.document(DOCUMENT).await?).into_iter();
        Ok(tokens
            .find_map(|(token, hash)| (hash == wanted && token.config == config).then_some(token)))
    }

    pub async fn revoke_token(&self, id: &str) -> Result<Token> {
        transaction!(self.store, PowerLoss, |tx| {
            let mut tokens = live(tx.document(DOCUMENT).await?);
            // The refusal does not repeat `id`, in case somebody passed the secret.
            let index = tokens.iter().position(|(token, _)| token.id == id).ok_or_else(|| {
                Rule::Parameter
                    .refuse("no live token has that id", "list the tokens to see their ids")
            })?;
            let (token, _) = tokens.remove(index);
            tx.save(DOCUMENT, &tokens).await?;
            let record = Record::decision("revoke-token", None, json!(token));
            tx.append(record.about("", Some(&token.agent))).await?;
            Ok(token)
        })
    }
}
