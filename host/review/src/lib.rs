//! The local page on which a person decides.
//!
//! The page holds no rights of its own: it shows what a [`Desk`] reports and hands decisions back.

mod api;
mod desk;
mod guard;
mod html;
mod sessions;
#[cfg(test)]
mod tests;
mod views;

use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::DefaultBodyLimit;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;
use axum::{Router, middleware};
use tokio::net::TcpListener;

pub use desk::{
    AccessRequest, AuditRecord, Budget, Desk, DeskError, DeskResult, Inbox, Inspection, LiveGrant,
    Proposal, Related,
};

/// Long enough to read a large proposal, short enough for a coffee break.
pub const DEFAULT_IDLE: Duration = Duration::from_secs(600);

const LARGEST_BODY: usize = 16 * 1024;

/// The page's port. It can only be opened on loopback.
pub struct Page {
    listener: TcpListener,
    port: u16,
}

impl Page {
    /// Port 0 picks a free one.
    pub async fn bind(port: u16) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?;
        Ok(Self { port: listener.local_addr()?.port(), listener })
    }

    /// It leads to the unlock form and carries no authority.
    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}/", self.port)
    }

    /// Serves until `stop` completes. A tab locks after `idle` without the person acting in it.
    pub async fn serve(
        self,
        desk: impl Desk,
        idle: Duration,
        stop: impl Future<Output = ()> + Send + 'static,
    ) -> io::Result<()> {
        let asset = |kind: &'static str, text: &'static str| {
            get(move || async move { ([(CONTENT_TYPE, kind)], text) })
        };
        let app = Router::new()
            .route("/", asset("text/html; charset=utf-8", include_str!("../assets/index.html")))
            .route("/page.css", asset("text/css", include_str!("../assets/page.css")))
            .route("/page.js", asset("text/javascript", include_str!("../assets/page.js")))
            .route("/icon.svg", asset("image/svg+xml", include_str!("../assets/icon.svg")))
            .nest("/api", api::routes(Arc::new(api::Office::new(desk, idle))))
            .layer(DefaultBodyLimit::max(LARGEST_BODY))
            .layer(middleware::from_fn_with_state(self.port, guard::enforce));
        axum::serve(self.listener, app).with_graceful_shutdown(stop).await
    }
}
