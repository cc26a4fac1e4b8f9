//! The cheapest placement of transitions within one block, given the sides at its entry and exit.
//!
//! The uses and the interference in the block form a sequence of constraints, each with a cost on each side. A
//! transition can go between two constraints if an instruction boundary separates them. The cheapest sequence of
//! sides is a shortest path with two states per constraint, which dynamic programming finds in linear time.
//!
//! All transitions in a block have the same frequency, so their positions between two constraints do not affect
//! the cost. The region is entered as late and left as early as possible, which minimizes its interference.

use alloc_core::Point;
use alloc_core::intervals::Segment;
use alloc_core::matrix::PointSet;

use crate::costs::PerSide;

const FORBIDDEN: f32 = f32::INFINITY;

/// Points that must all be on one side, with the cost of each side: a use, a copy, or interference.
#[derive(Clone, Copy, Debug)]
pub(super) struct UseConstraint {
    pub span: Segment,
    pub costs: PerSide<f32>,
}

/// A segment of an interval within one block, and where transitions may go in it.
#[derive(Clone, Copy, Debug)]
pub(super) struct BlockConstraint {
    pub span: Segment,
    /// The first point at which a live-in value may change sides. `None` if it is not live-in.
    pub entry: Option<Point>,
    /// The last point at which a live-out value may change sides. `None` if it is not live-out.
    pub exit: Option<Point>,
    /// The cost of a transition to each side.
    pub transition_costs: PerSide<f32>,
    /// Whether the value can leave the region within an instruction. It can if the complement is in memory,
    /// since the store goes earlier.
    pub can_leave_mid_instruction: bool,
}

impl BlockConstraint {
    #[inline]
    fn first_split_point(&self) -> Point {
        self.entry.unwrap_or(self.span.start + 1)
    }

    #[inline]
    fn last_split_point(&self) -> Point {
        self.exit.unwrap_or(self.span.end)
    }

    /// Returns the cost of starting on each side, if the entry bundle is on `entry_side`.
    #[inline]
    fn get_initial_costs(&self, entry_side: bool) -> PerSide<f32> {
        let mut costs = PerSide::default();
        if self.entry.is_some() {
            costs[!entry_side] = FORBIDDEN;
        }
        costs
    }
}

/// The cost of a block, indexed by the side at its entry and then by the side at its exit.
pub(super) type BlockCosts = PerSide<PerSide<f32>>;

#[derive(Debug, Default)]
pub(super) struct BlockSolver {
    constraints: Vec<UseConstraint>,
    /// For each constraint and then the exit: whether the cheapest path to each side has a transition just before.
    has_transition: Vec<PerSide<bool>>,
    transition_points: Vec<Point>,
}

#[inline]
fn round_up_to_instruction(point: Point) -> Point {
    Point::from_raw(point.raw().next_multiple_of(2))
}

impl BlockSolver {
    /// Merges `uses` with the points of `span` at which each side is `blocked`.
    #[inline]
    pub fn load(&mut self, span: Segment, uses: &[UseConstraint], blocked: PerSide<Option<&PointSet>>) {
        debug_assert!(
            uses.is_sorted_by_key(|constraint| constraint.span.start),
            "the uses in {span:?} are not sorted"
        );
        self.constraints.clear();
        let mut position = span.start;
        for constraint in uses {
            self.add_interference(Segment { start: position, end: constraint.span.start }, blocked);
            let get_cost = |side| match blocked[side].and_then(|set| set.find_first_in(constraint.span)) {
                Some(_) => FORBIDDEN,
                None => constraint.costs[side],
            };
            let costs = PerSide { outside: get_cost(false), inside: get_cost(true) };
            self.constraints.push(UseConstraint { span: constraint.span, costs });
            position = position.max(constraint.span.end);
        }
        self.add_interference(Segment { start: position, end: span.end }, blocked);
    }

    /// Adds a constraint for each maximal range of `span`, which has no uses, in which only one side is blocked.
    #[inline]
    fn add_interference(&mut self, mut span: Segment, blocked: PerSide<Option<&PointSet>>) {
        loop {
            let find_first = |side| blocked[side].and_then(|set| set.find_first_in(span));
            let (side, start, other_start) = match (find_first(true), find_first(false)) {
                (None, None) => return,
                (Some(start), other) if other.is_none_or(|other| start <= other) => (true, start, other),
                (other, start) => (false, start.unwrap_or(span.start), other),
            };
            let search_end = other_start.unwrap_or(span.end).max(start + 1);
            let end = blocked[side].map_or(start, |set| set.find_last_before(search_end)) + 1;
            let mut costs = PerSide::default();
            costs[side] = FORBIDDEN;
            if other_start == Some(start) {
                costs[!side] = FORBIDDEN;
            }
            self.constraints.push(UseConstraint { span: Segment { start, end }, costs });
            match other_start {
                Some(other_start) => span.start = other_start.max(end),
                None => return,
            }
        }
    }

    /// Calls `visit` for each constraint and then the exit, with the cost of a transition to each side just
    /// before it, and with its own costs.
    #[inline]
    fn visit_constraints(&self, block: &BlockConstraint, mut visit: impl FnMut(PerSide<f32>, PerSide<f32>)) {
        let get_transition_costs = |position: Point, next: Point, is_disjoint: bool| {
            let has_boundary = round_up_to_instruction(position) <= next;
            let can_leave = has_boundary || block.can_leave_mid_instruction && is_disjoint;
            PerSide {
                outside: if can_leave { block.transition_costs.outside } else { FORBIDDEN },
                inside: if has_boundary { block.transition_costs.inside } else { FORBIDDEN },
            }
        };
        let (mut position, last_split_point) = (block.first_split_point(), block.last_split_point());
        for UseConstraint { span, costs } in &self.constraints {
            visit(
                get_transition_costs(position, span.start.min(last_split_point), position <= span.start),
                *costs,
            );
            position = position.max(span.end);
        }
        if let Some(exit) = block.exit {
            visit(get_transition_costs(position, exit, true), PerSide::default());
        }
    }

    /// Returns the cost of the cheapest path for each choice of sides at the entry and the exit.
    #[inline]
    pub fn compute_costs(&self, block: &BlockConstraint) -> BlockCosts {
        let mut best =
            PerSide { outside: block.get_initial_costs(false), inside: block.get_initial_costs(true) };
        self.visit_constraints(block, |transition_costs, costs| {
            best.outside = extend_paths(best.outside, transition_costs, costs).0;
            best.inside = extend_paths(best.inside, transition_costs, costs).0;
        });
        if block.exit.is_none() {
            for row in [&mut best.outside, &mut best.inside] {
                let min_cost = row.outside.min(row.inside);
                *row = PerSide { outside: min_cost, inside: min_cost };
            }
        }
        best
    }

    /// Calls `visit` for each segment of the cheapest path from `entry_side` to `exit_side`, in order, with
    /// whether it is inside. The first and the last segment may be empty.
    pub fn visit_cheapest_path(
        &mut self,
        block: &BlockConstraint,
        entry_side: bool,
        exit_side: bool,
        mut visit: impl FnMut(Segment, bool),
    ) {
        let (mut best, mut has_transition) =
            (block.get_initial_costs(entry_side), std::mem::take(&mut self.has_transition));
        has_transition.clear();
        self.visit_constraints(block, |transition_costs, costs| {
            let choice;
            (best, choice) = extend_paths(best, transition_costs, costs);
            has_transition.push(choice);
        });
        // Backtrack from the exit, and keep only the choices on the selected path.
        let mut is_inside = if block.exit.is_some() { exit_side } else { best.inside < best.outside };
        for choice in has_transition.iter_mut().rev() {
            let is_transition = choice[is_inside];
            *choice = PerSide { outside: is_transition, inside: is_transition };
            is_inside ^= is_transition;
        }

        self.transition_points.clear();
        let (mut position, last_split_point, mut side) =
            (block.first_split_point(), block.last_split_point(), is_inside);
        for (index, choice) in has_transition.iter().enumerate() {
            let exit_span = Segment { start: last_split_point, end: position };
            let span = self.constraints.get(index).map_or(exit_span, |constraint| constraint.span);
            if choice.inside {
                side = !side;
                self.transition_points.push(match side {
                    true => span.start.min(last_split_point).inst().early(),
                    false if block.can_leave_mid_instruction => position,
                    false => round_up_to_instruction(position),
                });
            }
            position = position.max(span.end);
        }
        let mut start = block.span.start;
        for &end in self.transition_points.iter().chain([&block.span.end]) {
            visit(Segment { start, end }, is_inside);
            (start, is_inside) = (end, !is_inside);
        }
        self.has_transition = has_transition;
    }
}

/// Extends the cheapest paths to each side, which cost `best`, over a constraint with `costs`. Returns their new
/// costs, and whether each has a transition before the constraint. A tie keeps the value outside for longer.
#[inline]
fn extend_paths(
    best: PerSide<f32>,
    transition_costs: PerSide<f32>,
    costs: PerSide<f32>,
) -> (PerSide<f32>, PerSide<bool>) {
    let (leave_cost, enter_cost) =
        (best.inside + transition_costs.outside, best.outside + transition_costs.inside);
    let has_transition = PerSide {
        outside: leave_cost < best.outside,
        inside: enter_cost <= best.inside && enter_cost < FORBIDDEN,
    };
    let outside = leave_cost.min(best.outside) + costs.outside;
    (PerSide { outside, inside: enter_cost.min(best.inside) + costs.inside }, has_transition)
}
