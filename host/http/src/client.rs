//! What the host can do with one HTTP connection.

use std::time::Duration;

use leine_policy::config::Connection;
use leine_policy::http::{
    Draft, Finding, FollowUp, Level, Probing, Received, Request, Scrubber, Tokens,
};
use leine_policy::proposal::Outcome;
use leine_policy::{Error, Result};
use serde_json::{Map, Value};

use crate::Reply;
use crate::transport::{Deadline, Incoming, NoReply, Transport};

const MOST_RETRIES: usize = 2;

/// One connection with its secret. Keep it between calls: it pools its sockets.
pub struct Client {
    transport: Transport,
    scrubber: Scrubber,
}

impl Client {
    /// Touches neither the network nor any file.
    pub fn new(connection: &Connection, secret: Option<&str>) -> Result<Self> {
        let scrubber = Scrubber::new(connection, secret)?;
        Ok(Self { transport: Transport::new(connection, secret), scrubber })
    }

    /// `sent` has the stand-ins that proposals on this connection have resolved. Their values
    /// come back as tokens.
    pub async fn fetch(&self, request: &Request, sent: &Tokens) -> Result<Reply> {
        let scrubber = self.scrubber.with_stand_ins(sent)?;
        let incoming = self.read(request, self.transport.deadline()).await?;
        // An error that quotes a parameter would turn a guess into its token.
        Reply::new(request, incoming, &scrubber, !sent.is_empty()).await
    }

    /// Waits out a rate limit as long as that leaves time for the reply.
    async fn read(&self, request: &Request, deadline: Deadline) -> Result<Incoming> {
        let exchange = || self.transport.exchange(request, false, deadline, &self.scrubber);
        let mut incoming = exchange().await?;
        for _ in 0..MOST_RETRIES {
            let head = incoming.head();
            let wait = head.headers.get("retry-after").and_then(|seconds| seconds.parse().ok());
            match wait.map(Duration::from_secs) {
                Some(wait) if head.status == 429 && wait < deadline.left() / 3 => {
                    tokio::time::sleep(wait).await;
                    incoming = exchange().await?;
                }
                _ => break,
            }
        }
        Ok(incoming)
    }

    async fn look_up(&self, request: &Request, deadline: Deadline) -> Result<Received> {
        let incoming = self.read(request, deadline).await?;
        let head = incoming.head();
        Ok(with_body(head, &incoming.body().await?))
    }

    /// Completes a draft with what the service defines, if its route asks for that.
    pub async fn prepare(&self, draft: &Draft) -> Result<Draft> {
        let Some(request) = draft.definitions_request()? else { return Ok(draft.clone()) };
        draft.define(&self.look_up(&request, self.transport.deadline()).await?, &self.scrubber)
    }

    /// Sends an approved draft, once. [`Self::prepare`] has to have confirmed it just before.
    pub async fn send(&self, draft: &Draft) -> Outcome {
        match self.attempt(draft).await {
            Ok(outcome) => outcome,
            Err(NoReply::NotSent(error)) => {
                Outcome::Failed(format!("nothing was sent: {}", reason(error)))
            }
            Err(NoReply::Lost(error)) => Outcome::Unknown(format!(
                "the request may have taken effect, and is not sent again: {}",
                reason(error)
            )),
        }
    }

    async fn attempt(&self, draft: &Draft) -> Result<Outcome, NoReply> {
        let ready = async {
            let mut unique = [0; 16];
            getrandom::fill(&mut unique).map_err(Error::failed)?;
            Ok((
                draft.request(&hex::encode(unique))?,
                self.scrubber.with_stand_ins(draft.tokens())?,
            ))
        };
        let (request, scrubber) = ready.await.map_err(NoReply::NotSent)?;
        let deadline = self.transport.deadline();
        let incoming = self.transport.exchange(&request, true, deadline, &scrubber).await?;
        let head = incoming.head();
        // The status may settle the outcome even if the body never arrives.
        let body = incoming.body().await.unwrap_or_default();
        Ok(draft.outcome(&with_body(head, &body), &scrubber))
    }

    /// What became of a committed proposal. `sent` is as for [`Self::fetch`].
    pub async fn follow_up(&self, steps: &[FollowUp], sent: &Tokens) -> Result<Map<String, Value>> {
        let scrubber = self.scrubber.with_stand_ins(sent)?;
        let deadline = self.transport.deadline();
        let mut told = Map::new();
        for step in steps {
            told.extend(step.told(&self.look_up(step.request(), deadline).await?, &scrubber));
        }
        Ok(told)
    }

    /// Stops at the first error, as the later probes would only repeat it.
    pub async fn probe(&self, probes: &[Probing]) -> Vec<Finding> {
        let mut findings = Vec::new();
        for probe in probes {
            match self.look_up(probe.request(), self.transport.deadline()).await {
                Ok(reply) => findings.extend(probe.findings(&reply, &self.scrubber)),
                Err(error) => {
                    findings.push(Finding { level: Level::Error, message: reason(error) })
                }
            }
            if findings.iter().any(|finding| finding.level == Level::Error) {
                break;
            }
        }
        findings
    }
}

fn with_body(head: Received, body: &[u8]) -> Received {
    Received { json: serde_json::from_slice(body).unwrap_or_default(), ..head }
}

fn reason(error: Error) -> String {
    match error {
        Error::Refused(refusal) => refusal.message,
        Error::Failed(cause) => cause,
    }
}
