//! Allocations of small functions, each of which exercises one step of the algorithm, and of random ones.

use alloc_core::cost::{Score, score};
use alloc_core::{AllocError, Function, Recorder, check};
use workloads::generate::{FAMILIES, GeneratorParameters, GeneratorTargetInfo, generate_register_file};

/// Parses `body`, which starts in the entry block, for two registers that calls clobber and one that they preserve.
fn parse_function(body: &str) -> Function {
    workloads::toy::parse_function(2, &format!("entry:; {body}"))
}

fn allocate_and_score(options: &str, function: &Function) -> Score {
    let mut allocator = alloc_coloring::kind().build(options).unwrap();
    let allocation = allocator.allocate(function, &mut Recorder::default()).unwrap();
    check(function, &allocation).unwrap();
    score(function, &allocation)
}

#[test]
fn optimistic_coloring_colors_a_cycle_of_four_with_two_registers() {
    let function = parse_function(
        "%a:two = load; -> loop
         loop:; %b:two = load; use %a; %c:two = load; use %b; %d:two = load; use %c; %a = load; use %d
         branch [terminator]; -> loop 9, exit 1
         exit:; ret [terminator]",
    );
    assert_eq!(allocate_and_score("", &function).count.reloads, 0);
    assert_ne!(allocate_and_score("optimistic=false", &function).count.reloads, 0);
}

#[test]
fn every_test_coalesces_a_chain_of_copies_with_a_physical_register() {
    let function = parse_function(
        "%a:two = load; -> second
         second:; %b:two = copy %a; -> third
         third:; $r1 = copy %b; ret $r1 [terminator]",
    );
    for test in ["briggs", "george", "both", "aggressive"] {
        let score = allocate_and_score(&format!("coalescing={test},biased=false"), &function);
        assert_eq!(score.count.copies, 0, "coalescing={test}");
    }
    assert_eq!(allocate_and_score("coalescing=none,biased=false", &function).count.copies, 1);
}

#[test]
fn conservative_coalescing_keeps_a_copy_whose_removal_would_spill() {
    // The graph is the path a - x - y - b. Merging its ends makes a triangle.
    let function = parse_function(
        "%b:two = load; -> loop
         loop:; %y:two = load; use %b; %x:two = load; use %y; %a:two = load; use %x; %b = copy %a
         branch [terminator]; -> loop 9, exit 1
         exit:; ret [terminator]",
    );
    let conservative = allocate_and_score("", &function);
    assert_eq!((conservative.count.reloads, conservative.count.copies), (0, 1));
    assert_ne!(allocate_and_score("coalescing=aggressive", &function).count.reloads, 0);
}

#[test]
fn the_value_with_the_lowest_spill_cost_is_spilled() {
    let function = parse_function(
        "%cold:two = load; %a:two = load; %b:two = load; -> loop
         loop:; use %a, %b; branch [terminator]; -> loop 99, exit 1
         exit:; use %cold; ret [terminator]",
    );
    assert!((allocate_and_score("", &function).cost() - 5.0).abs() < 1e-3);
}

#[test]
fn a_priced_callee_saved_register_is_not_used_for_a_cheaper_spill() {
    let function = parse_function(
        "%a:any = load; call [frame, mask c]; branch [terminator]; -> cold 1, exit 9
         cold:; use %a; -> exit
         exit:; ret [terminator]",
    );
    assert_eq!(allocate_and_score("price-callee-saved=false", &function).count.saves, 1);
    assert_eq!(allocate_and_score("price-callee-saved=true", &function).count.saves, 0);
}

#[test]
fn a_function_with_too_many_edges_is_refused() {
    let defs = (0..10_100).map(|index| format!("%v{index}:any = load;"));
    let uses = (0..10_100).map(|index| format!("use %v{index};"));
    let function = parse_function(&(defs.chain(uses).collect::<String>() + "ret [terminator]"));
    let result = alloc_coloring::kind().build("").unwrap().allocate(&function, &mut Recorder::default());
    assert!(matches!(result, Err(AllocError::Unsupported(message)) if message.contains("limit is 50000000")));
}

#[test]
fn random_functions_pass_the_checker() {
    let options =
        ["", "coalescing=aggressive", "coalescing=george,optimistic=false", "price-callee-saved=true"];
    for seed in 0..40 {
        let target = alloc_core::Target::new(generate_register_file(seed));
        let target = GeneratorTargetInfo::new(target.into()).unwrap();
        let mut parameters = GeneratorParameters::default();
        parameters.set("size", "150").unwrap();
        allocate_and_score(options[seed as usize % 4], &FAMILIES[0].generate(&target, &parameters, seed));
    }
}
