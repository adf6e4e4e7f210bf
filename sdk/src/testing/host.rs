//! The doors of the fake host, in the shape of the real ones.

use std::cell::RefCell;

use serde_json::Value;

use super::{FakeHost, Reply, Request};
use crate::{Error, Intent, Level, Result};

thread_local! {
    pub(super) static CURRENT: RefCell<FakeHost> = RefCell::default();
}

pub(crate) struct Held(String);

impl Held {
    pub(crate) fn read(&self) -> String {
        self.0.clone()
    }
}

pub(crate) struct Response(Reply);

impl Response {
    pub(crate) fn status(&self) -> u16 {
        self.0.status
    }

    pub(crate) fn header(&self, name: &str) -> Option<String> {
        let found = self.0.headers.iter().find(|(header, _)| header.eq_ignore_ascii_case(name));
        found.map(|(_, value)| value.clone())
    }
}

fn reply(request: Request) -> Result<Reply> {
    CURRENT.with_borrow_mut(|host| {
        let none_left = || Err(Error::Failed(format!("the fake host has no reply to {request:?}")));
        let reply = host.replies.pop_front().unwrap_or_else(none_left);
        host.requests.push(request);
        reply
    })
}

fn held(request: Request) -> Result<Held> {
    reply(request).map(|reply| Held(reply.pieces.into_iter().collect()))
}

pub(crate) fn sql_tables(search: Option<&str>) -> Result<Held> {
    held(Request::Tables(search.map(Into::into)))
}

pub(crate) fn sql_describe(table: &str) -> Result<Held> {
    held(Request::Describe(table.into()))
}

pub(crate) fn sql_query(sql: &str) -> Result<Held> {
    held(Request::Query(sql.into()))
}

pub(crate) fn sql_explain(sql: &str) -> Result<Held> {
    held(Request::Explain(sql.into()))
}

pub(crate) fn sql_propose(sql: &str, intent: Intent) -> Result<Held> {
    held(Request::ProposeSql(sql.into(), intent))
}

pub(crate) fn sql_propose_export(sql: &str, intent: Intent) -> Result<Held> {
    held(Request::ProposeExport(sql.into(), intent))
}

pub(crate) fn http_fetch(route: &str, parameters: Value) -> Result<Response> {
    reply(Request::Fetch(route.into(), parameters)).map(Response)
}

pub(crate) fn http_next(response: &mut Response) -> Result<Option<String>> {
    Ok(response.0.pieces.pop_front())
}

pub(crate) fn http_propose(route: &str, parameters: Value, intent: Intent) -> Result<Held> {
    held(Request::Propose(route.into(), parameters, intent))
}

pub(crate) fn answer_limit() -> usize {
    CURRENT.with_borrow(|host| host.answer_limit)
}

pub(crate) fn log(level: Level, message: &str) {
    CURRENT.with_borrow_mut(|host| host.logs.push((level, message.into())));
}
