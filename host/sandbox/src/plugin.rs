//! A loaded plugin, and one call of it.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use leine_policy::config::Limits;
use leine_policy::manifest::{Manifest, ManifestError, Tool};
use leine_policy::{Error, Result, Rule};
use serde::de::IgnoredAny;
use wasmtime::Store;

use crate::code::Code;
use crate::component::Outline;
use crate::engine::Shared;
use crate::imports::{Plugin as Exports, types};
use crate::state::{State, too_many_bytes};
use crate::{Doors, caps, quoted};

pub struct Plugin {
    name: Arc<str>,
    manifest: Manifest,
    imports: Vec<String>,
    pub(crate) code: Arc<Code>,
}

impl Plugin {
    /// Compiles nothing, and runs none of its code. `label` names it in errors.
    pub(crate) fn load(
        shared: &Arc<Shared>,
        label: &str,
        bytes: Cow<'static, [u8]>,
    ) -> Result<Self> {
        let outline = Outline::read(&bytes).map_err(|cause| unusable(label, &cause))?;
        let json = outline.manifest().ok_or_else(|| {
            unusable(label, "it has no manifest section, which `leine plugin add` adds")
        })?;
        // Checking routes compiles their patterns, which would take longer than all the rest of a
        // start. Bytes inside the binary passed that check when they were packed.
        let manifest: Manifest = match bytes {
            Cow::Borrowed(_) => {
                serde_json::from_slice(json).map_err(|error| unusable(label, &error.to_string()))
            }
            Cow::Owned(_) => parse_manifest(label, json),
        }?;
        let uses_wasi = outline.uses_wasi();
        let Outline { imports, code_end, .. } = outline;
        // Without its manifest it is what packing compiled, so that is found in the cache.
        let code = match bytes {
            Cow::Borrowed(bytes) => Cow::Borrowed(&bytes[..code_end]),
            Cow::Owned(mut bytes) => {
                bytes.truncate(code_end);
                Cow::Owned(bytes)
            }
        };
        let code = Arc::new(Code::new(Arc::clone(shared), code, uses_wasi));
        Ok(Self { name: manifest.name.as_str().into(), manifest, imports, code })
    }

    pub fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    /// The interfaces that it imports, such as `leine:plugin/sql-read@0.1.0`.
    pub fn imports(&self) -> &[String] {
        &self.imports
    }

    /// Runs one tool in a fresh instance. `arguments` is a JSON object without `connection`.
    ///
    /// It needs a tokio runtime with timers. Dropping the future cancels the call.
    pub async fn call(
        &self,
        tool: &str,
        arguments: &str,
        doors: Arc<dyn Doors>,
        limits: &Limits,
    ) -> Result<String> {
        let listed = self.manifest.tool(tool).ok_or_else(|| {
            Error::Failed(format!("plugin `{}` has no tool `{}`", self.name, quoted(tool)))
        })?;
        check_arguments(listed, arguments)?;
        let linked = self.code.link_aside().await.map_err(|cause| unusable(&self.name, &cause))?;
        let mut state = State::new(Arc::clone(&self.name), Some(doors), limits.bytes);
        state.may_propose = listed.needs.proposes();
        let export = async |exports: Exports, store: &mut Store<State>| {
            let returned = exports.call_call(&mut *store, tool, arguments).await?;
            let state = store.data_mut();
            Ok(match returned {
                Ok(types::Answer::Held(held)) => Ok(state.resources.delete(held)?.0),
                Ok(types::Answer::Text(text)) if text.len() <= state.answer_bytes => Ok(text),
                Ok(types::Answer::Text(text)) => {
                    Err(too_many_bytes("the answer", text.len(), state.answer_bytes))
                }
                Err(error) => Err(state.returned(error)),
            })
        };
        self.code.run(linked, state, limits.time, export).await
    }
}

impl fmt::Debug for Plugin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "plugin `{}`", self.name)
    }
}

/// The refusal for a file that cannot serve as a plugin.
pub(crate) fn unusable(name: &str, cause: &str) -> Error {
    let help =
        "restore or rebuild its file (`leine plugin build`), then pin it with `leine plugin add`";
    cannot_load(name, cause, help)
}

fn cannot_load(name: &str, cause: &str, help: &str) -> Error {
    Rule::Plugin
        .refuse(format!("plugin `{}` cannot be loaded: {}", quoted(name), quoted(cause)), help)
}

pub(crate) fn parse_manifest(label: &str, json: &[u8]) -> Result<Manifest> {
    Manifest::parse(json).map_err(|error| match error {
        ManifestError::LaterFormat(_) => {
            cannot_load(label, &error.to_string(), "upgrade Leine on this machine")
        }
        ManifestError::Invalid(_) => unusable(label, &error.to_string()),
    })
}

/// Checks the names, which a plugin could only do by building its schemas on every call.
fn check_arguments(tool: &Tool, arguments: &str) -> Result<()> {
    if arguments.len() > caps::ARGUMENT_BYTES {
        return Err(too_many_bytes("the call", arguments.len(), caps::ARGUMENT_BYTES));
    }
    let given: BTreeMap<String, IgnoredAny> = serde_json::from_str(arguments)
        .map_err(|_| Error::failed("the arguments must be a JSON object"))?;
    let known = || tool.arguments().into_iter().flat_map(|arguments| arguments.keys());
    let Some(unknown) = given.keys().find(|name| known().all(|known| known != *name)) else {
        return Ok(());
    };
    let known: Vec<_> = known().map(|name| format!("`{}`", quoted(name))).collect();
    let known = if known.is_empty() { "none".into() } else { known.join(", ") };
    Err(Error::Failed(format!(
        "there is no argument `{}`; `{}` takes {known}",
        quoted(unknown),
        tool.name
    )))
}
