//! Block and edge frequencies from branch probabilities.
//!
//! For each loop, innermost first, one unit of mass is propagated from the headers; the mass that exits
//! gives the trip count. A last pass propagates mass from the entry block and scales it at each header.
//!
//! The result is exact for reducible loops. An irreducible loop gets LLVM's estimate: each iteration starts
//! at its headers with equal probability, but their frequencies are proportional to their back-edge mass.
//! In a function with an entry count the probabilities are measured, so such a loop is solved exactly too.

use oxc_index::IndexVec;

use super::header_system::HeaderSystem;
use super::{LoopId, Loops};
use crate::ir::{BlockId, EdgeId, Function};
use crate::target::Target;
use crate::util::reset_table;

/// The trip count assumed for a loop with no exit.
const INFINITE_LOOP_TRIP_COUNT: f64 = 4096.0;
/// An irreducible loop with more headers is never solved exactly, which takes cubic time.
const MAX_EXACT_HEADERS: usize = 256;
/// Frequencies are clamped to this range, so that their sums neither underflow nor overflow an `f32`.
const FREQUENCY_RANGE: (f64, f64) = (1e-15, 1e18);

/// A function and the analyses that do not depend on its allocation.
#[derive(Clone, Copy)]
pub struct Analyses<'a> {
    /// The function to allocate.
    pub function: &'a Function,
    /// Its target, with the costs that the allocator should minimize: see [`Profile::compute_objective`].
    pub target: &'a Target,
    /// Its loop nest.
    pub loops: &'a Loops,
    /// Its block and edge frequencies.
    pub profile: &'a Profile,
}

impl<'a> Analyses<'a> {
    /// `profile` must have been computed for `function`.
    pub fn new(function: &'a Function, profile: &'a Profile) -> Self {
        assert_eq!(
            profile.frequencies.len(),
            function.blocks().len(),
            "`profile` was computed for a function with another block count"
        );
        let target =
            if profile.counts_size { function.target().get_size_variant() } else { function.target() };
        Self { function, target, loops: &profile.loops, profile }
    }
}

/// The execution frequencies of a function's blocks and edges per call, and its entry count if known.
///
/// ```
/// # let function = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/function.rs"));
/// use alloc_core::{BlockId, Profile};
///
/// let profile = Profile::new(&function);
/// assert_eq!(profile.block_frequency(BlockId::ENTRY), 1.0);
/// assert_eq!(profile.loops().depth(BlockId::ENTRY), 0);
/// ```
#[derive(Debug, Default)]
pub struct Profile {
    loops: Loops,
    frequencies: IndexVec<BlockId, f32>,
    entry_count: Option<u64>,
    /// Whether every block and edge has the frequency 1.
    counts_size: bool,
    solver: MassSolver,
}

impl Profile {
    /// Computes the profile of `function`.
    pub fn new(function: &Function) -> Self {
        let mut profile = Self::default();
        profile.compute(function);
        profile
    }

    /// Replaces the profile by that of `function`, reusing the buffers.
    pub fn compute(&mut self, function: &Function) {
        self.loops.compute(function);
        self.solver.solve(function, &self.loops);
        self.frequencies.clear();
        self.frequencies.extend(
            self.solver.mass.iter().map(|mass| mass.clamp(FREQUENCY_RANGE.0, FREQUENCY_RANGE.1) as f32),
        );
        (self.entry_count, self.counts_size) = (function.entry_count, false);
    }

    /// As [`Self::compute`], but for an allocator. If `function` [optimizes size](Function::optimizes_size),
    /// every block and edge has the frequency 1, and [`Analyses::target`] has the costs
    /// [`CostModel::CODE_SIZE`](crate::CostModel::CODE_SIZE). Minimizing the cost then minimizes the size.
    pub fn compute_objective(&mut self, function: &Function) {
        if !function.optimizes_size {
            return self.compute(function);
        }
        self.loops.compute(function);
        reset_table(&mut self.frequencies, function.blocks().len(), 1.0);
        (self.entry_count, self.counts_size) = (function.entry_count, true);
    }

    /// The loop nest that the frequencies were derived from.
    #[inline]
    pub fn loops(&self) -> &Loops {
        &self.loops
    }

    /// The number of calls in the profiled run, if the input has one.
    pub fn entry_count(&self) -> Option<u64> {
        self.entry_count
    }

    /// Executions of `block` per call.
    #[inline]
    pub fn block_frequency(&self, block: BlockId) -> f32 {
        self.frequencies[block]
    }

    /// Executions of `edge` per call.
    #[inline]
    pub fn edge_frequency(&self, function: &Function, edge: EdgeId) -> f32 {
        let edge = &function.edges()[edge];
        if self.counts_size { 1.0 } else { self.frequencies[edge.from] * edge.probability }
    }
}

/// Propagates probability mass through the loop nest.
#[derive(Debug, Default)]
struct MassSolver {
    mass: IndexVec<BlockId, f64>,
    /// For a header: its executions per entry to its loop.
    trip_counts: IndexVec<BlockId, f64>,
    /// For a header: the mass that reached it over back edges.
    back_edge_mass: IndexVec<BlockId, f64>,
    /// For an irreducible loop that is solved exactly: what replaces its headers' trip counts.
    systems: IndexVec<LoopId, Option<HeaderSystem>>,
}

impl MassSolver {
    fn solve(&mut self, function: &Function, loops: &Loops) {
        let count = function.blocks().len();
        reset_table(&mut self.mass, count, 0.0);
        reset_table(&mut self.trip_counts, count, 0.0);
        reset_table(&mut self.back_edge_mass, count, 0.0);
        self.systems.clear();
        self.systems.extend(loops.loops().iter().map(|_| None));
        for id in loops.loops().indices().rev() {
            if function.entry_count.is_some() && (2..=MAX_EXACT_HEADERS).contains(&loops.headers(id).len()) {
                self.systems[id] = Some(self.build_system(function, loops, id));
            } else {
                self.compute_trip_count(function, loops, id);
            }
        }
        self.mass.raw.fill(0.0);
        self.mass[BlockId::ENTRY] = 1.0;
        self.propagate_mass(function, loops, None);
        for id in loops.loops().indices() {
            if self.systems[id].is_none() {
                self.distribute_header_mass(loops.headers(id));
            }
        }
    }

    /// Propagates one iteration of the loop `id` from each of its headers in turn.
    fn build_system(&mut self, function: &Function, loops: &Loops, id: LoopId) -> HeaderSystem {
        let headers = loops.headers(id);
        let rows = headers.iter().map(|&start| {
            self.trip_counts[start] = 1.0;
            let exit_mass = self.propagate_iteration(function, loops, id);
            self.trip_counts[start] = 0.0;
            (Vec::from_iter(headers.iter().map(|&header| self.back_edge_mass[header])), exit_mass)
        });
        let (transitions, exits) = rows.unzip();
        HeaderSystem::new(transitions, exits, INFINITE_LOOP_TRIP_COUNT)
    }

    /// Replaces the mass that enters the headers of the loop `id` by their frequencies.
    fn scale_header_mass(&mut self, headers: &[BlockId], id: LoopId) {
        let entry_masses = headers.iter().map(|&header| self.mass[header]);
        if let Some(system) = &self.systems[id] {
            let mut masses = Vec::from_iter(entry_masses);
            system.solve_frequencies(&mut masses);
            for (&header, mass) in headers.iter().zip(masses) {
                self.mass[header] = mass.min(FREQUENCY_RANGE.1);
            }
        } else {
            let entry_mass: f64 = entry_masses.sum();
            for &header in headers {
                self.mass[header] = (entry_mass * self.trip_counts[header]).min(FREQUENCY_RANGE.1);
            }
        }
    }

    /// Computes the trip count of the loop `id`: the reciprocal of the mass that exits in one iteration.
    fn compute_trip_count(&mut self, function: &Function, loops: &Loops, id: LoopId) {
        let headers = loops.headers(id);
        for &header in headers {
            self.trip_counts[header] = 1.0 / headers.len() as f64;
        }
        let exit_mass = self.propagate_iteration(function, loops, id);
        let trip_count =
            if exit_mass > 0.0 { (1.0 / exit_mass).min(FREQUENCY_RANGE.1) } else { INFINITE_LOOP_TRIP_COUNT };
        for &header in headers {
            self.trip_counts[header] *= trip_count;
        }
    }

    /// Redistributes the frequency of an irreducible loop's `headers` in proportion to their back-edge mass.
    fn distribute_header_mass(&mut self, headers: &[BlockId]) {
        let sum = |masses: &IndexVec<BlockId, f64>| headers.iter().map(|&header| masses[header]).sum::<f64>();
        let (total_mass, back_edge_mass) = (sum(&self.mass), sum(&self.back_edge_mass));
        if headers.len() > 1 && back_edge_mass > 0.0 {
            for &header in headers {
                self.mass[header] = total_mass * (self.back_edge_mass[header] / back_edge_mass);
            }
        }
    }

    /// Propagates one iteration of the loop `id` from its headers, and returns the mass that exits.
    fn propagate_iteration(&mut self, function: &Function, loops: &Loops, id: LoopId) -> f64 {
        for &block in loops.blocks(id) {
            self.mass[block] = 0.0;
        }
        for &header in loops.headers(id) {
            self.mass[header] = self.trip_counts[header];
            self.back_edge_mass[header] = 0.0;
        }
        self.propagate_mass(function, loops, Some(id))
    }

    /// Propagates mass forward through the loop `region`, or the whole function if `None`. Returns the mass
    /// that exits the region.
    fn propagate_mass(&mut self, function: &Function, loops: &Loops, region: Option<LoopId>) -> f64 {
        let all = 0..function.blocks().len() as u32;
        let (positions, mut exit_mass) = (region.map_or(all, |id| loops.loops()[id].positions.clone()), 0.0);
        for position in positions.clone() {
            let block = loops.order()[position as usize];
            if loops.is_header(block)
                && let Some(inner) = loops.innermost(block).filter(|&inner| Some(inner) != region)
                && loops.loops()[inner].positions.start == position
            {
                self.scale_header_mass(loops.headers(inner), inner);
            }
            let mass = self.mass[block];
            for edge in &function.edges()[function.blocks()[block].succs.clone()] {
                let (flow, to) = (mass * f64::from(edge.probability), loops.position(edge.to));
                if !positions.contains(&to) {
                    exit_mass += flow;
                } else if to > position && !loops.is_header(edge.to) {
                    self.mass[edge.to] += flow;
                } else if loops.is_header(edge.to) {
                    let is_back_edge = loops.innermost(edge.to).is_some_and(|id| loops.contains(id, block));
                    *if is_back_edge {
                        &mut self.back_edge_mass[edge.to]
                    } else {
                        &mut self.mass[edge.to]
                    } += flow;
                }
            }
        }
        exit_mass
    }
}
