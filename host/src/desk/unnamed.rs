//! Files that get their name only when they are complete. Only their owner can read them.

use std::fs::File;
use std::io::{Result, Seek};
use std::path::Path;

pub fn create(folder: &Path) -> Result<File> {
    #[cfg(target_os = "linux")]
    {
        use rustix::fs::{Mode, OFlags};
        let flags = OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC;
        if let Ok(file) = rustix::fs::open(folder, flags, Mode::RUSR | Mode::WUSR) {
            return Ok(file.into());
        }
    }
    tempfile::tempfile_in(folder)
}

/// Fails if `path` is taken. Where the system cannot link the file, it is copied.
pub fn give_name(mut file: &File, path: &Path) -> Result<()> {
    use std::os::fd::AsRawFd;

    use rustix::fs::{AtFlags, CWD, linkat};
    let own = format!("/proc/self/fd/{}", file.as_raw_fd());
    let folder = path.parent().unwrap_or(path);
    if linkat(CWD, own, CWD, path, AtFlags::SYMLINK_FOLLOW).is_err() {
        let mut copy = tempfile::NamedTempFile::new_in(folder)?;
        file.rewind()?;
        std::io::copy(&mut file, &mut copy)?;
        copy.as_file().sync_all()?;
        copy.persist_noclobber(path)?;
    }
    // The file is there, whether or not its name has reached the disk.
    let _ = File::open(folder).and_then(|folder| folder.sync_all());
    Ok(())
}
