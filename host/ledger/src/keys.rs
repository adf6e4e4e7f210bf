//! Randomness, the master key, and the keys derived from it.

use std::path::Path;

use leine_policy::{Result, Rule};
use ring::hmac;

use crate::Ledger;
use crate::home::Home;
use crate::store::{Location, Store, bounded, trouble};

const KEY_FILE: &str = "ledger.key";
/// A shared ledger keeps its key in this document, so that all hosts have the same one.
pub(crate) const KEY_DOCUMENT: &str = "key";
/// An embedded one keeps a hash under its key in this one, and so notices another key.
const KEY_CHECK: &str = "key check";

pub(crate) fn random<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(trouble)?;
    Ok(bytes)
}

/// 50 random bits, without letters that are mistaken for digits.
pub(crate) fn new_id() -> Result<String> {
    const ALPHABET: &[u8; 32] = b"0123456789abcdefghjkmnpqrstvwxyz";
    Ok(random::<10>()?.iter().map(|byte| char::from(ALPHABET[usize::from(byte % 32)])).collect())
}

pub(crate) fn keyed_hash(key: &[u8; 32], text: &str) -> [u8; 32] {
    let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), text.as_bytes());
    std::array::from_fn(|index| tag.as_ref()[index])
}

/// None if the file is missing or damaged. With `fresh`, a missing one is made.
async fn read_key(home: &Home, fresh: Option<&[u8; 32]>) -> Result<Option<[u8; 32]>> {
    let _creating = bounded(home.lock("ledger.lock")).await?;
    fresh.map(|key| home.create_once(KEY_FILE, key)).transpose()?;
    let read = |path: &Path| if path.exists() { std::fs::read(path) } else { Ok(Vec::new()) };
    Ok(home.with(KEY_FILE, read)?.try_into().ok())
}

impl Store {
    pub(crate) async fn master_key(&self) -> Result<&[u8; 32]> {
        self.master_key.get_or_try_init(|| Box::pin(self.load_master_key())).await
    }

    async fn load_master_key(&self) -> Result<[u8; 32]> {
        let fresh = random()?;
        match &self.location {
            Location::Embedded(home, _) => {
                let known: Option<String> = self.document(KEY_CHECK).await?;
                let key = read_key(home, known.is_none().then_some(&fresh)).await?;
                let check = key.map(|key| hex::encode(keyed_hash(&key, KEY_CHECK)));
                if known.is_none() && check.is_some() {
                    transaction!(self, PowerLoss, |tx| tx.save(KEY_CHECK, &check).await)?;
                }
                key.filter(|_| known.is_none() || known == check).ok_or_else(|| {
                    Rule::Ledger.refuse(
                        format!("`{}` is missing, or is not the key of this ledger", home.path(KEY_FILE).display()),
                        "restore it from a backup; or to start anew, remove every `ledger.*` file of that folder",
                    )
                })
            }
            Location::Shared(..) => transaction!(self, PowerLoss, |tx| {
                if let Some(key) = tx.document(KEY_DOCUMENT).await? {
                    return Ok(key);
                }
                tx.save(KEY_DOCUMENT, &fresh).await?;
                Ok(fresh)
            }),
        }
    }
}

impl Ledger {
    /// Refuses if the ledger has had a key that is gone. It makes none.
    pub(crate) async fn require_key(&self) -> Result<()> {
        if self.local.document::<Option<String>>(KEY_CHECK).await?.is_some() {
            self.local.master_key().await?;
        }
        Ok(())
    }

    /// A secret key for `purpose`, the same in every process of this ledger.
    ///
    /// Only the first call does I/O.
    pub async fn key(&self, purpose: &str) -> Result<[u8; 32]> {
        Ok(keyed_hash(self.store.master_key().await?, purpose))
    }
}
