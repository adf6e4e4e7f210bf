//! Everything that one token has open. No other token can reach it, and it all ends together.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::body::Body;
use axum::http::{Request, Response};
use hyper::body::Incoming;
use parking_lot::Mutex;
use rmcp::transport::common::http_header::HEADER_SESSION_ID;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::streamable_http_server::{SessionId, SessionManager, StreamableHttpService};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::CancellationToken;

use super::Site;
use crate::guard::GuardFile;
use crate::mcp::Server;

/// Open requests, streams included.
pub const MAX_REQUESTS: usize = 128;
const MAX_SESSIONS: usize = 64;
const MAX_BODY_BYTES: usize = 4 * 1024 * 1024;
/// Many clients do not start anew when their session is gone, so it outlasts a weekend.
const SESSION_IDLE_TIME: Duration = Duration::from_secs(4 * 24 * 3600);

pub struct Caller {
    /// Cancels the calls, and ends the sessions and streams.
    pub ended: CancellationToken,
    service: StreamableHttpService<Server, LocalSessionManager>,
    sessions: Arc<LocalSessionManager>,
    last_used: Mutex<HashMap<SessionId, Instant>>,
    requests: Arc<Semaphore>,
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
            last_used: Mutex::default(),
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
        if let Some(Ok(session)) = request.headers().get(HEADER_SESSION_ID).map(|id| id.to_str())
            && let Some(used) = self.last_used.lock().get_mut(session)
        {
            *used = Instant::now();
        }
        let response = self.service.handle(request).await;
        if response.headers().contains_key(HEADER_SESSION_ID) {
            while let Some(session) = self.surplus_session().await {
                drop(self.sessions.close_session(&session).await);
            }
        }
        response.map(Body::new)
    }

    /// Clients seldom close a session, so the one unused for longest makes room for a new one.
    async fn surplus_session(&self) -> Option<SessionId> {
        let live = self.sessions.sessions.read().await;
        let mut last_used = self.last_used.lock();
        last_used.retain(|session, _| live.contains_key(session));
        for session in live.keys() {
            last_used.entry(session.clone()).or_insert_with(Instant::now);
        }
        let (stalest, _) = last_used.iter().min_by_key(|(_, used)| **used)?;
        (live.len() > MAX_SESSIONS).then(|| stalest.clone())
    }
}
