//! An assignment for allocators in scripting languages.
//!
//! [`Assignment`] has preconditions that it asserts, some only in debug builds. Here each operation tests them
//! and returns an error, so that a mistake is reported at the call that makes it. Registers are named by strings.

use std::mem;
use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use alloc_core::intervals::{Segment, SplitPlan};
use alloc_core::matrix::Footprint;
use alloc_core::policy::{CopyHints, Hints};
use alloc_core::{
    AllocError, Allocation, AllocationSession, Assignment, Decision, Function, InstId, IntervalId,
    OrderIndex, Pipeline, Recorder, RegSet, ids,
};
use anyhow::{Context, Result, anyhow, ensure};
use hashbrown::HashSet;

use crate::allocate::catch_panic;

/// The allocation of one function, in progress. Intervals must be ones that it has returned.
pub struct GuardedAssignment {
    session: AllocationSession,
    /// The intervals that were split or spilled.
    replaced: HashSet<IntervalId>,
    footprint: Footprint,
}

impl GuardedAssignment {
    /// Analyzes `function`, which must be valid.
    pub fn new(function: Arc<Function>, recorder: Recorder) -> Self {
        let session = AllocationSession::new(Pipeline::default(), function, recorder);
        Self { session, replaced: HashSet::new(), footprint: Footprint::default() }
    }

    /// Calls `read` with the current state.
    pub fn inspect<T>(&mut self, read: impl FnOnce(&Assignment) -> T) -> T {
        self.session.with_assignment(|assignment| read(assignment))
    }

    /// Calls `operation` with the footprint of `id`, unless that interval is replaced.
    fn with_footprint<T>(
        &mut self,
        id: IntervalId,
        operation: impl FnOnce(&mut Assignment, &Footprint) -> Result<T>,
    ) -> Result<T> {
        ensure!(!self.replaced.contains(&id), "interval {} is already split or spilled", id.index());
        self.session.with_assignment(|assignment| {
            self.footprint.load(assignment.intervals, id);
            operation(assignment, &self.footprint)
        })
    }

    /// Returns the registers that `id` could have if no other interval were assigned, in allocation order.
    pub fn list_candidate_registers(&mut self, id: IntervalId) -> Result<Vec<String>> {
        self.with_footprint(id, |assignment, _| {
            Ok(list_names(assignment, id, assignment.find_candidate_regs(id).iter()))
        })
    }

    /// Returns the registers that `id` can be assigned now: its hints, best first, and then the others in
    /// allocation order.
    pub fn list_free_registers(&mut self, id: IntervalId) -> Result<Vec<String>> {
        self.with_footprint(id, |assignment, footprint| {
            let mut hints = Hints::default();
            hints.load(&CopyHints { chain_length: 1 }, assignment, id);
            let usable = assignment.usable(footprint) & hints.allowed();
            let hinted = hints.list().iter().map(|hint| hint.rank).filter(|&index| usable.has(index));
            let indices = hinted.clone().chain((usable & !RegSet::from_iter(hinted)).iter());
            Ok(list_names(assignment, id, indices.filter(|&index| is_free(assignment, footprint, index))))
        })
    }

    /// Returns the assigned intervals that interfere with `id` in `register`.
    pub fn list_interference(&mut self, id: IntervalId, register: &str) -> Result<Vec<IntervalId>> {
        self.with_footprint(id, |assignment, footprint| {
            let reg = assignment.order(id).reg(find_index(assignment, id, register)?);
            let mut interfering = Vec::new();
            _ = assignment.matrix.visit_interference(assignment.analyses.target, footprint, reg, |other| {
                interfering.extend((other != id).then_some(other));
                ControlFlow::Continue(())
            });
            interfering.sort_unstable();
            interfering.dedup();
            Ok(interfering)
        })
    }

    /// Returns the register of `id`, if it has one.
    pub fn get_register(&mut self, id: IntervalId) -> Option<String> {
        self.inspect(|assignment| {
            Some(assignment.analyses.target.register(assignment.map.reg(id)?).name.clone())
        })
    }

    /// Assigns the free `register` to the unassigned interval `id`.
    pub fn assign(&mut self, id: IntervalId, register: &str) -> Result<()> {
        self.with_footprint(id, |assignment, footprint| {
            ensure_unassigned(assignment, id)?;
            let index = find_index(assignment, id, register)?;
            ensure!(
                assignment.usable(footprint).has(index) && is_free(assignment, footprint, index),
                "register `{register}` is not free for interval {}",
                id.index()
            );
            assignment.assign(id, assignment.order(id).reg(index));
            assignment.record(Decision::Assigned, id, || "the allocator selected the register".into());
            Ok(())
        })
    }

    /// Removes the register of `id`, if it has one.
    pub fn unassign(&mut self, id: IntervalId) -> Result<()> {
        self.with_footprint(id, |assignment, _| {
            if assignment.map.reg(id).is_some() {
                assignment.record(Decision::Evicted, id, || "the allocator unassigned it".into());
                assignment.unassign(id);
            }
            Ok(())
        })
    }

    /// Spills the unassigned interval `id`, and returns the minimal intervals of its uses.
    pub fn spill(&mut self, id: IntervalId, reason: &str) -> Result<Vec<IntervalId>> {
        self.replace_interval(id, |assignment| Ok(assignment.spill(id, reason)))
    }

    /// Gives each of `regions`, a list of disjoint instruction ranges, an interval of its own. Returns the products
    /// that are not empty, with the complement first.
    pub fn split(&mut self, id: IntervalId, regions: &[Vec<Range<usize>>]) -> Result<Vec<IntervalId>> {
        self.replace_interval(id, |assignment| {
            let (mut plan, mut ranges) = (SplitPlan::default(), Vec::new());
            for region in convert_regions(assignment.analyses.function, regions)? {
                let product = plan.add_product();
                ranges.extend(
                    region.into_iter().filter(|range| !range.is_empty()).map(|range| (range, product)),
                );
            }
            ranges.sort_by_key(|(range, _)| range.start);
            ensure!(
                ranges.array_windows().all(|[a, b]| a.0.end <= b.0.start),
                "the instruction ranges overlap"
            );
            for (range, product) in ranges {
                plan.add_segment(Segment { start: range.start.early(), end: range.end.early() }, product);
            }
            assignment.record(Decision::RegionSplit, id, || "the allocator selected the regions".into());
            Ok(assignment.split(id, &plan, true))
        })
    }

    fn replace_interval(
        &mut self,
        id: IntervalId,
        create_products: impl FnOnce(&mut Assignment) -> Result<Range<IntervalId>>,
    ) -> Result<Vec<IntervalId>> {
        let products = self.with_footprint(id, |assignment, _| {
            ensure_unassigned(assignment, id)?;
            ensure!(
                !assignment.intervals[id].minimal,
                "interval {} is minimal, so it must be assigned",
                id.index()
            );
            let products = ids(create_products(assignment)?);
            Ok(products.filter(|&product| assignment.intervals[product].size > 0).collect())
        })?;
        self.replaced.insert(id);
        Ok(products)
    }

    /// Assigns the minimal interval `id` by [an exact search](Assignment::fit_operand), and returns the intervals
    /// that this evicts.
    pub fn fit_operand(&mut self, id: IntervalId) -> Result<Vec<IntervalId>> {
        self.with_footprint(id, |assignment, _| {
            ensure_unassigned(assignment, id)?;
            ensure!(assignment.intervals[id].minimal, "interval {} is not minimal", id.index());
            let mut evicted = Vec::new();
            assignment.fit_operand(id, &mut evicted)?;
            Ok(evicted)
        })
    }

    /// Adds `amount` to the [custom counter](Recorder::add_custom_count) `name`.
    pub fn add_count(&mut self, name: &'static str, amount: u64) -> Result<()> {
        let add_count = || {
            self.session.recorder.add_custom_count(name, amount);
            Ok(())
        };
        catch_panic(add_count).map_err(|failure| anyhow!(failure.message))
    }

    /// Derives the allocation. It is an error if an interval is neither assigned nor replaced.
    pub fn build_allocation(&mut self) -> Result<Allocation, AllocError> {
        let pending = self.session.with_assignment(|assignment| {
            let needs_register = |&id: &IntervalId| {
                assignment.intervals[id].size > 0
                    && assignment.map.reg(id).is_none()
                    && !self.replaced.contains(&id)
            };
            let has_registers = !assignment.analyses.target.spec().has_locals;
            ids(IntervalId::new(0)..assignment.intervals.next_id())
                .find(needs_register)
                .filter(|_| has_registers)
        });
        match pending {
            Some(id) => {
                Err(AllocError::Failed(format!("interval {} is not assigned, split or spilled", id.index())))
            }
            None => self.session.build_allocation(),
        }
    }

    /// Returns the recorder with all that has been recorded.
    pub fn take_recorder(&mut self) -> Recorder {
        mem::take(&mut self.session.recorder)
    }
}

/// Converts lists of ranges of instruction indices, each of which must lie within `function`.
pub fn convert_regions(
    function: &Function,
    regions: &[Vec<Range<usize>>],
) -> Result<Vec<Vec<Range<InstId>>>> {
    let count = function.insts().len();
    let convert_range = |range: &Range<usize>| {
        ensure!(
            range.start <= range.end && range.end <= count,
            "{range:?} is not a range of {count} instructions"
        );
        Ok(InstId::new(range.start)..InstId::new(range.end))
    };
    regions.iter().map(|region| region.iter().map(convert_range).collect()).collect()
}

fn is_free(assignment: &Assignment, footprint: &Footprint, index: OrderIndex) -> bool {
    assignment.first_free(footprint, RegSet::single(index)).is_some()
}

fn ensure_unassigned(assignment: &Assignment, id: IntervalId) -> Result<()> {
    ensure!(assignment.map.reg(id).is_none(), "interval {} already has a register", id.index());
    Ok(())
}

fn list_names(
    assignment: &Assignment,
    id: IntervalId,
    indices: impl Iterator<Item = OrderIndex>,
) -> Vec<String> {
    indices
        .map(|index| assignment.analyses.target.register(assignment.order(id).reg(index)).name.clone())
        .collect()
}

fn find_index(assignment: &Assignment, id: IntervalId, register: &str) -> Result<OrderIndex> {
    let (target, regs) = (assignment.analyses.target, assignment.order(id).regs());
    let index = regs.iter().position(|&reg| target.register(reg).name == register);
    index.with_context(|| format!("`{register}` is not in the allocation order of interval {}", id.index()))
}
