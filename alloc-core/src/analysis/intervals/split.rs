//! Splits an interval into split products, like LLVM's `SplitEditor`.
//!
//! A [`SplitPlan`] maps every program point to a product. Splitting partitions the parent's segments, uses
//! and copy affinities by that map in linear time, and inflates each product to the registers that its own
//! instructions accept. No instruction is inserted: the rewriter later derives a copy, spill or reload
//! wherever the value moves between products. Optionally, each such boundary becomes a copy affinity, so that
//! hints favor one register on both sides.
//!
//! Products have no subranges: each occupies its whole register.

use std::ops::Range;

use oxc_index::IndexVec;

use super::{
    AffinityEnd, CopyAffinity, CopyRelatedOperand, LiveInterval, LiveIntervals, Segment, Use, UseFlags,
    get_slice,
};
use crate::analysis::Analyses;
use crate::analysis::intervals::IntervalId;
use crate::define_ids;
use crate::ir::{BlockId, Function, Point, VReg};
use crate::target::{RegSet, SubRegIdx};
use crate::util::reset_table;

define_ids! {
    /// The index of a split product in a [`SplitPlan`].
    ProductIndex(u32) = "product{}";
}

/// Maps each point of an interval to a split product.
///
/// The value may move from one product's register to another's only at an early point, since a copy cannot be
/// inserted inside an instruction. It may move to memory at any point that does not divide a use. A product
/// that is not assigned a register must be spilled with [`Assignment::spill`](crate::Assignment::spill).
///
/// ```
/// # let function = include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/function.rs"));
/// use alloc_core::intervals::{LiveIntervals, Segment, SplitPlan};
/// use alloc_core::{Analyses, InstId, Profile};
///
/// let (profile, mut intervals) = (Profile::new(&function), LiveIntervals::default());
/// intervals.compute(&function, &profile);
/// let parent = intervals.roots().next().unwrap();
///
/// // Split before instruction 3. The complement retains the def.
/// let mut plan = SplitPlan::default();
/// let product = plan.add_product();
/// plan.add_segment(Segment { start: InstId::new(3).early(), end: function.end() }, product);
/// let products = intervals.split(Analyses::new(&function, &profile), parent, &plan, true);
/// assert!(intervals.uses(products.start)[0].writes());
/// assert!(intervals.uses(products.start + 1)[0].reads());
/// ```
#[derive(Debug, Default)]
pub struct SplitPlan {
    /// Sorted by point. Each entry applies up to the point of the next.
    boundaries: Vec<(Point, ProductIndex)>,
    product_count: usize,
}

impl SplitPlan {
    /// The complement: the product that has all points not added to another.
    pub const COMPLEMENT: ProductIndex = ProductIndex::from_raw_unchecked(0);

    /// Removes all products except the complement.
    pub fn clear(&mut self) {
        self.boundaries.clear();
        self.product_count = 0;
    }

    /// Adds a product with no points.
    pub fn add_product(&mut self) -> ProductIndex {
        self.product_count += 1;
        ProductIndex::new(self.product_count)
    }

    /// Whether every point belongs to the complement.
    pub fn is_empty(&self) -> bool {
        self.boundaries.is_empty()
    }

    /// Adds the points of `segment` to `product`. Segments must be added in ascending order, and be disjoint.
    #[inline]
    pub fn add_segment(&mut self, segment: Segment, product: ProductIndex) {
        if segment.start >= segment.end {
            return;
        }
        debug_assert!(
            self.boundaries.last().is_none_or(|&(end, _)| end <= segment.start),
            "{segment:?} is out of order"
        );
        debug_assert!(product.index() <= self.product_count, "{product} is not in the plan");
        self.boundaries.pop_if(|&mut (end, _)| end == segment.start);
        if self.boundaries.last().map_or(Self::COMPLEMENT, |&(_, before)| before) != product {
            self.boundaries.push((segment.start, product));
        }
        if product != Self::COMPLEMENT {
            self.boundaries.push((segment.end, Self::COMPLEMENT));
        }
    }
}

/// Looks up the products of points in ascending order.
struct Cursor<'a> {
    remaining: &'a [(Point, ProductIndex)],
    product: ProductIndex,
}

impl<'a> Cursor<'a> {
    fn new(plan: &'a SplitPlan) -> Self {
        Self { remaining: &plan.boundaries, product: SplitPlan::COMPLEMENT }
    }

    #[inline]
    fn get_product(&mut self, point: Point) -> ProductIndex {
        while let [(start, product), remaining @ ..] = self.remaining
            && *start <= point
        {
            (self.product, self.remaining) = (*product, remaining);
        }
        self.product
    }
}

#[derive(Debug, Default)]
pub(super) struct Buffers {
    segments: Vec<(ProductIndex, Segment)>,
    uses: Vec<(ProductIndex, Use)>,
    affinities: Vec<(ProductIndex, CopyAffinity)>,
    ranges: IndexVec<ProductIndex, Range<u32>>,
    /// The product that contains each block's last point.
    live_out_products: IndexVec<BlockId, Option<ProductIndex>>,
    live_in_products: Vec<(BlockId, ProductIndex)>,
    live_out_blocks: Vec<BlockId>,
}

impl LiveIntervals {
    /// Adds an interval for each product of `plan`, in order, starting with the complement. A product with no
    /// points gets an interval of size 0. The parent `id` is unchanged.
    ///
    /// If `adds_affinities` is set, adjacent products get copy affinities. That visits every block of the
    /// parent.
    pub fn split(
        &mut self,
        analyses: Analyses,
        id: IntervalId,
        plan: &SplitPlan,
        adds_affinities: bool,
    ) -> Range<IntervalId> {
        let parent = self[id].clone();
        self.partition_parent(&parent, plan);
        if adds_affinities {
            self.add_split_affinities(analyses, parent.vreg);
        }

        let first = self.next_id();
        let interval = LiveInterval { minimal: false, sub_ranges: 0..0, ..parent };
        self.intervals.extend((0..=plan.product_count).map(|_| interval.clone()));
        let Buffers { segments, uses, affinities, ranges, .. } = &mut self.split;
        let products = &mut self.intervals[first..].raw;
        append_grouped(segments, &mut self.segments, ranges, products, |interval| &mut interval.segments);
        append_grouped(uses, &mut self.uses, ranges, products, |interval| &mut interval.uses);
        append_grouped(affinities, &mut self.affinities, ranges, products, |interval| {
            &mut interval.affinities
        });
        for id in crate::util::ids(first..self.next_id()) {
            self.finish_product(analyses.function, id);
        }
        first..self.next_id()
    }

    /// Adds a minimal interval that covers only the use at `index` of the interval `id`.
    pub(crate) fn add_minimal(&mut self, function: &Function, id: IntervalId, index: usize) -> IntervalId {
        let (parent, span) = (self[id].clone(), self.uses(id)[index].span());
        let find_affinity = |point| {
            parent.affinities.start
                + self.affinities(id).partition_point(|affinity| affinity.point < point) as u32
        };
        let affinities = find_affinity(span.start)..find_affinity(span.end);
        let (segment, first_use) = (self.segments.len() as u32, parent.uses.start + index as u32);
        self.segments.push(span);
        let (segments, uses) = (segment..segment + 1, first_use..first_use + 1);
        let interval = self.intervals.push(LiveInterval {
            minimal: true,
            segments,
            uses,
            affinities,
            sub_ranges: 0..0,
            ..parent
        });
        self.finish_product(function, interval);
        interval
    }

    /// Tags each segment, use and affinity of `parent` with its product, dividing segments where necessary.
    fn partition_parent(&mut self, parent: &LiveInterval, plan: &SplitPlan) {
        let buffers = &mut self.split;
        let mut cursor = Cursor::new(plan);
        for &Segment { mut start, end } in get_slice(&self.segments, &parent.segments) {
            while start < end {
                let product = cursor.get_product(start);
                let boundary = cursor.remaining.first().map_or(end, |&(next, _)| next.min(end));
                buffers.segments.push((product, Segment { start, end: boundary }));
                start = boundary;
            }
        }
        let mut cursor = Cursor::new(plan);
        let uses = get_slice(&self.uses, &parent.uses).iter();
        buffers.uses.extend(uses.map(|&use_site| (cursor.get_product(use_site.span().start), use_site)));
        let mut cursor = Cursor::new(plan);
        let affinities = get_slice(&self.affinities, &parent.affinities).iter();
        buffers.affinities.extend(affinities.map(|&affinity| (cursor.get_product(affinity.point), affinity)));
    }

    /// Adds a pair of affinities wherever the value flows from one product to another.
    fn add_split_affinities(&mut self, analyses: Analyses, vreg: VReg) {
        let Analyses { function, profile, target, .. } = analyses;
        let Buffers { segments, affinities, live_out_products, live_in_products, live_out_blocks, .. } =
            &mut self.split;
        if live_out_products.len() < function.blocks().len() {
            live_out_products.resize(function.blocks().len(), None);
        }
        let inherited_count = affinities.len();
        let mut add_affinity_pair = |before: (ProductIndex, Point),
                                     after: (ProductIndex, Point),
                                     frequency: f32| {
            if before.0 == after.0 {
                return;
            }
            for (product, point) in [before, after] {
                let end = AffinityEnd::from_raw(self.affinity_owners.push(IntervalId::default()).raw() ^ 1);
                let copy_related = CopyRelatedOperand::Virtual { vreg, sub: SubRegIdx::WHOLE, end };
                let cost = frequency * target.costs().copy;
                affinities.push((product, CopyAffinity { point, cost, sub: SubRegIdx::WHOLE, copy_related }));
            }
        };

        for (index, &(product, segment)) in segments.iter().enumerate() {
            let mut block = function.block_of(segment.start.inst());
            if let Some(&(before, earlier)) = segments[..index].last()
                && earlier.end == segment.start
                && segment.start.is_early()
                && segment.start != function.blocks()[block].start()
            {
                add_affinity_pair(
                    (before, segment.start - 1),
                    (product, segment.start),
                    profile.block_frequency(block),
                );
            }
            while let Some(block_data) =
                function.blocks().get(block).filter(|next| next.start() < segment.end)
            {
                if segment.start <= block_data.start() {
                    live_in_products.push((block, product));
                }
                if block_data.end() <= segment.end {
                    live_out_products[block] = Some(product);
                    live_out_blocks.push(block);
                }
                block += 1;
            }
        }
        for (block, product) in live_in_products.drain(..) {
            for &edge in function.pred_edges(block) {
                let pred = function.edges()[edge].from;
                if let Some(before) = live_out_products[pred] {
                    let (last, first) = (function.blocks()[pred].end() - 1, function.blocks()[block].start());
                    add_affinity_pair(
                        (before, last),
                        (product, first),
                        profile.edge_frequency(function, edge),
                    );
                }
            }
        }
        live_out_blocks.drain(..).for_each(|block| live_out_products[block] = None);
        if affinities.len() > inherited_count {
            affinities.sort_by_key(|(_, affinity)| affinity.point);
        }
    }

    /// Computes the derived fields of a new interval, and makes it the owner of its affinities.
    fn finish_product(&mut self, function: &Function, id: IntervalId) {
        for affinity in get_slice(&self.affinities, &self.intervals[id].affinities) {
            if let CopyRelatedOperand::Virtual { end, .. } = affinity.copy_related {
                self.affinity_owners[AffinityEnd::from_raw(end.raw() ^ 1)] = id;
            }
        }
        let size = self.segments(id).iter().map(|segment| segment.size()).sum();
        let allowed = self.compute_allowed_regs(function, id);
        let has_call_result = self[id].has_call_result
            && self.uses(id).iter().any(|use_site| use_site.flags.contains(UseFlags::CALL_RESULT));
        let interval = &mut self.intervals[id];
        (interval.size, interval.allowed, interval.has_call_result) = (size, allowed, has_call_result);
    }

    /// The registers that the instructions of the product `id` accept, which may be more than its parent
    /// allows.
    fn compute_allowed_regs(&self, function: &Function, id: IntervalId) -> RegSet {
        let (target, interval) = (function.target(), &self[id]);
        let all = target.order(interval.class).all;
        if interval.allowed == all {
            return all;
        }
        // A rematerialization constrains the register to its def's class wherever it is inserted.
        let remat = self.get_unique_def(interval.vreg).filter(|&def| function.insts()[def].remat.is_some());
        let insts = self.uses(id).iter().map(|use_site| use_site.inst).chain(remat);
        let operands = insts
            .flat_map(|inst| function.operands(inst))
            .filter(|operand| operand.reg == interval.vreg.into());
        operands.fold(all, |allowed, operand| allowed & target.order(operand.class).within_widest)
    }
}

/// Moves `items` to the end of `arena` by a stable counting sort on their product, and stores each product's
/// index range in the field that `get_range` selects.
fn append_grouped<T: Copy>(
    items: &mut Vec<(ProductIndex, T)>,
    arena: &mut Vec<T>,
    ranges: &mut IndexVec<ProductIndex, Range<u32>>,
    products: &mut [LiveInterval],
    get_range: impl Fn(&mut LiveInterval) -> &mut Range<u32>,
) {
    reset_table(ranges, products.len(), 0..0);
    for &(product, _) in items.iter() {
        ranges[product].end += 1;
    }
    let mut total = arena.len() as u32;
    for range in ranges.iter_mut() {
        total += std::mem::replace(range, total..total).end;
    }
    arena.extend(items.iter().map(|&(_, item)| item));
    for (product, item) in items.drain(..) {
        arena[ranges[product].end as usize] = item;
        ranges[product].end += 1;
    }
    for (interval, range) in products.iter_mut().zip(ranges) {
        *get_range(interval) = range.clone();
    }
}
