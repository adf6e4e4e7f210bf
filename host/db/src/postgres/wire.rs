//! PostgreSQL's protocol: many statements in one round trip, values as text, rows as they arrive.

use std::borrow::Cow;
use std::collections::HashMap;

use bytes::{Buf, BufMut, BytesMut};
use leine_policy::config::DatabaseUrl;
use leine_policy::{Error, Result};
use postgres_protocol::IsNull;
use postgres_protocol::message::frontend;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::errors::ServerError;
use super::startup::{self, Stream};
use crate::pool::stop_in_background;
use crate::rows::{Cell, CellKind, Sink};

/// A longer row is read cell by cell, so that memory does not follow its size.
const WHOLE_MESSAGE: usize = 1 << 20;
/// After this much of rows that nobody wants, a new connection is cheaper than reading on.
const UNWANTED_BYTES: usize = 4 << 20;
const MOST_PREPARED: usize = 100;
/// Of a plan or another result that the host asks for and then holds whole.
const LONGEST_OWN_RESULT: usize = 24 << 20;

pub struct Wire {
    /// None once it is broken.
    stream: Option<Stream>,
    url: DatabaseUrl,
    incoming: BytesMut,
    pub outgoing: BytesMut,
    /// The backend's process id and the key that cancels its statements.
    pub key: (i32, i32),
    /// Named statements by their text. None behind a pooler, where names would collide.
    pub prepared: Option<HashMap<String, String>>,
    /// While it is set, it collects the body of each notice.
    pub notices: Option<Vec<BytesMut>>,
    /// Statements prepared in the current round trip, which count only if it succeeds.
    preparing: Vec<(String, String)>,
    names_used: u64,
    /// Round trips whose end has not been read, and how many of them nobody waits for.
    open: usize,
    ignored: usize,
}

/// What a statement returned.
pub type Texts = Vec<Vec<Option<String>>>;

pub enum Failure {
    Server(ServerError),
    Other(Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

impl Wire {
    pub fn new(stream: Stream, url: &DatabaseUrl) -> Self {
        Self {
            stream: Some(stream),
            url: url.clone(),
            incoming: BytesMut::new(),
            outgoing: BytesMut::new(),
            key: (0, 0),
            prepared: None,
            notices: None,
            preparing: Vec::new(),
            names_used: 0,
            open: 0,
            ignored: 0,
        }
    }

    pub fn is_usable(&self) -> bool {
        self.stream.is_some() && self.open == self.ignored
    }

    /// Queues a statement and binds it to `portal`. Parameters and results are text.
    pub fn bind(&mut self, portal: &str, sql: &str, parameters: &[&str], recurs: bool) {
        let known = self
            .prepared
            .as_ref()
            .filter(|_| recurs)
            .and_then(|prepared| prepared.get(sql))
            .cloned();
        // Encoding fails only for a NUL in the text, which the server then refuses as a broken message.
        let name = known.unwrap_or_else(|| {
            let mut name = String::new();
            if recurs && self.prepared.is_some() {
                self.names_used += 1;
                name = format!("leine_{}", self.names_used);
                self.preparing.push((sql.to_owned(), name.clone()));
            }
            let _ = frontend::parse(&name, sql, [], &mut self.outgoing);
            name
        });
        let write = |value: &&str, buffer: &mut BytesMut| {
            buffer.put_slice(value.as_bytes());
            Ok(IsNull::No)
        };
        let _ = frontend::bind(portal, &name, [], parameters, write, [], &mut self.outgoing);
    }

    /// Queues a statement that has no other use than being run.
    pub fn run(&mut self, sql: &str, parameters: &[&str]) {
        self.bind("", sql, parameters, false);
        let _ = frontend::execute("", 0, &mut self.outgoing);
    }

    /// Like [`Wire::run`], for a text that comes back often enough to be worth preparing.
    pub fn rerun(&mut self, sql: &str, parameters: &[&str]) {
        self.bind("", sql, parameters, true);
        let _ = frontend::execute("", 0, &mut self.outgoing);
    }

    /// Queues only the reading of a statement, which locks its tables and runs nothing.
    pub fn parse(&mut self, sql: &str) {
        let _ = frontend::parse("", sql, [], &mut self.outgoing);
    }

    /// Queues the run of a bound portal, and frees its name.
    pub fn finish(&mut self, portal: &str) {
        let _ = frontend::execute(portal, 0, &mut self.outgoing);
        let _ = frontend::close(b'P', portal, &mut self.outgoing);
    }

    /// Queues a direct call of a function. Nobody waits for it, or for what was queued before.
    pub fn call(&mut self, function: u32, arguments: &[&str]) {
        self.sync();
        let length: usize = arguments.iter().map(|argument| 4 + argument.len()).sum();
        self.outgoing.put_u8(b'F');
        self.outgoing.put_u32(14 + length as u32);
        self.outgoing.put_u32(function);
        // No formats, so all arguments are text. The result is text too.
        self.outgoing.put_u16(0);
        self.outgoing.put_u16(arguments.len() as u16);
        for argument in arguments {
            self.outgoing.put_u32(argument.len() as u32);
            self.outgoing.put_slice(argument.as_bytes());
        }
        self.outgoing.put_u16(0);
        self.open += 1;
        self.ignored = self.open;
    }

    /// Queues the fetch of a bound portal, whose rows will go to the sink.
    pub fn fetch(&mut self, portal: &str, rows: u64) {
        let _ = frontend::describe(b'P', portal, &mut self.outgoing);
        let _ = frontend::execute(portal, i32::try_from(rows).unwrap_or(0), &mut self.outgoing);
    }

    fn sync(&mut self) {
        frontend::sync(&mut self.outgoing);
        self.open += 1;
    }

    /// Sends what is queued and returns the rows of each statement.
    ///
    /// With `then_roll_back`, the rollback travels along, and nobody waits for it.
    pub async fn exchange(
        &mut self,
        mut sink: Option<&mut Sink>,
        then_roll_back: bool,
    ) -> Result<Vec<Texts>, Failure> {
        self.sync();
        if then_roll_back {
            self.rerun("ROLLBACK", &[]);
            self.sync();
        }
        self.flush().await?;
        while self.ignored > 0 {
            if self.message(0).await?.0 == b'Z' {
                (self.open, self.ignored) = (self.open - 1, self.ignored - 1);
            }
        }
        let cell_bytes = sink.as_ref().map_or(usize::MAX, |sink| sink.cell_bytes());
        let (mut results, mut rows, mut failure) = (Vec::new(), Texts::new(), None);
        let mut fetching: Option<Fetch> = None;
        loop {
            let (tag, body) = self
                .message(if fetching.is_some() { cell_bytes } else { LONGEST_OWN_RESULT })
                .await?;
            match (tag, &mut fetching, &mut sink) {
                (b'T', _, Some(sink)) => fetching = Some(Fetch::start(&body, sink)?),
                (b'D' | SHORTENED_ROW, Some(fetch), Some(sink)) => {
                    fetch.row(tag, &body, sink)?;
                    // Rows that the server has already sent along must not queue up as single reads.
                    while let Some(length) = self.whole_row().filter(|_| fetch.unwanted == 0) {
                        fetch.row(b'D', &self.incoming[5..length], sink)?;
                        self.incoming.advance(length);
                    }
                    if fetch.unwanted > UNWANTED_BYTES {
                        self.abandon();
                        return Ok(results);
                    }
                }

                (b'N', ..) => {
                    self.notices.iter_mut().for_each(|notices| notices.push(body.clone()))
                }
                (b'D', ..) => rows.push(
                    values(&body, false).map(|value| Some(text(value?.0).into_owned())).collect(),
                ),
                (b'C' | b's' | b'I', ..) => {
                    results.push(std::mem::take(&mut rows));
                    fetching = None;
                }
                (b'E', ..) => {
                    let error = ServerError::parse(&body);
                    if error.is_fatal() {
                        self.stream = None;
                        return Err(Failure::Server(error));
                    }
                    // What fails beyond the last row that was wanted is not part of the answer.
                    failure = Some(error)
                        .filter(|_| fetching.as_ref().is_none_or(|fetch| fetch.unwanted == 0));
                }
                (b'Z', ..) => break,
                _ => {}
            }
        }
        self.open -= 1;
        self.ignored = self.open;
        let preparing = std::mem::take(&mut self.preparing);
        if let Some(error) = failure {
            preparing
                .iter()
                .for_each(|(_, name)| drop(frontend::close(b'S', name, &mut self.outgoing)));
            return Err(Failure::Server(error));
        }
        if let Some(prepared) = &mut self.prepared {
            prepared.extend(preparing);
            if prepared.len() > MOST_PREPARED {
                prepared
                    .drain()
                    .for_each(|(_, name)| drop(frontend::close(b'S', &name, &mut self.outgoing)));
            }
        }
        Ok(results)
    }

    pub async fn flush(&mut self) -> Result<()> {
        let Some(stream) = &mut self.stream else { return Err(self.lost("it was closed")) };
        let written = async {
            stream.write_all_buf(&mut self.outgoing).await?;
            stream.flush().await
        };
        written.await.map_err(|error| self.lost(error))
    }

    fn lost(&mut self, cause: impl std::fmt::Display) -> Error {
        self.stream = None;
        Error::failed(format!("the connection to {} was lost: {cause}", self.url.target()))
    }

    async fn fill(&mut self, bytes: usize) -> Result<()> {
        while self.incoming.len() < bytes {
            if self.incoming.capacity() - self.incoming.len() < 4096 {
                self.incoming.reserve(32 << 10);
            }
            let Some(stream) = &mut self.stream else { return Err(self.lost("it was closed")) };
            match stream.read_buf(&mut self.incoming).await {
                Ok(0) => return Err(self.lost("the server closed it")),
                Ok(_) => {}
                Err(error) => return Err(self.lost(error)),
            }
        }
        Ok(())
    }

    /// The length of the row at the start of the buffer, if all of it is there.
    fn whole_row(&self) -> Option<usize> {
        let mut rest = self.incoming.strip_prefix(b"D")?;
        Some(rest.try_get_u32().ok()? as usize + 1)
            .filter(|length| (5..=self.incoming.len()).contains(length))
    }

    /// The next message. Of a huge row it keeps only `cell_bytes` of each cell.
    pub async fn message(&mut self, cell_bytes: usize) -> Result<(u8, BytesMut)> {
        self.fill(5).await?;
        let (tag, length) =
            (self.incoming.get_u8(), (self.incoming.get_u32() as usize).saturating_sub(4));
        let is_wanted = tag == b'D' || (tag == b'N' && self.notices.is_some());
        if length <= WHOLE_MESSAGE || (is_wanted && length <= cell_bytes) {
            self.fill(length).await?;
            return Ok((tag, self.incoming.split_to(length)));
        }
        if is_wanted && cell_bytes == LONGEST_OWN_RESULT {
            self.abandon();
            return Err(too_long());
        }
        let mut kept = BytesMut::new();
        if tag != b'D' {
            return self.keep_start(length, WHOLE_MESSAGE, &mut kept).await.map(|()| (tag, kept));
        }
        self.fill(2).await?;
        let count = self.incoming.get_u16();
        kept.put_u16(count);
        for _ in 0..count {
            self.fill(4).await?;
            let length = self.incoming.get_i32();
            kept.put_i32(length);
            if let Ok(length) = usize::try_from(length) {
                kept.put_u32(length.min(cell_bytes) as u32);
                self.keep_start(length, cell_bytes, &mut kept).await?;
            }
        }
        Ok((SHORTENED_ROW, kept))
    }

    async fn keep_start(
        &mut self,
        mut length: usize,
        mut keep: usize,
        kept: &mut BytesMut,
    ) -> Result<()> {
        while length > 0 {
            self.fill(1).await?;
            let piece = length.min(self.incoming.len());
            kept.put_slice(&self.incoming[..piece.min(keep)]);
            self.incoming.advance(piece);
            (length, keep) = (length - piece, keep.saturating_sub(piece));
        }
        Ok(())
    }

    /// Closes the connection, and has the server stop the statement if one is running.
    fn abandon(&mut self) {
        let Some(stream) = self.stream.take().filter(|_| self.open > self.ignored) else { return };
        let (url, key) = (self.url.clone(), self.key);
        stop_in_background(async move {
            let _ = startup::cancel(&url, key).await;
            // A pooler honours the request only while this connection is still open.
            drop(stream);
        });
    }
}

impl Drop for Wire {
    fn drop(&mut self) {
        self.abandon();
    }
}

fn too_long() -> Error {
    let message = format!("the statement's plan has more than {LONGEST_OWN_RESULT} bytes");
    leine_policy::Rule::SizeLimit.refuse(message, "write it more simply, or split it up")
}

/// Not a tag of the protocol: a row in which each cell has both its real and its kept length.
const SHORTENED_ROW: u8 = 0;

struct Fetch {
    kinds: Vec<CellKind>,
    /// The bytes that came after the sink had enough.
    unwanted: usize,
}

impl Fetch {
    fn start(description: &[u8], sink: &mut Sink) -> Result<Self> {
        let mut rest = description.get(2..).unwrap_or_default();
        let (mut names, mut kinds) = (Vec::new(), Vec::new());
        while let Some(end) = rest.iter().position(|b| *b == 0).filter(|end| rest.len() >= end + 19)
        {
            names.push(text(&rest[..end]));

            kinds.push(match (&rest[end + 7..]).get_u32() {
                16 => CellKind::Boolean,
                17 => CellKind::Binary,
                20 | 21 | 23 => CellKind::Integer,
                700 | 701 => CellKind::Float,
                _ => CellKind::Text,
            });
            rest = &rest[end + 19..];
        }
        sink.columns(names.iter().map(|name| &**name))?;
        Ok(Self { kinds, unwanted: 0 })
    }

    fn row(&mut self, tag: u8, body: &[u8], sink: &mut Sink) -> Result<()> {
        if self.unwanted == 0 {
            let mut cells = Vec::with_capacity(self.kinds.len());
            cells.extend(values(body, tag == SHORTENED_ROW).zip(&self.kinds).map(
                |(value, kind)| {
                    // The server sends valid UTF-8, of which only a shortened cell can lose its last character.
                    let valid = |bytes| {
                        std::str::from_utf8(bytes).unwrap_or_else(|_| {
                            <[u8]>::utf8_chunks(bytes).next().map_or("", |chunk| chunk.valid())
                        })
                    };
                    value.map_or(Cell::NULL, |(bytes, length)| Cell {
                        kind: *kind,
                        text: valid(bytes),
                        length,
                    })
                },
            ));
            if sink.row(&cells)? {
                return Ok(());
            }
        }
        self.unwanted += if tag == SHORTENED_ROW { WHOLE_MESSAGE } else { body.len() + 1 };
        Ok(())
    }
}

/// Each value of a row, with its full length.
fn values(row: &[u8], is_shortened: bool) -> impl Iterator<Item = Option<(&[u8], usize)>> {
    let mut rest = row.get(2..).unwrap_or_default();
    std::iter::from_fn(move || {
        let Ok(length) = usize::try_from(rest.try_get_i32().ok()?) else { return Some(None) };
        let kept = if is_shortened { rest.try_get_u32().ok()? as usize } else { length };
        Some(Some((rest.split_off(..kept)?, length)))
    })
}

fn text(bytes: &[u8]) -> Cow<'_, str> {
    String::from_utf8_lossy(bytes)
}
