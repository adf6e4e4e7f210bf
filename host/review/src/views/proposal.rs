//! One proposal, with everything that bears on the decision above the buttons.

use leine_policy::proposal::{Preview, State};

use super::{Tone, ago, changes, field, heading, notice, time_left};
use crate::html::{Attribute, Html, each, html};
use crate::{Budget, Inspection, Proposal, Related};

pub fn proposal(inspection: &Inspection) -> Html {
    let Proposal { id, connection, target, agent, summary, reason, created, expires } =
        &inspection.proposal;
    html!(
        r#"<article data-tab="inbox" data-item="proposal {}">
        <p class="quiet">Proposal <code>{}</code> · {} · expires in {}</p>{}{}{}{}<footer>{}
        <form data-call="reject" class="wide">{}
        <input name="reason" data-key="r" aria-label="Reason for rejecting" placeholder="Why not? The agent reads this." maxlength="2000" autocomplete="off">
        <button>Reject</button></form></footer></article>"#,
        Attribute(id),
        id,
        ago(*created),
        time_left(*expires),
        heading(summary, connection, target, agent.as_deref(), reason),
        warnings(inspection),
        effect(&inspection.preview, inspection.budget),
        pages(inspection),
        commit(inspection),
        field("id", id),
    )
}

fn awaited(inspection: &Inspection) -> Option<&Related> {
    inspection.waits_on.as_ref().filter(|first| first.state != State::Committed)
}

fn commit(inspection: &Inspection) -> Html {
    if inspection.problem.is_some() || awaited(inspection).is_some() {
        return html!("<button disabled>Commit</button>");
    }
    html!(
        r#"<form data-call="approve">{}{}<button class="primary">{}</button></form>"#,
        field("id", &inspection.proposal.id),
        field("shown", &inspection.shown),
        if inspection.preview.text.is_some() { "Send" } else { "Commit" },
    )
}

fn warnings(inspection: &Inspection) -> Html {
    let related = |lead: &'static str, other: &Related| {
        notice(Tone::Warn, html!("{} <code>{}</code> ({}).", lead, other.id, other.state.name()))
    };
    let problem = |why| notice(Tone::Bad, html!("It cannot commit now: {}", why));
    let differs =
        html!("The data has changed since this was proposed. Below is what it would do now.");
    html!(
        "{}{}{}{}{}",
        each(&inspection.preview.caveats, |caveat| notice(
            Tone::Warn,
            html!("Not shown: {}", caveat)
        )),
        inspection.problem.as_ref().map(problem),
        inspection.differs.then(|| notice(Tone::Warn, differs)),
        inspection.repeats.as_ref().map(|earlier| related("This repeats proposal", earlier)),
        awaited(inspection).map(|first| related("This waits for proposal", first)),
    )
}

fn effect(preview: &Preview, budget: Option<Budget>) -> Html {
    let Preview { statements, recipient, text, details, notes, .. } = preview;
    let budget = budget.map(|Budget { left, per_hour }| {
        html!(
            r#" <span class="tag">{} of {} messages left this hour, beyond those proposed</span>"#,
            left,
            per_hour
        )
    });
    let details = each(details, |(name, value)| {
        html!(r#"<dt>{}</dt><dd><code class="text">{}</code></dd>"#, name, changes::value(value))
    });
    let statements = each(statements, |statement| html!("<pre><code>{}</code></pre>", statement));
    html!(
        "{}{}{}{}{}{}",
        section(
            "Recipient",
            each(recipient, |to| html!(r#"<p><code class="to">{}</code>{}</p>"#, to, budget))
        ),
        section(
            "Message",
            each(text, |text| html!(r#"<blockquote class="text">{}</blockquote>"#, text))
        ),
        section("Exactly this runs", statements),
        (!details.0.is_empty()).then(|| html!("<h2>Details</h2><dl>{}</dl>", details)),
        each(preview.tables(), changes::table),
        section("Notes", each(notes, |note| html!(r#"<p class="text">{}</p>"#, note))),
    )
}

fn section(title: &'static str, content: Html) -> Option<Html> {
    (!content.0.is_empty()).then(|| html!("<h2>{}</h2>{}", title, content))
}

/// The buttons that lead through all the rows of a large change.
fn pages(inspection: &Inspection) -> Html {
    let (last, id) = (inspection.preview.pages, &inspection.proposal.id);
    let button = |page: usize, label: &str| {
        html!(
            r#"<form data-call="proposal">{}{}<button>{}</button></form>"#,
            field("id", id),
            field("page", &page.to_string()),
            label
        )
    };
    match inspection.page {
        None if inspection.preview.truncated => {
            html!(r#"<div class="pages">{}</div>"#, button(1, "Page through all rows"))
        }
        None => html!(""),
        Some(page) => html!(
            r#"<div class="pages">{}{}<span>Page {} of {}</span>{}</div>"#,
            button(0, "Overview"),
            (page > 1).then(|| button(page - 1, "Previous")),
            page.to_string(),
            last.to_string(),
            (page < last).then(|| button(page + 1, "Next")),
        ),
    }
}
