//! The state that an allocator in Python works on.

use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use alloc_core::{IntervalId, Recorder};
use pyo3::prelude::*;
use ralab::GuardedAssignment;

use crate::function::Function;
use crate::interval::Interval;
use crate::runtime::{convert_error, intern_text};

/// Lists of half-open ranges of instruction indices.
pub type Regions = Vec<Vec<(usize, usize)>>;

pub fn convert_to_ranges(regions: Regions) -> Vec<Vec<Range<usize>>> {
    regions.into_iter().map(|region| region.into_iter().map(|(start, end)| start..end).collect()).collect()
}

/// The live intervals of a function and the registers that are assigned so far.
#[pyclass(module = "ralab")]
pub struct Assignment {
    /// `None` once `Allocator.allocate` has returned. The mutex only makes the class `Sync`.
    state: Mutex<Option<GuardedAssignment>>,
    function: Arc<alloc_core::Function>,
}

impl Assignment {
    pub fn new(function: Arc<alloc_core::Function>, recorder: Recorder) -> Self {
        Self { state: Mutex::new(Some(GuardedAssignment::new(function.clone(), recorder))), function }
    }

    pub fn take_state(&mut self) -> Option<GuardedAssignment> {
        self.state.get_mut().unwrap_or_else(PoisonError::into_inner).take()
    }

    fn get_state(&mut self) -> PyResult<&mut GuardedAssignment> {
        let state = self.state.get_mut().unwrap_or_else(PoisonError::into_inner).as_mut();
        state.ok_or_else(|| convert_error("the assignment is used after `allocate` has returned"))
    }

    fn apply<T>(
        &mut self,
        interval: &Interval,
        operation: impl FnOnce(&mut GuardedAssignment, IntervalId) -> anyhow::Result<T>,
    ) -> PyResult<T> {
        let state = self.get_state()?;
        let id = state.inspect(|assignment| interval.find_id(assignment));
        let id =
            id.ok_or_else(|| convert_error(format!("interval {} is from another function", interval.index)))?;
        operation(state, id).map_err(convert_error)
    }

    fn apply_and_list(
        &mut self,
        interval: &Interval,
        operation: impl FnOnce(&mut GuardedAssignment, IntervalId) -> anyhow::Result<Vec<IntervalId>>,
    ) -> PyResult<Vec<Interval>> {
        self.apply(interval, |state, id| {
            let ids = operation(state, id)?;
            Ok(state.inspect(|assignment| ids.into_iter().map(|id| Interval::new(assignment, id)).collect()))
        })
    }
}

#[pymethods]
impl Assignment {
    /// The function that is being allocated.
    #[getter]
    fn function(&self) -> Function {
        Function::new(self.function.clone())
    }

    /// Returns the original intervals. Each must be assigned, split or spilled.
    fn list_intervals(&mut self) -> PyResult<Vec<Interval>> {
        Ok(self.get_state()?.inspect(Interval::list_originals))
    }

    /// Returns the registers that `interval` could have if no other were assigned, in allocation order.
    fn list_candidate_registers(&mut self, interval: &Interval) -> PyResult<Vec<String>> {
        self.apply(interval, GuardedAssignment::list_candidate_registers)
    }

    /// Returns the registers that `interval` can be assigned now, hints first.
    fn list_free_registers(&mut self, interval: &Interval) -> PyResult<Vec<String>> {
        self.apply(interval, GuardedAssignment::list_free_registers)
    }

    /// Returns the assigned intervals that interfere with `interval` in `register`.
    fn list_interference(&mut self, interval: &Interval, register: &str) -> PyResult<Vec<Interval>> {
        self.apply_and_list(interval, |state, id| state.list_interference(id, register))
    }

    /// Returns the register of `interval`, if it has one.
    fn get_register(&mut self, interval: &Interval) -> PyResult<Option<String>> {
        self.apply(interval, |state, id| Ok(state.get_register(id)))
    }

    /// Assigns a free register to an unassigned interval.
    fn assign(&mut self, interval: &Interval, register: &str) -> PyResult<()> {
        self.apply(interval, |state, id| state.assign(id, register))
    }

    /// Removes the register of `interval`, if it has one.
    fn unassign(&mut self, interval: &Interval) -> PyResult<()> {
        self.apply(interval, GuardedAssignment::unassign)
    }

    /// Spills an unassigned interval, and returns the minimal intervals of its uses. `explain` shows `reason`.
    #[pyo3(signature = (interval, reason = "the allocator spilled it"))]
    fn spill(&mut self, interval: &Interval, reason: &str) -> PyResult<Vec<Interval>> {
        self.apply_and_list(interval, |state, id| state.spill(id, reason))
    }

    /// Replaces an unassigned interval by one for each region and one for the rest, and returns those that are not
    /// empty. A region is a list of half-open ranges of instruction indices.
    fn split(&mut self, interval: &Interval, regions: Regions) -> PyResult<Vec<Interval>> {
        self.apply_and_list(interval, |state, id| state.split(id, &convert_to_ranges(regions)))
    }

    /// Assigns a minimal interval by an exact search over its instruction, and returns the intervals that it evicts.
    fn fit_operand(&mut self, interval: &Interval) -> PyResult<Vec<Interval>> {
        self.apply_and_list(interval, GuardedAssignment::fit_operand)
    }

    /// Adds `amount` to the result column `n_NAME`.
    #[pyo3(signature = (name, amount = 1))]
    fn add_count(&mut self, name: &str, amount: u64) -> PyResult<()> {
        self.get_state()?.add_count(intern_text(name), amount).map_err(convert_error)
    }
}
