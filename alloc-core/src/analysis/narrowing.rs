//! Removes registers from a target's allocation orders, to raise register pressure.
//!
//! Each bank retains a requested number of registers, with callee-saved ones in their original proportion.
//! That could make a function impossible to allocate, so a backward pass over each block then assigns
//! registers greedily to the operands of each instruction, given the live physical registers, and reinstates
//! a removed register wherever no retained one is free. The result therefore depends on the function, and may
//! retain more registers than the minimum.

use std::cmp::Reverse;

use oxc_index::index_vec;

use super::phys_liveness::UnitGroupSet;
use crate::ir::{Function, InstId, Operand, OperandFlags, VReg};
use crate::target::{BankId, ClassId, Target, TargetSpec};
use crate::util::ids;

/// The registers that are removed for one function.
///
/// They are removed from the allocation orders but not reserved, so they can still pass arguments.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Narrowing {
    removed: UnitGroupSet,
}

impl Narrowing {
    /// Retains `count` registers of each bank, and any others that an instruction of `function` requires.
    pub fn new(function: &Function, count: usize) -> Self {
        let target = function.target();
        let mut narrowing = Self { removed: UnitGroupSet::new(target) };
        for class in find_counted_classes(target) {
            let order = target.order(class);
            let total = order.regs().len();
            let retained_count = count.min(total);
            let retained_callee_saved = (retained_count * order.callee_saved.len() + total / 2) / total;
            let caller_saved =
                (order.all & !order.callee_saved).iter().skip(retained_count - retained_callee_saved);
            for index in caller_saved.chain(order.callee_saved.iter().skip(retained_callee_saved)) {
                narrowing.removed.insert_regs(target, [order.reg(index)]);
            }
        }
        narrowing.reinstate_required_regs(function);
        narrowing
    }

    /// The description of `target`, which must be the function's, without the removed registers.
    pub fn apply(&self, target: &Target) -> TargetSpec {
        let mut spec = target.spec().clone();
        let mut limit_reductions = index_vec![0; spec.pressure_sets.len()];
        for (id, class) in spec.classes.iter_mut_enumerated() {
            class.order.retain(|&reg| !self.removed.overlaps_reg(target, reg));
            if has_disjoint_regs(target, id) {
                let removed_regs =
                    target.order(id).regs().iter().filter(|&&reg| self.removed.overlaps_reg(target, reg));
                let weight = removed_regs.count() as u16 * class.pressure_weight;
                class
                    .pressure_sets
                    .iter()
                    .for_each(|&set| limit_reductions[set] = weight.max(limit_reductions[set]));
            }
        }
        for (set, reduction) in spec.pressure_sets.iter_mut().zip(limit_reductions) {
            set.limit = set.limit.saturating_sub(reduction);
        }
        spec
    }

    /// Reinstates the registers that the classes and instructions of `function` require.
    fn reinstate_required_regs(&mut self, function: &Function) {
        let target = function.target();
        let mut classes = function.vreg_classes().raw.to_vec();
        classes.sort_unstable();
        classes.dedup();
        for class in
            classes.into_iter().flat_map(|class| [Some(class), target.class(class).cross_copy]).flatten()
        {
            self.reserve_register(target, class, &mut UnitGroupSet::new(target));
        }

        for (id, block) in function.blocks().iter_enumerated() {
            let mut live = UnitGroupSet::new(target);
            live.insert_regs(target, function.succs(id).flat_map(|succ| function.live_ins(succ)).copied());
            for inst in ids(block.insts.clone()).rev() {
                self.reserve_operand_regs(function, inst, &mut live);
            }
        }
    }

    /// Reserves registers for the defs of `inst` and then for its uses, and steps `live` backward over it.
    fn reserve_operand_regs(&mut self, function: &Function, inst: InstId, live: &mut UnitGroupSet) {
        let target = function.target();
        let operands = function.operands(inst);
        let select_regs = |predicate: fn(&Operand) -> bool| {
            operands
                .iter()
                .filter(move |operand| predicate(operand))
                .filter_map(|operand| operand.reg.as_physical())
        };
        // These operands occupy their register both before and after the instruction.
        let is_live_through = |operand: &Operand| {
            operand.flags.intersects(OperandFlags::EARLY_CLOBBER | OperandFlags::TIED)
                || operand.is_partial_def()
        };
        let mut after = live.clone();
        after.insert_regs(target, select_regs(Operand::is_def));
        live.step_backward(target, select_regs(Operand::is_def), select_regs(|operand| !operand.is_def()));
        let mut before = live.clone();
        before.insert_regs(target, select_regs(is_live_through));
        if operands.iter().any(|operand| is_live_through(operand) && operand.reg.as_virtual().is_some()) {
            before.insert_regs(target, select_regs(|_| true));
            after = before.clone();
        }

        for (mut occupied, defs) in [(after, true), (before, false)] {
            let active =
                operands.iter().filter(|operand| operand.is_def() == defs || is_live_through(operand));
            let mut vregs: Vec<VReg> = active.filter_map(|operand| operand.reg.as_virtual()).collect();
            vregs.sort_unstable_by_key(|&vreg| {
                (target.order(function.vreg_classes()[vreg]).regs().len(), vreg)
            });
            vregs.dedup();
            for vreg in vregs {
                self.reserve_register(target, function.vreg_classes()[vreg], &mut occupied);
            }
        }
    }

    /// Adds a register of `class` to `occupied`. Reinstates a removed register if no other is free.
    fn reserve_register(&mut self, target: &Target, class: ClassId, occupied: &mut UnitGroupSet) {
        let free =
            target.order(class).regs().iter().copied().filter(|&reg| !occupied.overlaps_reg(target, reg));
        if let Some(reg) = free.min_by_key(|&reg| self.removed.overlaps_reg(target, reg)) {
            self.removed.remove_regs(target, [reg]);
            occupied.insert_regs(target, [reg]);
        }
    }
}

fn has_disjoint_regs(target: &Target, class: ClassId) -> bool {
    let mut covered = UnitGroupSet::new(target);
    target.order(class).regs().iter().all(|&reg| {
        let is_disjoint = !covered.overlaps_reg(target, reg);
        covered.insert_regs(target, [reg]);
        is_disjoint
    })
}

/// For each bank, the class whose members are counted as its registers. Its members are disjoint and cover
/// the most unit groups; ties go to the spill size nearest to a machine word.
fn find_counted_classes(target: &Target) -> Vec<ClassId> {
    const WORD_BYTES: u32 = 8;
    let mut candidates: Vec<(BankId, Reverse<usize>, u32, ClassId)> = Vec::new();
    for (id, class) in target.spec().classes.iter_enumerated() {
        let regs = target.order(id).regs();
        let Some(bank) = regs.first().map(|&reg| target.register(reg).bank) else { continue };
        if regs.iter().all(|&reg| target.register(reg).bank == bank) && has_disjoint_regs(target, id) {
            let group_count = regs.iter().map(|&reg| target.unit_groups(reg).len()).sum();
            candidates.push((bank, Reverse(group_count), class.spill_size.abs_diff(WORD_BYTES), id));
        }
    }
    candidates.sort_unstable();
    candidates.dedup_by_key(|&mut (bank, ..)| bank);
    candidates.into_iter().map(|(.., class)| class).collect()
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::ir::{FunctionBuilder, Inst};
    use crate::target::{ClassSpec, LaneMask, PReg, RegisterSpec, SubRegIndexSpec, Unit};

    const ANY: ClassId = ClassId::from_raw_unchecked(0);
    const ONLY_R5: ClassId = ClassId::from_raw_unchecked(1);

    /// Twelve registers, of which the last four are callee-saved.
    fn create_target() -> Arc<Target> {
        let regs = |range: std::ops::Range<usize>| range.map(PReg::new).collect::<Vec<_>>();
        let class = |order: Vec<PReg>| ClassSpec { members: order.clone(), order, ..ClassSpec::default() };
        let register =
            |unit| RegisterSpec { units: vec![(Unit::new(unit), LaneMask::ALL)], ..Default::default() };
        Arc::new(Target::new(TargetSpec {
            registers: (0..12).map(register).collect(),
            sub_reg_indices: index_vec![SubRegIndexSpec::default()],
            classes: index_vec![class(regs(0..12)), class(regs(5..6))],
            callee_saved: regs(8..12),
            ..TargetSpec::default()
        }))
    }

    /// The registers retained for a function whose one instruction reads a virtual register of each of
    /// `values`, and the physical registers `fixed`.
    fn list_retained(count: usize, values: &[ClassId], fixed: &[usize]) -> Vec<usize> {
        let mut builder = FunctionBuilder::new("f", create_target());
        builder.start_block();
        let read = OperandFlags::empty();
        let mut operands: Vec<_> = fixed.iter().map(|&reg| Operand::phys(PReg::new(reg), read)).collect();
        operands.extend(values.iter().map(|&class| Operand::virt(builder.add_vreg(class), class, read)));
        builder.add_inst(Inst::default(), operands);
        let function = builder.finish();
        let spec = Narrowing::new(&function, count).apply(function.target());
        spec.classes[ANY].order.iter().map(|reg| reg.index()).collect()
    }

    #[test]
    fn callee_saved_registers_are_retained_in_proportion() {
        assert_eq!(list_retained(3, &[ANY], &[]), [0, 1, 8]);
        assert_eq!(list_retained(6, &[ANY], &[]), [0, 1, 2, 3, 8, 9]);
        assert_eq!(list_retained(99, &[ANY], &[]).len(), 12);
    }

    #[test]
    fn registers_that_an_instruction_requires_are_retained() {
        assert_eq!(list_retained(3, &[ONLY_R5], &[]), [0, 1, 5, 8]);
        assert_eq!(list_retained(3, &[ANY; 4], &[]), [0, 1, 2, 8]);
        assert_eq!(list_retained(3, &[ANY; 2], &[0, 1, 2]), [0, 1, 3, 8]);
    }
}
