//! A plugin's routes in lines that a person can review.

use super::plain;
use super::request::grants;
use super::service::{Auth, Route, Service};
use crate::text::visible_line;

impl Service {
    /// Everything that the plugin can make the host send, and where the secret goes.
    pub fn describe(&self) -> Vec<String> {
        let url = self.url.as_deref().unwrap_or("the connection's `url`");
        let destination = match &self.auth {
            Auth::None => format!("sends to {url}, with no credential"),
            Auth::Bearer => format!("sends to {url}, with the secret as a bearer token"),
            Auth::Basic => format!("sends to {url}, with `user` and the secret as basic auth"),
            Auth::Header { name, .. } => format!("sends to {url}, with the secret in `{name}`"),
            Auth::SecretUrl => "sends to the url that the secret gives".into(),
        };
        let mut lines = vec![visible_line(&destination).into_owned()];
        let reads = self.read_capabilities().into_iter().map(|name| ("read", name));
        let writes = self.propose_capabilities().into_iter().map(|name| ("propose", name));
        for (right, name) in reads.chain(writes) {
            let routes = self.describe_capability(name, right == "propose");
            lines.extend(routes.iter().map(|route| format!("{right} {name}: {route}")));
        }
        lines
            .extend(self.probes.iter().map(|probe| format!("check: {}", line(&probe.get.route()))));
        lines
    }

    /// The routes behind one entry of `read` or `ask`, or else of `propose`.
    pub fn describe_capability(&self, entry: &str, proposes: bool) -> Vec<String> {
        let is_behind = |route: &&Route| match proposes {
            true => route.propose.iter().any(|name| grants(entry, name)),
            false => route.read.iter().any(|name| grants(entry, name)),
        };
        let mut lines = Vec::new();
        for route in self.routes.values().filter(is_behind) {
            lines.push(line(route));
            let other_path = route.definitions.as_ref().and_then(|it| it.path_if_none.clone());
            lines.extend(other_path.map(|path| line(&Route { path, ..route.clone() })));
            lines.extend(route.lookups().map(|it| format!("{} (by the host)", line(&it.route()))));
        }
        lines
    }
}

fn line(route: &Route) -> String {
    let mut line = format!("{} {}", route.method.name(), route.path);
    for (index, (key, value)) in route.query.iter().enumerate() {
        line.extend([if index == 0 { "?" } else { "&" }, key, "=", &plain(value)]);
    }
    line.extend(route.body.iter().map(|body| format!(" with body {body}")));
    line.extend(route.form.iter().map(|form| format!(" with form {}", plain(form))));
    visible_line(&line).into_owned()
}
