//! Keeps other sites, other local pages and rebound names away from the page.

use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

const CONTENT_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
    img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

const HEADERS: [(&str, &str); 6] = [
    ("content-security-policy", CONTENT_POLICY),
    ("cache-control", "no-store"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
];

pub async fn enforce(State(port): State<u16>, request: Request, next: Next) -> Response {
    let mut response = match check(request.method(), request.headers(), port) {
        // In a task of its own, so that closing the tab cannot cut a commit short.
        Ok(()) => tokio::spawn(next.run(request))
            .await
            .unwrap_or_else(|_| StatusCode::INTERNAL_SERVER_ERROR.into_response()),
        Err(why) => (StatusCode::FORBIDDEN, why).into_response(),
    };
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

fn check(method: &Method, headers: &HeaderMap, port: u16) -> Result<(), &'static str> {
    let text = |name| headers.get(name).and_then(|value| value.to_str().ok());
    let host = text(header::HOST).unwrap_or_default();
    let (name, given_port) = host.split_once(':').unwrap_or((host, "80"));
    if !matches!(name, "127.0.0.1" | "localhost") || given_port != port.to_string() {
        return Err("this is not the page's address; open the one that `leine review` printed");
    }
    let is_own =
        text(header::ORIGIN).and_then(|origin| origin.strip_prefix("http://")) == Some(host);
    let is_visit = method == Method::GET && !headers.contains_key(header::ORIGIN);
    if is_own || is_visit { Ok(()) } else { Err("only the review page itself may send this") }
}
