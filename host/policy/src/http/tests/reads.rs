use super::*;

#[test]
fn the_host_fills_in_encodes_and_authenticates() {
    let request =
        read(&connection("read = ['logs']"), "job", json!({"job": "/a b/x%2Fy/"})).unwrap();
    assert_eq!(
        request.url(Some(SECRET)).unwrap().as_str(),
        "https://api.example.com/v1/job/a%20b/job/x%252Fy/api?tree=a%7B0%2C20%7D"
    );
    assert_eq!(
        request.headers(Some(SECRET)),
        [("authorization".into(), format!("Bearer {SECRET}"))]
    );
}

#[test]
fn a_route_needs_one_of_its_capabilities() {
    let connection = connection("read = ['*']\nask = ['rooms']\npropose = ['*']");
    let room = json!({"room": "r"});
    assert!(
        refusal(read(&connection, "room", room.clone()), Rule::NotGranted)
            .contains("request_access")
    );
    let granted = Access::assumed(&connection, &["rooms"]);
    assert!(permit_read(&granted, &service(), "room", &room.to_string()).is_ok());
    refusal(read(&connection, "send", json!({})), Rule::ReadOnly);
    refusal(read(&connection, "other", json!({})), Rule::NotGranted);
    refusal(read(&self::connection("read = ['jobs']"), "room", room), Rule::NotGranted);
}

#[test]
fn parameters_are_typed_and_closed() {
    let connection = connection("read = ['*']");
    for parameters in [
        json!({}),
        json!({"job": "a", "token": "x"}),
        json!({"job": "a/../b"}),
        json!({"job": "a/..;/b"}),
        json!({"job": ["a"]}),
        json!({"job": "a", "limit": 101}),
        json!({"job": "a", "limit": -1}),
    ] {
        refusal(read(&connection, "job", parameters), Rule::Parameter);
    }
    refusal(read(&connection, "job", json!({"job": "a".repeat(300_000)})), Rule::SizeLimit);
}

#[test]
fn only_narrows_and_cannot_be_left_out() {
    let connection =
        connection("read = ['*']\nonly = { job = ['shop/**', '*/main'], room = ['r1'] }");
    for job in ["shop", "shop/a/b", "web/main"] {
        assert!(read(&connection, "job", json!({"job": job})).is_ok(), "{job}");
    }
    for job in ["shopping", "web", "web/dev", "web/x/main"] {
        refusal(read(&connection, "job", json!({"job": job})), Rule::NotGranted);
    }
    refusal(read(&connection, "search", json!({})), Rule::NotGranted);
    assert!(read(&connection, "jobs", json!({"job": "web"})).is_ok());
    refusal(read(&connection, "jobs", json!({"job": "web/dev"})), Rule::NotGranted);
}

#[test]
fn a_listing_shows_only_what_only_admits() {
    let connection = connection("read = ['*']\nonly = { job = ['*/main'] }");
    let mut listing = json!({"jobs": [
        {"name": "web", "jobs": [{"name": "web/main"}, {"name": "web/dev"}]},
        {"name": "payroll"},
        {"nameless": true},
    ]});
    read(&connection, "jobs", json!({})).unwrap().clean(&mut listing, &scrubber(&connection));
    assert_eq!(listing, json!({"jobs": [{"name": "web", "jobs": [{"name": "web/main"}]}]}));
}

#[test]
fn json_is_masked_and_scrubbed_and_stays_json() {
    let connection =
        connection("read = ['*']\nmask = ['profile.e*', '*.Phone']\nredact = ['pin.*']");
    let mut json = json!({"phone": 1, "email": "kept", SECRET: "pin 1", "users": [
        {"profile": {"email": {"work": "a@b"}, "extra": null}, "note": "hunter2-\u{1b}[0mhunter2"},
    ]});
    read(&connection, "jobs", json!({})).unwrap().clean(&mut json, &scrubber(&connection));
    let expected = json!({"phone": "[masked]", "email": "kept",
        "[redacted]": "[redacted]",
        "users": [{"profile": {"email": "[masked]", "extra": null}, "note": "[redacted]"}]});
    assert_eq!(json, expected);
}

#[test]
fn calling_json_a_stream_does_not_get_around_a_mask() {
    let mut manifest = manifest();
    manifest["routes"]["room"]["stream"] = true.into();
    let service = serde_json::from_value(manifest).unwrap();
    let connection = connection("read = ['*']\nmask = ['email']");
    let request =
        permit_read(&Access::assumed(&connection, &[]), &service, "room", r#"{"room":1}"#);
    let request = request.unwrap();
    assert!(request.streams("text/plain") && !request.streams("application/json"));
}

#[test]
fn what_the_manifest_does_not_know_closes_the_connection() {
    for (keys, cause) in [
        ("read = ['job']", "did you mean `jobs`"),
        ("read = ['*']\npropose = ['jobs']", "`jobs` in `propose`"),
        ("read = ['*']\nonly.jobs = ['a']", "did you mean `job`"),
        ("read = ['*']\nonly.to = ['0170 1234567']", "country code"),
        ("read = ['*']\nsettings.room = 'a'", "`room` in `settings`"),
        ("read = ['*']\nuser = 'a'", "no `user`"),
        ("read = ['*']\nurl = 'http://ci.example.com'", "allow_http"),
    ] {
        let message = refusal(read(&connection(keys), "jobs", json!({})), Rule::Config);
        assert!(message.contains(cause), "{message}");
    }
    for keys in ["url = 'http://[::1]:1'", "url = 'http://ci.example.com'\nallow_http = true"] {
        assert!(read(&connection(&format!("read = ['*']\n{keys}")), "jobs", json!({})).is_ok());
    }
}

#[test]
fn a_secret_url_is_checked_and_never_named() {
    let manifest =
        json!({"auth": "secret_url", "routes": {"r": {"read": "r", "query": {"a": "b"}}}});
    let service = serde_json::from_value(manifest).unwrap();
    let request =
        |keys| permit_read(&Access::assumed(&connection(keys), &[]), &service, "r", "{}").unwrap();
    let free = request("read = ['r']");
    assert_eq!(free.url(Some("https://h/x?sig=K")).unwrap().as_str(), "https://h/x?sig=K&a=b");
    assert_eq!(free.line(), "GET [secret url]?a=b");
    let pinned = request("read = ['r']\nurl = 'https://other'");
    for (request, secret) in [(&free, "http://h/KEY"), (&free, "KEY"), (&pinned, "https://h/KEY")] {
        assert!(!refusal(request.url(Some(secret)), Rule::Config).contains("KEY"));
    }
}

#[test]
fn a_probe_finds_surplus_and_missing_scopes() {
    let connection = connection("read = ['jobs']");
    let probes = permit_probes(&Access::assumed(&connection, &[]), &service()).unwrap();
    let levels = |status, scopes: &str| -> Vec<_> {
        let headers = [("x-scopes".into(), scopes.into())].into();
        let reply = Received { status, headers, ..Received::default() };
        probes[0].findings(&reply, &scrubber(&connection)).iter().map(|it| it.level).collect()
    };
    assert_eq!(levels(200, "j:read"), []);
    assert_eq!(levels(200, "j:read, m:write"), [Level::Warning]);
    assert_eq!(levels(200, ""), [Level::Error]);
    assert_eq!(levels(302, "j:read"), [Level::Error]);
}
