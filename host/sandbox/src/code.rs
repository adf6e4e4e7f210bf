//! A plugin's code: compiled when first needed, and then run in fresh instances.

use std::borrow::Cow;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use leine_policy::config::Limits;
use leine_policy::refusal::time_limit;
use leine_policy::{Error, Result};
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use wasmtime::component::{Component, HasSelf, Linker};
use wasmtime::{Engine, Store};

use crate::caps;
use crate::engine::Shared;
use crate::imports::{Plugin as Exports, PluginPre};
use crate::state::State;

/// A file's pin.
pub fn sha256(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

pub(crate) struct Code {
    shared: Arc<Shared>,
    /// Given up once compiled.
    bytes: Mutex<Cow<'static, [u8]>>,
    uses_wasi: bool,
    linked: OnceLock<Result<PluginPre<State>, String>>,
    /// Lets one thread compile while other calls wait without one.
    compiling: Arc<tokio::sync::Mutex<()>>,
}

pub(crate) type Linked<'a> = Result<&'a PluginPre<State>, String>;

impl Code {
    pub(crate) fn new(shared: Arc<Shared>, bytes: Cow<'static, [u8]>, uses_wasi: bool) -> Self {
        let (linked, compiling) = Default::default();
        Self { shared, bytes: Mutex::new(bytes), uses_wasi, linked, compiling }
    }

    /// Compiles on a thread of its own, which finishes even if the call is cancelled, and which
    /// unlike one of tokio's does not hold up the end of the process.
    pub(crate) async fn link_aside(self: &Arc<Self>) -> Linked<'_> {
        if self.linked.get().is_none() {
            let turn = Arc::clone(&self.compiling).lock_owned().await;
            if self.linked.get().is_none() {
                let code = Arc::clone(self);
                let compile = move || {
                    let _turn = turn;
                    drop(code.link());
                };
                let thread = std::thread::Builder::new().name("compile".into()).spawn(compile);
                thread.map_err(|error| format!("it cannot be compiled: {error}"))?;
                drop(self.compiling.lock().await);
            }
        }
        let linked = self.linked.get().ok_or("the compiler gave up on it")?;
        linked.as_ref().map_err(Clone::clone)
    }

    pub(crate) fn link(&self) -> Linked<'_> {
        let linked = self.linked.get_or_init(|| {
            let engine = &self.shared.runtime()?.engine;
            let component = self.compile(engine).map_err(|error| {
                format!("it is damaged or needs more than a plugin may have: {error:#}")
            })?;
            self.resolve_imports(engine, &component)
                .map_err(|error| format!("it does not fit the plugin interface: {error:#}"))
        });
        linked.as_ref().map_err(Clone::clone)
    }

    fn compile(&self, engine: &Engine) -> wasmtime::Result<Component> {
        let bytes = std::mem::take(&mut *self.bytes.lock());
        let mut target = DefaultHasher::new();
        engine.precompile_compatibility_hash().hash(&mut target);
        let name = format!("{}.{:016x}.code", sha256(&bytes), target.finish());
        let cached = self.shared.cache.read(&name).and_then(|code| {
            // SAFETY: only the owner can write to the cache, and the checksum shows that these are
            // the bytes that `serialize` gave for this component.
            #[allow(unsafe_code, reason = "loading machine code")]
            unsafe { Component::deserialize(engine, code) }.ok()
        });
        if let Some(component) = cached {
            return Ok(component);
        }
        let component = Component::from_binary(engine, &bytes)?;
        self.shared.cache.write(&name, &component.serialize()?);
        Ok(component)
    }

    fn resolve_imports(
        &self,
        engine: &Engine,
        component: &Component,
    ) -> wasmtime::Result<PluginPre<State>> {
        let mut linker = Linker::new(engine);
        Exports::add_to_linker::<_, HasSelf<_>>(&mut linker, |state| state)?;
        if self.uses_wasi {
            wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
        }
        PluginPre::new(linker.instantiate_pre(component)?)
    }

    /// Runs `export` in a fresh instance. Its time starts once a slot is free.
    pub(crate) async fn run<T>(
        &self,
        linked: &PluginPre<State>,
        state: State,
        time: Duration,
        export: impl AsyncFnOnce(Exports, &mut Store<State>) -> wasmtime::Result<Result<T>>,
    ) -> Result<T> {
        let runtime = self.shared.runtime().map_err(Error::Failed)?;
        // Declared before the store, so that the slot is empty when its permit is returned.
        let _slot = runtime.slots.acquire().await.map_err(Error::failed)?;
        let mut store = state.into_store(&runtime.engine);
        let call = async { export(linked.instantiate_async(&mut store).await?, &mut store).await };
        let limit = time.saturating_add(caps::TIME_GRACE);
        let ended = tokio::time::timeout(limit, runtime.ticker.watch(call)).await;
        ended.map_err(|_| time_limit(time))?.map_err(|error| store.data().trapped(&error))?
    }

    /// Asks the plugin for its manifest. Blocks, on any thread, until it is compiled and has run.
    pub(crate) fn exported_manifest(&self, plugin: &str) -> Result<String, String> {
        let linked = self.link()?;
        let ask = || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build();
            let limits = Limits::default();
            let state = State::new(plugin.into(), None, limits.bytes);
            let export = async |exports: Exports, store: &mut Store<State>| {
                exports.call_manifest(store).await.map(Ok)
            };
            runtime.map_err(Error::failed)?.block_on(self.run(linked, state, limits.time, export))
        };
        match std::thread::scope(|scope| scope.spawn(ask).join()) {
            Ok(Ok(manifest)) => Ok(manifest),
            Ok(Err(Error::Refused(refusal))) => Err(refusal.message),
            Ok(Err(Error::Failed(cause))) => Err(cause),
            Err(_) => Err("the sandbox failed".into()),
        }
        .map_err(|cause| format!("it gave no manifest: {cause}"))
    }
}
