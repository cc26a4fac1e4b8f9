//! The number of locals in real wasm32 code is close to its lower bound.

use std::fs;

use alloc_core::analysis::{Pressure, Profile};
use alloc_core::intervals::LiveIntervals;
use alloc_core::{Function, check};
use ralab_llvm::mir::Module;
use ralab_llvm::toolchain::{Machine, Toolchain};
use workloads::corpus::{Corpus, Program};

use crate::allocate;

/// A lower bound on the locals: for each type, the maximum of its parameter count and its peak pressure.
fn compute_min_locals(function: &Function) -> usize {
    let profile = Profile::new(function);
    let (mut intervals, mut pressure) = (LiveIntervals::default(), Pressure::default());
    intervals.compute(function, &profile);
    pressure.compute(function, &intervals);
    let types = function.target().spec().classes.iter_enumerated();
    let required = types.map(|(class, spec)| {
        let parameters = function.parameters.iter().filter(|&&vreg| function.vreg_classes()[vreg] == class);
        parameters.count().max(pressure.get_max_pressure(spec.pressure_sets[0]) as usize)
    });
    required.sum()
}

/// `RALAB_PROGRAMS` names other programs of the corpus, and `--nocapture` shows the counts.
#[test]
#[ignore = "needs LLVM 22"]
fn corpus_locals_are_within_5_percent_of_the_lower_bound() {
    let corpus = Corpus { toolchain: &Toolchain::default(), machine: Machine::Wasm32, flags: &[] };
    for name in std::env::var("RALAB_PROGRAMS").unwrap_or("zlib".into()).split(',') {
        let built = corpus.build(Program::find(name).unwrap()).unwrap();
        let (mut functions, mut locals, mut min_locals) = (0, 0, 0);
        for part in &built.parts {
            let text = fs::read_to_string(&part.mir).unwrap();
            let module = Module::parse(&text).unwrap();
            for function in (0..module.len()).map(|index| module.read(index).unwrap().function) {
                let allocation = allocate("greedy", &function);
                check(&function, &allocation).unwrap();
                assert!(allocation == allocate("linear", &function));
                functions += 1;
                locals += allocation.slots.len();
                min_locals += compute_min_locals(&function);
            }
        }
        println!(
            "{name}: {functions} functions, {locals} locals, at least {min_locals}; left out: {:?}",
            built.skipped_files
        );
        assert!(
            0 < min_locals && min_locals <= locals && locals * 100 <= min_locals * 105,
            "{locals} locals for {min_locals}"
        );
    }
}
