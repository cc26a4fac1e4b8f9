//! Mutual exclusion between processes that write the same result files.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use same_file::Handle;

/// An exclusive lock on a hidden file in an output directory. The operating system releases it if the
/// process dies.
pub struct OutputLock {
    path: PathBuf,
    _handle: Handle,
}

impl OutputLock {
    /// Creates `directory`, and locks the set of files called `name` in it. Fails if the lock is held.
    pub fn acquire(directory: &Path, name: &str) -> Result<Self> {
        let path = directory.join(format!(".ralab-{name}.lock"));
        loop {
            let file = fs::create_dir_all(directory).and_then(|()| File::create(&path));
            let file = file.with_context(|| format!("cannot write in {}", directory.display()))?;
            // Other errors mean that the file system has no locks, as some network file systems do not.
            if let Err(TryLockError::WouldBlock) = file.try_lock() {
                bail!("another run is writing to {}: give each its own --out", directory.display());
            }
            // The previous owner may have unlinked the file between `File::create` and `try_lock`.
            let handle = Handle::from_file(file)?;
            if Handle::from_path(&path).is_ok_and(|current| current == handle) {
                return Ok(Self { path, _handle: handle });
            }
        }
    }
}

impl Drop for OutputLock {
    fn drop(&mut self) {
        _ = fs::remove_file(&self.path);
    }
}
