//! The directory in which `ralab run` builds, executes and keeps its builds.
//!
//! A build is an executable, or the directory of a project. All builds of a program are made and executed at
//! one path, because that path can affect a program's code, its output and its instruction count. Between
//! executions each build is renamed to a path of its own.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use ralab_llvm::files::write_whole;

use crate::output::find_available_path;

/// Appended to each kept executable, to distinguish it from a user's file. The loader ignores it.
const TRAILER: &[u8] = b"\nBuilt by ralab run\n";

/// The subdirectory of a project's build that holds ralab's files. It distinguishes the build from a user's
/// directory.
pub const SCRIPT_DIRECTORY: &str = ".ralab-build";

/// The name of the directory that exists only during a run.
pub const STAGING_DIRECTORY: &str = ".ralab-run";

/// The caller must hold the lock on the output directory.
pub struct Staging {
    kept_directory: PathBuf,
    directory: PathBuf,
}

impl Staging {
    pub fn create(output_directory: &Path) -> Result<Self> {
        let kept_directory = std::path::absolute(output_directory.join("programs"))?;
        let directory = kept_directory.join(STAGING_DIRECTORY);
        // An interrupted run may have left builds.
        let create = || {
            remove_path(&directory)?;
            fs::create_dir_all(directory.join("active"))
        };
        create().with_context(|| format!("cannot create {}", directory.display()))?;
        Ok(Self { kept_directory, directory })
    }

    /// Calls `action` with the shared path of `program`, while the build `build_index` is there if it exists.
    pub fn with_build<T>(
        &self,
        program: &str,
        build_index: usize,
        action: impl FnOnce(&Path) -> Result<T>,
    ) -> Result<T> {
        let (active, inactive) =
            (self.directory.join("active").join(program), self.get_inactive_path(build_index));
        let rename_if_present =
            |from: &Path, to: &Path| if from.exists() { fs::rename(from, to) } else { Ok(()) };
        rename_if_present(&inactive, &active)?;
        let result = action(&active);
        rename_if_present(&active, &inactive)?;
        result
    }

    pub fn remove_build(&self, build_index: usize) -> Result<()> {
        Ok(remove_path(&self.get_inactive_path(build_index))?)
    }

    /// Moves a build of `program` to its permanent path. Returns `None` if nothing was built.
    pub fn keep_build(&self, program: &str, build_index: usize) -> Result<Option<PathBuf>> {
        let build = self.get_inactive_path(build_index);
        if !build.exists() {
            return Ok(None);
        }
        let is_generated = |path: &Path| {
            path.join(SCRIPT_DIRECTORY).is_dir()
                || fs::read(path).is_ok_and(|contents| contents.ends_with(TRAILER))
        };
        let path =
            find_available_path(&self.kept_directory, &format!("{program}-{build_index}"), "", is_generated);
        if build.is_file() {
            let permissions = fs::metadata(&build)?.permissions();
            write_whole(&build, [&fs::read(&build)?, TRAILER].concat())?;
            fs::set_permissions(&build, permissions)?;
        }
        remove_path(&path)?;
        fs::rename(build, &path)?;
        Ok(Some(path))
    }

    fn get_inactive_path(&self, build_index: usize) -> PathBuf {
        self.directory.join(build_index.to_string())
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        _ = fs::remove_dir_all(&self.directory);
    }
}

fn remove_path(path: &Path) -> std::io::Result<()> {
    match fs::symlink_metadata(path) {
        Ok(metadata) if metadata.is_dir() => fs::remove_dir_all(path),
        Ok(_) => fs::remove_file(path),
        Err(_) => Ok(()),
    }
}
