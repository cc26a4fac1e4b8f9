//! Experiments and their results.

use std::path::PathBuf;
use std::sync::Arc;

use alloc_greedy::WEIGHTS_OPTION;
use anyhow::{bail, ensure};
use pyo3::prelude::*;
use pythonize::{depythonize, pythonize};
use ralab::plot::{PlotOptions, build_figures};
use ralab::program::{BuildResult, ProgramExperiment};
use ralab::{Experiment, ExperimentRunner, Progress, Spec, ToolPaths, Workbench};
use serde::de::DeserializeOwned;

use crate::definition::{Definition, GreedyExtras};
use crate::function::{Allocation, Function};
use crate::runtime::{convert_error, run_interruptibly};

fn parse_settings<T: DeserializeOwned>(settings: &Bound<PyAny>) -> PyResult<T> {
    depythonize(settings).map_err(convert_error)
}

/// Writes a progress message to `sys.stderr`, which a notebook shows.
fn print_notice(event: Progress) {
    if let Progress::Notice(message) = event {
        Python::try_attach(|py| {
            let stderr = py.import("sys").and_then(|sys| sys.getattr("stderr"));
            _ = stderr.and_then(|stderr| stderr.call_method1("write", (format!("{message}\n"),)));
        });
    }
}

/// The registered allocators, and the settings that do not affect results.
#[pyclass(frozen)]
pub struct Runner {
    definitions: Vec<Definition>,
    thread_count: usize,
    tool_paths: ToolPaths,
}

impl Runner {
    pub fn create_workbench(&self, extras: &GreedyExtras) -> Workbench {
        let mut workbench = Workbench::default();
        if !extras.is_empty() {
            let (builtin, extras) = (alloc_greedy::kind(), extras.clone());
            let replace = move |policies: &mut _| extras.apply(policies, |_| {});
            workbench = workbench.with(alloc_greedy::kind_with(builtin.name, builtin.about, replace));
        }
        self.definitions
            .iter()
            .fold(workbench, |workbench, definition| workbench.with(definition.create_kind(extras)))
    }

    fn run_task<T: Send + 'static>(
        &self,
        py: Python,
        workbench: Workbench,
        task: impl FnOnce(ExperimentRunner) -> anyhow::Result<T> + Send + 'static,
    ) -> PyResult<T> {
        let runner = ExperimentRunner::new(workbench)
            .with_thread_count(self.thread_count)
            .with_tool_paths(self.tool_paths.clone())
            .with_observer(print_notice);
        run_interruptibly(py, move |cancellation| task(runner.with_cancellation(cancellation)))
    }

    fn run<T: Send + 'static>(
        &self,
        py: Python,
        task: impl FnOnce(ExperimentRunner) -> anyhow::Result<T> + Send + 'static,
    ) -> PyResult<T> {
        self.run_task(py, self.create_workbench(&GreedyExtras::default()), task)
    }

    /// Runs `task` with the allocator that `spec` names, to which `extras` are added.
    pub fn run_with_spec<T: Send + 'static>(
        &self,
        py: Python,
        spec: String,
        extras: GreedyExtras,
        task: impl FnOnce(ExperimentRunner, &Spec) -> anyhow::Result<T> + Send + 'static,
    ) -> PyResult<T> {
        let workbench = self.create_workbench(&extras);
        self.run_task(py, workbench.clone(), move |runner| {
            let spec = workbench.parse_spec(&spec)?;
            let is_greedy = spec.kind().options.iter().any(|option| option.name == WEIGHTS_OPTION);
            ensure!(
                is_greedy || extras.is_empty(),
                "`{spec}` is not greedy, so it has no weights or decision log"
            );
            task(runner, &spec)
        })
    }
}

#[pymethods]
impl Runner {
    #[new]
    #[pyo3(signature = (definitions, thread_count, clang = None, llc = None, rustc = None))]
    fn new(
        definitions: Vec<Definition>,
        thread_count: usize,
        clang: Option<PathBuf>,
        llc: Option<PathBuf>,
        rustc: Option<PathBuf>,
    ) -> Self {
        Self { definitions, thread_count, tool_paths: ToolPaths { clang, llc, rustc } }
    }

    fn describe_allocators<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        Ok(pythonize(py, &self.create_workbench(&GreedyExtras::default()).describe_allocators())?)
    }

    fn run_experiment(&self, py: Python, settings: &Bound<PyAny>) -> PyResult<Results> {
        let experiment: Experiment = parse_settings(settings)?;
        self.run(py, move |runner| Results::new(runner.run(&experiment)?))
    }

    fn load_functions(&self, py: Python, settings: &Bound<PyAny>) -> PyResult<FunctionSet> {
        let experiment: Experiment = parse_settings(settings)?;
        self.run(py, move |runner| {
            let functions = runner.load_functions(&experiment)?;
            let malformed = functions
                .iter_entries()
                .find(|(row, function)| function.is_none() && row.status.is_failure());
            if let Some((row, _)) = malformed {
                bail!("{}", row.message);
            }
            Ok(FunctionSet(Arc::new(functions)))
        })
    }

    fn run_allocators(&self, py: Python, functions: &FunctionSet, specs: Vec<String>) -> PyResult<Results> {
        let functions = functions.0.clone();
        self.run(py, move |runner| Results::new(runner.run_allocators(&functions, &specs)?))
    }

    fn explain(&self, py: Python, settings: &Bound<PyAny>, function: Option<String>) -> PyResult<String> {
        let experiment: Experiment = parse_settings(settings)?;
        self.run(py, move |runner| runner.explain(&experiment, function.as_deref())?.render_html())
    }

    fn run_programs<'py>(
        &self,
        settings: &Bound<'py, PyAny>,
        output_directory: PathBuf,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (py, experiment) = (settings.py(), parse_settings::<ProgramExperiment>(settings)?);
        let builds = self.run(py, move |runner| runner.run_programs(&experiment, &output_directory))?;
        Ok(pythonize(py, &Vec::from_iter(builds.iter().map(BuildResult::to_row)))?)
    }

    fn allocate(&self, py: Python, function: &Function, spec: String) -> PyResult<Allocation> {
        let function = function.function.clone();
        self.run_with_spec(py, spec, GreedyExtras::default(), move |_, spec| {
            Ok(Allocation::new(function.clone(), spec.allocate_and_verify(&function)?))
        })
    }
}

/// The native part of `ralab.FunctionSet`.
#[pyclass(frozen)]
pub struct FunctionSet(Arc<ralab::FunctionSet>);

#[pymethods]
impl FunctionSet {
    fn list_functions(&self) -> Vec<Function> {
        let entries = self.0.iter_entries();
        entries
            .filter_map(|(row, function)| {
                Some(Function { function: function?, workload: row.workload.clone() })
            })
            .collect()
    }

    fn list_unsupported(&self) -> Vec<&str> {
        self.0
            .iter_entries()
            .filter(|(_, function)| function.is_none())
            .map(|(row, _)| &*row.message)
            .collect()
    }
}

/// The native part of `ralab.Results`.
#[pyclass(frozen)]
pub struct Results(Arc<ralab::Results>);

impl Results {
    /// Fails if no input is readable. Otherwise an unreadable input is a failed row.
    fn new(results: ralab::Results) -> anyhow::Result<Self> {
        ensure!(
            results.input_errors.is_empty() || results.rows.iter().any(|row| !row.function.is_empty()),
            "{}",
            results.input_errors.join("\n")
        );
        Ok(Self(Arc::new(results)))
    }
}

#[pymethods]
impl Results {
    fn list_rows<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        Ok(pythonize(py, &py.detach(|| self.0.list_row_objects()).map_err(convert_error)?)?)
    }

    fn list_summary_lines<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        Ok(pythonize(py, &self.0.list_summary_objects())?)
    }

    fn render_plots(&self, py: Python, options: &Bound<PyAny>) -> PyResult<Vec<(String, String)>> {
        let (results, options) = (self.0.clone(), parse_settings::<PlotOptions>(options)?);
        run_interruptibly(py, move |_| {
            let figures = build_figures(&results.summary, &options).into_iter();
            figures.map(|figure| Ok((figure.name.clone(), figure.render_svg()?))).collect()
        })
    }

    fn write_directory(&self, py: Python, directory: PathBuf) -> PyResult<()> {
        let results = self.0.clone();
        run_interruptibly(py, move |_| results.write_directory(directory).map(drop))
    }
}
