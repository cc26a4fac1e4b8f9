//! The properties of a function that select its subtarget.

use std::sync::Arc;

use alloc_core::{ClassId, PReg};

use super::data::{Machine, Rule};
use super::{Condition, FrameFact};

/// A set of enabled subtarget features.
#[derive(Debug)]
pub struct Features {
    /// Sorted.
    names: Vec<&'static str>,
}

impl Features {
    /// The features of `cpu`, changed by a list such as `+avx2,-fma`. Unknown names are ignored, as in LLVM.
    pub(super) fn resolve(machine: &Machine, cpu: &str, changes: &str) -> Self {
        fn enable(machine: &Machine, enabled: &mut [bool], feature: usize) {
            if !std::mem::replace(&mut enabled[feature], true) {
                machine.features[feature].1.iter().for_each(|&implied| enable(machine, enabled, implied));
            }
        }
        fn disable(machine: &Machine, enabled: &mut [bool], feature: usize) {
            if std::mem::replace(&mut enabled[feature], false) {
                let dependents =
                    (0..enabled.len()).filter(|&other| machine.features[other].1.contains(&feature));
                dependents.for_each(|other| disable(machine, enabled, other));
            }
        }

        let mut enabled = vec![false; machine.features.len()];
        let cpu_features =
            machine.processors.iter().filter(|(name, _)| *name == cpu).flat_map(|(_, implied)| implied);
        cpu_features.for_each(|&feature| enable(machine, &mut enabled, feature));
        for change in changes.split(',').map(str::trim) {
            let name = change.trim_start_matches(['+', '-']);
            match machine.features.binary_search_by_key(&name, |&(name, _)| name) {
                Ok(feature) if change.starts_with('-') => disable(machine, &mut enabled, feature),
                Ok(feature) => enable(machine, &mut enabled, feature),
                Err(_) => {}
            }
        }
        let names =
            machine.features.iter().zip(enabled).filter_map(|(&(name, _), enabled)| enabled.then_some(name));
        Self { names: names.collect() }
    }

    /// Whether the feature `name` is enabled.
    pub fn has(&self, name: &str) -> bool {
        self.names.binary_search(&name).is_ok()
    }
}

/// The registers of one function, as a running compiler states them.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct CompilerRegisters {
    /// The reserved registers.
    pub reserved: Vec<PReg>,
    /// The allocation order of each class for which it is not the list of members.
    pub orders: Vec<(ClassId, Vec<PReg>)>,
}

/// The inputs that determine a function's [`Subtarget`](super::Subtarget).
#[derive(Clone, Debug)]
pub struct Context<'a> {
    /// From the `target-cpu` and `target-features` attributes.
    pub features: Arc<Features>,
    /// The calling convention's keyword in LLVM IR: one of [`Isa::conventions`](super::Isa::conventions).
    pub convention: &'a str,
    /// The `target-abi` module flag: one of [`Isa::abis`](super::Isa::abis).
    pub abi: Option<&'a str>,
    /// Replaces the ABI's stack alignment. No spill slot is more aligned than the stack.
    pub stack_align: Option<u32>,
    /// The properties of the function and its frame.
    pub facts: Vec<FrameFact>,
    /// Replaces the convention's callee-saved registers.
    pub callee_saved: Option<Vec<PReg>>,
    /// The preserved registers of call masks that have no name. They are numbered after the machine's own.
    pub custom_masks: Vec<Vec<PReg>>,
    /// Replaces the reserved registers and the allocation orders that the machine data implies.
    pub compiler_registers: Option<Arc<CompilerRegisters>>,
}

impl Context<'_> {
    /// The context of a C function without a frame pointer.
    pub fn new(features: Arc<Features>) -> Self {
        Self {
            features,
            convention: "ccc",
            abi: None,
            stack_align: None,
            facts: Vec::new(),
            callee_saved: None,
            custom_masks: Vec::new(),
            compiler_registers: None,
        }
    }

    pub(super) fn satisfies<T>(&self, rule: &Rule<T>) -> bool {
        rule.conditions.iter().all(|&condition| match condition {
            Condition::Fact(fact) => self.facts.contains(&fact),
            Condition::Feature(name) => self.features.has(name),
            Condition::Convention(name) => self.convention == name,
            Condition::Abi(name) => self.abi == Some(name),
        })
    }

    pub(super) fn evaluate<T: Copy>(&self, decision_list: &[Rule<T>]) -> T {
        let rule = decision_list.iter().rfind(|rule| self.satisfies(rule));
        rule.expect("the first rule of a decision list has no conditions").value
    }
}
