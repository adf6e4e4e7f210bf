use super::*;
use crate::clock::{HOUR, MINUTE};

pub const EMAIL: &str = "customer@example.com";

pub async fn remember(ledger: &Ledger, token: &str, column: &str, value: &str) {
    ledger.remember(SCOPE, vec![(token.into(), column.into(), value.into())]).await.unwrap();
}

pub async fn recall(ledger: &Ledger, token: &str) -> Result<Vec<String>> {
    let found = ledger.recall(&[token.into()]).await?.into_values().flatten();
    Ok(found.map(|stand_in| format!("{}={}", stand_in.column, stand_in.value)).collect())
}

#[test]
fn keys_agree_between_processes_and_differ_by_purpose_and_ledger() {
    on_both(async |world| {
        let (one, two) = (world.process(), world.process());
        let (a, b) = tokio::join!(one.key("a"), two.key("a"));
        assert_eq!(a.as_ref().unwrap(), &b.unwrap());
        assert_ne!(a, one.key("b").await);
        let elsewhere = Ledger::new(&world.folder.path().join("elsewhere"), world.url());
        assert_eq!(a == elsewhere.key("a").await, one.is_shared());
    });
}

#[test]
fn the_vault_returns_what_it_was_given_and_notices_swaps() {
    on_both(async |world| {
        let ledger = world.process();
        let many = (0..1200).map(|n| (format!("t{n}"), "email".into(), format!("{n}\0")));
        ledger.remember(SCOPE, many.collect()).await.unwrap();
        remember(&ledger, "t7", "email", "ignored").await;
        remember(&ledger, "t7", "login", "7").await;
        assert_eq!(recall(&world.process(), "t7").await.unwrap(), ["email=7\0", "login=7"]);
        let tokens = Vec::from_iter((0..1300).map(|n| format!("t{n}")));
        assert_eq!(ledger.recall(&tokens).await.unwrap().len(), 1200);
        world.tamper("UPDATE vault SET token = 'swapped' WHERE token = 't1'").await;
        refused(Rule::Ledger, recall(&ledger, "swapped").await);
    });
}

#[test]
fn budgets_count_distinct_values_all_or_nothing() {
    on_both(async |world| {
        let spend = async |values: &str| {
            let values = Vec::from_iter(values.split(' ').map(String::from));
            world.process().spend(SCOPE, "lookups_per_hour", &values, 3).await
        };
        spend("a b a").await.unwrap();
        refused(Rule::RateLimit, spend("c d").await);
        skip(30 * MINUTE);
        spend("a d").await.unwrap();
        assert!(refused(Rule::RateLimit, spend("c").await).contains("try again in 1"));
        skip(30 * MINUTE);
        spend("c e").await.unwrap();
        refused(Rule::RateLimit, spend("f").await);
        let ledger = world.process();
        ledger.spend_attempt(SCOPE, "proposals_per_hour", 1).await.unwrap();
        refused(Rule::RateLimit, ledger.spend_attempt(SCOPE, "proposals_per_hour", 1).await);
    });
}

#[test]
fn tokens_hold_for_one_config_until_revoked_or_expired() {
    on_both(async |world| {
        let (ledger, server) = (world.process(), world.process());
        let (by, expires) = (approver(&ledger).await, clock::timestamp(clock::now() + HOUR));
        let (first, first_secret) = ledger.create_token(CONFIG, "bot", expires, &by).await.unwrap();
        let (second, secret) = ledger.create_token(CONFIG, "ci", expires, &by).await.unwrap();
        ledger.revoke_token(&first.id).await.unwrap();
        assert_eq!(server.check_token(CONFIG, &first_secret).await.unwrap(), None);
        assert_eq!(server.check_token("/other/guard.toml", &secret).await.unwrap(), None);
        assert_eq!(server.check_token(CONFIG, &secret).await.unwrap().as_ref(), Some(&second));
        assert_eq!(server.tokens(CONFIG).await.unwrap(), [second]);
        skip(HOUR);
        assert_eq!(server.check_token(CONFIG, &secret).await.unwrap(), None);
    });
}

#[test]
fn the_home_is_private_and_holds_no_secret_in_clear() {
    use std::os::unix::fs::PermissionsExt;
    let world = World::embedded();
    let ledger = world.process();
    assert!(!world.home().exists());
    let token = runtime().block_on(async {
        remember(&ledger, "t", "email", EMAIL).await;
        ledger.spend(SCOPE, "lookups_per_hour", &[EMAIL.into()], 9).await.unwrap();
        let by = approver(&ledger).await;
        ledger.create_token(CONFIG, "bot", jiff::Timestamp::MAX, &by).await.unwrap().1
    });
    let mode = |path: &PathBuf| path.metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!(mode(&world.home()), 0o700);
    let mut content = String::new();
    for file in leine_testkit::files(&world.home()) {
        assert_eq!(mode(&file), 0o600, "{file:?}");
        content += &String::from_utf8_lossy(&std::fs::read(file).unwrap());
    }
    assert!(content.contains("lookups_per_hour"));
    assert!([EMAIL, PASSPHRASE, &token].iter().all(|secret| !content.contains(secret)));
}
