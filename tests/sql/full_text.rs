//! SQLite's full-text indexes hold the words of the columns that they cover.

use leine_testkit::Engine;
use serde_json::json;

use super::shop::{MASKED, Shop, check_each};

on_engines!([sqlite = Sqlite] [
    the_words_of_a_masked_column_are_out_of_reach,
    an_index_of_other_columns_can_be_searched,
]);

fn with_index(engine: Engine, module: &str, columns: &str) -> Shop {
    let key = if module == "fts5" { ", content_rowid = 'id'" } else { "" };
    Shop::new(engine).after(&format!(
        "CREATE VIRTUAL TABLE found USING {module}({columns}, content='customers'{key});
         INSERT INTO found (found) VALUES ('rebuild')"
    ))
}

#[track_caller]
fn assert_refused(shop: &Shop, sources: &[&str]) {
    check_each(sources, |source| {
        let sql = format!("SELECT * FROM {source}");
        shop.db.query(&sql);
        shop.query(&sql).refused_by_any(&["masked-column", "not-granted"]);
    });
}

fn the_words_of_a_masked_column_are_out_of_reach(engine: Engine) {
    check_each(["fts5", "fts4"], |module| {
        let shop = with_index(engine, module, "name, email");
        if module == "fts4" {
            shop.db.execute("CREATE VIRTUAL TABLE words USING fts4aux(found)");
            assert_refused(&shop, &["words", "found_segdir", "found WHERE found MATCH 'zoe'"]);
        } else {
            shop.db.execute(
                "CREATE VIRTUAL TABLE words USING fts5vocab(found, row);
                 CREATE VIRTUAL TABLE by_column USING fts5vocab('found', 'col');
                 CREATE VIRTUAL TABLE places USING FTS5VOCAB(\"FOUND\", instance);
                 CREATE VIEW terms AS SELECT term FROM words",
            );
            assert_refused(
                &shop,
                &["words", "by_column", "places", "terms", "found_data", "found('zoe')"],
            );
        }
        shop.assert_reads(&["SELECT name FROM customers"]);
    });
}

fn an_index_of_other_columns_can_be_searched(engine: Engine) {
    check_each(["fts5", "fts4"], |module| {
        let shop = with_index(engine, module, "name, plan");
        shop.assert_reads(&[
            "SELECT rowid, name FROM found WHERE found MATCH 'pro'",
            "SELECT * FROM found WHERE name MATCH 'ad*'",
        ]);
        let joined = "SELECT c.* FROM found JOIN customers c ON c.id = found.rowid
                      WHERE found MATCH 'ada'";
        assert_eq!(shop.query(joined).rows(), json!([[1, "Ada", MASKED, "pro"]]));
    });
}
