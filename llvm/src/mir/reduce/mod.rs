//! Test-case reduction on MIR text, for symptoms that only llc can show.
//!
//! A function is first made independent of its module. Delta debugging then removes ranges of branches and of
//! instructions, halving the range length down to one, until no pass makes progress. A candidate reaches the
//! predicate only if ralab reads and validates it. LLVM's verifier has more rules, which the predicate must
//! apply. The result is a local minimum.

mod extract;
mod function;

use std::ops::Range;

pub use function::StandaloneFunction;

/// A kind of item that reduction removes.
#[derive(Clone, Copy)]
enum Pass {
    /// Replaces a block's branches by a jump to its first or last successor.
    Branches { keeps_first: bool },
    /// Removes the branches of a block, so that it has no successor.
    Exits,
    /// Removes instructions, with a call sequence as one item.
    Statements,
    /// Removes single instructions.
    Insts,
    /// Removes top-level keys such as `stack`.
    Sections,
}

const PASSES: [Pass; 6] = [
    Pass::Branches { keeps_first: true },
    Pass::Branches { keeps_first: false },
    Pass::Statements,
    Pass::Exits,
    Pass::Insts,
    Pass::Sections,
];

impl StandaloneFunction {
    /// Returns a function whose text satisfies `is_interesting`, and that no pass can simplify further. The
    /// text of `self` must satisfy it.
    pub fn reduce(mut self, mut is_interesting: impl FnMut(&str) -> bool) -> Self {
        while PASSES.into_iter().filter(|&pass| self.run_pass(pass, &mut is_interesting)).count() > 0 {}
        self
    }

    /// Returns whether any candidate was accepted.
    fn run_pass(&mut self, pass: Pass, is_interesting: &mut impl FnMut(&str) -> bool) -> bool {
        let initial_size = self.compute_size();
        let mut length = if matches!(pass, Pass::Insts) { 1 } else { self.count_items(pass) };
        while length > 0 {
            let mut end = self.count_items(pass);
            while end > 0 {
                let start = end.saturating_sub(length);
                let mut candidate = self.clone();
                candidate.remove_items(pass, start..end);
                if candidate.compute_size() < self.compute_size() {
                    let text = candidate.to_string();
                    if candidate.is_valid(&text) && is_interesting(&text) {
                        *self = candidate;
                    }
                }
                end = start.min(self.count_items(pass));
            }
            length = length.min(self.count_items(pass)) / 2;
        }
        self.compute_size() < initial_size
    }

    fn count_items(&self, pass: Pass) -> usize {
        match pass {
            Pass::Branches { .. } | Pass::Exits => self.blocks.len(),
            Pass::Statements | Pass::Insts => self.list_inst_ranges(matches!(pass, Pass::Statements)).len(),
            Pass::Sections => self.optional_sections.len(),
        }
    }

    fn remove_items(&mut self, pass: Pass, items: Range<usize>) {
        match pass {
            Pass::Branches { keeps_first } => items.for_each(|block| {
                let successors = &self.blocks[block].successors;
                let kept = if keeps_first { successors.first() } else { successors.last() };
                if let Some(&(to, _)) = kept.filter(|_| successors.len() > 1) {
                    self.replace_branches(block, Some(to));
                }
            }),
            Pass::Exits => items.for_each(|block| self.replace_branches(block, None)),
            Pass::Statements | Pass::Insts => {
                for (block, insts) in
                    self.list_inst_ranges(matches!(pass, Pass::Statements)).drain(items).rev()
                {
                    self.remove_insts(block, insts);
                }
            }
            Pass::Sections => _ = self.optional_sections.drain(items),
        }
        self.simplify();
    }
}
