//! Executes allocated MIR with hashes as values. It shares no code with recovery or with the checker.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use alloc_core::{PReg, Unit};
use ralab_llvm::mir::{MirInst, ParsedFunction};
use ralab_llvm::targets::OpcodeFlags;
use rand::{RngExt, SeedableRng};
use workloads::generate::Random;

const PATH_COUNT: u64 = 24;
const MAX_PATH_LENGTH: usize = 60;
const UNDEFINED: u64 = 0;

fn compute_hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// The text of the operand of `inst` that names a spill slot.
pub fn find_spill_slot<'a>(function: &ParsedFunction<'a>, inst: &MirInst) -> Option<&'a str> {
    function.args(inst).iter().filter_map(|arg| arg.as_text()).find(|text| {
        let id = text.strip_prefix("%stack.").and_then(|id| id.parse().ok());
        function.header.stack.iter().any(|object| Some(object.id) == id && object.is_spill_slot)
    })
}

/// A hash of each store, call and terminator with its inputs, along a fixed set of random paths.
pub fn list_effects(function: &ParsedFunction) -> Vec<u64> {
    let transfers =
        function.target().spec().classes.indices().filter_map(|class| function.subtarget.transfer(class));
    let move_opcodes =
        Vec::from_iter(transfers.flat_map(|transfer| [transfer.spill.opcode, transfer.reload.opcode]));
    let mut effects = Vec::new();
    for seed in 0..PATH_COUNT {
        let mut machine = Interpreter {
            function,
            move_opcodes: &move_opcodes,
            units: HashMap::new(),
            slots: HashMap::new(),
        };
        function.blocks[0].live_ins.iter().for_each(|&reg| machine.write_register(reg, compute_hash(reg)));
        let (mut random, mut block) = (Random::seed_from_u64(seed), 0);
        for _ in 0..MAX_PATH_LENGTH {
            effects.extend(function.get_block_insts(block).iter().filter_map(|inst| machine.execute(inst)));
            match &function.blocks[block].successors[..] {
                [] => break,
                successors => block = successors[random.random_range(0..successors.len())].0,
            }
        }
    }
    effects
}

struct Interpreter<'f, 'a> {
    function: &'f ParsedFunction<'a>,
    move_opcodes: &'f [&'static str],
    units: HashMap<Unit, u64>,
    slots: HashMap<&'a str, u64>,
}

impl Interpreter<'_, '_> {
    fn list_units(&self, reg: PReg) -> Vec<Unit> {
        self.function.target().register(reg).units.iter().map(|&(unit, _)| unit).collect()
    }

    fn read_register(&self, reg: PReg) -> u64 {
        if self.function.target().is_reserved(reg) {
            return compute_hash(reg);
        }
        let mut values = Vec::from_iter(
            self.list_units(reg).iter().map(|unit| *self.units.get(unit).unwrap_or(&UNDEFINED)),
        );
        values.dedup();
        if let [value] = values[..] { value } else { compute_hash(values) }
    }

    fn write_register(&mut self, reg: PReg, value: u64) {
        self.units.extend(self.list_units(reg).into_iter().map(|unit| (unit, value)));
    }

    /// Returns the effect of `inst`, if it has one.
    fn execute(&mut self, inst: &MirInst) -> Option<u64> {
        let (function, slot) = (self.function, find_spill_slot(self.function, inst));
        let regs = Vec::from_iter(function.regs(inst).filter_map(|arg| Some((arg, arg.reg.as_physical()?))));
        let is_control = inst.is(OpcodeFlags::CALL | OpcodeFlags::TERMINATOR);
        // Other implicit uses only extend the live range of a super-register.
        let is_marker = |reg| {
            regs.iter().any(|&(arg, other)| !arg.is_implicit() && function.target().overlap(reg, other))
        };
        let reads = regs.iter().filter(|&&(arg, reg)| {
            !arg.is_def() && !arg.is_undef() && (is_control || !arg.is_implicit() || !is_marker(reg))
        });
        let mut inputs = Vec::from_iter(reads.map(|&(_, reg)| self.read_register(reg)));
        inputs.extend(
            slot.filter(|_| inst.is(OpcodeFlags::MAY_LOAD))
                .map(|slot| *self.slots.get(slot).unwrap_or(&UNDEFINED)),
        );

        let is_move = matches!(inst.name, "COPY" | "KILL" | "IMPLICIT_DEF")
            || slot.is_some() && self.move_opcodes.contains(&inst.name);
        let others = function
            .args(inst)
            .iter()
            .filter(|arg| arg.as_reg().is_none() && (slot.is_none() || arg.as_text() != slot));
        let result = match is_move {
            true => inputs.first().copied().unwrap_or(UNDEFINED),
            false => compute_hash((
                inst.name,
                inputs,
                Vec::from_iter(others.map(|arg| (arg.as_text(), arg.as_block()))),
            )),
        };
        if let Some(mask) = inst.mask {
            let preserved = &function.target().spec().call_masks[mask].preserved;
            let preserved = Vec::from_iter(preserved.iter().flat_map(|&reg| self.list_units(reg)));
            self.units.retain(|unit, _| preserved.contains(unit));
        }
        regs.iter().filter(|(arg, _)| arg.is_def()).for_each(|&(_, reg)| self.write_register(reg, result));
        let stored_slot = slot.filter(|slot| {
            inst.is(OpcodeFlags::MAY_STORE)
                && (inst.memory.contains(&format!("into {slot}"))
                    || inst.memory.contains(&format!("on {slot}")))
        });
        self.slots.extend(stored_slot.map(|slot| (slot, result)));
        (is_control || inst.is(OpcodeFlags::MAY_STORE) && stored_slot.is_none()).then_some(result)
    }
}
