//! Reads without side effects that compare a credential's rights with what guard.toml needs.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::reply::ReplyRule;
use super::request::grants;
use super::service::{Lookup, Service};
use super::{Object, Received, Request, Scrubber, listed, plain};
use crate::Result;
use crate::rights::Access;
use crate::text::visible_line;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Probe {
    pub get: Lookup,
    pub replies: Vec<ReplyRule<Level>>,
    #[serde(default)]
    pub scopes: Option<Scopes>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Scopes {
    /// The source that lists the credential's scopes.
    from: String,
    /// By capability, the scopes that it can use. It needs at least one of them.
    used_by: BTreeMap<String, Vec<String>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    Ok,
    Warning,
    Error,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    pub level: Level,
    pub message: String,
}

/// A permitted probe.
pub struct Probing {
    request: Request,
    probe: Probe,
    rights: Vec<String>,
}

pub fn permit_probes(access: &Access, service: &Service) -> Result<Vec<Probing>> {
    let connection = access.connection();
    service.check_connection(connection)?;
    let rights = [&connection.read[..], &connection.ask, &connection.propose].concat();
    let permit = |probe: &Probe| {
        let request = service.lookup(connection, &probe.get.route(), &Object::new())?;
        Ok(Probing { request, probe: probe.clone(), rights: rights.clone() })
    };
    service.probes.iter().map(permit).collect()
}

impl Probing {
    pub fn request(&self) -> &Request {
        &self.request
    }

    pub fn findings(&self, reply: &Received, scrubber: &Scrubber) -> Vec<Finding> {
        let Some(rule) = self.probe.replies.iter().find(|rule| rule.matches(reply)) else {
            let (line, status) = (self.request.line(), reply.status);
            let message = format!("`{line}` got an unexpected reply, HTTP {status}; check `url`");
            return vec![Finding { level: Level::Error, message }];
        };
        let reply = reply.scrubbed(&self.request.reading.mask, scrubber);
        // A rule without a note is a reply that is not worth a line.
        let is_silent = rule.means == Level::Ok && rule.note.is_none();
        let verdict = Finding { level: rule.means, message: rule.sentence(&reply) };
        let mut findings = Vec::from_iter((!is_silent).then_some(verdict));
        if let Some(scopes) = &self.probe.scopes
            && let Some(held) = reply.get(&scopes.from)
        {
            findings.extend(self.compare(scopes, &plain(&held)));
        }
        findings
    }

    fn compare(&self, scopes: &Scopes, held: &str) -> Vec<Finding> {
        let held = visible_line(held);
        let held: BTreeSet<_> = held.split([',', ' ']).filter(|scope| !scope.is_empty()).collect();
        let mut surplus = held.clone();
        let mut findings = Vec::new();
        for (capability, usable) in &scopes.used_by {
            if !self.rights.iter().any(|right| grants(right, capability)) {
                continue;
            }
            surplus.retain(|scope| !usable.iter().any(|usable| usable == scope));
            if !usable.iter().any(|scope| held.contains(scope.as_str())) {
                let usable = listed(usable.iter().map(String::as_str));
                let message = format!("`{capability}` needs one of these scopes: {usable}");
                findings.push(Finding { level: Level::Error, message });
            }
        }
        if !surplus.is_empty() {
            let message = format!(
                "the credential has scopes that guard.toml does not need: {}; remove them",
                listed(surplus)
            );
            findings.push(Finding { level: Level::Warning, message });
        }
        findings
    }
}
