//! The list of what waits, and a request for access.

use jiff::Timestamp;

use super::{ago, field, heading};
use crate::html::{Attribute, Html, each, html};
use crate::{AccessRequest, Inbox};

pub fn list(inbox: &Inbox) -> Html {
    if inbox.proposals.is_empty() && inbox.requests.is_empty() {
        return html!(r#"<p class="quiet">Nothing is waiting.</p>"#);
    }
    let proposals = each(&inbox.proposals, |it| {
        entry("proposal", &it.id, &it.summary, &it.reason, &it.connection, it.created)
    });
    let requests = each(&inbox.requests, |it| {
        entry("request", &it.id, &title(it), &it.reason, &it.connection, it.created)
    });
    html!(
        "{}{}",
        (!inbox.proposals.is_empty()).then(|| html!("<h2>Proposals</h2>{}", proposals)),
        (!inbox.requests.is_empty()).then(|| html!("<h2>Requests for access</h2>{}", requests)),
    )
}

fn entry(
    call: &'static str,
    id: &str,
    title: &str,
    reason: &str,
    connection: &str,
    created: Timestamp,
) -> Html {
    html!(
        r#"<form data-call="{}">{}<button data-item="{} {}"><b>{}</b><span>{}</span><small>{} · {}</small></button></form>"#,
        call,
        field("id", id),
        call,
        Attribute(id),
        title,
        reason,
        connection,
        ago(created),
    )
}

pub fn nothing_open() -> Html {
    html!(
        r#"<article data-tab="inbox" class="empty"><p>Proposals and requests appear in the list as agents make them.<br>
        Nothing is written until you commit it.</p>
        <p><kbd>j</kbd> <kbd>k</kbd> next and previous &ensp; <kbd>r</kbd> reject &ensp; <kbd>/</kbd> search the log</p></article>"#
    )
}

fn title(request: &AccessRequest) -> String {
    format!("read {}", request.name)
}

pub fn request(request: &AccessRequest) -> Html {
    let AccessRequest { id, connection, target, agent, reason, .. } = request;
    html!(
        r#"<article data-tab="inbox" data-item="request {}"><p class="quiet">Request for access · {}</p>{}
        <footer><form data-call="grant">{}<label>For <input name="span" value="1h" size="8" required></label>
        <button class="primary">Grant</button></form>
        <form data-call="deny">{}<button>Deny</button></form></footer></article>"#,
        Attribute(id),
        ago(request.created),
        heading(&title(request), connection, target, agent.as_deref(), reason),
        field("id", id),
        field("id", id),
    )
}
