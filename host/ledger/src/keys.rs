//! Randomness, the master key, and the keys derived from it.

use leine_policy::Result;
use ring::hmac;

use crate::Ledger;
use crate::store::{Location, Store, bounded, trouble};

const KEY_FILE: &str = "ledger.key";
/// A shared ledger keeps its key in this document, so that all hosts have the same one.
pub(crate) const KEY_DOCUMENT: &str = "key";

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

impl Store {
    pub(crate) async fn master_key(&self) -> Result<&[u8; 32]> {
        self.master_key.get_or_try_init(|| Box::pin(self.load_master_key())).await
    }

    async fn load_master_key(&self) -> Result<[u8; 32]> {
        let fresh = random()?;
        match &self.location {
            Location::Embedded(home) => {
                let _creating = bounded(home.lock("ledger.lock")).await?;
                home.create_once(KEY_FILE, &fresh)?;
                home.with(KEY_FILE, |path| {
                    let damaged = |_| std::io::Error::other("the key is damaged");
                    std::fs::read(path)?.try_into().map_err(damaged)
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
    /// A secret key for `purpose`, the same in every process of this ledger.
    ///
    /// Only the first call does I/O.
    pub async fn key(&self, purpose: &str) -> Result<[u8; 32]> {
        Ok(keyed_hash(self.store.master_key().await?, purpose))
    }
}
