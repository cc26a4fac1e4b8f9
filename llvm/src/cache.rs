//! Cache entries that are verified before use.
//!
//! A crash, a full disk or a cleanup script can leave an entry empty, truncated or incomplete. Each entry
//! therefore stores the SHA-256 of its contents, and one that does not match is a cache miss. The digest
//! detects accidental corruption only.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rayon::prelude::*;

use crate::files::{compute_sha256, write_whole, write_whole_with};

/// The file in a directory entry that maps each relative path to its digest.
const MANIFEST_NAME: &str = ".sha256.json";

/// Writes `contents` to `path` atomically, after a line with their digest.
pub fn write_entry(path: &Path, contents: &[u8]) -> Result<()> {
    write_whole_with(path, |out| {
        writeln!(out, "{}", compute_sha256(contents))?;
        Ok(out.write_all(contents)?)
    })
}

/// Returns the contents that [`write_entry`] stored, or `None` if the entry is missing or corrupt.
pub fn read_entry(path: &Path) -> Option<Vec<u8>> {
    let mut digest_line = fs::read(path).ok()?;
    let contents = digest_line.split_off(memchr::memchr(b'\n', &digest_line)? + 1);
    (digest_line.trim_ascii_end() == compute_sha256(&contents).as_bytes()).then_some(contents)
}

/// Whether `directory` still has every file that [`ensure_directory`] stored in it, unchanged.
pub fn is_directory_intact(directory: &Path) -> bool {
    let manifest = fs::read(directory.join(MANIFEST_NAME)).ok();
    let digests = manifest.and_then(|json| serde_json::from_slice::<BTreeMap<PathBuf, String>>(&json).ok());
    let is_file_intact = |(name, digest): (&PathBuf, &String)| {
        fs::read(directory.join(name)).is_ok_and(|contents| compute_sha256(contents) == *digest)
    };
    // Each call of a drop-in compiler checks one file, which is not worth starting a thread per core.
    digests.is_some_and(|digests| match digests.len() {
        ..=1 => digests.iter().all(is_file_intact),
        _ => digests.par_iter().all(is_file_intact),
    })
}

/// Unless `directory` is intact, calls `fill` on an empty directory and renames that to `directory`.
///
/// Concurrent processes wait for the first one's result. Do not call this for one `directory` from several
/// tasks of a rayon pool: a thread that holds the lock could steal a task that waits for it.
pub fn ensure_directory(directory: &Path, fill: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    if is_directory_intact(directory) {
        return Ok(());
    }
    let (parent, name) =
        directory.parent().zip(directory.file_name()).expect("the entry is inside the cache");
    let lock_path = parent.join(format!(".{}.lock", name.display()));
    let lock = fs::create_dir_all(parent).and_then(|()| File::create(lock_path));
    let lock = lock.with_context(|| format!("cannot write in {}", parent.display()))?;
    // On a file system without locks, concurrent processes duplicate the work.
    _ = lock.lock();
    if is_directory_intact(directory) {
        return Ok(());
    }

    let temporary = tempfile::tempdir_in(parent)?;
    let staged = temporary.path().join("staged");
    fs::create_dir(&staged)?;
    fill(&staged)?;
    write_manifest(&staged)?;
    if is_directory_intact(directory) {
        return Ok(());
    }
    if directory.exists() {
        fs::rename(directory, temporary.path().join("corrupt"))?;
    }
    fs::rename(staged, directory).with_context(|| format!("cannot create {}", directory.display()))
}

fn write_manifest(directory: &Path) -> Result<()> {
    let mut digests = BTreeMap::new();
    for entry in walkdir::WalkDir::new(directory) {
        let path = entry?.into_path();
        if path.is_file() {
            digests.insert(path.strip_prefix(directory)?.to_owned(), compute_sha256(fs::read(&path)?));
        }
    }
    write_whole(&directory.join(MANIFEST_NAME), serde_json::to_vec(&digests)?)
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;

    #[test]
    fn a_truncated_or_modified_entry_is_a_miss() {
        let cache = tempfile::tempdir().unwrap();
        let path = cache.path().join("entry");
        assert_eq!(read_entry(&path), None);
        write_entry(&path, b"two\nlines").unwrap();
        assert_eq!(read_entry(&path).unwrap(), b"two\nlines");

        let stored = fs::read(&path).unwrap();
        for index in 0..stored.len() {
            let mut modified = stored.clone();
            modified[index] ^= 1;
            for corrupt in [&stored[..index], &modified] {
                fs::write(&path, corrupt).unwrap();
                assert_eq!(read_entry(&path), None, "byte {index}");
            }
        }
    }

    #[test]
    fn a_directory_is_filled_once_and_again_after_each_corruption() {
        let cache = tempfile::tempdir().unwrap();
        let (directory, fill_count) = (cache.path().join("entry"), AtomicUsize::new(0));
        let file = directory.join(".ir/module.ll");
        let load_entry = || {
            ensure_directory(&directory, |staged| {
                fill_count.fetch_add(1, Ordering::Relaxed);
                write_whole(&staged.join(".ir/module.ll"), "contents")
            })
            .unwrap();
            assert_eq!(fs::read_to_string(&file).unwrap(), "contents");
        };
        std::thread::scope(|scope| (0..4).for_each(|_| _ = scope.spawn(load_entry)));
        assert_eq!(fill_count.load(Ordering::Relaxed), 1);

        for (path, contents) in [(&file, ""), (&file, "Contents"), (&directory.join(MANIFEST_NAME), "")] {
            fs::write(path, contents).unwrap();
            load_entry();
        }
        fs::remove_file(&file).unwrap();
        load_entry();
        assert_eq!(fill_count.load(Ordering::Relaxed), 5);
    }
}
