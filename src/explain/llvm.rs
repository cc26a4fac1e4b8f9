//! Formats the MIR that LLVM allocated, at the instructions of the input.
//!
//! The lines and their costs are those of the MIR, as `bench` scores it. The recovered allocation only says
//! which instruction of the input and which value each line belongs to.

use alloc_core::cost::{ChargeSite, ItemizedScore, MachineInst, MachineInstKind, Origin, is_constant};
use alloc_core::{AssignedSegment, InstKind, Location, Trace, TracedSegment, VReg};
use anyhow::{Context, Result, ensure};
use hashbrown::HashSet;
use ralab_llvm::mir::{InstRole, MirFunction, ParsedFunction, RecoveredAllocation};

use super::code::Code;
use super::column::{Line, LineKind, Lines};
use super::syntax::simplify_result;
use crate::peers::llvm::LlvmOutput;

/// Returns the lines of LLVM's `output` for each instruction of `input`, its score, and its assigned segments.
/// If the allocation cannot be recovered, each block's lines follow its label, and there are no segments.
pub fn build_lines(
    input: &MirFunction,
    code: &Code,
    output: &LlvmOutput,
) -> Result<(Lines, ItemizedScore, Trace)> {
    let (function, module) = (&input.function, output.parse_module()?);
    let index = (0..module.len()).find(|&index| module.name(index) == function.name);
    let allocated = module.listing(index.context("LLVM's output lacks the function")?)?;
    ensure!(
        allocated.blocks.len() == input.parsed().blocks.len(),
        "LLVM's output has other blocks than its input"
    );
    let mut lowered = input.read_allocated_function(&allocated)?;
    let recovered = input.recover_allocation(&allocated).ok();

    let mut lines: Lines = function.insts().iter().map(|_| Vec::new()).collect();
    let mut mir_insts = allocated.insts.iter().zip(0..);
    for (block, machine_insts) in lowered.blocks.iter_mut_enumerated() {
        // The block's last entry is a cost adjustment, which has no MIR instruction.
        let inst_count = machine_insts.len() - 1;
        for (machine_inst, (mir_inst, index)) in machine_insts[..inst_count].iter_mut().zip(&mut mir_insts) {
            let unknown_role = InstRole::Inserted { after: function.blocks()[block].label(), value: None };
            let role = recovered.as_ref().map_or(unknown_role, |recovered| recovered.roles[index as usize]);
            let (InstRole::Original(inst) | InstRole::Inserted { after: inst, .. }) = role else { continue };
            let (kind, value) = classify_inst(machine_inst, role, recovered.as_ref());
            machine_inst.origin = Origin::Edit(index);
            let mut line = Line::new(
                kind,
                simplify_result(mir_inst.text),
                machine_inst.origin,
                ChargeSite::Block(block),
            );
            line.value = value.filter(|value| value.index() < code.names.len());
            if kind.is_spill_code() || role != InstRole::Original(inst) && line.value.is_some() {
                let name = line.value.map_or("", |value| &code.names[value]);
                line.add_comment(format!("{} {name}", kind.get_action()).trim());
            }
            lines[inst].push(line);
        }
    }

    let roles = recovered.iter().flat_map(|recovered| &recovered.roles);
    let kept = HashSet::<_>::from_iter(
        roles.filter_map(|role| if let InstRole::Original(inst) = role { Some(*inst) } else { None }),
    );
    for (id, inst) in function.insts().iter_enumerated().filter(|(id, _)| !kept.contains(id)) {
        let text = if inst.kind == InstKind::Label || recovered.is_none() { "" } else { "deleted" };
        lines[id].insert(
            0,
            Line::new(
                LineKind::Deleted,
                text.into(),
                Origin::Inst(id),
                ChargeSite::Block(function.block_of(id)),
            ),
        );
    }
    let trace = if recovered.is_some() { trace_segments(input, &allocated)? } else { Trace::default() };
    Ok((lines, lowered.itemize(), trace))
}

fn trace_segments(input: &MirFunction, allocated: &ParsedFunction) -> Result<Trace> {
    let to_traced = |AssignedSegment { vreg, segment, reg }| TracedSegment {
        vreg,
        span: segment.start..segment.end,
        reg,
    };
    Ok(Trace {
        assigned_segments: input.recover_segments(allocated)?.into_iter().map(to_traced).collect(),
        ..Trace::default()
    })
}

/// Returns the kind of a line, and the value that its cost counts toward.
fn classify_inst(
    inst: &MachineInst,
    role: InstRole,
    recovered: Option<&RecoveredAllocation>,
) -> (LineKind, Option<VReg>) {
    let kind = match inst.kind {
        _ if inst.reloads => LineKind::Reload,
        _ if inst.spills => LineKind::Spill,
        MachineInstKind::Copy => LineKind::Copy,
        MachineInstKind::Remat(_) => LineKind::Remat,
        _ => LineKind::Plain,
    };
    match (role, recovered) {
        (InstRole::Inserted { value: Some(value), .. }, _) if kind == LineKind::Plain => {
            (LineKind::Remat, Some(value))
        }
        (InstRole::Inserted { value, .. }, _) => (kind, value),
        (InstRole::Original(id), Some(RecoveredAllocation { function, allocation, .. }))
            if kind != LineKind::Plain =>
        {
            let operands =
                function.operands(id).iter().zip(&allocation.locations[function.operand_ids(id)].raw);
            // A folded operand comes before any other.
            let values = operands.filter_map(|(operand, location)| {
                Some((matches!(location, Location::Reg(_)), operand.reg.as_virtual()?))
            });
            let value = values.min_by_key(|&(is_in_register, _)| is_in_register).map(|(_, value)| value);
            (
                if kind == LineKind::Remat && is_constant(function, id) { LineKind::Constant } else { kind },
                value,
            )
        }
        _ => (kind, None),
    }
}
