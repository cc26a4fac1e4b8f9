use alloc_core::{Operand, OperandFlags};

use super::*;
use crate::generate::tests::generate_test_functions;

#[test]
fn reduces_to_the_instruction_with_the_required_operand() {
    let is_folded_tie =
        |operand: &Operand| operand.flags.contains(OperandFlags::TIED | OperandFlags::FOLDABLE);
    let is_interesting = |function: &Function| function.all_operands().iter().any(is_folded_tie);
    let reduced: Vec<Function> = generate_test_functions(200)
        .filter(is_interesting)
        .map(|function| reduce(&function, is_interesting))
        .collect();
    assert!(reduced.len() > 10);
    for function in reduced {
        let sizes = (function.blocks().len(), function.instruction_count, function.all_operands().len());
        assert_eq!(sizes, (1, 1, 2), "{}", crate::text::format_function(&function, None));
    }
}

#[test]
fn reduction_preserves_the_entry_count() {
    let mut function = generate_test_functions(1).next().unwrap();
    function.entry_count = Some(42);
    let reduced = reduce(&function, |_| true);
    assert_eq!((reduced.instruction_count, reduced.entry_count), (0, Some(42)));
}

#[test]
fn reduces_a_loop_to_empty_blocks() {
    let has_back_edge = |function: &Function| function.edges().iter().any(|edge| edge.to <= edge.from);
    let functions: Vec<Function> = generate_test_functions(100).filter(has_back_edge).collect();
    assert!(functions.len() > 10);
    for function in functions {
        let reduced = reduce(&function, has_back_edge);
        assert!(has_back_edge(&reduced) && reduced.blocks().len() <= 3 && reduced.instruction_count == 0);
    }
}

#[test]
fn a_function_that_needs_too_many_registers_is_not_allocatable() {
    let function = |uses: &str| {
        let defs = "%a:gr32_ad = op\n%b:gr32_ad = op\n%c:gr32_ad = op";
        let file = format!("ralab 1\ntarget x86_64\nfunction f {{\nentry:\n{defs}\nop {uses}\n}}");
        crate::text::parse(&file, Default::default()).unwrap().remove(0).function
    };
    assert!(is_allocatable(&function("%a, %b")));
    assert!(!is_allocatable(&function("%a, %b, %c")));
}
