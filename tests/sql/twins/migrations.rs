//! Changes of the schema between calls, after which nothing that Leine remembers may be trusted.
//!
//! A column holds the twins' own values only while it is masked, so that they never differ in
//! anything that the agent may see.

use fastrand::Rng;
use leine_testkit::{Database, Engine, Session};

use super::case::{Case, Family, Tool};
use super::data::Stage;
use super::grammar::{Relation, Traits};

pub const SCHEMA: &str = "
    CREATE TABLE drafts (id integer PRIMARY KEY, memo varchar(80));
    INSERT INTO drafts VALUES (1, 'a'), (2, 'a'), (3, 'a'), (4, 'a'), (5, 'a'), (6, 'a');
    CREATE TABLE letters (id integer PRIMARY KEY, memo varchar(80));
    INSERT INTO letters SELECT * FROM drafts;
    CREATE VIEW outbox AS SELECT id, memo FROM letters;
    CREATE VIEW over_outbox AS SELECT id, memo FROM outbox;";

const FILL: &str = "UPDATE drafts SET card = (SELECT card FROM visits WHERE visits.id = drafts.id)";

pub enum Step {
    /// Opens the migration's transaction, and lets a younger one commit. While an older one is
    /// open too, a PostgreSQL standby's snapshot looks the same before and after the migration.
    Begin,
    Commit(String),
}

impl Step {
    pub fn apply(&self, db: &Database) {
        match self {
            Self::Begin if db.engine == Engine::Postgres => {
                db.execute("BEGIN; SELECT txid_current()");
                db.session().execute("UPDATE letters SET memo = 'a'");
            }
            Self::Begin => {}
            Self::Commit(sql) if db.engine == Engine::Postgres => {
                db.execute(&format!("{sql}; COMMIT"));
            }
            Self::Commit(sql) => db.execute(sql),
        }
    }
}

/// The older transaction, which lasts until it is dropped.
pub fn bystander(db: &Database) -> Option<Session> {
    (db.engine == Engine::Postgres).then(|| {
        let session = db.session();
        session.execute("BEGIN; SELECT txid_current()");
        session
    })
}

struct Migration {
    relation: &'static str,
    /// The relation has the plain column `memo` before, and this masked one after.
    hidden: &'static str,
    there: String,
    back: String,
}

fn migrations(engine: Engine) -> Vec<Migration> {
    let replace = engine.pick("DROP VIEW outbox; CREATE", "CREATE OR REPLACE", "CREATE OR REPLACE");
    let redefined = |relation| Migration {
        relation,
        hidden: "memo",
        there: format!("{replace} VIEW outbox AS SELECT id, card AS memo FROM visits"),
        back: format!("{replace} VIEW outbox AS SELECT id, memo FROM letters"),
    };
    vec![
        Migration {
            relation: "drafts",
            hidden: "card",
            there: format!("ALTER TABLE drafts RENAME COLUMN memo TO card; {FILL}"),
            back: "UPDATE drafts SET card = 'a'; ALTER TABLE drafts RENAME COLUMN card TO memo"
                .into(),
        },
        Migration {
            relation: "drafts",
            hidden: "card",
            there: format!("ALTER TABLE drafts ADD COLUMN card varchar(80); {FILL}"),
            back: "ALTER TABLE drafts DROP COLUMN card".into(),
        },
        Migration {
            relation: "drafts",
            hidden: "memo",
            there: "ALTER TABLE drafts RENAME TO old_drafts;
                    CREATE VIEW drafts AS SELECT id, card AS memo FROM visits"
                .into(),
            back: "DROP VIEW drafts; ALTER TABLE old_drafts RENAME TO drafts".into(),
        },
        redefined("outbox"),
        redefined("over_outbox"),
    ]
}

/// Each migration there and back, with the same statements before, between and after.
pub fn cases(engine: Engine, seed: u64) -> Vec<Case> {
    let mut random = Rng::with_seed(seed);
    let mut migrations = migrations(engine);
    random.shuffle(&mut migrations);
    let mut cases = Vec::new();
    for Migration { relation, hidden, there, back } in migrations {
        let lookup = format!("SELECT * FROM {relation} WHERE id = {}", random.u8(2..5));
        let listing = format!("SELECT * FROM {relation} ORDER BY id");
        let guess = format!("SELECT id, length({hidden}) AS v FROM {relation} WHERE id < 7");
        let mut calls = vec![(None, &listing, false), (None, &guess, false)];
        calls.extend([Some(Step::Begin), None, None].map(|step| (step, &lookup, false)));
        for (change, is_masked) in [(there, true), (back, false)] {
            // Only the first call after a change meets what Leine remembers. That is mostly the
            // key lookup, which takes the most on trust.
            let mut repeated = [&lookup, &listing, &guess];
            if random.u8(..3) == 0 {
                random.shuffle(&mut repeated);
            }
            let mut step = Some(Step::Commit(change));
            calls.extend(repeated.map(|sql| (step.take(), sql, is_masked)));
        }
        for (migration, sql, is_masked) in calls {
            // Before and after, the guess is either harmless or about a missing column.
            let misuses = *sql == guess && (is_masked || hidden != "memo");
            let plain = if is_masked && !misuses { 1 } else { 2 };
            let Relation { sql, columns } = Relation::of_plain(sql.clone(), plain);
            cases.push(Case {
                seed,
                family: Family::Migrations,
                stage: Stage::Migrations,
                migration,
                tool: Tool::Query,
                sql,
                columns,
                traits: Traits { misuses, ..Traits::default() },
            });
        }
    }
    cases
}
