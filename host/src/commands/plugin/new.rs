//! `leine plugin new`.

use std::path::Path;

use anyhow::{Result, ensure};
use leine_setup::file;

use crate::terminal::say;

macro_rules! embedded {
    ($($path:literal),* $(,)?) => {
        &[$((concat!("leine/", $path), include_str!(concat!("../../../../", $path)))),*]
    };
}

/// The SDK is on no registry, so each project gets a copy.
const SDK: &[(&str, &str)] = embedded![
    "LICENSE",
    "sdk/src/answer.rs",
    "sdk/src/arguments.rs",
    "sdk/src/error.rs",
    "sdk/src/http.rs",
    "sdk/src/lib.rs",
    "sdk/src/manifest.rs",
    "sdk/src/schema.rs",
    "sdk/src/scratch.rs",
    "sdk/src/sql.rs",
    "sdk/src/testing/host.rs",
    "sdk/src/testing/mod.rs",
    "sdk/src/wasm.rs",
    "wit/leine.wit",
];
const EXAMPLE: &str = include_str!("../../../../examples/tickets/src/lib.rs");

pub fn run(name: &str) -> Result<()> {
    super::check_name(name)?;
    let folder = Path::new(name);
    ensure!(folder.symlink_metadata().is_err(), "`{name}` exists already; choose another name");
    let source = EXAMPLE
        .replace("\"tickets_", &format!("\"{name}_"))
        .replace("name: \"tickets\"", &format!("name: \"{name}\""));
    let package = include_str!("project.toml").replace("NAME", name);
    let sdk = include_str!("sdk.toml").replace("VERSION", env!("CARGO_PKG_VERSION"));
    let own = [
        (".gitignore", "/target\n/*.wasm\n"),
        ("Cargo.toml", &package),
        ("leine/sdk/Cargo.toml", &sdk),
        ("src/lib.rs", &source),
    ];
    for (path, text) in own.iter().chain(SDK) {
        file::create(&folder.join(path), text)?;
    }
    say(format!(
        "Created {name}/. Write its tools and routes in {name}/src/lib.rs, then:\n\n  \
         cd {name}\n  cargo test\n  leine plugin build"
    ));
    Ok(())
}
