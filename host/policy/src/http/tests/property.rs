use percent_encoding::percent_decode_str;

use super::*;

#[rustfmt::skip]
const FRAGMENTS: &[&str] = &[
    "shop", "shop/", "shop/", "r1", "a", "job", "/", "/", "//", ".", "..", "../", "%2e", "%2E%2e", "%2f",
    "%", "\\", "?", "#", "&", "=", ";", ":", "@", " ", "\t", "\r\n", "\0", "\"", "{job}", "{", "}", "*",
    "**", "ü", "\u{2215}", "\u{ff0e}", "http://h/", "+", "<", "\",\"to\":\"",
];

fn hostile(random: &mut fastrand::Rng, start: &str) -> String {
    let start = if random.bool() { start } else { "" };
    (0..random.usize(..5)).fold(start.into(), |text, _| text + *random.choice(FRAGMENTS).unwrap())
}

/// The path and query as a server reads them.
fn as_received(request: &Request) -> (Vec<String>, Vec<(String, String)>) {
    let url = url::Url::parse(request.url(Some(SECRET)).unwrap().as_str()).unwrap();
    assert_eq!(url.origin().ascii_serialization(), "https://api.example.com");
    assert_eq!(url.fragment(), None);
    let decode = |segment| percent_decode_str(segment).decode_utf8().unwrap().into_owned();
    let segments: Vec<_> = url.path_segments().unwrap().map(decode).collect();
    for segment in &segments {
        assert!(!segment.contains(['/', '\\']) && !matches!(&**segment, "" | "." | ".."), "{url}");
    }
    (segments, url.query_pairs().into_owned().collect())
}

#[test]
fn no_value_moves_a_request_off_its_route_or_outside_only() {
    let connection = connection(
        "read = ['*']\npropose = ['*']\nonly = { job = ['shop/**'], room = ['r1*'], to = ['+49 30 901820'] }",
    );
    let (access, service) = (Access::assumed(&connection, &[]), service());
    let read =
        |route, parameters: Value| permit_read(&access, &service, route, &parameters.to_string());
    let random = &mut fastrand::Rng::with_seed(5);
    let mut permitted = [0; 3];
    for _ in 0..2000 {
        let (job, search) = (hostile(random, "shop/"), hostile(random, ""));
        if let Ok(request) = read("job", json!({"job": job, "search": search})) {
            let (segments, query) = as_received(&request);
            let names = job.trim().trim_matches('/').split('/').flat_map(|name| ["job", name]);
            assert_eq!(
                segments,
                ["v1"].into_iter().chain(names).chain(["api"]).collect::<Vec<_>>()
            );
            assert_eq!(segments[2], "shop");
            let search = search.replace("\r\n", "\n");
            assert_eq!(query, [("tree".into(), "a{0,20}".into()), ("q".into(), search)]);
            permitted[0] += 1;
        }
        let room = hostile(random, "r1");
        if let Ok(request) = read("room", json!({"room": room})) {
            let (segments, query) = as_received(&request);
            assert_eq!(segments, ["v1", "rooms", room.trim(), "messages"]);
            assert!(segments[2].starts_with("r1") && query.is_empty());
            permitted[1] += 1;
        }
        let parameters =
            json!({"to": hostile(random, "+4930901820"), "text": hostile(random, "x")});
        let draft =
            permit_proposal(&access, &service, "send", &parameters.to_string(), &Tokens::new());
        if let Ok(draft) = draft {
            let request = draft.request("u").unwrap();
            assert_eq!(as_received(&request).0, ["v1", "main", "send", "u"]);
            let text =
                draft.preview().unwrap().text.unwrap().replace('&', "&amp;").replace('<', "&lt;");
            let body: Value = serde_json::from_str(request.body().unwrap().1).unwrap();
            assert_eq!(body, json!({"to": "+4930901820", "text": text, "unfurl": false}));
            permitted[2] += 1;
        }
    }
    assert!(permitted.iter().all(|count| (100..1900).contains(count)), "{permitted:?}");
}
