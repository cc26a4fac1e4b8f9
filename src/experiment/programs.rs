//! Runs a comparison of whole programs.

use std::path::Path;

use anyhow::Result;

use super::runner::ExperimentRunner;
use crate::program::{BuildResult, ProgramExperiment, compare_programs};

impl ExperimentRunner {
    /// Builds and runs the programs of `experiment` with each allocator, as `ralab run` does, and writes its files
    /// into `output_directory`. Returns the reference build and then one build per allocator, for each program.
    pub fn run_programs(
        &self,
        experiment: &ProgramExperiment,
        output_directory: &Path,
    ) -> Result<Vec<BuildResult>> {
        let loader = self.create_loader(&experiment.to_input_settings())?;
        self.threads.install(|| compare_programs(experiment, &self.workbench, &loader, output_directory))
    }
}
