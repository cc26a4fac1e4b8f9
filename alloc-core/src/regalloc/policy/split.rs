//! The policy that limits splitting across basic blocks.

use std::fmt::Debug;
use std::sync::Arc;

use crate::analysis::intervals::IntervalId;
use crate::regalloc::{Assignment, Decision};
use crate::target::Target;

/// Decides which intervals may be split into regions that span several basic blocks.
///
/// A user's policy takes precedence over [the target's](crate::Target::with_split_policy), and that over
/// [`HugeRematRule`]: see [`select_split_policy`].
pub trait SplitPolicy: Debug + Send + Sync {
    /// Whether the interval `id` may be split by region. If not, it is split per block, or spilled.
    fn allows_region_split(&self, assignment: &Assignment, id: IntervalId) -> bool;
}

impl Target {
    /// Replaces the allocators' default split policy on this target.
    pub fn with_split_policy(mut self, policy: Arc<dyn SplitPolicy>) -> Self {
        self.split_policy = Some(Arc::new(policy));
        self.size_variant.take();
        self
    }

    /// The policy that [`Self::with_split_policy`] set.
    pub fn split_policy(&self) -> Option<&Arc<dyn SplitPolicy>> {
        self.split_policy.as_ref()?.downcast_ref()
    }
}

/// Returns the policy in effect: `user_policy` if there is one, else the policy of `target`, else `default`.
#[inline]
pub fn select_split_policy<'a>(
    user_policy: Option<&'a Arc<dyn SplitPolicy>>,
    target: &'a Target,
    default: &'a HugeRematRule,
) -> &'a dyn SplitPolicy {
    user_policy.or_else(|| target.split_policy()).map_or(default, |policy| &**policy)
}

impl Assignment<'_> {
    /// Records that the split policy refused to split the interval `id` by region.
    pub fn record_split_refusal(&mut self, id: IntervalId) {
        let segment_count = self.intervals.segments(id).len();
        let reason = || format!("the split policy refuses an interval of {segment_count} segments");
        self.record(Decision::RegionSplitRefused, id, reason);
    }
}

/// LLVM's default rule: refuses huge intervals of trivially rematerializable values, for which region
/// splitting takes much compile time and saves little.
#[derive(Clone, Copy, Debug)]
pub struct HugeRematRule {
    /// An interval with more segments than this is huge.
    pub huge_size: u32,
}

impl HugeRematRule {
    /// The default of the option `huge-size-for-split`.
    pub const DEFAULT_HUGE_SIZE: u32 = 5000;
}

impl SplitPolicy for HugeRematRule {
    #[inline]
    fn allows_region_split(&self, assignment: &Assignment, id: IntervalId) -> bool {
        assignment.intervals.segments(id).len() <= self.huge_size as usize
            || assignment.find_trivial_remat_def(assignment.intervals[id].vreg).is_none()
    }
}
