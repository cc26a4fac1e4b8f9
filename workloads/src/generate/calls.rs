//! Generation of code with physical register operands: calls, returns and fixed-register instructions.

use alloc_core::{ClassId, Inst, InstFlags, MaskId, Operand, OperandFlags, PReg, VReg};
use smallvec::SmallVec;

use super::emitter::{DEF, Operands, USE, create_terminator};
use super::generator::Generator;

impl Generator<'_> {
    /// Copies `source` to `reg` and marks `reg` live. Returns false if no register assignment allows the
    /// copy.
    pub fn copy_to_physical(&mut self, reg: PReg, mut source: Operand) -> bool {
        let target = &self.target_info.target;
        let is_plain_reload = source.sub == alloc_core::SubRegIdx::WHOLE
            && target.order(target.widest_class(source.class)).contains(reg);
        source.flags.set(OperandFlags::FOLDABLE, is_plain_reload && !self.draw_edge_case());
        let is_copied = !self.emitter.overlaps_live_register(reg)
            && self.emitter.emit_copy(Operand::phys(reg, DEF), source);
        self.emitter.live_registers.extend(is_copied.then_some(reg));
        is_copied
    }

    /// Copies a random value to `reg`, a member of `class`, and marks `reg` live. Returns false on failure.
    pub fn copy_any_to_physical(&mut self, reg: PReg, class: ClassId) -> bool {
        self.choose_copy_source(class).is_some_and(|source| self.copy_to_physical(reg, source))
    }

    /// Ends the live ranges of all but the first `outer_count` live physical registers, and returns them as
    /// uses.
    pub fn take_live_registers(&mut self, outer_count: usize) -> Operands {
        self.emitter.live_registers.drain(outer_count..).map(|reg| Operand::phys(reg, USE)).collect()
    }

    /// Copies `reg` to a virtual register. `reg` is a defined member of `class` that is not marked live.
    pub fn copy_from_physical(&mut self, reg: PReg, class: ClassId) {
        let target = &self.target_info.target;
        let vreg = self.choose_destination(class, |to| target.widest_class(to) == target.widest_class(class));
        let flags = if self.draw_edge_case() { DEF } else { DEF | OperandFlags::FOLDABLE };
        if self.has_direct_copy(vreg)
            && self.emitter.emit_copy(self.emitter.create_operand(vreg, flags), Operand::phys(reg, USE))
        {
            self.add_to_scope(vreg);
        }
    }

    /// Chooses a physical register that is not live, and a class that it can be copied to and from directly.
    pub fn choose_free_register(&mut self) -> Option<(PReg, ClassId)> {
        let class = self.choose_class();
        let reg = self.choose_from(self.target_info.regs(class))?;
        (!self.emitter.overlaps_live_register(reg)
            && self.target_info.target.class(class).cross_copy.is_none())
        .then_some((reg, class))
    }

    /// Emits an instruction with fixed register operands, like x86's divisions and shifts.
    pub fn emit_fixed_operation(&mut self) {
        let outer_count = self.emitter.live_registers.len();
        for _ in 0..self.draw_in_range(0, 2) {
            if let Some((reg, class)) = self.choose_free_register() {
                self.copy_any_to_physical(reg, class);
            }
        }
        let mut operands = self.take_live_registers(outer_count);
        let result = self.choose_free_register();
        if let Some((reg, _)) = result {
            let is_read = operands
                .iter()
                .filter_map(|read| read.reg.as_physical())
                .any(|read| self.target_info.target.overlap(read, reg));
            let flags =
                if !is_read && self.draw_edge_case() { DEF | OperandFlags::EARLY_CLOBBER } else { DEF };
            operands.insert(0, Operand::phys(reg, flags));
        }
        let source = self.choose_source();
        operands.push(self.create_use(source));
        self.mark_foldable(&mut operands);
        self.emitter.emit("fixed", Inst::default(), operands);
        if let Some((reg, class)) = result.filter(|_| self.draw_bool(0.8)) {
            self.copy_from_physical(reg, class);
        }
    }

    /// Chooses a call mask and creates a call. Returns `None` if the call would clobber a live physical
    /// register.
    pub fn create_call(&mut self) -> Option<Inst> {
        let target = &self.target_info.target;
        let mask_count = target.spec().call_masks.len();
        let call_mask = if mask_count > 0 && self.draw_edge_case() {
            Some(MaskId::new(self.draw_in_range(0, mask_count - 1)))
        } else {
            self.target_info.call_mask
        };
        let is_preserved = |&reg: &PReg| {
            call_mask.is_some_and(|mask| target.preserves(mask, reg))
                && !self.target_info.argument_registers.iter().any(|&argument| target.overlap(argument, reg))
        };
        self.emitter.live_registers.iter().all(is_preserved).then(|| Inst {
            call_mask,
            flags: InstFlags::USES_FRAME,
            ..Inst::default()
        })
    }

    /// Emits copies to some argument registers, and returns the call's operands, starting with `result`.
    pub fn emit_arguments(&mut self, result: Option<PReg>) -> Operands {
        let (target_info, outer_count) = (self.target_info, self.emitter.live_registers.len());
        let max_count = self.draw_in_range(0, target_info.argument_registers.len());
        for &reg in &target_info.argument_registers[..self.draw_in_range(max_count / 2, max_count)] {
            self.copy_any_to_physical(reg, target_info.integer_class);
        }
        let mut operands = self.take_live_registers(outer_count);
        operands.splice(..0, result.map(|reg| Operand::phys(reg, DEF)));
        if self.draw_bool(0.1) {
            let callee = self.choose_source();
            operands.push(self.create_use(callee));
            self.mark_foldable(&mut operands);
        }
        operands
    }

    pub fn emit_call(&mut self) {
        let Some(inst) = self.create_call() else { return };
        let result = self.target_info.argument_registers.first().copied().filter(|_| self.draw_bool(0.6));
        let mut operands = self.emit_arguments(result);
        // A patch point or a statepoint has virtual results.
        let virtual_result = (self.draw_edge_case() && self.draw_bool(0.5))
            .then(|| self.emitter.add_vreg(self.target_info.integer_class));
        operands.splice(..0, virtual_result.map(|vreg| self.emitter.create_operand(vreg, DEF)));
        if self.emitter.emit("call", inst, operands) {
            virtual_result.into_iter().for_each(|vreg| self.add_to_scope(vreg));
            result.into_iter().for_each(|reg| self.copy_from_physical(reg, self.target_info.integer_class));
        }
    }

    /// Emits a call that passes `value` in the argument register with index `argument`, if the target has
    /// any.
    pub fn emit_call_with_argument(&mut self, value: VReg, argument: usize, call_mask: Option<MaskId>) {
        let (arguments, outer_count) =
            (&self.target_info.argument_registers, self.emitter.live_registers.len());
        if let Some(&reg) = arguments.get(argument).or(arguments.last()) {
            self.copy_to_physical(reg, self.emitter.create_operand(value, USE));
        }
        let operands = self.take_live_registers(outer_count);
        self.emitter.emit(
            "call",
            Inst { call_mask, flags: InstFlags::USES_FRAME, ..Inst::default() },
            operands,
        );
    }

    /// Emits a return or a tail call.
    pub fn emit_return(&mut self) {
        let live_registers = std::mem::take(&mut self.emitter.live_registers);
        if self.draw_edge_case()
            && let Some(call) = self.create_call()
        {
            let operands = self.emit_arguments(None);
            self.emitter.emit(
                "tail-call",
                Inst { call_mask: call.call_mask, ..create_terminator() },
                operands,
            );
        } else {
            let result = self
                .target_info
                .argument_registers
                .first()
                .copied()
                .filter(|&reg| self.copy_any_to_physical(reg, self.target_info.integer_class));
            self.emitter.live_registers.clear();
            self.emitter.emit(
                "ret",
                create_terminator(),
                result.map_or(SmallVec::new(), |reg| SmallVec::from([Operand::phys(reg, USE)])),
            );
        }
        self.emitter.live_registers = live_registers;
    }
}
