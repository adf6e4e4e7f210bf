//! No token, no answer: each request is checked against the ledger before its body is read.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::http::header::{AUTHORIZATION, CONNECTION, CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderMap, Method, Request, StatusCode};
use axum::response::{IntoResponse, Response};
use futures_util::StreamExt;
use hyper::body::Incoming;
use jiff::Timestamp;
use leine_ledger::Token;
use leine_policy::{Error, Result};
use parking_lot::Mutex;
use tokio::sync::OwnedSemaphorePermit;
use tokio_util::sync::CancellationToken;

use super::Site;
use super::caller::{Caller, MAX_REQUESTS};
use crate::guard::GuardFile;

pub const PATH: &str = "/mcp";
/// How often a token with something open is looked up again.
const RECHECK_PAUSE: Duration = Duration::from_secs(1);

pub struct Gate {
    /// Ends the streams that wait for news, and lets calls finish.
    pub draining: CancellationToken,
    pub closing: CancellationToken,
    file: Arc<GuardFile>,
    site: Site,
    callers: Mutex<HashMap<String, Arc<Caller>>>,
}

impl Gate {
    pub fn new(file: Arc<GuardFile>, site: Site) -> Self {
        let (draining, closing, callers) = Default::default();
        Self { draining, closing, file, site, callers }
    }

    /// `place` is the connection's, which a call keeps when its client has hung up.
    pub async fn answer(
        self: &Arc<Self>,
        mut request: Request<Incoming>,
        place: &Arc<OwnedSemaphorePermit>,
    ) -> Response {
        let Some(secret) = bearer(request.headers()) else { return unauthorized() };
        let token = match self.live_token(secret).await {
            Ok(Some(token)) => token,
            Ok(None) => return unauthorized(),
            // The cause names the ledger, and this caller may be anybody.
            Err(error) => {
                tracing::warn!("a token cannot be checked: {error}");
                let message = "tokens cannot be checked now; the server's log says why";
                return try_later(StatusCode::SERVICE_UNAVAILABLE, message.into());
            }
        };
        if request.uri().path() != PATH {
            return (StatusCode::NOT_FOUND, format!("MCP is served at `{PATH}`")).into_response();
        }
        let Some((caller, turn)) = self.enter(token, secret) else {
            let message = format!("this token has {MAX_REQUESTS} requests open; wait for one");
            return try_later(StatusCode::TOO_MANY_REQUESTS, message);
        };
        let held = Arc::new((turn, place.clone()));
        let waits_for_news = request.method() == Method::GET
            || request.headers().get("mcp-method").is_some_and(|m| m == "subscriptions/listen");
        request.headers_mut().remove(AUTHORIZATION);
        request.extensions_mut().insert(held.clone());
        let response = caller.ended.run_until_cancelled(caller.answer(request)).await;
        let is_revoked = caller.ended.is_cancelled() && !self.closing.is_cancelled();
        let Some(response) = response.filter(|_| !is_revoked) else {
            return unauthorized();
        };
        if response.headers().get(CONTENT_TYPE).is_none_or(|kind| kind != "text/event-stream") {
            return response;
        }
        let end = if waits_for_news { &self.draining } else { &self.closing }.clone();
        response.map(|body| {
            Body::from_stream(body.into_data_stream().take_until(async move {
                end.cancelled().await;
                drop(held);
            }))
        })
    }

    /// While guard.toml has a mistake, its last sound version knows the ledger, so that a caller
    /// gets the refusal that names the mistake.
    async fn live_token(&self, secret: &str) -> Result<Option<Token>> {
        let guard = self.file.last_sound().ok_or_else(|| Error::failed("guard.toml is broken"))?;
        let token = guard.named_ledger().await?.check_token(&guard.path, secret).await?;
        Ok(token.filter(|token| guard.config.agents.contains_key(&token.agent)))
    }

    fn enter(
        self: &Arc<Self>,
        token: Token,
        secret: &str,
    ) -> Option<(Arc<Caller>, OwnedSemaphorePermit)> {
        let mut callers = self.callers.lock();
        let caller = callers.entry(token.id.clone()).or_insert_with(|| {
            let (agent, ended) = (token.agent.clone(), self.closing.child_token());
            tokio::spawn(self.clone().watch(token, secret.to_owned()));
            Arc::new(Caller::new(self.file.clone(), agent, &self.site, ended))
        });
        Some((caller.clone(), caller.take_turn()?))
    }

    /// Ends what a token has open once it is revoked or expires, and forgets an idle one.
    async fn watch(self: Arc<Self>, token: Token, secret: String) {
        loop {
            tokio::time::sleep(RECHECK_PAUSE).await;
            // Sessions survive an outage of the ledger, during which no request reaches them.
            let is_over = token.expires <= Timestamp::now()
                || matches!(self.live_token(&secret).await, Ok(None));
            let mut callers = self.callers.lock();
            if is_over || callers.get(&token.id).is_some_and(|caller| caller.is_idle()) {
                callers.remove(&token.id).inspect(|caller| caller.ended.cancel());
                return;
            }
        }
    }
}

fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, secret) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| secret.trim())
}

fn unauthorized() -> Response {
    let message = "send a live token as `Authorization: Bearer TOKEN`; \
        a person makes one with `leine token create AGENT`";
    (StatusCode::UNAUTHORIZED, [(WWW_AUTHENTICATE, "Bearer"), (CONNECTION, "close")], message)
        .into_response()
}

fn try_later(status: StatusCode, message: String) -> Response {
    (status, [(RETRY_AFTER, "1")], message).into_response()
}
