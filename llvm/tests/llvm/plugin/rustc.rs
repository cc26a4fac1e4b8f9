//! The plug-in in rustc, which has an LLVM of its own and generates code on several threads.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use ralab_llvm::plugin::CompilerKind;
use ralab_llvm::toolchain::run;

use super::{assert_all_allocated, run_with_plugin};
use crate::{allocate, get_source_path};

#[test]
#[ignore = "needs the headers of rustc's LLVM"]
fn a_program_catches_panics_and_the_linker_is_not_preloaded() {
    let directory = tempfile::tempdir().unwrap();
    let [linker, program] = ["linker", "program"].map(|name| directory.path().join(name));
    fs::write(&linker, "#!/bin/sh\ntest -z \"$LD_PRELOAD\" && exec cc \"$@\"\n").unwrap();
    fs::set_permissions(&linker, fs::Permissions::from_mode(0o755)).unwrap();

    for (allocator, level) in [("greedy", "-Copt-level=2"), ("linear", "-Copt-level=0")] {
        let mut command = Command::new("rustc");
        command.args(["-g", level, "-Ccodegen-units=4", "-Cllvm-args=-verify-machineinstrs"]);
        command.arg(format!("-Clinker={}", linker.display())).env_remove("LD_PRELOAD");
        command.arg(get_source_path("panics.rs")).arg("-o").arg(&program);
        let report =
            run_with_plugin(CompilerKind::Rustc, command, |function| Ok(allocate(allocator, function)));
        assert_all_allocated(&report);
        assert!(report.pipeline_count > 1);
        let expected = "{None: 2, Some(1): 2, Some(2): 1, Some(3): 1, Some(5): 2, Some(6): 1}\n";
        assert_eq!(String::from_utf8(run(&mut Command::new(&program)).unwrap()).unwrap(), expected);
    }
}

#[test]
#[ignore = "needs the headers of rustc's LLVM"]
fn an_allocator_error_fails_the_compile() {
    let directory = tempfile::tempdir().unwrap();
    let mut command = Command::new("rustc");
    command.arg(get_source_path("panics.rs")).current_dir(&directory);
    let report = run_with_plugin(CompilerKind::Rustc, command, |_| anyhow::bail!("out of registers"));
    let stderr = String::from_utf8_lossy(&report.output.stderr);
    assert!(!report.output.status.success() && !directory.path().join("panics").exists());
    assert!(stderr.contains("ralab cannot allocate `") && stderr.contains("out of registers"), "{stderr}");
}
