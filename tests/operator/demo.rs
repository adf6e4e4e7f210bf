use leine_testkit::{Engine, files};

use crate::sql::shop::Shop;

#[test]
fn the_demo_tells_the_whole_story_and_leaves_nothing() {
    let (mut project, temporary) = (crate::project(), tempfile::tempdir().unwrap());
    let run = project.env("TMPDIR", temporary.path().to_str().unwrap()).run(&["demo"]);
    let mut rest = run.ok().lacks("@").lacks("failed").lacks("\u{1b}").stdout.as_str();
    for expected in [
        r#"["shipped",4,21915]"#,
        r#""[masked]""#,
        "refused[masked-column]",
        "refused[read-only]",
        "refused[not-granted]",
        "refused[full-scan]",
        r#""state":"pending","duplicate":false"#,
        r#"[1003,"shipped",4990,0]"#,
        "refunded_cents=0 -> 4990",
        r#""state":"committed","duplicate":true"#,
        r#"[1003,"refunded",4990,4990]"#,
        "is intact",
    ] {
        rest = rest.split_once(expected).unwrap_or_else(|| panic!("{expected}\n{}", run.stdout)).1;
    }
    let places = [temporary.path().into(), project.home(), project.user_home(), project.folder()];
    assert!(places.iter().all(|place| files(place).is_empty()));
}

#[test]
fn the_demo_ignores_the_users_file_and_home() {
    let shop = Shop::new(Engine::Sqlite).writable();
    let id = shop.propose("UPDATE orders SET total = 1 WHERE id = 1").proposal();
    let records = shop.project.records(&["audit"]);
    shop.project.run(&["demo", "--config", "guard.toml"]).ok().has("Alpine Bikes");
    assert_eq!(shop.project.records(&["audit"]), records);
    assert_eq!(shop.status(&id)["state"], "pending");
}
