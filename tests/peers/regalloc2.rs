use alloc_core::cost::score;
use alloc_core::{AllocError, AllocatorKind, Function, Recorder};
use ralab::peers::regalloc2::{fast, ion};
use ralab_llvm::mir::Module;
use ralab_llvm::targets;
use ralab_llvm::toolchain::Machine;
use workloads::generate::{Family, GeneratorParameters, GeneratorTargetInfo};
use workloads::{sample, text};

/// The cost of the peer's allocation, which must pass the checker.
fn compute_cost(peer: &AllocatorKind, function: &Function) -> Result<f64, AllocError> {
    let allocation = peer.build("").unwrap().allocate(function, &mut Recorder::default())?;
    if let Err(error) = alloc_core::check(function, &allocation) {
        panic!("{}: {error}\n{}", peer.name, text::format_function(function, Some(&allocation)));
    }
    Ok(score(function, &allocation).cost())
}

#[test]
fn both_allocate_the_risc_v_sample_and_ion_costs_less() {
    let mut totals = [0.0; 2];
    for program in sample::PROGRAMS {
        let module = Module::parse(sample::get_input_mir(Machine::Riscv64, program).unwrap()).unwrap();
        for index in 0..module.len() {
            let function = module.read(index).unwrap().function;
            for (total, peer) in totals.iter_mut().zip([ion(), fast()]) {
                *total += compute_cost(&peer, &function)
                    .unwrap_or_else(|error| panic!("{}: {error}", function.name))
                    .ln_1p();
            }
        }
    }
    assert!(totals[0] < totals[1], "{totals:?}");
}

#[test]
fn unconstrained_functions_are_supported_and_all_allocations_pass_the_checker() {
    for target in ["x86_64", "aarch64", "riscv64", "s390x"] {
        let target_info = GeneratorTargetInfo::new(targets::get_builtin_target(target).unwrap()).unwrap();
        let mut checked_count = 0;
        for seed in 0..60 {
            let constraint_rate = (seed % 4) as f64 * 0.02;
            let parameters = GeneratorParameters {
                size: 80,
                constraints: 3.0 * constraint_rate,
                edge_case_rate: constraint_rate,
                ..GeneratorParameters::default()
            };
            let function = Family::find("random").unwrap().generate(&target_info, &parameters, seed);
            for peer in [ion(), fast()] {
                match compute_cost(&peer, &function) {
                    Ok(_) => checked_count += usize::from(constraint_rate > 0.0),
                    Err(AllocError::Unsupported(_)) if constraint_rate > 0.0 => {}
                    Err(error) => panic!("seed {seed} on {target}: {error}"),
                }
            }
        }
        assert!(checked_count >= 5, "only {checked_count} constrained functions were checked on {target}");
    }
}

fn parse_function(target: &str, body: &str) -> Function {
    let file = format!("ralab 1\ntarget {target}\nfunction f {{\nentry:\n{}\n}}\n", body.replace(';', "\n"));
    text::parse(&file, text::Context::default()).unwrap().remove(0).function
}

#[test]
fn unsupported_features_are_named_in_the_error() {
    for (peer, target, body, expected) in [
        (ion(), "aarch64", "%pair:qq = load; %q:fpr128 = op; ret %pair [terminator]", "aliasing"),
        (fast(), "x86_64", "%n:gr64 = loop [terminator]; -> next; next:; use %n", "branch that defines"),
        (fast(), "x86_64", "$rdx = op; $rdx = op $rdx; use $rdx; %byte:gr8 = op", "only part of a register"),
    ] {
        let error = compute_cost(&peer, &parse_function(target, body)).unwrap_err();
        assert!(matches!(&error, AllocError::Unsupported(reason) if reason.contains(expected)), "{error}");
    }
}

#[test]
fn narrow_values_cross_blocks_in_slots() {
    for (target, body) in [
        ("riscv64", "%wide:gpr = op; %w:gprf32 = op; %h:gprf16 = copy %w.sub_16; -> next; next:; use %h"),
        ("x86_64", "%x:fr64 = op; -> next; next:; $xmm0 = copy %x; use $xmm0"),
    ] {
        assert!(compute_cost(&fast(), &parse_function(target, body)).unwrap() >= 5.0, "a spill and a reload");
    }
}
