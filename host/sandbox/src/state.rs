//! What the host keeps for one call, and the caps that it counts against.

use std::collections::VecDeque;
use std::sync::Arc;

use leine_policy::text::prefix;
use leine_policy::{Error, Refusal, Rule};
use wasmtime::component::{ResourceTable, ResourceTableError};
use wasmtime::{Engine, ResourceLimiter, Store, Trap, UpdateDeadline};
use wasmtime_wasi::{I32Exit, WasiCtx, WasiCtxView, WasiView};

use crate::imports::types;
use crate::{Doors, caps, quoted};

/// How many of a call's latest refusals the plugin can pass on.
const REMEMBERED_REFUSALS: usize = 32;

pub(crate) struct State {
    pub(crate) plugin: Arc<str>,
    /// Absent while a plugin tells its manifest.
    doors: Option<Arc<dyn Doors>>,
    pub(crate) may_propose: bool,
    pub(crate) answer_bytes: usize,
    pub(crate) resources: ResourceTable,
    pub(crate) host_calls: u32,
    pub(crate) log_lines: u32,
    requests: u32,
    proposals: u32,
    raised: VecDeque<Refusal>,
    /// Made on first use: it seeds generators, and plugins built with the SDK never ask.
    wasi: Option<Box<WasiCtx>>,
}

impl State {
    pub(crate) fn new(
        plugin: Arc<str>,
        doors: Option<Arc<dyn Doors>>,
        answer_bytes: usize,
    ) -> Self {
        let mut resources = ResourceTable::new();
        resources.set_max_capacity(caps::RESOURCES);
        Self {
            plugin,
            doors,
            may_propose: false,
            answer_bytes,
            resources,
            host_calls: 0,
            log_lines: 0,
            requests: 0,
            proposals: 0,
            raised: VecDeque::new(),
            wasi: None,
        }
    }

    pub(crate) fn into_store(self, engine: &Engine) -> Store<Self> {
        let mut store = Store::new(engine, self);
        store.limiter(|state| state);
        store.set_epoch_deadline(1);
        // Unlike a plain yield, tokio's lets the runtime look at its sockets and timers first.
        store.epoch_deadline_callback(|_| {
            Ok(UpdateDeadline::YieldCustom(1, Box::pin(tokio::task::yield_now())))
        });
        store
    }

    /// Counts a host call. Like every error of a host function, its error ends the whole call.
    pub(crate) fn host_call(&mut self) -> Result<(), Error> {
        self.host_calls += 1;
        self.within(self.host_calls, caps::HOST_CALLS, "host calls")
    }

    /// Counts a host call that hands `texts` to a backend.
    pub(crate) fn request(&mut self, texts: &[&str]) -> Result<Arc<dyn Doors>, Error> {
        self.host_call()?;
        self.requests += 1;
        self.within(self.requests, caps::REQUESTS, "requests")?;
        let bytes = texts.iter().map(|text| text.len()).sum();
        if bytes > caps::ARGUMENT_BYTES {
            return Err(too_many_bytes("the plugin's request", bytes, caps::ARGUMENT_BYTES));
        }
        self.doors.clone().ok_or_else(|| self.stop("reached for a backend outside a tool call"))
    }

    pub(crate) fn proposal(&mut self) -> Result<(), Error> {
        if !self.may_propose {
            return Err(Rule::ReadOnly.refuse(
                format!(
                    "plugin `{}` made a proposal from a tool that it lists as reading",
                    self.plugin
                ),
                "use one of its propose tools",
            ));
        }
        self.proposals += 1;
        self.within(self.proposals, caps::PROPOSALS, "proposals")
    }

    fn within(&self, count: u32, cap: u32, what: &str) -> Result<(), Error> {
        if count > cap {
            return Err(self.stop(&format!("made more than {cap} {what} in one call")));
        }
        Ok(())
    }

    fn stop(&self, deed: &str) -> Error {
        Rule::Plugin.refuse(
            format!("plugin `{}` was stopped because it {deed}", self.plugin),
            "ask for less at once; if that does not help, the plugin needs fixing",
        )
    }

    /// Hands a door's error to the plugin, and remembers a refusal so as to know it again.
    pub(crate) fn raise(&mut self, error: Error) -> types::Error {
        match error {
            Error::Failed(cause) => types::Error::Failed(cause),
            Error::Refused(refusal) => {
                let Refusal { rule, message, help } = refusal.clone();
                self.raised.truncate(REMEMBERED_REFUSALS - 1);
                self.raised.push_front(refusal);
                types::Error::Refused(types::Refusal { rule: rule.name().into(), message, help })
            }
        }
    }

    /// The error that a plugin returned. It is a refusal only if the host raised that very one.
    pub(crate) fn returned(&mut self, error: types::Error) -> Error {
        let cause = match error {
            types::Error::Failed(cause) => cause,
            types::Error::Refused(claimed) => {
                let same = |raised: &Refusal| {
                    (raised.rule.name(), &raised.message, &raised.help)
                        == (&claimed.rule, &claimed.message, &claimed.help)
                };
                match self.raised.drain(..).find(same) {
                    Some(refusal) => return Error::Refused(refusal),
                    None => claimed.message,
                }
            }
        };
        Error::failed(prefix(&cause, self.answer_bytes))
    }

    /// Says why a call ended without returning.
    pub(crate) fn trapped(&self, error: &wasmtime::Error) -> Error {
        if let Some(stop) = error.downcast_ref::<Error>() {
            return stop.clone();
        }
        if let Some(ResourceTableError::Full) = error.downcast_ref() {
            return self.stop(&format!("held more than {} results open", caps::RESOURCES));
        }
        let cause = match error.downcast_ref() {
            Some(Trap::StackOverflow | Trap::MemoryOutOfBounds) => {
                return self.stop("ran out of stack or reached outside its memory");
            }
            Some(Trap::UnreachableCodeReached) => "it panicked or aborted".into(),
            _ if error.is::<I32Exit>() => "it exited".into(),
            _ => error.root_cause().to_string(),
        };
        Error::Failed(format!("plugin `{}` crashed: {}", self.plugin, quoted(&cause)))
    }
}

pub(crate) fn too_many_bytes(what: &str, bytes: usize, cap: usize) -> Error {
    Rule::SizeLimit
        .refuse(format!("{what} has {bytes} bytes, and the limit is {cap}"), "ask for less at once")
}

impl ResourceLimiter for State {
    fn memory_growing(
        &mut self,
        _: usize,
        bytes: usize,
        _: Option<usize>,
    ) -> wasmtime::Result<bool> {
        if bytes > caps::MEMORY_BYTES {
            let cap = caps::MEMORY_BYTES >> 20;
            return Err(self.stop(&format!("asked for more than {cap} MiB of memory")).into());
        }
        Ok(true)
    }

    fn table_growing(&mut self, _: usize, size: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        if size > caps::TABLE_ELEMENTS {
            let cap = caps::TABLE_ELEMENTS;
            return Err(self.stop(&format!("asked for a table of more than {cap} entries")).into());
        }
        Ok(true)
    }

    fn instances(&self) -> usize {
        caps::INSTANCES as usize
    }

    fn tables(&self) -> usize {
        caps::TABLES as usize
    }

    fn memories(&self) -> usize {
        1
    }
}

impl WasiView for State {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        // No files, variables or arguments; stdin is closed and output is thrown away.
        let ctx = self.wasi.get_or_insert_with(|| {
            let mut builder = WasiCtx::builder();
            builder.allow_tcp(false).allow_udp(false).allow_ip_name_lookup(false);
            Box::new(builder.max_random_size(1 << 20).build())
        });
        WasiCtxView { ctx, table: &mut self.resources }
    }
}
