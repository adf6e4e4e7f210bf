//! MCP over standard input and output.

use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Duration;

use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use rmcp::service::ServerInitializeError;
use rmcp::transport::Transport;
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::{ErrorData, RoleServer, ServiceExt};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, BufReader, Empty};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::{Server, malformed};

/// After the input ends, the time in which calls may still finish, and then the time to stop them.
const GRACE: Duration = Duration::from_secs(1);
const MOST_UNSENT: usize = 1000;
const LONGEST_LINE: u64 = 16 << 20;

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
    let lines = Lines {
        input: BufReader::new(input),
        line: Vec::new(),
        is_skipping: false,
        unsent: Arc::new(Semaphore::new(MOST_UNSENT)),
        output: AsyncRwTransport::new(tokio::io::empty(), output),
        ended: ended.clone(),
    };
    let run = async {
        match server.serve(lines).await {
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
type Writer = Box<dyn AsyncWrite + Send + Unpin>;

/// Pipes, and the sockets that Node.js gives its children, are read without a thread in between.
fn streams() -> (Reader, Writer) {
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

/// One message on each line.
struct Lines {
    input: BufReader<Reader>,
    /// What has come of the next line. It is kept here, as a read may be cancelled.
    line: Vec<u8>,
    /// Whether the rest of a line that is too long is still to come.
    is_skipping: bool,
    /// Only its writing half is used.
    output: AsyncRwTransport<RoleServer, Empty, Writer>,
    /// Each reply holds a place until it is written, so that a client that does not read is not read either.
    unsent: Arc<Semaphore>,
    /// Tells when the client has closed its end.
    ended: CancellationToken,
}

impl Transport<RoleServer> for Lines {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ServerJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let (place, sending) = (self.unsent.clone().try_acquire_owned(), self.output.send(message));
        async move {
            let sent = sending.await;
            drop(place);
            sent
        }
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        loop {
            drop(self.unsent.acquire().await);
            let room = LONGEST_LINE - self.line.len() as u64;
            let read = (&mut self.input).take(room).read_until(b'\n', &mut self.line).await;
            if read.is_err() || self.line.is_empty() {
                self.ended.cancel();
                return None;
            }
            let line = std::mem::take(&mut self.line);
            let is_cut = line.len() as u64 == LONGEST_LINE && !line.ends_with(b"\n");
            let json = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii();
            if std::mem::replace(&mut self.is_skipping, is_cut) || json.is_empty() {
                continue;
            }
            let too_long = || ErrorData::invalid_request("a message may have at most 16 MiB", None);
            match if is_cut { Err(too_long()) } else { malformed::parse(json) } {
                Ok(message) => return Some(message),
                Err(error) => {
                    let Some(reply) = malformed::reply(json, error) else { continue };
                    // In a task, it is sent whole even if this read is cancelled.
                    drop(tokio::spawn(self.output.send(reply)).await);
                }
            }
        }
    }

    async fn close(&mut self) -> io::Result<()> {
        self.output.close().await
    }
}
