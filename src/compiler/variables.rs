//! The environment variables that configure the drop-in compilers, whose arguments are all the compiler's.

use std::env::{self, VarError};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use ralab_llvm::toolchain::Toolchain;

use crate::Workbench;
use crate::backend::AllocatorBackend;
use crate::input::{Settings, ToolPaths, parse_cost_overrides};

/// An allocator's spec.
pub const ALLOCATOR: &str = "RALAB_ALLOCATOR";
/// The equivalent of `--regs`.
pub const REGS: &str = "RALAB_REGS";
/// The equivalent of `--cost`.
pub const COST: &str = "RALAB_COST";
/// The directory that modules are captured into.
pub const CAPTURE_DIR: &str = "RALAB_CAPTURE_DIR";
/// The file that gets a JSON line for each function.
pub const LOG_FILE: &str = "RALAB_LOG_FILE";
/// The equivalent of `--clang`.
pub const CLANG: &str = "RALAB_CLANG";
/// The equivalent of `--rustc`.
pub const RUSTC: &str = "RALAB_RUSTC";

/// The variables that affect the generated code.
pub(super) const CODEGEN_VARIABLES: [&str; 3] = [ALLOCATOR, REGS, COST];

/// The values of the variables.
pub struct CompilerSettings {
    pub(super) backend: AllocatorBackend,
    /// Only `regs` and `cost` are set.
    pub(super) target_settings: Settings,
    pub(super) capture_directory: Option<PathBuf>,
    pub(super) log_file: Option<PathBuf>,
    pub(super) toolchain: Toolchain,
}

impl CompilerSettings {
    /// Reads and validates the variables. An empty one counts as unset.
    pub fn from_environment(workbench: &Workbench) -> Result<Self> {
        let backend = parse_variable(ALLOCATOR, |spec| AllocatorBackend::parse(spec, workbench))?;
        let backend = backend.map_or_else(|| AllocatorBackend::parse("greedy", workbench), Ok)?;
        let target_settings = Settings {
            regs: parse_variable(REGS, |count| Ok(count.trim().parse()?))?,
            cost: parse_variable(COST, parse_cost_overrides)?,
            ..Settings::default()
        };
        target_settings.validate()?;
        ensure!(!backend.is_llvm() || target_settings.regs.is_none(), "{REGS} does not apply to `{backend}`");
        let tool_paths = ToolPaths { clang: get_path(CLANG), rustc: get_path(RUSTC), ..ToolPaths::default() };
        Ok(Self {
            backend,
            target_settings,
            capture_directory: get_output_path(CAPTURE_DIR)?,
            log_file: get_output_path(LOG_FILE)?,
            toolchain: tool_paths.into_toolchain(),
        })
    }
}

fn parse_variable<T>(name: &str, parse: impl FnOnce(&str) -> Result<T>) -> Result<Option<T>> {
    match env::var(name) {
        Err(VarError::NotPresent) => Ok(None),
        Ok(value) if value.is_empty() => Ok(None),
        Ok(value) => parse(&value).map(Some).with_context(|| format!("{name}={value}")),
        Err(error) => Err(error).context(name.to_owned()),
    }
}

fn get_path(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

/// Rejects a relative path where the build tool changes directory, because each directory would get a part of
/// the output: in a recursive Make, and in the sources of a dependency under Cargo.
fn get_output_path(name: &str) -> Result<Option<PathBuf>> {
    let Some(path) = get_path(name) else { return Ok(None) };
    let is_recursive_make =
        env::var("MAKELEVEL").is_ok_and(|level| level.parse().is_ok_and(|level: u32| level > 1));
    let is_cargo_dependency = env::var_os("CARGO_PRIMARY_PACKAGE").is_none()
        && get_path("CARGO_MANIFEST_DIR")
            .is_some_and(|package| same_file::is_same_file(package, ".").unwrap_or(false));
    ensure!(
        path.is_absolute() || !(is_recursive_make || is_cargo_dependency),
        "{name}={} must be an absolute path, because this build runs the compiler in other directories",
        path.display()
    );
    Ok(Some(path))
}
