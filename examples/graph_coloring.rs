//! A Chaitin-Briggs allocator: `cargo run --release --example graph_coloring -- bench`.
//!
//! Each round builds the interference graph, coalesces copies conservatively, simplifies the graph, and
//! selects registers optimistically. Intervals that get no register are spilled, and the next round starts
//! over with the minimal intervals of their uses. A round that does not finish spills an original interval,
//! so the allocator terminates. It never splits, and ignores the cost of callee-saved registers.

use std::collections::{BTreeMap, BTreeSet};
use std::process::ExitCode;

use alloc_core::analysis::{InterferenceGraph, IntervalGroups};
use alloc_core::matrix::Footprint;
use alloc_core::{
    AllocError, Allocation, Allocator, AllocatorKind, Assignment, Decision, Domain, Function, IntervalId,
    Pipeline, Recorder, RegSet, define_options, ids,
};
use ralab::Workbench;

define_options! {
    /// The options of the allocator.
    struct Config {
        /// Merge copy-related intervals that pass Briggs's test.
        coalesce "coalesce": bool = true, Domain::Switch;
    }
}

struct GraphColoring {
    config: Config,
    pipeline: Pipeline,
}

impl Allocator for GraphColoring {
    fn allocate(&mut self, function: &Function, recorder: &mut Recorder) -> Result<Allocation, AllocError> {
        self.pipeline.run(function, recorder, |assignment| {
            let mut nodes: Vec<IntervalId> = assignment.intervals.roots().collect();
            loop {
                assignment.recorder.add_custom_count("rounds", 1);
                let mut round = Round::new(assignment, &nodes);
                if self.config.coalesce {
                    round.coalesce_copies(assignment);
                }
                let stack = round.simplify_graph(assignment);
                let spilled = round.select_registers(assignment, stack)?;
                if spilled.is_empty() {
                    nodes
                        .iter()
                        .for_each(|&id| assignment.record(Decision::Assigned, id, || "colored".into()));
                    return Ok(());
                }
                nodes.retain(|id| !spilled.contains(id));
                for &id in &nodes {
                    assignment.unassign(id);
                }
                for id in spilled {
                    nodes.extend(ids(assignment.spill(id, "its neighbors occupy all candidate registers")));
                }
            }
        })
    }
}

/// The state of one attempt to color the graph.
struct Round {
    graph: InterferenceGraph,
    groups: IntervalGroups,
    /// For the representative of each group: its registers that have no fixed interference.
    candidates: BTreeMap<IntervalId, RegSet>,
}

impl Round {
    fn new(assignment: &mut Assignment, nodes: &[IntervalId]) -> Self {
        assignment.recorder.enter_custom_phase("build");
        Self {
            graph: InterferenceGraph::new(assignment.analyses.target, assignment.intervals, nodes),
            groups: IntervalGroups::default(),
            candidates: nodes.iter().map(|&id| (id, assignment.find_candidate_regs(id))).collect(),
        }
    }

    /// Whether `id` has at least as many neighbors as candidate registers. With register pairs this can
    /// underestimate the constraint, which costs at most a spill during selection.
    fn has_significant_degree(&self, id: IntervalId) -> bool {
        self.graph.get_degree(id) >= self.candidates[&id].len()
    }

    /// Merges the operands of copies, most expensive first, if the merged node would have fewer neighbors
    /// of significant degree than candidate registers.
    fn coalesce_copies(&mut self, assignment: &mut Assignment) {
        assignment.recorder.enter_custom_phase("coalesce");
        let (target, intervals) = (assignment.analyses.target, &*assignment.intervals);
        // A minimal interval must remain free to take any register. A spilled interval is not a node.
        let is_mergeable = |id| self.candidates.contains_key(&id) && !intervals[id].minimal;
        let mut copies = Vec::new();
        for &a in self.candidates.keys().filter(|&&a| is_mergeable(a)) {
            let related = intervals.iter_copy_related(a).filter(|&(b, _)| a < b && is_mergeable(b));
            copies.extend(related.map(|(b, cost)| (cost, a, b)));
        }
        copies.sort_by(|left, right| right.0.total_cmp(&left.0));

        for (_, a, b) in copies {
            let (a, b) = (self.groups.get_representative(a), self.groups.get_representative(b));
            let candidates = self.candidates[&a] & self.candidates[&b];
            let neighbors: BTreeSet<_> =
                self.graph.iter_neighbors(a).chain(self.graph.iter_neighbors(b)).collect();
            let significant_count =
                neighbors.into_iter().filter(|&id| self.has_significant_degree(id)).count();
            if significant_count < candidates.len() && self.groups.try_merge(target, intervals, a, b) {
                assignment.recorder.add_custom_count("merges", 1);
                self.graph.merge_nodes(a, b);
                self.candidates.remove(&b);
                self.candidates.insert(a, candidates & self.groups.get_allowed(intervals, a));
            }
        }
    }

    /// Removes all nodes from the graph, and returns them in order of removal. When only nodes of
    /// significant degree remain, it removes the one with the lowest spill cost per initial neighbor.
    fn simplify_graph(&mut self, assignment: &mut Assignment) -> Vec<IntervalId> {
        assignment.recorder.enter_custom_phase("simplify");
        let compute_weight = |id| {
            let cost: f32 =
                self.groups.iter_members(id).map(|member| sum_spill_costs(assignment, member)).sum();
            cost / (self.graph.get_degree(id) + 1) as f32
        };
        let mut by_weight: Vec<_> = self.candidates.keys().map(|&id| (compute_weight(id), id)).collect();
        by_weight.sort_by(|left, right| right.0.total_cmp(&left.0));

        let mut remaining: BTreeSet<_> = self.candidates.keys().copied().collect();
        let mut low_degree: Vec<_> =
            remaining.iter().copied().filter(|&id| !self.has_significant_degree(id)).collect();
        let mut stack = Vec::new();
        while let Some(id) = low_degree.pop().or_else(|| by_weight.pop().map(|(_, id)| id)) {
            if remaining.remove(&id) {
                stack.push(id);
                low_degree.extend(self.graph.remove_node(id).filter(|&id| !self.has_significant_degree(id)));
            }
        }
        stack
    }

    /// Assigns registers in reverse order of `stack`, and returns the intervals to spill.
    fn select_registers(
        &self,
        assignment: &mut Assignment,
        stack: Vec<IntervalId>,
    ) -> Result<BTreeSet<IntervalId>, AllocError> {
        assignment.recorder.enter_custom_phase("select");
        let (mut footprint, mut spilled) = (Footprint::default(), Vec::new());
        for id in stack.into_iter().rev() {
            let free = assignment.find_free_group_regs(&self.groups, id, &mut footprint);
            // Biased coloring: prefer a register that eliminates a remaining copy.
            let hinted = self.groups.iter_members(id).find_map(|member| {
                let affinities = assignment.intervals.affinities(member).iter();
                affinities
                    .filter_map(|affinity| assignment.find_coalescing_index(member, affinity))
                    .find(|&index| free.has(index))
            });
            match hinted.or(free.first()) {
                Some(index) => assignment.assign_group(&self.groups, id, assignment.order(id).reg(index)),
                None if assignment.intervals[id].minimal => assignment.fit_operand(id, &mut spilled)?,
                None => spilled.extend(self.groups.iter_members(id)),
            }
        }
        Ok(spilled.into_iter().collect())
    }
}

/// The frequency-weighted cost of a reload before each read of `id` and a store after each write.
fn sum_spill_costs(assignment: &Assignment, id: IntervalId) -> f32 {
    if assignment.intervals[id].minimal {
        return f32::INFINITY;
    }
    let cost = assignment.compute_spill_cost(assignment.intervals[id].vreg);
    let uses = assignment.intervals.uses(id).iter();
    uses.map(|site| {
        site.frequency * (f32::from(site.reads()) * cost.reload + f32::from(site.writes()) * cost.store)
    })
    .sum()
}

fn main() -> ExitCode {
    let options = Config::default().describe_options();
    let kind = AllocatorKind::new("chaitin-briggs", "Optimistic graph coloring", options, |options| {
        Ok(Box::new(GraphColoring {
            config: Config::default().with_options(options),
            pipeline: Pipeline::default(),
        }))
    });
    Workbench::default().with(kind).main()
}
