//! Collects the profile for profile-guided optimization.
//!
//! The stock compiler builds the program with LLVM's IR instrumentation. That runs before any machine code exists,
//! so one profile fits the build of every allocator. clang and rustc may be of different LLVM releases, whose
//! profile formats differ, so each has its own profile.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use ralab_llvm::toolchain::{Tool, run};

use super::compiler::{BuildConfig, PgoFlags, Program};
use super::invocation::Invocation;
use crate::input::Loader;

/// Builds an instrumented `program` at `build_path`, runs `training`, and merges the profiles into
/// `profile_directory`. Returns the flags that apply them.
pub fn collect_profile(
    program: &dyn Program,
    loader: &Loader,
    training: &Invocation,
    build_path: &Path,
    profile_directory: &Path,
) -> Result<PgoFlags> {
    let [clang_directory, rustc_directory] = ["clang", "rustc"].map(|name| profile_directory.join(name));
    let pgo_flags = &PgoFlags {
        clang: vec![format!("-fprofile-generate={}", clang_directory.display())],
        rustc: vec![format!("-Cprofile-generate={}", rustc_directory.display())],
    };
    program.build(&BuildConfig { loader, backend: None, pgo_flags, needs_labels: false }, build_path)?;
    // Build scripts and configuration tests are instrumented too.
    for directory in [&clang_directory, &rustc_directory] {
        _ = fs::remove_dir_all(directory);
        fs::create_dir(directory)?;
    }
    let mut command = program.create_command(build_path)?;
    command.env_remove("LLVM_PROFILE_FILE");
    let execution = training.execute(command).context("the training run")?;

    let merge_profiles = |compiler: Tool, directory: &Path, flag: &str| {
        let raw_profiles =
            fs::read_dir(directory)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
        if raw_profiles.is_empty() {
            return anyhow::Ok(Vec::new());
        }
        let merged = directory.with_extension("profdata");
        let mut profdata = loader.toolchain.create_profdata_command(compiler)?;
        run(profdata.arg("merge").args(raw_profiles).arg("-o").arg(&merged))?;
        Ok(vec![format!("{flag}={}", merged.display())])
    };
    let flags = PgoFlags {
        clang: merge_profiles(Tool::Clang, &clang_directory, "-fprofile-use")?,
        rustc: merge_profiles(Tool::Rustc, &rustc_directory, "-Cprofile-use")?,
    };
    let has_profile = !flags.clang.is_empty() || !flags.rustc.is_empty();
    // Like the reference build, a program may report its result in its exit status.
    let has_failed =
        !execution.status.success() && (execution.status.code().is_none() || build_path.is_dir());
    ensure!(!has_failed, "the training run failed: {}", execution.describe_termination());
    ensure!(has_profile, "the training run wrote no profile: {}", execution.describe_termination());
    Ok(flags)
}
