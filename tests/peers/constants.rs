//! A constant costs the instructions that llc expands it to.

use std::fmt::Write;
use std::path::Path;

use alloc_core::cost::score;
use ralab_llvm::mir::Module;
use ralab_llvm::targets::OpcodeFlags;
use ralab_llvm::toolchain::{Machine, Toolchain, run_with_input};
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use workloads::text;

use crate::round_trip::allocate_function;

/// A bitmask immediate, a few 16-bit chunks, or a combination of those.
fn generate_immediate(rng: &mut ChaCha8Rng) -> u64 {
    let generate_bitmask = |rng: &mut ChaCha8Rng| {
        let period = 1 << rng.random_range(1..=6);
        let run = (1u64 << rng.random_range(1..period)) - 1;
        (0..64)
            .step_by(period)
            .fold(0, |bits, shift| bits | run << shift)
            .rotate_left(rng.random_range(0..64))
    };
    let (first, second, bits) = (generate_bitmask(rng), generate_bitmask(rng), rng.random::<u64>());
    let chunks = (0..4).filter(|_| rng.random()).fold(0, |mask, index| mask | 0xffff << (16 * index));
    let low_word = bits | u64::MAX << 32;
    let value = match rng.random_range(0..8) {
        0 => bits & chunks,
        1 => first & !chunks | bits & chunks,
        2 => first | second,
        3 => first ^ second,
        4 => bits << 32 | bits & 0xffff_ffff,
        5 => (low_word | chunks) ^ (low_word | chunks) << rng.random_range(17..48),
        6 => (first ^ bits & chunks) >> rng.random_range(0..64),
        _ => bits,
    };
    if rng.random() { value } else { !value }
}

/// For each function of `ir`: how many cheap, plain and loading instructions the cost model counts before
/// allocation, and llc's assembly without the return.
fn compile_functions(machine: Machine, flags: &[&str], ir: &str) -> Vec<([u8; 3], Vec<String>)> {
    let ir = format!("target triple = \"{}\"\n{ir}", machine.triple());
    let run_llc = |stop: Option<String>| {
        // Without the toolchain's flags, which fix the relocation model.
        let mut command =
            std::process::Command::new(Toolchain::default().llc(machine).unwrap().get_program());
        String::from_utf8(run_with_input(command.args(flags).args(stop), &ir).unwrap()).unwrap()
    };
    let (mir, assembly) = (run_llc(Some(format!("-stop-before={}", machine.greedy_pass()))), run_llc(None));
    let module = Module::parse(&mir).unwrap();
    let bodies = assembly.split("-- Begin function").skip(1).map(|body| {
        let lines =
            body.lines().filter_map(|line| line.strip_prefix('\t')).filter(|line| !line.starts_with('.'));
        lines.take_while(|line| !line.starts_with("ret") && *line != "br\t%r14").map(String::from).collect()
    });
    let counts = (0..module.len()).map(|index| {
        let listing = module.listing(index).unwrap();
        let code = listing.insts.iter().filter(|inst| !inst.is(OpcodeFlags::META | OpcodeFlags::RETURN));
        let costs = code.filter(|inst| inst.name != "COPY").map(|inst| listing.remat_cost(inst));
        costs.reduce(|sum, cost| sum.checked_add(cost).unwrap()).map_or([1, 0, 0], |sum| sum.get_counts())
    });
    let functions: Vec<_> = counts.zip(bodies).collect();
    assert_eq!(functions.len(), ir.matches("define ").count());
    functions
}

fn build_integer_functions(count: usize, attributes: &str) -> String {
    let (mut rng, mut ir) = (ChaCha8Rng::seed_from_u64(7), String::new());
    for index in 0..count {
        let value = generate_immediate(&mut rng);
        let (kind, value) = match index % 8 {
            0 => ("i32", i64::from(value as i32)),
            1 => ("i64", i64::from(value as i8)),
            _ => ("i64", value.cast_signed()),
        };
        writeln!(ir, "define {kind} @f{index}() nounwind {attributes} {{ ret {kind} {value} }}").unwrap();
    }
    ir
}

#[test]
#[ignore = "needs LLVM 22"]
fn aarch64_immediates_cost_what_llc_emits() {
    let mut lengths = [0; 5];
    for (counts, assembly) in compile_functions(Machine::Aarch64, &[], &build_integer_functions(1500, "")) {
        let plain_count =
            assembly[1..].iter().filter(|line| line.contains("movk") || line.contains("lsl")).count();
        assert_eq!(counts.map(usize::from), [assembly.len() - plain_count, plain_count, 0], "{assembly:?}");
        lengths[assembly.len()] += 1;
    }
    assert!(lengths[1..].iter().all(|&count| count > 100), "{lengths:?}");
}

#[test]
#[ignore = "needs LLVM 22"]
fn constants_and_addresses_have_as_many_instructions_as_llc_emits() {
    let others = "
        @local = internal global i64 0
        @extern = external global i64
        define ptr @get_local() nounwind { ret ptr @local }
        define ptr @get_extern() nounwind { ret ptr @extern }
        define ptr @get_function() nounwind { ret ptr @get_local }
        define double @get_zero() nounwind { ret double 0.0 }
        define double @get_fraction() nounwind { ret double 0.1 }";
    let ir = [others, &build_integer_functions(60, "")].concat();
    let (pic, fixed) = ("-relocation-model=pic", "-relocation-model=static");
    for (machine, flags, ir) in [
        (Machine::X86_64, &[pic][..], &ir),
        (Machine::X86_64, &[pic], &build_integer_functions(24, "minsize")),
        (Machine::Aarch64, &[pic], &ir),
        (Machine::Riscv64, &[pic], &ir),
        (Machine::Riscv64, &[fixed, "-riscv-use-rematerializable-movimm"], &ir),
        (Machine::S390x, &[fixed], &ir),
    ] {
        for (counts, assembly) in compile_functions(machine, flags, ir) {
            assert_eq!(usize::from(counts.iter().sum::<u8>()), assembly.len(), "{machine}: {assembly:?}");
        }
    }
}

/// A constant of this cost is live across a call that clobbers every register, and a loop then uses it.
fn build_loop(remat_cost: &str, trip_count: u32) -> String {
    format!(
        "ralab 1\ntarget x86_64\nfunction f {{
        entry:
          %k:gr64 = const [remat {remat_cost}]
          -> loop
        loop:
          call [frame, mask csr_noregs]
          store %k
          branch [terminator]
          -> loop {}, exit 1
        exit:
          ret [terminator]\n}}\n",
        trip_count - 1
    )
}

#[test]
fn allocators_reload_a_constant_only_where_that_is_cheaper() {
    for (remat_cost, trip_count, expected) in [
        ("cheap + plain + plain + plain", 100, 320.0),
        ("plain + load", 2, 10.0),
        ("plain + load", 100, 5.0 + 1.0 + 400.0),
    ] {
        let file = build_loop(remat_cost, trip_count);
        let function = text::parse(&file, text::Context::default()).unwrap().remove(0).function;
        assert!(text::write(&function, None).contains(&format!("[remat {remat_cost}]")));
        for allocator in ["greedy", "linear"] {
            let costs = score(&function, &allocate_function(allocator, &function)).costs;
            let cost = costs.remats + costs.spills + costs.reloads;
            assert!((cost - expected).abs() < 0.01, "{allocator}, {remat_cost}: {costs:?}");
        }
    }
}

#[test]
fn a_malformed_remat_cost_is_refused() {
    for (remat_cost, expected) in [
        ("cheap +".to_owned(), "expected `cheap`, `plain` or `load`"),
        (["load"; 256].join(" + "), "more than 255 instructions"),
    ] {
        let error = text::parse(&build_loop(&remat_cost, 2), text::Context::default()).err().unwrap();
        assert!(error.to_string().contains(expected), "{error}");
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn greedy_builds_a_wide_constant_outside_the_inner_loop() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/peers/wide_constant.c");
    let text =
        Toolchain::default().source_to_mir(&source, Machine::Aarch64, &["-fno-unroll-loops".into()]).unwrap();
    let module = Module::parse(&text).unwrap();
    let function = module.read(0).unwrap().function;
    let score = score(&function, &allocate_function("greedy", &function));
    // The inner loop is entered 0.01 times per call, and its body runs 0.32 times.
    assert!(score.weighted.remats < 0.02, "{score:?}");
    assert!((score.costs.remats / score.weighted.remats - 3.2).abs() < 1e-4, "{score:?}");
}
