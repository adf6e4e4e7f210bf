//! Reads and writes the outermost sections of a component, without compiling it.

use wasmparser::{
    BinaryReader, BinaryReaderError, ComponentExportSectionReader, ComponentImportSectionReader,
    ComponentTypeRef, Parser, TypeBounds,
};

use crate::caps;

const MANIFEST_SECTION: &str = "leine-manifest";
const CUSTOM: u8 = 0;
const IMPORTS: u8 = 10;
const EXPORTS: u8 = 11;
const HEADER_BYTES: usize = 8;

/// The major and minor version of wit/leine.wit.
const WIT_VERSION: &str = "0.1";
const INTERFACES: &[&str] =
    &["http-propose", "http-read", "limits", "log", "sql-propose", "sql-read", "types"];
/// Linked with an empty context, for toolchains whose standard library imports them.
const WASI_PACKAGES: &[&str] =
    &["wasi:cli", "wasi:clocks", "wasi:filesystem", "wasi:io", "wasi:random", "wasi:sockets"];

#[derive(Default)]
pub(crate) struct Outline<'a> {
    pub(crate) imports: Vec<String>,
    exports: Vec<&'a str>,
    manifests: Vec<&'a [u8]>,
    /// Where the last section ends that is no manifest.
    pub(crate) code_end: usize,
}

impl<'a> Outline<'a> {
    /// Fails with the reason why `bytes` are no plugin for this host.
    pub(crate) fn read(bytes: &'a [u8]) -> Result<Self, String> {
        if bytes.len() as u64 > caps::FILE_BYTES {
            return Err(too_large());
        }
        if Parser::is_core_wasm(bytes) {
            return Err("it is a core module, not a component".into());
        }
        if !Parser::is_component(bytes) {
            return Err("it is not a WebAssembly component".into());
        }
        let outline = Self::sections(bytes).map_err(|error| format!("it is damaged: {error}"))?;
        outline.imports.iter().try_for_each(|import| check_import(import))?;
        if let Some(name) = ["call", "manifest"].iter().find(|name| !outline.exports.contains(name))
        {
            return Err(format!("it does not export `{name}` of `leine:plugin@{WIT_VERSION}`"));
        }
        if outline.manifests.len() > 1 {
            return Err("it has several manifests".into());
        }
        Ok(outline)
    }

    pub(crate) fn manifest(&self) -> Option<&'a [u8]> {
        self.manifests.first().copied()
    }

    pub(crate) fn uses_wasi(&self) -> bool {
        self.imports.iter().any(|import| import.starts_with("wasi:"))
    }

    /// Steps over the code, so that most of a built-in plugin's pages are never touched.
    fn sections(bytes: &'a [u8]) -> Result<Self, BinaryReaderError> {
        let mut outline = Self::default();
        let mut reader = BinaryReader::new(bytes, 0);
        reader.read_bytes(HEADER_BYTES)?;
        while !reader.eof() {
            let id = reader.read_u8()?;
            let mut section = reader.read_reader()?;
            match id {
                CUSTOM if section.read_string()? == MANIFEST_SECTION => {
                    outline.manifests.push(section.read_bytes(section.bytes_remaining())?);
                    continue;
                }
                IMPORTS => {
                    for import in ComponentImportSectionReader::new(section)? {
                        let import = import?;
                        // Another name for a type is no door.
                        if !matches!(import.ty, ComponentTypeRef::Type(TypeBounds::Eq(_))) {
                            outline.imports.push(import.name.name.to_owned());
                        }
                    }
                }
                EXPORTS => {
                    for export in ComponentExportSectionReader::new(section)? {
                        outline.exports.push(export?.name.name);
                    }
                }
                _ => {}
            }
            outline.code_end = reader.current_position();
        }
        Ok(outline)
    }
}

pub(crate) fn too_large() -> String {
    format!("it is larger than {} MB", caps::FILE_BYTES / 1_000_000)
}

fn check_import(import: &str) -> Result<(), String> {
    let (name, version) = import.split_once('@').unwrap_or((import, ""));
    let (package, interface) = name.split_once('/').unwrap_or((name, ""));
    let series = version.rsplit_once('.').map_or(version, |(series, _)| series);
    match package {
        "leine:plugin" if series != WIT_VERSION => Err(format!(
            "it was built for version `{version}` of the plugin interface, and this Leine has {WIT_VERSION}"
        )),
        "leine:plugin" if INTERFACES.contains(&interface) => Ok(()),
        _ if WASI_PACKAGES.contains(&package) && series == "0.2" => Ok(()),
        _ => Err(format!("it imports `{import}`, which Leine does not provide")),
    }
}

/// Wraps a core module that was built against the WIT. A component stays as it is.
pub(crate) fn wrap(bytes: &[u8]) -> Result<Vec<u8>, String> {
    if !Parser::is_core_wasm(bytes) {
        return Ok(bytes.to_vec());
    }
    wit_component::ComponentEncoder::default()
        .validate(true)
        .module(bytes)
        .and_then(|mut encoder| encoder.encode())
        .map_err(|error| format!("it cannot be made a component: {error:#}"))
}

pub(crate) fn append_manifest(component: &mut Vec<u8>, manifest: &[u8]) {
    let content = [&[MANIFEST_SECTION.len() as u8], MANIFEST_SECTION.as_bytes(), manifest].concat();
    component.push(CUSTOM);
    // The length, in LEB128.
    let mut length = content.len();
    while length >= 0x80 {
        component.push(length as u8 | 0x80);
        length >>= 7;
    }
    component.push(length as u8);
    component.extend(content);
}
