//! The spill code that llc adds around statepoints is charged to every allocator.

use std::fmt::Write;

use alloc_core::cost::score;
use ralab_llvm::mir::Module;
use ralab_llvm::toolchain::{Machine, Toolchain, run_with_input};

use crate::folds::{build_module, score_bodies};
use crate::round_trip::{ALLOCATORS, allocate_function, diff_module_scores, score_mir};

/// A statepoint with these flags, one deopt value and one GC pointer.
fn build_statepoint(flags: u32, deopt: &str, pointer: &str) -> String {
    format!(
        "{pointer} = STATEPOINT 1, 0, 0, &poll, 2, 0, 2, {flags}, 2, 1, {deopt}, 2, 1, {pointer}(tied-def 0), \
         2, 0, 2, 1, 0, 0, csr_64"
    )
}

fn build_input(flags: u32) -> String {
    let statepoint = build_statepoint(flags, "%0", "%1");
    format!(
        "liveins: $rdi, $rsi\n%0:gr64 = COPY $rdi\n%1:gr64 = COPY $rsi\n{statepoint}\n$rax = COPY %1\nRET 0, $rax"
    )
}

#[test]
fn clobbered_and_relocated_registers_go_through_slots() {
    let in_slots = "STATEPOINT 1, 0, 0, &poll, 2, 0, 2, 0, 2, 0, 2, 1, 1, 8, %stack.0, 0, 2, 0, 2, 1, 0, 0, csr_64 \
                    :: (load store (s64) on %stack.0)";
    for (flags, allocated, expected) in [
        (0, build_statepoint(0, "$rdi", "$rbx"), (2, 1)),
        (0, build_statepoint(0, "$r12", "$rbx"), (1, 1)),
        (0, build_statepoint(0, "$rbx", "$rbx"), (1, 1)),
        (2, build_statepoint(2, "$rdi", "$rbx"), (0, 0)),
        (0, in_slots.to_owned(), (0, 0)),
    ] {
        let count = score_bodies(Machine::X86_64, &build_input(flags), &allocated).count;
        assert_eq!((count.spills, count.reloads), expected, "{allocated}");
    }
}

#[test]
fn native_allocators_are_charged_like_llvm() {
    let text = build_module(Machine::X86_64, &build_input(0));
    assert_eq!(diff_module_scores(&text), [""; 0]);
    let module = Module::parse(&text).unwrap();
    let function = module.read(0).unwrap().function;
    for allocator in ALLOCATORS {
        let count = score(&function, &allocate_function(allocator, &function)).count;
        assert!(count.spills >= 1 && count.reloads >= 1, "{allocator}: {count:?}");
    }
}

/// A function that records `count` integers and relocates `count` pointers at a call or an invoke.
fn build_ir(machine: Machine, count: usize, invokes: bool) -> String {
    let mut ir = format!(
        "target triple = \"{}\"\ndeclare void @poll()\ndeclare i32 @personality()\n\
         define void @f(ptr %source) gc \"statepoint-example\" personality ptr @personality {{\n",
        machine.triple()
    );
    for index in 0..count {
        writeln!(ir, "%i{index} = load volatile i64, ptr %source").unwrap();
        writeln!(ir, "%p{index} = load volatile ptr addrspace(1), ptr %source").unwrap();
    }
    let join =
        |prefix: &str| (0..count).map(|index| format!("{prefix}{index}")).collect::<Vec<_>>().join(", ");
    let statepoint = format!(
        "token (i64, i32, ptr, i32, i32, ...) @llvm.experimental.gc.statepoint.p0(i64 1, i32 0, \
         ptr elementtype(void ()) @poll, i32 0, i32 0, i32 0, i32 0) [ \"deopt\"({}), \"gc-live\"({}) ]",
        join("i64 %i"),
        join("ptr addrspace(1) %p")
    );
    ir += &match invokes {
        true => format!(
            "%token = invoke {statepoint} to label %next unwind label %pad\n\
             pad:\nlandingpad token cleanup\nret void\nnext:\n"
        ),
        false => format!("%token = call {statepoint}\n"),
    };
    for index in 0..count {
        let relocate = "call ptr addrspace(1) @llvm.experimental.gc.relocate.p1";
        writeln!(ir, "%r{index} = {relocate}(token %token, i32 {index}, i32 {index})").unwrap();
        writeln!(ir, "store volatile ptr addrspace(1) %r{index}, ptr %source").unwrap();
    }
    ir + "ret void\n}\n"
}

#[test]
#[ignore = "needs LLVM 22"]
fn the_charge_is_the_spill_code_that_llc_emits() {
    for (machine, count, invokes) in [
        (Machine::X86_64, 2, false),
        (Machine::X86_64, 9, false),
        (Machine::X86_64, 2, true),
        (Machine::Aarch64, 3, false),
        (Machine::Riscv64, 3, false),
    ] {
        let run_llc = |arguments: &[&str], input: &str| {
            let mut llc = Toolchain::default().llc(machine).unwrap();
            llc.args(["-max-registers-for-gc-values=16", "-use-registers-for-deopt-values"]).args(arguments);
            String::from_utf8(run_with_input(&mut llc, input).unwrap()).unwrap()
        };
        let ir = build_ir(machine, count, invokes);
        let text = run_llc(&[&format!("-stop-before={}", machine.greedy_pass())], &ir);
        assert_eq!(diff_module_scores(&text), [""; 0]);

        let module = Module::parse(&text).unwrap();
        let input = module.read(0).unwrap();
        let native_outputs = ALLOCATORS.map(|allocator| {
            [module.header(), &input.write(&allocate_function(allocator, &input.function)).unwrap()].concat()
        });
        let llvm_output = run_llc(&[&format!("-stop-after={}", machine.rewriter_pass())], &ir);
        for allocated in native_outputs.iter().chain([&llvm_output]) {
            let fixed = run_llc(&["-x=mir", "-run-pass=fixup-statepoint-caller-saved"], allocated);
            let lines = || fixed.lines().filter(|line| !line.contains("STATEPOINT"));
            let expected = ["into %stack.", "from %stack."]
                .map(|access| lines().filter(|line| line.contains(access)).count());
            let charged = score_mir(&input, allocated).count;
            assert!(expected[1] >= count, "{fixed}");
            assert_eq!([charged.spills, charged.reloads].map(|count| count as usize), expected, "{fixed}");
        }
    }
}
