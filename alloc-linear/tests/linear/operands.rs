use alloc_core::{AllocError, Decision, InstId, Recorder};

use crate::{allocate_and_check, allocate_and_score, assert_near, parse_function};

#[test]
fn a_single_read_from_memory_is_folded() {
    let function =
        parse_function("entry:; %x:one = load; %y:one = load; add %y, fold %x; return [terminator]");
    let count = allocate_and_score("", &function).count;
    assert_eq!((count.spills, count.reloads), (1, 1));
    let result =
        alloc_linear::kind().build("fold=false").unwrap().allocate(&function, &mut Recorder::default());
    std::assert_matches!(result, Err(AllocError::OutOfRegisters { inst, .. }) if inst == InstId::new(3));
}

#[test]
fn a_constant_that_loses_its_register_is_rematerialized_at_its_cold_use() {
    let function = parse_function(
        "entry:; %k:one = constant [remat plain]; $r0 = wipe; branch [terminator]; -> cold 1, done 9
         cold:; use %k; -> done
         done:; return [terminator]",
    );
    assert_near(allocate_and_score("", &function).cost(), 0.1);
    assert_eq!(allocate_and_score("remat=false", &function).count.reloads, 1);
}

#[test]
fn operands_with_only_one_solution_get_an_exact_search() {
    let function = parse_function(
        "entry:; %a:three = load; %b:two = load; %c:one = load; $r0, $r1, $r2, $s0, $s1 = wipe
         use %a, %b, %c; use %a; return [terminator]",
    );
    let mut recorder = Recorder::default();
    allocate_and_check(&mut alloc_linear::LinearScan::default(), &function, &mut recorder);
    assert_eq!(recorder.count(Decision::InstructionSplit), 3);
}

#[test]
fn an_eviction_is_traced_with_its_evictor() {
    let function =
        parse_function("entry:; %0:one = load; %1:one = load; use %1; use %0; return [terminator]");
    let mut recorder = Recorder::tracing();
    allocate_and_check(&mut alloc_linear::LinearScan::default(), &function, &mut recorder);
    let trace = recorder.trace.unwrap();
    let evictions = trace.events.iter().filter(|event| event.decision == Decision::Evicted);
    let pairs: Vec<_> =
        evictions.map(|event| (event.vreg.index(), event.other.map(|other| other.index()))).collect();
    assert_eq!(pairs, [(0, Some(1))]);
    assert_eq!(trace.assigned_segments.len(), 3);
}

#[test]
fn fuzzer_regressions_are_allocated_correctly() {
    for text in [include_str!("cases/scratch-in-a-pair.ra"), include_str!("cases/inflate-then-rescan.ra")] {
        let function = workloads::text::parse(text, Default::default()).unwrap().remove(0).function;
        for options in ["", "edge-loads=false"] {
            allocate_and_check(
                &mut *alloc_linear::kind().build(options).unwrap(),
                &function,
                &mut Recorder::default(),
            );
        }
    }
}
