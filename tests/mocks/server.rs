//! A small HTTP/1.1 server that records requests and can misbehave on demand.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use leine_testkit::Certificates;
use parking_lot::Mutex;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::Value;

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    /// As it was sent, not decoded.
    pub path: String,
    pub query: BTreeMap<String, String>,
    headers: BTreeMap<String, String>,
    body: Vec<u8>,
}

impl Request {
    fn read(stream: &mut impl Read) -> Option<Self> {
        let mut stream = BufReader::new(stream);
        let mut lines =
            stream.by_ref().lines().map_while(Result::ok).take_while(|it| !it.is_empty());
        let first = lines.next()?;
        let (method, target) = first.strip_suffix(" HTTP/1.1")?.split_once(' ')?;
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let header =
            |line: String| line.split_once(": ").map(|(name, it)| (name.to_lowercase(), it.into()));
        let headers: BTreeMap<String, String> = lines.filter_map(header).collect();
        let mut body = vec![0; headers.get("content-length").map_or(0, |it| it.parse().unwrap())];
        stream.read_exact(&mut body).ok()?;
        Some(Self {
            method: method.into(),
            path: path.into(),
            query: pairs(query.as_bytes()),
            headers,
            body,
        })
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", String::as_str)
    }

    pub fn json(&self) -> Value {
        assert!(self.header("content-type").starts_with("application/json"));
        serde_json::from_slice(&self.body).unwrap()
    }

    pub fn form(&self) -> BTreeMap<String, String> {
        let is_form = self.header("content-type").starts_with("application/x-www-form-urlencoded");
        assert!(is_form || self.body.is_empty());
        pairs(&self.body)
    }
}

fn pairs(encoded: &[u8]) -> BTreeMap<String, String> {
    url::form_urlencoded::parse(encoded).into_owned().collect()
}

pub struct Response {
    status: u16,
    headers: String,
    /// Each is sent as one chunk.
    chunks: Box<dyn Iterator<Item = Vec<u8>> + Send>,
}

impl Response {
    pub fn chunked(status: u16, chunks: impl Iterator<Item = Vec<u8>> + Send + 'static) -> Self {
        Self { status, headers: String::new(), chunks: Box::new(chunks) }
    }

    pub fn text(status: u16, text: &str) -> Self {
        Self::chunked(status, std::iter::once(text.as_bytes().to_vec()))
    }

    pub fn json(status: u16, json: Value) -> Self {
        Self::text(status, &json.to_string()).with("content-type", "application/json")
    }

    pub fn with(mut self, header: &str, value: &str) -> Self {
        self.headers += &format!("{header}: {value}\r\n");
        self
    }

    /// Sends all but the mark that ends the body.
    fn begin(self, stream: &mut impl Write) -> io::Result<()> {
        let Self { status, headers, chunks } = self;
        let head = format!(
            "HTTP/1.1 {status} X\r\n{headers}connection: close\r\ntransfer-encoding: chunked\r\n\r\n"
        );
        stream.write_all(head.as_bytes())?;
        for chunk in chunks.filter(|chunk| !chunk.is_empty()) {
            stream.write_all(
                &[format!("{:x}\r\n", chunk.len()).as_bytes(), &chunk, b"\r\n"].concat(),
            )?;
        }
        stream.flush()
    }
}

/// What happens to a request in place of the service's own reply.
pub enum Fault {
    Reply(Response),
    /// The connection closes before the body ends.
    Cut(Response),
    /// The connection closes without a reply.
    Drop,
    /// No reply comes until the client gives up.
    Stall,
    /// Nothing, so that a later request can have the next fault.
    Pass,
}

#[derive(Default)]
struct State {
    requests: Vec<Request>,
    faults: Vec<(String, Fault)>,
    /// Requests at which the service's handler panicked.
    violations: Vec<Request>,
    is_closed: bool,
}

type Handler = dyn Fn(&Request) -> Response + Send + Sync;

/// The handler asserts what the service demands. A request that breaks that fails the test.
pub struct Server {
    pub url: String,
    pub port: u16,
    state: Arc<Mutex<State>>,
}

impl Server {
    pub fn start(handler: impl Fn(&Request) -> Response + Send + Sync + 'static) -> Self {
        Self::listen(Arc::new(handler), None)
    }

    pub fn start_tls(handler: fn(&Request) -> Response, certificates: &Certificates) -> Self {
        let chain = vec![CertificateDer::from_pem_file(&certificates.certificate).unwrap()];
        let key = PrivateKeyDer::from_pem_file(&certificates.key).unwrap();
        #[expect(deprecated, reason = "the provider that the product uses")]
        let provider = rustls::crypto::ring::default_provider();
        let config = rustls::ServerConfig::builder_with_provider(provider.into());
        let config = config.with_safe_default_protocol_versions().unwrap();
        let config = config.with_no_client_auth().with_single_cert(chain, key);
        let mut server = Self::listen(Arc::new(handler), Some(config.unwrap().into()));
        server.url = format!("https://localhost:{}", server.port);
        server
    }

    fn listen(handler: Arc<Handler>, tls: Option<Arc<rustls::ServerConfig>>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let server = Self { url: format!("http://127.0.0.1:{port}"), port, state: Arc::default() };
        let state = server.state.clone();
        std::thread::spawn(move || {
            for socket in listener.incoming().flatten().take_while(|_| !state.lock().is_closed) {
                socket.set_nodelay(true).unwrap();
                let (handler, state, tls) = (handler.clone(), state.clone(), tls.clone());
                std::thread::spawn(move || match tls.map(rustls::ServerConnection::new) {
                    Some(tls) => {
                        serve(rustls::StreamOwned::new(tls.unwrap(), socket), &*handler, &state)
                    }
                    None => serve(socket, &*handler, &state),
                });
            }
        });
        server
    }

    /// Applies to the next request whose path ends with `path`.
    pub fn next(&self, path: &str, fault: Fault) -> &Self {
        self.state.lock().faults.push((path.into(), fault));
        self
    }

    pub fn requests(&self) -> Vec<Request> {
        self.state.lock().requests.clone()
    }

    /// The requests that are no GET.
    pub fn writes(&self) -> Vec<Request> {
        self.requests().into_iter().filter(|request| request.method != "GET").collect()
    }
}

fn serve(mut stream: impl Read + Write, handler: &Handler, state: &Mutex<State>) -> io::Result<()> {
    let Some(request) = Request::read(&mut stream) else { return Ok(()) };
    let fault = {
        let mut state = state.lock();
        state.requests.push(request.clone());
        let at = state.faults.iter().position(|(path, _)| request.path.ends_with(path));
        at.map_or(Fault::Pass, |at| state.faults.remove(at).1)
    };
    let response = match fault {
        Fault::Drop => return Ok(()),
        Fault::Stall => return stream.read(&mut [0]).map(drop),
        Fault::Cut(response) => return response.begin(&mut stream),
        Fault::Reply(response) => response,
        Fault::Pass => catch_unwind(AssertUnwindSafe(|| handler(&request))).unwrap_or_else(|_| {
            state.lock().violations.push(request.clone());
            Response::text(500, "")
        }),
    };
    response.begin(&mut stream)?;
    stream.write_all(b"0\r\n\r\n")?;
    stream.flush()
}

impl Drop for Server {
    fn drop(&mut self) {
        self.state.lock().is_closed = true;
        // Wakes the listener, so that it ends.
        let _ = TcpStream::connect(("127.0.0.1", self.port));
        let state = self.state.lock();
        if !std::thread::panicking() {
            assert!(
                state.violations.is_empty(),
                "the service would refuse {:#?}",
                state.violations
            );
            assert!(state.faults.is_empty(), "no request met a fault");
        }
    }
}
