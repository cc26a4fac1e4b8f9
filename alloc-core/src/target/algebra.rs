//! Relations between register classes and sub-register indices.
//!
//! These are the queries that TableGen precomputes for LLVM's `TargetRegisterInfo`. Here each result is
//! derived from the registers and the class members, so it also holds for a target that is written by hand or
//! generated. Most queries search all classes, so callers should cache the results that they need often.

use std::cmp::Reverse;

use smallvec::SmallVec;

use super::{LaneMask, Target, TargetSpec};
use crate::target::{ClassId, PReg, SubRegIdx};

/// One row of bits per class, with a bit per register.
#[derive(Debug)]
pub(super) struct ClassMembers {
    words: Vec<u64>,
    row_length: usize,
}

impl ClassMembers {
    fn new(spec: &TargetSpec) -> Self {
        let row_length = spec.registers.len().div_ceil(64);
        let mut words = vec![0; row_length * spec.classes.len()];
        for (row, class) in spec.classes.iter().enumerate() {
            for reg in &class.members {
                words[row * row_length + reg.index() / 64] |= 1 << (reg.index() % 64);
            }
        }
        Self { words, row_length }
    }
}

impl Target {
    fn get_member_bits(&self, class: ClassId) -> &[u64] {
        let members = self.members.get_or_init(|| ClassMembers::new(&self.spec));
        &members.words[class.index() * members.row_length..][..members.row_length]
    }

    /// Whether `reg` is a member of `class`, allocatable or not.
    pub fn contains(&self, class: ClassId, reg: PReg) -> bool {
        self.get_member_bits(class)[reg.index() / 64] >> (reg.index() % 64) & 1 != 0
    }

    /// Whether a value of class `sub` is valid wherever one of class `superclass` is required.
    pub fn is_sub_class(&self, sub: ClassId, superclass: ClassId) -> bool {
        self.class(sub).spill_size >= self.class(superclass).spill_size
            && self.class(sub).spill_align >= self.class(superclass).spill_align
            && self
                .get_member_bits(sub)
                .iter()
                .zip(self.get_member_bits(superclass))
                .all(|(sub, superclass)| sub & !superclass == 0)
    }

    /// The class with the most members, among those of the smallest spill size that satisfy `predicate`.
    fn find_largest_class(&self, predicate: impl Fn(ClassId) -> bool) -> Option<ClassId> {
        let candidates = self.spec.classes.indices().filter(|&class| predicate(class));
        candidates
            .min_by_key(|&class| (self.class(class).spill_size, Reverse(self.class(class).members.len())))
    }

    /// The largest common subclass of `a` and `b`.
    pub fn common_sub_class(&self, a: ClassId, b: ClassId) -> Option<ClassId> {
        if a == b {
            return Some(a);
        }
        self.find_largest_class(|class| self.is_sub_class(class, a) && self.is_sub_class(class, b))
    }

    fn iter_sub_regs(&self, class: ClassId, index: SubRegIdx) -> impl Iterator<Item = Option<PReg>> {
        self.class(class).members.iter().map(move |&reg| self.sub_reg(reg, index))
    }

    /// Whether the sub-register `index` of every member of `class` is in `sub_reg_class`.
    pub fn has_sub_regs_in(&self, class: ClassId, index: SubRegIdx, sub_reg_class: ClassId) -> bool {
        self.iter_sub_regs(class, index)
            .all(|sub_reg| sub_reg.is_some_and(|sub_reg| self.contains(sub_reg_class, sub_reg)))
    }

    fn has_sub_reg(&self, class: ClassId, index: SubRegIdx) -> bool {
        self.iter_sub_regs(class, index).all(|sub_reg| sub_reg.is_some())
    }

    /// The largest subclass of `class` whose members all have a sub-register `index`.
    pub fn sub_class_with(&self, class: ClassId, index: SubRegIdx) -> Option<ClassId> {
        if self.has_sub_reg(class, index) {
            return Some(class);
        }
        self.find_largest_class(|sub| self.is_sub_class(sub, class) && self.has_sub_reg(sub, index))
    }

    /// The largest subclass of `class` whose members all have their sub-register `index` in `sub_reg_class`.
    pub fn matching_super_class(
        &self,
        class: ClassId,
        sub_reg_class: ClassId,
        index: SubRegIdx,
    ) -> Option<ClassId> {
        self.find_largest_class(|sub| {
            self.is_sub_class(sub, class) && self.has_sub_regs_in(sub, index, sub_reg_class)
        })
    }

    /// Each sub-register index, with the classes whose members all have a member of `class` at that index.
    fn find_enclosing_classes(&self, class: ClassId) -> Vec<(SubRegIdx, Vec<ClassId>)> {
        let encloses = |outer: ClassId, index: SubRegIdx| match index {
            SubRegIdx::WHOLE => self.is_sub_class(outer, class),
            _ => self.has_sub_regs_in(outer, index, class),
        };
        let classes = |index| self.spec.classes.indices().filter(|&outer| encloses(outer, index)).collect();
        let by_index = self.spec.sub_reg_indices.indices().map(|index| (index, classes(index)));
        by_index.filter(|(_, classes): &(_, Vec<_>)| !classes.is_empty()).collect()
    }

    /// The class of the narrowest registers that contain both a member of `a` and a member of `b`, such that
    /// their given sub-registers coincide. It is the class of the result of coalescing a copy between those.
    pub fn common_super_class(&self, a: (ClassId, SubRegIdx), b: (ClassId, SubRegIdx)) -> Option<ClassId> {
        let size = |class: ClassId| self.class(class).spill_size;
        let (wide, narrow) = if size(a.0) < size(b.0) { (b, a) } else { (a, b) };
        let (wide_enclosing, narrow_enclosing) =
            (self.find_enclosing_classes(wide.0), self.find_enclosing_classes(narrow.0));
        let combinations = wide_enclosing
            .iter()
            .flat_map(|wide_entry| narrow_enclosing.iter().map(move |other| (wide_entry, other)));
        let candidates =
            combinations.filter_map(|((wide_index, wide_classes), (narrow_index, narrow_classes))| {
                let class = self.find_largest_class(|class| {
                    wide_classes.contains(&class) && narrow_classes.contains(&class)
                })?;
                let first = *self.class(class).members.first()?;
                let shared = |outer_index: SubRegIdx, inner_index: SubRegIdx| {
                    self.sub_reg(self.sub_reg(first, outer_index)?, inner_index)
                };
                let coincide = shared(*wide_index, wide.1)? == shared(*narrow_index, narrow.1)?;
                (coincide && size(class) >= size(wide.0)).then_some(class)
            });
        candidates.min_by_key(|&class| size(class))
    }

    /// The most specific class that contains `reg`.
    pub fn minimal_class(&self, reg: PReg) -> Option<ClassId> {
        let containing = self.spec.classes.indices().filter(|&class| self.contains(class, reg));
        containing.reduce(|best, class| if self.is_sub_class(class, best) { class } else { best })
    }

    /// The offset and size in bits of sub-register `index` of `class`, if they are consistent with those of
    /// its other sub-registers. They may not be: LLVM puts every member of an AArch64 tuple at offset 0, and
    /// SystemZ names a nested sub-register by the inner index alone.
    pub fn part_bits(&self, class: ClassId, index: SubRegIdx) -> Option<(u16, u16)> {
        let (offset, size) = self.spec.sub_reg_indices[index].bits?;
        let super_reg = *self.class(class).members.iter().find(|&&reg| self.sub_reg(reg, index).is_some())?;
        let sub_reg = self.sub_reg(super_reg, index)?;
        let is_consistent = |&(other_index, other): &(SubRegIdx, PReg)| {
            self.spec.sub_reg_indices[other_index].bits.is_none_or(|(other_offset, other_size)| {
                let get_end = |offset: u16, size: u16| offset.saturating_add(size);
                let overlaps =
                    offset < get_end(other_offset, other_size) && other_offset < get_end(offset, size);
                overlaps == self.overlap(sub_reg, other)
            })
        };
        self.register(super_reg).sub_registers.iter().all(is_consistent).then_some((offset, size))
    }

    /// The index of sub-register `inner` of sub-register `outer`.
    pub fn compose(&self, outer: SubRegIdx, inner: SubRegIdx) -> Option<SubRegIdx> {
        if outer == SubRegIdx::WHOLE || inner == SubRegIdx::WHOLE {
            return Some(outer.max(inner));
        }
        self.spec.registers.iter_enumerated().find_map(|(reg, register)| {
            let sub_reg = self.sub_reg(self.sub_reg(reg, outer)?, inner)?;
            register.sub_registers.iter().find(|&&(_, sub)| sub == sub_reg).map(|&(index, _)| index)
        })
    }

    /// Disjoint sub-register indices of `class` that cover exactly `lanes`, chosen greedily, widest first.
    pub fn covering_indices(&self, class: ClassId, lanes: LaneMask) -> Option<SmallVec<SubRegIdx, 4>> {
        let mut uncovered = lanes & self.class(class).lanes;
        if uncovered == self.class(class).lanes {
            return Some([SubRegIdx::WHOLE].into_iter().collect());
        }
        let first = self.register(*self.class(class).members.first()?);
        let usable = first.sub_registers.iter().map(|&(index, _)| index);
        let usable: SmallVec<SubRegIdx, 16> =
            usable.filter(|&index| self.has_sub_reg(class, index)).collect();
        let mut cover = SmallVec::new();
        while !uncovered.is_empty() {
            let get_lanes = |index: SubRegIdx| self.lanes(class, index);
            let contained = usable.iter().copied().filter(|&index| uncovered.covers(get_lanes(index)));
            // Among indices with the same lanes, the one with the most bits contains the others.
            let width = |index: SubRegIdx| self.spec.sub_reg_indices[index].bits.map(|(_, size)| size);
            let best = contained.max_by_key(|&index| (get_lanes(index).len(), width(index), Reverse(index)));
            let best = best.filter(|&index| !get_lanes(index).is_empty())?;
            uncovered &= !get_lanes(best);
            cover.push(best);
        }
        Some(cover)
    }

    /// The source and destination of each move that copies `lanes` of a value of `class`, in an order that
    /// overwrites no sub-register before it is read.
    pub fn decompose_copy(
        &self,
        class: ClassId,
        from: PReg,
        to: PReg,
        lanes: LaneMask,
    ) -> SmallVec<(PReg, PReg), 4> {
        let indices = self.tracks_lanes(class).then(|| self.covering_indices(class, lanes)).flatten();
        let get_move = |&sub: &SubRegIdx| self.sub_reg(from, sub).zip(self.sub_reg(to, sub));
        let moves = indices.and_then(|indices| indices.iter().map(get_move).collect());
        let mut moves: SmallVec<(PReg, PReg), 4> =
            moves.unwrap_or_else(|| [(from, to)].into_iter().collect());
        for first in 0..moves.len() {
            let pending = &mut moves[first..];
            let is_safe = |&(source, to): &(PReg, PReg)| {
                pending.iter().all(|&(from, _)| from == source || !self.overlap(from, to))
            };
            let next = pending.iter().position(is_safe).unwrap_or(0);
            pending[..=next].rotate_right(1);
        }
        moves
    }
}
