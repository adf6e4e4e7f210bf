//! A [`Report`] for a terminal and as Markdown.

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::{AgentReport, ConnectionReport, Report};
use crate::table;

const NOTHING: &str = "guard.toml has no connections, so nothing is allowed.\n";

type Rows = Vec<Vec<String>>;

/// Facts as label and text, then tables whose first row is the heading.
struct Section<'a> {
    title: &'a str,
    facts: Rows,
    tables: Vec<Rows>,
}

impl Report {
    pub fn terminal(&self, zone: &TimeZone) -> String {
        self.render(zone, |section| {
            let blocks = std::iter::once(&section.facts)
                .chain(&section.tables)
                .filter(|rows| !rows.is_empty());
            format!(
                "{}\n{}",
                section.title,
                blocks.map(|rows| table::terminal(rows)).collect::<Vec<_>>().join("\n")
            )
        })
    }

    pub fn markdown(&self, zone: &TimeZone) -> String {
        self.render(zone, |section| {
            let facts = section
                .facts
                .iter()
                .map(|fact| format!("- {}\n", table::markdown_text(&fact.join(": "))));
            let mut blocks =
                vec![format!("## {}\n", table::markdown_text(section.title)), facts.collect()];
            blocks.extend(section.tables.iter().map(|rows| table::markdown(rows)));
            blocks.retain(|block| !block.is_empty());
            blocks.join("\n")
        })
    }

    fn render(&self, zone: &TimeZone, show: impl Fn(Section<'_>) -> String) -> String {
        if self.connections.is_empty() {
            return NOTHING.into();
        }
        let sections =
            self.connections.iter().map(|it| connection(it, zone)).chain(agents(&self.agents));
        sections.map(show).collect::<Vec<_>>().join("\n")
    }
}

fn connection<'a>(report: &'a ConnectionReport, zone: &TimeZone) -> Section<'a> {
    let time = |at: Timestamp| zone.to_datetime(at).strftime("%Y-%m-%d %H:%M").to_string();
    let limits: Vec<_> =
        report.limits.iter().map(|(key, value)| format!("{key} {value}")).collect();
    let pin =
        report.plugin_sha256.as_ref().map(|pin| format!(" (sha256 {pin})")).unwrap_or_default();
    let facts = [
        ("Closed", report.closed.clone().unwrap_or_default()),
        ("Why", report.why.clone()),
        ("Reaches", report.target.clone()),
        ("Plugin", format!("{}{pin}", report.plugin)),
        (if report.expired { "Expired" } else { "Expires" }, report.expires.clone()),
        ("Login", report.login.clone()),
        ("Writer", report.writer.clone().unwrap_or_default()),
        ("Tools", report.tools.join(", ")),
    ];
    let facts = facts.into_iter().chain(limits.chunks(5).map(|some| ("Limits", some.join(", "))));
    let rights = report.rights.iter().flat_map(|right| {
        let mut routes = right.routes.iter().cloned();
        let used = right.last_used.map_or("never".into(), time);
        let first =
            [right.kind.into(), right.name.clone(), used, routes.next().unwrap_or_default()];
        std::iter::once(first)
            .chain(routes.map(|route| [String::new(), String::new(), String::new(), route]))
    });
    let terms = report
        .terms
        .iter()
        .map(|term| [term.key.clone(), term.meaning.clone(), term.values.join(", ")]);
    let grants = report.grants.iter().map(|grant| {
        [grant.name.clone(), grant.agent.clone().unwrap_or("every agent".into()), time(grant.until)]
    });
    let tables = [
        rows(["Right", "On", "Last used", "Routes"], rights),
        rows(["Key", "Effect", "Applies to"], terms),
        rows(["Granted now", "To", "Until"], grants),
    ];
    Section {
        title: &report.name,
        facts: facts
            .filter(|(_, text)| !text.is_empty())
            .map(|(label, text)| vec![label.into(), text])
            .collect(),
        tables: tables.into_iter().flatten().collect(),
    }
}

fn agents(shares: &[AgentReport]) -> Option<Section<'static>> {
    let body = shares.iter().map(|share| {
        [
            share.agent.clone(),
            share.connection.clone(),
            share.read.join(", "),
            share.ask.join(", "),
            share.propose.join(", "),
            if share.export { "yes".into() } else { String::new() },
            share.why.clone(),
        ]
    });
    let table = rows(["Agent", "Connection", "Read", "Ask", "Propose", "Export", "Why"], body)?;
    Some(Section { title: "Agents", facts: Vec::new(), tables: vec![table] })
}

/// Empty columns are left out, and so is a table without rows.
fn rows<const N: usize>(head: [&str; N], body: impl Iterator<Item = [String; N]>) -> Option<Rows> {
    let body: Vec<_> = body.collect();
    let used: Vec<_> = (0..N).filter(|&at| body.iter().any(|row| !row[at].is_empty())).collect();
    let all = std::iter::once(head.map(String::from)).chain(body);
    (!used.is_empty())
        .then(|| all.map(|row| used.iter().map(|&at| row[at].clone()).collect()).collect())
}
