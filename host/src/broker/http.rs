//! The HTTP doors.

use async_trait::async_trait;
use leine_policy::Result;
use leine_policy::http::{permit_proposal, permit_read};
use leine_policy::proposal::Intent;
use leine_policy::stand_in::find_tokens;
use leine_sandbox::Reply;

use super::doors::CallDoors;
use crate::desk::{Effect, request};

pub async fn fetch(doors: &CallDoors, route: &str, parameters: &str) -> Result<Box<dyn Reply>> {
    let entry = &doors.entry;
    let access = entry.access()?;
    let request = permit_read(&access, entry.link.service()?, route, parameters)?;
    let sent = request::sent_tokens(entry).await?;
    let fetch = async { entry.link.http(&access).await?.fetch(&request, &sent).await };
    let reply = entry.audited(&request.line(), fetch).await?;
    if reply.status() == 401 {
        entry.link.forget_secrets();
    }
    let mut used = doors.used.lock();
    if let Some(capability) = request.capability().filter(|it| !used.iter().any(|name| name == it))
    {
        used.push(capability.to_owned());
    }
    Ok(Box::new(Scrubbed(reply)))
}

pub async fn propose(
    doors: &CallDoors,
    route: &str,
    parameters: &str,
    intent: Intent,
) -> Result<String> {
    let entry = &doors.entry;
    let tokens = entry.resolve(find_tokens(parameters)).await?;
    let draft =
        permit_proposal(&entry.access()?, entry.link.service()?, route, parameters, &tokens)?;
    doors.propose(Effect::Request(Box::new(draft.effect().clone())), intent).await
}

struct Scrubbed(leine_http::Reply);

#[async_trait]
impl Reply for Scrubbed {
    fn status(&self) -> u16 {
        self.0.status()
    }

    fn header(&self, name: &str) -> Option<String> {
        self.0.header(name).map(str::to_owned)
    }

    async fn next(&mut self) -> Result<Option<String>> {
        self.0.next().await
    }
}
