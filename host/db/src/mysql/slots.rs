//! Puts keys and real values into the session's variables.
//!
//! The server logs the parameters of a statement along with its text, but never a result. So it
//! makes up a secret and tells it to the host, which then sends each value encrypted.

use aes::Aes128;
use aes::cipher::{BlockCipherEncrypt, KeyInit};
use leine_policy::sql::Slots;
use sha2::{Digest, Sha256};

use super::errors::Failure;
use super::link::Link;

const BLOCK: usize = 16;

#[derive(Default)]
pub struct Filler {
    /// What `@leine_secret` holds, once it has been made.
    secret: Option<String>,
    /// Each value has a key of its own.
    keys_used: u64,
    filled: usize,
}

impl Filler {
    /// Notes that a transaction begins, with no slot filled.
    pub fn start(&mut self) {
        self.filled = 0;
    }

    /// The statement that fills the slots, if there are any.
    pub async fn fill(
        &mut self,
        link: &mut Link,
        is_mariadb: bool,
        slots: &Slots,
    ) -> Result<String, Failure> {
        self.filled = self.filled.max(slots.texts.len());
        if slots.texts.is_empty() {
            return Ok(String::new());
        }
        let secret = match &self.secret {
            Some(secret) => secret,
            None => self.secret.insert(make_secret(link, is_mariadb).await?),
        };
        let mut assignments = Vec::new();
        for (number, text) in slots.texts.iter().enumerate() {
            self.keys_used += 1;
            let cipher = encrypt(text, &Sha256::digest(format!("{secret}{}", self.keys_used)));
            let key =
                format!("UNHEX(LEFT(SHA2(CONCAT(@leine_secret, {}), 256), 32))", self.keys_used);
            assignments.push(format!("@leine_{number} = AES_DECRYPT(x'{cipher}', {key})"));
        }
        Ok(format!("SET {}; ", assignments.join(", ")))
    }

    /// Assignments to add to a `SET`, which empty the slots again.
    pub fn clearing(&self) -> String {
        (0..self.filled).map(|number| format!(", @leine_{number} = NULL")).collect()
    }
}

async fn make_secret(link: &mut Link, is_mariadb: bool) -> Result<String, Failure> {
    // MariaDB has these since 10.10 and 11.2.
    let (chance, mode) = if is_mariadb {
        (
            "RAND() /*M!101000 , HEX(RANDOM_BYTES(32)) */",
            "/*M!110200 , block_encryption_mode = 'aes-128-ecb' */",
        )
    } else {
        ("HEX(RANDOM_BYTES(32))", ", block_encryption_mode = 'aes-128-ecb'")
    };
    let sql = format!(
        "SET @leine_secret = SHA2(CONCAT(UUID(), {chance}), 256) {mode}; SELECT @leine_secret"
    );
    link.rows(&sql)
        .await?
        .concat()
        .pop()
        .and_then(|secret| secret.filled())
        .ok_or_else(Failure::lost)
}

/// As `AES_ENCRYPT` would, under the first half of `digest`. Returns hexadecimal digits.
fn encrypt(text: &str, digest: &[u8]) -> String {
    let cipher = Aes128::new(&std::array::from_fn::<u8, BLOCK, _>(|at| digest[at]).into());
    let padding = BLOCK - text.len() % BLOCK;
    let mut bytes = text.as_bytes().to_vec();
    bytes.resize(text.len() + padding, padding as u8);
    for block in bytes.as_chunks_mut::<BLOCK>().0 {
        cipher.encrypt_block(block.into());
    }
    hex::encode(bytes)
}
