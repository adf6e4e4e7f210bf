//! The host's side of wit/leine.wit. It counts and converts; the [`Doors`] decide.

use std::sync::Arc;

use leine_policy::proposal::Intent;
use wasmtime::Result;
use wasmtime::component::Resource;

use crate::state::State;
use crate::{Doors, Reply, caps, quoted};
pub(crate) use leine::plugin::types;
use leine::plugin::{http_propose, http_read, limits, log, sql_propose, sql_read};

wasmtime::component::bindgen!({
    path: "../../wit",
    world: "plugin",
    imports: {
        "leine:plugin/sql-read": async | trappable,
        "leine:plugin/sql-propose": async | trappable,
        "leine:plugin/http-read.fetch": async | trappable,
        "leine:plugin/http-read.[method]response.next": async | trappable,
        "leine:plugin/http-propose": async | trappable,
        default: trappable,
    },
    exports: { default: async },
    with: {
        "leine:plugin/types.held": Held,
        "leine:plugin/http-read.response": Response,
    },
});

pub struct Held(pub(crate) String);
pub struct Response(Box<dyn Reply>);

/// The outer error ends the call; the inner one goes to the plugin.
type Handed<T> = Result<Result<Resource<T>, types::Error>>;

impl State {
    fn hand<T: Send + 'static>(&mut self, result: leine_policy::Result<T>) -> Handed<T> {
        Ok(match result {
            Ok(value) => Ok(self.resources.push(value)?),
            Err(error) => Err(self.raise(error)),
        })
    }

    fn proposing(
        &mut self,
        [first, second]: [&str; 2],
        intent: types::Intent,
    ) -> Result<(Arc<dyn Doors>, Intent)> {
        self.proposal()?;
        let types::Intent { reason, dedupe_key, after } = intent;
        let [key, earlier] = [&dedupe_key, &after].map(|text| text.as_deref().unwrap_or_default());
        let doors = self.request(&[first, second, &reason, key, earlier])?;
        Ok((doors, Intent { reason, dedupe_key, after }))
    }
}

impl types::Host for State {}

impl types::HostHeld for State {
    fn read(&mut self, held: Resource<Held>) -> Result<String> {
        self.host_call()?;
        Ok(self.resources.get(&held)?.0.clone())
    }

    fn drop(&mut self, held: Resource<Held>) -> Result<()> {
        self.resources.delete(held)?;
        Ok(())
    }
}

impl sql_read::Host for State {
    async fn tables(&mut self, search: Option<String>) -> Handed<Held> {
        let search = search.as_deref();
        let tables = self.request(search.as_slice())?.sql_tables(search).await;
        self.hand(tables.map(Held))
    }

    async fn describe(&mut self, table: String) -> Handed<Held> {
        let description = self.request(&[&table])?.sql_describe(&table).await;
        self.hand(description.map(Held))
    }

    async fn query(&mut self, sql: String) -> Handed<Held> {
        let rows = self.request(&[&sql])?.sql_query(&sql).await;
        self.hand(rows.map(Held))
    }

    async fn explain(&mut self, sql: String) -> Handed<Held> {
        let plan = self.request(&[&sql])?.sql_explain(&sql).await;
        self.hand(plan.map(Held))
    }
}

impl sql_propose::Host for State {
    async fn propose(&mut self, sql: String, intent: types::Intent) -> Handed<Held> {
        let (doors, intent) = self.proposing([&sql, ""], intent)?;
        self.hand(doors.sql_propose(&sql, intent).await.map(Held))
    }

    async fn propose_export(&mut self, sql: String, intent: types::Intent) -> Handed<Held> {
        let (doors, intent) = self.proposing([&sql, ""], intent)?;
        self.hand(doors.sql_propose_export(&sql, intent).await.map(Held))
    }
}

impl http_read::Host for State {
    async fn fetch(&mut self, route: String, parameters: String) -> Handed<Response> {
        let doors = self.request(&[&route, &parameters])?;
        self.hand(doors.http_fetch(&route, &parameters).await.map(Response))
    }
}

impl http_read::HostResponse for State {
    fn status(&mut self, response: Resource<Response>) -> Result<u16> {
        self.host_call()?;
        Ok(self.resources.get(&response)?.0.status())
    }

    fn header(&mut self, response: Resource<Response>, name: String) -> Result<Option<String>> {
        self.host_call()?;
        Ok(self.resources.get(&response)?.0.header(&name))
    }

    async fn next(
        &mut self,
        response: Resource<Response>,
    ) -> Result<Result<Option<String>, types::Error>> {
        let piece = self.resources.get_mut(&response)?.0.next().await;
        // The backend, not the plugin, chooses how many pieces a body has.
        if !matches!(piece, Ok(Some(_))) {
            self.host_call()?;
        }
        Ok(piece.map_err(|error| self.raise(error)))
    }

    fn drop(&mut self, response: Resource<Response>) -> Result<()> {
        self.resources.delete(response)?;
        Ok(())
    }
}

impl http_propose::Host for State {
    async fn propose(
        &mut self,
        route: String,
        parameters: String,
        intent: types::Intent,
    ) -> Handed<Held> {
        let (doors, intent) = self.proposing([&route, &parameters], intent)?;
        self.hand(doors.http_propose(&route, &parameters, intent).await.map(Held))
    }
}

impl limits::Host for State {
    fn answer_bytes(&mut self) -> Result<u32> {
        self.host_call()?;
        Ok(self.answer_bytes.try_into().unwrap_or(u32::MAX))
    }
}

impl log::Host for State {
    fn log(&mut self, level: log::Level, message: String) -> Result<()> {
        self.host_call()?;
        self.log_lines += 1;
        if self.log_lines <= caps::LOG_LINES {
            let (plugin, message) = (&self.plugin, quoted(&message));
            match level {
                log::Level::Debug => tracing::debug!("plugin `{plugin}` says: {message}"),
                log::Level::Info => tracing::info!("plugin `{plugin}` says: {message}"),
                log::Level::Warn => tracing::warn!("plugin `{plugin}` says: {message}"),
            }
        }
        Ok(())
    }
}
