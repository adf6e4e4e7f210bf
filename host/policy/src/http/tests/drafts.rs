use super::*;
use crate::proposal::Outcome;

const NUMBER: &str = "[tok_000000000000000a]";
const NAME: &str = "[tok_000000000000000b]";

fn tokens() -> Tokens {
    [(NUMBER.into(), "+49 170 1234567".into()), (NAME.into(), "Ann & Bo".into())].into()
}

fn propose(keys: &str, route: &str, parameters: Value) -> Result<Draft> {
    let connection = connection(&format!("propose = ['*']\n{keys}"));
    let access = Access::assumed(&connection, &[]);
    permit_proposal(&access, &service(), route, &parameters.to_string(), &tokens())
}

fn message(to: &str, text: &str) -> Result<Draft> {
    propose("", "send", json!({"to": to, "text": text}))
}

fn restored(draft: &Draft, keys: &str) -> Result<Draft> {
    let stored = serde_json::to_string(draft.effect()).unwrap();
    let effect: Effect = serde_json::from_str(&stored).unwrap();
    effect.permit(&Access::assumed(&connection(keys), &[]), &tokens())
}

#[test]
fn two_spellings_are_one_recipient_and_one_effect() {
    let [one, other] = ["+49 (0)30 90-18.20", "+4930901820"].map(|to| message(to, "hi").unwrap());
    assert_eq!(one.recipient().unwrap(), "+4930901820");
    assert_eq!(one.payload(), other.payload());
    assert_ne!(one.payload(), message("+4930901820", "ho").unwrap().payload());
    refusal(message("030 901820", "hi"), Rule::Parameter);
    refusal(message("+4930901820", " "), Rule::Parameter);
}

#[test]
fn the_stored_form_gives_the_request_that_was_shown() {
    let parameters = json!({"to": "+4930901820", "text": "<!here>", "words": ["[a](b)"]});
    let draft = propose("", "send", parameters).unwrap();
    let request = restored(&draft, "propose = ['message']").unwrap().request("1").unwrap();
    let body = r#"{"to":"+4930901820","text":"&lt;!here&gt;","unfurl":false,"words":[{"word":"\\[a\\]\\(b\\)"}]}"#;
    assert_eq!((request.line().as_str(), request.body().unwrap().1), ("PUT /main/send/1", body));
    let preview = draft.revealed_preview().unwrap();
    assert_eq!(preview.text.unwrap(), "<!here>");
    assert_eq!(preview.details["request body"], body);
}

#[test]
fn approval_decides_again() {
    let draft = message("+4930901820", "hi").unwrap();
    refusal(restored(&draft, "propose = ['build']"), Rule::NotGranted);
    refusal(restored(&draft, "propose = ['*']\nonly.to = ['+1*']"), Rule::NotGranted);
    refusal(restored(&draft, "propose = ['*']\nsettings.sender = 'other'"), Rule::Config);
    let with_setting = json!({"to": "+4930901820", "text": "hi", "sender": "other"});
    refusal(propose("", "send", with_setting), Rule::Parameter);
    refusal(propose("", "room", json!({"room": "r"})), Rule::NotGranted);
}

#[test]
fn only_the_reviewer_and_the_service_get_the_value_of_a_token() {
    let parameters = json!({"to": NUMBER, "text": format!("Dear {NAME}!")});
    let draft = propose("only.to = ['+49170*']", "send", parameters.clone()).unwrap();
    assert_eq!(draft.recipient().unwrap(), "+491701234567");
    assert_eq!(draft.revealed_preview().unwrap().text.unwrap(), "Dear Ann & Bo!");
    let request = restored(&draft, "propose = ['*']").unwrap().request("1").unwrap();
    assert!(request.body().unwrap().1.contains(r#""+491701234567","text":"Dear Ann &amp; Bo!""#));
    let scrubber = scrubber(&connection("")).with_stand_ins(draft.tokens()).unwrap();
    let quoting = reply(400, json!({"ok": false, "error": "491701234567 blocks Ann &amp; Bo"}));
    for seen in [
        json!([draft.effect(), draft.preview().unwrap(), draft.payload()]).to_string(),
        format!("{:?}", draft.outcome(&quoting, &scrubber)),
        refusal(propose("only.to = ['+1*']", "send", parameters), Rule::NotGranted),
        refusal(message(NAME, "hi"), Rule::Parameter),
    ] {
        assert!(
            seen.contains("[tok_") && !seen.contains("1234567") && !seen.contains("Ann"),
            "{seen}"
        );
    }
}

#[test]
fn a_token_cannot_be_measured_or_taken_apart() {
    refusal(message(&format!("{NUMBER}1"), "hi"), Rule::StandIn);
    refusal(message("[tok_000000000000000c]", "hi"), Rule::StandIn);
    refusal(message(NUMBER, &format!("x{NAME}")), Rule::StandIn);
    for token in [NAME, NUMBER] {
        assert!(message(NUMBER, &format!("{}{token}", "-".repeat(100))).is_ok());
        refusal(message(NUMBER, &format!("{}{token}", "-".repeat(101))), Rule::Parameter);
    }
}

#[test]
fn a_reply_that_is_not_declared_is_unknown() {
    let draft = message("+4930901820", "hi").unwrap();
    let outcome = |status, json| draft.outcome(&reply(status, json), &scrubber(&connection("")));
    let committed = outcome(200, json!({"ok": true, "id": SECRET, "more": 1}));
    assert_eq!(committed, Outcome::Committed(json!({"id": "[redacted]"})));
    let failed = Outcome::Failed("the service answered HTTP 200; error: archived".into());
    assert_eq!(outcome(200, json!({"ok": false, "error": "archived"})), failed);
    assert!(matches!(outcome(200, Value::Null), Outcome::Unknown(_)));
    assert!(matches!(outcome(500, json!({"ok": false})), Outcome::Unknown(_)));
}

fn define(draft: &Draft, all: &Value) -> Result<Draft> {
    draft.define(&reply(200, json!({"groups": [{}, {"all": all}]})), &scrubber(&connection("")))
}

#[test]
fn definitions_fill_in_defaults_and_refuse_the_rest() {
    let mut all = json!([
        {"name": "ENV", "default": "test", "choices": ["test", "live"]},
        {"name": "DRY", "default": true},
        {"name": "KEY", "default": SECRET},
        {"name": "delay", "default": "5"},
    ]);
    let start = |values| propose("", "start", json!({"job": "a", "values": values})).unwrap();
    for values in
        [json!({"env": "live"}), json!({"ENV": "x"}), json!({"DRY": "no"}), json!({"delay": 1})]
    {
        refusal(define(&start(values), &all), Rule::Parameter);
    }
    let undefined = start(json!({"DRY": false}));
    assert!(undefined.request("1").is_err());
    let draft = restored(&define(&undefined, &all).unwrap(), "propose = ['*']").unwrap();
    assert_eq!(draft.request("1").unwrap().body().unwrap().1, "DRY=false&ENV=test");
    let left = &draft.preview().unwrap().details["left to their defaults"];
    assert_eq!(*left, json!({"KEY": "[redacted]", "delay": "5"}));

    all[0]["default"] = "live".into();
    assert!(define(&draft, &all).is_ok());
    all.as_array_mut().unwrap().push(json!({"name": "WIPE", "default": true}));
    assert!(define(&draft, &all).err().unwrap().to_string().contains("have changed"));
    let without = define(&start(json!({})), &json!([])).unwrap();
    assert_eq!(without.request("1").unwrap().line(), "POST /job/a/without");
}

#[test]
fn a_follow_up_uses_what_the_commit_told() {
    let connection = connection("propose = ['build']");
    let scrubber = scrubber(&connection);
    let draft = propose("", "start", json!({"job": "a"})).unwrap();
    let headers = [("location".into(), "https://elsewhere/t/7".into())].into();
    let outcome = draft.outcome(&Received { status: 201, headers, json: Value::Null }, &scrubber);
    let told = json!({"ticket": 7});
    assert_eq!(outcome, Outcome::Committed(told.clone()));
    let steps = draft.effect().follow_ups(&Access::assumed(&connection, &[]), &told).unwrap();
    assert_eq!(steps[0].request().line(), "GET /job/a/runs/7");
    let runs = json!({"runs": [{"ticket": 8, "number": 2}, {"ticket": 7, "number": 1}]});
    assert_eq!(Value::from(steps[0].told(&reply(200, runs), &scrubber)), json!({"run": 1}));
}
