//! Converts a solution into split plans: a product for each connected region in which a value is in a register.

use alloc_core::intervals::{ProductIndex, Segment, SplitPlan};
use alloc_core::{Assignment, BlockId, IndexVec, Point, define_ids, reset_table};

use super::columns::PlannedValue;
use super::decode::Solution;
use super::message::{Columns, MAX_COLUMNS, iter_columns};
use super::problem::{AFTER, BEFORE, Problem, Step};
use crate::region::DisjointSets;

define_ids! {
    /// A range of consecutive points at which a column is in a register.
    RunId(u32) = "run{}";
}

#[derive(Debug, Default)]
pub(super) struct Regions {
    runs: IndexVec<RunId, Segment>,
    /// The runs of each column, in layout order.
    column_runs: Vec<Vec<RunId>>,
    components: DisjointSets<RunId>,
    /// For each block: the columns that are in registers at its exit, and the index into `end_runs` of their runs.
    exits: IndexVec<BlockId, (Columns, usize)>,
    entries: IndexVec<BlockId, usize>,
    end_runs: Vec<RunId>,
    /// The columns that are in registers after each step of the current block, the last step first.
    held: Vec<Columns>,
    products: IndexVec<RunId, Option<ProductIndex>>,
}

/// The last run of each column.
struct OpenRuns {
    open: Columns,
    runs: [RunId; MAX_COLUMNS],
}

impl Regions {
    #[inline(never)]
    pub fn compute(&mut self, assignment: &Assignment, problem: &Problem, solution: &Solution) {
        let function = assignment.analyses.function;
        self.runs.clear();
        self.column_runs.resize_with(MAX_COLUMNS, Vec::new);
        self.column_runs.iter_mut().for_each(Vec::clear);
        self.exits.clear();
        self.entries.clear();
        self.end_runs.clear();
        let mut current = OpenRuns { open: 0, runs: [RunId::default(); MAX_COLUMNS] };
        for (block, bounds) in function.blocks().iter_enumerated() {
            let live_in = solution.get_in_register(block, BEFORE);
            // A run continues into the next block only along an edge.
            let fallthrough =
                function.pred_edges(block).iter().find(|&&edge| function.edges()[edge].from + 1 == block);
            let continuing = fallthrough.map_or(0, |&edge| problem.edges[edge].live) & live_in;
            self.close_runs(&mut current, !continuing, bounds.start());
            self.open_runs(&mut current, live_in, bounds.start());
            let first = self.record_runs(&current);
            self.entries.push(first);
            let steps = problem.blocks[block].steps();
            self.held.clear();
            solution.steps[steps.clone()].iter().rfold(
                solution.get_in_register(block, AFTER),
                |held, outcome| {
                    self.held.push(held);
                    (held | outcome.accessed) & !outcome.entering
                },
            );
            for index in steps {
                let (outcome, held) =
                    (&solution.steps[index], self.held.pop().expect("each step has an entry"));
                let span = match &problem.steps[index] {
                    Step::Access(access) => access.span,
                    Step::Constraint(constraint) => {
                        Segment { start: constraint.point, end: constraint.point }
                    }
                };
                self.close_runs(&mut current, outcome.entering, span.start);
                self.open_runs(&mut current, outcome.entering, span.start);
                self.close_runs(&mut current, !held, span.end);
            }
            let first = self.record_runs(&current);
            self.exits.push((current.open, first));
        }
        self.close_runs(&mut current, Columns::MAX, function.end());

        self.components.reset(self.runs.len());
        for (edge, cfg_edge) in
            problem.edges.iter().zip(function.edges()).filter(|(_, edge)| edge.from + 1 != edge.to)
        {
            let ((live_out, exit), entry) = (self.exits[cfg_edge.from], self.entries[cfg_edge.to]);
            for column in iter_columns(live_out & solution.get_in_register(cfg_edge.to, BEFORE) & edge.live) {
                self.components.union(self.end_runs[exit + column], self.end_runs[entry + column]);
            }
        }
        reset_table(&mut self.products, self.runs.len(), None);
    }

    #[inline]
    fn record_runs(&mut self, current: &OpenRuns) -> usize {
        let first = self.end_runs.len();
        self.end_runs.extend_from_slice(&current.runs[..MAX_COLUMNS - current.open.leading_zeros() as usize]);
        first
    }

    #[inline]
    fn open_runs(&mut self, current: &mut OpenRuns, columns: Columns, start: Point) {
        for column in iter_columns(columns & !current.open) {
            current.runs[column] = self.runs.push(Segment { start, end: start });
            self.column_runs[column].push(current.runs[column]);
        }
        current.open |= columns;
    }

    #[inline]
    fn close_runs(&mut self, current: &mut OpenRuns, columns: Columns, end: Point) {
        iter_columns(columns & current.open).for_each(|column| self.runs[current.runs[column]].end = end);
        current.open &= !columns;
    }

    /// Writes the regions of `value` to `plan`. Returns false if it is in a register throughout, and needs no split.
    pub fn plan_split(
        &mut self,
        assignment: &Assignment,
        value: &PlannedValue,
        plan: &mut SplitPlan,
    ) -> bool {
        let (id, column) = (value.interval, usize::from(value.column));
        let (mut runs, mut covered) = (&self.column_runs[column][..], 0);
        plan.clear();
        for &segment in assignment.intervals.segments(id) {
            runs = &runs[runs.partition_point(|&run| self.runs[run].end <= segment.start)..];
            for &run in runs.iter().take_while(|&&run| self.runs[run].start < segment.end) {
                let span = Segment {
                    start: self.runs[run].start.max(segment.start),
                    end: self.runs[run].end.min(segment.end),
                };
                if span.start < span.end {
                    let product =
                        *self.products[self.components.find(run)].get_or_insert_with(|| plan.add_product());
                    plan.add_segment(span, product);
                    covered += span.size();
                }
            }
        }
        covered < assignment.intervals[id].size
    }
}
