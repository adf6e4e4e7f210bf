//! Keeps the machine code of plugins. Whatever goes wrong here costs time, never a call.

use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use cap_std::fs::{Dir, OpenOptions};
use sha2::{Digest, Sha256};

/// Entries of earlier versions go after this long. One that is still needed is made again.
const MAX_AGE: Duration = Duration::from_secs(30 * 24 * 3600);

/// Without a folder it keeps nothing.
pub(crate) struct Cache(pub(crate) Option<PathBuf>);

impl Cache {
    /// The content that [`Cache::write`] stored under this very name, if it is undamaged.
    pub(crate) fn read(&self, name: &str) -> Option<Vec<u8>> {
        let mut content = self.open().ok()??.read(name).ok()?;
        let stored = content.split_off(content.len().checked_sub(Sha256::output_size())?);
        (stored == checksum(name, &content)).then_some(content)
    }

    pub(crate) fn write(&self, name: &str, content: &[u8]) {
        let written = self.open().and_then(|folder| {
            let Some(folder) = folder else { return Ok(()) };
            replace(&folder, name, content)?;
            prune(&folder)
        });
        if let Err(error) = written {
            tracing::debug!("the plugin cache cannot be written: {error}");
        }
    }

    fn open(&self) -> io::Result<Option<Dir>> {
        let Some(path) = &self.0 else { return Ok(None) };
        let mut builder = std::fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.recursive(true).create(path)?;
        let folder = Dir::open_ambient_dir(path, cap_std::ambient_authority())?;
        // The folder holds code that runs outside the sandbox, so nobody else may have written it.
        #[cfg(unix)]
        {
            use cap_std::fs::MetadataExt;
            let metadata = folder.dir_metadata()?;
            if metadata.uid() != rustix::process::geteuid().as_raw() || metadata.mode() & 0o022 != 0
            {
                return Err(io::Error::other("another user can write to its folder"));
            }
        }
        Ok(Some(folder))
    }
}

fn checksum(name: &str, content: &[u8]) -> [u8; 32] {
    Sha256::new().chain_update(name).chain_update(content).finalize().into()
}

/// Renames a finished file into place, so that processes which race each see a whole one.
fn replace(folder: &Dir, name: &str, content: &[u8]) -> io::Result<()> {
    static DRAFTS: AtomicU64 = AtomicU64::new(0);
    let draft = format!("{name}.{}.{}", std::process::id(), DRAFTS.fetch_add(1, Ordering::Relaxed));
    let mut file = folder.open_with(&draft, OpenOptions::new().write(true).create_new(true))?;
    file.write_all(content)?;
    file.write_all(&checksum(name, content))?;
    folder.rename(&draft, folder, name)
}

fn prune(folder: &Dir) -> io::Result<()> {
    for entry in folder.entries()? {
        let entry = entry?;
        let is_ours = entry.file_name().to_str().is_some_and(|name| {
            name.split_once('.')
                .is_some_and(|(hash, _)| hash.len() == 64 && hex::decode(hash).is_ok())
        });
        let age = entry.metadata()?.modified()?.into_std().elapsed();
        if is_ours && age.is_ok_and(|age| age > MAX_AGE) {
            entry.remove_file()?;
        }
    }
    Ok(())
}
