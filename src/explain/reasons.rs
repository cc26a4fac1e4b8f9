//! Finds what kept a spilled value out of the registers.
//!
//! The input is the finished assignment, so the method works for any allocator that reports its segments. A
//! value's *gaps* are the parts of its live range in which it has no register. The reason is the first of:
//!
//! 1. A point at which none of the value's registers is free, in the gaps that reach its costliest reload.
//! 2. Such a point in any of its gaps.
//! 3. For each register, one point in the gaps at which it is blocked, or the fact that there is none.
//!
//! Among several points, the most frequent one is chosen, and then a call. A callee-saved register that the
//! function does not save counts as not free. The reason describes the result, not the allocator's state
//! when it spilled: an interval that was in the way then may have moved since.

use alloc_core::analysis::Analyses;
use alloc_core::intervals::{LiveIntervals, Segment};
use alloc_core::{BlockId, IndexVec, InstId, PReg, Point, Trace, VReg, ids};
use hashbrown::{HashMap, HashSet};
use indexmap::{IndexMap, IndexSet};

use super::column::{Reason, format_register};
use super::occupancy::{Obstacle, RegisterOccupancy, compute_occupancy};

/// The number of obstacles that a summary names.
const MAX_SUMMARY_OBSTACLES: usize = 4;

/// The points at which none of a set of registers is free, in order.
struct SaturatedPoints {
    all: Vec<Point>,
    calls: Vec<Point>,
}

pub struct ReasonFinder<'a> {
    analyses: Analyses<'a>,
    intervals: &'a LiveIntervals,
    names: &'a IndexVec<VReg, String>,
    saved_regs: &'a [PReg],
    /// The assigned segments of each value, sorted by start.
    assigned: HashMap<VReg, Vec<Segment>>,
    occupancy: HashMap<PReg, RegisterOccupancy>,
    saturated_points: HashMap<Vec<PReg>, SaturatedPoints>,
}

impl<'a> ReasonFinder<'a> {
    pub fn new(
        analyses: Analyses<'a>,
        intervals: &'a LiveIntervals,
        names: &'a IndexVec<VReg, String>,
        trace: &Trace,
        saved_regs: &'a [PReg],
    ) -> Self {
        let mut assigned = HashMap::<VReg, Vec<Segment>>::new();
        for segment in &trace.assigned_segments {
            assigned
                .entry(segment.vreg)
                .or_default()
                .push(Segment { start: segment.span.start, end: segment.span.end });
        }
        assigned.values_mut().for_each(|segments| segments.sort_by_key(|segment| segment.start));
        let regs = intervals.roots().flat_map(|root| analyses.target.order(intervals[root].class).regs());
        let occupancy = compute_occupancy(analyses.function, trace, regs.copied());
        Self { analyses, intervals, names, saved_regs, assigned, occupancy, saturated_points: HashMap::new() }
    }

    /// Explains the spill code of `value`, whose costliest reload or remat is at or after `reload_inst`.
    pub fn find_reason(&mut self, value: VReg, reload_inst: InstId) -> Reason {
        let interval = &self.intervals[LiveIntervals::root(value)];
        let order = self.analyses.target.order(interval.class).regs();
        let mut regs = Vec::from_iter(interval.allowed.iter().map(|index| order[index]));
        regs.retain(|reg| self.occupancy.contains_key(reg));
        if !self.saturated_points.contains_key(&regs) {
            self.saturated_points.insert(regs.clone(), self.find_saturated_points(&regs));
        }
        let gaps = self.list_gaps(value);
        if gaps.is_empty() {
            return self.describe_move(value, reload_inst, regs);
        }

        let SaturatedPoints { all, calls } = &self.saturated_points[&regs];
        let find_saturated_point = |gaps: &[Segment]| {
            let candidates = [all, calls].map(|points| self.find_hottest_point(points, gaps));
            // Of equal elements, `max_by` returns the last: the call.
            candidates
                .into_iter()
                .flatten()
                .max_by(|&a, &b| self.get_frequency(a).total_cmp(&self.get_frequency(b)))
        };
        let reaching_gaps = self.list_reaching_gaps(&gaps, reload_inst);
        if let Some(point) = find_saturated_point(&reaching_gaps).or_else(|| find_saturated_point(&gaps)) {
            let heading = format!("No register is free at {}", point.inst());
            return self.describe_obstacles(value, heading, &regs, |_| Some(point));
        }

        let find_blocked_point =
            |reg: PReg| self.find_hottest_point(&self.occupancy[&reg].blocked_points, &gaps);
        let (first, last) = (gaps[0].start.inst(), (gaps[gaps.len() - 1].end - 1).inst());
        let range = if first == last { first.to_string() } else { format!("{first}–{last}") };
        let heading =
            match regs.iter().find(|&&reg| !self.is_unsaved(reg) && find_blocked_point(reg).is_none()) {
                Some(&reg) => format!(
                    "{} ends up free where it is spilled, in {range}",
                    format_register(self.analyses.target, reg)
                ),
                None => format!("No one register is free wherever it is spilled, in {range}"),
            };
        self.describe_obstacles(value, heading, &regs, find_blocked_point)
    }

    /// Explains why `value`, which has one of `regs` at all its points, passes through a slot at `inst`.
    fn describe_move(&self, value: VReg, inst: InstId, mut regs: Vec<PReg>) -> Reason {
        let own_obstacle = Some(Obstacle::Value(value));
        let is_contested = |reg: &PReg| {
            let obstacles = &self.occupancy[reg].obstacles;
            obstacles[inst.late()].is_some()
                && obstacles[inst.late()] != own_obstacle
                && obstacles.contains(&own_obstacle)
        };
        let heading = if regs.iter().any(is_contested) {
            regs.retain(is_contested);
            format!("It changes registers through a slot at {inst}, because its other register is taken")
        } else {
            format!("It passes through a slot at {inst}, between two points at which it has a register")
        };
        self.describe_obstacles(value, heading, &regs, |_| Some(inst.late()))
    }

    /// Whether using `reg` would add a save and a restore.
    fn is_unsaved(&self, reg: PReg) -> bool {
        let target = self.analyses.target;
        target.saves(reg).iter().any(|index| !self.saved_regs.contains(&target.spec().callee_saved[index]))
    }

    fn get_block(&self, point: Point) -> BlockId {
        self.analyses.function.block_of(point.inst())
    }

    fn get_frequency(&self, point: Point) -> f32 {
        self.analyses.profile.block_frequency(self.get_block(point))
    }

    fn find_saturated_points(&self, regs: &[PReg]) -> SaturatedPoints {
        let usable = Vec::from_iter(
            regs.iter().filter(|&&reg| !self.is_unsaved(reg)).map(|reg| &self.occupancy[reg].obstacles),
        );
        let points = ids(Point::new(0)..self.analyses.function.end());
        let all =
            Vec::from_iter(points.filter(|&point| usable.iter().all(|obstacles| obstacles[point].is_some())));
        let is_call =
            |point: &Point| usable.iter().any(|obstacles| obstacles[*point] == Some(Obstacle::Call));
        SaturatedPoints { calls: all.iter().copied().filter(is_call).collect(), all }
    }

    /// Returns the first of the most frequent of the sorted `points` that are in `gaps`.
    fn find_hottest_point(&self, points: &[Point], gaps: &[Segment]) -> Option<Point> {
        let find_first = |gap: &Segment| {
            points
                .get(points.partition_point(|&point| point < gap.start))
                .copied()
                .filter(|&point| point < gap.end)
        };
        gaps.iter()
            .rev()
            .filter_map(find_first)
            .max_by(|&a, &b| self.get_frequency(a).total_cmp(&self.get_frequency(b)))
    }

    /// Returns the gaps of `value` in order, split at block boundaries.
    fn list_gaps(&self, value: VReg) -> Vec<Segment> {
        let mut assigned = self.assigned.get(&value).into_iter().flatten().peekable();
        let (mut gaps, mut start) = (Vec::new(), Point::new(0));
        for live in self.intervals.segments(LiveIntervals::root(value)) {
            start = start.max(live.start);
            while start < live.end {
                if let Some(segment) = assigned.next_if(|segment| segment.start <= start) {
                    start = start.max(segment.end);
                    continue;
                }
                let end = live.end.min(self.analyses.function.blocks()[self.get_block(start)].end());
                let end = assigned.peek().map_or(end, |segment| end.min(segment.start));
                gaps.push(Segment { start, end });
                start = end;
            }
        }
        gaps
    }

    /// Returns those of `gaps` from which control flow reaches `inst` without leaving them, in order.
    fn list_reaching_gaps(&self, gaps: &[Segment], inst: InstId) -> Vec<Segment> {
        let function = self.analyses.function;
        let (mut worklist, mut visited) = (vec![inst.early(), inst.late()], HashSet::new());
        let push_predecessors = |worklist: &mut Vec<Point>, point: Point| {
            let block = self.get_block(point);
            if point == function.blocks()[block].start() {
                worklist.extend(function.preds(block).map(|pred| function.blocks()[pred].end() - 1));
            }
        };
        // A reload after a label may be for the block's incoming edge.
        push_predecessors(&mut worklist, inst.early());
        while let Some(point) = worklist.pop() {
            let index = gaps.partition_point(|gap| gap.end <= point);
            if gaps.get(index).is_some_and(|gap| gap.start <= point) && visited.insert(index) {
                push_predecessors(&mut worklist, gaps[index].start);
            }
        }
        (0..gaps.len()).filter(|index| visited.contains(index)).map(|index| gaps[index]).collect()
    }

    /// Describes each of `regs` at the point that `get_point` returns for it.
    fn describe_obstacles(
        &self,
        value: VReg,
        heading: String,
        regs: &[PReg],
        get_point: impl Fn(PReg) -> Option<Point>,
    ) -> Reason {
        let mut blocked = IndexMap::<(Obstacle, InstId), Vec<String>>::new();
        let (mut unsaved, mut free) = (Vec::new(), Vec::new());
        for &reg in regs {
            let obstacle =
                get_point(reg).and_then(|point| Some((self.occupancy[&reg].obstacles[point]?, point.inst())));
            let group = match obstacle {
                Some((Obstacle::Value(other), _)) if other == value => continue,
                Some(obstacle) => blocked.entry(obstacle).or_default(),
                None if self.is_unsaved(reg) => &mut unsaved,
                None => &mut free,
            };
            group.push(format_register(self.analyses.target, reg));
        }
        blocked.sort_by_key(|&(obstacle, _), _| {
            (obstacle != Obstacle::Call, obstacle != Obstacle::FixedRegister)
        });

        let (mut obstacle_names, mut details) = (IndexSet::new(), Vec::new());
        for (&(obstacle, inst), regs) in &blocked {
            let regs = regs.join(", ");
            let (name, detail) = match obstacle {
                Obstacle::Call => {
                    (format!("the call at {inst}"), format!("the call at {inst} clobbers {regs}"))
                }
                Obstacle::FixedRegister => {
                    (format!("fixed {regs} at {inst}"), format!("the code names {regs} at {inst}"))
                }
                Obstacle::Value(other) => {
                    (self.names[other].clone(), format!("{} is in {regs} at {inst}", self.names[other]))
                }
            };
            obstacle_names.insert(name);
            details.push(detail);
        }
        details.extend(
            (!unsaved.is_empty()).then(|| format!("{} would need a save and a restore", unsaved.join(", "))),
        );
        details.extend((!free.is_empty()).then(|| format!("free: {}", free.join(", "))));

        let omitted_count = obstacle_names.len().saturating_sub(MAX_SUMMARY_OBSTACLES);
        let mut named = Vec::from_iter(obstacle_names.into_iter().take(MAX_SUMMARY_OBSTACLES));
        named.extend((omitted_count > 0).then(|| format!("{omitted_count} more")));
        named.extend((!unsaved.is_empty()).then(|| format!("the cost of saving {}", unsaved[0])));
        let named = if named.is_empty() { "nothing".into() } else { named.join(", ") };
        Reason { summary: format!("{heading}. In the way: {named}."), details }
    }
}
