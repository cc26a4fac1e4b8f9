//! Reduces a register file to banks of interchangeable register units.
//!
//! The relaxation follows only the part of a value that is in its register's *low unit*: the unit at bit
//! offset 0. Two different values never share a unit, whatever their classes, lanes and aliasing. A *bank* is
//! a set of units between which the function's copies and edits can move such a part, so its size bounds the
//! number of values that are in registers at once.

use alloc_core::target::SaveSet;
use alloc_core::{
    ClassId, Function, InstId, InstKind, MaskId, Operand, OperandId, PReg, SubRegIdx, Target, Unit,
    define_ids,
};
use hashbrown::{HashMap, HashSet};
use oxc_index::{IndexVec, index_vec};
use smallvec::SmallVec;

define_ids! {
    /// A bank of the relaxation. It need not be one of the target's.
    BankIndex(u32) = "bank{}";
}

/// A set of register units that is closed under moves.
#[derive(Default)]
pub struct Bank {
    pub units: Vec<Unit>,
    /// The units that hold a value only if their register is saved.
    pub callee_saved: Vec<Unit>,
    /// The number of `callee_saved` units that the function's own defs force it to save.
    pub forced_count: usize,
    /// The largest number of values that one move of a wide register can carry.
    pub values_per_move: usize,
}

impl Bank {
    /// The number of units whose use costs no additional save.
    pub fn get_free_count(&self) -> usize {
        self.units.len() - self.callee_saved.len() + self.forced_count
    }
}

pub struct MoveCosts {
    pub reload: f64,
    pub spill: f64,
    /// The cost of getting a value that is in a register into another one, by a copy or a reload.
    pub copy: f64,
}

pub struct Banks {
    pub banks: IndexVec<BankIndex, Bank>,
    pub unit_banks: IndexVec<Unit, Option<BankIndex>>,
    /// For each operand that accesses the low unit of its register: that unit or, for a virtual register,
    /// any unit of its bank.
    pub operand_units: IndexVec<OperandId, Option<Unit>>,
    /// The registers that every allocation saves.
    pub forced_saves: SaveSet,
    /// The largest number of units in `banks` that one callee-saved register contains.
    pub units_per_save: usize,
}

/// The unit of `reg` at bit offset 0 or, if offsets are unknown, the one with the lowest lane.
pub fn find_low_unit(target: &Target, reg: PReg) -> Option<Unit> {
    let low_parts = target.register(reg).sub_registers.iter().filter_map(|&(index, part)| {
        let index = &target.spec().sub_reg_indices[index];
        index.bits.filter(|&(offset, _)| offset == 0).map(|(_, size)| ((size, index.lanes.first()), part))
    });
    let part = low_parts.min().map_or(reg, |(_, part)| part);
    target.register(part).units.iter().min_by_key(|(_, lanes)| lanes.first()).map(|&(unit, _)| unit)
}

pub fn iter_units(target: &Target, reg: PReg) -> impl Iterator<Item = Unit> {
    target.register(reg).units.iter().map(|&(unit, _)| unit)
}

/// Whether the checker ignores the value of `reg`.
fn is_untracked(target: &Target, reg: PReg) -> bool {
    target.is_reserved(reg) || target.register(reg).constant
}

/// The registers that `operand` may access.
fn list_accessed_regs(target: &Target, operand: &Operand) -> SmallVec<PReg, 32> {
    match operand.reg.as_physical() {
        Some(reg) => Some(reg).filter(|&reg| !is_untracked(target, reg)).into_iter().collect(),
        None => {
            let regs = target.order(target.widest_class(operand.class)).regs().iter();
            regs.filter_map(|&reg| target.sub_reg(reg, operand.sub)).collect()
        }
    }
}

/// A union-find structure over register units.
struct UnitPartition<'a> {
    target: &'a Target,
    parents: IndexVec<Unit, Unit>,
    /// Every register that a move may write.
    moved_regs: Vec<PReg>,
}

impl UnitPartition<'_> {
    fn find_root(&self, mut unit: Unit) -> Unit {
        while self.parents[unit] != unit {
            unit = self.parents[unit];
        }
        unit
    }

    fn find_reg_root(&self, reg: PReg) -> Option<Unit> {
        find_low_unit(self.target, reg).map(|unit| self.find_root(unit))
    }

    /// Records that moves connect all of `regs`, and therefore their corresponding sub-registers.
    fn connect_regs(&mut self, regs: impl Iterator<Item = PReg>) {
        let mut roots = SmallVec::<(SubRegIdx, Unit), 16>::new();
        for reg in regs {
            self.moved_regs.push(reg);
            for &(index, part) in
                self.target.register(reg).sub_registers.iter().chain(&[(SubRegIdx::WHOLE, reg)])
            {
                let Some(root) = self.find_reg_root(part) else { continue };
                match roots.iter().find(|&&(other, _)| other == index) {
                    Some(&(_, first)) => self.parents[root] = self.find_root(first),
                    None => roots.push((index, root)),
                }
            }
        }
    }

    /// Connects the two sides of each copy, unless nothing can put a value into the source's bank. That
    /// exempts extractions from a high byte and copies from the flags.
    fn connect_copies(&mut self, function: &Function, class_regs: &[PReg]) {
        let mut seen = HashSet::new();
        let get_key = |operand: &Operand| (operand.reg.as_physical(), operand.class, operand.sub);
        let mut copies = Vec::new();
        for (id, _) in function.insts().iter_enumerated().filter(|(_, inst)| inst.kind == InstKind::Copy) {
            let [def, source] = [0, 1].map(|index| &function.operands(id)[index]);
            if seen.insert((get_key(def), get_key(source))) {
                copies.push([def, source].map(|operand| list_accessed_regs(self.target, operand)));
            }
        }
        copies.retain(|sides| sides.iter().all(|regs| !regs.is_empty()));
        let mut writable = class_regs.to_vec();
        writable.extend(copies.iter().map(|[defs, _]| defs[0]));
        for [defs, sources] in &copies {
            let source_root = self.find_reg_root(sources[0]);
            if self.find_reg_root(defs[0]) != source_root
                && writable.iter().any(|&reg| self.find_reg_root(reg) == source_root)
            {
                self.connect_regs(defs.iter().chain(sources).copied());
            }
        }
    }
}

impl Banks {
    pub fn new(function: &Function) -> Self {
        let target = &**function.target();
        let mut classes = Vec::from_iter(function.vreg_classes().iter().copied());
        classes.sort_unstable();
        classes.dedup();
        classes.retain(|&class| !target.order(class).regs().is_empty());
        let get_moved_classes = |class: ClassId| {
            let widest = target.widest_class(class);
            (widest, target.class(class).cross_copy.or(target.class(widest).cross_copy))
        };
        let mut moved_classes = Vec::from_iter(classes.iter().map(|&class| get_moved_classes(class)));
        moved_classes.sort_unstable();
        moved_classes.dedup();

        let parents = (0..target.unit_count()).map(Unit::new).collect();
        let mut partition = UnitPartition { target, parents, moved_regs: Vec::new() };
        for (widest, cross) in moved_classes {
            let regs = cross.into_iter().chain([widest]).flat_map(|class| target.order(class).regs());
            partition.connect_regs(regs.copied());
        }
        let class_regs = Vec::from_iter(classes.iter().map(|&class| target.order(class).reg(0)));
        partition.connect_copies(function, &class_regs);

        let mut roots = Vec::from_iter(class_regs.iter().filter_map(|&reg| partition.find_reg_root(reg)));
        roots.sort_unstable();
        roots.dedup();
        let find_bank = |unit| roots.binary_search(&partition.find_root(unit)).ok().map(BankIndex::new);
        let unit_banks: IndexVec<Unit, _> = partition.parents.indices().map(find_bank).collect();
        let mut banks = Self {
            banks: roots.iter().map(|_| Bank { values_per_move: 1, ..Bank::default() }).collect(),
            operand_units: find_operand_units(function, &unit_banks),
            unit_banks,
            forced_saves: find_forced_saves(function),
            units_per_save: 1,
        };
        banks.count_units(function, &partition.moved_regs);
        banks
    }

    fn count_units(&mut self, function: &Function, moved_regs: &[PReg]) {
        let target = &**function.target();
        let iter_banks = |reg| iter_units(target, reg).filter_map(|unit| self.unit_banks[unit]);
        let physical = function.all_operands().iter().filter_map(|operand| operand.reg.as_physical());
        for reg in moved_regs.iter().copied().chain(physical) {
            let unit_count = iter_banks(reg).count();
            for bank in iter_banks(reg) {
                self.banks[bank].values_per_move = self.banks[bank].values_per_move.max(unit_count);
            }
        }
        let mut unit_saves = index_vec![SaveSet::NONE; target.unit_count()];
        for (index, &reg) in target.spec().callee_saved.iter().enumerate() {
            self.units_per_save = self.units_per_save.max(iter_banks(reg).count());
            iter_units(target, reg).for_each(|unit| unit_saves[unit] |= SaveSet::single(index));
        }
        // A live-in register holds a value without being written.
        for &reg in function.blocks().indices().flat_map(|block| function.live_ins(block)) {
            iter_units(target, reg).for_each(|unit| unit_saves[unit] = SaveSet::NONE);
        }
        for (unit, bank) in self.unit_banks.iter_enumerated() {
            let Some(bank) = bank.map(|bank| &mut self.banks[bank]) else { continue };
            bank.units.push(unit);
            bank.callee_saved.extend((!unit_saves[unit].is_empty()).then_some(unit));
            bank.forced_count += usize::from(unit_saves[unit].intersects(self.forced_saves));
        }
    }

    /// Whether only callee-saved units of `bank` survive a call with `mask`.
    pub fn clobbers_caller_saved(&self, target: &Target, mask: MaskId, bank: BankIndex) -> bool {
        let mut preserved =
            target.spec().call_masks[mask].preserved.iter().flat_map(|&reg| iter_units(target, reg));
        preserved
            .all(|unit| self.unit_banks[unit] != Some(bank) || self.banks[bank].callee_saved.contains(&unit))
    }

    /// The number of callee-saved units of `bank` that `inst` always writes.
    pub fn count_written_callee_saved(&self, function: &Function, inst: InstId, bank: BankIndex) -> usize {
        let defs = function
            .operands(inst)
            .iter()
            .filter(|operand| operand.is_def() && function.insts()[inst].remat.is_none());
        let regs = defs.filter_map(|def| def.reg.as_physical());
        let is_written = |unit: &&Unit| {
            regs.clone().any(|reg| iter_units(function.target(), reg).any(|other| other == **unit))
        };
        self.banks[bank].callee_saved.iter().filter(is_written).count()
    }

    /// Lower bounds on the cost of moving one value of `bank`.
    pub fn get_move_costs(&self, target: &Target, bank: BankIndex) -> MoveCosts {
        let costs = target.costs();
        let get_share = |cost: f32| f64::from(cost) / self.banks[bank].values_per_move as f64;
        MoveCosts {
            reload: get_share(costs.reload),
            spill: get_share(costs.spill),
            copy: get_share(costs.copy.min(costs.cross_bank_copy).min(costs.reload)),
        }
    }

    pub fn get_operand_bank(&self, operand: OperandId) -> Option<BankIndex> {
        self.unit_banks[self.operand_units[operand]?]
    }
}

fn find_operand_units(
    function: &Function,
    unit_banks: &IndexVec<Unit, Option<BankIndex>>,
) -> IndexVec<OperandId, Option<Unit>> {
    let target = &**function.target();
    let find_virtual_unit = |operand: &Operand| {
        let regs = target.order(target.widest_class(operand.class)).regs();
        let accesses_low_unit = |&reg: &PReg| {
            target
                .sub_reg(reg, operand.sub)
                .is_none_or(|part| find_low_unit(target, part) == find_low_unit(target, reg))
        };
        find_low_unit(target, *regs.first()?).filter(|_| regs.iter().all(accesses_low_unit))
    };
    let mut cache = HashMap::new();
    let find_unit = |operand: &Operand| match operand.reg.as_physical() {
        Some(reg) => find_low_unit(target, reg).filter(|_| !is_untracked(target, reg)),
        None => *cache.entry((operand.class, operand.sub)).or_insert_with(|| find_virtual_unit(operand)),
    };
    let units = function.all_operands().iter().map(find_unit);
    units.map(|unit| unit.filter(|&unit| unit_banks[unit].is_some())).collect()
}

/// The callee-saved registers that are written by instructions which can be neither deleted nor renamed.
fn find_forced_saves(function: &Function) -> SaveSet {
    let insts = function.insts().iter_enumerated();
    let fixed = insts.filter(|(_, inst)| inst.kind == InstKind::Plain && inst.remat.is_none());
    let defs = fixed.flat_map(|(id, _)| function.operands(id)).filter(|operand| operand.is_def());
    let regs = defs.filter_map(|def| def.reg.as_physical());
    regs.fold(SaveSet::NONE, |saves, reg| saves | function.target().saves(reg))
}
