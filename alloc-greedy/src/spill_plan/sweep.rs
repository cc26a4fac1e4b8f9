//! Message passing over the control-flow graph, with a price for each capacity constraint.
//!
//! Prices turn the spill problem into an independent labeling problem for each value. A sweep visits the blocks in
//! topological order, or in its reverse, and carries each value's *belief* along: the gain of being in a register,
//! given all messages and prices. Where control flow branches in the sweep's direction, the belief is divided among
//! the edges by frequency, as in sequential tree-reweighted message passing (TRW-S). At each constraint, the price is
//! set midway between the beliefs of the last value that fits and the first that does not.
//!
//! The [shares](super::problem::EdgeProblem::shares) sum to more than 1, most of all around loops. That gives up the
//! lower bound and the convergence of TRW-S, but reaches a good plan in a fraction of the sweeps.

use alloc_core::{EdgeId, Function};

use super::message::{
    Columns, MAX_VECTORS, Message, Messages, VECTOR_WIDTH, Vector, count_vectors, find_greater, iter_columns,
    to_indicator,
};
use super::problem::{AFTER, Access, BEFORE, Constraint, Problem, Step};

/// A gain that no sum of costs outweighs.
const IMPOSSIBLE: f32 = -1e30;
/// A price is at most this multiple of the gain of the best value that does not fit.
const MAX_PRICE_RATIO: f32 = 2.0;

impl Problem {
    /// Updates all messages in one direction, and all prices for `saved_count` callee-saved registers. Returns the
    /// total price of the constraints that such registers relax: an estimate of what one more or less is worth.
    #[inline(never)]
    pub fn sweep<const FORWARD: bool>(&mut self, function: &Function, saved_count: u8) -> f32 {
        let (near, far) = if FORWARD { (BEFORE, AFTER) } else { (AFTER, BEFORE) };
        let (mut beliefs, mut total_price) = (Messages::default(), 0.0);
        for position in 0..self.order.len() {
            let id = self.order[if FORWARD { position } else { self.order.len() - 1 - position }];
            let block = self.blocks[id];
            for (belief, end) in beliefs.0.iter_mut().zip(&mut self.block_ends[block.get_end(near)]) {
                *belief = std::mem::take(end);
            }
            let steps = &mut self.steps[block.steps()];
            for position in 0..steps.len() {
                match &mut steps[if FORWARD { position } else { steps.len() - 1 - position }] {
                    Step::Access(access) => {
                        beliefs.set(access.column, access.pass::<FORWARD>(beliefs.get(access.column)));
                    }
                    Step::Constraint(constraint) => {
                        constraint.update_price(saved_count, &mut beliefs);
                        let has_deficit = constraint.get_capacity(saved_count) < 0;
                        let price =
                            if has_deficit { constraint.get_deficit_cost() } else { constraint.price };
                        total_price += if saved_count <= constraint.max_saved { price } else { 0.0 };
                    }
                }
            }
            for (belief, end) in beliefs.0.iter_mut().zip(&mut self.block_ends[block.get_end(far)]) {
                *belief = *belief + *end;
                *end = *belief;
            }
            if FORWARD {
                function.succ_edges(id).for_each(|edge| self.pass_edge::<FORWARD>(edge, &beliefs));
            } else {
                function.pred_edges(id).iter().for_each(|&edge| self.pass_edge::<FORWARD>(edge, &beliefs));
            }
        }
        total_price
    }

    /// Sets all messages and prices to 0. The next sweep must be backward.
    pub fn clear_messages(&mut self) {
        self.block_ends.fill(Message::ZERO);
        self.edge_vectors.iter_mut().for_each(|vector| vector.messages = [Message::ZERO; 2]);
        for step in &mut self.steps {
            match step {
                Step::Access(access) => access.messages = [Message::ZERO; 2],
                Step::Constraint(constraint) => constraint.price = 0.0,
            }
        }
    }

    /// Sends a share of `beliefs`, which are those at the near side of the edge `id`, to its far side.
    #[inline(always)]
    fn pass_edge<const FORWARD: bool>(&mut self, id: EdgeId, beliefs: &Messages) {
        let (near, far) = if FORWARD { (BEFORE, AFTER) } else { (AFTER, BEFORE) };
        let edge = &self.edges[id];
        let (vectors, share) = (&mut self.edge_vectors[edge.vectors()], Vector::splat(edge.shares[near]));
        let ends = &mut self.block_ends[edge.ends[far] as usize..][..vectors.len()];
        for index in 0..vectors.len().min(MAX_VECTORS) {
            let vector = &mut vectors[index];
            let share = if FORWARD { share.fast_max(to_indicator(edge.exclusive, index)) } else { share };
            let arriving = beliefs.0[index].scale(share) - vector.messages[near];
            let leaving = edge.get_costs(vector, index).pass::<FORWARD>(arriving, false);
            ends[index] = ends[index] + (leaving - vector.messages[far]);
            vector.messages[far] = leaving;
        }
    }
}

impl Access {
    /// Returns the belief on the far side of the access, given that on the near side.
    #[inline(always)]
    fn pass<const FORWARD: bool>(&mut self, belief: Message<f32>) -> Message<f32> {
        let (near, far) = if FORWARD { (BEFORE, AFTER) } else { (AFTER, BEFORE) };
        // A value that is not live yet is in no register, and one that is no longer live gains nothing from one.
        let absent = if FORWARD { Message::ZERO.add_to_both(IMPOSSIBLE) } else { Message::ZERO };
        let arriving = (belief - self.messages[near]).keep_or(self.is_live[near], absent);
        let leaving = self.costs.pass::<FORWARD>(arriving, self.writes);
        let belief = (leaving + self.messages[far]).keep_or(self.is_live[far], Message::ZERO);
        (self.messages[near], self.messages[far]) = (arriving, leaving);
        belief
    }
}

impl Constraint {
    /// Sets the price so that exactly the members that fit gain from a register, and charges it to `beliefs`.
    #[inline(always)]
    fn update_price(&mut self, saved_count: u8, beliefs: &mut Messages) {
        let capacity = self.get_capacity(saved_count).max(0) as u32;
        if capacity >= u32::from(self.member_count) && self.price == 0.0 {
            return;
        }
        let (beliefs, mut gaining) = (&mut beliefs.0[..count_vectors(self.members)], 0);
        for (index, belief) in beliefs.iter().enumerate() {
            gaining |= find_greater(belief.best(), Vector::splat(-self.price), index);
        }
        gaining &= self.members;
        let is_exceeded = gaining.count_ones() > capacity;
        if is_exceeded || self.price != 0.0 {
            let price = if is_exceeded { self.compute_price(beliefs, gaining, capacity) } else { 0.0 };
            let refund = Vector::splat(self.price - price);
            for (index, belief) in beliefs.iter_mut().enumerate() {
                *belief = belief.add_to_both(refund * to_indicator(self.members, index));
            }
            self.price = price;
        }
    }

    /// Returns a price at which only `capacity` of the columns in `gaining` still gain from a register.
    #[inline]
    fn compute_price(&self, beliefs: &[Message<Vector>], gaining: Columns, capacity: u32) -> f32 {
        let mut gains = [Vector::ZERO; MAX_VECTORS];
        for (index, (gain, belief)) in gains.iter_mut().zip(beliefs).enumerate() {
            *gain = (belief.best() + self.price) * to_indicator(gaining, index);
        }
        let gains = &gains[..beliefs.len()];
        if capacity == 0 {
            return MAX_PRICE_RATIO
                * gains.iter().fold(Vector::ZERO, |max, &gain| max.fast_max(gain)).reduce_max();
        }
        let (limit, max) = (Vector::splat(capacity as f32), Vector::splat(f32::MAX));
        let (mut last_inside, mut first_outside) = (max, max);
        for &gain in gains {
            // An element's rank is the number of greater ones, which takes no branch to count.
            let rank = iter_columns(gaining).fold(Vector::ZERO, |rank, column| {
                let other = gains[column / VECTOR_WIDTH].as_array()[column % VECTOR_WIDTH];
                rank + (Vector::splat(other).simd_gt(gain) & Vector::ONE)
            });
            last_inside = last_inside.fast_min(rank.simd_lt(limit).select(gain, max));
            first_outside = first_outside.fast_min(rank.simd_le(limit).select(gain, max));
        }
        let first_outside = first_outside.reduce_min();
        ((first_outside + last_inside.reduce_min()) * 0.5).min(MAX_PRICE_RATIO * first_outside)
    }
}
