//! One exchange over the network: TLS, proxies, the deadline, and errors that give nothing away.

use std::error::Error as _;
use std::path::PathBuf;
use std::time::Duration;

use leine_policy::config::Connection;
use leine_policy::http::{Received, Request, Scrubber, is_loopback};
use leine_policy::refusal::time_limit;
use leine_policy::{Error, Result, Rule};
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use reqwest::{Certificate, Response};
use tokio::sync::OnceCell;
use tokio::time::{Instant, timeout_at};
use url::Url;

/// Parsed, JSON takes many times its size, so a reply that is read whole has a cap.
const MOST_BUFFERED: usize = 16_000_000;

/// The end of the time that one operation has.
#[derive(Clone, Copy)]
pub(crate) struct Deadline {
    at: Instant,
    limit: Duration,
}

impl Deadline {
    pub fn after(limit: Duration) -> Self {
        Self { at: Instant::now() + limit, limit }
    }

    pub fn left(self) -> Duration {
        self.at.saturating_duration_since(Instant::now())
    }

    async fn bound<T>(self, work: impl Future<Output = T>) -> Result<T> {
        // A future that is always ready would never time out.
        if self.left().is_zero() {
            return Err(time_limit(self.limit));
        }
        timeout_at(self.at, work).await.map_err(|_| time_limit(self.limit))
    }
}

/// Why a request got no reply.
pub(crate) enum NoReply {
    NotSent(Error),
    /// The service may have received it.
    Lost(Error),
}

impl From<NoReply> for Error {
    fn from(no_reply: NoReply) -> Self {
        let (NoReply::NotSent(error) | NoReply::Lost(error)) = no_reply;
        error
    }
}

pub(crate) struct Transport {
    secret: Option<String>,
    ca_file: Option<PathBuf>,
    time: Duration,
    /// Built on first use, as loading the system's certificates takes milliseconds.
    reads: OnceCell<reqwest::Client>,
    writes: OnceCell<reqwest::Client>,
}

impl Transport {
    pub fn new(connection: &Connection, secret: Option<&str>) -> Self {
        Self {
            secret: secret.map(|secret| secret.trim().to_owned()),
            ca_file: connection.ca_file.clone(),
            time: connection.limits.time,
            reads: OnceCell::new(),
            writes: OnceCell::new(),
        }
    }

    pub fn deadline(&self) -> Deadline {
        Deadline::after(self.time)
    }

    pub async fn exchange(
        &self,
        request: &Request,
        writes: bool,
        deadline: Deadline,
        scrubber: &Scrubber,
    ) -> Result<Incoming, NoReply> {
        let prepared = self.prepare(request, writes).await.map_err(NoReply::NotSent)?;
        let response = deadline.bound(prepared.send()).await.map_err(NoReply::Lost)?;
        let response =
            response.map_err(|error| match error.is_connect() || error.is_builder() {
                true => NoReply::NotSent(explain("cannot connect", error, scrubber)),
                false => NoReply::Lost(explain("the service did not answer", error, scrubber)),
            })?;
        tracing::debug!(method = request.method().name(), status = %response.status(), "http reply");
        Ok(Incoming { response, deadline, scrubber: scrubber.clone() })
    }

    async fn prepare(&self, request: &Request, writes: bool) -> Result<reqwest::RequestBuilder> {
        let url = request.url(self.secret.as_deref())?;
        let mut headers = HeaderMap::new();
        for (name, value) in request.headers(self.secret.as_deref()) {
            let header = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok());
            let (name, mut value) = header.ok_or_else(|| {
                Error::failed("the secret does not fit into a header; it has to be one line")
            })?;
            value.set_sensitive(true);
            headers.insert(name, value);
        }
        let client = if writes { &self.writes } else { &self.reads };
        let client = client.get_or_try_init(|| self.client(&url, writes)).await?;
        let method = request.method().name().parse().map_err(Error::failed)?;
        let prepared = client.request(method, url).headers(headers);
        Ok(match request.body() {
            Some((_, body)) => prepared.header("content-length", body.len()).body(body.to_owned()),
            None if writes => prepared.header("content-length", 0),
            None => prepared,
        })
    }

    async fn client(&self, url: &Url, writes: bool) -> Result<reqwest::Client> {
        // This fails only if a provider is installed already.
        #[expect(deprecated, reason = "the post-quantum provider needs CMake or more to build")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let mut builder = reqwest::Client::builder()
            .user_agent(concat!("leine/", env!("CARGO_PKG_VERSION")))
            .redirect(reqwest::redirect::Policy::none())
            .retry(reqwest::retry::never())
            // Ahead of the deadline, so that a write to a dead host is known not to have left.
            .connect_timeout(self.time.mul_f32(0.8))
            .pool_idle_timeout(Duration::from_secs(20));
        if writes {
            // An idle connection that the service has closed would leave the outcome in doubt.
            builder = builder.pool_max_idle_per_host(0);
        }
        if is_loopback(url) {
            // Plain http is allowed here because it stays on this machine.
            builder = builder.no_proxy();
        }
        if let Some(path) = &self.ca_file {
            let unusable = |cause: String| {
                Error::failed(format!("cannot use `ca_file` `{}`: {cause}", path.display()))
            };
            let pem = tokio::fs::read(path).await.map_err(|error| unusable(error.to_string()))?;
            let found = Certificate::from_pem_bundle(&pem).ok().filter(|found| !found.is_empty());
            let found = found.ok_or_else(|| unusable("it holds no PEM certificate".into()))?;
            builder = builder.tls_certs_merge(found);
        } else if url.scheme() == "http" && is_loopback(url) {
            builder = builder.tls_certs_only([]);
        }
        builder
            .build()
            .map_err(|error| Error::failed(format!("cannot set up TLS: {}", cause(error))))
    }
}

/// The innermost cause, which names no url.
fn cause(error: reqwest::Error) -> String {
    let error = error.without_url();
    let innermost = std::iter::successors(error.source(), |&cause| cause.source()).last();
    innermost.map_or_else(|| error.to_string(), ToString::to_string)
}

fn explain(what: &str, error: reqwest::Error, scrubber: &Scrubber) -> Error {
    let cause = scrubber.scrub(&cause(error));
    let advice = match cause.contains("UnknownIssuer") {
        true => "; if a private CA signed it, name that CA's certificate in `ca_file`",
        false => "",
    };
    Error::failed(format!("{what}: {cause}{advice}"))
}

/// A reply whose body is still to come.
pub(crate) struct Incoming {
    response: Response,
    deadline: Deadline,
    scrubber: Scrubber,
}

impl Incoming {
    /// The status and headers.
    pub fn head(&self) -> Received {
        let header = |(name, value): (&HeaderName, &HeaderValue)| {
            (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into_owned())
        };
        Received {
            status: self.response.status().as_u16(),
            headers: self.response.headers().iter().map(header).collect(),
            ..Received::default()
        }
    }

    pub async fn chunk(&mut self) -> Result<Option<impl AsRef<[u8]> + use<>>> {
        let chunk = self.deadline.bound(self.response.chunk()).await?;
        chunk.map_err(|error| explain("the reply broke off", error, &self.scrubber))
    }

    pub async fn body(mut self) -> Result<Vec<u8>> {
        let mut body = Vec::new();
        while let Some(chunk) = self.chunk().await? {
            body.extend_from_slice(chunk.as_ref());
            if body.len() > MOST_BUFFERED {
                return Err(Rule::SizeLimit.refuse(
                    format!("the service's reply exceeds {} MB", MOST_BUFFERED / 1_000_000),
                    "ask for less at once",
                ));
            }
        }
        Ok(body)
    }
}
