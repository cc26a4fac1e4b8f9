//! Allocation statistics: decision counters, phase timers and, on request, a decision trace.

use std::ops::Range;
use std::time::{Duration, Instant};

use crate::ir::{Point, VReg};
use crate::target::PReg;

/// Defines an enum whose variants each name a result column.
macro_rules! define_named_enum {
    ($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident = $text:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum $name { $($(#[$variant_doc])* $variant,)* }

        impl $name {
            /// Every variant, in column order.
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            /// The name in results and reports.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $text,)* }
            }
        }
    };
}

define_named_enum! {
    /// A kind of decision about an interval.
    Decision {
        /// Received a register.
        Assigned = "assigned",
        /// Lost its register to [`Event::other`].
        Evicted = "evicted",
        /// Split around a region of blocks.
        RegionSplit = "region_split",
        /// Was denied a region split by the split policy.
        RegionSplitRefused = "region_split_refused",
        /// Split around the region in which its hinted register is free.
        HintSplit = "hint_split",
        /// Split around its uses in each block.
        BlockSplit = "block_split",
        /// Split within a single block.
        LocalSplit = "local_split",
        /// Split around individual instructions.
        InstructionSplit = "instruction_split",
        /// Split in two at one program point.
        PointSplit = "point_split",
        /// Reassigned to free its register for another interval.
        Recolored = "recoloured",
        /// Reassigned to coalesce copies.
        HintRepaired = "hint_repaired",
        /// Was the first to use a callee-saved register.
        CalleeSavedFirstUse = "callee_saved_opened",
        /// Spilled to a stack slot, or left to be rematerialized.
        Spilled = "spilled",
        /// Had an operand folded into a memory operand.
        Folded = "folded",
        /// Recomputed instead of reloaded.
        Rematerialized = "rematerialised",
        /// Had a def deleted because no use reads its result.
        DeadDefRemoved = "dead_def_removed",
    }
}

define_named_enum! {
    /// A timed stage in the allocation of one function.
    Phase {
        /// Loops, frequencies, liveness and fixed interference.
        Analyze = "analyse",
        /// Assigning, evicting and spilling.
        Assign = "assign",
        /// Live range splitting.
        Split = "split",
        /// Improving a complete assignment.
        Refine = "refine",
        /// Rewriting the assigned intervals into an allocation, and deriving debug locations.
        Rewrite = "resolve",
        /// Conversion to and from a peer allocator's IR. It is excluded from the allocation time.
        Convert = "convert",
    }
}

/// One traced decision, with its reason.
#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    /// The kind of decision.
    pub decision: Decision,
    /// The virtual register that it concerns.
    pub vreg: VReg,
    /// From the first to the last program point of the interval concerned.
    pub span: Range<Point>,
    /// The interval's register at the time, if it had one.
    pub reg: Option<PReg>,
    /// The virtual register in whose favor the decision was taken, such as the evictor.
    pub other: Option<VReg>,
    /// The explanation that `ralab explain` shows.
    pub reason: String,
}

/// A live segment in the final assignment.
#[derive(Clone, Debug, PartialEq)]
pub struct TracedSegment {
    /// The virtual register that is live.
    pub vreg: VReg,
    /// The program points of the segment.
    pub span: Range<Point>,
    /// The register that holds `vreg` throughout `span`.
    pub reg: PReg,
}

/// The decision log of one allocation, and its outcome.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Trace {
    /// The decisions, in the order in which they were taken.
    pub events: Vec<Event>,
    /// Every segment that has a register in the final assignment.
    pub assigned_segments: Vec<TracedSegment>,
}

impl Trace {
    #[cold]
    #[inline(never)]
    fn add_event(&mut self, decision: Decision, describe: impl FnOnce(Decision) -> Event) {
        self.events.push(describe(decision));
    }
}

/// Collects the statistics of one function's allocation. The default counts and times, but keeps no trace.
///
/// Besides the built-in [`Decision`]s and [`Phase`]s, an allocator can name counters and phases of its
/// own. They become the result columns `n_NAME` and `NAME_ns`.
///
/// ```
/// use alloc_core::{Phase, Recorder};
///
/// let mut recorder = Recorder::default();
/// recorder.enter_custom_phase("coalesce");
/// recorder.add_custom_count("coalesced", 2);
/// recorder.add_custom_count("coalesced", 1);
/// recorder.enter_phase(Phase::Assign);
///
/// assert_eq!(recorder.custom_counts(), [("coalesced", 3)]);
/// assert_eq!(recorder.custom_times()[0].0, "coalesce");
/// ```
#[derive(Clone, Debug, Default)]
pub struct Recorder {
    counts: [u32; Decision::ALL.len()],
    times: [Duration; Phase::ALL.len()],
    custom_counts: Vec<(&'static str, u64)>,
    custom_times: Vec<(&'static str, Duration)>,
    /// The running phase and its start time.
    active_phase: Option<(PhaseKey, Instant)>,
    /// The decision log, if this recorder was made by [`Recorder::tracing`].
    pub trace: Option<Trace>,
}

#[derive(Clone, Copy, Debug)]
enum PhaseKey {
    BuiltIn(Phase),
    /// An index into `custom_times`.
    Custom(usize),
}

impl Recorder {
    /// A recorder that also keeps a [`Trace`].
    pub fn tracing() -> Self {
        Self { trace: Some(Trace::default()), ..Self::default() }
    }

    /// Counts `decision`. `describe` runs only when tracing.
    #[inline]
    pub fn record(&mut self, decision: Decision, describe: impl FnOnce(Decision) -> Event) {
        self.counts[decision as usize] += 1;
        if let Some(trace) = &mut self.trace {
            trace.add_event(decision, describe);
        }
    }

    /// Adds `amount` to the counter `name`. An `amount` of 0 creates the counter, so that it is reported.
    ///
    /// # Panics
    /// If `name` is not a `snake_case` identifier, or is the name of a [`Decision`].
    pub fn add_custom_count(&mut self, name: &'static str, amount: u64) {
        let reserved_names = Decision::ALL.iter().map(|decision| decision.name());
        let index = find_or_insert_entry(&mut self.custom_counts, name, reserved_names);
        self.custom_counts[index].1 += amount;
    }

    /// Ends the running phase, built-in or custom, and starts `phase` unless it is `None`.
    pub fn enter_phase(&mut self, phase: impl Into<Option<Phase>>) {
        self.switch_phase(phase.into().map(PhaseKey::BuiltIn));
    }

    /// Ends the running phase and starts the phase `name`. Phases do not nest, and the times of a phase
    /// that is entered repeatedly add up.
    ///
    /// # Panics
    /// If `name` is not a `snake_case` identifier, or is `alloc` or the name of a [`Phase`].
    pub fn enter_custom_phase(&mut self, name: &'static str) {
        // The column `alloc_ns` holds the total time.
        let reserved_names = Phase::ALL.iter().map(|phase| phase.name()).chain(["alloc"]);
        let index = find_or_insert_entry(&mut self.custom_times, name, reserved_names);
        self.switch_phase(Some(PhaseKey::Custom(index)));
    }

    fn switch_phase(&mut self, next_phase: Option<PhaseKey>) {
        let now = Instant::now();
        match self.active_phase {
            Some((PhaseKey::BuiltIn(phase), start)) => self.times[phase as usize] += now - start,
            Some((PhaseKey::Custom(index), start)) => self.custom_times[index].1 += now - start,
            None => {}
        }
        self.active_phase = next_phase.map(|phase| (phase, now));
    }

    /// How often `decision` was recorded.
    pub fn count(&self, decision: Decision) -> u32 {
        self.counts[decision as usize]
    }

    /// The time spent in `phase`, up to when it last ended.
    pub fn time(&self, phase: Phase) -> Duration {
        self.times[phase as usize]
    }

    /// The name and value of each custom counter, in order of first use.
    pub fn custom_counts(&self) -> &[(&'static str, u64)] {
        &self.custom_counts
    }

    /// The name and total time of each custom phase, in order of first use.
    pub fn custom_times(&self) -> &[(&'static str, Duration)] {
        &self.custom_times
    }
}

/// Returns the index of `name` in `entries`. A new name is validated, because it becomes a column name.
fn find_or_insert_entry<T: Default>(
    entries: &mut Vec<(&'static str, T)>,
    name: &'static str,
    mut reserved_names: impl Iterator<Item = &'static str>,
) -> usize {
    entries.iter().position(|entry| entry.0 == name).unwrap_or_else(|| {
        let is_snake_case = name.starts_with(|first: char| first.is_ascii_lowercase())
            && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'));
        assert!(is_snake_case, "counter or phase name `{name}` does not match [a-z][a-z0-9_]*");
        assert!(
            reserved_names.all(|reserved| reserved != name),
            "counter or phase name `{name}` is reserved for a built-in column"
        );
        entries.push((name, T::default()));
        entries.len() - 1
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn custom_counters_accumulate_in_order_of_first_use() {
        let mut recorder = Recorder::default();
        for (name, amount) in [("simplified", 2), ("frozen", 0), ("simplified", 5)] {
            recorder.add_custom_count(name, amount);
        }
        assert_eq!(recorder.custom_counts(), [("simplified", 7), ("frozen", 0)]);
    }

    #[test]
    fn reentered_custom_phase_has_one_entry() {
        let mut recorder = Recorder::default();
        ["build", "select", "build"].into_iter().for_each(|name| recorder.enter_custom_phase(name));
        recorder.enter_phase(None);
        let names: Vec<_> = recorder.custom_times().iter().map(|&(name, _)| name).collect();
        assert_eq!(names, ["build", "select"]);
        assert!(Phase::ALL.iter().all(|&phase| recorder.time(phase).is_zero()));
    }

    #[test]
    #[should_panic(expected = "`spilled` is reserved")]
    fn counter_name_of_a_decision_is_rejected() {
        Recorder::default().add_custom_count("spilled", 1);
    }

    #[test]
    #[should_panic(expected = "`alloc` is reserved")]
    fn phase_name_of_the_total_time_is_rejected() {
        Recorder::default().enter_custom_phase("alloc");
    }

    #[test]
    #[should_panic(expected = "`a,b` does not match")]
    fn name_that_is_not_an_identifier_is_rejected() {
        Recorder::default().add_custom_count("a,b", 1);
    }
}
