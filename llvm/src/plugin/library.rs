//! Builds C++ source into a shared library for the LLVM inside a compiler, and caches it.
//!
//! A build calls this once per source file, so a cache hit for clang starts no process.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};

use crate::files::{compute_sha256, get_cache_directory, write_whole};
use crate::toolchain::{Tool, Toolchain, run};
use crate::{Release, cache};

const INCLUDE_VARIABLE: &str = "RALAB_LLVM_INCLUDE_DIR";
const LIBRARY_NAME: &str = "plugin.so";
/// Hidden visibility keeps a preloaded library's inline functions from replacing LLVM's own copies.
const CXX_FLAGS: [&str; 9] = [
    "-std=c++17",
    "-O2",
    "-DNDEBUG",
    "-fno-exceptions",
    "-fno-rtti",
    "-fvisibility=hidden",
    "-fPIC",
    "-shared",
    "-s",
];

/// A compiler that contains LLVM.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CompilerKind {
    /// clang or clang++.
    Clang,
    /// rustc.
    Rustc,
}

/// A library in the cache.
#[derive(Clone, Debug)]
pub(crate) struct SharedLibrary {
    pub path: PathBuf,
    pub release: Release,
    /// Whether it depends on the compiler's libLLVM, and so can be loaded into any process.
    pub links_llvm: bool,
}

/// The LLVM inside a compiler.
#[derive(Debug, Serialize, Deserialize)]
struct LlvmBuild {
    major_version: u32,
    compiler_version: String,
    /// `None` if LLVM is linked statically.
    shared_library: Option<PathBuf>,
}

/// Compiles the first of `files`, each a relative path and its text, for loading into `compiler`.
pub(crate) fn build_shared_library(
    kind: CompilerKind,
    compiler: &Path,
    files: &[(&str, &str)],
) -> Result<SharedLibrary> {
    let compiler = which::which(compiler).with_context(|| format!("cannot run {}", compiler.display()))?;
    let cache_directory = get_cache_directory()?.join("plugins");
    let llvm = match kind {
        CompilerKind::Clang => identify_llvm(Tool::Clang, &compiler, &cache_directory)?,
        CompilerKind::Rustc => {
            // rustup's proxy selects a toolchain on each call.
            let sysroot = run(Command::new(&compiler).args(["--print", "sysroot"]))?;
            let rustc = Path::new(OsStr::from_bytes(sysroot.trim_ascii_end())).join("bin/rustc");
            let llvm = identify_llvm(Tool::Rustc, &rustc, &cache_directory)?;
            let message = || format!("the plug-in needs a shared libLLVM, which {} lacks", rustc.display());
            llvm.shared_library.as_ref().with_context(message)?;
            llvm
        }
    };
    let release = Release::from_major(llvm.major_version)?;

    let digests = Vec::from_iter(files.iter().map(|&(name, text)| (name, compute_sha256(text))));
    let directory = cache_directory.join(compute_sha256(format!("{llvm:?} {CXX_FLAGS:?} {digests:?}")));
    cache::ensure_directory(&directory, |output_directory| {
        let include_directory = find_include_directory(release)?;
        let source_directory = tempfile::tempdir()?;
        for (name, text) in files {
            write_whole(&source_directory.path().join(name), text)?;
        }
        // `$CXX` is not consulted, since it may be ralab itself.
        let mut command = match kind {
            CompilerKind::Clang => Command::new(&compiler),
            CompilerKind::Rustc => Command::new(
                which::which("c++").context("building the plug-in needs c++ (`apt install g++`)")?,
            ),
        };
        command.args((kind == CompilerKind::Clang).then_some("--driver-mode=g++")).args(CXX_FLAGS);
        command.arg("-isystem").arg(include_directory).arg(source_directory.path().join(files[0].0));
        if let Some(library) = &llvm.shared_library {
            command.arg(library).args(["-Xlinker", "-rpath", "-Xlinker"]).args(library.parent());
        }
        run(command.arg("-o").arg(output_directory.join(LIBRARY_NAME)))
            .with_context(|| format!("cannot build the plug-in for LLVM {release}"))?;
        Ok(())
    })?;
    let links_llvm = llvm.shared_library.is_some();
    Ok(SharedLibrary { path: directory.join(LIBRARY_NAME), release, links_llvm })
}

/// Runs `compiler` to identify its LLVM, unless that was done since the file last changed.
fn identify_llvm(tool: Tool, compiler: &Path, cache_directory: &Path) -> Result<LlvmBuild> {
    let metadata = fs::metadata(compiler).with_context(|| format!("cannot read {}", compiler.display()))?;
    let key = format!("{compiler:?} {} {:?}", metadata.len(), metadata.modified()?);
    let entry_path = cache_directory.join("compilers").join(compute_sha256(key));
    if let Some(llvm) = cache::read_entry(&entry_path).and_then(|json| serde_json::from_slice(&json).ok()) {
        return Ok(llvm);
    }
    let toolchain = Toolchain::default().with(tool, Some(compiler.into()));
    let (release, compiler_version) = (toolchain.get_release(tool)?, toolchain.version(tool)?);
    // The dynamic loader then prints a line `NAME => PATH (ADDRESS)` for each library, as it does for ldd.
    let libraries = run(Command::new(compiler).arg("--version").env("LD_TRACE_LOADED_OBJECTS", "1"))?;
    let shared_library = String::from_utf8_lossy(&libraries).lines().find_map(|line| {
        let (_, location) = line.trim_start().strip_prefix("libLLVM")?.split_once(" => ")?;
        fs::canonicalize(location.rsplit_once(" (")?.0).ok()
    });
    let llvm = LlvmBuild { major_version: release.major(), compiler_version, shared_library };
    cache::write_entry(&entry_path, &serde_json::to_vec(&llvm)?)?;
    Ok(llvm)
}

/// The first directory with the headers of `release`: the configured one, or one that an llvm-config names.
fn find_include_directory(release: Release) -> Result<PathBuf> {
    let configured = env::var_os(INCLUDE_VARIABLE).filter(|path| !path.is_empty()).map(PathBuf::from);
    let installed = [format!("llvm-config-{release}"), "llvm-config".into()].into_iter().filter_map(|name| {
        let output = run(Command::new(name).arg("--includedir")).ok()?;
        Some(PathBuf::from(OsStr::from_bytes(output.trim_ascii_end())))
    });
    select_include_directory(release, configured, installed)
}

fn select_include_directory(
    release: Release,
    configured: Option<PathBuf>,
    installed: impl IntoIterator<Item = PathBuf>,
) -> Result<PathBuf> {
    let definition = format!("#define LLVM_VERSION_MAJOR {release}");
    let has_headers = |directory: &PathBuf| {
        let header = fs::read_to_string(directory.join("llvm/Config/llvm-config.h"));
        header.is_ok_and(|header| header.lines().any(|line| line == definition))
    };
    if let Some(directory) = configured.clone().into_iter().chain(installed).find(has_headers) {
        return Ok(directory);
    }
    let configured = configured.map(|path| format!(" (it is {}, which lacks them)", path.display()));
    bail!(
        "building the plug-in needs the headers of LLVM {release}: install them (`apt install \
         llvm-{release}-dev`), or set {INCLUDE_VARIABLE} to the directory with llvm/Config/llvm-config.h{}",
        configured.unwrap_or_default()
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_headers_of_the_compilers_release_are_selected() {
        let root = tempfile::tempdir().unwrap();
        let [first_22, second_22, only_23] = [("a", 22), ("b", 22), ("c", 23)].map(|(name, major)| {
            let header = format!("#define LLVM_VERSION_MAJOR {major}\n");
            write_whole(&root.path().join(name).join("llvm/Config/llvm-config.h"), header).unwrap();
            root.path().join(name)
        });
        let select = |release, configured: &PathBuf| {
            select_include_directory(release, Some(configured.clone()), [second_22.clone()])
        };
        assert_eq!(select(Release::Llvm22, &first_22).unwrap(), first_22);
        assert_eq!(select(Release::Llvm22, &only_23).unwrap(), second_22);
        assert_eq!(select(Release::Llvm23, &only_23).unwrap(), only_23);

        let message = select(Release::Llvm23, &first_22).unwrap_err().to_string();
        for expected in ["apt install llvm-23-dev", INCLUDE_VARIABLE, first_22.to_str().unwrap()] {
            assert!(message.contains(expected), "{message}");
        }
    }
}
