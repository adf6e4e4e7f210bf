//! MCP over Streamable HTTP, for callers who hold a token.

mod address;
mod caller;
mod gate;

use std::convert::Infallible;
use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

use crate::guard::GuardFile;
pub use address::{PublicUrl, Site, parse_address};
use gate::Gate;

/// Well below the 1,024 descriptors that a process usually gets.
const MAX_CONNECTIONS: u32 = 512;
const MAX_HEAD_BYTES: usize = 64 * 1024;
/// For a request's headers to arrive, which also ends an idle connection.
const HEAD_TIME: Duration = Duration::from_secs(30);
/// After a signal, the time in which calls may still finish, and then the time to stop them.
const GRACE: Duration = Duration::from_secs(3);
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
const FULL: &[u8] = b"HTTP/1.1 503 Service Unavailable\r\nretry-after: 1\r\n\
    connection: close\r\ncontent-length: 0\r\n\r\n";

pub async fn serve(file: Arc<GuardFile>, site: Site) -> anyhow::Result<()> {
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let listener = TcpListener::bind(site.address)
        .await
        .with_context(|| format!("cannot listen on `{}`", site.address))?;
    let site = Site { address: listener.local_addr()?, ..site };
    eprintln!("leine: serving http://{}{}", site.address, gate::PATH);
    let gate = Arc::new(Gate::new(file, site));
    let places = Arc::new(Semaphore::new(MAX_CONNECTIONS as usize));
    loop {
        let accepted = tokio::select! {
            accepted = listener.accept() => accepted,
            _ = terminate.recv() => break,
            _ = interrupt.recv() => break,
        };
        match (accepted, places.clone().try_acquire_owned()) {
            (Ok((stream, _)), Ok(place)) => drop(tokio::spawn(talk(gate.clone(), stream, place))),
            (Ok((stream, _)), Err(_)) => drop(stream.into_std().and_then(|mut s| s.write(FULL))),
            (Err(error), _) => {
                tracing::warn!(%error, "a connection was not accepted");
                tokio::time::sleep(ACCEPT_PAUSE).await;
            }
        }
    }
    drop(listener);
    for step in [&gate.draining, &gate.closing] {
        step.cancel();
        drop(timeout(GRACE, places.acquire_many(MAX_CONNECTIONS)).await);
    }
    Ok(())
}

async fn talk(gate: Arc<Gate>, stream: TcpStream, place: OwnedSemaphorePermit) {
    drop(stream.set_nodelay(true));
    let (gate, place) = (&gate, &Arc::new(place));
    let answer = |request| async move { Ok::<_, Infallible>(gate.answer(request, place).await) };
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(HEAD_TIME)
        .max_buf_size(MAX_HEAD_BYTES)
        .serve_connection(TokioIo::new(stream), service_fn(answer));
    tokio::pin!(connection);
    if gate.draining.run_until_cancelled(connection.as_mut()).await.is_none() {
        connection.as_mut().graceful_shutdown();
        gate.closing.run_until_cancelled(connection).await;
    }
}
