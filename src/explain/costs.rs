//! Distributes the scorer's charges over a column's lines, values and loops.
//!
//! Every charge goes to exactly one line, so the lines add up to the score. A charge that belongs to no
//! instruction, such as the prologue's, gets a line of its own.

use alloc_core::analysis::{Analyses, LoopId};
use alloc_core::cost::{Charge, ChargeSite, CostBreakdown, ItemizedScore, Origin};
use alloc_core::{BlockId, IndexVec, InstId, VReg};
use hashbrown::HashMap;
use indexmap::IndexMap;

use super::column::{Line, LineKind, Lines, Reason, SpilledValue, format_register};

pub fn sum_costs(costs: &CostBreakdown<f64>) -> f64 {
    costs.to_named_values().iter().map(|&(_, cost)| cost).sum()
}

/// Sets the cost of each of `lines`, and notes what the simulated passes did to it.
pub fn charge_lines(analyses: Analyses, itemized: &ItemizedScore, lines: &mut Lines) {
    let mut charges = HashMap::<Origin, Vec<&Charge>>::new();
    for charge in &itemized.charges {
        charges.entry(charge.origin).or_default().push(charge);
    }
    for line in lines.iter_mut().flatten() {
        let own_charges = charges.remove(&line.origin).unwrap_or_default();
        line.cost = own_charges.iter().fold(0.0, |sum, charge| sum + sum_costs(&charge.costs));
        let frequency = match line.site {
            ChargeSite::Block(block) => analyses.profile.block_frequency(block),
            ChargeSite::Edge(edge) => analyses.profile.edge_frequency(analyses.function, edge),
            ChargeSite::Function => 1.0,
        };
        match (line.kind, own_charges.first()) {
            (LineKind::Copy, None) if frequency * analyses.target.costs().copy > 0.0 => {
                line.kind = LineKind::Deleted;
                line.add_comment("eliminated");
            }
            (LineKind::Copy, Some(&&Charge { site: site @ ChargeSite::Block(block), .. }))
                if site != line.site =>
            {
                line.add_comment(&format!("sunk into {block}"));
            }
            (LineKind::Plain, Some(charge)) if charge.costs.spills > 0.0 => {
                line.kind = LineKind::Spill;
                line.add_comment("spills around the statepoint");
            }
            _ => {}
        }
    }
    for charge in itemized.charges.iter().filter(|charge| charges.contains_key(&charge.origin)) {
        let (inst, line) = build_own_line(analyses, itemized, charge);
        let index =
            if charge.origin == Origin::Prologue { lines[inst].len().min(1) } else { lines[inst].len() };
        lines[inst].insert(index, line);
    }
}

/// Returns the line for a charge that no instruction has, and the instruction that it follows.
fn build_own_line(analyses: Analyses, itemized: &ItemizedScore, charge: &Charge) -> (InstId, Line) {
    let function = analyses.function;
    let format_saved_regs = || {
        Vec::from_iter(itemized.saved_regs.iter().map(|&reg| format_register(analyses.target, reg)))
            .join(", ")
    };
    let text = match (charge.origin, charge.site) {
        (Origin::Prologue, _) => format!("save {}", format_saved_regs()),
        (Origin::Epilogue, ChargeSite::Function) => {
            format!("restore {} ; at every return", format_saved_regs())
        }
        (Origin::Epilogue, _) => format!("restore {}", format_saved_regs()),
        (Origin::RematClamp, _) => "; savings beyond the cost of all remats do not count".into(),
        (_, ChargeSite::Edge(edge)) if charge.costs.jumps > 0.0 => {
            format!("→{}: jump", function.edges()[edge].to)
        }
        _ => "; instructions folded, or moved to another block".into(),
    };
    let get_end =
        |block: BlockId| function.blocks()[block].last() - usize::from(function.terminator(block).is_some());
    let inst = match charge.site {
        ChargeSite::Block(block) if charge.origin == Origin::Prologue => function.blocks()[block].label(),
        ChargeSite::Block(block) => get_end(block),
        ChargeSite::Edge(edge) => function.blocks()[function.edges()[edge].from].last(),
        ChargeSite::Function => {
            let last_return = function.blocks().indices().rfind(|&block| function.succs(block).len() == 0);
            get_end(last_return.unwrap_or(function.blocks().last_idx()))
        }
    };
    (
        inst,
        Line {
            cost: sum_costs(&charge.costs),
            ..Line::new(LineKind::Frame, text, charge.origin, charge.site)
        },
    )
}

/// Returns the values that have spills, reloads or remats, by decreasing cost of all their lines.
/// `find_reason` is called with each of them, and the instruction of its costliest reload or remat.
pub fn rank_spilled_values(
    lines: &Lines,
    mut find_reason: impl FnMut(VReg, InstId) -> Reason,
) -> Vec<SpilledValue> {
    let mut lines_by_value = IndexMap::<VReg, Vec<(InstId, &Line)>>::new();
    for (inst, line) in
        lines.iter_enumerated().flat_map(|(inst, lines)| lines.iter().map(move |line| (inst, line)))
    {
        if let Some(value) = line.value {
            lines_by_value.entry(value).or_default().push((inst, line));
        }
    }
    let describe_value = |(value, lines): (VReg, Vec<(InstId, &Line)>)| {
        let get_key = |line: &Line| (line.kind != LineKind::Spill, line.cost);
        let spill_code = lines.iter().rev().filter(|(_, line)| line.kind.is_spill_code());
        let &(inst, _) =
            spill_code.max_by(|a, b| get_key(a.1).partial_cmp(&get_key(b.1)).expect("no cost is NaN"))?;
        let cost = lines.iter().map(|(_, line)| line.cost).sum();
        Some(SpilledValue { value, cost, inst, reason: find_reason(value, inst) })
    };
    let mut values = Vec::from_iter(lines_by_value.into_iter().filter_map(describe_value));
    values.sort_by(|a, b| b.cost.total_cmp(&a.cost));
    values
}

/// Returns the cost inside each loop, including its inner loops.
pub fn sum_by_loop(
    analyses: Analyses,
    costs: impl IntoIterator<Item = (ChargeSite, f64)>,
) -> IndexVec<LoopId, f64> {
    let loops = analyses.loops;
    let mut sums: IndexVec<LoopId, f64> = loops.loops().iter().map(|_| 0.0).collect();
    for (site, cost) in costs {
        let (from, to) = match site {
            ChargeSite::Block(block) => (block, block),
            ChargeSite::Edge(edge) => {
                (analyses.function.edges()[edge].from, analyses.function.edges()[edge].to)
            }
            ChargeSite::Function => continue,
        };
        let enclosing = std::iter::successors(loops.innermost(from), |&id| loops.loops()[id].parent);
        enclosing.filter(|&id| loops.contains(id, to)).for_each(|id| sums[id] += cost);
    }
    sums
}
