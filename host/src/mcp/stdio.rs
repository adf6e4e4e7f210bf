//! MCP over standard input and output.

use std::io;
use std::os::fd::AsFd;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use rmcp::ServiceExt;
use rmcp::service::ServerInitializeError;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use super::Server;

/// After the input ends, the time in which calls may still finish, and then the time to stop them.
const GRACE: Duration = Duration::from_secs(1);

pub async fn serve(server: Server) -> anyhow::Result<()> {
    let (input, output) = streams();
    let (ended, closing) = (CancellationToken::new(), server.closing.clone());
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let stop = async {
        tokio::select! {
            () = async { ended.cancelled().await; tokio::time::sleep(GRACE).await } => {}
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        closing.cancel();
        ended.cancel();
        tokio::time::sleep(GRACE).await;
    };
    let input = Input { stream: input, ended: ended.clone() };
    let run = async {
        match server.serve((input, output)).await {
            Ok(running) => running.waiting().await.map(drop).map_err(anyhow::Error::from),
            Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
            // The cause would quote the message.
            Err(_) => Err(anyhow::anyhow!(
                "the client did not open with `initialize` or a request of MCP 2026-07-28"
            )),
        }
    };
    tokio::select! {
        result = run => result,
        () = stop => Ok(()),
    }
}

type Reader = Box<dyn AsyncRead + Send + Unpin>;

/// Pipes, and the sockets that Node.js gives its children, are read without a thread in between.
fn streams() -> (Reader, Box<dyn AsyncWrite + Send + Unpin>) {
    let socket = |stream: &dyn AsFd| {
        let socket = std::os::unix::net::UnixStream::from(stream.as_fd().try_clone_to_owned()?);
        socket.local_addr()?;
        socket.set_nonblocking(true)?;
        tokio::net::UnixStream::from_std(socket)
    };
    if rustix::fs::fstat(io::stdin())
        .is_ok_and(|file| rustix::fs::FileType::from_raw_mode(file.st_mode).is_socket())
        && let Ok(output) = socket(&io::stdout())
        && let Ok(input) = socket(&io::stdin())
    {
        return (Box::new(input), Box::new(output));
    }
    let (input, output) = rmcp::transport::io::stdio_pipes();
    (Box::new(input), Box::new(output))
}

/// Tells when the client has closed its end.
struct Input {
    stream: Reader,
    ended: CancellationToken,
}

impl AsyncRead for Input {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        let poll = Pin::new(&mut self.stream).poll_read(context, buffer);
        if poll.is_ready() && buffer.filled().len() == before && buffer.remaining() > 0 {
            self.ended.cancel();
        }
        poll
    }
}
