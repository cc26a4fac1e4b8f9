//! Random register files: few registers, with each kind of aliasing that real machines have.

use alloc_core::target::{CallMaskSpec, RegisterSpec, SubRegIndexSpec};
use alloc_core::{BankId, ClassId, LaneMask, PReg, SubRegIdx, TargetSpec};
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};

use super::{GeneratorTargetInfo, Random};
use crate::target_file::{create_default_class, create_whole_index, derive_pressure_sets, derive_units};

/// Generates a random target, determined by `seed`.
pub fn generate_register_file(seed: u64) -> TargetSpec {
    let mut random = Random::seed_from_u64(seed);
    let spec = TargetSpec {
        name: format!("random-{seed}"),
        sub_reg_indices: [create_whole_index()].into_iter().collect(),
        tracks_lanes: random.random_bool(0.6),
        ..TargetSpec::default()
    };
    let mut builder = RegisterFileBuilder { spec, random, bank: BankId::new(0), elements: Vec::new() };
    let first = builder.add_bank("r");
    if builder.random.random_bool(0.3) {
        builder.add_bank("f");
    }
    if builder.random.random_bool(0.15) {
        builder.add_cross_copy_class(first);
    }
    if builder.random.random_bool(0.7) {
        let flags = builder.add_register("flags".into(), Vec::new());
        let class = builder.add_class("ccr", vec![flags], 4);
        builder.spec.classes[class].order.clear();
    }
    builder.finish()
}

/// Returns the target of `target_info` with all but `register_count` registers reserved in each of its
/// integer and vector classes. A target with locals is returned unchanged.
pub fn restrict_registers(target_info: &GeneratorTargetInfo, register_count: usize, seed: u64) -> TargetSpec {
    if let Some(target) = &target_info.locals_target {
        return target.spec().clone();
    }
    let (mut spec, mut random) = (target_info.target.spec().clone(), Random::seed_from_u64(seed));
    for class in [target_info.integer_class].into_iter().chain(target_info.vector_class) {
        // The remaining registers are consecutive, so that some tuples stay allocatable.
        let mut regs = target_info.regs(class).to_vec();
        let start = random.random_range(0..regs.len());
        regs.rotate_left(start);
        for &reg in regs.iter().skip(register_count) {
            let parts = spec.registers[reg].sub_registers.iter().map(|&(_, part)| part);
            spec.reserved.extend([reg].into_iter().chain(parts).map(|reg| (reg, "narrowed".into())));
        }
    }
    spec
}

struct RegisterFileBuilder {
    spec: TargetSpec,
    random: Random,
    bank: BankId,
    /// The disjoint registers in terms of which the calling convention is defined.
    elements: Vec<PReg>,
}

impl RegisterFileBuilder {
    fn add_register(&mut self, name: String, sub_registers: Vec<(SubRegIdx, PReg)>) -> PReg {
        let cost_per_use = u8::from(self.random.random_bool(0.1));
        let register =
            RegisterSpec { name, sub_registers, bank: self.bank, cost_per_use, ..RegisterSpec::default() };
        let reg = self.spec.registers.push(register);
        derive_units(&mut self.spec, reg);
        reg
    }

    fn intern_sub_reg_index(&mut self, name: &str, lanes: u64, bits: (u16, u16)) -> SubRegIdx {
        let index = SubRegIndexSpec { name: name.into(), lanes: LaneMask(lanes), bits: Some(bits) };
        let indices = &mut self.spec.sub_reg_indices;
        indices.position(|existing| existing.name == name).unwrap_or_else(|| indices.push(index))
    }

    fn add_class(&mut self, name: &str, members: Vec<PReg>, spill_size: u32) -> ClassId {
        let mut class = create_default_class(&self.spec, name.into(), members, spill_size);
        if self.random.random_bool(0.2) {
            class.order.shuffle(&mut self.random);
        }
        class.priority = if self.random.random_bool(0.15) { self.random.random_range(1..4) } else { 0 };
        class.global_priority = self.random.random_bool(0.1);
        self.spec.classes.push(class)
    }

    /// Adds a class and up to two random sub-classes, and returns the class.
    fn add_classes(&mut self, name: &str, members: &[PReg], spill_size: u32) -> ClassId {
        let widest = self.add_class(name, members.to_vec(), spill_size);
        for subset in 0..self.random.random_range(0..members.len().min(3)) {
            let count = self.random.random_range(1..members.len());
            let subset_members = members.sample(&mut self.random, count).copied().collect();
            let class = self.add_class(&format!("{name}_{subset}"), subset_members, spill_size);
            self.spec.classes[class].widest = self.random.random_bool(0.85).then_some(widest);
        }
        widest
    }

    /// Adds a register bank, and returns the class of its four-byte registers.
    fn add_bank(&mut self, prefix: &str) -> ClassId {
        let count = *[2, 2, 3, 3, 4, 4, 5, 6, 8].choose(&mut self.random).unwrap_or(&2);
        let leaves: Vec<PReg> =
            (0..count).map(|n| self.add_register(format!("{prefix}{n}"), Vec::new())).collect();
        let class = self.add_classes(prefix, &leaves, 4);
        match self.random.random_range(0..5) {
            0 => self.elements.extend(&leaves),
            1 => self.add_extensions(prefix, &leaves),
            2 => self.add_high_halves(prefix, &leaves),
            _ => self.add_tuples(prefix, &leaves),
        }
        self.bank += 1;
        class
    }

    /// Adds super-registers whose upper halves are not sub-registers.
    fn add_extensions(&mut self, prefix: &str, leaves: &[PReg]) {
        let low = self.intern_sub_reg_index("low", 0x40, (0, 32));
        let wide = leaves
            .iter()
            .enumerate()
            .map(|(n, &leaf)| self.add_register(format!("{prefix}x{n}"), vec![(low, leaf)]));
        let wide: Vec<PReg> = wide.collect();
        self.add_classes(&format!("{prefix}x"), &wide, 8);
        self.elements.extend(wide);
    }

    /// Adds super-registers, some of whose upper halves are allocatable.
    fn add_high_halves(&mut self, prefix: &str, leaves: &[PReg]) {
        let (lo, hi) =
            (self.intern_sub_reg_index("lo", 0x10, (0, 32)), self.intern_sub_reg_index("hi", 0x20, (32, 32)));
        let (mut halves, mut wide) = (leaves.to_vec(), Vec::new());
        let allocatable_count = self.random.random_range(1..=leaves.len());
        for (n, &leaf) in leaves.iter().enumerate() {
            let high = self.add_register(format!("{prefix}h{n}"), Vec::new());
            halves.extend((n < allocatable_count).then_some(high));
            wide.push(self.add_register(format!("{prefix}x{n}"), vec![(lo, leaf), (hi, high)]));
        }
        self.add_classes(&format!("{prefix}h"), &halves, 4);
        let widest = self.add_classes(&format!("{prefix}x"), &wide, 8);
        let both = self.add_class(&format!("{prefix}x_both"), wide[..allocatable_count].to_vec(), 8);
        self.spec.classes[both].widest = Some(widest);
        self.elements.extend(wide);
    }

    /// Adds tuples of consecutive registers, either aligned or starting at any index and wrapping around.
    fn add_tuples(&mut self, prefix: &str, leaves: &[PReg]) {
        let (count, is_aligned) = (leaves.len(), self.random.random_bool(0.5));
        let mut pairs = vec![None; count];
        for width in (2..=4).filter(|&width| width <= count) {
            if width > 2 && self.random.random_bool(0.5) {
                continue;
            }
            let step = if is_aligned || width == count { width.next_power_of_two() } else { 1 };
            let mut tuples = Vec::new();
            for start in (0..count).step_by(step).filter(|start| step == 1 || start + width <= count) {
                let mut parts = Vec::new();
                for lane in 0..width {
                    let (index, offset) = ((start + lane) % count, 32 * lane as u16);
                    parts.push((
                        self.intern_sub_reg_index(&format!("s{lane}"), 1 << lane, (offset, 32)),
                        leaves[index],
                    ));
                    if let Some(pair) = pairs[index].filter(|_| width > 2 && lane + 1 < width) {
                        parts.push((
                            self.intern_sub_reg_index(
                                &format!("s{lane}_s{}", lane + 1),
                                3 << lane,
                                (offset, 64),
                            ),
                            pair,
                        ));
                    }
                }
                tuples.push(self.add_register(format!("{prefix}{start}x{width}"), parts));
                pairs[start] = if width == 2 { tuples.last().copied() } else { pairs[start] };
            }
            let first = self.add_classes(&format!("{prefix}x{width}"), &tuples, 4 * width as u32);
            self.spec.classes[first..].iter_mut().for_each(|class| class.copy_cost = width as u8);
        }
        self.elements.extend(leaves);
    }

    fn add_cross_copy_class(&mut self, via: ClassId) {
        let regs: Vec<PReg> = (0..self.random.random_range(1..4))
            .map(|n| self.add_register(format!("a{n}"), Vec::new()))
            .collect();
        let class = self.add_class("a", regs.clone(), 4);
        self.spec.classes[class].cross_copy = Some(via);
        self.elements.extend(regs);
        self.bank += 1;
    }

    /// Adds a call mask that preserves each element with the given `probability`, sometimes only its low
    /// sub-register. Returns the selected registers.
    fn add_call_mask(&mut self, name: &str, probability: f64) -> Vec<PReg> {
        let registers = &self.spec.registers;
        let parts = |reg: PReg| registers[reg].sub_registers.iter().map(|&(_, part)| part);
        let mut selected = Vec::new();
        for &element in &self.elements {
            if self.random.random_bool(probability) {
                selected
                    .push(parts(element).next().filter(|_| self.random.random_bool(0.25)).unwrap_or(element));
            }
        }
        let is_preserved_tuple = |reg| {
            let mut leaves = parts(reg).filter(|&part| parts(part).len() == 0).peekable();
            !self.elements.contains(&reg)
                && leaves.peek().is_some()
                && leaves.all(|leaf| selected.contains(&leaf))
        };
        let is_preserved = |&reg: &PReg| {
            selected.iter().any(|&whole| whole == reg || parts(whole).any(|part| part == reg))
                || is_preserved_tuple(reg)
        };
        let preserved = registers.indices().filter(is_preserved).collect();
        self.spec.call_masks.push(CallMaskSpec { name: name.into(), preserved });
        selected
    }

    fn finish(mut self) -> TargetSpec {
        let probability = *[0.0, 0.3, 0.5].choose(&mut self.random).unwrap_or(&0.0);
        self.spec.callee_saved = self.add_call_mask("call", probability);
        self.add_call_mask("other", 0.6);
        if let Some(&reg) = self.elements.choose(&mut self.random).filter(|_| self.random.random_bool(0.25)) {
            let parts = self.spec.registers[reg].sub_registers.iter().map(|&(_, part)| part);
            self.spec.reserved =
                [reg].into_iter().chain(parts).map(|reg| (reg, "stack pointer".into())).collect();
        }
        if self.random.random_bool(0.15) {
            let costs = &mut self.spec.costs;
            for cost in [
                &mut costs.reload,
                &mut costs.spill,
                &mut costs.copy,
                &mut costs.restore,
                &mut costs.cheap_remat,
            ] {
                *cost = *[0.0, 0.25, 1.0, 8.0].choose(&mut self.random).unwrap_or(cost);
            }
        }
        derive_pressure_sets(&mut self.spec);
        self.spec
    }
}
