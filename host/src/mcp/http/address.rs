//! Where the server listens, and the names under which it may be asked.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::str::FromStr;

use axum::http::Uri;
use rmcp::transport::streamable_http_server::StreamableHttpServerConfig;

/// A port alone, or with `localhost`, is on loopback.
pub fn parse_address(text: &str) -> Result<SocketAddr, &'static str> {
    let port = text.strip_prefix("localhost:").unwrap_or(text).parse();
    port.map(|port| SocketAddr::from((Ipv4Addr::LOCALHOST, port)))
        .or_else(|_| text.parse())
        .map_err(|_| "write a port like `7420`, or an address like `10.0.0.5:7420`")
}

/// What clients are given when a proxy stands in front.
#[derive(Clone)]
pub struct PublicUrl {
    host: String,
    origin: String,
}

impl FromStr for PublicUrl {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const EXAMPLE: &str = "write it like `https://leine.example.com`";
        let url: Uri = text.parse().map_err(|_| EXAMPLE)?;
        let (scheme, host) = url.scheme_str().zip(url.host()).ok_or(EXAMPLE)?;
        let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
        let is_loopback = host == "localhost" || address.is_ok_and(|ip| ip.is_loopback());
        let usual_port = match scheme {
            "https" => 443,
            "http" if is_loopback => 80,
            _ => return Err("tokens must not cross a network in the clear; use an `https://` url"),
        };
        let port = url.port_u16().unwrap_or(usual_port);
        Ok(Self { host: host.into(), origin: format!("{scheme}://{host}:{port}") })
    }
}

pub struct Site {
    pub address: SocketAddr,
    pub public: Vec<PublicUrl>,
}

impl Site {
    /// Refuses any other `Host`, and any `Origin` but the server's own.
    pub(super) fn checks(&self) -> StreamableHttpServerConfig {
        let own = [format!("localhost:{}", self.address.port()), self.address.to_string()];
        let hosts = ["localhost", "127.0.0.1", "::1", &own[1]].map(str::to_owned);
        let origins = own.iter().map(|own| format!("http://{own}"));
        StreamableHttpServerConfig::default()
            .with_allowed_hosts(self.public.iter().map(|url| url.host.clone()).chain(hosts))
            .with_allowed_origins(self.public.iter().map(|url| url.origin.clone()).chain(origins))
    }
}
