//! Whether a manifest's routes are sound, and whether a connection fits them.

use std::collections::BTreeSet;

use super::parameter::{Escaping, Kind, Parameter, is_segment};
use super::reply::{Meaning, ReplyRule};
use super::request::base_url;
use super::service::{Auth, Method, Route, Service};
use super::template::{Piece, UNIQUE, is_identifier, pieces};
use super::{listed, quoted, whole};
use crate::config::Connection;
use crate::text::nearest;
use crate::{Error, Result, Rule};

const MOST_DECLARATIONS: usize = 200;
const MOST_SLOTS: usize = 64;
const MOST_RULES: usize = 32;

type Checked = Result<(), String>;

fn ensure(holds: bool, problem: impl Into<String>) -> Checked {
    if holds { Ok(()) } else { Err(problem.into()) }
}

fn within(kind: &str, name: &str, checked: Checked) -> Checked {
    ensure(is_identifier(name), "a name has up to 64 letters, digits, `_` or `-`")
        .and(checked)
        .map_err(|problem| format!("{kind} {}: {problem}", quoted(name)))
}

pub(super) fn closed(connection: &str, problem: &str) -> Error {
    Rule::Config.refuse(
        format!("connection `{connection}` is closed: {problem}"),
        format!("have `connections.{connection}` corrected in guard.toml"),
    )
}

impl Service {
    /// The first mistake in the manifest. A plugin with one must not be loaded.
    pub fn check(&self) -> Result<(), String> {
        ensure(
            self.routes.len() + self.parameters.len() + self.probes.len() <= MOST_DECLARATIONS,
            format!("a plugin has at most {MOST_DECLARATIONS} routes, parameters and probes"),
        )?;
        if let Some(url) = &self.url {
            let url = base_url(url, "url", true)?;
            let is_bare = url.query().is_none() && !url.authority().contains('@');
            ensure(is_bare, "`url` cannot have a query or a login")?;
        }
        if let Auth::Header { name, .. } = &self.auth {
            let steers = ["host", "content-length", "transfer-encoding", "range", "connection"];
            let is_free = !steers.contains(&name.to_lowercase().as_str());
            within("header", name, ensure(is_free, "it cannot carry a credential"))?;
        }
        for name in self.headers.keys() {
            let lower = name.to_lowercase();
            let is_harmless = lower == "accept" || lower.ends_with("-version");
            within(
                "header",
                name,
                ensure(is_harmless, "only `accept` and `…-version` can be set"),
            )?;
        }
        for (name, parameter) in &self.parameters {
            let is_free = ensure(name != UNIQUE, "the host fills it; choose another name");
            within("parameter", name, is_free.and_then(|()| check_parameter(parameter)))?;
        }
        for (name, route) in &self.routes {
            within("route", name, self.check_route(route))?;
        }
        for probe in &self.probes {
            let route = probe.get.route();
            let is_setting = |name| self.parameters.get(name).is_some_and(|it| it.setting);
            ensure(route.slots().all(|(name, _)| is_setting(name)), "it can use only settings")
                .and_then(|()| self.check_templates(&route))
                .and_then(|()| check_rules(&probe.replies))
                .map_err(|problem| format!("probe {}: {problem}", quoted(&route.path)))?;
        }
        Ok(())
    }

    fn check_route(&self, route: &Route) -> Checked {
        ensure(
            route.read.is_empty() == route.propose.is_some(),
            "it needs either `read` or `propose`, naming its capability",
        )?;
        for capability in route.read.iter().chain(&route.propose) {
            within("capability", capability, Ok(()))?;
        }
        ensure(route.body.is_none() || route.form.is_none(), "it has both `body` and `form`")?;
        self.check_templates(route)?;
        if route.propose.is_some() { self.check_write(route) } else { self.check_read(route) }
    }

    fn kind(&self, parameter: &str) -> Option<Kind> {
        self.parameters.get(parameter).map(|parameter| parameter.kind)
    }

    fn check_read(&self, route: &Route) -> Checked {
        ensure(matches!(route.method, Method::Get | Method::Post), "a read is a GET or a POST")?;
        let proposes = [&route.recipient, &route.text, &route.note].iter().any(|it| it.is_some())
            || route.lookups().next().is_some()
            || !route.replies.is_empty();
        ensure(!proposes, "it reads, yet has keys that belong to a route that proposes")?;
        // A start or length that the host does not know of could cut a secret into pieces.
        let cuts = |name| {
            self.parameters.get(name).is_some_and(|it| !it.setting && it.kind != Kind::Offset)
        };
        let beside_path = Route { path: String::new(), ..route.clone() };
        ensure(
            !route.stream || !beside_path.slots().any(|(name, _)| cuts(name)),
            "outside its path, a route with `stream` takes only offsets and settings",
        )?;
        ensure(
            route.lists.iter().all(|listing| {
                !route.stream && self.kind(&listing.parameter).is_some_and(Kind::names_something)
            }),
            "`lists` needs a JSON reply and a parameter that `only` can narrow",
        )
    }

    fn check_write(&self, route: &Route) -> Checked {
        let reads = route.stream || route.lists.is_some() || !route.headers.is_empty();
        ensure(!reads, "it proposes, yet has keys of a route that reads")?;
        // The reviewer is shown these two, so they have to be in the request.
        let is_sent = |name: &String, fits: fn(Kind) -> bool| {
            route.slots().any(|slot| slot == (name, false)) && self.kind(name).is_some_and(fits)
        };
        ensure(
            route.recipient.iter().all(|name| is_sent(name, Kind::names_something)),
            "`recipient` has to be an id, integer, phone, email or path that the request sends",
        )?;
        ensure(
            route.text.iter().all(|name| is_sent(name, |kind| kind == Kind::Text)),
            "`text` has to be a parameter of type `text` that the request sends",
        )?;
        ensure(
            route.replies.iter().any(|rule| rule.means == Meaning::Committed),
            "`replies` has to say which reply means `committed`",
        )?;
        check_rules(&route.replies)?;
        ensure(route.follow.len() <= 4, "`follow` has at most 4 entries")?;
        route.lookups().try_for_each(|lookup| self.check_templates(&lookup.route()))?;
        let Some(definitions) = &route.definitions else { return Ok(()) };
        ensure(
            self.kind(&definitions.parameter) == Some(Kind::Map)
                && route.takes(&definitions.parameter),
            "`definitions` needs a parameter of type `map` that the request sends",
        )?;
        check_rules(&definitions.replies)?;
        let Some(path) = &definitions.path_if_none else { return Ok(()) };
        let other = Route { path: path.clone(), ..route.clone() };
        ensure(other.slots().eq(route.slots()), "`path_if_none` needs the parameters of `path`")?;
        self.check_templates(&other)
    }

    fn check_templates(&self, route: &Route) -> Checked {
        ensure(route.slots().count() <= MOST_SLOTS, format!("it has over {MOST_SLOTS} slots"))?;
        for (name, _) in route.slots() {
            let is_known = self.kind(name).is_some() || (name == UNIQUE && route.propose.is_some());
            ensure(is_known, format!("`{name}` is not declared in `parameters`"))?;
            let fits = self.kind(name) != Some(Kind::Offset) || route.stream;
            ensure(fits, format!("`{name}` is an offset, which needs `stream`"))?;
        }
        ensure(route.path.is_empty() || route.path.starts_with('/'), "a path starts with `/`")?;
        for segment in route.path.strip_suffix('/').unwrap_or(&route.path).split('/').skip(1) {
            let is_plain = |piece: &Piece| match piece {
                Piece::Literal(text) => {
                    text.bytes().all(|b| b.is_ascii_alphanumeric() || b"-._~:@$,=()".contains(&b))
                }
                Piece::Slot { name, .. } => !self.kind(name).is_some_and(Kind::holds_text),
            };
            ensure(
                is_segment(segment) && pieces(segment).iter().all(is_plain),
                format!("{} cannot be part of a path", quoted(segment)),
            )?;
        }
        Ok(())
    }

    /// Refuses a connection that lacks what the routes need, or names what they do not know: a
    /// misspelt restriction would restrict nothing.
    pub fn check_connection(&self, connection: &Connection) -> Result<()> {
        self.check_narrowing(connection)?;
        let lists = [
            ("read", &connection.read, self.read_capabilities()),
            ("ask", &connection.ask, self.read_capabilities()),
            ("propose", &connection.propose, self.propose_capabilities()),
        ];
        for (key, entries, known) in lists {
            let names = entries.iter().filter(|entry| *entry != "*");
            require_known(key, names, &known).map_err(|it| closed(&connection.name, &it))?;
        }
        Ok(())
    }

    /// The part of [`Self::check_connection`] that does not depend on the routes.
    pub(super) fn check_narrowing(&self, connection: &Connection) -> Result<()> {
        let checked = self.check_login(connection).and_then(|()| self.check_values(connection));
        checked.map_err(|problem| closed(&connection.name, &problem))
    }

    fn check_login(&self, connection: &Connection) -> Checked {
        match connection.url.as_ref().or(self.url.as_ref()) {
            Some(url) => drop(base_url(url, "url", connection.allow_http)?),
            None => ensure(self.auth == Auth::SecretUrl, "it needs `url`")?,
        }
        match (&self.auth, &connection.user, &connection.secret) {
            (Auth::Basic, Some(_), Some(_)) | (Auth::None | Auth::Basic, None, None) => Ok(()),
            (Auth::Basic, ..) => Err("`user` and `secret` go together".into()),
            (Auth::None, ..) => Err("the plugin takes no `user` or `secret`".into()),
            (_, Some(_), _) => Err("the plugin takes no `user`".into()),
            (_, None, secret) => ensure(secret.is_some(), "it needs `secret`"),
        }
    }

    fn check_values(&self, connection: &Connection) -> Checked {
        let names = |keep: fn(&Parameter) -> bool| -> BTreeSet<&str> {
            self.parameters.iter().filter(|(_, it)| keep(it)).map(|(name, _)| &**name).collect()
        };
        let narrowable = names(|it| !it.setting && it.kind.names_something());
        require_known("only", connection.only.keys(), &narrowable)?;
        require_known("settings", connection.settings.keys(), &names(|it| it.setting))?;
        for (name, parameter) in &self.parameters {
            let fits = |value: &String| parameter.normalise(&value.as_str().into()).is_some();
            let needs = |key| format!("`{key}.{name}` needs {}", parameter.expectation());
            let mut entries = connection.only.get(name).into_iter().flatten();
            if !entries.all(|entry| entry.contains('*') || fits(entry)) {
                return Err(needs("only"));
            }
            let is_set = connection.settings.get(name).map_or(parameter.default.is_some(), fits);
            if parameter.setting && !is_set {
                return Err(needs("settings"));
            }
        }
        Ok(())
    }
}

fn require_known<'a>(
    key: &str,
    mut names: impl Iterator<Item = &'a String>,
    known: &BTreeSet<&str>,
) -> Checked {
    let Some(unknown) = names.find(|name| !known.contains(name.as_str())) else { return Ok(()) };
    let advice = match nearest(unknown, known.iter().copied()) {
        Some(meant) => format!("did you mean `{meant}`?"),
        None => format!("it knows: {}", listed(known.iter().copied())),
    };
    Err(format!("the plugin does not know {} in `{key}`; {advice}", quoted(unknown)))
}

fn check_parameter(parameter: &Parameter) -> Checked {
    parameter.pattern.iter().try_for_each(|pattern| check_pattern(pattern))?;
    ensure(
        parameter.default.iter().all(|default| parameter.normalise(default).is_some()),
        "its `default` is not of its type",
    )?;
    ensure(
        parameter.escape == Escaping::None || parameter.kind.holds_text(),
        "`escape` needs the type `text`, `list` or `map`",
    )?;
    ensure(
        parameter.prefix.iter().all(|prefix| parameter.kind == Kind::Path && is_segment(prefix)),
        "`prefix` is one segment and needs the type `path`",
    )
}

fn check_pattern(pattern: &str) -> Checked {
    let problem = format!("{} is not a regular expression, or is too large", quoted(pattern));
    ensure(whole(pattern).is_some(), problem)
}

fn check_rules<M>(rules: &[ReplyRule<M>]) -> Checked {
    let size: usize = rules.iter().map(|rule| 1 + rule.when.len()).sum();
    ensure(size <= MOST_RULES, format!("`replies` has over {MOST_RULES} rules and patterns"))?;
    for rule in rules {
        let is_status =
            |status: &str| status.len() == 3 && status.trim_end_matches('x').parse::<u16>().is_ok();
        ensure(
            rule.statuses().all(is_status),
            format!(
                "{} is not a status; write it like \"201, 303\" or \"4xx\"",
                quoted(&rule.status)
            ),
        )?;
        rule.when.values().try_for_each(|pattern| check_pattern(pattern))?;
    }
    Ok(())
}
