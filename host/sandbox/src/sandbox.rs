//! Finds plugins: inside the binary, or as pinned files.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cap_std::fs::Dir;
use leine_policy::Result;
use parking_lot::Mutex;

use crate::cache::Cache;
use crate::code::{Code, sha256};
use crate::component::{self, Outline};
use crate::engine::Shared;
use crate::plugin::{parse_manifest, unusable};
use crate::{Plugin, caps};

macro_rules! built_in {
    ($name:literal) => {
        ($name, include_bytes!(concat!("../../../plugins/built/", $name, ".wasm")))
    };
}

/// Run scripts/build-plugins before adding a line.
#[rustfmt::skip]
static BUILT_IN: &[(&str, &[u8])] = &[
    built_in!("database"),
    built_in!("jenkins"),
    built_in!("matrix"),
    built_in!("slack"),
    built_in!("teams"),
    built_in!("whatsapp"),
];

pub struct Sandbox {
    shared: Arc<Shared>,
    /// By name, with the pin of a dropped one, so that asking again compiles nothing again.
    loaded: Mutex<BTreeMap<String, (String, Arc<Plugin>)>>,
}

impl Sandbox {
    /// Compiled code is kept in `cache`, which is made when first needed.
    pub fn new(cache: impl Into<PathBuf>) -> Self {
        Self::with(Cache(Some(cache.into())))
    }

    /// A sandbox that writes no file.
    pub fn without_cache() -> Self {
        Self::with(Cache(None))
    }

    fn with(cache: Cache) -> Self {
        Self { shared: Arc::new(Shared::new(cache)), loaded: Mutex::default() }
    }

    pub fn built_in(&self, name: &str) -> Result<Arc<Plugin>> {
        let (_, bytes) =
            BUILT_IN.iter().find(|(built_in, _)| *built_in == name).ok_or_else(|| {
                unusable(name, "it is not built in, and guard.toml pins no file for it")
            })?;
        self.load(name, "", Cow::Borrowed(bytes))
    }

    /// Loads `folder/NAME.wasm` if it has the pinned SHA-256. It reads the file every time.
    ///
    /// It must be [packed](Self::pack), so that no code runs before a call is permitted.
    pub fn dropped(&self, folder: &Path, name: &str, pin: &str) -> Result<Arc<Plugin>> {
        let file = format!("{name}.wasm");
        let fault =
            |fault: String| unusable(name, &format!("`{}` {fault}", folder.join(&file).display()));
        let bytes = read(folder, &file).map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => fault("is missing".into()),
            _ => fault(format!("cannot be read: {error}")),
        })?;
        let found = sha256(&bytes);
        if !found.eq_ignore_ascii_case(pin) {
            return Err(fault(format!(
                "is not the file that guard.toml pins; its SHA-256 is {found}"
            )));
        }
        self.load(name, &found, Cow::Owned(bytes))
    }

    fn load(&self, name: &str, pin: &str, bytes: Cow<'static, [u8]>) -> Result<Arc<Plugin>> {
        if let Some((_, plugin)) = self.loaded.lock().get(name).filter(|(known, _)| known == pin) {
            return Ok(Arc::clone(plugin));
        }
        let plugin = Plugin::load(&self.shared, name, bytes)?;
        let own_name = &plugin.manifest().name;
        if own_name != name {
            return Err(unusable(name, &format!("its manifest names it `{own_name}`")));
        }
        let plugin = Arc::new(plugin);
        self.loaded.lock().insert(name.to_owned(), (pin.to_owned(), Arc::clone(&plugin)));
        Ok(plugin)
    }

    /// Loads and compiles a packed file that is not pinned yet, which finds every fault that a first call
    /// would. `label` names it in errors. Blocks.
    pub fn inspect(&self, label: &str, bytes: &[u8]) -> Result<Plugin> {
        let plugin = Plugin::load(&self.shared, label, Cow::Owned(bytes.to_vec()))?;
        plugin.code.link().map_err(|cause| unusable(label, &cause))?;
        Ok(plugin)
    }

    /// Makes a core module or a component into a component with its manifest in a section of its
    /// own, from which a host lists tools without compiling. `label` names it in errors. Blocks.
    pub fn pack(&self, label: &str, bytes: &[u8]) -> Result<Vec<u8>> {
        let refuse = |cause: String| unusable(label, &cause);
        let mut component = component::wrap(bytes).map_err(refuse)?;
        let outline = Outline::read(&component).map_err(refuse)?;
        if let Some(json) = outline.manifest() {
            return parse_manifest(label, json).map(|_| component);
        }
        let copy = Cow::Owned(component.clone());
        let code = Code::new(Arc::clone(&self.shared), copy, outline.uses_wasi());
        let json = code.exported_manifest(label).map_err(refuse)?;
        parse_manifest(label, json.as_bytes())?;
        component::append_manifest(&mut component, json.as_bytes());
        Ok(component)
    }
}

fn read(folder: &Path, file: &str) -> io::Result<Vec<u8>> {
    let folder = Dir::open_ambient_dir(folder, cap_std::ambient_authority())?;
    // Asked before opening, which on a named pipe would wait forever.
    let metadata = folder.metadata(file)?;
    if !metadata.is_file() {
        return Err(io::Error::other("it is not a plain file"));
    }
    if metadata.len() > caps::FILE_BYTES {
        return Err(io::Error::other(component::too_large()));
    }
    let mut bytes = Vec::with_capacity(metadata.len() as usize);
    folder.open(file)?.take(caps::FILE_BYTES).read_to_end(&mut bytes)?;
    Ok(bytes)
}
