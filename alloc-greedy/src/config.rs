//! Greedy's options, and the two presets.

use alloc_core::policy::HugeRematRule;
use alloc_core::{Domain, OptionInfo, Options, define_choices, define_options};

/// The option that names a weights file.
pub const WEIGHTS_OPTION: &str = "weights";

define_choices! {
    /// A full set of defaults.
    pub enum Preset {
        /// The lowest cost under the cost model.
        Best = "best",
        /// The decisions of LLVM 22.
        Llvm = "llvm",
    }
    /// The family of spill weights, splitters and search limits.
    pub enum Pricing {
        /// The costs of the cost model, pooled splitting, and effort proportional to cost.
        Model = "model",
        /// LLVM's: every access counts the same, and each register is searched in turn.
        Uniform = "uniform",
    }
    /// The built-in eviction advisors.
    pub enum Eviction {
        /// [`SumOfVictims`](crate::SumOfVictims).
        Sum = "sum",
        /// [`HeaviestVictim`](crate::HeaviestVictim).
        Heaviest = "heaviest",
    }
    /// The built-in solvers for spill placement.
    pub enum Placement {
        /// [`MinCutPlacement`](crate::MinCutPlacement).
        MinCut = "min-cut",
        /// [`HopfieldPlacement`](crate::HopfieldPlacement).
        Hopfield = "hopfield",
    }
    /// Where a split value is stored.
    pub enum SplitSpillMode {
        /// Where it leaves its register.
        Default = "default",
        /// After its defs.
        Size = "size",
        /// Where the stores are least frequent.
        Speed = "speed",
    }
}

define_options! {
    /// Every option of greedy. The defaults are those of [`Preset::Best`].
    pub struct Config {
        /// Refuse region splitting to a trivially rematerializable value with more segments than this.
        huge_size_for_split "huge-size-for-split": u32 = HugeRematRule::DEFAULT_HUGE_SIZE, Domain::Count { max: u32::MAX };
        /// Abandon a region once growing it has visited this many block entries and exits.
        grow_region_budget "grow-region-complexity-budget": u32 = 10_000, Domain::Count { max: u32::MAX };
        /// Do not evict from a register with this many interfering intervals.
        eviction_cutoff "regalloc-eviction-max-interference-cutoff": u32 = 10, Domain::Count { max: u32::MAX };
        /// The maximum recursion depth of last-chance recoloring.
        recoloring_max_depth "lcr-max-depth": u32 = 5, Domain::Count { max: 64 };
        /// Last-chance recoloring skips a register with this many interfering intervals.
        recoloring_max_interference "lcr-max-interf": u32 = 8, Domain::Count { max: u32::MAX };
        /// Where a split value is stored: where it leaves its register (default), after its defs (size), or
        /// where the stores are least frequent (speed).
        split_spill_mode "split-spill-mode": SplitSpillMode = SplitSpillMode::Speed, SplitSpillMode::DOMAIN;
        /// Split around a hint if that costs less than this percentage of the copies that it saves.
        hint_split_threshold "split-threshold-for-reg-with-hint": u32 = 75, Domain::Count { max: 100 };
        /// With price-callee-saved off: the cost of first using a callee-saved register, where 16384 is one
        /// instruction on entry.
        csr_first_time_cost "regalloc-csr-first-time-cost": u32 = 0, Domain::Count { max: u32::MAX };
        /// Assign the intervals within a block in reverse instruction order.
        reverse_local_assignment "greedy-reverse-local-assignment": bool = false, Domain::Switch;

        /// Split intervals into regions that span several blocks.
        region_split "region-split": bool = true, Domain::Switch;
        /// Split an interval so that part of it can have its hint.
        hint_split "hint-split": bool = true, Domain::Switch;
        /// Split off the blocks that use a value more than once.
        block_split "block-split": bool = true, Domain::Switch;
        /// Split intervals within one block.
        local_split "local-split": bool = true, Domain::Switch;
        /// Split off the instructions that constrain a value's register class.
        instruction_split "instruction-split": bool = true, Domain::Switch;
        /// Rematerialize constants and addresses instead of reloading them.
        remat "remat": bool = true, Domain::Switch;
        /// Also rematerialize values whose operands are still in registers.
        remat_with_operands "remat-with-operands": bool = true, Domain::Switch;
        /// Fold reloads and stores into the memory forms of instructions.
        fold "fold": bool = true, Domain::Switch;
        /// Prefer the registers that coalesce copies.
        hints "hints": bool = true, Domain::Switch;
        /// The maximum number of copies that a hint is propagated through.
        hint_chain_length "hint-chain-length": u32 = 0, Domain::Count { max: 3 };
        /// After allocation, reassign intervals where that coalesces more copies.
        hint_repair "hint-repair": bool = true, Domain::Switch;
        /// The maximum number of interfering intervals that hint repair reassigns for one interval.
        hint_repair_victims "hint-repair-victims": u32 = 2, Domain::Count { max: 8 };

        /// Before assigning registers, decide all spills and the number of callee-saved registers together. It
        /// needs the defaults of pricing, eviction, placement, region-split, local-split and split-critical-edges.
        plan_spills "plan-spills": bool = true, Domain::Switch;
        /// With plan-spills: the most rounds of message passing that refine a plan once it is found.
        plan_effort "plan-effort": u32 = 3, Domain::Count { max: 1000 };
        /// The spill weights and splitters: those based on the cost model, or LLVM's, which count every access alike.
        pricing "pricing": Pricing = Pricing::Model, Pricing::DOMAIN;
        /// With pricing=model: how far regions are grown, in edge bundles per instruction for a value that
        /// accounts for all of the function's cost.
        region_effort "region-effort": f32 = 0.035, Domain::Amount { max: 1000.0 };
        /// With pricing=model: rather than spill a value in a loop, evict a live-through value from that loop.
        evict_live_through "evict-idle": bool = true, Domain::Switch;
        /// The cost of an eviction: the sum of the victims' weights, or broken hints and then the maximum weight.
        eviction "eviction": Eviction = Eviction::Sum, Eviction::DOMAIN;
        /// Place spills by an exact minimum cut, or by local search.
        placement "placement": Placement = Placement::MinCut, Placement::DOMAIN;
        /// Let regions end on critical edges, at the cost of a jump.
        split_critical_edges "split-critical-edges": bool = true, Domain::Switch;
        /// Eliminate a reload, or replace it by a copy, if a register still holds the value.
        eliminate_redundant_reloads "reuse-leftovers": bool = true, Domain::Switch;
        /// Use a callee-saved register only if that saves more than its save and restore cost.
        price_callee_saved "price-callee-saved": bool = true, Domain::Switch;
        /// With price-callee-saved: keep callee-saved registers and spill slots off the paths that need no frame.
        shrink_wrap "shrink-wrap": bool = true, Domain::Switch;
        /// The code size cost of an inserted instruction, independent of its frequency.
        size_cost "size-cost": f32 = 0.03, Domain::Amount { max: 100.0 };
    }
}

impl Config {
    /// The defaults of `preset`.
    pub fn preset(preset: Preset) -> Self {
        match preset {
            Preset::Best => Self::default(),
            Preset::Llvm => Self {
                hint_repair_victims: 0,
                plan_spills: false,
                pricing: Pricing::Uniform,
                evict_live_through: false,
                eviction: Eviction::Heaviest,
                placement: Placement::Hopfield,
                split_critical_edges: false,
                eliminate_redundant_reloads: false,
                price_callee_saved: false,
                shrink_wrap: false,
                size_cost: 0.001,
                ..Self::default()
            },
        }
    }

    /// Returns the preset that `options` selects, with its other settings applied.
    pub fn from_options(options: &Options) -> Self {
        Self::preset(options.get("preset").unwrap_or(Preset::Best)).with_options(options)
    }

    /// Describes `preset` and every other option, with the defaults of both presets.
    pub fn options() -> Vec<OptionInfo> {
        let mut options = Self::default().describe_options();
        for (option, llvm) in options.iter_mut().zip(Self::preset(Preset::Llvm).describe_options()) {
            if option.default != llvm.default {
                option.default += &format!(" (llvm: {})", llvm.default);
            }
        }
        let about =
            "The defaults of all other options: those with the lowest cost, or those that model LLVM 22.";
        let default = Preset::Best.to_string();
        options.insert(0, OptionInfo { name: "preset", about, default, domain: Preset::DOMAIN });
        let about = "A weights file, whose networks take the eviction and priority decisions.";
        options.push(OptionInfo {
            name: WEIGHTS_OPTION,
            about,
            default: String::new(),
            domain: Domain::File,
        });
        options
    }
}
