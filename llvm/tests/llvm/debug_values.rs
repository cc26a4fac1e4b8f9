//! Compares debug location coverage after ralab's allocators and after LLVM's, both resumed from MIR.

use std::fs;

use ralab_llvm::toolchain::{Machine, Tool, Toolchain, repair_mir, run, run_with_input};
use workloads::sample::PROGRAMS;

use crate::{Case, allocate_module};

/// Bytes of code, summed over variables.
pub struct Coverage {
    located: f64,
    in_scope: f64,
}

pub fn measure_coverage(toolchain: &Toolchain, object: &[u8]) -> Coverage {
    let mut dwarfdump = toolchain.command(Tool::Llvm("llvm-dwarfdump")).unwrap();
    let printed = run_with_input(dwarfdump.args(["--statistics", "-"]), object).unwrap();
    let statistics: serde_json::Value = serde_json::from_slice(&printed).unwrap();
    let bytes = |which: &str| {
        statistics[format!("sum_all_variables(#bytes in parent scope{which})")].as_f64().unwrap()
    };
    Coverage { located: bytes(" covered by DW_AT_location"), in_scope: bytes("") }
}

fn extract_text_section(toolchain: &Toolchain, object: &[u8]) -> Vec<u8> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, object).unwrap();
    let mut objcopy = toolchain.command(Tool::Llvm("llvm-objcopy")).unwrap();
    run(objcopy.args(["-O", "binary", "-j", ".text"]).arg(file.path()).arg("-")).unwrap()
}

/// The coverage with LLVM's allocator, greedy and linear. `debug_opcode` is the debug instruction that
/// `flags` select.
fn measure_allocators(case: &Case, flags: &[&str], debug_opcode: &str) -> [Coverage; 3] {
    let llc = |arguments: &[&str], input: &str| {
        run_with_input(case.create_llc_command().args(flags).args(arguments), input).unwrap()
    };
    let finish = |mir: &str| {
        llc(&["-x=mir", "-start-after=virtregrewriter", "-verify-machineinstrs", "-filetype=obj"], mir)
    };
    let mir = String::from_utf8(llc(&["-stop-before=greedy"], &case.ir)).unwrap();
    let mir = repair_mir(&mir);
    assert!(mir.contains(debug_opcode));
    let stripped: String = mir.split_inclusive('\n').filter(|line| !line.starts_with("    DBG_")).collect();
    let llvm_mir = llc(&["-x=mir", "-start-before=greedy", "-stop-after=virtregrewriter"], &mir);
    let llvm = measure_coverage(&case.toolchain, &finish(&String::from_utf8(llvm_mir).unwrap()));

    let [greedy, linear] = ["greedy", "linear"].map(|allocator| {
        let [with, without] = [&*mir, &stripped].map(|mir| finish(&allocate_module(allocator, mir)));
        let code = extract_text_section(&case.toolchain, &with);
        assert!(!code.is_empty() && code == extract_text_section(&case.toolchain, &without), "{allocator}");
        measure_coverage(&case.toolchain, &with)
    });
    [llvm, greedy, linear]
}

/// The sample's programs, or the C files that `RALAB_SOURCES` lists.
fn list_sources() -> Vec<String> {
    match std::env::var("RALAB_SOURCES") {
        Ok(paths) => paths.split_whitespace().map(String::from).collect(),
        Err(_) => PROGRAMS.map(|name| format!("../../../../workloads/sample/{name}.c")).into(),
    }
}

fn assert_coverage_matches_llvm(machine: Machine, flags: &[&str], debug_opcode: &str) {
    assert_total_coverage(|path| measure_allocators(&Case::new(path, machine, "-g"), flags, debug_opcode));
}

/// `measure_source` returns the coverage of one file with LLVM's allocator, greedy and linear.
pub fn assert_total_coverage(measure_source: impl Fn(&str) -> [Coverage; 3]) {
    let programs: Vec<_> = list_sources().iter().map(|path| measure_source(path)).collect();
    let [llvm, greedy, linear] = [0, 1, 2].map(|allocator| {
        let sum = |field: fn(&Coverage) -> f64| {
            programs.iter().map(|coverages| field(&coverages[allocator])).sum::<f64>()
        };
        sum(|coverage| coverage.located) / sum(|coverage| coverage.in_scope)
    });
    println!("LLVM {llvm:.3}, greedy {greedy:.3}, linear {linear:.3}");
    assert!(greedy.min(linear) >= 0.98 * llvm);
}

#[test]
#[ignore = "needs LLVM 22"]
fn coverage_matches_llvm_on_aarch64() {
    assert_coverage_matches_llvm(Machine::Aarch64, &[], "DBG_VALUE %");
}

#[test]
#[ignore = "needs LLVM 22"]
fn coverage_matches_llvm_on_x86_64_with_dbg_value() {
    assert_coverage_matches_llvm(
        Machine::X86_64,
        &["-experimental-debug-variable-locations=false"],
        "DBG_VALUE %",
    );
}

#[test]
#[ignore = "needs LLVM 22"]
fn coverage_matches_llvm_on_x86_64_with_instruction_references() {
    assert_coverage_matches_llvm(Machine::X86_64, &[], "DBG_INSTR_REF");
}
