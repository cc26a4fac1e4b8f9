//! The entry points: the allocator, and its registration under a name.

use std::sync::Arc;

use alloc_core::cost::score;
use alloc_core::{
    AllocError, Allocation, Allocator, AllocatorKind, Function, OptionInfo, Options, Pipeline,
    PostAllocationPass, Recorder,
};

use crate::config::Config;
use crate::driver::Driver;
use crate::learning::FunctionObserver;
use crate::policies::Policies;

/// The greedy allocator. An instance reuses its buffers between functions.
pub struct Greedy {
    pipeline: Pipeline,
    driver: Driver,
    observer: Option<Arc<dyn FunctionObserver>>,
}

impl Greedy {
    /// Returns the allocator with the built-in policies that `config` selects.
    pub fn new(config: Config) -> Self {
        Self::with_policies(config, Policies::new(&config))
    }

    /// Returns the allocator with `policies` in place of the built-in ones.
    pub fn with_policies(config: Config, policies: Policies) -> Self {
        let pipeline = Pipeline::new(policies.make_spill_options(&config));
        Self { pipeline, observer: policies.observer.clone(), driver: Driver::new(config, policies) }
    }

    /// Adds a pass that runs on each finished allocation.
    pub fn with_pass(mut self, pass: impl PostAllocationPass + 'static) -> Self {
        self.pipeline.add_pass(pass);
        self
    }
}

impl Allocator for Greedy {
    fn allocate(&mut self, function: &Function, recorder: &mut Recorder) -> Result<Allocation, AllocError> {
        if let Some(observer) = &self.observer {
            observer.begin_function(function);
        }
        let allocation =
            self.pipeline.run(function, recorder, |assignment| self.driver.allocate_function(assignment))?;
        if let Some(observer) = &self.observer {
            observer.end_function(function, score(function, &allocation).cost());
        }
        Ok(allocation)
    }
}

/// Returns the allocator `greedy`, for the command line.
///
/// ```
/// let kind = alloc_greedy::kind();
/// assert!(kind.build("preset=llvm,huge-size-for-split=100").is_ok());
/// assert!(kind.build("preset=gcc").is_err());
/// ```
pub fn kind() -> AllocatorKind {
    kind_with("greedy", "Assigns by priority, evicts by weight, splits by region", |_| {})
}

/// Returns greedy under another `name`, with all its options, and with the policies that `replace` sets.
pub fn kind_with(
    name: &'static str,
    about: &'static str,
    replace: impl Fn(&mut Policies) + Send + Sync + 'static,
) -> AllocatorKind {
    kind_with_options(name, about, Vec::new(), move |policies, _| replace(policies))
}

/// As [`kind_with`], for policies with options of their own. The allocator also accepts `extra_options`, and
/// `replace` receives all the options that the user gave.
///
/// ```
/// use std::sync::Arc;
///
/// use alloc_core::{Domain, define_options};
/// use alloc_greedy::{EvictionAdvisor, EvictionCost, Request, Victim};
///
/// define_options! {
///     struct MinRatio {
///         /// Evict only intervals whose weight is lower by this factor.
///         ratio "min-ratio": f32 = 2.0, Domain::Amount { max: 100.0 };
///     }
/// }
///
/// impl EvictionAdvisor for MinRatio {
///     fn add_victim(&self, request: &Request, cost: EvictionCost, victim: &Victim) -> Option<EvictionCost> {
///         let weight = cost.weight + victim.weight;
///         (victim.weight * self.ratio < request.weight).then_some(EvictionCost { weight, ..cost })
///     }
/// }
///
/// let extra_options = MinRatio::default().describe_options();
/// let kind = alloc_greedy::kind_with_options("ratio", "Evicts by ratio", extra_options, |policies, options| {
///     policies.eviction = Arc::new(MinRatio::default().with_options(options));
/// });
/// assert!(kind.build("preset=llvm,min-ratio=4").is_ok());
/// ```
///
/// # Panics
/// If one of `extra_options` has the name of another option.
pub fn kind_with_options(
    name: &'static str,
    about: &'static str,
    extra_options: Vec<OptionInfo>,
    replace: impl Fn(&mut Policies, &Options) + Send + Sync + 'static,
) -> AllocatorKind {
    let mut all_options = Config::options();
    for option in extra_options {
        let is_unique = all_options.iter().all(|other| other.name != option.name);
        assert!(is_unique, "allocator `{name}` declares the option `{}` twice", option.name);
        all_options.push(option);
    }
    AllocatorKind::new(name, about, all_options, move |options| {
        let mut policies = Policies::from_options(options)?;
        replace(&mut policies, options);
        Ok(Box::new(Greedy::with_policies(Config::from_options(options), policies)))
    })
}
