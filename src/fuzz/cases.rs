//! The mapping from a seed and a case number to a function, a target and allocator options.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use alloc_core::{Domain, Function, Target};
use anyhow::{Context, Error, Result};
use hashbrown::HashMap;
use ralab_llvm::targets;
use ralab_llvm::toolchain::Machine;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde::{Deserialize, Serialize};
use workloads::generate::{
    FAMILIES, GeneratorParameters, GeneratorTargetInfo, Random, generate_llvm_module, generate_register_file,
    restrict_registers,
};
use workloads::target_file;

use crate::Spec;
use crate::peers::llvm::LlvmPeer;

/// The number of consecutive cases that share options and an allocator instance.
pub const BATCH_SIZE: u64 = 32;
/// The number of consecutive cases that share a target.
const CASES_PER_TARGET: u64 = 8;
/// The `--target` value that selects random register files.
const RANDOM_TARGET: &str = "random";

/// The options of llc that change splitting, spilling and the allocation order, with the values to try.
const LLVM_OPTIONS: [(&str, &[&str]); 6] = [
    ("split-spill-mode", &["default", "size"]),
    ("regalloc-csr-first-time-cost", &["1", "16384", "1000000"]),
    ("enable-local-reassign", &["true", "false"]),
    ("greedy-reverse-local-assignment", &["true"]),
    ("greedy-regclass-priority-trumps-globalness", &["true"]),
    ("huge-size-for-split", &["1"]),
];

/// The inputs that determine all cases.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct CaseConfig {
    pub seed: u64,
    pub max_size: usize,
    /// Built-in targets, files and `random`; if empty, all the built-in ones and `random`.
    pub targets: Vec<String>,
}

/// Each choice has its own random stream, so any case can be generated without its predecessors.
#[derive(Clone, Copy)]
enum Choice {
    Function,
    Target,
    Options,
}

impl CaseConfig {
    fn create_rng(&self, choice: Choice, number: u64) -> Random {
        let mut random = Random::seed_from_u64(self.seed);
        random.set_stream(number << 2 | choice as u64);
        random
    }

    /// Returns `spec` with random values for some of the options that it leaves unset.
    pub fn randomize_options(&self, spec: &Spec, batch: u64) -> Spec {
        let mut random = self.create_rng(Choice::Options, batch);
        let probability = choose_from(&mut random, &[0.0, 0.1, 0.3, 0.7]);
        let mut settings: Vec<String> = super::iter_settings(spec).map(String::from).collect();
        for option in spec.kind().options.iter().filter(|option| option.domain != Domain::File) {
            let is_given = super::iter_settings(spec)
                .any(|setting| setting.split('=').next().map(str::trim) == Some(option.name));
            if !is_given && random.random_bool(probability) {
                settings.push(format!("{}={}", option.name, choose_option_value(&mut random, option.domain)));
            }
        }
        // An allocator may reject a combination.
        Spec::new(spec.kind().clone(), &settings.join(",")).unwrap_or_else(|_| spec.clone())
    }

    /// Returns `peer` with random values for some of the [`LLVM_OPTIONS`] that it leaves unset.
    pub fn randomize_llvm_options(&self, peer: &LlvmPeer, batch: u64) -> LlvmPeer {
        let mut random = self.create_rng(Choice::Options, batch);
        let mut options = peer.options().to_vec();
        for (name, values) in LLVM_OPTIONS {
            let is_given = peer.options().iter().any(|option| option.split('=').next() == Some(name));
            if !is_given && random.random_bool(0.25) {
                options.push(format!("{name}={}", choose_from(&mut random, values)));
            }
        }
        peer.with_options(options)
    }

    /// The machines among the targets. Fails if another target is named.
    pub fn list_machines(&self) -> Result<Vec<Machine>> {
        let all = Vec::from_iter(Machine::ALL.into_iter().filter(|&machine| machine != Machine::Wasm32));
        let find_machine = |name: &String| {
            Machine::from_name(name).filter(|machine| all.contains(machine)).with_context(|| {
                let names = Vec::from_iter(all.iter().map(|machine| machine.name()));
                format!("LLVM's allocators run on {}, not on `{name}`", names.join(", "))
            })
        };
        if self.targets.is_empty() { Ok(all) } else { self.targets.iter().map(find_machine).collect() }
    }

    /// Returns the cases `case_numbers` of one batch as a module of LLVM IR, with its machine.
    pub fn generate_ir(&self, case_numbers: Range<u64>) -> Result<(Machine, String)> {
        let mut random = self.create_rng(Choice::Target, case_numbers.start / BATCH_SIZE);
        let machine = choose_from(&mut random, &self.list_machines()?);
        let functions =
            case_numbers.map(|number| (format!("case_{number}"), self.create_rng(Choice::Function, number)));
        Ok((machine, generate_llvm_module(machine, self.max_size, functions)))
    }
}

fn choose_from<T: Copy>(random: &mut Random, choices: &[T]) -> T {
    *choices.choose(random).expect("`choices` is not empty")
}

/// Chooses a value in `domain`, favoring small ones because small functions reach only small limits.
fn choose_option_value(random: &mut Random, domain: Domain) -> String {
    match domain {
        Domain::Switch => random.random_bool(0.5).to_string(),
        Domain::Count { max } => {
            let upper_bound = choose_from(random, &[1, 3, 3, 10, 100, max]).min(max);
            random.random_range(0..=upper_bound).to_string()
        }
        Domain::Amount { max } => {
            let upper_bound = choose_from(random, &[0.0, 1.0, 4.0, max]).min(max);
            (upper_bound * f32::from(random.random_range(0..=8u8)) / 8.0).to_string()
        }
        Domain::Choice(choices) => choose_from(random, choices).into(),
        Domain::File => unreachable!("file options are not randomized"),
    }
}

/// Generates the cases of a [`CaseConfig`].
pub struct CaseGenerator {
    pub config: CaseConfig,
    /// `None` denotes random register files.
    targets: Vec<Option<Arc<GeneratorTargetInfo>>>,
    /// A cache of restricted targets, keyed by target index, register count and seed.
    restricted_targets: HashMap<(usize, usize, u64), Arc<GeneratorTargetInfo>>,
}

fn analyze_target(target: impl Into<Arc<Target>>) -> Result<Arc<GeneratorTargetInfo>> {
    GeneratorTargetInfo::new(target.into()).map(Arc::new).map_err(Error::msg)
}

impl CaseGenerator {
    pub fn new(config: CaseConfig) -> Result<Self> {
        let mut names: Vec<&str> = config.targets.iter().map(String::as_str).collect();
        if names.is_empty() {
            names =
                targets::NAMES.iter().flat_map(|name| [name, RANDOM_TARGET]).chain([RANDOM_TARGET]).collect();
        }
        let load = |name| {
            (name != RANDOM_TARGET)
                .then(|| analyze_target(target_file::load(name, Path::new(""))?))
                .transpose()
        };
        let targets = names.into_iter().map(load).collect::<Result<_>>()?;
        Ok(Self { config, targets, restricted_targets: HashMap::new() })
    }

    pub fn generate_functions(&mut self, case_numbers: Range<u64>) -> Result<Vec<Function>> {
        let case_numbers: Vec<u64> = case_numbers.collect();
        let mut functions = Vec::new();
        for group in case_numbers.chunk_by(|a, b| a / CASES_PER_TARGET == b / CASES_PER_TARGET) {
            let target_info = self.choose_target(group[0] / CASES_PER_TARGET)?;
            functions.extend(group.iter().map(|&number| self.generate_function(&target_info, number)));
        }
        Ok(functions)
    }

    /// Chooses the target of a group of cases. Most registers are usually reserved, because a small function
    /// causes no pressure on a full register file.
    fn choose_target(&mut self, group: u64) -> Result<Arc<GeneratorTargetInfo>> {
        let mut random = self.config.create_rng(Choice::Target, group);
        let target_index = random.random_range(0..self.targets.len());
        let Some(full_target) = &self.targets[target_index] else {
            return analyze_target(Target::new(generate_register_file(random.random())));
        };
        let (register_count, seed) =
            (choose_from(&mut random, &[3, 4, 6, usize::MAX]), random.random_range(0..3));
        if register_count >= full_target.register_count() {
            return Ok(full_target.clone());
        }
        let key = (target_index, register_count, seed);
        if !self.restricted_targets.contains_key(&key) {
            self.restricted_targets.insert(
                key,
                analyze_target(Target::new(restrict_registers(full_target, register_count, seed)))?,
            );
        }
        Ok(self.restricted_targets[&key].clone())
    }

    fn generate_function(&self, target_info: &GeneratorTargetInfo, number: u64) -> Function {
        let mut random = self.config.create_rng(Choice::Function, number);
        let family = if random.random_bool(0.1) { choose_from(&mut random, FAMILIES) } else { FAMILIES[0] };
        let parameters =
            GeneratorParameters::random(&mut random, self.config.max_size, target_info.register_count());
        let mut function = family.generate(target_info, &parameters, random.random());
        function.name = format!("case-{number}");
        function
    }
}
