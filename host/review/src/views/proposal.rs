//! One proposal, with everything that bears on the decision above the buttons.

use leine_policy::proposal::{Preview, SideEffect, State};

use super::{Tone, ago, changes, field, heading, notice, time_left};
use crate::html::{Attribute, Html, each, html};
use crate::{Budget, Inspection, Proposal, Related};

pub fn proposal(inspection: &Inspection) -> Html {
    let Proposal { id, connection, target, agent, summary, reason, created, expires } =
        &inspection.proposal;
    html!(
        r#"<article data-tab="inbox" data-item="proposal {}">
        <p class="quiet">Proposal <code>{}</code> · {} · expires in {}</p>{}{}{}<footer>{}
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
        "{}{}{}{}",
        inspection.problem.as_ref().map(problem),
        inspection.differs.then(|| notice(Tone::Warn, differs)),
        inspection.repeats.as_ref().map(|earlier| related("This repeats proposal", earlier)),
        awaited(inspection).map(|first| related("This waits for proposal", first)),
    )
}

fn effect(preview: &Preview, budget: Option<Budget>) -> Html {
    let Preview { statements, changes, side_effects, recipient, text, details, notes } = preview;
    let budget = budget.map(|Budget { left, per_hour }| {
        html!(r#" <span class="tag">{} of {} messages left this hour</span>"#, left, per_hour)
    });
    let details = each(details, |(name, value)| {
        html!(r#"<dt>{}</dt><dd><code class="text">{}</code></dd>"#, name, changes::value(value))
    });
    let statements = each(statements, |statement| html!("<pre><code>{}</code></pre>", statement));
    html!(
        "{}{}{}{}{}{}{}",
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
        each(changes, changes::table),
        section("Cascades and triggers", each(side_effects, side_effect)),
        section("Notes", each(notes, |note| html!(r#"<p class="text">{}</p>"#, note))),
    )
}

fn section(title: &'static str, content: Html) -> Option<Html> {
    (!content.0.is_empty()).then(|| html!("<h2>{}</h2>{}", title, content))
}

fn side_effect(effect: &SideEffect) -> Html {
    let counts =
        [(effect.inserted, "inserted"), (effect.updated, "updated"), (effect.deleted, "deleted")];
    let tags = each(counts.into_iter().filter(|(rows, _)| *rows > 0), |(rows, what)| {
        html!(r#" <span class="tag warn">{} {}</span>"#, rows, what)
    });
    html!("<p><code>{}</code>{}</p>", effect.table, tags)
}
