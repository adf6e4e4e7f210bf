//! Live grants and the audit log.

use jiff::tz::TimeZone;

use super::{field, time_left};
use crate::html::{Attribute, Html, each, html};
use crate::{AuditRecord, LiveGrant};

pub fn grants(grants: &[LiveGrant]) -> Html {
    let rows = each(grants, |grant| {
        html!(
            r#"<tr><td><b>{}</b></td><td>{} <code class="quiet">{}</code></td><td>{}</td><td>{}</td>
            <td class="end"><form data-call="revoke">{}<button>Revoke</button></form></td></tr>"#,
            grant.name,
            grant.connection,
            grant.target,
            grant.agent.as_deref().unwrap_or("every agent"),
            time_left(grant.until),
            field("id", &grant.id),
        )
    });
    let head = ["May read", "Connection", "Agent", "Time left", ""];
    html!(
        r#"<article data-tab="grants"><h1>Grants</h1>{}</article>"#,
        table(&head, rows, "Nobody has timed access now.")
    )
}

pub fn audit(search: &str, records: &[AuditRecord], has_more: bool) -> Html {
    let zone = TimeZone::system();
    let rows = each(records, |record| {
        html!(
            r#"<tr><td class="quiet short">{}</td><td class="short">{}</td><td class="short">{}</td><td>{}</td><td>{}{}</td>
            <td><code class="text">{}</code></td></tr>"#,
            record.number,
            zone.to_datetime(record.at).strftime("%Y-%m-%d %H:%M:%S").to_string(),
            record.actor,
            record.connection,
            record.action,
            record
                .refused
                .as_ref()
                .map(|rule| html!(r#" <span class="tag bad">refused: {}</span>"#, rule)),
            record.detail,
        )
    });
    let older = records.last().filter(|_| has_more).map(|last| {
        html!(
            r#"<form data-call="audit">{}{}<button>Older</button></form>"#,
            field("search", search),
            field("before", &last.number.to_string()),
        )
    });
    html!(
        r#"<article data-tab="audit"><h1>Audit log</h1><form data-call="audit" class="wide" role="search">
        <input type="search" name="search" value="{}" aria-label="Search the log" placeholder="Any text, or a tool, connection, agent or outcome" data-key="/" data-focus>
        <button>Search</button></form>{}{}</article>"#,
        Attribute(search),
        table(
            &["No.", "Time", "Who", "Connection", "Action", "Detail"],
            rows,
            "No record matches."
        ),
        older,
    )
}

fn table(head: &[&'static str], rows: Html, if_empty: &'static str) -> Html {
    if rows.0.is_empty() {
        return html!(r#"<p class="quiet">{}</p>"#, if_empty);
    }
    html!(
        r#"<div class="scroll"><table><thead><tr>{}</tr></thead><tbody>{}</tbody></table></div>"#,
        each(head, |name| html!(r#"<th scope="col">{}</th>"#, name)),
        rows,
    )
}
