//! A proposed request: what is stored, what is shown, what is sent, and what came of it.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::reply::{Meaning, select};
use super::request::grants;
use super::service::{Follow, Route, Service};
use super::template::UNIQUE;
use super::values::{self, Values};
use super::{Level, Object, Received, Request, Scrubber, Tokens, plain};
use crate::config::Connection;
use crate::proposal::{Outcome, Preview};
use crate::rights::Access;
use crate::{Error, Result, Rule};

/// The stored form of a proposal. It holds its own route, so that no plugin is needed to send it,
/// and holds stand-in tokens, never their values.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Effect {
    service: Service,
    route: String,
    parameters: Object,
    settings: Object,
    /// Set once the route's definitions have been applied.
    left_to_service: Option<Object>,
}

/// An [`Effect`] that the policy has permitted, with its tokens resolved.
#[derive(Clone)]
pub struct Draft {
    effect: Effect,
    route: Route,
    connection: Connection,
    values: Values,
    tokens: Tokens,
}

/// Permits a plugin to propose `route`. `parameters` is a JSON object; `tokens` resolves the
/// stand-ins in it.
pub fn permit_proposal(
    access: &Access,
    service: &Service,
    route: &str,
    parameters: &str,
    tokens: &Tokens,
) -> Result<Draft> {
    service.check_connection(access.connection())?;
    let routes = [(route.to_owned(), service.route(route)?.clone())].into();
    let effect = Effect {
        service: Service { routes, probes: Vec::new(), ..service.clone() },
        route: route.to_owned(),
        parameters: values::parse(parameters)?,
        settings: Object::new(),
        left_to_service: None,
    };
    effect.require_granted(access)?;
    effect.draft(access.connection(), tokens)
}

impl Effect {
    /// Decides again under the rights of now, as showing and approving a proposal have to.
    pub fn permit(&self, access: &Access, tokens: &Tokens) -> Result<Draft> {
        self.require_granted(access)?;
        self.service.check_narrowing(access.connection())?;
        let draft = self.clone().draft(access.connection(), tokens)?;
        if draft.effect.settings != self.settings {
            return Err(Rule::Config.refuse(
                "the connection's `settings` have changed since this was proposed",
                "have it proposed again",
            ));
        }
        Ok(draft)
    }

    /// The stand-in tokens that [`Self::permit`] needs the values of.
    pub fn tokens(&self) -> Vec<&str> {
        let strings = self.parameters.values().flat_map(super::template::strings);
        strings.flat_map(crate::stand_in::find_tokens).collect()
    }

    fn require_granted(&self, access: &Access) -> Result<()> {
        let capability = self.service.route(&self.route)?.propose.as_deref().ok_or_else(|| {
            Rule::NotGranted
                .refuse(format!("route `{}` only reads", self.route), "fetch it instead")
        })?;
        access.require_proposable(capability, |entry| grants(entry, capability))
    }

    fn draft(mut self, connection: &Connection, tokens: &Tokens) -> Result<Draft> {
        let mut route = self.service.route(&self.route)?.clone();
        let values = self.service.values(connection, &route, &self.parameters, Some(tokens))?;
        if let Some(name) = &route.text
            && values.real.get(name).is_none_or(|text| plain(text).trim().is_empty())
        {
            return Err(Rule::Parameter.refuse(format!("`{name}` is empty"), "give the message"));
        }
        let is_setting =
            |name: &str| self.service.parameters.get(name).is_some_and(|it| it.setting);
        let (settings, parameters): (Vec<_>, Vec<_>) =
            values.shown.clone().into_iter().partition(|(name, _)| is_setting(name));
        (self.settings, self.parameters) =
            (Object::from_iter(settings), Object::from_iter(parameters));
        if let Some(definitions) = &route.definitions
            && let Some(path) = &definitions.path_if_none
            && self.left_to_service.as_ref().is_some_and(Object::is_empty)
            && !self.parameters.contains_key(&definitions.parameter)
        {
            route.path = path.clone();
        }
        let connection = connection.clone();
        let draft = Draft { effect: self, route, connection, values, tokens: tokens.clone() };
        draft.build(&draft.values.real, UNIQUE)?;
        Ok(draft)
    }

    pub fn has_follow_ups(&self) -> bool {
        self.service.routes.values().any(|route| !route.follow.is_empty())
    }

    /// The reads that tell what became of this effect, given what its commit told.
    pub fn follow_ups(&self, access: &Access, told: &Value) -> Result<Vec<FollowUp>> {
        self.require_granted(access)?;
        let connection = access.connection();
        let mut known = told.as_object().cloned().unwrap_or_default();
        known.extend(self.parameters.clone());
        let follow_up = |follow: &Follow| {
            let request = self.service.lookup(connection, &follow.get.route(), &known).ok()?;
            let wanted = follow.find.as_ref().and_then(|find| known.get(&find.equals)).map(plain);
            Some(FollowUp { request, follow: follow.clone(), wanted })
        };
        Ok(self.service.route(&self.route)?.follow.iter().filter_map(follow_up).collect())
    }
}

impl Service {
    /// A request of the host's own, which takes from `known` the parameters that it needs.
    pub(super) fn lookup(
        &self,
        connection: &Connection,
        route: &Route,
        known: &Object,
    ) -> Result<Request> {
        let given = known.clone().into_iter().filter(|(name, _)| route.takes(name)).collect();
        self.request(connection, route, &self.values(connection, route, &given, None)?.real)
    }
}

impl Draft {
    pub fn effect(&self) -> &Effect {
        &self.effect
    }

    pub fn capability(&self) -> &str {
        self.route.propose.as_deref().unwrap_or_default()
    }

    pub fn tokens(&self) -> &Tokens {
        &self.tokens
    }

    /// The real, normalised recipient, for counting. It can be the value behind a token.
    pub fn recipient(&self) -> Option<String> {
        self.recipient_in(&self.values.real)
    }

    fn recipient_in(&self, values: &Object) -> Option<String> {
        match (&self.route.recipient, &self.route.text) {
            (Some(name), _) => values.get(name).map(plain),
            (None, Some(_)) => Some(format!("whoever `{}` posts to", self.connection.name)),
            (None, None) => None,
        }
    }

    /// Equal for two spellings of one effect. Tokens stay tokens: if one collided with its value,
    /// `duplicate` would confirm a guess.
    pub fn payload(&self) -> String {
        json!([self.effect.route, self.values.shown]).to_string()
    }

    /// What the agent is shown, and a person before the passphrase.
    pub fn preview(&self) -> Result<Preview> {
        self.preview_of(&self.values.shown).map(|(preview, _)| preview)
    }

    /// With the values behind the tokens, and the body exactly as it will be sent.
    pub fn revealed_preview(&self) -> Result<Preview> {
        let (mut preview, request) = self.preview_of(&self.values.real)?;
        let body = request.body().map(|(_, body)| body).filter(|body| !body.is_empty());
        preview.details.extend(body.map(|body| ("request body".to_owned(), body.into())));
        Ok(preview)
    }

    fn preview_of(&self, values: &Object) -> Result<(Preview, Request)> {
        let request = self.build(values, UNIQUE)?;
        let mut details = values.clone();
        let text = self.route.text.as_ref().and_then(|name| details.shift_remove(name));
        self.route.recipient.as_ref().and_then(|name| details.shift_remove(name));
        let left = self.effect.left_to_service.clone().filter(|left| !left.is_empty());
        details.extend(left.map(|left| ("left to their defaults".to_owned(), left.into())));
        let preview = Preview {
            statements: vec![request.line()],
            recipient: self.recipient_in(values),
            text: text.as_ref().map(plain),
            details,
            notes: self.route.note.iter().cloned().collect(),
            ..Preview::default()
        };
        Ok((preview, request))
    }

    fn build(&self, values: &Object, unique: &str) -> Result<Request> {
        let mut values = values.clone();
        values.insert(UNIQUE.into(), unique.into());
        self.effect.service.request(&self.connection, &self.route, &values)
    }

    /// The read whose reply [`Self::define`] needs, before storing and again before sending.
    pub fn definitions_request(&self) -> Result<Option<Request>> {
        let route = self.route.definitions.as_ref().map(|definitions| definitions.get.route());
        let lookup =
            |route| self.effect.service.lookup(&self.connection, &route, &self.effect.parameters);
        route.map(lookup).transpose()
    }

    /// Fills in defaults and refuses what the service does not define. Applied a second time, it
    /// fails unless the definitions still give the same request.
    pub fn define(&self, reply: &Received, scrubber: &Scrubber) -> Result<Self> {
        let Some(definitions) = &self.route.definitions else { return Ok(self.clone()) };
        let name = &definitions.parameter;
        let rule = definitions.replies.iter().find(|rule| rule.matches(reply));
        let reply = reply.scrubbed(&self.connection.mask, scrubber);
        if let Some(rule) = rule.filter(|rule| rule.means != Level::Ok) {
            return Err(Error::Failed(rule.sentence(&reply)));
        }
        if reply.status != 200 || reply.json.is_null() {
            return Err(Error::failed(format!(
                "HTTP {} in place of the definitions of `{name}`; check the name and the \
                 credential's rights",
                reply.status
            )));
        }
        let given = self.effect.parameters.get(name).and_then(Value::as_object);
        let effective = definitions.complete(&given.cloned().unwrap_or_default(), &reply.json)?;
        let mut effect = self.effect.clone();
        effect.parameters.shift_remove(name);
        if !effective.sent.is_empty() {
            effect.parameters.insert(name.clone(), effective.sent.into());
        }
        effect.left_to_service = Some(effective.left_to_service);
        let defined = effect.draft(&self.connection, &self.tokens)?;
        if self.effect.left_to_service.is_some() && defined.preview()? != self.preview()? {
            return Err(Error::failed(format!(
                "the definitions of `{name}` have changed since this was proposed; propose it again"
            )));
        }
        Ok(defined)
    }

    /// The request to send. `unique` fills the route's `{unique}`.
    pub fn request(&self, unique: &str) -> Result<Request> {
        if self.route.definitions.is_some() && self.effect.left_to_service.is_none() {
            return Err(Error::failed("the proposal was stored without its definitions"));
        }
        self.build(&self.values.real, unique)
    }

    /// A reply that the route does not declare is `unknown`.
    pub fn outcome(&self, reply: &Received, scrubber: &Scrubber) -> Outcome {
        let Some(rule) = self.route.replies.iter().find(|rule| rule.matches(reply)) else {
            return Outcome::Unknown(format!(
                "the service answered HTTP {} without saying whether the request took effect",
                reply.status
            ));
        };
        let reply = reply.scrubbed(&self.connection.mask, scrubber);
        match rule.means {
            Meaning::Failed => Outcome::Failed(rule.sentence(&reply)),
            Meaning::Unknown => Outcome::Unknown(rule.sentence(&reply)),
            Meaning::Committed => {
                let mut told = rule.told(&reply);
                told.extend(rule.note.clone().map(|note| ("note".to_owned(), note.into())));
                Outcome::Committed(told.into())
            }
        }
    }
}

/// One read that tells what became of a committed proposal.
pub struct FollowUp {
    request: Request,
    follow: Follow,
    wanted: Option<String>,
}

impl FollowUp {
    pub fn request(&self) -> &Request {
        &self.request
    }

    pub fn told(&self, reply: &Received, scrubber: &Scrubber) -> Object {
        let mut reply = reply.scrubbed(&self.request.reading.mask, scrubber);
        if let Some(find) = &self.follow.find {
            let is_wanted = |item: &&Value| {
                self.wanted.is_some() && item.pointer(&find.field).map(plain) == self.wanted
            };
            let found = select(&reply.json, &find.items).into_iter().find(is_wanted);
            reply.json = found.cloned().unwrap_or_default();
        }
        if reply.status == 200 { reply.tell(&self.follow.tell) } else { Object::new() }
    }
}
