//! The generator's state, and the random selection of operands and destinations.

use alloc_core::{ClassId, Function, Operand, VReg};
use rand::RngExt;
use rand::seq::IndexedRandom;
use smallvec::SmallVec;

use super::emitter::{DEF, Emitter, Label, USE};
use super::{GeneratorParameters, GeneratorTargetInfo, Random};

/// The maximum number of temporaries in scope.
const MAX_TEMPORARIES: usize = 4;

/// The values that the next instruction may read. Apart from edge cases, each is defined on every path to it.
#[derive(Clone, Default)]
pub(super) struct Scope {
    /// The number of these is the `pressure` parameter.
    pub long_lived: Vec<VReg>,
    /// Temporaries, oldest first.
    pub temporaries: SmallVec<VReg, MAX_TEMPORARIES>,
}

pub(super) struct Generator<'a> {
    pub target_info: &'a GeneratorTargetInfo,
    pub parameters: GeneratorParameters,
    pub random: Random,
    pub emitter: Emitter,
    pub scope: Scope,
    /// The classes of new values. A class is repeated in proportion to its probability.
    pub classes: Vec<ClassId>,
    /// The targets of `break` and `continue` in the enclosing loops.
    pub exits: Vec<Label>,
    pub loop_depth: usize,
    /// The number of enclosing constructs.
    pub nesting_depth: usize,
    /// The values that were defined as constants. They are redefined only as an edge case.
    pub constants: hashbrown::HashSet<VReg>,
}

impl<'a> Generator<'a> {
    pub fn new(
        name: String,
        target_info: &'a GeneratorTargetInfo,
        parameters: GeneratorParameters,
        random: Random,
    ) -> Self {
        let mut generator = Self {
            target_info,
            parameters,
            random,
            emitter: Emitter::new(name, target_info.target.clone()),
            scope: Scope::default(),
            classes: Vec::new(),
            exits: Vec::new(),
            loop_depth: 0,
            nesting_depth: 0,
            constants: hashbrown::HashSet::new(),
        };
        generator.choose_classes();
        generator
    }

    /// Chooses mostly the integer class, as in real code. With edge cases enabled, any class can be chosen.
    fn choose_classes(&mut self) {
        let target_info = self.target_info;
        let has_edge_cases = self.parameters.edge_case_rate > 0.0;
        self.classes =
            vec![target_info.integer_class; if has_edge_cases { self.draw_in_range(1, 6) } else { 12 }];
        self.classes.extend(
            target_info.vector_class.iter().flat_map(|&vector| [vector; 2]).take(if has_edge_cases {
                1
            } else {
                2
            }),
        );
        for _ in 0..4 {
            if has_edge_cases && self.draw_bool(0.5) {
                let class = self.choose_from(&target_info.usable_classes);
                self.classes.extend(class.into_iter().flat_map(|class| [class; 2]));
            }
            if self.draw_constraint() {
                let class = self.choose_class();
                let relations = target_info.get_relations(class);
                let related_class = match self.draw_bool(0.5) {
                    true => self.choose_from(&relations.siblings),
                    false => self.choose_from(&relations.sub_registers).map(|(_, part)| part),
                };
                self.classes.extend(
                    related_class.filter(|&class| has_edge_cases || target_info.regs(class).len() > 3),
                );
            }
        }
    }

    /// Emits the entry block, which copies the arguments and defines the remaining long-lived values.
    pub fn emit_prologue(&mut self) {
        self.emitter.function.returns_twice = self.draw_edge_case() && self.draw_bool(0.3);
        self.emitter.function.shrink_wraps = !self.draw_edge_case();
        let count = self.draw_in_range(0, self.target_info.argument_registers.len().min(self.pressure()));
        self.emitter.live_registers = self.target_info.argument_registers[..count].to_vec();
        let entry = self.emitter.create_label();
        self.emitter.start_block(entry);
        while let Some(argument) = self.emitter.live_registers.pop() {
            let vreg = self.emitter.add_vreg(self.target_info.integer_class);
            self.emitter.emit_copy(self.emitter.create_operand(vreg, DEF), Operand::phys(argument, USE));
            self.scope.long_lived.push(vreg);
        }
        while self.scope.long_lived.len() < self.pressure() {
            let class = self.choose_class();
            let vreg = self.emitter.add_vreg(class);
            let is_defined = if self.draw_bool(self.parameters.remat) {
                self.emit_constant(vreg)
            } else {
                self.emit_load(vreg)
            };
            self.scope.long_lived.extend(is_defined.then_some(vreg));
        }
    }

    /// Emits a last use of most long-lived values and a return, and builds the function.
    pub fn finish(mut self) -> Function {
        for pair in self.scope.long_lived.clone().chunks(2) {
            if !self.draw_edge_case() {
                self.emit_store(pair);
            }
        }
        self.emit_return();
        self.emitter.finish()
    }

    pub fn pressure(&self) -> usize {
        self.parameters.pressure.unwrap_or(self.target_info.register_count()).max(1)
    }

    /// The number of instructions left for the body, after reserving those of [`Self::finish`].
    pub fn remaining_size(&self) -> usize {
        self.parameters.size.saturating_sub(self.emitter.inst_count() + self.pressure() / 2 + 2)
    }

    pub fn draw_bool(&mut self, probability: f64) -> bool {
        self.random.random_bool(probability)
    }

    pub fn draw_edge_case(&mut self) -> bool {
        self.draw_bool(self.parameters.edge_case_rate)
    }

    pub fn draw_constraint(&mut self) -> bool {
        self.draw_bool(self.parameters.constraints)
    }

    pub fn draw_in_range(&mut self, low: usize, high: usize) -> usize {
        self.random.random_range(low..=high)
    }

    pub fn choose_from<T: Copy>(&mut self, choices: &[T]) -> Option<T> {
        choices.choose(&mut self.random).copied()
    }

    pub fn choose_class(&mut self) -> ClassId {
        *self.classes.choose(&mut self.random).expect("there is always the integer class")
    }

    pub fn choose_long_lived(&mut self) -> VReg {
        *self.scope.long_lived.choose(&mut self.random).expect("the prologue defines a value")
    }

    /// Chooses a value to read. This is usually the latest temporary, which then usually leaves the scope.
    pub fn choose_source(&mut self) -> VReg {
        match self.scope.temporaries.last() {
            Some(&latest) if self.random.random_bool(0.55) => {
                if self.draw_bool(0.75) {
                    self.scope.temporaries.pop();
                }
                latest
            }
            _ => self.choose_long_lived(),
        }
    }

    /// Chooses a value in scope to redefine. Returns `None` if the choice is a constant.
    pub fn choose_variable(&mut self) -> Option<VReg> {
        let vreg = self.choose_source();
        (!self.constants.contains(&vreg) || self.draw_edge_case()).then_some(vreg)
    }

    /// Chooses a destination: an existing variable whose class `is_compatible`, or a new value of `class`.
    pub fn choose_destination(&mut self, class: ClassId, is_compatible: impl Fn(ClassId) -> bool) -> VReg {
        let vreg = self.choose_long_lived();
        let is_redefinition = self.draw_bool(if self.nesting_depth > 0 { 0.2 } else { 0.05 });
        if is_redefinition
            && is_compatible(self.emitter.class(vreg))
            && (!self.constants.contains(&vreg) || self.draw_edge_case())
        {
            vreg
        } else {
            self.emitter.add_vreg(class)
        }
    }

    /// Adds `vreg`, which has just been defined, to the scope, unless it is a redefinition.
    pub fn add_to_scope(&mut self, vreg: VReg) {
        let is_new = vreg == self.emitter.function.vreg_classes.last_idx();
        if is_new && self.draw_bool(if self.nesting_depth > 0 { 0.06 } else { 0.25 }) {
            let index = self.draw_in_range(0, self.scope.long_lived.len() - 1);
            self.scope.long_lived[index] = vreg;
        } else if is_new {
            if self.scope.temporaries.len() == MAX_TEMPORARIES {
                self.scope.temporaries.remove(0);
            }
            self.scope.temporaries.push(vreg);
        }
    }

    /// Calls `emit_body` for conditionally executed code, whose definitions leave the scope afterwards.
    pub fn with_nested_scope(&mut self, emit_body: impl FnOnce(&mut Self)) {
        let outer = self.scope.clone();
        self.nesting_depth += 1;
        emit_body(self);
        self.nesting_depth -= 1;
        // Keeping the inner scope models coalesced values that are undefined on some paths.
        if !(self.draw_edge_case() && self.draw_bool(0.2)) {
            self.scope = outer;
        }
    }
}
