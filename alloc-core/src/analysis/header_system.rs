//! The exact frequencies of the headers of an irreducible loop.
//!
//! The headers are the states of an absorbing Markov chain, in which one step is one iteration. Their frequencies
//! `x` satisfy `x = entry + M x`, for the matrix `M` of back-edge probabilities. Gaussian elimination factors that
//! system once, in time cubic in the number of headers. As in the algorithm of Grassmann, Taksar and Heyman, each
//! pivot is the sum of the probabilities of leaving a header, not one minus that of staying. Nothing is subtracted,
//! so the result stays accurate when the loop seldom exits.

/// The factored equations of one loop.
#[derive(Debug)]
pub(super) struct HeaderSystem {
    /// `transitions[from][to]` is the probability of going from one header to another, directly or through headers
    /// that precede both.
    transitions: Vec<Vec<f64>>,
    /// For each header, the probability of exiting or reaching a later header before returning to it.
    pivots: Vec<f64>,
}

impl HeaderSystem {
    /// An iteration from header `from` ends at header `to` with the probability `transitions[from][to]`, and exits
    /// with `exits[from]`. A cycle that cannot be left runs `infinite_trip_count` times.
    pub fn new(mut transitions: Vec<Vec<f64>>, mut exits: Vec<f64>, infinite_trip_count: f64) -> Self {
        let mut pivots = Vec::with_capacity(exits.len());
        for header in 0..exits.len() {
            let (eliminated, remaining) = transitions.split_at_mut(header + 1);
            let onward = &eliminated[header][header + 1..];
            let onward_sum: f64 = onward.iter().sum();
            if exits[header] + onward_sum == 0.0 {
                exits[header] = 1.0 / infinite_trip_count;
            }
            let pivot = exits[header] + onward_sum;
            for (row, from) in remaining.iter_mut().zip(header + 1..) {
                let visit_count = row[header] / pivot;
                exits[from] += visit_count * exits[header];
                row[header + 1..].iter_mut().zip(onward).for_each(|(sum, next)| *sum += visit_count * next);
            }
            pivots.push(pivot);
        }
        Self { transitions, pivots }
    }

    /// Replaces the mass that enters each header from outside the loop by the header's frequency.
    pub fn solve_frequencies(&self, masses: &mut [f64]) {
        let (transitions, count) = (&self.transitions, self.pivots.len());
        assert_eq!(masses.len(), count, "`masses` needs one entry per header");
        for header in 0..count {
            let visit_count = masses[header] / self.pivots[header];
            (header + 1..count).for_each(|to| masses[to] += visit_count * transitions[header][to]);
        }
        for header in (0..count).rev() {
            let returning: f64 =
                (header + 1..count).map(|from| masses[from] * transitions[from][header]).sum();
            masses[header] = (masses[header] + returning) / self.pivots[header];
        }
    }
}
