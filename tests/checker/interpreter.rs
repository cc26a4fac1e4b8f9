//! A reference interpreter: executes a function and its allocated form in lockstep, and compares each read.
//!
//! Registers and slots are arrays of bytes, each def produces unique byte values, and branches are random.
//! It finds only the errors on the paths that it executes, but shares no logic with the checker.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use alloc_core::{
    Allocation, BlockId, Edit, EditKind, Function, IndexVec, InsertPoint, InstDisposition, InstId, InstKind,
    LaneMask, Location, MaskId, Operand, OperandFlags, PReg, SlotId, SubRegIdx, Target, VReg, ids,
};
use hashbrown::HashMap;
use rand::SeedableRng;
use rand::seq::IteratorRandom;
use workloads::generate::Random;

use crate::layout::Layout;

/// The symbolic contents of a byte. 64 bits make accidental equality negligible.
type Byte = u64;
/// In the unallocated function: an undefined byte, which matches anything.
const UNDEFINED: Byte = 0;
/// Like `UNDEFINED`, for a physical register with no def since the block entry or the last call.
const UNWRITTEN: Byte = 1;
/// In the allocated function: a clobbered byte, which matches no defined one.
const POISON: Byte = 2;

const PATH_COUNT: u64 = 8;
const BLOCKS_PER_PATH: usize = 40;

/// Returns an instruction that reads a wrong value on one of `PATH_COUNT` random paths.
pub fn find_wrong_read(function: &Function, allocation: &Allocation, layout: &Layout) -> Option<InstId> {
    (0..PATH_COUNT).find_map(|seed| Interpreter::new(function, allocation, layout).run_path(seed).err())
}

struct Interpreter<'a> {
    function: &'a Function,
    target: &'a Target,
    allocation: &'a Allocation,
    layout: &'a Layout,
    /// The unallocated function's virtual and physical registers.
    virtuals: IndexVec<VReg, Vec<Byte>>,
    physicals: Vec<Byte>,
    /// The allocated function's registers, followed by its slots.
    storage: Vec<Byte>,
    slot_starts: IndexVec<SlotId, usize>,
    /// The last inputs of each rematerializable instruction. Its result depends only on the defined bytes.
    last_inputs: HashMap<InstId, Vec<Byte>>,
    last_unique_byte: Byte,
}

impl<'a> Interpreter<'a> {
    fn new(function: &'a Function, allocation: &'a Allocation, layout: &'a Layout) -> Self {
        let target = &**function.target();
        let size = |&class| target.class(class).spill_size as usize;
        let mut end = layout.size;
        let slot_starts = allocation.slots.iter().map(|slot| {
            end += slot.size as usize;
            end - slot.size as usize
        });
        Self {
            function,
            target,
            allocation,
            layout,
            virtuals: function.vreg_classes().iter().map(|class| vec![UNDEFINED; size(class)]).collect(),
            physicals: vec![UNWRITTEN; layout.size],
            slot_starts: slot_starts.collect(),
            storage: vec![POISON; end],
            last_inputs: HashMap::new(),
            last_unique_byte: POISON,
        }
    }

    fn run_path(mut self, seed: u64) -> Result<(), InstId> {
        let (function, allocation) = (self.function, self.allocation);
        let (mut random, mut block) = (Random::seed_from_u64(seed), BlockId::ENTRY);
        for (index, &parameter) in function.parameters.iter().enumerate() {
            self.virtuals[parameter] = self.create_unique_bytes(self.virtuals[parameter].len());
            let addresses = self.get_vreg_addresses(parameter, Location::Slot(SlotId::new(index)));
            self.store(&addresses, &self.virtuals[parameter].clone());
        }
        for _ in 0..BLOCKS_PER_PATH {
            self.enter_block(block);
            for inst in ids(function.blocks()[block].insts.clone()) {
                self.execute_inst(inst)?;
                allocation.edits_at(InsertPoint::After(inst)).iter().for_each(|edit| self.execute_edit(edit));
            }
            let Some(edge) = function.succ_edges(block).choose(&mut random) else { break };
            allocation.edits_at(InsertPoint::Edge(edge)).iter().for_each(|edit| self.execute_edit(edit));
            block = function.edges()[edge].to;
        }
        Ok(())
    }

    fn create_unique_bytes(&mut self, count: usize) -> Vec<Byte> {
        self.last_unique_byte += count as Byte;
        (0..count as Byte).map(|back| self.last_unique_byte - back).collect()
    }

    fn enter_block(&mut self, block: BlockId) {
        let before = std::mem::replace(&mut self.physicals, vec![UNWRITTEN; self.layout.size]);
        for &reg in self.function.live_ins(block) {
            let addresses = &self.layout.bytes[reg];
            let mut value: Vec<Byte> = addresses.iter().map(|&address| before[address]).collect();
            if value.iter().all(|&byte| byte == UNWRITTEN) {
                value = self.create_unique_bytes(addresses.len());
                self.store(addresses, &value);
            }
            addresses.iter().zip(value).for_each(|(&address, byte)| self.physicals[address] = byte);
        }
    }

    fn load(&self, addresses: &[usize]) -> Vec<Byte> {
        addresses.iter().map(|&address| self.storage.get(address).copied().unwrap_or(POISON)).collect()
    }

    /// Stores `bytes` at `addresses`. An address with a missing or undefined byte gets `POISON`.
    fn store(&mut self, addresses: &[usize], bytes: &[Byte]) {
        for (offset, &address) in addresses.iter().enumerate() {
            if let Some(address) = self.storage.get_mut(address) {
                *address = bytes.get(offset).map_or(POISON, |&byte| byte.max(POISON));
            }
        }
    }

    fn get_vreg_addresses(&self, vreg: VReg, location: Location) -> Vec<usize> {
        self.get_addresses(
            Operand::virt(vreg, self.function.vreg_classes()[vreg], OperandFlags::empty()),
            location,
        )
    }

    /// The addresses that `operand` accesses at `location`. An access can overrun a slot, but not a
    /// register.
    fn get_addresses(&self, operand: Operand, location: Location) -> Vec<usize> {
        let span =
            |vreg| self.layout.get_sub_range(self.target, self.function.vreg_classes()[vreg], operand.sub);
        match (location, operand.reg.as_virtual().map(span)) {
            (Location::Reg(reg), None) => self.layout.bytes[reg].clone(),
            (Location::Reg(reg), Some(span)) => {
                self.layout.bytes[reg].iter().copied().take(span.end).skip(span.start).collect()
            }
            (Location::Slot(slot), Some(span)) => {
                span.map(|offset| self.slot_starts[slot] + offset).collect()
            }
            _ => Vec::new(),
        }
    }

    /// A write to an entire register also clobbers the bytes beyond the value's width.
    fn write(&mut self, operand: Operand, location: Location, bytes: &[Byte]) {
        if let (Location::Reg(reg), SubRegIdx::WHOLE) = (location, operand.sub) {
            self.clobber_register(reg);
        }
        self.store(&self.get_addresses(operand, location), bytes);
    }

    fn clobber_register(&mut self, reg: PReg) {
        self.store(&self.layout.bytes[reg], &[]);
    }

    fn is_untracked(&self, reg: PReg) -> bool {
        self.target.is_reserved(reg) || self.target.register(reg).constant
    }

    /// What an operand holds in the unallocated function.
    fn read_expected(&self, operand: Operand) -> Vec<Byte> {
        match (operand.reg.as_virtual(), operand.reg.as_physical()) {
            (Some(vreg), _) => self.virtuals[vreg]
                [self.layout.get_sub_range(self.target, self.function.vreg_classes()[vreg], operand.sub)]
            .to_vec(),
            (_, reg) => reg
                .iter()
                .flat_map(|&reg| &self.layout.bytes[reg])
                .map(|&address| self.physicals[address])
                .collect(),
        }
    }

    fn read_actual(&self, operand: Operand, location: Location) -> Vec<Byte> {
        match location {
            Location::Remat(inst) => {
                let def = self.function.operands(inst)[0];
                let start = self.layout.get_sub_range(self.target, def.class, def.sub).start;
                [vec![POISON; start], self.compute_remat_result(inst, &[])].concat()
            }
            _ => self.load(&self.get_addresses(operand, location)),
        }
    }

    /// The result of the rematerializable `inst`, given the bytes of its virtual register `inputs`.
    fn compute_remat_result(&self, inst: InstId, inputs: &[Byte]) -> Vec<Byte> {
        let originals = self.last_inputs.get(&inst).into_iter().flatten();
        let inputs: Vec<_> = inputs
            .iter()
            .zip(originals)
            .filter(|&(_, &original)| original > POISON)
            .map(|(byte, _)| byte)
            .collect();
        let hash = |offset| BuildHasherDefault::<DefaultHasher>::default().hash_one((inst, &inputs, offset));
        (0..self.read_expected(self.function.operands(inst)[0]).len()).map(hash).collect()
    }

    fn execute_inst(&mut self, inst: InstId) -> Result<(), InstId> {
        let (inst_data, disposition) = (self.function.insts()[inst], self.allocation.dispositions[inst]);
        let locations = self.allocation.locations[self.function.operand_ids(inst)].iter().copied();
        let operands: Vec<_> = self.function.operands(inst).iter().copied().zip(locations).collect();
        let has_code = disposition != InstDisposition::Deleted;
        let reads: Vec<_> = (operands.iter().copied())
            .filter(|(read, _)| {
                read.is_read() && !read.reg.as_physical().is_some_and(|reg| self.is_untracked(reg))
            })
            .collect();
        if has_code {
            self.compare_reads(&operands, &reads).ok_or(inst)?;
        }

        // The value of the first def, in the unallocated function and in the allocated one.
        let inputs: Vec<Byte> = reads.iter().flat_map(|&(read, _)| self.read_expected(read)).collect();
        let mut first = match (inst_data.kind, &reads[..]) {
            (InstKind::Copy, &[(source, location)]) => Some((inputs, self.read_actual(source, location))),
            (InstKind::Copy, _) if !operands[1].0.is_read() => Some(Default::default()),
            (InstKind::ImplicitDef, _) => Some(Default::default()),
            _ if inst_data.remat.is_some() => {
                self.last_inputs.insert(inst, inputs.clone());
                Some((self.compute_remat_result(inst, &inputs), self.compute_remat_result(inst, &inputs)))
            }
            _ => None,
        };
        let is_identity = inst_data.kind == InstKind::Copy
            && self
                .get_accessed_reg(operands[0])
                .is_some_and(|to| Some(to) == self.get_accessed_reg(operands[1]));
        // An identity copy of `undef` becomes a `KILL`, which later passes treat as a write.
        let writes = if is_identity { !operands[1].0.is_read() } else { has_code };
        inst_data.call_mask.into_iter().for_each(|mask| self.apply_call_mask(mask));
        if let (Some(&(_, Location::Remat(original))), InstDisposition::Kept) = (operands.get(1), disposition)
        {
            self.clobber_physical_defs(original);
        }

        let defs = operands.iter().copied().filter(|(def, _)| def.is_def());
        for (def, _) in defs.clone().filter(|(def, _)| !def.is_partial_def()) {
            def.reg.as_virtual().into_iter().for_each(|vreg| self.virtuals[vreg].fill(UNDEFINED));
        }
        for (def, location) in defs {
            let (expected, actual) = first.take().unwrap_or_else(|| {
                let value = self.create_unique_bytes(self.read_expected(def).len());
                (value.clone(), value)
            });
            self.define_expected(def, &expected);
            // The hardware has one field for both operands of a tie.
            let is_tied = |operand: Operand| operand.flags.contains(OperandFlags::TIED);
            let tie = operands.iter().find(|(other, _)| {
                is_tied(def) && is_tied(*other) && other.reg == def.reg && !other.is_def()
            });
            if writes {
                self.write(def, tie.map_or(location, |&(_, location)| location), &actual);
            }
        }
        Ok(())
    }

    fn get_accessed_reg(&self, (operand, location): (Operand, Location)) -> Option<PReg> {
        let Location::Reg(reg) = location else { return None };
        self.target.sub_reg(reg, operand.sub)
    }

    fn compare_reads(&self, operands: &[(Operand, Location)], reads: &[(Operand, Location)]) -> Option<()> {
        for &(read, location) in reads {
            let (addresses, mut actual) =
                (self.get_addresses(read, location), self.read_actual(read, location));
            for &(def, location) in
                operands.iter().filter(|(def, _)| def.flags.contains(OperandFlags::EARLY_CLOBBER))
            {
                let is_tied = def.reg == read.reg && (def.flags & read.flags).contains(OperandFlags::TIED);
                if !is_tied
                    && self.get_addresses(def, location).iter().any(|address| addresses.contains(address))
                {
                    actual.clear();
                }
            }
            let is_correct = |(offset, expected)| expected < POISON || actual.get(offset) == Some(&expected);
            self.read_expected(read).into_iter().enumerate().all(is_correct).then_some(())?;
        }
        Some(())
    }

    fn define_expected(&mut self, def: Operand, value: &[Byte]) {
        let padded = value
            .iter()
            .map(|&byte| if byte < POISON { UNDEFINED } else { byte })
            .chain(std::iter::repeat(UNDEFINED));
        if let Some(vreg) = def.reg.as_virtual() {
            let span = self.layout.get_sub_range(self.target, self.function.vreg_classes()[vreg], def.sub);
            span.zip(padded).for_each(|(offset, byte)| self.virtuals[vreg][offset] = byte);
        } else if let Some(reg) = def.reg.as_physical() {
            self.layout.super_only_bytes[reg].iter().for_each(|&address| self.physicals[address] = UNWRITTEN);
            self.layout.bytes[reg]
                .iter()
                .zip(padded)
                .for_each(|(&address, byte)| self.physicals[address] = byte);
        }
    }

    fn apply_call_mask(&mut self, mask: MaskId) {
        let mut survives = vec![false; self.layout.size];
        for &reg in &self.target.spec().call_masks[mask].preserved {
            self.layout.bytes[reg].iter().for_each(|&address| survives[address] = true);
        }
        for address in (0..self.layout.size).filter(|&address| !survives[address]) {
            (self.storage[address], self.physicals[address]) = (POISON, UNWRITTEN);
        }
    }

    fn clobber_physical_defs(&mut self, inst: InstId) {
        let defs = self.function.operands(inst).iter().filter(|operand| operand.is_def());
        defs.filter_map(|def| def.reg.as_physical()).for_each(|reg| self.clobber_register(reg));
    }

    fn execute_edit(&mut self, edit: &Edit) {
        let (from, to, lanes) = match edit.kind {
            EditKind::Copy { from, to, lanes } => (Location::Reg(from), Location::Reg(to), lanes),
            EditKind::Spill { from, to } => (Location::Reg(from), Location::Slot(to), LaneMask::ALL),
            EditKind::Reload { from, to } => (Location::Slot(from), Location::Reg(to), LaneMask::ALL),
            EditKind::Remat { inst, to, ref inputs, flag_safe } => {
                return self.execute_remat(inst, to, inputs, flag_safe);
            }
        };
        let class = self.function.vreg_classes()[edit.vreg];
        let mut bytes = self.load(&self.get_vreg_addresses(edit.vreg, from));
        if let Location::Reg(reg) = from {
            let parts = self.target.register(reg).sub_registers.iter().map(|&(index, _)| index);
            for index in
                parts.filter(|&index| !lanes.intersects(self.target.spec().sub_reg_indices[index].lanes))
            {
                bytes
                    .get_mut(self.layout.get_sub_range(self.target, class, index))
                    .into_iter()
                    .for_each(|uncopied| uncopied.fill(POISON));
            }
        }
        self.write(Operand::virt(edit.vreg, class, OperandFlags::DEF), to, &bytes);
    }

    fn execute_remat(&mut self, inst: InstId, to: PReg, inputs: &[PReg], flag_safe: bool) {
        let operands = self.function.operands(inst);
        let uses = operands[1..].iter().filter(|operand| operand.reg.as_virtual().is_some()).zip(inputs);
        let reads: Vec<_> =
            uses.filter(|(read, _)| read.is_read()).map(|(&read, &reg)| (read, Location::Reg(reg))).collect();
        let bytes: Vec<Byte> =
            reads.iter().flat_map(|&(read, location)| self.read_actual(read, location)).collect();
        self.write(operands[0], Location::Reg(to), &self.compute_remat_result(inst, &bytes));
        if !flag_safe {
            self.clobber_physical_defs(inst);
        }
    }
}
