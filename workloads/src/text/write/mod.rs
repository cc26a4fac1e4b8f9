//! The writer for functions and allocations.

mod debug;

use std::borrow::Cow;
use std::fmt::{self, Display, Write};
use std::iter::Peekable;
use std::sync::Arc;

use alloc_core::{
    AllocatedInst, Allocation, BlockId, EdgeId, Edit, EditKind, Function, IndexVec, InsertPoint,
    InstDisposition, InstId, LaneMask, Location, Operand, OperandFlags, PReg, SubRegIdx, Target, VReg, ids,
};

use super::VERSION;
use super::names::{INST_FLAGS, KINDS, OPERAND_FLAGS, format_remat_cost, get_implied_kind, get_keyword};
use super::tokens::get_word_length;
use crate::target_file;
use ralab_llvm::targets;

/// Formats a self-contained file with one function.
pub fn write(function: &Function, allocation: Option<&Allocation>) -> String {
    let mut writer = Writer::new();
    writer.write_function(function, allocation);
    writer.finish()
}

/// Formats one function for display, without the version line and the target.
pub fn format_function(function: &Function, allocation: Option<&Allocation>) -> String {
    let mut writer = Writer { out: String::new(), target: Some(function.target().clone()) };
    writer.write_function(function, allocation);
    writer.finish()
}

/// Builds a file of several functions. It writes a `target` line wherever the target changes.
pub struct Writer {
    out: String,
    target: Option<Arc<Target>>,
}

impl Default for Writer {
    fn default() -> Self {
        Self::new()
    }
}

impl Writer {
    /// Starts a file with the version line.
    pub fn new() -> Self {
        Self { out: format!("ralab {VERSION}\n"), target: None }
    }

    /// Appends each line of `text` as a comment.
    pub fn write_comment(&mut self, text: &str) {
        self.out.extend(text.lines().map(|line| format!("# {line}\n")));
    }

    /// Appends `function`, with `allocation` if given. The allocation need not be valid.
    pub fn write_function(&mut self, function: &Function, allocation: Option<&Allocation>) {
        self.switch_target(function.target());
        let allocation = allocation.map(|allocation| normalize_allocation(function, allocation));
        let allocation = allocation.as_deref();
        let declared = IndexVec::from_vec(vec![false; function.vreg_classes().len()]);
        let mut body = FunctionWriter { out: &mut self.out, function, allocation, declared };
        body.write().expect("writing to a String cannot fail");
    }

    /// Returns the text of the file.
    pub fn finish(self) -> String {
        self.out
    }

    fn switch_target(&mut self, target: &Arc<Target>) {
        let is_same_target =
            |other: &Arc<Target>| Arc::ptr_eq(target, other) || target.spec() == other.spec();
        if self.target.as_ref().is_some_and(is_same_target) {
            return;
        }
        let name = &target.spec().name;
        self.out += &match targets::get_builtin_target(name).filter(is_same_target) {
            Some(_) => format!("\ntarget {name}\n"),
            None => format!("\ntarget inline\n{}end target\n", target_file::write(target.spec())),
        };
        self.target = Some(target.clone());
    }
}

/// Pads the tables of a malformed `allocation` and sorts its edits, as [`Allocation::iter_block`] requires.
/// Failure reports print allocations that the checker has rejected.
fn normalize_allocation<'a>(function: &Function, allocation: &'a Allocation) -> Cow<'a, Allocation> {
    let (operand_count, inst_count) = (function.all_operands().len(), function.insts().len());
    if allocation.locations.len() >= operand_count
        && allocation.dispositions.len() >= inst_count
        && allocation.edits.is_sorted_by_key(|edit| edit.insert_point)
    {
        return Cow::Borrowed(allocation);
    }
    let mut allocation = allocation.clone();
    allocation.locations.resize(operand_count, Location::Nowhere);
    allocation.dispositions.resize(inst_count, InstDisposition::Kept);
    allocation.edits.sort_by_key(|edit| edit.insert_point);
    Cow::Owned(allocation)
}

/// Quotes `name` unless it is a word that is not an operand flag.
fn quote_name(name: &str) -> Cow<'_, str> {
    if !name.is_empty()
        && get_word_length(name) == name.len()
        && OPERAND_FLAGS.iter().all(|flag| flag.0 != name)
    {
        name.into()
    } else {
        serde_json::Value::from(name).to_string().into()
    }
}

/// The column of the comments that give instruction numbers.
const NUMBER_COLUMN: usize = 64;

struct FunctionWriter<'a> {
    out: &'a mut String,
    function: &'a Function,
    allocation: Option<&'a Allocation>,
    declared: IndexVec<VReg, bool>,
}

impl<'a> FunctionWriter<'a> {
    fn write(&mut self) -> fmt::Result {
        let function = self.function;
        write!(self.out, "\nfunction {}", quote_name(&function.name))?;
        for (index, &vreg) in function.parameters.iter().enumerate() {
            write!(self.out, "{}", if index == 0 { "(" } else { ", " })?;
            self.write_vreg(vreg, SubRegIdx::WHOLE)?;
            write!(self.out, "{}", if index + 1 == function.parameters.len() { ")" } else { "" })?;
        }
        let has_explicit_size =
            function.instruction_count != function.insts().len() - function.blocks().len();
        self.write_attributes([
            function.returns_twice.then(|| "returns-twice".into()),
            function.shrink_wraps.then(|| "shrink-wraps".into()),
            function.optimizes_size.then(|| "optimizes-size".into()),
            function.entry_count.map(|entry_count| format!("entry-count {entry_count}")),
            has_explicit_size.then(|| format!("size {}", function.instruction_count)),
            self.allocation.map(|_| "allocated".into()),
        ])?;
        writeln!(self.out, " {{")?;
        for (id, slot) in self.allocation.iter().flat_map(|allocation| allocation.slots.iter_enumerated()) {
            let scalable = if slot.scalable { " scalable" } else { "" };
            writeln!(self.out, "  + {id} size {} align {}{scalable}", slot.size, slot.align)?;
        }
        let mut split_edges = self.allocation.into_iter().flat_map(Allocation::iter_split_edges).peekable();
        for block in function.blocks().indices() {
            self.write_block(block)?;
            self.write_edges(block, &mut split_edges)?;
        }
        writeln!(self.out, "}}")
    }

    fn write_attributes(&mut self, attributes: impl IntoIterator<Item = Option<String>>) -> fmt::Result {
        let attributes: Vec<String> = attributes.into_iter().flatten().collect();
        if attributes.is_empty() { Ok(()) } else { write!(self.out, " [{}]", attributes.join(", ")) }
    }

    fn format_register(&self, reg: PReg) -> impl Display + use<'a> {
        let name = quote_name(&self.function.target().register(reg).name);
        fmt::from_fn(move |out| write!(out, "${name}"))
    }

    fn write_registers(&mut self, prefix: &str, regs: &[PReg]) -> fmt::Result {
        for (index, &reg) in regs.iter().enumerate() {
            write!(self.out, "{}{}", if index == 0 { prefix } else { ", " }, self.format_register(reg))?;
        }
        Ok(())
    }

    fn write_block(&mut self, id: BlockId) -> fmt::Result {
        let function = self.function;
        write!(self.out, "{id}:")?;
        self.write_registers(" live-in ", function.live_ins(id))?;
        writeln!(self.out)?;
        let mut allocated_insts = self.allocation.map(|allocation| allocation.iter_block(function, id));
        for inst in ids(function.blocks()[id].insts.clone()) {
            let allocated = allocated_insts.as_mut().and_then(Iterator::next);
            if inst != function.blocks()[id].label() {
                let start = self.out.len();
                self.write_instruction(inst, allocated)?;
                let padding = NUMBER_COLUMN.saturating_sub(self.out.len() - start);
                writeln!(self.out, "{:padding$} # {inst}", "")?;
            }
            self.write_edits(InsertPoint::After(inst), allocated.map_or(&[], |allocated| allocated.edits))?;
        }
        Ok(())
    }

    /// Writes the outgoing edges of `block`, and consumes their entries of `split_edges`.
    fn write_edges(
        &mut self,
        block: BlockId,
        split_edges: &mut Peekable<impl Iterator<Item = (EdgeId, &'a [Edit])>>,
    ) -> fmt::Result {
        let function = self.function;
        for id in function.succ_edges(block) {
            let edge = function.edges()[id];
            write!(self.out, "  -> {}", edge.to)?;
            if ids(function.blocks()[block].succs.clone()).len() > 1 {
                write!(self.out, " {}", edge.probability)?;
            }
            writeln!(self.out, "{}", if edge.splittable { "" } else { " unsplittable" })?;
            let edits = split_edges.next_if(|&(split_edge, _)| split_edge == id).map(|(_, edits)| edits);
            self.write_edits(InsertPoint::Edge(id), edits.unwrap_or_default())?;
        }
        Ok(())
    }

    fn write_instruction(&mut self, id: InstId, allocated: Option<AllocatedInst>) -> fmt::Result {
        let (function, inst) = (self.function, self.function.insts()[id]);
        let operands = function.operands(id);
        let def_count = operands.iter().take_while(|operand| operand.is_def()).count();
        let locations = allocated.map_or(&[][..], |allocated| allocated.locations);
        write!(self.out, " ")?;
        self.write_operands(&operands[..def_count], locations, OperandFlags::DEF)?;
        write!(self.out, "{} {}", if def_count > 0 { " =" } else { "" }, quote_name(function.mnemonic(id)))?;
        let use_locations = locations.get(def_count..).unwrap_or_default();
        self.write_operands(&operands[def_count..], use_locations, OperandFlags::empty())?;

        let disposition = allocated.map(|allocated| allocated.disposition);
        let flags = INST_FLAGS.map(|(keyword, flag)| inst.flags.contains(flag).then(|| keyword.into()));
        self.write_attributes(
            flags.into_iter().chain([
                (inst.kind != get_implied_kind(function.mnemonic(id)))
                    .then(|| get_keyword(inst.kind, &KINDS).into()),
                inst.remat.map(|cost| format!("remat {}", format_remat_cost(cost))),
                inst.call_mask.map(|mask| {
                    format!("mask {}", quote_name(&function.target().spec().call_masks[mask].name))
                }),
                (disposition == Some(InstDisposition::Deleted)).then(|| "deleted".into()),
                (disposition == Some(InstDisposition::FlagSafe)).then(|| "flag-safe".into()),
            ]),
        )
    }

    fn write_operands(
        &mut self,
        operands: &[Operand],
        locations: &[Location],
        implied: OperandFlags,
    ) -> fmt::Result {
        for (index, &operand) in operands.iter().enumerate() {
            write!(self.out, "{}", if index == 0 { " " } else { ", " })?;
            self.write_operand(operand, locations.get(index), implied)?;
        }
        Ok(())
    }

    fn write_operand(
        &mut self,
        operand: Operand,
        location: Option<&Location>,
        implied: OperandFlags,
    ) -> fmt::Result {
        let target = self.function.target();
        for (keyword, _) in OPERAND_FLAGS.iter().filter(|(_, flag)| (operand.flags - implied).contains(*flag))
        {
            write!(self.out, "{keyword} ")?;
        }
        if let Some(reg) = operand.reg.as_physical() {
            write!(self.out, "{}", self.format_register(reg))?;
        }
        if let Some(vreg) = operand.reg.as_virtual() {
            self.write_vreg(vreg, operand.sub)?;
            if operand.class != self.function.vreg_classes()[vreg] {
                write!(self.out, " in {}", quote_name(&target.class(operand.class).name))?;
            }
        }
        match location {
            Some(&Location::Reg(reg)) if operand.reg != reg.into() => {
                write!(self.out, " @{}", self.format_register(reg))
            }
            Some(Location::Slot(slot)) => write!(self.out, " @{slot}"),
            Some(Location::Remat(inst)) => write!(self.out, " @remat {inst}"),
            _ => Ok(()),
        }
    }

    fn write_vreg(&mut self, vreg: VReg, sub: SubRegIdx) -> fmt::Result {
        let target = self.function.target();
        write!(self.out, "{vreg}")?;
        if sub != SubRegIdx::WHOLE {
            write!(self.out, ".{}", target.spec().sub_reg_indices[sub].name)?;
        }
        if !std::mem::replace(&mut self.declared[vreg], true) {
            write!(self.out, ":{}", quote_name(&target.class(self.function.vreg_classes()[vreg]).name))?;
        }
        Ok(())
    }

    fn write_edits(&mut self, insert_point: InsertPoint, edits: &[Edit]) -> fmt::Result {
        self.write_debug_values(insert_point)?;
        self.write_debug_edits(insert_point, 0)?;
        for (edit, position) in edits.iter().zip(1..) {
            let opcode = match edit.kind {
                EditKind::Copy { .. } => "copy",
                EditKind::Spill { .. } => "spill",
                EditKind::Reload { .. } => "reload",
                EditKind::Remat { .. } => "remat",
            };
            write!(self.out, "    + {opcode} ")?;
            self.write_vreg(edit.vreg, SubRegIdx::WHOLE)?;
            self.write_edit_operands(&edit.kind)?;
            writeln!(self.out)?;
            self.write_debug_edits(insert_point, position)?;
        }
        Ok(())
    }

    fn write_edit_operands(&mut self, kind: &EditKind) -> fmt::Result {
        match *kind {
            EditKind::Copy { from, to, lanes } => {
                write!(self.out, " {} -> {}", self.format_register(from), self.format_register(to))?;
                if lanes == LaneMask::ALL { Ok(()) } else { write!(self.out, " lanes {:#x}", lanes.0) }
            }
            EditKind::Spill { from, to } => write!(self.out, " {} -> {to}", self.format_register(from)),
            EditKind::Reload { from, to } => write!(self.out, " {from} -> {}", self.format_register(to)),
            EditKind::Remat { inst, to, ref inputs, flag_safe } => {
                write!(self.out, " {inst}")?;
                self.write_registers(" ", inputs)?;
                write!(
                    self.out,
                    " -> {}{}",
                    self.format_register(to),
                    if flag_safe { " flag-safe" } else { "" }
                )
            }
        }
    }
}
