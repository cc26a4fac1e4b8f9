//! Builds a user's project with its own build command.
//!
//! Each build is a fresh copy of the project, in which `CC`, `CXX` and `RUSTC` name scripts that hold the build's
//! allocator and flags. The environment is therefore the same for every build, and a run command that calls the
//! build system again finds nothing to rebuild.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, SystemTime};

use alloc_core::Domain;
use anyhow::{Context, Result, ensure};
use ralab_llvm::files::{compute_sha256, write_whole};
use ralab_llvm::plugin::CompilerKind;
use ralab_llvm::toolchain::Machine;
use tempfile::TempDir;
use walkdir::{DirEntry, WalkDir};

use super::compiler::{BuildConfig, BuildSummary, DWARF_4_FLAG, Program, check_function_records};
use super::experiment::Project;
use super::invocation::format_last_lines;
use super::labels::LabeledFile;
use super::staging::{SCRIPT_DIRECTORY, STAGING_DIRECTORY};
use crate::Spec;
use crate::backend::AllocatorBackend;
use crate::compiler::variables;

/// The environment variable and the subcommand of each compiler.
const COMPILERS: [(&str, &str, CompilerKind); 3] = [
    ("CC", "cc", CompilerKind::Clang),
    ("CXX", "c++", CompilerKind::Clang),
    ("RUSTC", "rustc", CompilerKind::Rustc),
];

const LOG_NAME: &str = "functions.jsonl";

pub struct ProjectProgram<'a> {
    project: &'a Project,
    name: String,
    directory: PathBuf,
    /// Holds a link to the scripts. Build systems split `$CC` at spaces, which the output directory may contain.
    link_directory: TempDir,
}

impl<'a> ProjectProgram<'a> {
    pub fn new(project: &'a Project) -> Result<Self> {
        let directory = project.directory.canonicalize().ok().filter(|path| path.is_dir());
        let directory =
            directory.with_context(|| format!("{} is not a directory", project.directory.display()))?;
        let name = directory.file_name().context("the root directory cannot be a project")?;
        Ok(Self {
            project,
            name: name.to_string_lossy().into(),
            directory,
            link_directory: tempfile::tempdir()?,
        })
    }

    /// Copies the project without the state of earlier builds, which the build system would reuse.
    fn copy_project(&self, destination: &Path) -> Result<()> {
        let is_source = |entry: &DirEntry| {
            let is_build_directory = ["CACHEDIR.TAG", "CMakeCache.txt", SCRIPT_DIRECTORY]
                .iter()
                .any(|name| entry.path().join(name).exists());
            let is_excluded = [".git", "CMakeCache.txt", "CMakeFiles", SCRIPT_DIRECTORY, STAGING_DIRECTORY]
                .iter()
                .any(|&name| entry.file_name() == name);
            entry.depth() == 0 || !(is_build_directory || is_excluded)
        };
        for entry in WalkDir::new(&self.directory).into_iter().filter_entry(is_source) {
            let entry = entry?;
            copy_entry(&entry, &destination.join(entry.path().strip_prefix(&self.directory)?))
                .with_context(|| format!("cannot copy {}", entry.path().display()))?;
        }
        Ok(())
    }

    /// The commands of the script for `subcommand`.
    fn format_script(
        &self,
        config: &BuildConfig,
        subcommand: &str,
        kind: CompilerKind,
        log: &Path,
    ) -> Result<String> {
        let (compiler, label_plugin) = (config.find_compiler(kind)?, config.prepare_label_plugin(kind)?);
        let is_clang = kind == CompilerKind::Clang;
        let mut words = vec!["env".to_owned()];
        if let Some(backend) = config.backend {
            let settings = &config.loader.settings;
            let variables = [
                (variables::ALLOCATOR, Some(format_absolute_spec(backend)?)),
                (variables::REGS, settings.regs.map(|count| count.to_string())),
                (variables::COST, settings.format_cost_overrides()),
                (
                    if is_clang { variables::CLANG } else { variables::RUSTC },
                    Some(compiler.display().to_string()),
                ),
                (variables::LOG_FILE, Some(log.display().to_string())),
            ];
            words.extend(variables.map(|(name, value)| format!("{name}={}", value.unwrap_or_default())));
            words.extend(self.project.ralab_command.iter().cloned());
            words.push(subcommand.into());
        } else {
            words.push(compiler.display().to_string());
            words.extend((subcommand == "c++").then(|| "--driver-mode=g++".into()));
        }
        if is_clang {
            // A project may link or assemble with -Werror, and its configuration tests do not match the profile.
            words.extend(
                ["--start-no-unused-arguments", DWARF_4_FLAG, "-Wno-backend-plugin"].map(String::from),
            );
            words.push(format!("-fplugin={}", label_plugin.path.display()));
            words.extend(config.pgo_flags.clang.iter().cloned());
            words.push("--end-no-unused-arguments".into());
        } else {
            words.extend(config.pgo_flags.rustc.iter().cloned());
        }
        // With LTO, the linker generates clang's code.
        let preload_pattern = if is_clang { "*-flto*" } else { "*" };
        Ok(format!(
            "case \"$*\" in {preload_pattern}) export LD_PRELOAD={};; esac\nexec {} \"$@\"",
            label_plugin.preload_path.display(),
            shlex::try_join(words.iter().map(String::as_str))?
        ))
    }

    fn write_scripts(&self, config: &BuildConfig, directory: &Path) -> Result<()> {
        for (_, subcommand, kind) in COMPILERS {
            let body = match self.format_script(config, subcommand, kind, &directory.join(LOG_NAME)) {
                Ok(commands) => commands,
                // A missing compiler, or its headers, matters only to a project that calls it.
                Err(error) => {
                    format!("printf '%s\\n' {} >&2; exit 2", shlex::try_quote(&format!("{error:#}"))?)
                }
            };
            let path = directory.join(subcommand);
            write_whole(&path, format!("#!/bin/sh\n{body}\n"))?;
            fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o755))?;
        }
        Ok(())
    }
}

impl Program for ProjectProgram<'_> {
    fn get_name(&self) -> &str {
        &self.name
    }

    fn get_machine(&self) -> Machine {
        Machine::ALL.into_iter().find(|machine| machine.is_host()).unwrap_or_default()
    }

    fn build(&self, config: &BuildConfig, path: &Path) -> Result<BuildSummary> {
        let script_directory = path.join(SCRIPT_DIRECTORY);
        self.write_scripts(config, &script_directory)?;
        self.copy_project(path)?;
        let log_path = script_directory.join("build.log");
        let log = File::create(&log_path)?;
        let mut command = self.create_command(path)?;
        command
            .args(["-c", &self.project.build_command])
            .stdin(Stdio::null())
            .stdout(log.try_clone()?)
            .stderr(log);
        let status = command.status().context("cannot start the build command")?;
        let records = fs::read(script_directory.join(LOG_NAME)).unwrap_or_default();
        let records = serde_json::Deserializer::from_slice(&records).into_iter();
        let left_to_llvm = check_function_records(records.collect::<Result<Vec<_>, _>>()?)?;
        ensure!(
            status.success(),
            "the build command failed ({status}):\n{}",
            format_last_lines(&fs::read(log_path)?)
        );

        let (code_bytes, digest) = summarize_linked_files(path)?;
        ensure!(
            code_bytes > 0,
            "the build command linked no code from $CC, $CXX or $RUSTC, or stripped its symbols; \
             if a Makefile sets its own compiler, use `make CC=\"$CC\"`"
        );
        Ok(BuildSummary { code_bytes, digest, left_to_llvm })
    }

    fn create_command(&self, path: &Path) -> Result<Command> {
        let mut shell = Command::new("sh");
        shell.current_dir(path);
        let script_link = self.link_directory.path().join("bin");
        if !script_link.is_symlink() {
            std::os::unix::fs::symlink(path.join(SCRIPT_DIRECTORY), &script_link)?;
        }
        shell.envs(COMPILERS.map(|(variable, name, _)| (variable, script_link.join(name))));
        // A compiler cache or a shared target directory would hand one allocator's code to another build.
        shell.envs([
            ("CCACHE_DISABLE", "1"),
            ("RUSTC_WRAPPER", ""),
            ("CARGO_PROFILE_RELEASE_STRIP", "debuginfo"),
        ]);
        for variable in ["CARGO_TARGET_DIR", "CARGO_BUILD_TARGET_DIR", "CARGO_BUILD_BUILD_DIR"] {
            shell.env_remove(variable);
        }
        Ok(shell)
    }
}

/// The spec of `backend`, with absolute paths in its options, since the compilers run in other directories.
fn format_absolute_spec(backend: &AllocatorBackend) -> Result<String> {
    let spec = backend.to_string();
    let (name, options) = Spec::split(&spec);
    let is_file =
        |name: &str| backend.declared_options().iter().any(|it| it.name == name && it.domain == Domain::File);
    let options = options.split(',').map(|option| match option.split_once('=') {
        Some((name, path)) if is_file(name.trim()) && !path.trim().is_empty() => {
            Ok(format!("{name}={}", std::path::absolute(path.trim())?.display()))
        }
        _ => Ok(option.to_owned()),
    });
    Ok(format!("{name}:{}", options.collect::<Result<Vec<_>>>()?.join(",")))
}

/// Copies a file with its modification time. Compiled files become older than any source instead, so that the
/// build system remakes those that it has a rule for and keeps prebuilt libraries.
fn copy_entry(entry: &DirEntry, destination: &Path) -> Result<()> {
    if entry.file_type().is_dir() {
        fs::create_dir_all(destination)?;
    } else if entry.file_type().is_symlink() {
        std::os::unix::fs::symlink(fs::read_link(entry.path())?, destination)?;
    } else if entry.file_type().is_file() {
        fs::copy(entry.path(), destination)?;
        let is_compiled =
            matches!(&read_magic(destination)?[..], b"\x7fELF" | b"!<ar" | b"!<th" | b"BC\xc0\xde");
        // GNU make takes a time of zero for a missing file.
        let oldest_time = SystemTime::UNIX_EPOCH + Duration::from_secs(1);
        File::open(destination)?.set_modified(if is_compiled {
            oldest_time
        } else {
            entry.metadata()?.modified()?
        })?;
    }
    Ok(())
}

fn read_magic(path: &Path) -> Result<Vec<u8>> {
    let mut magic = Vec::new();
    File::open(path)?.take(4).read_to_end(&mut magic)?;
    Ok(magic)
}

/// Returns the size of the distinct labeled functions in the executables and shared libraries under `directory`,
/// and a digest of those files. Programs that run only during the build are excluded.
fn summarize_linked_files(directory: &Path) -> Result<(u64, String)> {
    let is_product = |entry: &DirEntry| {
        let name = entry.file_name().to_string_lossy();
        name != "CMakeFiles" && !name.replace('-', "_").starts_with("build_script_")
    };
    let (mut functions, mut digests) = (BTreeSet::new(), BTreeSet::new());
    for entry in WalkDir::new(directory).into_iter().filter_entry(is_product) {
        let entry = entry?;
        if entry.file_type().is_file() && read_magic(entry.path())? == b"\x7fELF" {
            let contents = fs::read(entry.path())?;
            let file = LabeledFile::parse(&contents);
            if !file.functions.is_empty() && !file.is_procedural_macro {
                functions.extend(file.functions);
                digests.insert(compute_sha256(contents));
            }
        }
    }
    Ok((functions.iter().map(|(_, size)| size).sum(), digests.into_iter().collect()))
}
