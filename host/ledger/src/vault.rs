//! The values behind stand-ins, encrypted.

use std::collections::BTreeMap;

use leine_policy::Result;
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use serde_json::json;

use crate::store::{Param, placeholders, storable, trouble};
use crate::{Ledger, keys};

pub(crate) type VaultRow = (String, String, String, Vec<u8>);

/// A real value and the place where an agent was given its token.
#[derive(Clone, PartialEq, Eq)]
pub struct StandIn {
    pub scope: String,
    pub column: String,
    pub value: String,
}

/// Ties a ciphertext to its row, so that it cannot be passed off as another's.
fn binding(token: &str, scope: &str, column: &str) -> Aad<String> {
    Aad::from(json!([storable(token), storable(scope), storable(column)]).to_string())
}

pub(crate) fn vault_params(row: &VaultRow) -> [Param<'_>; 4] {
    [(&row.0).into(), (&row.1).into(), (&row.2).into(), (&row.3).into()]
}

fn unseal(key: &LessSafeKey, (token, scope, column, sealed): &mut VaultRow) -> Option<String> {
    let (ciphertext, nonce) = sealed.split_last_chunk_mut::<NONCE_LEN>()?;
    let nonce = Nonce::assume_unique_for_key(*nonce);
    let plain = key.open_in_place(nonce, binding(token, scope, column), ciphertext).ok()?;
    String::from_utf8(plain.to_vec()).ok()
}

impl Ledger {
    async fn vault_key(&self) -> Result<LessSafeKey> {
        let key = UnboundKey::new(&CHACHA20_POLY1305, &self.key("ledger vault").await?);
        key.map(LessSafeKey::new).map_err(trouble)
    }

    /// Keeps each `(token, column, value)` that is not kept yet.
    pub async fn remember(
        &self,
        scope: &str,
        entries: Vec<(String, String, String)>,
    ) -> Result<()> {
        if entries.is_empty() {
            return Ok(());
        }
        let key = self.vault_key().await?;
        let mut rows = Vec::with_capacity(entries.len());
        for (token, column, value) in entries {
            let nonce = keys::random()?;
            let mut sealed = value.into_bytes();
            let bound = binding(&token, scope, &column);
            key.seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), bound, &mut sealed)
                .map_err(trouble)?;
            sealed.extend(nonce);
            rows.push((token, scope.to_owned(), column, sealed));
        }
        let values: Vec<_> = rows.iter().flat_map(vault_params).collect();
        transaction!(self.store, Kill, |tx| tx
            .connection
            .insert("vault", 4, &values)
            .await
            .map(drop))
    }

    /// For each known token, every column from which it was issued. Unknown tokens are absent.
    pub async fn recall(&self, tokens: &[String]) -> Result<BTreeMap<String, Vec<StandIn>>> {
        let mut found = BTreeMap::<_, Vec<_>>::new();
        for batch in tokens.chunks(500) {
            let key = self.vault_key().await?;
            let list = placeholders(1, batch.len());
            let sql = format!("SELECT * FROM vault WHERE token IN ({list}) ORDER BY scope, origin");
            let params: Vec<_> = batch.iter().map(Param::from).collect();
            for mut row in self.store.fetch::<VaultRow>(&sql, &params).await? {
                let value = unseal(&key, &mut row)
                    .ok_or_else(|| trouble("a stand-in is damaged, or the key was replaced"))?;
                let (token, scope, column, _) = row;
                found.entry(token).or_default().push(StandIn { scope, column, value });
            }
        }
        Ok(found)
    }
}
