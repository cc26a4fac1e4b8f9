//! Generation of straight-line code.

use alloc_core::{ClassId, Inst, InstFlags, Operand, OperandFlags, PReg, RematCost, SubRegIdx, VReg};
use smallvec::SmallVec;

use super::emitter::{DEF, Operands, USE};
use super::generator::Generator;

const TIED: OperandFlags = OperandFlags::TIED;
const UNDEF: OperandFlags = OperandFlags::UNDEF;

impl Generator<'_> {
    /// Emits random statements, totaling at least `count` instructions.
    pub fn emit_statements(&mut self, count: usize) {
        let end = self.emitter.inst_count() + count;
        while self.emitter.inst_count() < end {
            let before = self.emitter.inst_count();
            self.emit_statement();
            if self.emitter.inst_count() == before {
                self.emit_store(&[]);
            }
        }
    }

    /// Emits one random statement, or nothing if the live physical registers leave it no assignment.
    fn emit_statement(&mut self) {
        if self.draw_bool(self.parameters.calls) {
            self.emit_call();
        } else if self.draw_bool(self.parameters.copies) {
            self.emit_random_copy();
        } else if self.draw_bool(self.parameters.remat) {
            self.emit_definition(Self::emit_constant);
        } else if self.draw_edge_case() && self.draw_bool(0.5) {
            self.emit_edge_case();
        } else if self.draw_constraint() {
            match self.draw_in_range(0, 9) {
                0 => self.emit_fixed_operation(),
                1 => self.emit_definition(Self::emit_reg_sequence),
                2 | 3 => self.emit_operation(true),
                _ => self.choose_variable().into_iter().for_each(|vreg| self.emit_random_update(vreg)),
            }
        } else if self.draw_bool(0.2) {
            let sources = [self.choose_source(), self.choose_source()];
            self.emit_store(&sources);
        } else {
            self.emit_operation(false);
        }
    }

    pub fn emit_definition(&mut self, emit: impl FnOnce(&mut Self, VReg) -> bool) {
        let class = self.choose_class();
        let vreg = self.choose_destination(class, |_| true);
        if emit(self, vreg) {
            self.add_to_scope(vreg);
        }
    }

    /// Defines a new value that is not rematerializable. No physical register may be live.
    pub fn define_value(&mut self, class: ClassId) -> VReg {
        let vreg = self.emitter.add_vreg(class);
        self.emit_load(vreg);
        vreg
    }

    pub fn emit_load(&mut self, vreg: VReg) -> bool {
        self.emitter.emit("load", Inst::default(), SmallVec::from([self.emitter.create_operand(vreg, DEF)]))
    }

    pub fn emit_store(&mut self, sources: &[VReg]) {
        let operands = sources.iter().map(|&vreg| self.create_use(vreg)).collect();
        let flags = if self.draw_edge_case() { InstFlags::USES_FRAME } else { InstFlags::MAY_ACCESS_STACK };
        self.emitter.emit("store", Inst { flags, ..Inst::default() }, operands);
    }

    /// Emits a rematerializable definition of `vreg`: a constant, or an address computed from other values.
    pub fn emit_constant(&mut self, vreg: VReg) -> bool {
        let sub = if self.draw_constraint() && self.draw_bool(0.3) {
            self.choose_sub_register(vreg)
        } else {
            SubRegIdx::WHOLE
        };
        let def =
            self.create_relaxed_operand(vreg, sub, if sub == SubRegIdx::WHOLE { DEF } else { DEF | UNDEF });
        let mut operands: Operands = SmallVec::from([def]);
        while operands.len() < 3 && !self.scope.long_lived.is_empty() && self.draw_bool(0.2) {
            let input = self.choose_source();
            if input != vreg || self.draw_edge_case() {
                operands.push(self.create_use(input));
            }
        }
        let mnemonic = if operands.len() == 1 { "const" } else { "address" };
        if self.draw_edge_case() {
            let reserved = self.choose_reserved();
            operands.extend(reserved.map(|reg| Operand::phys(reg, USE)));
        }
        operands.extend(self.draw_flags_clobber(0.3));
        let remat =
            self.choose_from(&[RematCost::Cheap, RematCost::Cheap, RematCost::Plain, RematCost::Load]);
        self.constants.insert(vreg);
        self.emitter.emit(mnemonic, Inst { remat, ..Inst::default() }, operands)
    }

    fn choose_reserved(&mut self) -> Option<PReg> {
        let reserved = &self.target_info.target.spec().reserved;
        let reg = reserved.get(self.draw_in_range(0, reserved.len())).map(|&(reg, _)| reg);
        reg.filter(|&reg| self.target_info.is_always_readable(reg))
    }

    fn draw_flags_clobber(&mut self, probability: f64) -> Option<Operand> {
        let flags = self.target_info.flags.filter(|&flags| !self.emitter.overlaps_live_register(flags))?;
        self.draw_bool(probability).then(|| Operand::phys(flags, DEF))
    }

    /// Chooses a sub-register index of `vreg`, or the whole register if it has none.
    pub fn choose_sub_register(&mut self, vreg: VReg) -> SubRegIdx {
        let parts = &self.target_info.get_relations(self.emitter.class(vreg)).sub_registers;
        self.choose_from(parts).map_or(SubRegIdx::WHOLE, |(index, _)| index)
    }

    /// Creates an operand whose constraint is often a super-class of the class of `vreg`.
    pub fn create_relaxed_operand(&mut self, vreg: VReg, sub: SubRegIdx, flags: OperandFlags) -> Operand {
        let (target_info, operand) =
            (self.target_info, self.emitter.create_operand(vreg, flags).with_sub(sub));
        let has_part = |&class: &ClassId| {
            target_info.regs(class).iter().all(|&reg| target_info.target.sub_reg(reg, sub).is_some())
        };
        match self.choose_from(&target_info.get_relations(operand.class).super_classes).filter(has_part) {
            Some(class) if self.draw_bool(0.6) => Operand { class, ..operand },
            _ => operand,
        }
    }

    pub fn create_use(&mut self, vreg: VReg) -> Operand {
        let sub = if self.draw_constraint() && self.draw_bool(0.6) {
            self.choose_sub_register(vreg)
        } else {
            SubRegIdx::WHOLE
        };
        let flags = if self.draw_edge_case() && self.draw_bool(0.15) { UNDEF } else { USE };
        self.create_relaxed_operand(vreg, sub, flags)
    }

    /// Randomly marks the last virtual register in `operands` as foldable, and the others as an edge case.
    pub fn mark_foldable(&mut self, operands: &mut [Operand]) {
        let Some(last) = operands.iter().rposition(|operand| operand.reg.as_virtual().is_some()) else {
            return;
        };
        for index in 0..=last {
            let reg = operands[index].reg;
            if reg.as_virtual().is_some()
                && self.draw_bool(if index == last { 0.4 } else { self.parameters.edge_case_rate })
            {
                operands
                    .iter_mut()
                    .filter(|other| other.reg == reg)
                    .for_each(|other| other.flags |= OperandFlags::FOLDABLE);
            }
        }
    }

    /// Emits a three-address instruction. If `is_constrained`, it may have more operands, early-clobber defs
    /// and partial defs.
    fn emit_operation(&mut self, is_constrained: bool) {
        let mut operands = Operands::new();
        for _ in 0..self.draw_in_range(1, if is_constrained { 4 } else { 2 }) {
            let vreg = self.choose_source();
            operands.push(self.create_use(vreg));
        }
        let class =
            operands[0].reg.as_virtual().filter(|_| self.draw_bool(0.6)).map(|vreg| self.emitter.class(vreg));
        let mut results: SmallVec<VReg, 2> = SmallVec::new();
        for _ in 0..if is_constrained { self.draw_in_range(1, 2) } else { 1 } {
            let class = class.unwrap_or_else(|| self.choose_class());
            let first_new_vreg = self.emitter.function.vreg_classes.next_idx();
            let vreg = self.choose_destination(class, |_| true);
            if !results.contains(&vreg) {
                let def = if is_constrained {
                    self.create_constrained_def(vreg, vreg < first_new_vreg, &operands)
                } else {
                    self.create_relaxed_operand(vreg, SubRegIdx::WHOLE, DEF)
                };
                operands.insert(results.len(), def);
                results.push(vreg);
            }
        }
        self.mark_foldable(&mut operands);
        operands.extend(self.draw_flags_clobber(0.3));
        if self.emitter.emit("op", Inst::default(), operands) {
            results.into_iter().for_each(|vreg| self.add_to_scope(vreg));
        }
    }

    fn create_constrained_def(&mut self, vreg: VReg, has_value: bool, others: &[Operand]) -> Operand {
        let sub = if self.draw_bool(0.5) { self.choose_sub_register(vreg) } else { SubRegIdx::WHOLE };
        let mut flags = DEF;
        flags.set(UNDEF, sub != SubRegIdx::WHOLE && (!has_value || self.draw_bool(0.2)));
        flags.set(
            OperandFlags::EARLY_CLOBBER,
            self.draw_bool(0.4) && others.iter().all(|other| other.reg != vreg.into()),
        );
        self.create_relaxed_operand(vreg, sub, flags)
    }

    /// Creates the tied def and use of a two-address instruction.
    pub fn create_tied_operands(&mut self, vreg: VReg, sub: SubRegIdx) -> Operands {
        let used = self.create_relaxed_operand(vreg, sub, TIED);
        SmallVec::from([Operand { flags: DEF | TIED, ..used }, used])
    }

    /// Emits `vreg += source`.
    pub fn emit_update(&mut self, vreg: VReg, source: VReg) {
        let mut operands = self.create_tied_operands(vreg, SubRegIdx::WHOLE);
        operands.push(self.emitter.create_operand(source, USE));
        self.emitter.emit("update", Inst::default(), operands);
    }

    fn emit_random_update(&mut self, vreg: VReg) {
        let sub = if self.draw_constraint() { self.choose_sub_register(vreg) } else { SubRegIdx::WHOLE };
        let mut operands = self.create_tied_operands(vreg, sub);
        operands[0].flags.set(UNDEF, sub != SubRegIdx::WHOLE && self.draw_bool(0.3));
        operands[1].flags.set(UNDEF, self.draw_edge_case() && self.draw_bool(0.2));
        let source = self.choose_source();
        if self.draw_bool(0.7) {
            operands.push(self.create_use(source));
        }
        operands[0].flags.set(OperandFlags::EARLY_CLOBBER, source != vreg && self.draw_edge_case());
        self.mark_foldable(&mut operands);
        operands.extend(self.draw_flags_clobber(0.7));
        self.emitter.emit("update", Inst::default(), operands);
    }

    /// Defines `vreg` one sub-register at a time, like `REG_SEQUENCE`. Some lanes may remain undefined.
    pub fn emit_reg_sequence(&mut self, vreg: VReg) -> bool {
        let mut is_defined = false;
        for _ in 0..self.draw_in_range(1, 4) {
            let Some((sub, class)) =
                self.choose_from(&self.target_info.get_relations(self.emitter.class(vreg)).sub_registers)
            else {
                return self.emit_load(vreg);
            };
            let def = self.create_relaxed_operand(vreg, sub, if is_defined { DEF } else { DEF | UNDEF });
            is_defined |= match self.choose_copy_source(class) {
                Some(source) if self.has_direct_copy(vreg) => self.emitter.emit_copy(def, source),
                _ => self.emitter.emit("load", Inst::default(), SmallVec::from([def])),
            };
        }
        is_defined
    }

    /// Whether the class of `vreg` can be copied without a cross-copy class.
    pub fn has_direct_copy(&self, vreg: VReg) -> bool {
        self.target_info.target.class(self.emitter.class(vreg)).cross_copy.is_none()
    }

    /// Chooses a value or sub-register that can be copied directly to `class`.
    pub fn choose_copy_source(&mut self, class: ClassId) -> Option<Operand> {
        (0..4).find_map(|_| {
            let vreg = self.choose_source();
            let (sub, source_class) = self.choose_whole_or_sub_register(vreg);
            self.target_info
                .can_copy(source_class, class)
                .then(|| self.create_relaxed_operand(vreg, sub, USE))
        })
    }

    fn choose_whole_or_sub_register(&mut self, vreg: VReg) -> (SubRegIdx, ClassId) {
        let class = self.emitter.class(vreg);
        let part = self.choose_from(&self.target_info.get_relations(class).sub_registers);
        part.filter(|_| self.has_direct_copy(vreg) && self.draw_constraint())
            .unwrap_or((SubRegIdx::WHOLE, class))
    }

    fn emit_random_copy(&mut self) {
        let (target_info, source) = (self.target_info, self.choose_source());
        let (sub, from) = self.choose_whole_or_sub_register(source);
        let preferred_class = self.choose_class();
        let class = if target_info.can_copy(from, preferred_class) {
            preferred_class
        } else {
            target_info.target.class(from).cross_copy.unwrap_or(from)
        };
        if !target_info.can_copy(from, class) {
            return;
        }
        let vreg = self.choose_destination(class, |to| target_info.can_copy(from, to));
        let flags = if self.draw_edge_case() && self.draw_bool(0.15) { UNDEF } else { USE };
        let mut operands = [
            self.create_relaxed_operand(vreg, SubRegIdx::WHOLE, DEF),
            self.create_relaxed_operand(source, sub, flags),
        ];
        let widest = |vreg| target_info.target.widest_class(self.emitter.class(vreg));
        if sub == SubRegIdx::WHOLE && widest(vreg) == widest(source) && self.draw_bool(0.8) {
            operands.iter_mut().for_each(|operand| operand.flags |= OperandFlags::FOLDABLE);
        }
        if self.emitter.emit_copy(operands[0], operands[1]) {
            self.add_to_scope(vreg);
        }
    }
}
