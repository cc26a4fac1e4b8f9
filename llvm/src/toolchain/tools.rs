//! Locates and runs external programs.

use std::collections::BTreeMap;
use std::io::{Seek, Write};
use std::path::PathBuf;
use std::process::Command;
use std::sync::Mutex;

use anyhow::{Context, Result, bail, ensure};

use crate::Release;

/// The error for a valid request that the installed tools cannot serve.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unsupported(pub String);

/// An external program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tool {
    /// The C and C++ compiler, which is also the linker driver.
    Clang,
    /// LLVM's code generator.
    Llc,
    /// Another program of LLVM's, such as `llvm-split`.
    Llvm(&'static str),
    /// The Rust compiler.
    Rustc,
    /// Rust's build tool.
    Cargo,
    /// Valgrind.
    Valgrind,
    /// `qemu-user` for the machine of this name.
    Qemu(&'static str),
}

impl Tool {
    fn program(self) -> String {
        match self {
            Self::Clang => "clang".into(),
            Self::Llc => "llc".into(),
            Self::Llvm(name) => name.into(),
            Self::Rustc => "rustc".into(),
            Self::Cargo => "cargo".into(),
            Self::Valgrind => "valgrind".into(),
            Self::Qemu(machine) => format!("qemu-{machine}"),
        }
    }

    fn is_llvm(self) -> bool {
        matches!(self, Self::Clang | Self::Llc | Self::Llvm(_))
    }

    fn format_install_hint(self, release: Release) -> String {
        match self {
            Self::Clang => format!("install it (`apt install clang-{release}`) or name it with --clang"),
            Self::Llvm("ld.lld") => format!("install it (`apt install lld-{release}`)"),
            Self::Llc | Self::Llvm(_) => {
                format!("install LLVM {release} (`apt install llvm-{release}`) or name its llc with --llc")
            }
            Self::Rustc => "install Rust with rustup, or name it with --rustc".into(),
            Self::Cargo => "install Rust with rustup".into(),
            Self::Valgrind => "install it (`apt install valgrind`)".into(),
            Self::Qemu(_) => "install it (`apt install qemu-user`)".into(),
        }
    }
}

#[derive(Clone)]
pub(super) struct ToolInfo {
    pub(super) path: PathBuf,
    pub(super) version: String,
    /// Set for LLVM's programs and for rustc.
    release: Option<Release>,
}

/// Locates external programs on first use: at the paths that the user gave, or else on `PATH`.
#[derive(Default)]
pub struct Toolchain {
    overrides: BTreeMap<Tool, PathBuf>,
    located: Mutex<BTreeMap<String, ToolInfo>>,
}

impl Toolchain {
    /// Uses `program`, if there is one, for `tool`.
    pub fn with(mut self, tool: Tool, program: Option<PathBuf>) -> Self {
        self.overrides.extend(program.map(|program| (tool, program)));
        self
    }

    /// The path of `tool`. The error says how to install it.
    pub fn path(&self, tool: Tool) -> Result<PathBuf> {
        Ok(self.find(tool)?.path)
    }

    /// A command that runs `tool`, without arguments.
    pub fn command(&self, tool: Tool) -> Result<Command> {
        Ok(Command::new(self.path(tool)?))
    }

    /// The line in which the tool states its version.
    pub fn version(&self, tool: Tool) -> Result<String> {
        Ok(self.find(tool)?.version)
    }

    /// The version of each tool that has been used so far, by its name.
    pub fn versions(&self) -> BTreeMap<String, String> {
        let located = self.located.lock().expect("finding a tool does not panic");
        located.iter().map(|(name, located)| (name.clone(), located.version.clone())).collect()
    }

    /// The LLVM release that `tool` belongs to or, for rustc, contains.
    pub fn get_release(&self, tool: Tool) -> Result<Release> {
        self.find(tool)?.release.with_context(|| format!("{} is not based on LLVM", tool.program()))
    }

    /// The llc of `release`: the default one if it matches, or else `llc-RELEASE` unless one was named.
    pub(super) fn find_llc(&self, release: Release) -> Result<ToolInfo> {
        let mut llc = self.find(Tool::Llc)?;
        let name = format!("llc-{release}");
        if llc.release != Some(release)
            && !self.overrides.contains_key(&Tool::Llc)
            && let Ok(path) = which::which(&name)
        {
            llc = self.get_or_probe(name, Tool::Llc, || Ok(path))?;
        }
        if llc.release != Some(release) {
            bail!(Unsupported(format!(
                "the input is from LLVM {release}, but {} is `{}`: {}",
                llc.path.display(),
                llc.version,
                Tool::Llc.format_install_hint(release)
            )));
        }
        Ok(llc)
    }

    fn find(&self, tool: Tool) -> Result<ToolInfo> {
        self.get_or_probe(tool.program(), tool, || self.locate(tool))
    }

    /// The entry for `name`. On first use, runs the program at `locate()` to get its version.
    fn get_or_probe(
        &self,
        name: String,
        tool: Tool,
        locate: impl FnOnce() -> Result<PathBuf>,
    ) -> Result<ToolInfo> {
        // `locate` may look up another tool, so the lock is not held across it.
        let lock = || self.located.lock().expect("finding a tool does not panic");
        if let Some(located) = lock().get(&name) {
            return Ok(located.clone());
        }
        let path = locate()?;
        let banner = run(Command::new(&path).arg("--version").args((tool == Tool::Rustc).then_some("-v")))?;
        let (version, release) = parse_version(tool, &String::from_utf8_lossy(&banner))
            .with_context(|| format!("cannot use {} as {}", path.display(), tool.program()))?;
        Ok(lock().entry(name).or_insert(ToolInfo { path, version, release }).clone())
    }

    /// Like [`Self::path`], but does not run the program to check its version.
    pub fn locate(&self, tool: Tool) -> Result<PathBuf> {
        let program = tool.program();
        if let Some(overrides) = self.overrides.get(&tool) {
            let path = which::which(overrides).ok();
            return path
                .with_context(|| format!("{}, named as {program}, is not a program", overrides.display()));
        }
        let (mut candidates, mut preferred) = (Vec::new(), None);
        if tool.is_llvm() {
            let llc =
                self.overrides.get(&Tool::Llc).and_then(|llc| which::which(llc).ok()?.canonicalize().ok());
            candidates.extend(llc.map(|llc| llc.with_file_name(&program)));
            preferred = self.select_release()?;
            let releases = preferred.into_iter().chain(Release::ALL.into_iter().rev());
            candidates.extend(releases.map(|release| format!("{program}-{release}").into()));
        }
        candidates.push(PathBuf::from(&program));
        let path = candidates.into_iter().find_map(|candidate| which::which(candidate).ok());
        path.with_context(|| {
            format!("{program} is not on PATH: {}", tool.format_install_hint(preferred.unwrap_or_default()))
        })
    }

    /// The release of the llc or clang that was named, or else the newest that has both on `PATH`.
    fn select_release(&self) -> Result<Option<Release>> {
        const TOOLS: [Tool; 2] = [Tool::Llc, Tool::Clang];
        if let Some(tool) = TOOLS.into_iter().find(|tool| self.overrides.contains_key(tool)) {
            return self.get_release(tool).map(Some);
        }
        let is_installed =
            |tool: &Tool, release| which::which(format!("{}-{release}", tool.program())).is_ok();
        Ok(Release::ALL.into_iter().rfind(|&release| TOOLS.iter().all(|tool| is_installed(tool, release))))
    }
}

/// The line of `banner` that states the version, and the LLVM release if `tool` has one.
fn parse_version(tool: Tool, banner: &str) -> Result<(String, Option<Release>)> {
    let line = banner.lines().find(|line| line.contains(char::is_numeric) && !line.contains("http://"));
    let line = line.unwrap_or_default().trim();
    let (version, llvm_version) = match tool {
        Tool::Rustc => {
            let llvm_version = banner.lines().find_map(|line| line.strip_prefix("LLVM version: "));
            (format!("{line}, LLVM {}", llvm_version.unwrap_or_default()), llvm_version)
        }
        _ if tool.is_llvm() => (line.into(), line.split(' ').find(|word| word.starts_with(char::is_numeric))),
        _ => return Ok((line.into(), None)),
    };
    let llvm_version = llvm_version.with_context(|| format!("`{line}` states no LLVM version"))?;
    Ok((version, Some(llvm_version.parse()?)))
}

/// Runs `command` to completion, and returns its standard output. The error includes its standard error.
pub fn run(command: &mut Command) -> Result<Vec<u8>> {
    Ok(run_with_stderr(command)?.0)
}

/// Like [`run`], but returns both standard output and standard error.
pub(super) fn run_with_stderr(command: &mut Command) -> Result<(Vec<u8>, String)> {
    const MAX_ERROR_LINES: usize = 20;
    let program = PathBuf::from(command.get_program());
    let output = command.output().with_context(|| format!("cannot run {}", program.display()))?;
    let stderr = String::from_utf8_lossy(&output.stderr);
    // LLVM's verifier prints the whole function before its error message.
    let stderr = &stderr[stderr.find("*** Bad machine code").unwrap_or(0)..];
    ensure!(
        output.status.success(),
        "{} failed ({}):\n{}",
        program.display(),
        output.status,
        stderr.lines().take(MAX_ERROR_LINES).collect::<Vec<_>>().join("\n")
    );
    Ok((output.stdout, stderr.into()))
}

/// Like [`run`], with `input` as the command's standard input.
pub fn run_with_input(command: &mut Command, input: impl AsRef<[u8]>) -> Result<Vec<u8>> {
    let mut file = tempfile::tempfile().context("cannot make a temporary file")?;
    file.write_all(input.as_ref())?;
    file.rewind()?;
    run(command.stdin(file))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_error_for_a_missing_tool_names_its_package() {
        let message = Toolchain::default().path(Tool::Llvm("llvm-absent")).unwrap_err().to_string();
        assert!(message.starts_with("llvm-absent is not on PATH: install LLVM 2"), "{message}");
    }

    #[test]
    fn a_tool_of_a_release_without_machine_data_is_rejected() {
        let toolchain = Toolchain::default().with(Tool::Llc, Some(env!("CARGO").into()));
        let message = format!("{:#}", toolchain.path(Tool::Llc).unwrap_err());
        assert!(message.contains("no machine data for LLVM 1."), "{message}");
    }

    #[test]
    fn parses_the_release_from_each_banner() {
        let parse = |tool, banner| parse_version(tool, banner).map(|(_, release)| release.unwrap().major());
        assert_eq!(parse(Tool::Llc, "LLVM (http://llvm.org/):\n  LLVM version 23.1.0\n").unwrap(), 23);
        assert_eq!(parse(Tool::Clang, "Debian clang version 22.1.8 (1)\nTarget: x86_64").unwrap(), 22);
        assert_eq!(parse(Tool::Rustc, "rustc 1.100.1 (2026-11-25)\nLLVM version: 23.1.5\n").unwrap(), 23);
        assert!(parse(Tool::Rustc, "rustc 1.91.0\nLLVM version: 21.1.2\n").is_err());
        assert!(parse(Tool::Clang, "clang version 19.1.22").is_err());
    }
}
