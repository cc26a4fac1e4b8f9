//! Small random changes to an allocation.

use alloc_core::{
    Allocation, Edit, EditKind, Function, InsertPoint, InstDisposition, InstKind, LaneMask, Location,
    Operand, OperandFlags, OperandId, PReg, VReg, ids,
};
use rand::RngExt;
use rand::seq::IteratorRandom;
use workloads::generate::Random;

pub struct Mutation {
    pub name: &'static str,
    /// Whether the mutation violates a constraint even if no value changes.
    pub is_always_wrong: bool,
    /// Returns `None` if the mutation does not apply to the allocation.
    pub apply: fn(&mut Mutant) -> Option<()>,
}

const fn possibly_invalid(name: &'static str, apply: fn(&mut Mutant) -> Option<()>) -> Mutation {
    Mutation { name, is_always_wrong: false, apply }
}

const fn always_invalid(name: &'static str, apply: fn(&mut Mutant) -> Option<()>) -> Mutation {
    Mutation { name, is_always_wrong: true, apply }
}

pub const MUTATIONS: &[Mutation] = &[
    possibly_invalid("drop an edit", |mutant| mutant.remove_random_edit().map(drop)),
    possibly_invalid("move an edit", |mutant| {
        mutant.remove_random_edit().and_then(|edit| mutant.insert_near(edit))
    }),
    possibly_invalid("repeat an edit", |mutant| {
        mutant.choose_edit(|_| true).cloned().and_then(|edit| mutant.insert_near(edit))
    }),
    possibly_invalid("add a copy", add_copy),
    possibly_invalid("move an operand", move_operand),
    possibly_invalid("swap two registers", swap_registers),
    possibly_invalid("move a value", move_value),
    possibly_invalid("change a move's width", change_move_width),
    possibly_invalid("drop lanes of a copy", drop_lanes),
    possibly_invalid("overlap two slots", overlap_slots),
    possibly_invalid("delete an instruction", delete_instruction),
    possibly_invalid("remat over live flags", remat_over_flags),
    possibly_invalid("replace with a remat", replace_with_remat),
    always_invalid("use a reserved register", |mutant| assign_invalid_register(mutant, true)),
    always_invalid("use another class", |mutant| assign_invalid_register(mutant, false)),
    always_invalid("shrink a slot", shrink_slot),
    always_invalid("break a tie", break_tie),
];

pub struct Mutant<'a> {
    pub function: &'a Function,
    pub allocation: Allocation,
    pub random: &'a mut Random,
}

impl Mutant<'_> {
    fn choose_edit(&mut self, predicate: impl Fn(&Edit) -> bool) -> Option<&mut Edit> {
        self.allocation.edits.iter_mut().filter(|edit| predicate(edit)).choose(self.random)
    }

    fn remove_random_edit(&mut self) -> Option<Edit> {
        (0..self.allocation.edits.len()).choose(self.random).map(|index| self.allocation.edits.remove(index))
    }

    /// Inserts `edit` at a random valid insert point within two instructions of its current one.
    fn insert_near(&mut self, edit: Edit) -> Option<()> {
        let function = self.function;
        let nearby_inst = match edit.insert_point {
            InsertPoint::After(inst) => inst,
            InsertPoint::Edge(edge) => function.blocks()[function.edges()[edge].from].last(),
        };
        let insts = function.insts().indices().filter(|inst| inst.index().abs_diff(nearby_inst.index()) <= 2);
        let edges = function
            .succ_edges(function.block_of(nearby_inst))
            .filter(|&edge| function.edges()[edge].splittable);
        let after_insts =
            insts.filter(|&inst| !function.insts()[inst].is_terminator()).map(InsertPoint::After);
        let point = after_insts.chain(edges.map(InsertPoint::Edge)).choose(self.random)?;
        let first = self.allocation.edits.partition_point(|other| other.insert_point < point);
        let index = first + self.random.random_range(0..=self.allocation.edits_at(point).len());
        self.allocation.edits.insert(index, Edit { insert_point: point, ..edit });
        Some(())
    }

    /// Chooses a virtual operand that satisfies `predicate` and is in a register.
    fn choose_operand(&mut self, predicate: impl Fn(&Operand) -> bool) -> Option<(OperandId, VReg, PReg)> {
        let operands =
            self.function.all_operands().iter_enumerated().filter(|(_, operand)| predicate(operand));
        let candidates = operands.filter_map(|(id, operand)| match self.allocation.locations[id] {
            Location::Reg(reg) => Some((id, operand.reg.as_virtual()?, reg)),
            _ => None,
        });
        candidates.choose(self.random)
    }

    fn choose_other_register(&mut self, vreg: VReg, reg: PReg) -> Option<PReg> {
        let order = self.function.target().order(self.function.vreg_classes()[vreg]);
        order.regs().iter().copied().filter(|&other| other != reg).choose(self.random)
    }

    /// Applies `change` to the locations in the operands and edits of the virtual registers that satisfy
    /// `predicate`.
    fn relocate(&mut self, predicate: impl Fn(VReg) -> bool, change: impl Fn(Location) -> Location) {
        for (operand, location) in self.function.all_operands().iter().zip(&mut self.allocation.locations) {
            if operand.reg.as_virtual().is_some_and(&predicate) {
                *location = change(*location);
            }
        }
        for edit in self.allocation.edits.iter_mut().filter(|edit| predicate(edit.vreg)) {
            let (regs, slot) = match &mut edit.kind {
                EditKind::Copy { from, to, .. } => (vec![from, to], None),
                EditKind::Spill { from: reg, to: slot } | EditKind::Reload { from: slot, to: reg } => {
                    (vec![reg], Some(slot))
                }
                EditKind::Remat { to, .. } => (vec![to], None),
            };
            for reg in regs {
                if let Location::Reg(new) = change(Location::Reg(*reg)) {
                    *reg = new;
                }
            }
            if let Some(slot) = slot
                && let Location::Slot(new) = change(Location::Slot(*slot))
            {
                *slot = new;
            }
        }
    }
}

fn add_copy(mutant: &mut Mutant) -> Option<()> {
    let (id, vreg, from) = mutant.choose_operand(|_| true)?;
    let inst =
        mutant.function.insts().indices().find(|&inst| mutant.function.operand_ids(inst).contains(&id))?;
    let kind = EditKind::Copy { from, to: mutant.choose_other_register(vreg, from)?, lanes: LaneMask::ALL };
    mutant.insert_near(Edit { insert_point: InsertPoint::After(inst), vreg, kind })
}

fn move_operand(mutant: &mut Mutant) -> Option<()> {
    let (id, vreg, reg) = mutant.choose_operand(|_| true)?;
    mutant.allocation.locations[id] = Location::Reg(mutant.choose_other_register(vreg, reg)?);
    Some(())
}

fn swap_registers(mutant: &mut Mutant) -> Option<()> {
    let (_, vreg, reg) = mutant.choose_operand(|_| true)?;
    let [a, b] = [reg, mutant.choose_other_register(vreg, reg)?].map(Location::Reg);
    mutant.relocate(
        |_| true,
        |old| {
            if old == a {
                b
            } else if old == b {
                a
            } else {
                old
            }
        },
    );
    Some(())
}

fn move_value(mutant: &mut Mutant) -> Option<()> {
    let (_, vreg, reg) = mutant.choose_operand(|_| true)?;
    let new = Location::Reg(mutant.choose_other_register(vreg, reg)?);
    mutant.relocate(|other| other == vreg, |old| if old == Location::Reg(reg) { new } else { old });
    Some(())
}

/// Gives a move another virtual register, and so another width, with the aliasing registers of that class.
fn change_move_width(mutant: &mut Mutant) -> Option<()> {
    let (function, target) = (mutant.function, mutant.function.target());
    let (_, vreg, _) = mutant.choose_operand(|_| true)?;
    let regs = target.order(target.widest_class(function.vreg_classes()[vreg])).regs();
    let edit = mutant.choose_edit(|edit| !matches!(edit.kind, EditKind::Remat { .. }))?;
    let endpoints = match &mut edit.kind {
        EditKind::Copy { from, to, .. } => vec![from, to],
        EditKind::Spill { from: reg, .. }
        | EditKind::Reload { to: reg, .. }
        | EditKind::Remat { to: reg, .. } => vec![reg],
    };
    for reg in endpoints {
        *reg = *regs.iter().find(|&&other| target.overlap(other, *reg))?;
    }
    edit.vreg = vreg;
    Some(())
}

fn drop_lanes(mutant: &mut Mutant) -> Option<()> {
    let (function, retained_lanes) = (mutant.function, LaneMask(mutant.random.random()));
    let is_tracked = |edit: &Edit| function.target().tracks_lanes(function.vreg_classes()[edit.vreg]);
    let edit = mutant.choose_edit(|edit| is_tracked(edit) && matches!(edit.kind, EditKind::Copy { .. }))?;
    let EditKind::Copy { lanes, .. } = &mut edit.kind else { return None };
    *lanes &= retained_lanes;
    Some(())
}

fn overlap_slots(mutant: &mut Mutant) -> Option<()> {
    let [a, b] = mutant.allocation.slots.indices().sample(mutant.random, 2)[..] else { return None };
    mutant.relocate(|_| true, |old| if old == Location::Slot(a) { Location::Slot(b) } else { old });
    Some(())
}

fn delete_instruction(mutant: &mut Mutant) -> Option<()> {
    let insts = mutant.function.insts().iter_enumerated();
    let (inst, _) = insts
        .filter(|(_, inst)| inst.kind == InstKind::Copy || inst.remat.is_some())
        .choose(mutant.random)?;
    mutant.allocation.dispositions[inst] = InstDisposition::Deleted;
    for id in ids(mutant.function.operand_ids(inst)) {
        if mutant.function.all_operands()[id].reg.as_virtual().is_some() {
            mutant.allocation.locations[id] = Location::Nowhere;
        }
    }
    Some(())
}

fn remat_over_flags(mutant: &mut Mutant) -> Option<()> {
    let edit = mutant.choose_edit(|edit| matches!(edit.kind, EditKind::Remat { flag_safe: true, .. }));
    match edit.map(|edit| &mut edit.kind) {
        Some(EditKind::Remat { flag_safe, .. }) => *flag_safe = false,
        _ => {
            *mutant
                .allocation
                .dispositions
                .iter_mut()
                .find(|disposition| **disposition == InstDisposition::FlagSafe)? = InstDisposition::Kept
        }
    }
    Some(())
}

/// Replaces an edit that fills a register by a remat of some def of its value, from any inputs.
fn replace_with_remat(mutant: &mut Mutant) -> Option<()> {
    let function = mutant.function;
    let inst = function
        .insts()
        .indices()
        .filter(|&inst| function.insts()[inst].remat.is_some())
        .choose(mutant.random)?;
    let (def, uses) = function.operands(inst).split_first()?;
    let inputs = uses.iter().filter(|input| input.reg.as_virtual().is_some());
    let inputs =
        inputs.map(|input| function.target().order(input.class).regs().iter().copied().choose(mutant.random));
    let inputs = inputs.collect::<Option<_>>()?;
    let edit = mutant.choose_edit(|edit| def.reg == edit.vreg.into())?;
    let (EditKind::Copy { to, .. } | EditKind::Reload { to, .. } | EditKind::Remat { to, .. }) = edit.kind
    else {
        return None;
    };
    edit.kind = EditKind::Remat { inst, to, inputs, flag_safe: false };
    Some(())
}

/// Moves all occurrences of a value to a reserved register, or to one outside its class.
fn assign_invalid_register(mutant: &mut Mutant, is_reserved: bool) -> Option<()> {
    let target = mutant.function.target();
    let (id, vreg, reg) = mutant.choose_operand(|_| true)?;
    let members = &target.class(mutant.function.all_operands()[id].class).members;
    let predicate =
        |other: &PReg| target.is_reserved(*other) == is_reserved && members.contains(other) == is_reserved;
    let new = Location::Reg(target.spec().registers.indices().filter(predicate).choose(mutant.random)?);
    mutant.relocate(|other| other == vreg, |old| if old == Location::Reg(reg) { new } else { old });
    Some(())
}

fn shrink_slot(mutant: &mut Mutant) -> Option<()> {
    let edit = mutant.choose_edit(|edit| matches!(edit.kind, EditKind::Spill { .. }))?.clone();
    let EditKind::Spill { to, .. } = edit.kind else { return None };
    mutant.allocation.slots[to].size =
        mutant.function.target().class(mutant.function.vreg_classes()[edit.vreg]).spill_size - 1;
    Some(())
}

fn break_tie(mutant: &mut Mutant) -> Option<()> {
    let (id, vreg, reg) = mutant.choose_operand(|operand| operand.flags.contains(OperandFlags::TIED))?;
    mutant.allocation.locations[id] = Location::Reg(mutant.choose_other_register(vreg, reg)?);
    Some(())
}
