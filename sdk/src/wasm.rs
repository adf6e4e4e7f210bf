//! The real host, through the bindings generated from the WIT.

use serde_json::Value;

use crate::{Answer, Error, Intent, Level, Plugin, Refusal, Result};
use bindings::leine::plugin::{http_propose, http_read, limits, log, sql_propose, sql_read, types};
pub(crate) use {http_read::Response, types::Held};

#[allow(unsafe_code, reason = "generated calls across the component boundary")]
pub mod bindings {
    wit_bindgen::generate!({ path: "../wit", world: "plugin", pub_export_macro: true });
}

impl<P: Plugin> bindings::Guest for P {
    fn manifest() -> String {
        <P as Plugin>::manifest().to_string()
    }

    fn call(tool: String, arguments: String) -> Result<types::Answer, types::Error> {
        std::panic::set_hook(Box::new(|panic| {
            // The message may quote data; the place does not.
            if let Some(place) = panic.location() {
                log(Level::Warn, &format!("panicked at {place}"));
            }
        }));
        match <P as Plugin>::call(&tool, &arguments) {
            Ok(Answer::Text(text)) => Ok(types::Answer::Text(text)),
            Ok(Answer::Held(held)) => Ok(types::Answer::Held(held.0)),
            Err(Error::Failed(cause)) => Err(types::Error::Failed(cause)),
            Err(Error::Refused(Refusal { rule, message, help })) => {
                Err(types::Error::Refused(types::Refusal { rule, message, help }))
            }
        }
    }
}

fn from_host(error: types::Error) -> Error {
    match error {
        types::Error::Failed(cause) => Error::Failed(cause),
        types::Error::Refused(types::Refusal { rule, message, help }) => {
            Error::Refused(Refusal { rule, message, help })
        }
    }
}

fn to_host(Intent { reason, dedupe_key, after }: Intent) -> types::Intent {
    types::Intent { reason, dedupe_key, after }
}

pub(crate) fn sql_tables(search: Option<&str>) -> Result<Held> {
    sql_read::tables(search).map_err(from_host)
}

pub(crate) fn sql_describe(table: &str) -> Result<Held> {
    sql_read::describe(table).map_err(from_host)
}

pub(crate) fn sql_query(sql: &str) -> Result<Held> {
    sql_read::query(sql).map_err(from_host)
}

pub(crate) fn sql_explain(sql: &str) -> Result<Held> {
    sql_read::explain(sql).map_err(from_host)
}

pub(crate) fn sql_propose(sql: &str, intent: Intent) -> Result<Held> {
    sql_propose::propose(sql, &to_host(intent)).map_err(from_host)
}

pub(crate) fn sql_propose_export(sql: &str, intent: Intent) -> Result<Held> {
    sql_propose::propose_export(sql, &to_host(intent)).map_err(from_host)
}

pub(crate) fn http_fetch(route: &str, parameters: Value) -> Result<Response> {
    http_read::fetch(route, &parameters.to_string()).map_err(from_host)
}

pub(crate) fn http_next(response: &mut Response) -> Result<Option<String>> {
    response.next().map_err(from_host)
}

pub(crate) fn http_propose(route: &str, parameters: Value, intent: Intent) -> Result<Held> {
    http_propose::propose(route, &parameters.to_string(), &to_host(intent)).map_err(from_host)
}

pub(crate) fn answer_limit() -> usize {
    limits::answer_bytes() as usize
}

pub(crate) fn log(level: Level, message: &str) {
    let level = match level {
        Level::Debug => log::Level::Debug,
        Level::Info => log::Level::Info,
        Level::Warn => log::Level::Warn,
    };
    log::log(level, message);
}
