//! The reserved registers, callee-saved registers, stack alignment and remats must agree with llc's.

use std::collections::BTreeSet;

use super::*;

fn run_llc(case: &Case, arguments: &[&str], input: &str) -> String {
    String::from_utf8(run_with_input(case.create_llc_command().args(arguments), input).unwrap()).unwrap()
}

fn load_case(name: &str, machine: Machine) -> Case {
    Case { toolchain: Toolchain::default(), machine, ir: fs::read_to_string(get_source_path(name)).unwrap() }
}

/// What distinguishes one function under register pressure from another.
#[derive(Clone, Copy, Debug, Default)]
struct Variant {
    /// Replaces the machine's Linux triple.
    triple: &'static str,
    convention: &'static str,
    parameters: &'static str,
    attributes: &'static str,
    module_flag: &'static str,
    /// The first instructions of the body.
    prefix: &'static str,
}

const DYNAMIC_ALLOCA: &str = "%n = load i64, ptr %p\n%a = alloca i8, i64 %n\nstore volatile ptr %a, ptr %p";
const ALLOCA_16: &str = "%a = alloca i64, align 16\nstore volatile ptr %a, ptr %p";
const ALLOCA_32: &str = "%a = alloca i64, align 32\nstore volatile ptr %a, ptr %p";
const CALL: &str = "call void @callee()";

/// A list of [`Variant`]s, each of which names only the fields that it sets.
macro_rules! variants {
    ($({ $($field:ident: $value:expr),* })*) => {
        [$(Variant { $($field: $value,)* ..Variant::default() }),*]
    };
}

/// A function with more live integers than any machine has registers.
fn generate_ir(machine: Machine, variant: &Variant) -> String {
    const VALUE_COUNT: usize = 36;
    let Variant { convention, parameters, attributes, module_flag, prefix, .. } = variant;
    let triple = if variant.triple.is_empty() { machine.triple() } else { variant.triple };
    let mut ir = format!("target triple = \"{triple}\"\ndeclare void @callee()\n");
    ir += &format!("define {convention} void @f({parameters}) {attributes} {{\n");
    ir += &format!("%p = load volatile ptr, ptr null\n{prefix}\n");
    ir.extend((0..VALUE_COUNT).map(|index| format!("%v{index} = load volatile i64, ptr %p\n")));
    ir.extend((0..VALUE_COUNT).map(|index| format!("store volatile i64 %v{index}, ptr %p\n")));
    ir += "ret void\n}\n";
    if !module_flag.is_empty() {
        ir += &format!("!llvm.module.flags = !{{!0}}\n!0 = !{{i32 1, {module_flag}}}\n");
    }
    ir
}

/// llc uses every allocatable register of `class` and saves every callee-saved one, which shows both sets.
fn assert_registers_match_llc(machine: Machine, class: &str, variants: &[Variant]) {
    for variant in variants {
        let case = Case { toolchain: Toolchain::default(), machine, ir: generate_ir(machine, variant) };
        let triple = format!("-mtriple={}", case.ir.split('"').nth(1).unwrap());
        let run_stage = |arguments: &[&str], input: &str| {
            let mut llc = case.toolchain.command(ralab_llvm::toolchain::Tool::Llc).unwrap();
            String::from_utf8(run_with_input(llc.arg(&triple).args(arguments), input).unwrap()).unwrap()
        };
        let mir = run_stage(&[&format!("-stop-before={}", machine.greedy_pass())], &case.ir);
        let reference = run_stage(&["-stop-after=prologepilog"], &case.ir);

        let module = Module::parse(&mir).unwrap();
        let target = module.listing(0).unwrap().target();
        let class = module.isa().find_class(class).unwrap();
        let collect_names = |predicate: &dyn Fn(alloc_core::PReg) -> bool| -> BTreeSet<&str> {
            let members = target.class(class).order.iter().copied();
            members.filter(|&reg| predicate(reg)).map(|reg| module.isa().register_name(reg)).collect()
        };
        let is_in_reference = |before: &str, reg, after: &str| {
            reference.contains(&format!("{before}${}{after}", module.isa().register_name(reg)))
        };
        let is_allocatable = |reg| !target.is_reserved(reg);
        assert_eq!(
            collect_names(&is_allocatable),
            collect_names(&|reg| [" ", ","].iter().any(|end| is_in_reference("renamable ", reg, end))),
            "allocatable registers of {variant:?}"
        );
        assert_eq!(
            collect_names(&|reg| is_allocatable(reg) && !target.saves(reg).is_empty()),
            collect_names(&|reg| is_allocatable(reg) && is_in_reference("callee-saved-register: '", reg, "'")),
            "callee-saved registers of {variant:?}"
        );

        let resume = format!("-start-after={}", machine.rewriter_pass());
        run_stage(&["-x=mir", &resume, "-verify-machineinstrs"], &allocate_module("greedy", &mir));
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn x86_64_registers_match_llc() {
    const ALIGN_8: &str = r#"!"override-stack-alignment", i32 8"#;
    const ALIGN_32: &str = r#"!"override-stack-alignment", i32 32"#;
    let variants = variants![
        {}
        { convention: "graalcc" }
        { convention: "swifttailcc" }
        { convention: "win64cc" }
        { convention: "swiftcc", parameters: "ptr swifterror %error" }
        { attributes: r#""no_callee_saved_registers""# }
        { attributes: r#""no_caller_saved_registers""# }
        { prefix: ALLOCA_16 }
        { prefix: ALLOCA_16, module_flag: ALIGN_8 }
        { prefix: ALLOCA_32 }
        { prefix: ALLOCA_32, module_flag: ALIGN_32 }
        { prefix: ALLOCA_32, attributes: r#""no-realign-stack""# }
        { prefix: DYNAMIC_ALLOCA, attributes: r#""stackrealign""# }
        { attributes: r#""stackrealign" "no-realign-stack""# }
        { attributes: "alignstack(8)" }
        { attributes: r#"alignstack(32) "no-realign-stack""# }
        { triple: "x86_64-apple-macosx14.0" }
    ];
    assert_registers_match_llc(Machine::X86_64, "gr64", &variants);
}

#[test]
#[ignore = "needs LLVM 22"]
fn aarch64_registers_match_llc() {
    const STREAMING: &str = r#""target-features"="+sme" "aarch64_pstate_sm_enabled""#;
    const STREAMING_COMPATIBLE: &str = r#""target-features"="+sme" "aarch64_pstate_sm_compatible""#;
    let variants = variants![
        {}
        { convention: "graalcc" }
        { convention: "win64cc" }
        { convention: "swiftcc", parameters: "ptr swifterror %error" }
        { parameters: "[2 x double] alignstack(8) %pair" }
        { prefix: ALLOCA_16, module_flag: r#"!"override-stack-alignment", i32 8"# }
        { prefix: DYNAMIC_ALLOCA }
        { prefix: DYNAMIC_ALLOCA, attributes: STREAMING }
        { prefix: DYNAMIC_ALLOCA, attributes: STREAMING_COMPATIBLE }
        { prefix: CALL, attributes: STREAMING }
        { prefix: CALL, attributes: r#"nounwind "target-features"="+sme" "aarch64_pstate_sm_enabled""# }
        { attributes: r#""target-features"="+sme" "aarch64_pstate_sm_body""# }
        { attributes: r#""target-features"="+reserve-x20,+reserve-lr-for-ra""# }
        { triple: "arm64-apple-macosx14.0" }
        { triple: "aarch64-unknown-linux-android21" }
        { triple: "aarch64-unknown-freebsd14" }
    ];
    assert_registers_match_llc(Machine::Aarch64, "gpr64common", &variants);
}

#[test]
#[ignore = "needs LLVM 22"]
fn riscv64_registers_match_llc() {
    const LP64E: &str = r#"!"target-abi", !"lp64e""#;
    let variants = variants![
        {}
        { convention: "graalcc" }
        { attributes: r#""interrupt"="machine""# }
        { prefix: ALLOCA_16 }
        { module_flag: LP64E }
        { prefix: ALLOCA_16, module_flag: LP64E }
        { prefix: ALLOCA_16, attributes: r#""target-features"="+e""# }
        { prefix: DYNAMIC_ALLOCA, attributes: r#""stackrealign""# }
    ];
    assert_registers_match_llc(Machine::Riscv64, "gpr", &variants);
}

#[test]
#[ignore = "needs LLVM 22"]
fn s390x_registers_match_llc() {
    let variants = variants![
        {}
        { prefix: ALLOCA_32 }
        { prefix: DYNAMIC_ALLOCA }
        { attributes: r#""stackrealign""# }
        { convention: "swiftcc", parameters: "ptr swifterror %error" }
    ];
    assert_registers_match_llc(Machine::S390x, "gr64bit", &variants);
}

#[test]
#[ignore = "needs LLVM 22"]
fn vectors_spill_to_an_8_byte_aligned_stack() {
    let case = load_case("stack_alignment_8.ll", Machine::X86_64);
    for object in case.compile_objects() {
        assert_eq!(case.run_object(&object), "4 done\n");
    }
}

/// Greedy must spill nothing but pointers in `@work`, where llc spills nothing.
fn assert_constants_are_not_spilled(case: &Case, mir: &str) {
    let module = Module::parse(mir).unwrap();
    let index = (0..module.len()).find(|&index| module.name(index) == "work").unwrap();
    let allocation = allocate("greedy", &module.read(index).unwrap().function);
    assert!(allocation.slots.iter().all(|slot| slot.size == 8 && !slot.scalable), "{:?}", allocation.slots);
    assert!(!run_llc(case, &["-stop-after=virtregrewriter"], &case.ir).contains("spill-slot"));
}

#[test]
#[ignore = "needs LLVM 22"]
fn readers_of_invariant_registers_are_rematerialized() {
    for (name, machine) in [("remat_sve.ll", Machine::Aarch64), ("remat_x87.ll", Machine::X86_64)] {
        let case = load_case(name, machine);
        assert_constants_are_not_spilled(&case, &case.toolchain.ir_to_mir(&case.ir).unwrap());
        case.assert_same_output(case.compile_objects());
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn riscv64_splats_are_rematerialized() {
    let case = load_case("remat_rvv.ll", Machine::Riscv64);
    let mir = run_llc(&case, &["-stop-before=greedy"], &case.ir);
    assert_constants_are_not_spilled(&case, &mir);
    case.assert_same_output(ALLOCATORS.map(|allocator| {
        let resume = ["-x=mir", "-start-after=virtregrewriter", "-verify-machineinstrs", "-filetype=obj"];
        run_with_input(case.create_llc_command().args(resume), allocate_module(allocator, &mir)).unwrap()
    }));
}
