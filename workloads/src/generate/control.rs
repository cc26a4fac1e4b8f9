//! Generation of control flow: structured constructs and arbitrary subgraphs.

use alloc_core::{Inst, InstFlags, Operand, SubRegIdx};
use smallvec::SmallVec;

use super::emitter::{DEF, Label, Operands, USE, create_terminator};
use super::generator::Generator;

const MAX_NESTING: usize = 6;
/// The maximum instruction count of one construct. Larger functions have more constructs.
const MAX_CONSTRUCT_SIZE: usize = 400;

/// The destination and weight of an edge that is yet to be added.
pub(super) type Successor = (Label, f32);

impl Generator<'_> {
    /// Emits a region of about `size` instructions. It has one entry and, apart from early exits, one exit.
    pub fn emit_region(&mut self, size: usize) {
        let end = self.emitter.inst_count() + size;
        while let Some(remaining_size @ 1..) = end.checked_sub(self.emitter.inst_count()) {
            if remaining_size < 3
                || self.nesting_depth >= MAX_NESTING + self.loop_depth
                || self.draw_bool(0.5)
            {
                let count = self.draw_in_range(1, remaining_size.min(8));
                self.emit_statements(count);
            } else {
                let size = self.draw_in_range(0, (remaining_size - 2).min(MAX_CONSTRUCT_SIZE));
                self.emit_construct(size);
            }
        }
    }

    fn emit_construct(&mut self, size: usize) {
        if self.draw_edge_case() {
            match self.draw_in_range(0, 3) {
                0 => self.emit_invokes(size),
                1 => self.emit_physical_live_range(size),
                _ => self.emit_unstructured_region(size),
            }
        } else if self.loop_depth < self.parameters.loop_depth && self.draw_bool(0.35) {
            self.emit_loop(|this| this.emit_region(size));
        } else if self.draw_bool(0.1) {
            let successors = self.draw_in_range(3, 6);
            self.emit_switch(successors, size / successors);
        } else {
            self.emit_conditional(size);
        }
    }

    /// Terminates the block with a conditional branch to `successors`, which must be distinct.
    pub fn emit_branch(&mut self, successors: &[Successor]) {
        if !(self.draw_edge_case() && self.draw_bool(0.5) && self.emit_decrement_branch()) {
            let operands = self.emit_condition();
            self.emitter.emit("branch", create_terminator(), operands);
        }
        let is_indirect = self.draw_edge_case() && self.draw_bool(0.5);
        for &(label, weight) in successors {
            let splittable = !is_indirect || self.draw_bool(0.2);
            let weight = if self.draw_edge_case() && self.draw_bool(0.1) { 0.0 } else { weight };
            self.emitter.add_edge(label, weight, splittable);
        }
    }

    /// Emits a terminator that defines a virtual register, like decrement-and-branch. Returns false on
    /// failure.
    fn emit_decrement_branch(&mut self) -> bool {
        let Some(counter) = self.choose_variable() else { return false };
        let mut operands = self.create_tied_operands(counter, SubRegIdx::WHOLE);
        if self.draw_bool(0.3) {
            operands = SmallVec::from([self.emitter.create_operand(counter, DEF)]);
        }
        self.emitter.emit("count-down", create_terminator(), operands)
    }

    /// Returns the operands of a branch: the flags register after an emitted comparison, or the compared
    /// values.
    fn emit_condition(&mut self) -> Operands {
        let mut operands = Operands::new();
        for _ in 0..self.draw_in_range(1, 2) {
            let vreg = self.choose_source();
            operands.push(self.create_use(vreg));
        }
        self.mark_foldable(&mut operands);
        let Some(flags) = self.target_info.flags.filter(|_| self.draw_bool(0.8)) else { return operands };
        if !self.emitter.overlaps_live_register(flags) {
            operands.insert(0, Operand::phys(flags, DEF));
            self.emitter.emit("compare", Inst::default(), operands);
            self.emitter.live_registers.push(flags);
            if self.draw_constraint() {
                self.emit_statements(1);
            }
            self.emitter.live_registers.pop();
        }
        SmallVec::from([Operand::phys(flags, USE)])
    }

    /// Emits a branch that executes the code of `emit_body` with the given `probability`.
    pub fn emit_if(&mut self, probability: f32, emit_body: impl FnOnce(&mut Self)) {
        let [then, join] = [self.emitter.create_label(), self.emitter.create_label()];
        self.emit_branch(&[(then, probability), (join, 1.0 - probability)]);
        self.emitter.start_block(then);
        self.with_nested_scope(emit_body);
        self.emitter.fall_through_to(join);
    }

    fn emit_conditional(&mut self, size: usize) {
        let probability = self.choose_from(&[0.5, 0.5, 0.375, 0.625, 0.03125, 0.001]).unwrap_or_default();
        if self.draw_bool(0.45) {
            return self.emit_if(probability, |this| this.emit_region(size));
        }
        let [then, otherwise, join] = [(); 3].map(|()| self.emitter.create_label());
        // Early exits are made unlikely. Otherwise loops would be short and later code would be cold.
        let is_early_exit = self.draw_bool(0.25);
        let exit = self.choose_from(&self.exits.clone()).filter(|_| self.draw_bool(0.8));
        let probability = if !is_early_exit {
            probability
        } else if exit.is_some() {
            0.03125
        } else {
            1.0 / self.parameters.size.max(32) as f32
        };
        let first = self.draw_in_range(0, if is_early_exit { size.min(6) } else { size });
        self.emit_branch(&[(then, probability), (otherwise, 1.0 - probability)]);
        self.emitter.start_block(then);
        self.with_nested_scope(|this| {
            this.emit_region(first);
            match (is_early_exit, exit) {
                (false, _) => this.emitter.emit_jump(join),
                (true, Some(exit)) => this.emitter.emit_jump(exit),
                (true, None) => this.emit_return(),
            }
        });
        self.emitter.start_block(otherwise);
        self.with_nested_scope(|this| this.emit_region(size - first));
        self.emitter.fall_through_to(join);
    }

    /// Emits a bottom-tested loop around the code of `emit_body`.
    pub fn emit_loop(&mut self, emit_body: impl FnOnce(&mut Self)) {
        let [header, exit] = [self.emitter.create_label(), self.emitter.create_label()];
        let trip_count = self.choose_from(&[4.0, 10.0, 32.0, 32.0]).unwrap_or_default();
        self.emitter.fall_through_to(header);
        self.exits.extend([header, exit]);
        self.loop_depth += 1;
        self.with_nested_scope(|this| {
            emit_body(this);
            this.emit_branch(&[(header, trip_count - 1.0), (exit, 1.0)]);
        });
        self.loop_depth -= 1;
        self.exits.truncate(self.exits.len() - 2);
        self.emitter.start_block(exit);
    }

    pub fn emit_switch(&mut self, case_count: usize, size: usize) {
        let successors: Vec<Successor> =
            (0..case_count).map(|_| (self.emitter.create_label(), self.draw_in_range(1, 8) as f32)).collect();
        let join = self.emitter.create_label();
        self.emit_branch(&successors);
        for (case, &(label, _)) in successors.iter().enumerate() {
            self.emitter.start_block(label);
            self.with_nested_scope(|this| this.emit_region(size));
            match successors.get(case + 1) {
                Some(&(next, _)) if self.draw_bool(0.1) => self.emitter.add_edge(next, 1.0, true),
                Some(_) => self.emitter.emit_jump(join),
                None => self.emitter.fall_through_to(join),
            }
        }
    }

    /// Emits regions joined by random edges, giving irreducible loops, critical edges and unreachable blocks.
    fn emit_unstructured_region(&mut self, size: usize) {
        let count = self.draw_in_range(1, 5);
        let labels: Vec<Label> = (0..=count).map(|_| self.emitter.create_label()).collect();
        self.emit_random_edges(labels[0], &labels);
        for node in 0..count {
            self.emitter.start_block(labels[node]);
            let next = labels[if self.draw_bool(0.1) { count } else { node + 1 }];
            self.with_nested_scope(|this| {
                this.emit_region(size / count);
                this.emit_random_edges(next, &labels);
            });
        }
        self.emitter.start_block(labels[count]);
    }

    /// Ends the block with an edge to `next` and to a random subset of `others`.
    fn emit_random_edges(&mut self, next: Label, others: &[Label]) {
        let mut successors = vec![(next, 4.0)];
        for &label in others.iter().filter(|&&label| label != next) {
            if self.draw_bool(0.35) {
                successors.push((label, self.draw_in_range(1, 8) as f32));
            }
        }
        if successors.len() == 1 && self.draw_bool(0.7) {
            self.emitter.add_edge(next, 1.0, true)
        } else {
            self.emit_branch(&successors)
        }
    }

    /// Emits calls that unwind to one landing pad, which receives the exception in a physical register.
    fn emit_invokes(&mut self, size: usize) {
        let Some(call) = self.create_call() else { return self.emit_conditional(size) };
        let [landing_pad, join] = [self.emitter.create_label(), self.emitter.create_label()];
        let (integer, result) =
            (self.target_info.integer_class, self.target_info.argument_registers.first().copied());
        let resume = |this: &mut Self, label, reg: Option<_>| {
            this.emitter.live_registers.extend(reg);
            this.emitter.start_block(label);
            if let Some(reg) = reg.and_then(|_| this.emitter.live_registers.pop()) {
                this.copy_from_physical(reg, integer);
            }
            this.emit_region(size / 3);
        };
        self.with_nested_scope(|this| {
            for _ in 0..this.draw_in_range(1, 3) {
                let (next, result) = (this.emitter.create_label(), result.filter(|_| this.draw_bool(0.6)));
                let operands = this.emit_arguments(result);
                this.emitter.emit(
                    "invoke",
                    Inst { flags: call.flags | InstFlags::TERMINATOR, ..call },
                    operands,
                );
                this.emitter.add_edge(next, 1.0, true);
                this.emitter.add_edge(landing_pad, 0.001, false);
                resume(this, next, result);
            }
            this.emitter.emit_jump(join);
        });
        // The unwinder can only write a register that the call clobbers.
        let exception = result
            .filter(|&reg| call.call_mask.is_some_and(|mask| !self.target_info.target.preserves(mask, reg)));
        self.with_nested_scope(|this| resume(this, landing_pad, exception));
        self.emitter.fall_through_to(join);
    }

    /// Emits a region that a physical register, possibly the flags register, is live through.
    fn emit_physical_live_range(&mut self, size: usize) {
        let outer_count = self.emitter.live_registers.len();
        let flags = self
            .target_info
            .flags
            .filter(|&flags| !self.emitter.overlaps_live_register(flags) && self.draw_bool(0.5));
        if let Some(flags) = flags {
            self.emitter.emit("compare", Inst::default(), SmallVec::from([Operand::phys(flags, DEF)]));
            self.emitter.live_registers.push(flags);
        } else if let Some((reg, class)) = self.choose_free_register() {
            self.copy_any_to_physical(reg, class);
        }
        self.with_nested_scope(|this| this.emit_region(size));
        let operands = self.take_live_registers(outer_count);
        self.emitter.emit("store", Inst::default(), operands);
    }
}
