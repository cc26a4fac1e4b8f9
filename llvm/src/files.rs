//! The cache directory, atomic file replacement, and line-ending normalization.

use std::borrow::Cow;
use std::fs::{self, File};
use std::io::{BufWriter, IoSlice, Write};
use std::path::{Path, PathBuf};
use std::{env, process};

use anyhow::{Context, Result, bail};
use sha2::{Digest, Sha256};

/// The cache directory: `$RALAB_CACHE`, or `ralab` in the user's cache directory.
pub fn get_cache_directory() -> Result<PathBuf> {
    let configured = env::var_os("RALAB_CACHE").filter(|path| !path.is_empty()).map(PathBuf::from);
    let directory = configured.or_else(|| Some(dirs::cache_dir()?.join("ralab")));
    Ok(std::path::absolute(directory.context("there is no cache directory: set RALAB_CACHE to one")?)?)
}

/// The SHA-256 of `bytes`, in hexadecimal.
pub fn compute_sha256(bytes: impl AsRef<[u8]>) -> String {
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Replaces the file at `path` atomically with `bytes`. Creates missing directories.
pub fn write_whole(path: &Path, bytes: impl AsRef<[u8]>) -> Result<()> {
    write_whole_with(path, |out| Ok(out.write_all(bytes.as_ref())?))
}

/// Like [`write_whole`], for contents that `fill` writes incrementally.
pub fn write_whole_with(path: &Path, fill: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    replace_file(path, |file| {
        let mut out = BufWriter::with_capacity(1 << 16, file);
        fill(&mut out)?;
        Ok(out.flush()?)
    })
}

/// Like [`write_whole`], for the concatenation of `chunks`. Uses vectored writes instead of joining them.
pub fn write_whole_pieces(path: &Path, chunks: &[impl AsRef<str>]) -> Result<()> {
    replace_file(path, |mut file| {
        let chunks = chunks.iter().map(|chunk| chunk.as_ref().as_bytes()).filter(|chunk| !chunk.is_empty());
        let mut slices: Vec<_> = chunks.map(IoSlice::new).collect();
        let mut remaining = &mut slices[..];
        while !remaining.is_empty() {
            match file.write_vectored(remaining)? {
                0 => bail!("the write accepted 0 bytes"),
                written => IoSlice::advance_slices(&mut remaining, written),
            }
        }
        Ok(())
    })
}

fn replace_file(path: &Path, write_to: impl FnOnce(&File) -> Result<()>) -> Result<()> {
    let replace = || {
        // Renaming over a device, a pipe or a link would destroy it.
        if fs::metadata(path).is_ok_and(|metadata| !metadata.is_file()) {
            return write_to(&File::create(path)?);
        }
        let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
        let directory = path.parent().context("the path has no parent directory")?;
        fs::create_dir_all(directory)?;
        let temporary = tempfile::Builder::new()
            .prefix(&format!(".ralab-{}-", process::id()))
            .make_in(directory, |path| File::create_new(path))?;
        write_to(temporary.as_file())?;
        temporary.persist(&path)?;
        Ok(())
    };
    replace().with_context(|| format!("cannot write {}", path.display()))
}

/// Returns `text` without a byte-order mark, with LF line endings, and with a final newline.
pub fn normalize_line_endings(text: Cow<'_, str>) -> Cow<'_, str> {
    if !text.starts_with('\u{feff}')
        && text.ends_with('\n')
        && memchr::memchr(b'\r', text.as_bytes()).is_none()
    {
        return text;
    }
    let mut normalized = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
    if !normalized.ends_with('\n') {
        normalized.push('\n');
    }
    normalized.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn more_chunks_than_one_vectored_write_accepts_are_written_in_order() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("out.txt");
        for count in [5000, 1, 0] {
            let chunks =
                Vec::from_iter((0..count).map(|number: usize| number.to_string().repeat(number % 3)));
            write_whole_pieces(&path, &chunks).unwrap();
            assert_eq!(fs::read_to_string(&path).unwrap(), chunks.concat());
        }
    }

    #[test]
    fn a_failed_write_leaves_the_old_file_and_nothing_else() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("new/out.txt");
        write_whole(&path, "old").unwrap();
        let result = write_whole_with(&path, |out| {
            out.write_all(b"half")?;
            anyhow::bail!("no more")
        });
        assert!(result.is_err());
        assert_eq!(fs::read_to_string(&path).unwrap(), "old");
        assert_eq!(fs::read_dir(path.parent().unwrap()).unwrap().count(), 1);
    }
}
