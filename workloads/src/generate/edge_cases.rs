//! Generation of instructions that are rare in real code, and that allocators tend to mishandle.

use alloc_core::{Inst, InstKind, Operand, OperandFlags, RematCost, SubRegIdx, VReg};
use smallvec::SmallVec;

use super::emitter::{DEF, Operands, USE, create_inst};
use super::generator::Generator;

/// The maximum input count of inline assembly. With more, the assignment search often exhausts its budget.
const MAX_ASM_INPUTS: usize = 10;

impl Generator<'_> {
    pub fn emit_edge_case(&mut self) {
        match self.draw_in_range(0, 6) {
            0 | 1 => self.emit_definition(Self::emit_implicit_def),
            2 => self.emit_definition(Self::emit_reserved_copy),
            3 => self.emit_inline_asm(),
            4 => self.emit_physical_copy_chain(),
            5 => self.choose_variable().into_iter().for_each(|vreg| self.emit_paired_load(vreg)),
            _ => self.choose_variable().into_iter().for_each(|vreg| self.emit_sub_register_copy(vreg)),
        }
    }

    fn emit_implicit_def(&mut self, vreg: VReg) -> bool {
        let sub = if self.draw_bool(0.3) { self.choose_sub_register(vreg) } else { SubRegIdx::WHOLE };
        let def = self.create_relaxed_operand(vreg, sub, DEF);
        self.emitter.emit("implicit-def", create_inst(InstKind::ImplicitDef), SmallVec::from([def]))
    }

    /// Copies a reserved register, such as a zero register or the stack pointer, to `vreg`.
    fn emit_reserved_copy(&mut self, vreg: VReg) -> bool {
        let target = &self.target_info.target;
        let members = target.class(self.emitter.class(vreg)).members.iter().copied();
        let reserved: Vec<_> = members.filter(|&reg| self.target_info.is_always_readable(reg)).collect();
        let Some(reg) = self.choose_from(&reserved).filter(|_| self.has_direct_copy(vreg)) else {
            return false;
        };
        let remat = (target.register(reg).constant || self.draw_bool(0.5)).then_some(RematCost::Cheap);
        let operands = SmallVec::from([self.emitter.create_operand(vreg, DEF), Operand::phys(reg, USE)]);
        self.emitter.emit("copy", Inst { remat, ..create_inst(InstKind::Copy) }, operands)
    }

    /// Emits an instruction that uses as many registers as possible, as inline assembly can.
    fn emit_inline_asm(&mut self) {
        let class = self.choose_class();
        let result = self.emitter.add_vreg(class);
        let flags = if self.draw_bool(0.5) { DEF | OperandFlags::EARLY_CLOBBER } else { DEF };
        let mut operands: Operands = SmallVec::from([self.emitter.create_operand(result, flags)]);
        for _ in 0..self.target_info.register_count().min(MAX_ASM_INPUTS) {
            let vreg = self.choose_long_lived();
            if operands.len() < 5
                && operands.iter().all(|other| other.reg != vreg.into())
                && self.draw_bool(0.2)
            {
                operands.extend(self.create_tied_operands(vreg, SubRegIdx::WHOLE));
            } else {
                operands.push(self.create_use(vreg));
            }
        }
        if self.emitter.emit("asm", Inst::default(), operands) {
            self.add_to_scope(result);
        }
    }

    /// Copies a value between physical registers, updates it in place, and copies a sub-register of it back.
    fn emit_physical_copy_chain(&mut self) {
        let Some((first, class)) = self.choose_free_register() else { return };
        if !self.copy_any_to_physical(first, class) {
            return;
        }
        self.emitter.live_registers.pop();
        let reg = self
            .choose_from(self.target_info.regs(class))
            .filter(|&reg| !self.emitter.overlaps_live_register(reg))
            .unwrap_or(first);
        self.emitter.emit_copy(Operand::phys(reg, DEF), Operand::phys(first, USE));
        let tied = [DEF, USE].map(|flags| Operand::phys(reg, flags | OperandFlags::TIED));
        self.emitter.emit("fixed", Inst::default(), tied.into_iter().collect());
        let (sub, class) = self
            .choose_from(&self.target_info.get_relations(class).sub_registers)
            .unwrap_or((SubRegIdx::WHOLE, class));
        self.target_info
            .target
            .sub_reg(reg, sub)
            .into_iter()
            .for_each(|part| self.copy_from_physical(part, class));
    }

    /// Defines two disjoint sub-registers of `vreg` in one instruction, like a paired load.
    fn emit_paired_load(&mut self, vreg: VReg) {
        let (target, class) = (&self.target_info.target, self.emitter.class(vreg));
        let parts = [self.choose_sub_register(vreg), self.choose_sub_register(vreg)];
        if !target.lanes(class, parts[0]).intersects(target.lanes(class, parts[1])) {
            let flags = if self.draw_bool(0.5) { DEF | OperandFlags::UNDEF } else { DEF };
            let operands =
                parts.iter().map(|&sub| self.emitter.create_operand(vreg, flags).with_sub(sub)).collect();
            self.emitter.emit("load", Inst::default(), operands);
        }
    }

    fn emit_sub_register_copy(&mut self, vreg: VReg) {
        let parts = &self.target_info.get_relations(self.emitter.class(vreg)).sub_registers;
        if let (Some((to, to_class)), Some((from, from_class))) =
            (self.choose_from(parts), self.choose_from(parts))
            && self.has_direct_copy(vreg)
            && self.target_info.can_copy(from_class, to_class)
        {
            self.emitter.emit_copy(
                self.emitter.create_operand(vreg, DEF).with_sub(to),
                self.emitter.create_operand(vreg, USE).with_sub(from),
            );
        }
    }
}
