//! Formats a checked allocation as instructions: the input's text with each operand's location, and the edits.

use alloc_core::cost::{ChargeSite, Origin, is_constant};
use alloc_core::{
    AllocatedInst, Allocation, Edit, EditKind, Function, InstDisposition, InstFlags, InstId, InstKind,
    Location, Operand, PReg, SubRegIdx,
};

use super::code::Code;
use super::column::{Line, LineKind, Lines, format_register};
use super::syntax::{RegisterToken, replace_registers, simplify_result};

pub struct AllocationFormatter<'a> {
    pub function: &'a Function,
    pub code: &'a Code,
    /// Whether the allocator's edits identify the values that they move.
    pub tracks_values: bool,
}

impl AllocationFormatter<'_> {
    /// Returns the lines of each instruction, without costs. The edits of an edge follow its source block's
    /// last instruction.
    pub fn build_lines(&self, allocation: &Allocation) -> Lines {
        let function = self.function;
        let mut lines: Lines = function.insts().iter().map(|_| Vec::new()).collect();
        let mut edit_origins = (0..).map(Origin::Edit);
        for block in function.blocks().indices() {
            let site = ChargeSite::Block(block);
            for inst in allocation.iter_block(function, block) {
                lines[inst.id].push(self.format_inst(inst, site));
                let edits = inst.edits.iter().zip(&mut edit_origins);
                lines[inst.id].extend(edits.map(|(edit, origin)| self.format_edit(edit, origin, site)));
            }
        }
        for (id, edits) in allocation.iter_split_edges() {
            let edge = function.edges()[id];
            lines[function.blocks()[edge.from].last()].extend(edits.iter().zip(&mut edit_origins).map(
                |(edit, origin)| {
                    let line = self.format_edit(edit, origin, ChargeSite::Edge(id));
                    Line { text: format!("→{}: {}", edge.to, line.text), ..line }
                },
            ));
        }
        lines
    }

    fn format_edit(&self, edit: &Edit, origin: Origin, site: ChargeSite) -> Line {
        let name = |reg| format_register(self.function.target(), reg);
        let (kind, text) = match edit.kind {
            EditKind::Copy { from, to, .. } => {
                (LineKind::Copy, format!("{} = copy {}", name(to), name(from)))
            }
            EditKind::Spill { from, to } => (LineKind::Spill, format!("[{to}] = spill {}", name(from))),
            EditKind::Reload { from, to } => (LineKind::Reload, format!("{} = reload [{from}]", name(to))),
            EditKind::Remat { inst, to, ref inputs, .. } => {
                (LineKind::Remat, self.format_remat(inst, to, inputs))
            }
        };
        let mut line =
            Line { value: self.tracks_values.then_some(edit.vreg), ..Line::new(kind, text, origin, site) };
        if self.tracks_values {
            let prefix = if kind == LineKind::Remat { "remat " } else { "" };
            line.add_comment(&format!("{prefix}{}", self.code.names[edit.vreg]));
        }
        line
    }

    /// Formats `inst` with its def in `to`, and its virtual uses in `inputs`.
    fn format_remat(&self, inst: InstId, to: PReg, inputs: &[PReg]) -> String {
        let mut regs = std::iter::once(&to).chain(inputs).copied();
        let get_location = |operand: &Operand| {
            operand.reg.as_virtual().and_then(|_| regs.next()).map_or(Location::Nowhere, Location::Reg)
        };
        self.substitute_locations(
            inst,
            &Vec::from_iter(self.function.operands(inst).iter().map(get_location)),
        )
    }

    fn substitute_locations(&self, inst: InstId, locations: &[Location]) -> String {
        let target = self.function.target();
        let operands = self.function.operands(inst).iter().zip(locations);
        replace_registers(&simplify_result(&self.code.insts[inst]), |token: RegisterToken| {
            let matches_name = |operand: &Operand| {
                operand.reg.as_virtual().is_some_and(|vreg| self.code.names[vreg] == token.name)
            };
            let candidates = operands.clone().filter(|(operand, _)| matches_name(operand));
            match *candidates.min_by_key(|(operand, _)| operand.is_def() != token.is_def)?.1 {
                Location::Reg(reg) => {
                    let sub =
                        target.spec().sub_reg_indices.position(|index| index.name == token.sub_register);
                    Some(format_register(
                        target,
                        target.sub_reg(reg, sub.unwrap_or(SubRegIdx::WHOLE)).unwrap_or(reg),
                    ))
                }
                Location::Slot(slot) => Some(format!("[{slot}]")),
                Location::Remat(_) | Location::Nowhere => None,
            }
        })
    }

    fn format_inst(
        &self,
        AllocatedInst { id, disposition, locations, .. }: AllocatedInst,
        site: ChargeSite,
    ) -> Line {
        let (function, inst) = (self.function, &self.function.insts()[id]);
        let operands = function.operands(id);
        let create_line = |kind, text: String| Line::new(kind, text, Origin::Inst(id), site);
        let first_value = operands.iter().find_map(|operand| operand.reg.as_virtual());
        if inst.kind == InstKind::Label {
            return create_line(LineKind::Plain, String::new());
        }
        if disposition == InstDisposition::Deleted {
            return Line { value: first_value, ..create_line(LineKind::Deleted, "deleted".into()) };
        }
        let is_folded = |location: &Location| match location {
            Location::Slot(_) => !inst.flags.contains(InstFlags::STACK_MAP),
            location => matches!(location, Location::Remat(_)),
        };
        let folded = || operands.iter().zip(locations).filter(|(_, location)| is_folded(location));
        let Some(value) = folded().find_map(|(operand, _)| operand.reg.as_virtual()) else {
            let kind = match inst.kind {
                InstKind::Copy => LineKind::Copy,
                _ if is_constant(function, id) => LineKind::Constant,
                _ => LineKind::Plain,
            };
            let value = first_value.filter(|_| kind != LineKind::Plain);
            return Line { value, ..create_line(kind, self.substitute_locations(id, locations)) };
        };
        let (reads, writes) =
            (folded().any(|(operand, _)| operand.is_read()), folded().any(|(operand, _)| operand.is_def()));
        let (kind, text, action) = match *locations {
            [Location::Reg(to), Location::Remat(source)] => {
                (LineKind::Remat, self.format_remat(source, to, &[]), "remat")
            }
            _ if !reads => (LineKind::Spill, self.substitute_locations(id, locations), "spill"),
            _ => (
                LineKind::Reload,
                self.substitute_locations(id, locations),
                if writes { "reload, spill" } else { "reload" },
            ),
        };
        let mut line = Line { value: Some(value), ..create_line(kind, text) };
        line.add_comment(&format!("{action} {}", self.code.names[value]));
        line
    }
}
