//! The review page of the real binary, in a real browser.

mod browser;

use leine_testkit::{PASSPHRASE, Project, Session, Terminal};
use serde_json::json;

use crate::messaging::slack;
use browser::Browser;

const MARKUP: &str = "<img src=x onerror=\"document.title=1\"><b id=planted>bold</b>";

fn open_page(project: &Project) -> (Terminal, Browser) {
    let mut review = project.terminal(&["review", "--no-open"]);
    let screen = review.expect("Ctrl-C");
    let mut page = Browser::open(screen.split(' ').find(|word| word.starts_with("http")).unwrap());
    page.wait_until("document.activeElement.name == 'passphrase'");
    (review, page)
}

#[test]
fn a_person_unlocks_decides_and_is_shielded_from_stale_data_and_markup() {
    let project = crate::project();
    let shop = Session::open(&format!("sqlite:{}", project.write("demo/shop.db", "").display()));
    shop.execute(include_str!("../../demo/shop.sql"));
    project.write("guard.toml", include_str!("../../guard.toml"));
    project.edit("propose = [", "propose = [\"customers\", ").set_passphrase();
    let agent = project.serve();
    let propose = |sql: &str, reason: &str| {
        agent.call("db_propose", json!({"sql": sql, "reason": reason})).proposal()
    };
    let refund = propose(
        "UPDATE orders SET status = 'refunded', refunded_cents = total_cents WHERE customer_id = 3",
        "Both parcels arrived broken (ticket 4711)",
    );
    let removal = propose("DELETE FROM orders WHERE id = 1004", "Looks like a duplicate");
    let request = json!({"connection": "shop", "name": "salaries", "reason": "Cost per order"});
    agent.call("request_access", request).ok();
    let refunded = || shop.value("SELECT sum(refunded_cents) FROM orders");

    let (_review, mut page) = open_page(&project);
    page.types("not the passphrase\r").sees("wrong").screenshot("locked");
    assert!(!page.text().contains("orders"));
    page.types(PASSPHRASE).types("\r").sees("Both parcels").screenshot("inbox");

    page.types("j").sees("4990").screenshot("proposal");
    shop.execute("UPDATE orders SET total_cents = 5990 WHERE id = 1003");
    page.click("Commit").sees("It changed while you read").sees("5990").screenshot("stale");
    assert!(refunded() == 0 && agent.status(&refund)["state"] == "pending");
    page.click("Commit").sees(&format!("Committed {refund}"));
    assert!(refunded() == 5990 + 1575 && agent.status(&refund)["state"] == "committed");

    page.click("Looks like a duplicate")
        .sees("8800")
        .types("rIt is a real order\r")
        .sees("Rejected");
    assert_eq!(agent.status(&removal)["reason"], "It is a real order");
    assert_eq!(shop.value("SELECT count(*) FROM orders"), 5);

    let renaming = format!(
        "UPDATE customers SET name = '{MARKUP}\u{202e}', email = 'a@example.com' WHERE id = 1"
    );
    propose(&renaming, MARKUP);
    page.click(MARKUP).sees("accounts@alpine-bikes.example").sees(r"\u202e").screenshot("markup");
    assert_eq!(page.evaluate("document.querySelectorAll('#planted, [onerror]').length"), 0);

    page.click("Cost per order").sees("Deny").screenshot("request");
    page.evaluate("document.querySelector('[name=span]').focus()");
    page.types("\r").sees("Granted for 1h");
    agent.query("SELECT * FROM salaries").ok();
    page.types("2").sees("Time left").screenshot("grants").click("Revoke").sees("Revoked");
    agent.query("SELECT * FROM salaries").refused("not-granted");

    page.click("Pause").sees("Resume");
    agent.query("SELECT 1").refused("paused");
    page.click("Resume").click("Audit log").sees("resume").screenshot("audit");
    page.types("refused\r").sees("refused: paused");
    assert!(!page.text().contains("db_propose"), "{}", page.text());
    page.click("Lock").sees("Unlock");
    assert!(!page.text().contains("orders"));
    project.run(&["audit", "verify"]).ok();
}

#[test]
fn a_message_shows_its_recipient_and_budget_and_is_sent_once() {
    let (server, agent) = slack("propose = ['message']");
    for text in ["Checkout works again.\nRefunds follow today.", "All refunds are out."] {
        agent.propose("slack_propose_message", json!({"to": "C1", "text": text})).proposal();
    }
    let (_review, mut page) = open_page(&agent.project);
    page.types(PASSPHRASE).types("\r").click("send to C1");
    page.sees("Refunds follow today.").sees("3 of 5").screenshot("message");
    assert!(server.writes().is_empty());
    page.click("Send").sees("Committed").wait_until("document.title == '(1) Leine'");
    page.click("send to C1").sees("3 of 5");
    assert_eq!(server.writes().len(), 1);
}

#[test]
fn there_is_no_page_without_a_passphrase() {
    crate::project().run(&["review"]).fails().has("leine passphrase");
}
