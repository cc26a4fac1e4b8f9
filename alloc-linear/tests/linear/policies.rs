use std::sync::Arc;

use alloc_core::policy::{HintPolicy, Hints};
use alloc_core::{Assignment, IntervalId, Location, Recorder, RegSet};
use alloc_linear::LinearScan;

use crate::{allocate_and_check, allocate_and_score, parse_function};

#[test]
fn hints_coalesce_a_chain_of_copies() {
    let function = parse_function(
        "entry:; %a:any = load; %b:any = copy %a; tied %b = negate tied %b; $r2 = copy %b; return $r2 [terminator]",
    );
    assert_eq!(allocate_and_score("", &function).count.copies, 0);
    assert_eq!(allocate_and_score("hints=false", &function).count.copies, 1);
}

struct PreferIndex {
    index: alloc_core::OrderIndex,
    is_hard: bool,
}

impl HintPolicy for PreferIndex {
    fn suggest(&self, _: &Assignment, _: IntervalId, hints: &mut Hints) {
        if self.is_hard { hints.restrict(RegSet::single(self.index)) } else { hints.add(self.index, 1.0) }
    }
}

#[test]
fn a_users_policy_chooses_the_register() {
    let function = parse_function("entry:; %x:any = load; use %x; return [terminator]");
    let order = function.target().order(function.vreg_classes()[alloc_core::VReg::new(0)]);
    for (index, is_hard) in [(1, false), (2, true)] {
        let mut allocator = LinearScan::default().with_hint_policy(Arc::new(PreferIndex { index, is_hard }));
        let allocation = allocate_and_check(&mut allocator, &function, &mut Recorder::default());
        assert_eq!(allocation.locations[alloc_core::OperandId::new(0)], Location::Reg(order.reg(index)));
    }
}
