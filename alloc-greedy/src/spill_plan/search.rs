//! The search for the number of callee-saved registers, which also decides how many sweeps are run.
//!
//! The cost of spill code falls with each register, by less and less, while each costs the same to save and restore.
//! The total price of the constraints estimates that slope. The first *rounds*, each a forward and a backward sweep,
//! move to the count at which it meets the save cost. Plans are then decoded for adjacent counts while that lowers the
//! total, and again for the best count while they improve. Messages carry over from each round to the next.
//!
//! Messages that circle in a loop can sustain a decision after its cause is gone. So if a function with loops is left
//! with much spill code, the search restarts once from cleared messages. It keeps the cheapest plan of all.

use alloc_core::Function;

use super::decode::Solution;
use super::problem::Problem;

/// The number of registers that the search starts with.
const INITIAL_COUNT: u8 = 2;
/// The number of registers over which the total price is assumed to fall by a factor of e.
const DECAY_LENGTH: f32 = 1.5;
/// The total price at the best count, relative to the save cost. It exceeds 1 because the messages overcount.
const BREAK_EVEN_RATIO: f32 = 1.5;
/// The most rounds before the first plan is decoded.
const MAX_INITIAL_ROUNDS: u32 = 3;
/// Whatever the prices, another register is tried if the spill code costs this many times its save.
const CERTAIN_TRIAL_RATIO: f32 = 3.0;
/// A count is repeated only while that lowers the cost by this fraction.
const MIN_IMPROVEMENT: f32 = 0.01;
/// A count is repeated only if spill code is this fraction of the cost.
const MIN_REPEAT_FRACTION: f32 = 0.65;
/// The search restarts only if spill code is this fraction of the cost.
const MIN_RESTART_FRACTION: f32 = 0.45;

/// The bounds of the search.
#[derive(Clone, Copy)]
pub(super) struct SearchOptions {
    /// The most callee-saved registers that the plan may add.
    pub max_count: u8,
    /// The cost of each.
    pub save_cost: f32,
    /// The most rounds that repeat a count. With 0 there is no restart either.
    pub max_repeats: u32,
}

/// The figures of a decoded plan.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct PlanSummary {
    /// The number of callee-saved registers that it adds.
    pub saved_count: u8,
    /// The cost of those and of the spill code.
    pub cost: f32,
    pub spill_cost: f32,
    pub total_price: f32,
}

#[derive(Debug, Default)]
pub(super) struct PlanSearch {
    /// The cheapest plan so far.
    pub solution: Solution,
    trial: Solution,
    best: PlanSummary,
}

impl SearchOptions {
    /// Returns the best count, if the constraints have `total_price` with `count` registers.
    fn estimate_count(&self, count: u8, total_price: f32) -> f32 {
        let ratio =
            total_price.max(f32::MIN_POSITIVE) / (self.save_cost * BREAK_EVEN_RATIO).max(f32::MIN_POSITIVE);
        // A total of 0 does not tell by how much the count is too high.
        let change = (ratio.ln() * DECAY_LENGTH).max(-2.0);
        (f32::from(count) + change).clamp(0.0, self.max_count.into())
    }

    /// Returns the adjacent count that `plan` suggests.
    fn find_next_count(&self, plan: &PlanSummary) -> Option<u8> {
        if plan.total_price <= self.save_cost && plan.spill_cost <= self.save_cost * CERTAIN_TRIAL_RATIO {
            return plan.saved_count.checked_sub(1);
        }
        Some(plan.saved_count + 1)
            .filter(|&count| count <= self.max_count && plan.spill_cost > self.save_cost)
    }
}

impl PlanSummary {
    fn get_spill_fraction(&self) -> f32 {
        self.spill_cost / (self.cost + 1.0)
    }
}

/// Runs a forward and a backward sweep, and returns the total price.
fn run_round(function: &Function, problem: &mut Problem, count: u8) -> f32 {
    problem.sweep::<true>(function, count);
    problem.sweep::<false>(function, count)
}

impl PlanSearch {
    /// Leaves the cheapest plan that it finds in `self.solution`, and returns its summary.
    pub fn search(
        &mut self,
        function: &Function,
        problem: &mut Problem,
        options: SearchOptions,
    ) -> PlanSummary {
        let has_loop = problem.edges.iter().any(|edge| edge.is_back_edge && edge.live != 0);
        // Without a loop, further rounds hardly change the plan.
        let options =
            SearchOptions { max_repeats: if has_loop { options.max_repeats } else { 0 }, ..options };
        let mut count = INITIAL_COUNT.min(options.max_count);
        let mut price = problem.sweep::<false>(function, count);
        for round in 0..MAX_INITIAL_ROUNDS {
            let estimate = options.estimate_count(count, price);
            if round > u32::from(has_loop) && (estimate - f32::from(count)).abs() <= 1.0 {
                break;
            }
            count = estimate.round() as u8;
            price = run_round(function, problem, count);
        }
        self.best.cost = f32::NAN;
        self.descend(function, problem, options, count, price);

        if options.max_repeats > 0 && self.best.get_spill_fraction() > MIN_RESTART_FRACTION {
            // The restart is optimistic: it adds the registers that half of the spill code would pay for.
            let added = self.best.spill_cost / (2.0 * options.save_cost).max(f32::MIN_POSITIVE);
            let count = (f32::from(self.best.saved_count) + added).min(options.max_count.into()) as u8;
            problem.clear_messages();
            problem.sweep::<false>(function, count);
            let price = run_round(function, problem, count);
            self.descend(function, problem, SearchOptions { max_repeats: 0, ..options }, count, price);
        }
        self.best
    }

    /// Decodes a plan for `count`, for which the last round gave `price`, and then others while they improve.
    fn descend(
        &mut self,
        function: &Function,
        problem: &mut Problem,
        options: SearchOptions,
        mut count: u8,
        mut price: f32,
    ) {
        let (mut decoded_counts, mut repeats) = (0u128, 0);
        loop {
            self.trial.decode(function, problem, count);
            let spill_cost = self.trial.cost;
            let cost = spill_cost + options.save_cost * f32::from(count);
            let has_converged =
                decoded_counts >> count & 1 != 0 && self.best.cost - cost <= MIN_IMPROVEMENT * (cost + 1.0);
            decoded_counts |= 1 << count;
            let mut next = None;
            if self.best.cost.is_nan() || cost < self.best.cost {
                self.best = PlanSummary { saved_count: count, cost, spill_cost, total_price: price };
                std::mem::swap(&mut self.trial, &mut self.solution);
                next = options.find_next_count(&self.best).filter(|&count| decoded_counts >> count & 1 == 0);
            }
            let may_repeat = repeats < options.max_repeats && !has_converged;
            count = match next {
                Some(count) => count,
                None if may_repeat && self.best.get_spill_fraction() > MIN_REPEAT_FRACTION => {
                    repeats += 1;
                    self.best.saved_count
                }
                None => return,
            };
            price = run_round(function, problem, count);
        }
    }
}
