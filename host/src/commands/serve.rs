//! `leine serve`.

use std::net::SocketAddr;

use anyhow::ensure;
use tokio_util::sync::CancellationToken;

use super::Context;
use crate::guard::Guard;
use crate::mcp::http::{PublicUrl, Site, parse_address};
use crate::mcp::{self, Server};

#[derive(clap::Args)]
pub struct Serve {
    /// Serve with the rights of `[agents.NAME]`
    #[arg(long, value_name = "NAME", conflicts_with = "http")]
    agent: Option<String>,
    /// Serve HTTP to agents with a token; a port alone is on loopback [default: 7420]
    #[arg(long, value_name = "ADDRESS", value_parser = parse_address)]
    #[arg(num_args = 0..=1, default_missing_value = "7420")]
    http: Option<SocketAddr>,
    /// The url of the TLS proxy in front, like https://leine.example.com
    #[arg(long, value_name = "URL", requires = "http")]
    public_url: Vec<PublicUrl>,
}

impl Serve {
    pub async fn run(self, context: &Context) -> anyhow::Result<()> {
        let file = context.file.clone();
        let Some(address) = self.http else {
            load_plugins(&*file.current()?, self.agent.as_deref())?;
            return mcp::stdio::serve(Server::new(file, self.agent, CancellationToken::new()))
                .await;
        };
        ensure!(
            address.ip().is_loopback() || !self.public_url.is_empty(),
            "`{address}` is open to the network, and Leine speaks plain HTTP; \
             put a TLS proxy in front and name it with `--public-url`"
        );
        let guard = file.current()?;
        ensure!(
            !guard.config.agents.is_empty(),
            "over HTTP every caller is an agent; add an `[agents.NAME]` to guard.toml"
        );
        guard.config.agents.keys().try_for_each(|agent| load_plugins(&guard, Some(agent)))?;
        drop(guard);
        mcp::http::serve(file, Site { address, public: self.public_url }).await
    }
}

fn load_plugins(guard: &Guard, agent: Option<&str>) -> anyhow::Result<()> {
    for link in guard.links_for(agent)?.iter() {
        if let Err(error) = &link.plugin {
            tracing::warn!("connection `{}` is closed: {error}", link.connection.name);
        }
    }
    Ok(())
}
