//! The private folder that holds the embedded ledger.

use std::fs::{self, DirBuilder, File, OpenOptions, Permissions, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use leine_policy::Result;

use crate::store::trouble;

#[derive(Clone)]
pub(crate) struct Home(Arc<Path>);

impl Home {
    pub fn new(path: &Path) -> Self {
        Self(path.into())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    /// Runs a file operation on `name`, which an error then names.
    pub fn with<T>(&self, name: &str, work: impl FnOnce(&Path) -> io::Result<T>) -> Result<T> {
        let path = self.path(name);
        work(&path).map_err(|error| trouble(format!("`{}`: {error}", path.display())))
    }

    /// Takes a lock that lasts until the file is dropped or the process dies.
    pub async fn lock(&self, name: &str) -> Result<File> {
        let file = self.with(name, |path| {
            DirBuilder::new().recursive(true).mode(0o700).create(&self.0)?;
            if fs::metadata(&self.0)?.permissions().mode() & 0o077 != 0 {
                fs::set_permissions(&self.0, Permissions::from_mode(0o700))?;
            }
            private().create(true).open(path)
        })?;
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(file),
                Err(TryLockError::WouldBlock) => tokio::time::sleep(Duration::from_millis(2)).await,
                Err(TryLockError::Error(error)) => return self.with(name, |_| Err(error)),
            }
        }
    }

    /// Whether somebody holds the lock, or none if this home has no such file.
    pub fn is_locked(&self, name: &str) -> Result<Option<bool>> {
        self.with(name, |path| match File::open(path).map(|file| file.try_lock_shared()) {
            Ok(Ok(())) => Ok(Some(false)),
            Ok(Err(TryLockError::WouldBlock)) => Ok(Some(true)),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Ok(Err(TryLockError::Error(error))) | Err(error) => Err(error),
        })
    }

    /// Creates a file whole, unless it exists. The caller holds a lock against other creators.
    ///
    /// An existing file is never opened: closing it would release SQLite's locks on it.
    pub fn create_once(&self, name: &str, content: &[u8]) -> Result<()> {
        self.with(name, |path| {
            if path.try_exists()? {
                return Ok(());
            }
            let draft = path.with_added_extension("new");
            let mut file = private().create(true).truncate(true).open(&draft)?;
            file.write_all(content)?;
            file.sync_all()?;
            fs::rename(draft, path)?;
            File::open(&self.0)?.sync_all()
        })
    }

    pub fn discard(&self, name: &str) {
        if let Err(error) = fs::remove_file(self.path(name)) {
            tracing::debug!(%error, name, "a lock file was not removed");
        }
    }
}

fn private() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.write(true).mode(0o600);
    options
}
