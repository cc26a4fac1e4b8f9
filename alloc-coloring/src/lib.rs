//! Chaitin-Briggs graph coloring with George and Appel's iterated register coalescing.
//!
//! Each round builds the interference graph, reduces it by simplifying, coalescing, freezing and choosing
//! potential spills, and selects registers in reverse order of removal. The intervals that get no register
//! are spilled everywhere, and the next round starts with the minimal intervals of their uses. Every round
//! but the last spills an original interval, so allocation terminates. No live range is split.
//! `docs/coloring.md` describes the algorithm.
//!
//! ```
//! use alloc_core::{Recorder, check};
//! use workloads::generate::{FAMILIES, GeneratorParameters, GeneratorTargetInfo};
//!
//! let target = GeneratorTargetInfo::new(workloads::target_file::load("x86_64", "".as_ref())?)?;
//! let function = FAMILIES[0].generate(&target, &GeneratorParameters::default(), 0);
//! let mut allocator = alloc_coloring::kind().build("coalescing=briggs")?;
//! check(&function, &allocator.allocate(&function, &mut Recorder::default())?)?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod coalesce;
mod config;
mod graph;
mod select;
mod worklists;

use alloc_core::{
    AllocError, Allocation, Allocator, AllocatorKind, Assignment, Decision, Function, IntervalId, Pipeline,
    Recorder, SpillOptions, ids,
};

pub use config::{Coalescing, Config};

/// Returns the allocator `coloring`, for the command line.
pub fn kind() -> AllocatorKind {
    let about = "Chaitin-Briggs graph coloring with iterated coalescing";
    AllocatorKind::new("coloring", about, Config::default().describe_options(), |options| {
        Ok(Box::new(GraphColoring::new(Config::default().with_options(options))))
    })
}

/// The graph-coloring allocator.
pub struct GraphColoring {
    config: Config,
    pipeline: Pipeline,
}

impl GraphColoring {
    /// Creates an allocator with the options of `config`.
    pub fn new(config: Config) -> Self {
        let options = SpillOptions { fold: config.fold, remat: config.remat, ..SpillOptions::default() };
        Self { config, pipeline: Pipeline::new(options) }
    }
}

impl Allocator for GraphColoring {
    fn allocate(&mut self, function: &Function, recorder: &mut Recorder) -> Result<Allocation, AllocError> {
        self.pipeline.run(function, recorder, |assignment| color_function(assignment, &self.config))
    }
}

fn color_function(assignment: &mut Assignment, config: &Config) -> Result<(), AllocError> {
    let mut nodes: Vec<IntervalId> = assignment.intervals.roots().collect();
    graph::check_size(assignment.intervals, &nodes)?;
    loop {
        assignment.recorder.add_custom_count("rounds", 1);
        assignment.recorder.enter_custom_phase("build");
        let mut graph = graph::Graph::new(assignment, config, &nodes);
        assignment.recorder.enter_custom_phase("simplify");
        let stack = graph.reduce(assignment, config);
        assignment.recorder.enter_custom_phase("select");
        let spilled = select::select_registers(assignment, config, &graph, &stack)?;
        if spilled.is_empty() {
            nodes.iter().for_each(|&id| assignment.record(Decision::Assigned, id, || "colored".into()));
            assignment.recorder.add_custom_count("coalesced", graph.coalesced_count);
            return Ok(());
        }
        for &id in &nodes {
            assignment.unassign(id);
        }
        nodes.retain(|id| !spilled.contains(id.raw()));
        for id in spilled.iter().map(IntervalId::from_raw) {
            nodes.extend(ids(assignment.spill(id, "select found no register for its node")));
        }
    }
}
