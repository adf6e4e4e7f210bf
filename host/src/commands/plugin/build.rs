//! `leine plugin build`.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use leine_sandbox::Sandbox;
use serde::Deserialize;

use crate::terminal::say;

const TARGET: &str = "wasm32-unknown-unknown";

/// A line of cargo's output.
#[derive(Deserialize)]
struct Artifact {
    filenames: Vec<PathBuf>,
}

pub fn run(sandbox: &Sandbox) -> Result<()> {
    ensure!(
        Path::new("Cargo.toml").exists(),
        "there is no Cargo.toml here; run this in a folder that `leine plugin new NAME` made"
    );
    let libraries = output("rustc", &["--print", "target-libdir"])?;
    ensure!(
        Path::new(libraries.trim_end()).exists(),
        "Rust's target `{TARGET}` is missing; get it with `rustup target add {TARGET}`"
    );
    let module = compile()?;
    let label = module.file_name().unwrap_or_default().to_string_lossy();
    let packed = sandbox.pack(&label, &std::fs::read(&module)?)?;
    let file = format!("{}.wasm", sandbox.inspect(&label, &packed)?.manifest().name);
    super::put(super::stage(Path::new("."), &packed)?, Path::new(&file))?;
    say(format!(
        "Built {file} ({} KB). To admit it, run `leine plugin add` on it beside your guard.toml.",
        packed.len().div_ceil(1000)
    ));
    Ok(())
}

fn compile() -> Result<PathBuf> {
    let arguments = [
        "build",
        "--lib",
        "--profile=plugin",
        // For a project that does not define the profile.
        "--config=profile.plugin.inherits='release'",
        "--message-format=json-render-diagnostics",
    ];
    output("cargo", &arguments)?
        .lines()
        .filter_map(|line| serde_json::from_str::<Artifact>(line).ok())
        .flat_map(|artifact| artifact.filenames)
        .rfind(|file| file.extension().is_some_and(|extension| extension == "wasm"))
        .context("cargo made no module; set `crate-type = [\"cdylib\"]` under `[lib]`")
}

/// Runs a tool for the target. Like cargo, it lets `RUSTC` and `CARGO` name other programs.
fn output(tool: &str, arguments: &[&str]) -> Result<String> {
    let program = std::env::var_os(tool.to_uppercase()).unwrap_or_else(|| tool.into());
    let mut command = Command::new(program);
    command.args(arguments).args(["--target", TARGET]).stderr(Stdio::inherit());
    let output = command
        .output()
        .with_context(|| format!("cannot run `{tool}`; install Rust from https://rustup.rs"))?;
    ensure!(output.status.success(), "`{tool}` failed, as it says above");
    Ok(String::from_utf8(output.stdout)?)
}
