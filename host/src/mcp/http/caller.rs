//! Everything that one token has open. No other token can reach it, and it all ends together.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::body::Body;
use axum::http::header::CONNECTION;
use axum::http::{Method, Request, Response, StatusCode};
use axum::response::IntoResponse;
use futures_util::StreamExt;
use hyper::body::Incoming;
use parking_lot::Mutex;
use rmcp::transport::common::http_header::HEADER_SESSION_ID;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::streamable_http_server::{SessionId, SessionManager, StreamableHttpService};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::Site;
use crate::guard::GuardFile;
use crate::mcp::{Server, malformed};

/// Open requests, streams included.
pub const MAX_REQUESTS: usize = 128;
const MAX_SESSIONS: usize = 64;
const MAX_BODY_BYTES: usize = 4 * 1024 * 1024;
const BODY_TIME: Duration = Duration::from_secs(10);
/// Many clients do not start anew when their session is gone, so it outlasts a weekend.
const SESSION_IDLE_TIME: Duration = Duration::from_secs(4 * 24 * 3600);

struct Use {
    last: Instant,
    /// Each running call holds a clone.
    calls: Arc<()>,
}

pub struct Caller {
    /// Cancels the calls, and ends the sessions and streams.
    pub ended: CancellationToken,
    service: StreamableHttpService<Server, LocalSessionManager>,
    sessions: Arc<LocalSessionManager>,
    uses: Mutex<HashMap<SessionId, Use>>,
    requests: Arc<Semaphore>,
}

async fn whole_body(body: Incoming) -> Result<Body, (StatusCode, String)> {
    let too_large = |message: String| (StatusCode::PAYLOAD_TOO_LARGE, message);
    let read = async {
        let (mut chunks, mut bytes) = (Body::new(body).into_data_stream(), Vec::new());
        while let Some(chunk) = chunks.next().await {
            bytes.extend_from_slice(
                &chunk.map_err(|_| (StatusCode::BAD_REQUEST, "the body broke off".into()))?,
            );
            if bytes.len() > MAX_BODY_BYTES {
                return Err(too_large("a body may have at most 4 MiB".into()));
            }
        }
        Ok(bytes)
    };
    let late = |_| (StatusCode::REQUEST_TIMEOUT, format!("send the body within {BODY_TIME:?}"));
    let bytes = timeout(BODY_TIME, read).await.map_err(late)??;
    malformed::require_small(&bytes).map_err(|error| too_large(error.message.into()))?;
    Ok(bytes.into())
}

impl Caller {
    pub fn new(file: Arc<GuardFile>, agent: String, site: &Site, ended: CancellationToken) -> Self {
        let mut sessions = LocalSessionManager::default();
        sessions.session_config.keep_alive = Some(SESSION_IDLE_TIME);
        let sessions = Arc::new(sessions);
        let config = site
            .checks()
            .with_json_response(true)
            .with_max_request_body_bytes(MAX_BODY_BYTES)
            .with_cancellation_token(ended.clone());
        let closing = ended.clone();
        let server = move || Ok(Server::new(file.clone(), Some(agent.clone()), closing.clone()));
        Self {
            ended,
            service: StreamableHttpService::new(server, sessions.clone(), config),
            sessions,
            uses: Mutex::default(),
            requests: Arc::new(Semaphore::new(MAX_REQUESTS)),
        }
    }

    pub fn take_turn(&self) -> Option<OwnedSemaphorePermit> {
        self.requests.clone().try_acquire_owned().ok()
    }

    pub fn is_idle(&self) -> bool {
        self.requests.available_permits() == MAX_REQUESTS
            && self.sessions.sessions.try_read().is_ok_and(|sessions| sessions.is_empty())
    }

    pub async fn answer(&self, request: Request<Incoming>) -> Response<Body> {
        let (mut head, body) = request.into_parts();
        let body = match whole_body(body).await {
            Ok(body) => body,
            Err((status, message)) => {
                return (status, [(CONNECTION, "close")], message).into_response();
            }
        };
        if let Some(Ok(session)) = head.headers.get(HEADER_SESSION_ID).map(|id| id.to_str())
            && let Some(used) = self.uses.lock().get_mut(session)
        {
            used.last = Instant::now();
            head.extensions.insert((head.method == Method::POST).then(|| used.calls.clone()));
        }
        let response = self.service.handle(Request::from_parts(head, body)).await;
        if response.headers().contains_key(HEADER_SESSION_ID) {
            while let Some(session) = self.surplus_session().await {
                drop(self.sessions.close_session(&session).await);
            }
        }
        response.map(Body::new)
    }

    /// Clients seldom close a session, so the idle one unused for longest makes room for a new one.
    async fn surplus_session(&self) -> Option<SessionId> {
        let live = self.sessions.sessions.read().await;
        let mut uses = self.uses.lock();
        uses.retain(|session, _| live.contains_key(session));
        for session in live.keys() {
            uses.entry(session.clone())
                .or_insert_with(|| Use { last: Instant::now(), calls: Arc::default() });
        }
        let idle = uses.iter().filter(|(_, used)| Arc::strong_count(&used.calls) == 1);
        let (stalest, _) = idle.min_by_key(|(_, used)| used.last)?;
        (live.len() > MAX_SESSIONS).then(|| stalest.clone())
    }
}
