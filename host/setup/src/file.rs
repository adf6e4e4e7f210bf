//! Writes files so that a crash or a full disk leaves the old content or the new.

use std::fs::{self, DirBuilder, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;

const BYTE_ORDER_MARK: &str = "\u{feff}";

/// Writes a new file, and never over an existing one.
pub fn create(path: &Path, text: &str) -> Result<()> {
    create_with_modes(path, text, 0o666, 0o777)
}

/// Like [`create`], readable by this user alone from its first byte on.
pub fn create_private(path: &Path, text: &str) -> Result<()> {
    create_with_modes(path, text, 0o600, 0o700)
}

fn create_with_modes(path: &Path, text: &str, mode: u32, folder_mode: u32) -> Result<()> {
    DirBuilder::new()
        .recursive(true)
        .mode(folder_mode)
        .create(folder_of(path))
        .and_then(|()| stage(path, text, mode))
        .and_then(|staged| Ok(staged.persist_noclobber(path).map(drop)?))
        .with_context(|| format!("cannot create `{}`", path.display()))
}

/// Passes the file's text, empty if there is no file, through `change`; tells whether it changed.
///
/// Line endings, byte-order mark, permissions and a symbolic link to the file stay as they are.
pub(crate) fn edit(path: &Path, change: impl FnOnce(&str) -> Result<String>) -> Result<bool> {
    let left_alone = || format!("`{}` was left as it is", path.display());
    let saved = match fs::read_to_string(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            return create(path, &change("").with_context(left_alone)?).map(|()| true);
        }
        saved => saved.with_context(left_alone)?,
    };
    let mark = if saved.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK } else { "" };
    let old = saved[mark.len()..].replace("\r\n", "\n");
    let new = change(&old).with_context(left_alone)?;
    if new == old {
        return Ok(false);
    }
    let new = if saved.contains("\r\n") { new.replace('\n', "\r\n") } else { new };
    replace(path, &format!("{mark}{new}")).with_context(left_alone).map(|()| true)
}

fn replace(path: &Path, text: &str) -> Result<()> {
    let path = path.canonicalize()?;
    let permissions = path.metadata()?.permissions();
    ensure!(!permissions.readonly(), "it is read-only");
    let staged = stage(&path, text, 0o600)?;
    staged.as_file().set_permissions(permissions)?;
    staged.persist(&path)?;
    Ok(())
}

fn stage(path: &Path, text: &str, mode: u32) -> io::Result<NamedTempFile> {
    let mut staged = tempfile::Builder::new()
        .permissions(Permissions::from_mode(mode))
        .tempfile_in(folder_of(path))?;
    staged.write_all(text.as_bytes())?;
    staged.as_file().sync_all()?;
    Ok(staged)
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mode(path: &Path) -> u32 {
        path.metadata().unwrap().permissions().mode() & 0o777
    }

    #[test]
    fn a_private_file_is_private_and_never_overwritten() {
        let home = tempfile::tempdir().unwrap();
        let path = home.path().join("secrets/shop");
        create_private(&path, "first").unwrap();
        assert_eq!((mode(&path), mode(folder_of(&path))), (0o600, 0o700));
        assert!(create_private(&path, "second").is_err());
        assert_eq!(fs::read_to_string(&path).unwrap(), "first");
    }

    #[test]
    fn an_edit_keeps_how_the_file_was_saved() {
        let folder = tempfile::tempdir().unwrap();
        let (real, link) = (folder.path().join("real"), folder.path().join("link"));
        fs::write(&real, "\u{feff}a\r\n").unwrap();
        fs::set_permissions(&real, Permissions::from_mode(0o640)).unwrap();
        std::os::unix::fs::symlink(&real, &link).unwrap();
        assert!(edit(&link, |text| Ok(format!("{text}{text}"))).unwrap());
        assert_eq!(fs::read_to_string(&real).unwrap(), "\u{feff}a\r\na\r\n");
        assert!(link.is_symlink() && mode(&real) == 0o640);
    }
}
