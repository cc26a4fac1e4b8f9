//! Builds the copy affinities of the original intervals from the function's copy instructions.

use std::hint::select_unpredictable;
use std::ops::Range;

use oxc_index::IndexVec;

use super::{AffinityEnd, CopyAffinity, CopyRelatedOperand, LiveIntervals};
use crate::analysis::intervals::IntervalId;
use crate::analysis::{Analyses, Profile};
use crate::ir::{Function, InstId, InstKind, Point, VReg};
use crate::target::{PReg, SubRegIdx};
use crate::util::{filter_keys_into, reset_table};

#[derive(Debug, Default)]
pub(super) struct Copies {
    pub insts: Vec<InstId>,
    /// Each virtual register's range in `LiveIntervals::affinities`. An extra entry collects the affinities
    /// of physical operands, which avoids a branch.
    pub affinity_ranges: IndexVec<VReg, Range<u32>>,
}

impl LiveIntervals {
    /// Adds an affinity to each operand of each copy, unless both are the same register or the source is
    /// undefined.
    #[inline(never)]
    pub(super) fn collect_affinities(&mut self, function: &Function, profile: &Profile) {
        let Copies { insts: copies, affinity_ranges } = &mut self.roots.copies;
        filter_keys_into(copies, function.insts().iter_enumerated(), |inst| inst.kind == InstKind::Copy);
        let physical = VReg::new(function.vreg_classes().len());
        reset_table(affinity_ranges, physical.index() + 1, 0..0);
        for operand in copies.iter().flat_map(|&copy| function.operands(copy)) {
            affinity_ranges[operand.reg.virtual_or(physical)].end += 1;
        }
        let mut total = 0;
        for range in affinity_ranges.iter_mut() {
            total += std::mem::replace(range, total..total).end;
        }
        let placeholder = CopyAffinity {
            point: Point::new(0),
            cost: 0.0,
            sub: SubRegIdx::WHOLE,
            copy_related: CopyRelatedOperand::Fixed(PReg::new(0)),
        };
        self.affinities.resize(total as usize, placeholder);
        // The two ends of a copy have the indices of its early and late points.
        self.affinity_owners.resize(function.end().index(), IntervalId::default());
        let copy_cost = Analyses::new(function, profile).target.costs().copy;
        for &copy in copies.iter() {
            let [def, source] = function.operands(copy) else { continue };
            if def.reg == source.reg || !source.is_read() {
                continue;
            }
            let cost = profile.block_frequency(function.block_of(copy)) * copy_cost;
            for (operand, other, point) in [(def, source, copy.late()), (source, def, copy.early())] {
                let (vreg, other_vreg) = (operand.reg.virtual_or(physical), other.reg.virtual_or(physical));
                let copy_related = select_unpredictable(
                    other_vreg == physical,
                    CopyRelatedOperand::Fixed(other.reg.as_physical().unwrap_or_default()),
                    CopyRelatedOperand::Virtual {
                        vreg: other_vreg,
                        sub: other.sub,
                        end: AffinityEnd::from_raw(point.raw() ^ 1),
                    },
                );
                self.affinity_owners[AffinityEnd::from_raw(point.raw())] = Self::root(vreg);
                self.affinities[affinity_ranges[vreg].end as usize] =
                    CopyAffinity { point, cost, sub: operand.sub, copy_related };
                affinity_ranges[vreg].end += 1;
            }
        }
    }
}
