//! Explains one function of an experiment.

use anyhow::{Result, bail, ensure};

use super::runner::ExperimentRunner;
use crate::backend::AllocatorBackend;
use crate::config::Experiment;
use crate::explain::Explanation;

impl ExperimentRunner {
    /// Allocates one function with each allocator of `experiment`, as `ralab explain` does. `function_name` is
    /// mangled or demangled, and may be `None` if the input has one function.
    ///
    /// ```
    /// use ralab::{Experiment, ExperimentRunner, Workbench};
    ///
    /// let experiment = Experiment { inputs: vec!["gen:random:size=40".into()], ..Experiment::default() };
    /// let explanation = ExperimentRunner::new(Workbench::default()).explain(&experiment, None)?;
    /// assert!(explanation.render_html()?.starts_with("<!DOCTYPE html>"));
    /// # anyhow::Ok(())
    /// ```
    ///
    /// # Errors
    /// Unless `experiment` has one input and no sweep, and exactly one function matches. An allocator's failure
    /// is part of the explanation.
    pub fn explain(&self, experiment: &Experiment, function_name: Option<&str>) -> Result<Explanation> {
        let [input] = &experiment.inputs[..] else {
            bail!("an explanation takes 1 input, not {}", experiment.inputs.len());
        };
        ensure!(experiment.sweep.is_empty(), "an explanation takes no sweep");
        let (loader, backends) = (
            self.create_loader(experiment)?,
            AllocatorBackend::parse_all(&experiment.allocators, &self.workbench)?,
        );
        self.threads.install(|| {
            Explanation::from_input(
                &loader,
                input,
                function_name,
                &backends,
                experiment.lower_bound == Some(true),
            )
        })
    }
}
