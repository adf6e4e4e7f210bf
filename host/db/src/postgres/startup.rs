//! Reaching a PostgreSQL server and logging in.

use bytes::{Buf, BytesMut};
use leine_policy::config::{DatabaseUrl, TlsMode};
use leine_policy::{Error, Result};
use postgres_protocol::authentication::md5_hash;
use postgres_protocol::authentication::sasl::{ChannelBinding, SCRAM_SHA_256, ScramSha256};
use postgres_protocol::message::frontend;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpStream, UnixStream};

use super::errors::ServerError;
use super::wire::Wire;

pub trait Socket: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Socket for T {}

pub type Stream = Box<dyn Socket>;

async fn open(url: &DatabaseUrl, encrypt: bool) -> Result<Stream> {
    let unreachable = |error| Error::failed(format!("cannot reach {}: {error}", url.target()));
    if url.host.starts_with('/') {
        let path = format!("{}/.s.PGSQL.{}", url.host, url.port);
        return Ok(Box::new(UnixStream::connect(path).await.map_err(unreachable)?));
    }
    let mut stream = TcpStream::connect((&*url.host, url.port)).await.map_err(unreachable)?;
    stream.set_nodelay(true).map_err(unreachable)?;
    if encrypt {
        let mut request = BytesMut::new();
        frontend::ssl_request(&mut request);
        stream.write_all(&request).await.map_err(unreachable)?;
        if stream.read_u8().await.map_err(unreachable)? == b'S' {
            return Ok(Box::new(crate::tls::secure(stream, url).await?));
        } else if url.tls >= TlsMode::Require {
            return Err(Error::failed(format!(
                "{} offers no TLS, which the url's `sslmode` requires",
                url.target()
            )));
        }
    }
    Ok(Box::new(stream))
}

/// `prefer` and `allow` try the other way if the first is turned down.
pub async fn connect(url: &DatabaseUrl, password: Option<&str>) -> Result<Wire> {
    let encrypt = url.tls >= TlsMode::Prefer;
    match attempt(url, password, encrypt).await {
        Err((error, true)) if matches!(url.tls, TlsMode::Prefer | TlsMode::Allow) => {
            attempt(url, password, !encrypt).await.map_err(|_| error)
        }
        result => result.map_err(|(error, _)| error),
    }
}

/// An error comes with whether the other kind of connection could fare better.
async fn attempt(
    url: &DatabaseUrl,
    password: Option<&str>,
    encrypt: bool,
) -> Result<Wire, (Error, bool)> {
    const NOT_IN_HBA: &str = "28000";
    let mut wire = Wire::new(open(url, encrypt).await.map_err(|error| (error, true))?, url);
    let parameters = [("client_encoding", "UTF8"), ("user", &*url.user), ("database", &*url.name)];
    frontend::startup_message(parameters, &mut wire.outgoing)
        .map_err(|error| (Error::failed(error), false))?;
    let mut scram = None;
    loop {
        wire.flush().await.map_err(|error| (error, false))?;
        let (tag, mut body) = wire.message(0).await.map_err(|error| (error, false))?;
        match tag {
            b'R' => authenticate(&body, url, password, &mut scram, &mut wire.outgoing).map_err(
                |error| {
                    (Error::failed(format!("cannot log in to {}: {error}", url.target())), false)
                },
            )?,
            b'K' if body.len() >= 8 => wire.key = (body.get_i32(), body.get_i32()),
            b'E' => {
                let error = ServerError::parse(&body);
                let message = format!("cannot log in to {}: {}", url.target(), error.message);
                return Err((Error::failed(message), error.code == NOT_IN_HBA));
            }
            b'Z' => return Ok(wire),
            _ => {}
        }
    }
}

fn authenticate(
    mut request: &[u8],
    url: &DatabaseUrl,
    password: Option<&str>,
    scram: &mut Option<ScramSha256>,
    reply: &mut BytesMut,
) -> std::io::Result<()> {
    use std::io::Error;
    let password = || {
        password
            .map(str::as_bytes)
            .ok_or_else(|| Error::other("it asks for a password; name one with `secret`"))
    };
    match (request.try_get_u32()?, scram.as_mut()) {
        (0, None) => Ok(()),
        (3, _) => frontend::password_message(password()?, reply),
        (5, _) => {
            let hash =
                md5_hash(url.user.as_bytes(), password()?, request.try_get_u32()?.to_be_bytes());
            frontend::password_message(hash.as_bytes(), reply)
        }
        (10, _) => {
            let exchange =
                scram.insert(ScramSha256::new(password()?, ChannelBinding::unsupported()));
            frontend::sasl_initial_response(SCRAM_SHA_256, exchange.message(), reply)
        }
        (11, Some(exchange)) => exchange
            .update(request)
            .and_then(|()| frontend::sasl_response(exchange.message(), reply)),
        (12, Some(exchange)) => exchange.finish(request).map(|()| *scram = None),
        _ => Err(Error::other("it asks for a method other than a password or a certificate")),
    }
}

pub async fn cancel(url: &DatabaseUrl, (process, secret): (i32, i32)) -> Result<()> {
    let mut stream = open(url, url.tls >= TlsMode::Require).await?;
    let mut request = BytesMut::new();
    frontend::cancel_request(process, secret, &mut request);
    stream.write_all(&request).await.and(stream.flush().await).map_err(Error::failed)?;
    // The server hangs up once it has acted.
    stream.read_u8().await.map(drop).map_err(Error::failed)
}
