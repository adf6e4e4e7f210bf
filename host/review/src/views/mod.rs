//! The parts of the page. A form's `data-call` names the call that submitting it makes.

mod changes;
mod inbox;
mod proposal;
mod records;

use jiff::Timestamp;

pub use inbox::{list, nothing_open, request};
pub use proposal::proposal;
pub use records::{audit, grants};

use crate::html::{Attribute, Html, html};

#[derive(Clone, Copy)]
pub enum Tone {
    Good,
    Warn,
    Bad,
}

pub fn notice(tone: Tone, text: Html) -> Html {
    let class = match tone {
        Tone::Good => "good",
        Tone::Warn => "warn",
        Tone::Bad => "bad",
    };
    html!(r#"<p class="notice {}">{}</p>"#, class, text)
}

pub fn shell() -> Html {
    Html(include_str!("../../assets/desk.html").to_owned())
}

pub fn brake(paused: bool) -> Html {
    if paused {
        html!(
            r#"<form data-call="resume"><span class="tag warn">Paused: every call is refused</span><button>Resume</button></form>"#
        )
    } else {
        html!(
            r#"<form data-call="pause"><button title="Refuse every call until you resume">Pause</button></form>"#
        )
    }
}

fn field(name: &'static str, value: &str) -> Html {
    html!(r#"<input type="hidden" name="{}" value="{}">"#, name, Attribute(value))
}

/// The top of a proposal or request. The reason is the agent's claim, and is labelled as one.
fn heading(title: &str, connection: &str, target: &str, agent: Option<&str>, reason: &str) -> Html {
    html!(
        r#"<h1>{}</h1><dl><dt>Connection</dt><dd><b>{}</b> <code>{}</code></dd>{}
        <dt>Agent’s reason</dt><dd class="text">{}</dd></dl>"#,
        title,
        connection,
        target,
        agent.map(|agent| html!("<dt>Agent</dt><dd>{}</dd>", agent)),
        reason,
    )
}

fn ago(then: Timestamp) -> String {
    format!("{} ago", roughly(Timestamp::now().as_second() - then.as_second()))
}

fn time_left(until: Timestamp) -> String {
    roughly(until.as_second() - Timestamp::now().as_second())
}

fn roughly(seconds: i64) -> String {
    let minutes = seconds / 60;
    match (minutes / 60, minutes % 60) {
        _ if minutes < 1 => "under a minute".into(),
        (0, minutes) => format!("{minutes} min"),
        (hours @ 48.., _) => format!("{} days", hours / 24),
        (hours, 0) => format!("{hours} h"),
        (hours, minutes) => format!("{hours} h {minutes} min"),
    }
}
