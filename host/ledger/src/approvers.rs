//! The people who may widen what an agent can do, and their passphrases.

use std::collections::BTreeMap;
use std::fmt;

use argon2::{Argon2, PasswordHash, PasswordHasher, PasswordVerifier};
use leine_policy::text::is_hidden;
use leine_policy::{Error, Result, Rule};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::Ledger;
use crate::clock::{HOUR, SECOND, wait_until};
use crate::record::Record;
use crate::store::{Store, Transaction, trouble};

const DOCUMENT: &str = "approvers";
const DEFAULT_NAME: &str = "approver";
const MIN_CHARACTERS: usize = 8;
const FREE_ATTEMPTS: u32 = 5;

/// Proof that a person typed a passphrase. It holds wherever, and while, that one is in force.
#[derive(Clone)]
pub struct Approver {
    name: String,
    hash: String,
}

impl Approver {
    pub fn name(&self) -> &str {
        &self.name
    }

    fn is_among(&self, accounts: &Accounts) -> bool {
        accounts.get(&self.name).is_some_and(|account| account.hash == self.hash)
    }
}

impl fmt::Debug for Approver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Approver").field(&self.name).finish()
    }
}

type Accounts = BTreeMap<String, Account>;

#[derive(Clone, Default, Serialize, Deserialize)]
struct Account {
    hash: String,
    /// Attempts since the last success, counted before each is checked.
    attempts: u32,
    last_attempt: i64,
}

impl Account {
    fn count_attempt(&mut self, now: i64) -> Result<()> {
        if let Some(excess) = self.attempts.checked_sub(FREE_ATTEMPTS) {
            let free_at = self.last_attempt + ((30 * SECOND) << excess.min(7)).min(HOUR);
            if now < free_at {
                let message = format!("the passphrase was wrong {} times in a row", self.attempts);
                return Err(wait_until(free_at, now, message, ""));
            }
        }
        self.attempts += 1;
        self.last_attempt = now;
        Ok(())
    }
}

fn choose(accounts: &Accounts, name: Option<&str>) -> Result<String> {
    let names: Vec<_> = accounts.keys().map(String::as_str).collect();
    match (name, names.as_slice()) {
        (_, []) => Err(Rule::NoPassphrase.refuse("no passphrase is set", "run `leine passphrase`")),
        (None, [only]) => Ok((*only).to_owned()),
        (Some(name), _) if names.contains(&name) => Ok(name.to_owned()),
        _ => Err(Rule::Parameter.refuse(
            name.map_or("there are several approvers".into(), |name| {
                format!("there is no approver `{name}`")
            }),
            format!("name one of: {}", names.join(", ")),
        )),
    }
}

/// Argon2 takes tens of milliseconds, which calls on the same thread must not wait for.
async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(Error::failed)
}

impl Transaction<'_> {
    pub(crate) async fn require(&mut self, approver: &Approver) -> Result<()> {
        if approver.is_among(&self.document(DOCUMENT).await?) {
            return Ok(());
        }
        Err(Rule::NotGranted.refuse(
            format!("the passphrase of `{}` has changed or is another ledger's", approver.name),
            "enter the current passphrase",
        ))
    }

    async fn save_accounts(&mut self, accounts: &Accounts, record: Record) -> Result<()> {
        self.save(DOCUMENT, accounts).await?;
        self.change_controls(record, |controls| controls.has_passphrase = true).await
    }
}

/// Gives a store that has no approvers those of another.
async fn copy_accounts(from: &Store, to: &Store) -> Result<()> {
    let accounts: Accounts = from.document(DOCUMENT).await?;
    transaction!(to, PowerLoss, |tx| {
        if accounts.is_empty() || !tx.document::<Accounts>(DOCUMENT).await?.is_empty() {
            return Ok(());
        }
        let record =
            Record::event("adopt-approvers", json!({ "names": Vec::from_iter(accounts.keys()) }));
        tx.save_accounts(&accounts, record).await
    })
}

async fn set_hash(store: &Store, name: &str, hash: &str, by: Option<&Approver>) -> Result<()> {
    transaction!(store, PowerLoss, |tx| {
        let mut accounts: Accounts = tx.document(DOCUMENT).await?;
        let is_taken = accounts.contains_key(name);
        match by {
            Some(by) if by.name == name || !is_taken => tx.require(by).await?,
            None if accounts.is_empty() => {}
            _ => {
                return Err(Rule::NotGranted.refuse(
                    "a passphrase is already set",
                    "enter the old one to change it, or any approver's to add an approver",
                ));
            }
        }
        accounts.insert(name.to_owned(), Account { hash: hash.to_owned(), ..Account::default() });
        let record =
            Record::decision("passphrase", by.map(Approver::name), json!({ "name": name }));
        tx.save_accounts(&accounts, record).await
    })
}

async fn remove(store: &Store, name: &str, by: &Approver) -> Result<()> {
    transaction!(store, PowerLoss, |tx| {
        tx.require(by).await?;
        let mut accounts: Accounts = tx.document(DOCUMENT).await?;
        accounts.remove(&choose(&accounts, Some(name))?);
        if accounts.is_empty() {
            return Err(Rule::Parameter.refuse(
                format!("`{name}` is the last approver"),
                "add another first, with `leine passphrase --as NAME`",
            ));
        }
        let record = Record::decision("remove-approver", Some(&by.name), json!({ "name": name }));
        tx.save_accounts(&accounts, record).await
    })
}

impl Ledger {
    /// Any approver may remove any other, or themselves, but not the last one.
    pub async fn remove_approver(&self, name: &str, by: &Approver) -> Result<()> {
        remove(&self.store, name, by).await?;
        if self.is_shared() {
            // The home follows where it knows both of them.
            match remove(&self.local, name, by).await {
                Err(error) if error.rule() == Some(Rule::Ledger) => return Err(error),
                _ => {}
            }
        }
        Ok(())
    }

    /// A home that has seen a shared ledger's passphrase keeps it, with or without that ledger.
    pub(crate) async fn adopt_approvers(&self) -> Result<()> {
        copy_accounts(&self.store, &self.local).await
    }

    async fn exchange_approvers(&self) -> Result<()> {
        if self.is_shared() {
            self.adopt_approvers().await?;
            copy_accounts(&self.local, &self.store).await?;
        }
        Ok(())
    }

    pub async fn approvers(&self) -> Result<Vec<String>> {
        let mut accounts: Accounts = self.store.document(DOCUMENT).await?;
        if accounts.is_empty() {
            accounts = self.local.document(DOCUMENT).await?;
        }
        Ok(accounts.into_keys().collect())
    }

    /// `name` may be left out while there is one approver.
    pub async fn verify_passphrase(
        &self,
        name: Option<&str>,
        passphrase: &str,
    ) -> Result<Approver> {
        self.exchange_approvers().await?;
        let approver = transaction!(self.store, PowerLoss, |tx| {
            let mut accounts: Accounts = tx.document(DOCUMENT).await?;
            let name = choose(&accounts, name)?;
            let account = accounts.entry(name.clone()).or_default();
            account.count_attempt(tx.now)?;
            let hash = account.hash.clone();
            tx.save(DOCUMENT, &accounts).await?;
            Ok(Approver { name, hash })
        })?;
        let hash = PasswordHash::new(&approver.hash).map_err(trouble)?;
        let typed = passphrase.to_owned();
        let is_right =
            off_thread(move || Argon2::default().verify_password(typed.as_bytes(), &hash).is_ok())
                .await?;
        transaction!(self.store, PowerLoss, |tx| {
            if !is_right {
                let record = Record::decision("unlock", Some(&approver.name), json!({}));
                return tx.append(Record { outcome: "refused".into(), ..record }).await.map(drop);
            }
            let mut accounts: Accounts = tx.document(DOCUMENT).await?;
            accounts.entry(approver.name.clone()).and_modify(|account| account.attempts = 0);
            tx.save(DOCUMENT, &accounts).await
        })?;
        is_right
            .then_some(approver)
            .ok_or_else(|| Rule::NotGranted.refuse("the passphrase is wrong", "type it again"))
    }

    /// Sets the first passphrase, changes that of `by`, or adds the approver `name`.
    pub async fn set_passphrase(
        &self,
        name: Option<&str>,
        passphrase: &str,
        by: Option<&Approver>,
    ) -> Result<()> {
        let name = name.or(by.map(Approver::name)).unwrap_or(DEFAULT_NAME);
        if name.is_empty() || name.len() > 64 || name.contains(is_hidden) {
            return Err(Rule::Parameter
                .refuse("that cannot be an approver's name", "use 1 to 64 visible characters"));
        }
        if passphrase.chars().count() < MIN_CHARACTERS {
            return Err(Rule::Parameter.refuse(
                "the passphrase is too short",
                format!("use at least {MIN_CHARACTERS} characters"),
            ));
        }
        let typed = passphrase.to_owned();
        let hash = off_thread(move || Argon2::default().hash_password(typed.as_bytes())).await?;
        let hash = hash.map_err(Error::failed)?.to_string();
        self.exchange_approvers().await?;
        set_hash(&self.store, name, &hash, by).await?;
        if self.is_shared() {
            // The home follows where the same proof would have let a person change it directly.
            match set_hash(&self.local, name, &hash, by).await {
                Err(error) if error.rule() != Some(Rule::NotGranted) => return Err(error),
                _ => {}
            }
        }
        Ok(())
    }
}
