//! SSA construction for registers with several definitions.
//!
//! The method follows Braun et al.: a read with no definition in its block creates a phi, whose arguments are
//! reads in the predecessors. Trivial phis are then removed until a fixed point. Cycles of redundant phis,
//! which irreducible loops can cause, remain.

use alloc_core::{BlockId, Function, IndexVec, define_ids};
use hashbrown::HashMap;
use regalloc2::{self as ra2, RegClass};

define_ids! {
    /// An SSA value: the result of a definition or of a phi.
    Value(u32) = "v{}";
}

/// A virtual or physical register before SSA construction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Variable {
    Virtual(alloc_core::VReg, RegClass),
    Fixed(ra2::PReg),
}

impl Variable {
    pub fn class(self) -> RegClass {
        match self {
            Self::Virtual(_, class) => class,
            Self::Fixed(reg) => reg.class(),
        }
    }
}

/// The value of a variable on entry to `block`, with one argument for each predecessor.
pub struct Phi {
    pub block: BlockId,
    pub value: Value,
    pub arguments: Vec<Value>,
}

/// The SSA builder. Within each block, reads and definitions must be reported in program order.
#[derive(Default)]
pub struct Ssa {
    /// Each value's variable and its replacement, which is the value itself unless it is a trivial phi.
    values: IndexVec<Value, (Variable, Value)>,
    latest: HashMap<(BlockId, Variable), Value>,
    phis: Vec<Phi>,
}

impl Ssa {
    /// Creates a new value for `variable`.
    pub fn define(&mut self, block: BlockId, variable: Variable) -> Value {
        let value = self.values.push((variable, self.values.next_idx()));
        self.latest.insert((block, variable), value);
        value
    }

    pub fn read(&mut self, block: BlockId, variable: Variable) -> Value {
        self.latest.get(&(block, variable)).copied().unwrap_or_else(|| {
            let value = self.define(block, variable);
            self.phis.push(Phi { block, value, arguments: Vec::new() });
            value
        })
    }

    /// Records a coalesced copy: `to` now has the value of `from`.
    pub fn record_copy(&mut self, block: BlockId, to: Variable, from: Variable) {
        let value = self.read(block, from);
        self.latest.insert((block, to), value);
    }

    /// Returns the nontrivial phis. Those of the entry block denote the function's incoming values.
    pub fn finish(&mut self, function: &Function) -> Vec<Phi> {
        let mut next = 0;
        while let Some(&Phi { block, value, .. }) = self.phis.get(next) {
            let variable = self.variable(value);
            self.phis[next].arguments = function.preds(block).map(|pred| self.read(pred, variable)).collect();
            next += 1;
        }
        // Phis were created while walking backwards, so in reverse order most follow their arguments.
        let mut phis = std::mem::take(&mut self.phis);
        phis.reverse();
        loop {
            let before = phis.len();
            phis.retain(|phi| !self.remove_if_trivial(phi));
            if phis.len() == before {
                return phis;
            }
        }
    }

    fn remove_if_trivial(&mut self, phi: &Phi) -> bool {
        let mut others =
            phi.arguments.iter().map(|&value| self.resolve(value)).filter(|&value| value != phi.value);
        let only = others.next().filter(|&first| others.all(|other| other == first));
        only.inspect(|&only| self.values[phi.value].1 = only).is_some()
    }

    pub fn resolve(&mut self, mut value: Value) -> Value {
        while self.values[value].1 != value {
            let grandparent = self.values[self.values[value].1].1;
            self.values[value].1 = grandparent;
            value = grandparent;
        }
        value
    }

    pub fn variable(&self, value: Value) -> Variable {
        self.values[value].0
    }

    pub fn value_count(&self) -> usize {
        self.values.len()
    }
}
