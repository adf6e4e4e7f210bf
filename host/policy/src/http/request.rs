//! A request that the policy has permitted. Nothing else can be sent.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;
use url::{Host, Url};

use super::only::Allowed;
use super::parameter::Kind;
use super::service::{Auth, Listing, Method, Route, Service};
use super::template::Filler;
use super::{Object, listed, quoted, values};
use crate::config::Connection;
use crate::rights::{Access, Standing};
use crate::{Result, Rule};

#[derive(Clone)]
pub struct Request {
    method: Method,
    path: String,
    query: String,
    /// The content type and the content.
    body: Option<(&'static str, String)>,
    destination: Destination,
    capability: Option<String>,
    pub(super) reading: Reading,
}

#[derive(Clone)]
struct Destination {
    connection: String,
    url: Option<String>,
    allow_http: bool,
    auth: Auth,
    user: String,
    headers: Vec<(String, String)>,
}

/// What of the reply a plugin may see.
#[derive(Clone)]
pub(super) struct Reading {
    pub stream: bool,
    pub starts_midway: bool,
    pub headers: Vec<String>,
    pub mask: Vec<String>,
    pub listing: Option<(Listing, Allowed)>,
}

/// Permits a plugin to fetch `route`. `parameters` is a JSON object.
pub fn permit_read(
    access: &Access,
    service: &Service,
    route: &str,
    parameters: &str,
) -> Result<Request> {
    let connection = access.connection();
    service.check_connection(connection)?;
    let name = route;
    let route = service.route(name)?;
    let standing = |capability: &String| access.standing(|entry| grants(entry, capability));
    let best = route.read.iter().min_by_key(|capability| match standing(capability) {
        Standing::Readable => 0,
        Standing::OnRequest => 1,
        Standing::Hidden => 2,
    });
    let capability = best.ok_or_else(|| {
        Rule::ReadOnly.refuse(format!("route `{name}` writes"), "propose it instead")
    })?;
    access.require_readable(capability, standing(capability))?;
    let values = service.values(connection, route, &values::parse(parameters)?, None)?;
    let request = service.request(connection, route, &values.real)?;
    Ok(Request { capability: Some(capability.clone()), ..request })
}

/// Whether an entry of `read`, `ask` or `propose` names `capability`.
pub(super) fn grants(entry: &str, capability: &str) -> bool {
    entry == capability || entry == "*"
}

impl Service {
    pub(super) fn route(&self, name: &str) -> Result<&Route> {
        self.routes.get(name).ok_or_else(|| {
            Rule::NotGranted.refuse(
                format!("the plugin declares no route {}", quoted(name)),
                format!("its routes are: {}", listed(self.routes.keys().map(String::as_str))),
            )
        })
    }

    /// `values` have to be checked already.
    pub(super) fn request(
        &self,
        connection: &Connection,
        route: &Route,
        values: &Object,
    ) -> Result<Request> {
        let filler = Filler::new(&self.parameters, values);
        let json = route.body.as_ref().and_then(|body| filler.json(body));
        let json = json.map(|body| ("application/json; charset=utf-8", body.to_string()));
        let form = route.form.as_ref().map(|form| filler.pairs(form));
        let form = form.map(|form| ("application/x-www-form-urlencoded; charset=utf-8", form));
        let is_offset = |name| self.parameters.get(name).is_some_and(|it| it.kind == Kind::Offset);
        let listing = route.lists.as_ref().and_then(|listing| {
            let parameter = self.parameters.get(&listing.parameter)?;
            let entries = connection.only.get(&listing.parameter)?;
            Some((listing.clone(), Allowed::new(parameter, entries)))
        });
        Ok(Request {
            method: route.method,
            path: filler.path(&route.path)?,
            query: filler.pairs(&Value::Object(route.query.clone())),
            body: json.or(form),
            capability: None,
            destination: Destination {
                connection: connection.name.clone(),
                url: connection.url.clone().or_else(|| self.url.clone()),
                allow_http: connection.allow_http,
                auth: self.auth.clone(),
                user: connection.user.clone().unwrap_or_default(),
                headers: self.headers.clone().into_iter().collect(),
            },
            reading: Reading {
                stream: route.stream,
                starts_midway: values.iter().any(|(name, value)| is_offset(name) && *value != 0),
                headers: route.headers.iter().map(|name| name.to_lowercase()).collect(),
                mask: connection.mask.clone(),
                listing,
            },
        })
    }
}

impl Request {
    /// The right under which a plugin's read was permitted.
    pub fn capability(&self) -> Option<&str> {
        self.capability.as_deref()
    }

    pub fn method(&self) -> Method {
        self.method
    }

    /// The content type and the content.
    pub fn body(&self) -> Option<(&'static str, &str)> {
        self.body.as_ref().map(|(kind, content)| (*kind, content.as_str()))
    }

    /// The method, path and query, for the audit log. It holds no credential.
    pub fn line(&self) -> String {
        let base = if self.destination.auth == Auth::SecretUrl { "[secret url]" } else { "" };
        let separator = if self.query.is_empty() { "" } else { "?" };
        format!("{} {base}{}{separator}{}", self.method.name(), self.path, self.query)
    }

    /// Where the request goes. The result can hold the secret; an error never does.
    pub fn url(&self, secret: Option<&str>) -> Result<Url> {
        let Destination { connection, url, allow_http, auth, .. } = &self.destination;
        let refuse = |problem: String| super::check::closed(connection, &problem);
        let mut base = match auth {
            Auth::SecretUrl => {
                let base = base_url(secret.unwrap_or_default(), "secret", *allow_http);
                let base = base.map_err(refuse)?;
                let is_elsewhere =
                    |url: &String| !Url::parse(url).is_ok_and(|url| url.origin() == base.origin());
                if url.iter().any(is_elsewhere) {
                    return Err(refuse("the secret url is on another host than `url`".into()));
                }
                base
            }
            _ => {
                base_url(url.as_deref().unwrap_or_default(), "url", *allow_http).map_err(refuse)?
            }
        };
        if !self.path.is_empty() {
            base.set_path(&format!("{}{}", base.path().trim_end_matches('/'), self.path));
        }
        let query = [base.query().unwrap_or_default(), &self.query];
        let query: Vec<_> = query.into_iter().filter(|part| !part.is_empty()).collect();
        let query = query.join("&");
        base.set_query(Some(query.as_str()).filter(|query| !query.is_empty()));
        base.set_fragment(None);
        Ok(base)
    }

    /// Every header to send, the credential included.
    pub fn headers(&self, secret: Option<&str>) -> Vec<(String, String)> {
        let Destination { auth, user, headers, .. } = &self.destination;
        let credential = secret.and_then(|secret| match auth {
            Auth::None | Auth::SecretUrl => None,
            Auth::Bearer => Some(("authorization".into(), format!("Bearer {secret}"))),
            Auth::Basic => {
                let login = BASE64_STANDARD.encode(format!("{user}:{secret}"));
                Some(("authorization".into(), format!("Basic {login}")))
            }
            Auth::Header { name, prefix } => Some((name.clone(), format!("{prefix}{secret}"))),
        });
        let content_type = self.body().map(|(kind, _)| ("content-type".into(), kind.into()));
        headers.iter().cloned().chain(content_type).chain(credential).collect()
    }
}

/// Reads the url that routes start from. No error repeats it.
pub(super) fn base_url(text: &str, key: &str, allow_http: bool) -> Result<Url, String> {
    let url = Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or_else(|| format!("`{key}` has to give a url that starts with https://"))?;
    if url.scheme() == "http" && !allow_http && !is_loopback(&url) {
        return Err(format!(
            "`{key}` uses plain http, which anyone on the way can read; use https or set \
             `allow_http = true`"
        ));
    }
    Ok(url)
}

pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}
