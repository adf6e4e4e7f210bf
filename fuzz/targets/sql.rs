//! Any text is refused, or becomes SQL that lexes again, in every dialect.

#![no_main]

#[path = "../../host/policy/src/sql/tests/sample.rs"]
mod sample;

use std::sync::LazyLock;

use leine_policy::config::{Connection, Dialect};
use leine_policy::rights::Access;
use leine_policy::sql::*;
use sample::{DIALECTS, catalog, connection, stand_ins};

static CATALOGS: LazyLock<[Catalog; 3]> = LazyLock::new(|| DIALECTS.map(catalog));

libfuzzer_sys::fuzz_target!(|text: &str| {
    let (connection, stand_ins) = (connection(), stand_ins());
    let access = Access::assumed(&connection, &[]);
    for (dialect, catalog) in DIALECTS.into_iter().zip(&*CATALOGS) {
        let Ok(script) = Script::parse(text, dialect) else { continue };
        for purpose in [Purpose::Query, Purpose::Explain] {
            if let Ok(permit) = ReadPermit::new(&script, purpose, catalog, &access, &stand_ins) {
                check(&permit.sql, dialect);
            }
        }
        if let Ok(permit) = WritePermit::new(&script, catalog, &access, &stand_ins) {
            permit.changes.iter().for_each(|change| check(&change.sql, dialect));
        }
    }
});

fn check(text: &str, dialect: Dialect) {
    let tokens =
        lex_own(text, dialect).unwrap_or_else(|error| panic!("{dialect:?}: {text:?}: {error}"));
    assert!(!tokens.iter().any(|token| token.is(";")), "{dialect:?}: {text:?}");
}
