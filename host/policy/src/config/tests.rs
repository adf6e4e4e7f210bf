//! guard.toml as people write and save it.

use jiff::tz::{Offset, TimeZone};

use super::*;

const SHOP: [&str; 3] = ["plugin = 'database'", "expires = 'never'", "url = 'sqlite:shop.db'"];
const CHAT: &str = "[connections.chat]\nplugin = 'slack'\nexpires = 'never'\n";

pub(super) fn read(text: &str) -> Result<Config, ConfigError> {
    let zone = TimeZone::fixed(Offset::constant(1));
    parse(text, &Place { folder: "/my project".into(), user_home: "/home/zoë".into(), zone })
}

/// The connection `shop`, where `lines` come last and replace a key that they start with.
fn shop(lines: &str) -> Result<Connection, ConfigError> {
    let kept: Vec<_> = SHOP.into_iter().filter(|line| !lines.starts_with(&line[..4])).collect();
    let config = read(&format!("version = 1\n[connections.shop]\n{}\n{lines}\n", kept.join("\n")))?;
    Ok(config.connections["shop"].clone())
}

#[track_caller]
fn assert_refused(cases: &[(&str, &str)]) {
    for (lines, cause) in cases {
        let message = shop(lines).expect_err(lines).message;
        assert!(message.contains(cause), "{lines}: {message}");
        assert!(!message.contains("hunter2") && !message.contains("\\u000a"), "{message}");
    }
}

#[test]
fn line_endings_and_a_byte_order_mark_change_nothing() {
    let clean = "version = 1\n[connections.\"läden\"] # für Support\nplugin = 'database'\n\
        why = \"\"\"Größen\nprüfen\"\"\"\nexpires = 2027-03-31\nurl = 'sqlite:Büro Süd/läden.db'\n\
        read = [\n\t'Aufträge',\n]\n";
    let config = read(clean).unwrap();
    assert_eq!(config.connections["läden"].target(), "sqlite:/my project/Büro Süd/läden.db");
    for saved in [format!("\u{feff}{}", clean.replace('\n', "\r\n")), clean.trim_end().to_owned()] {
        assert_eq!(read(&saved).unwrap(), config);
    }
}

#[test]
fn positions_count_characters_as_an_editor_does() {
    let position = |text| read(text).map_err(|error| (error.line, error.column)).unwrap_err();
    assert_eq!(position("\u{feff}versio = 1"), (1, 1));
    assert_eq!(position("version = 1\r\n\r\nconnections.'ä' = { x = 1 }"), (3, 21));
}

#[test]
fn a_date_lasts_to_its_end_and_a_time_is_local_without_an_offset() {
    let cases = [
        ("2027-03-31", "2027-03-31T23:00:00Z"),
        ("' 2027-03-31 '", "2027-03-31T23:00:00Z"),
        ("20270331", "2027-03-31T23:00:00Z"),
        ("2027-03-31 18:00", "2027-03-31T17:00:00Z"),
        ("'2027-03-31 18:00'", "2027-03-31T17:00:00Z"),
        ("2027-03-31T18:00:00+02:00", "2027-03-31T16:00:00Z"),
        ("'2027-03-31T18:00Z'", "2027-03-31T18:00:00Z"),
    ];
    for (written, end) in cases {
        let expires = shop(&format!("expires = {written}")).unwrap().expires;
        assert_eq!(expires.at().unwrap().to_string(), end, "{written}");
    }
    assert_eq!(shop("expires = 'Never'").unwrap().expires.at(), None);
    for written in
        ["31.03.2027", "'31.03.2027'", "03/04/2027", "2027-3-1", "2027-02-30", "never", "'30d'"]
    {
        assert_refused(&[(&format!("expires = {written}"), "not a date; write 2027-03-31")]);
    }
    assert_refused(&[("expires = 9999-12-31", "write \"never\"")]);
}

#[test]
fn durations_and_sizes_take_their_usual_spellings() {
    for written in [
        "90s",
        "90 seconds",
        "1m30s",
        "1 min 30 sec",
        "1.5m",
        "1,5 Min",
        "90000ms",
        "00:01:30",
        "PT90S",
    ] {
        let limits = shop(&format!("limits.time = '{written}'")).unwrap().limits;
        assert_eq!(limits.time, Duration::from_secs(90), "{written}");
    }
    for (written, bytes) in
        [("'48KB'", 48_000), ("'48 kb'", 48_000), ("'1.5 MiB'", 1_572_864), ("2_000", 2000)]
    {
        assert_eq!(shop(&format!("limits.bytes = {written}")).unwrap().limits.bytes, bytes);
    }
    assert_refused(&[
        ("limits.time = 10", "write it with a unit"),
        ("limits.time = 10s", "text needs quotes"),
        ("limits.time = '0s'", "not a duration"),
        ("limits.time = '2d'", "at most"),
        ("limits.bytes = '1,5MB'", "not a size"),
        ("limits.rows = 1,000", "write numbers like 1000"),
        ("limits.rows = 1.000", "a whole number"),
    ]);
}

#[test]
fn a_connection_inherits_the_limits_it_does_not_set() {
    let config =
        read(&format!("version = 1\n[limits]\nrows = 5\ntime = '1s'\n{CHAT}limits.time = '2s'"))
            .unwrap();
    let expected = Limits { rows: 5, time: Duration::from_secs(2), ..Limits::default() };
    assert_eq!(config.connections["chat"].limits, expected);
}

#[test]
fn paths_start_at_the_file_or_at_home() {
    let shop = shop("export = './out put'\nsecret.file = '~/clés/shop'").unwrap();
    assert_eq!(shop.export, Some("/my project/out put".into()));
    assert_eq!(shop.secret, Some(Secret::File("/home/zoë/clés/shop".into())));
    assert_refused(&[
        (r#"export = "C:\Users\me""#, "backslashes"),
        (r#"export = "data\new""#, "backslashes"),
        (r#"url = "sqlite:data\shop.db""#, "backslashes"),
        (r"url = 'sqlite:data\shop.db'", "backslashes"),
        (r"secret.file = 'keys\shop'", "backslashes"),
        ("export = '$HOME/out'", "write `~/`"),
        ("export = ''", "empty"),
    ]);
}

#[test]
fn an_entry_that_would_match_nothing_is_refused() {
    assert_refused(&[
        ("mask = ['c.email, c.phone']", "its own quotes"),
        ("mask = ['c.email ']", "stray space"),
        ("mask = ['c. email']", "stray space"),
        ("ask = ['pay\u{200b}']", "`pay\\u200b`"),
        ("mask = ['email']", "`table.column`"),
    ]);
    assert_eq!(shop("read = ['Order Details']").unwrap().read, ["Order Details"]);
}

#[test]
fn urls_are_read_as_their_own_clients_read_them() {
    let database = |url: &str| shop(&format!("url = '{url}'")).unwrap().database.unwrap();
    assert_eq!(
        database("postgresql://r@/shop?host=/run/pg").target(),
        "postgres:///run/pg:5432/shop"
    );
    assert_eq!(database("postgres://db:6432/shop?user=me@corp").user, "me@corp");
    assert_eq!(database("mariadb://r@[::1]/l%C3%A4den").name, "läden");
    assert_eq!(database("mysql://r@db/shop?ssl-mode=VERIFY_IDENTITY").tls, TlsMode::VerifyFull);
    assert_eq!(
        database("postgres://r@db/a?connect_timeout=9&application_name=x&channel_binding=prefer"),
        database("postgres://r@db/a?channel_binding=disable")
    );
    let system = database("postgres://r@db/a?sslrootcert=system&sslmode=require");
    assert_eq!(system.tls, TlsMode::VerifyFull);
    assert_refused(&[
        ("url = 'postgres://r@db/a?channel_binding=require'", "prefer or disable"),
        ("url = 'shop.db'", "starts with"),
        ("url = 'sqlite:a.db?mode=ro'", "no options"),
    ]);
}

#[test]
fn a_password_is_refused_and_never_repeated() {
    for url in [
        "r:hunter2@db/a",
        "r:a/b#hunter2@db/a",
        "r:1/a?hunter2@db/a",
        "r:user=hunter2@db/a",
        "r@db/a?password=hunter2",
    ] {
        assert_refused(&[(&format!("url = 'postgres://{url}'"), "holds a password")]);
    }
    assert_refused(&[
        ("secret = 'hunter2'", "where the secret is kept"),
        ("secret = hunter2", "needs quotes"),
        ("secret.env = '$hunter2'", "bare name"),
        ("password = 'hunter2'", "say where it is kept"),
        ("writer = 'postgres://w:hunter2@db/a'", "a table with `url`"),
    ]);
}

#[test]
fn slips_are_named() {
    assert_refused(&[
        ("masks = []", "did you mean `mask`?"),
        ("read = 'orders'", "in brackets"),
        ("read = [orders]", "needs quotes"),
        ("read = []\nread = []", "`read` appears twice"),
        ("why = “support”", "typographic quotes"),
        ("why\u{a0}= 'support'", "non-breaking space"),
        ("why = \"support", "closing quote"),
        ("why: 'support'", "`key = value`"),
        ("why = 'a'\rread = []", "carriage return"),
        ("// support", "starts with `#`"),
        ("allow_http = true", "no effect on a database"),
        ("[[connections.b]]", "single brackets"),
        ("[connections.läden]", "needs quotes"),
        ("[connections.my shop]", "without spaces"),
        ("[connections.b]\nplugin = 'slack'", "needs `expires`"),
        ("[agents]\nintern = 1", "expected a table"),
        ("[agents.intern]\nrights.shop.read = ['pay']", "not within `read`"),
        (&format!("{CHAT}only.to = [+4915112345678]"), "put it in quotes"),
        (&format!("{CHAT}redact = ['(']"), "unclosed group"),
        (&format!("{CHAT}redact = [\"\\d+\"]"), "single quotes"),
    ]);
    assert!(read("").unwrap_err().message.contains("version = 1"));
}

#[test]
fn the_examples_in_the_manual_are_valid() {
    let manual = include_str!("../../../../docs/guard-toml.md").replace('…', &"a".repeat(64));
    let examples = manual.split("```toml").skip(1).filter_map(|rest| rest.split("```").next());
    let config = read(&examples.collect::<String>()).unwrap();
    assert_eq!((config.connections.len(), config.agents.len(), config.plugins.len()), (2, 1, 1));
}
