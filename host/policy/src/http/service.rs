//! The `http` part of a manifest. docs/routes.md explains each key.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use super::Object;
use super::definitions::Definitions;
use super::parameter::Parameter;
use super::probe::Probe;
use super::reply::{Meaning, ReplyRule};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Service {
    /// Used unless the connection has a `url`.
    pub(super) url: Option<String>,
    pub(super) auth: Auth,
    pub(super) headers: BTreeMap<String, String>,
    /// Shared by all routes, so that `only` means the same on each.
    pub(super) parameters: BTreeMap<String, Parameter>,
    pub(super) routes: BTreeMap<String, Route>,
    pub(super) probes: Vec<Probe>,
}

/// Where the connection's secret goes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub(super) enum Auth {
    #[default]
    None,
    Bearer,
    Basic,
    Header {
        name: String,
        #[serde(default)]
        prefix: String,
    },
    /// The secret is the url.
    SecretUrl,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Method {
    #[default]
    Get,
    Post,
    Put,
    Patch,
    Delete,
}

impl Method {
    pub fn name(self) -> &'static str {
        match self {
            Self::Get => "GET",
            Self::Post => "POST",
            Self::Put => "PUT",
            Self::Patch => "PATCH",
            Self::Delete => "DELETE",
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Route {
    /// The capabilities of which any one lets a plugin fetch this route.
    #[serde(deserialize_with = "one_or_more")]
    pub read: Vec<String>,
    /// The capability that lets a plugin propose it.
    pub propose: Option<String>,
    pub method: Method,
    pub path: String,
    pub query: Object,
    pub body: Option<Value>,
    pub form: Option<Value>,

    /// The reply is text of any length, not JSON.
    pub stream: bool,
    /// The reply's headers that the plugin may see.
    pub headers: Vec<String>,
    pub lists: Option<Listing>,

    pub recipient: Option<String>,
    pub text: Option<String>,
    /// Shown to the reviewer.
    pub note: Option<String>,
    pub definitions: Option<Definitions>,
    pub replies: Vec<ReplyRule<Meaning>>,
    pub follow: Vec<Follow>,
}

/// A reply that lists values of a parameter, from which `only` removes the excluded ones.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Listing {
    pub parameter: String,
    /// Points at the list, in the reply and again in each item that has items of its own.
    pub items: String,
    /// Points at the parameter's value in an item. Empty is the item itself.
    #[serde(default)]
    pub field: String,
}

/// A GET that only the host sends.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Lookup {
    pub path: String,
    #[serde(default)]
    pub query: Object,
}

/// What the host reads to say what became of a committed proposal.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Follow {
    pub get: Lookup,
    #[serde(default)]
    pub find: Option<Find>,
    pub tell: BTreeMap<String, String>,
}

/// Picks the item of a list whose `field` equals a value told before.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Find {
    pub items: String,
    pub field: String,
    pub equals: String,
}

impl Lookup {
    pub fn route(&self) -> Route {
        Route { path: self.path.clone(), query: self.query.clone(), ..Route::default() }
    }
}

impl Route {
    /// The lookups that the host sends before and after a proposal on this route.
    pub fn lookups(&self) -> impl Iterator<Item = &Lookup> {
        let before = self.definitions.iter().map(|definitions| &definitions.get);
        before.chain(self.follow.iter().map(|follow| &follow.get))
    }
}

impl Service {
    /// The names that `read` and `ask` may list.
    pub fn read_capabilities(&self) -> BTreeSet<&str> {
        self.routes.values().flat_map(|route| &route.read).map(String::as_str).collect()
    }

    /// The names that `propose` may list.
    pub fn propose_capabilities(&self) -> BTreeSet<&str> {
        self.routes.values().filter_map(|route| route.propose.as_deref()).collect()
    }
}

fn one_or_more<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<String>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "a capability or a list of them")]
    enum Names {
        One(String),
        More(Vec<String>),
    }
    Ok(match Names::deserialize(input)? {
        Names::One(name) => vec![name],
        Names::More(names) => names,
    })
}
