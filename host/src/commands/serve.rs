//! `leine serve`.

use tokio_util::sync::CancellationToken;

use super::Context;
use crate::mcp::{self, Server};

#[derive(clap::Args)]
pub struct Serve {
    /// Serve with the rights of `[agents.NAME]`
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
}

impl Serve {
    pub async fn run(self, context: &Context) -> anyhow::Result<()> {
        for link in context.file.current()?.links_for(self.agent.as_deref())?.iter() {
            if let Err(error) = &link.plugin {
                tracing::warn!("connection `{}` is closed: {error}", link.connection.name);
            }
        }
        mcp::stdio::serve(Server {
            file: context.file.clone(),
            agent: self.agent,
            closing: CancellationToken::new(),
        })
        .await
    }
}
