//! The kinds of effect, and the two things that each can do: be tried out, and be carried out.

use leine_db::{Rehearsal, Uncommitted};
use leine_policy::http::{self, Draft};
use leine_policy::proposal::{Outcome, Preview};
use leine_policy::{Error, Result};
use serde::{Deserialize, Serialize};

use super::{export, read, request};
use crate::entry::Entry;

/// As the ledger stores it. Tokens stay tokens here.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Effect {
    Change { sql: String },
    Export { sql: String },
    Read { sql: String },
    Request(Box<http::Effect>),
}

/// What an effect would do now.
#[derive(Default)]
pub struct Tried {
    /// With real values only for a reviewer.
    pub preview: Preview,
    /// All that must be the same at the commit; none if only a reviewer may try the effect.
    pub evidence: Option<String>,
    /// The real one.
    pub recipient: Option<String>,
    pub used: Vec<String>,
    /// What to store in place of the effect, if trying it filled in defaults.
    pub completed: Option<Effect>,
}

/// An effect one step short of taking place. Dropping it leaves no trace.
pub enum Staged {
    Change(Box<Uncommitted>),
    Export(export::Written),
    /// With the protected columns that it matches.
    Read(Vec<String>),
    Request(Box<Draft>),
}

impl Effect {
    /// Checks what needs no backend. The result is equal for two spellings of one effect.
    pub async fn payload(&self, entry: &Entry) -> Result<String> {
        entry.access()?.require_approver()?;
        Ok(match self {
            Self::Change { sql } => {
                let script = entry.parse(sql).await?.script;
                script.require_writes()?;
                format!("change {}", script.canonical())
            }
            Self::Export { sql } => {
                let script = entry.parse(sql).await?.script;
                script.require_read()?;
                format!("export {}", script.canonical())
            }
            Self::Read { sql } => {
                let script = entry.parse(sql).await?.script;
                script.require_read()?;
                format!("read {}", script.canonical())
            }
            Self::Request(effect) => {
                format!("request {}", request::draft(entry, effect).await?.payload())
            }
        })
    }

    /// Decides again under the rights of now, and changes nothing. `page` is one of a change's rows.
    pub async fn try_out(
        &self,
        entry: &Entry,
        for_reviewer: bool,
        page: Option<usize>,
    ) -> Result<Tried> {
        match self {
            Self::Change { sql } => {
                let parsed = entry.parse(sql).await?;
                let tried = entry
                    .link
                    .writer(&parsed.access)
                    .await?
                    .rehearse(parsed.job(), for_reviewer, page)
                    .await?;
                let Rehearsal { preview, evidence, used, .. } = tried;
                Ok(Tried { preview, evidence, used, ..Tried::default() })
            }
            Self::Export { sql } => export::try_out(entry, sql).await,
            Self::Read { sql } => Ok(read::try_out(sql, read::weigh(entry, sql, true).await?)),
            Self::Request(effect) => request::try_out(entry, effect, for_reviewer).await,
        }
    }

    /// Returns the evidence too, to be compared with what the person saw.
    pub async fn stage(&self, entry: &Entry, id: &str) -> Result<(Staged, String)> {
        match self {
            Self::Change { sql } => {
                let parsed = entry.parse(sql).await?;
                let mut open = entry.link.writer(&parsed.access).await?.stage(parsed.job()).await?;
                let evidence = open.rehearsal.evidence.take().unwrap_or_default();
                Ok((Staged::Change(Box::new(open)), evidence))
            }
            Self::Export { sql } => export::stage(entry, sql, id).await,
            Self::Read { sql } => {
                let weight = read::weigh(entry, sql, true).await?;
                Ok((
                    Staged::Read(weight.matched.clone()),
                    read::try_out(sql, weight).evidence.unwrap_or_default(),
                ))
            }
            Self::Request(effect) => request::stage(entry, effect).await,
        }
    }

    /// A dry run does work there even when it fails, so each attempt counts.
    pub fn runs_on_a_database(&self) -> bool {
        !matches!(self, Self::Request(_))
    }

    pub fn sql_mut(&mut self) -> Option<&mut String> {
        match self {
            Self::Change { sql } | Self::Export { sql } | Self::Read { sql } => Some(sql),
            Self::Request(_) => None,
        }
    }

    pub fn read(stored: &serde_json::Value) -> Result<Self> {
        Self::deserialize(stored)
            .map_err(|_| Error::failed("this Leine cannot read the proposal; a later one may"))
    }
}

impl Staged {
    /// What the backend can be asked about the commit after a crash.
    pub fn marker(&self) -> Option<String> {
        if let Self::Change(open) = self { open.marker.clone() } else { None }
    }

    pub async fn commit(self, entry: &Entry) -> Outcome {
        match self {
            Self::Change(open) => open.commit().await,
            Self::Export(written) => written.publish(),
            Self::Read(matched) => read::let_through(&matched),
            Self::Request(draft) => request::send(entry, &draft).await,
        }
    }
}
