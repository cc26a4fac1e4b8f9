//! The plots of a run, as SVG, PNG and PDF.
//!
//! ```
//! use ralab::plot::{PlotOptions, build_figures};
//! use ralab::{Experiment, ExperimentRunner, Workbench};
//!
//! let experiment = Experiment { inputs: vec!["gen:random:size=60".into()], ..Experiment::default() };
//! let results = ExperimentRunner::new(Workbench::default()).run(&experiment)?;
//! let labels = [("linear".into(), "Linear scan".into())].into();
//! let options = PlotOptions { width: "8.5cm".parse().unwrap(), titles: false, labels };
//! assert!(build_figures(&results.summary, &options)[0].render_svg()?.contains("Linear scan"));
//! # anyhow::Ok(())
//! ```

mod axis;
mod benchmark;
mod canvas;
mod colors;
mod figure;
mod options;
mod pdf;
mod programs;
mod rows;
mod sweep;
#[cfg(test)]
mod tests;
mod xy;

pub(crate) use colors::ColorMap;
pub use figure::Figure;
pub use options::{PlotOptions, PlotWidth};
pub(crate) use programs::{BuildMeasurement, ProgramPlotter};

use crate::results::Summary;

/// Builds every plot for which `summary` has data.
pub fn build_figures(summary: &Summary, options: &PlotOptions) -> Vec<Figure> {
    let plotter = benchmark::BenchmarkPlotter::new(summary, options);
    let sweeps = summary.axes.iter().flat_map(|(name, axis)| sweep::plot_sweep(&plotter, name, axis));
    sweeps.chain(plotter.plot_standard_figures()).flatten().collect()
}
