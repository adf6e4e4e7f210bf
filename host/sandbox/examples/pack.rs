//! Packs a plugin for scripts/build-plugins: `pack MODULE COMPONENT`.

use std::{env, fs};

use leine_sandbox::Sandbox;

fn main() -> anyhow::Result<()> {
    let [module, component] = &env::args().skip(1).collect::<Vec<_>>()[..] else {
        anyhow::bail!("usage: pack MODULE COMPONENT");
    };
    Ok(fs::write(component, Sandbox::without_cache().pack(module, &fs::read(module)?)?)?)
}
