//! The allocator-independent part of the page: instructions, block frequencies and register pressure.

use std::cmp::Reverse;

use alloc_core::analysis::{Pressure, Profile};
use alloc_core::intervals::LiveIntervals;
use alloc_core::{BankId, BlockId, ClassId, Function, IndexVec, InstId, VReg};
use serde::Serialize;
use workloads::text;

use super::syntax::simplify_mir;
use crate::input::LoadedFunction;

#[derive(Serialize)]
pub struct Code {
    pub insts: IndexVec<InstId, String>,
    blocks: Vec<Block>,
    loops: Vec<Loop>,
    pressure: Vec<PressureSeries>,
    /// The name of each virtual register in the input.
    pub names: IndexVec<VReg, String>,
    classes: IndexVec<VReg, String>,
    /// The bank of each virtual register, unless its class has no register.
    banks: IndexVec<VReg, Option<BankId>>,
    /// The first instruction that accesses each virtual register.
    #[serde(rename = "firstUses")]
    first_uses: IndexVec<VReg, Option<InstId>>,
}

#[derive(Serialize)]
struct Loop {
    /// The index of its first header in `blocks`.
    header: BlockId,
    depth: u32,
}

#[derive(Serialize)]
struct Block {
    label: InstId,
    frequency: f32,
}

/// The register pressure of one class at each instruction, and the number of allocatable registers.
#[derive(Serialize)]
struct PressureSeries {
    name: String,
    limit: f32,
    levels: Vec<f32>,
}

impl Code {
    pub fn new(loaded: &LoadedFunction, profile: &Profile, intervals: &LiveIntervals) -> Self {
        let (function, target, loops) = (loaded.function(), loaded.function().target(), profile.loops());
        let mut insts = match loaded.mir() {
            Some(mir) => {
                let simplify =
                    |inst| simplify_mir(mir.text(inst), |name| has_allocatable_operand(function, inst, name));
                function.insts().indices().map(simplify).collect()
            }
            None => format_insts(function),
        };
        let name =
            |vreg: VReg| loaded.mir().map_or(vreg.to_string(), |mir| mir.source_name(vreg).to_string());
        for (id, block) in function.blocks().iter_enumerated() {
            let succ = |edge| {
                let edge: &alloc_core::Edge = &function.edges()[edge];
                format!("{} {:.0}%", edge.to, edge.probability * 100.0)
            };
            let succs: Vec<String> = function.succ_edges(id).map(succ).collect();
            let in_mir = loaded.mir().and_then(|mir| mir.text(block.label()).split([':', ' ']).next());
            let in_mir = in_mir.map(|label| format!(" ({label})")).unwrap_or_default();
            let arrow = if succs.is_empty() { "" } else { " → " };
            insts[block.label()] = format!("{id}{in_mir}{arrow}{}", succs.join(", "));
        }
        let blocks = function.blocks().iter_enumerated();
        Self {
            insts,
            names: function.vreg_classes().indices().map(name).collect(),
            blocks: blocks
                .map(|(id, block)| Block { label: block.label(), frequency: profile.block_frequency(id) })
                .collect(),
            loops: loops
                .loops()
                .iter_enumerated()
                .map(|(id, info)| Loop { header: loops.headers(id)[0], depth: info.depth })
                .collect(),
            pressure: compute_pressure_series(function, intervals),
            banks: function
                .vreg_classes()
                .iter()
                .map(|&class| target.class(class).members.first().map(|&reg| target.register(reg).bank))
                .collect(),
            first_uses: function
                .vreg_classes()
                .indices()
                .map(|vreg| intervals.uses(LiveIntervals::root(vreg)).first().map(|site| site.inst))
                .collect(),
            classes: function.vreg_classes().iter().map(|&class| target.class(class).name.clone()).collect(),
        }
    }
}

/// Whether `inst` has a physical operand named `name` that overlaps an allocatable register.
fn has_allocatable_operand(function: &Function, inst: InstId, name: &str) -> bool {
    let target = function.target();
    let mut regs = function.operands(inst).iter().filter_map(|operand| operand.reg.as_physical());
    regs.any(|reg| {
        target.register(reg).name == name && !target.unit_groups(reg).is_empty() && !target.is_reserved(reg)
    })
}

/// Formats each instruction in the text format, whose lines end with the instruction's number.
fn format_insts(function: &Function) -> IndexVec<InstId, String> {
    let mut insts: IndexVec<InstId, String> = function.insts().iter().map(|_| String::new()).collect();
    for (text, number) in
        text::format_function(function, None).lines().filter_map(|line| line.rsplit_once(" # i"))
    {
        if let Some(inst) =
            number.parse().ok().and_then(|number: usize| insts.as_raw_slice_mut().get_mut(number))
        {
            *inst = text.trim().to_owned();
        }
    }
    insts
}

/// Computes one series for each kind of register in use. Targets have many pressure sets for sub-classes, so
/// only the set with the highest peak is shown, measured in registers of its largest class.
fn compute_pressure_series(function: &Function, intervals: &LiveIntervals) -> Vec<PressureSeries> {
    let mut pressure = Pressure::default();
    pressure.compute(function, intervals);

    let target = function.target();
    let mut classes: Vec<ClassId> = intervals.roots().map(|root| intervals[root].class).collect();
    // Among classes of equal size, prefer full-width registers to sub-registers and tuples as the unit.
    classes.sort_by_cached_key(|&class| {
        let regs = target.order(class).regs();
        let has_tuples = regs.windows(2).any(|pair| target.overlap(pair[0], pair[1]));
        let spec = target.class(class);
        (Reverse(regs.len()), has_tuples, Reverse((spec.pressure_weight, spec.spill_size)), class)
    });
    classes.dedup();
    let mut shown = Vec::new();
    let mut series = Vec::new();
    for class in classes {
        let spec = target.class(class);
        let peak_set = spec.pressure_sets.iter().copied().max_by_key(|&set| pressure.get_max_pressure(set));
        let Some(set) = peak_set.filter(|_| !spec.pressure_sets.iter().any(|set| shown.contains(set))) else {
            continue;
        };
        shown.push(set);
        let level = |inst: InstId| {
            pressure.get_pressure(set, inst.early()).max(pressure.get_pressure(set, inst.late()))
        };
        let weight = f32::from(spec.pressure_weight.max(1));
        series.push(PressureSeries {
            name: spec.name.clone(),
            limit: target.order(class).regs().len() as f32,
            levels: function.insts().indices().map(|inst| (level(inst) as f32 / weight).ceil()).collect(),
        });
    }
    series
}
