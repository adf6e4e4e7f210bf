//! An agent's requests for timed access.

use jiff::Timestamp;
use leine_policy::rights::{Grant, covers};
use leine_policy::text::prefix;
use leine_policy::{Result, Rule};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::clock::{self, DAY, wait_until};
use crate::record::Record;
use crate::store::Transaction;
use crate::{Ledger, keys};

const DOCUMENT: &str = "requests";
const OPEN_PER_SCOPE: usize = 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AccessRequest {
    pub id: String,
    pub config: String,
    pub connection: String,
    pub scope: String,
    pub agent: Option<String>,
    pub name: String,
    pub reason: String,
    pub created: Timestamp,
}

impl AccessRequest {
    fn lapses(&self) -> i64 {
        self.created.as_microsecond() + DAY
    }
}

fn still_open(mut requests: Vec<AccessRequest>, now: i64) -> Vec<AccessRequest> {
    requests.retain(|request| request.lapses() > now);
    requests
}

impl Transaction<'_> {
    async fn requests(&mut self) -> Result<Vec<AccessRequest>> {
        Ok(still_open(self.document(DOCUMENT).await?, self.now))
    }

    pub(crate) async fn settle_requests(&mut self, grant: &Grant) -> Result<()> {
        let mut requests = self.requests().await?;
        requests.retain(|request| {
            request.scope != grant.scope
                || !covers(&grant.name, &request.name)
                || (grant.agent.is_some() && grant.agent != request.agent)
        });
        self.save(DOCUMENT, &requests).await
    }
}

impl Ledger {
    /// Files a request, or returns the open one for the same thing. It lapses after a day.
    pub async fn request_access(
        &self,
        config: &str,
        connection: &str,
        scope: &str,
        agent: Option<&str>,
        name: &str,
        reason: &str,
    ) -> Result<AccessRequest> {
        transaction!(self.store, PowerLoss, |tx| {
            let request = AccessRequest {
                id: keys::new_id()?,
                config: config.into(),
                connection: connection.into(),
                scope: scope.into(),
                agent: agent.map(Into::into),
                name: prefix(name, 256).into(),
                reason: prefix(reason, 2000).into(),
                created: tx.time(),
            };
            let mut requests = tx.requests().await?;
            let open: Vec<_> = requests.iter().filter(|open| open.scope == scope).collect();
            if let Some(same) = open.iter().find(|open| {
                open.agent == request.agent && open.name.eq_ignore_ascii_case(&request.name)
            }) {
                return Ok((*same).clone());
            }
            if open.len() >= OPEN_PER_SCOPE {
                let message = format!("connection `{connection}` has {} open requests", open.len());
                let otherwise = ", or once a person has decided on one";
                return Err(wait_until(open[0].lapses(), tx.now, message, otherwise));
            }
            requests.push(request.clone());
            tx.save(DOCUMENT, &requests).await?;
            let detail = json!({ "request": request.id, "name": request.name });
            tx.append(Record::event("request", detail).about(scope, agent)).await?;
            Ok(request)
        })
    }

    /// Oldest first.
    pub async fn open_requests(&self) -> Result<Vec<AccessRequest>> {
        Ok(still_open(self.store.document(DOCUMENT).await?, clock::now()))
    }

    pub async fn deny_request(&self, id: &str, by: Option<&str>) -> Result<AccessRequest> {
        transaction!(self.store, PowerLoss, |tx| {
            let mut requests = tx.requests().await?;
            let index = requests.iter().position(|request| request.id == id).ok_or_else(|| {
                Rule::Parameter.refuse(
                    format!("there is no open request `{}`", prefix(id, 64)),
                    "it may have been granted, denied or left for a day",
                )
            })?;
            let request = requests.remove(index);
            tx.save(DOCUMENT, &requests).await?;
            let record =
                Record::decision("deny", by, json!({ "request": id, "name": request.name }));
            tx.append(record.about(&request.scope, request.agent.as_deref())).await?;
            Ok(request)
        })
    }
}
