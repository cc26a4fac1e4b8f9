//! A simple allocator with an option that injects one bug.
//!
//! It spills every value, and eliminates reloads of values that are still in their registers.

use std::sync::atomic::{AtomicU32, Ordering};

use alloc_core::{
    AllocError, Allocation, Allocator, AllocatorKind, Domain, EditKind, Function, InsertPoint, InstId,
    InstKind, Location, Operand, OperandFlags, OptionInfo, PReg, Recorder, Slot, VReg, ids,
};
use workloads::MutableFunction;

/// Each bug, and the kind of failure that the fuzzer must report for it.
pub const BUGS: [(&str, &str); 17] = [
    ("forgets-calls", "wrong allocation"),
    ("forgets-aliases", "wrong allocation"),
    ("forgets-joins", "wrong allocation"),
    ("forgets-redefinitions", "wrong allocation"),
    ("ignores-early-clobbers", "wrong allocation"),
    ("ignores-partial-defs", "wrong allocation"),
    ("ignores-live-ins", "wrong allocation"),
    ("ignores-narrow-classes", "wrong allocation"),
    ("splits-any-edge", "wrong allocation"),
    ("short-slots", "wrong allocation"),
    ("needs-option", "wrong allocation"),
    ("stale-buffer", "unstable result"),
    ("global-state", "unstable result"),
    ("refuses-many-operands", "refusal"),
    ("panics-on-self-loops", "panic"),
    ("hangs-on-switches", "hang"),
    ("aborts-on-folded-ties", "crash"),
];

pub fn kind() -> AllocatorKind {
    let bugs =
        BUGS.iter().map(|&(bug, _)| bug).chain(["none", "slow-on-switches"]).collect::<Vec<_>>().leak();
    let option =
        |name, default: &str, domain| OptionInfo { name, about: "", default: default.into(), domain };
    let options = vec![
        option("bug", "none", Domain::Choice(bugs)),
        option("depth", "9", Domain::Count { max: 1_000_000 }),
        option("unused", "false", Domain::Switch),
    ];
    AllocatorKind::new("faulty", "has the bug that its `bug` option selects", options, |options| {
        let bug = options.get("bug").unwrap_or_default();
        Ok(Box::new(FaultyAllocator { bug, depth: options.get("depth").unwrap_or(9), slot_count: 0 }))
    })
}

struct FaultyAllocator {
    bug: String,
    depth: u32,
    slot_count: usize,
}

impl Allocator for FaultyAllocator {
    fn allocate(&mut self, function: &Function, _: &mut Recorder) -> Result<Allocation, AllocError> {
        self.inject_failure(function)?;
        let mut allocation = workloads::spill_all(&self.drop_constraint(function)).map_err(create_refusal)?;
        self.eliminate_reloads(function, &mut allocation);
        self.lay_out_slots(&mut allocation);
        Ok(allocation)
    }
}

fn create_refusal(inst: InstId) -> AllocError {
    AllocError::OutOfRegisters { inst, vreg: VReg::new(0), class: "any".into() }
}

impl FaultyAllocator {
    fn inject_failure(&self, function: &Function) -> Result<(), AllocError> {
        let has_switch = function.blocks().indices().any(|block| function.succs(block).len() > 2);
        let folded_tie =
            |operand: &Operand| operand.flags.contains(OperandFlags::TIED | OperandFlags::FOLDABLE);
        match self.bug.as_str() {
            "panics-on-self-loops" => assert!(function.edges().iter().all(|edge| edge.from != edge.to)),
            "hangs-on-switches" if has_switch => loop {
                std::thread::park();
            },
            "slow-on-switches" if has_switch => std::thread::sleep(std::time::Duration::from_millis(120)),
            "aborts-on-folded-ties" if function.all_operands().iter().any(folded_tie) => {
                std::process::exit(101)
            }
            "refuses-many-operands" => {
                let wide_inst = function.insts().indices().find(|&inst| function.operands(inst).len() > 4);
                return wide_inst.map_or(Ok(()), |inst| Err(create_refusal(inst)));
            }
            _ => {}
        }
        Ok(())
    }

    /// Removes from `function` the constraint that the selected bug ignores.
    fn drop_constraint(&self, function: &Function) -> Function {
        let (mut mutable, target) = (MutableFunction::from_function(function), function.target());
        let operands =
            mutable.blocks.iter_mut().flat_map(|block| &mut block.insts).flat_map(|inst| &mut inst.operands);
        match self.bug.as_str() {
            "ignores-early-clobbers" => {
                operands.for_each(|operand| operand.flags -= OperandFlags::EARLY_CLOBBER)
            }
            "ignores-partial-defs" => {
                operands.filter(|def| def.is_partial_def()).for_each(|def| def.flags |= OperandFlags::UNDEF)
            }
            "ignores-live-ins" => mutable.blocks.iter_mut().for_each(|block| block.live_ins.clear()),
            "ignores-narrow-classes" => {
                mutable.vreg_classes.iter_mut().for_each(|class| *class = target.widest_class(*class))
            }
            "splits-any-edge" => mutable
                .blocks
                .iter_mut()
                .flat_map(|block| &mut block.edges)
                .for_each(|edge| edge.splittable = true),
            _ => {}
        }
        mutable.build()
    }

    fn eliminate_reloads(&self, function: &Function, allocation: &mut Allocation) {
        let mut in_register: Vec<(VReg, PReg)> = Vec::new();
        let mut edits = std::mem::take(&mut allocation.edits).into_iter().peekable();
        for inst in function.insts().indices() {
            self.apply_inst(function, allocation, inst, &mut in_register);
            while let Some(edit) = edits.next_if(|edit| edit.insert_point == InsertPoint::After(inst)) {
                if let EditKind::Reload { to, .. } = edit.kind {
                    if in_register.contains(&(edit.vreg, to)) {
                        continue;
                    }
                    self.overwrite(function, to, &mut in_register);
                    in_register.push((edit.vreg, to));
                }
                allocation.edits.push(edit);
            }
        }
        allocation.edits.extend(edits);
    }

    /// Removes from `in_register` the values that the instruction `id` clobbers or redefines.
    fn apply_inst(
        &self,
        function: &Function,
        allocation: &Allocation,
        id: InstId,
        in_register: &mut Vec<(VReg, PReg)>,
    ) {
        let inst = function.insts()[id];
        let forgets_calls = self.bug == "forgets-calls" || self.bug == "needs-option" && self.depth == 2;
        if inst.kind == InstKind::Label && self.bug != "forgets-joins"
            || inst.call_mask.is_some() && !forgets_calls
        {
            in_register.clear();
        }
        for id in ids(function.operand_ids(id)) {
            let (operand, Location::Reg(reg)) = (function.all_operands()[id], allocation.locations[id])
            else {
                continue;
            };
            if operand.is_def() {
                self.overwrite(function, reg, in_register);
                in_register
                    .retain(|&(vreg, _)| operand.reg != vreg.into() || self.bug == "forgets-redefinitions");
            }
        }
    }

    fn overwrite(&self, function: &Function, written: PReg, in_register: &mut Vec<(VReg, PReg)>) {
        let is_aliased = |reg| function.target().overlap(reg, written) && self.bug != "forgets-aliases";
        in_register.retain(|&(_, reg)| reg != written && !is_aliased(reg));
    }

    fn lay_out_slots(&mut self, allocation: &mut Allocation) {
        static RUNS: AtomicU32 = AtomicU32::new(0);
        let create_slot = |size| Slot { size, align: 4, scalable: false };
        match self.bug.as_str() {
            "short-slots" => allocation.slots.iter_mut().for_each(|slot| slot.size = slot.size.min(8)),
            "stale-buffer" => {
                self.slot_count = self.slot_count.max(allocation.slots.len());
                allocation.slots.resize(self.slot_count, create_slot(4));
            }
            "global-state" => {
                _ = allocation.slots.push(create_slot(4 << (RUNS.fetch_add(1, Ordering::Relaxed) % 2)))
            }
            _ => {}
        }
    }
}
