//! The Rust allocators and policies that call a user's Python object.
//!
//! Each allocator instance, of which there is one per thread, creates its own object on first use. An exception
//! fails the current function, and the object is then replaced, since its state may be inconsistent.

use std::mem;
use std::sync::{Arc, Mutex, MutexGuard};

use alloc_core::{AllocError, Allocation, Allocator, Recorder};
use alloc_greedy::learning::{
    self, EvictionSelector, FunctionObserver, PriorityFeatures, PriorityScorer, encode_priority,
};
use alloc_greedy::{Greedy, SplitEditor, Splitter};
use numpy::{AllowTypeChange, PyArrayLike1};
use pyo3::exceptions::{PyIndexError, PyValueError};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::assignment::{Assignment, Regions, convert_to_ranges};
use crate::features::{EvictionDecision, PriorityDecision, build_matrix};
use crate::function::Function;
use crate::interval::Interval;
use crate::runtime::{convert_error, format_traceback};

/// An object of a user's class, which is created on first use.
pub struct Instance {
    class: Arc<Py<PyAny>>,
    keyword_arguments: Vec<(String, OptionValue)>,
    state: Mutex<InstanceState>,
}

#[derive(Clone, IntoPyObject)]
pub enum OptionValue {
    Switch(bool),
    Count(u32),
    Amount(f64),
    Text(String),
}

#[derive(Default)]
enum InstanceState {
    #[default]
    Absent,
    Ready(Py<PyAny>),
    /// The traceback of the exception in the current function.
    Failed(String),
}

impl Instance {
    pub fn new(class: Arc<Py<PyAny>>, keyword_arguments: Vec<(String, OptionValue)>) -> Self {
        Self { class, keyword_arguments, state: Mutex::default() }
    }

    fn lock_state(&self) -> MutexGuard<'_, InstanceState> {
        self.state.lock().expect("no code panics while holding the lock")
    }

    /// Calls `callback` with the object. Returns `None` if this or an earlier call for the function has failed.
    fn call<T>(&self, callback: impl FnOnce(&Bound<PyAny>) -> PyResult<T>) -> Option<T> {
        Python::attach(|py| {
            let state = mem::take(&mut *self.lock_state());
            let object = match state {
                InstanceState::Absent => self.create_object(py),
                InstanceState::Ready(object) => Ok(object.into_bound(py)),
                InstanceState::Failed(_) => {
                    *self.lock_state() = state;
                    return None;
                }
            };
            let (result, state) = match object.and_then(|object| Ok((callback(&object)?, object))) {
                Ok((result, object)) => (Some(result), InstanceState::Ready(object.unbind())),
                Err(error) => (None, InstanceState::Failed(format_traceback(py, &error))),
            };
            *self.lock_state() = state;
            result
        })
    }

    fn create_object<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let keyword_arguments = PyDict::new(py);
        for (name, value) in &self.keyword_arguments {
            keyword_arguments.set_item(name, value.clone())?;
        }
        self.class.bind(py).call((), Some(&keyword_arguments))
    }

    /// Returns the exception in the current function, if there was one, and forgets it.
    fn take_error(&self) -> Result<(), AllocError> {
        let mut state = self.lock_state();
        let InstanceState::Failed(traceback) = &mut *state else { return Ok(()) };
        let error = AllocError::Failed(mem::take(traceback));
        *state = InstanceState::Absent;
        Err(error)
    }
}

/// Runs `task` without the GIL, but with one Python thread state for all its callbacks.
fn run_with_thread_state<T: Send>(
    task: impl FnOnce() -> Result<T, AllocError> + Send,
) -> Result<T, AllocError> {
    Python::try_attach(|py| py.detach(task)).unwrap_or(Err(AllocError::Failed("Python is exiting".into())))
}

impl EvictionSelector for Instance {
    fn select_candidate(&self, decision: &learning::EvictionDecision) -> Option<usize> {
        let select = |policy: &Bound<PyAny>| {
            let (py, count) = (policy.py(), decision.features.len());
            let answer = policy
                .call_method1(intern!(py, "select_eviction"), (EvictionDecision::new(py, decision),))?;
            match answer.extract::<Option<usize>>() {
                Ok(choice) if choice.is_none_or(|index| index < count) => Ok(choice),
                _ => Err(PyIndexError::new_err(format!(
                    "select_eviction must return None or an index below {count}, not {answer:?}"
                ))),
            }
        };
        self.call(select).unwrap_or(decision.builtin_choice)
    }
}

impl PriorityScorer for Instance {
    fn score_intervals(&self, features: &[PriorityFeatures], priorities: &mut [u32]) {
        self.call(|policy| {
            let (py, count) = (policy.py(), features.len());
            let decision = PriorityDecision { features: build_matrix(py, features) };
            let answer = policy.call_method1(intern!(py, "score_intervals"), (decision,))?;
            let scores = answer.extract::<PyArrayLike1<f32, AllowTypeChange>>().ok();
            let scores = scores.filter(|scores| scores.as_array().len() == count).ok_or_else(|| {
                PyValueError::new_err(format!(
                    "score_intervals must return a vector of length {count}, not {answer:?}"
                ))
            })?;
            priorities
                .iter_mut()
                .zip(scores.as_array())
                .for_each(|(priority, &score)| *priority = encode_priority(score));
            Ok(())
        });
    }
}

impl FunctionObserver for Instance {
    fn begin_function(&self, function: &alloc_core::Function) {
        let function = Function::new(Arc::new(function.clone()));
        self.call(|policy| policy.call_method1("begin_function", (function,)).map(drop));
    }

    fn end_function(&self, function: &alloc_core::Function, cost: f64) {
        let function = Function::new(Arc::new(function.clone()));
        self.call(|policy| policy.call_method1("end_function", (function, cost)).map(drop));
    }
}

/// Asks the policy for regions, and leaves the interval to `builtin` if it answers `None`.
pub struct PolicySplitter {
    pub policy: Arc<Instance>,
    pub builtin: Arc<dyn Splitter>,
}

impl Splitter for PolicySplitter {
    fn split(&self, editor: &mut SplitEditor) {
        let regions = self.policy.call(|policy| {
            let interval = Interval::new(editor.assignment(), editor.interval());
            let regions: Option<Regions> = policy.call_method1("split_interval", (interval,))?.extract()?;
            let function = editor.assignment().analyses.function;
            let regions =
                regions.map(|regions| ralab::convert_regions(function, &convert_to_ranges(regions)));
            regions.transpose().map_err(convert_error)
        });
        match regions.flatten() {
            Some(regions) => _ = editor.try_isolate_regions(regions),
            None => self.builtin.split(editor),
        }
    }
}

/// Greedy with a subclass of `ralab.Policy`. After an exception, the built-in advisors finish the function, whose
/// allocation is then discarded.
pub struct PolicyAllocator {
    pub greedy: Greedy,
    pub policy: Arc<Instance>,
}

impl Allocator for PolicyAllocator {
    fn allocate(
        &mut self,
        function: &alloc_core::Function,
        recorder: &mut Recorder,
    ) -> Result<Allocation, AllocError> {
        let result = run_with_thread_state(|| self.greedy.allocate(function, recorder));
        self.policy.take_error().and(result)
    }
}

/// A subclass of `ralab.Allocator`.
impl Allocator for Instance {
    fn allocate(
        &mut self,
        function: &alloc_core::Function,
        recorder: &mut Recorder,
    ) -> Result<Allocation, AllocError> {
        let mut assignment = Assignment::new(Arc::new(function.clone()), mem::take(recorder));
        let mut state = None;
        if function.target().spec().has_locals {
            state = assignment.take_state();
        } else {
            run_with_thread_state(|| {
                self.call(|allocator| {
                    let assignment = Bound::new(allocator.py(), assignment)?;
                    let result = allocator.call_method1("allocate", (&assignment,));
                    state = assignment.try_borrow_mut()?.take_state();
                    result.map(drop)
                });
                Ok(())
            })?;
        }
        let result =
            self.take_error().and_then(|()| state.as_mut().expect("the call succeeded").build_allocation());
        *recorder = state.map(|mut state| state.take_recorder()).unwrap_or_default();
        result
    }
}
