//! The walk over one value's live range, which creates its variables and the clauses between neighbors.

use alloc_core::cost::get_remat_cost;
use alloc_core::intervals::{Segment, UseFlags};
use alloc_core::{BlockId, InstFlags, InstId, InstKind, Point, VReg};
use hashbrown::HashMap;
use smallvec::SmallVec;

use super::{Builder, LoadSite, Piece, State};
use crate::allocator::constants::find_constant_def;
use crate::allocator::context::{BundleId, Site};
use crate::allocator::folding::compute_fold_cost;
use crate::allocator::program::{Clause, FORBIDDEN, Group, ONE, Var, ZERO};
use crate::allocator::values::{LiveBlock, Liveness, Reference, ValueKind};

/// The position of the walk, and what is known of the value.
struct Cursor {
    vreg: VReg,
    kind: ValueKind,
    /// Whether the value may use a spill slot.
    has_slot: Var,
    /// [`Group::mode`], or [`ZERO`].
    mode: Var,
    is_temporary: bool,
    crosses_call: bool,
    bundles: HashMap<BundleId, State>,
    /// The first point that no piece covers yet, and the state just before it.
    point: Point,
    state: State,
    /// Whether a plain value is a known constant there. It then needs no register although it is dirty.
    is_constant: bool,
    /// For each constant def of a plain value, whether its result is not stored at once.
    constant_dirty: HashMap<InstId, Var>,
    frequency: f64,
}

impl Builder<'_> {
    pub(super) fn add_value(&mut self, vreg: VReg) {
        let (context, function) = (self.context, self.context.analyses.function);
        let (value, first) = (&context.values[vreg], self.model.program.costs.next_idx());
        let has_slot = match value.kind {
            ValueKind::Plain => ONE,
            ValueKind::Constant(_) => ZERO,
            ValueKind::Derived(_) => self.model.program.add_var(),
        };
        let mut cursor = Cursor {
            vreg,
            kind: value.kind,
            has_slot,
            mode: if has_slot > ONE { has_slot } else { ZERO },
            is_temporary: value.is_temporary(function),
            crosses_call: context.crosses_call(vreg),
            bundles: HashMap::new(),
            point: Point::new(0),
            state: State::ABSENT,
            is_constant: false,
            constant_dirty: HashMap::new(),
            frequency: 0.0,
        };
        value.blocks.iter().for_each(|live| self.add_block(&mut cursor, live));
        for live in value.blocks.iter().filter(|live| live.live_in != Liveness::Dead) {
            for &edge in function.pred_edges(live.block).iter().filter(|&&edge| !context.is_blocked(edge)) {
                // A hoisted constant is not live before its loop.
                let pred = value
                    .find_block(function.edges()[edge].from)
                    .filter(|pred| pred.live_out != Liveness::Dead);
                let before = pred.map_or(State::ABSENT, |pred| self.block_ends[pred.block][1]);
                let after = self.block_ends[live.block][0];
                self.add_load(
                    &cursor,
                    Site::Edge(edge),
                    [before.in_register, after.in_register],
                    live.live_in,
                );
                if live.live_in == Liveness::Required {
                    cursor.is_constant = pred.is_some_and(|pred| pred.constants[1].is_some());
                    self.add_store(
                        cursor.vreg,
                        cursor.is_constant,
                        Site::Edge(edge),
                        [before.dirty, after.dirty],
                    );
                }
            }
        }
        let vars = first..self.model.program.costs.next_idx();
        if !vars.is_empty() {
            self.model
                .program
                .groups
                .push(Group { vars, mode: (cursor.mode != ZERO).then_some(cursor.mode) });
        }
    }

    fn add_block(&mut self, cursor: &mut Cursor, live: &LiveBlock) {
        let (context, function) = (self.context, self.context.analyses.function);
        let block = &function.blocks()[live.block];
        cursor.frequency = context.get_block_frequency(live.block);
        let references = context.values[cursor.vreg].get_block_references(function, live.block);
        let mut references = SmallVec::<Reference, 4>::from(references);
        let exit_bundle = context.find_exit_bundle(live.block, cursor.vreg);
        // Where the outgoing edges can hold no load, one may precede the terminator.
        if (exit_bundle.is_some() || self.frame.is_boundary(block.last()) && block.last() != block.label())
            && live.live_out != Liveness::Dead
            && references.last().is_none_or(|last| last.inst != block.last())
        {
            references.push(Reference { inst: block.last(), flags: UseFlags::empty() });
        }
        // The liveness before each reference, and then at the end of the block.
        let mut liveness = SmallVec::<Liveness, 5>::from_iter([live.live_out]);
        for reference in references.iter().rev() {
            liveness.push(reference.compute_liveness_before(liveness[liveness.len() - 1]));
        }
        liveness.reverse();

        (cursor.point, cursor.state) = (block.start(), State::ABSENT);
        cursor.is_constant = live.constants[0].is_some();
        if live.live_in != Liveness::Dead {
            self.enter_block(cursor, live);
        }
        for (index, &reference) in references.iter().enumerate() {
            let bundle = exit_bundle.filter(|_| reference.inst == block.last());
            self.add_reference(cursor, reference, [liveness[index], liveness[index + 1]], bundle);
        }
        if live.live_out != Liveness::Dead {
            let var = exit_bundle.map(|bundle| self.get_bundle_state(cursor, bundle).in_register);
            self.add_gap(cursor, block.end(), var);
            self.block_ends[live.block][1] = cursor.state;
        }
    }

    fn enter_block(&mut self, cursor: &mut Cursor, live: &LiveBlock) {
        let label = self.context.analyses.function.blocks()[live.block].label();
        let bundle = self.context.bundles[live.block][0];
        // A value that is live into the function is undefined, and needs no store.
        let may_be_dirty = live.live_in == Liveness::Required && live.block != BlockId::ENTRY;
        let mut entry = match bundle {
            Some(bundle) => self.get_bundle_state(cursor, bundle),
            None => self.add_state(cursor, may_be_dirty && !cursor.is_constant),
        };
        if let Some(def) = live.constants[0] {
            entry.dirty = self.get_constant_dirty(cursor, def);
        }
        entry.dirty = if may_be_dirty { entry.dirty } else { ZERO };
        // A hoisted constant has no def left, so it must be materialized even where it was undefined.
        if live.block == BlockId::ENTRY && cursor.has_slot == ZERO {
            self.require_implication(cursor, entry.in_register, ZERO);
        }
        self.block_ends[live.block][0] = entry;
        cursor.state = entry;
        // Otherwise the first gap starts with the block, and the value leaves its register on the edges.
        if bundle.is_some() || self.frame.is_boundary(label) {
            self.add_piece(cursor, label.late() + 1, entry.in_register);
            if !cursor.is_constant {
                self.add_optional_store(cursor, label, entry.dirty);
            }
        }
    }

    fn add_state(&mut self, cursor: &Cursor, may_be_dirty: bool) -> State {
        let program = &mut self.model.program;
        let dirty = if may_be_dirty && cursor.has_slot != ZERO { program.add_var() } else { ZERO };
        State { in_register: program.add_var(), dirty }
    }

    fn get_bundle_state(&mut self, cursor: &mut Cursor, bundle: BundleId) -> State {
        if !cursor.bundles.contains_key(&bundle) {
            let state = self.add_state(cursor, true);
            cursor.bundles.insert(bundle, state);
        }
        cursor.bundles[&bundle]
    }

    /// The defs that cannot become stores share the mode variable, since storing one requires a register.
    fn get_constant_dirty(&mut self, cursor: &mut Cursor, def: InstId) -> Var {
        let reference = self.context.values[cursor.vreg].find_reference(def);
        let dirty = match reference.is_some_and(|reference| reference.flags.contains(UseFlags::FOLDABLE)) {
            true => cursor.constant_dirty.entry(def).or_default(),
            false => &mut cursor.mode,
        };
        if *dirty == ZERO {
            *dirty = self.model.program.add_var();
        }
        *dirty
    }

    fn require_implication(&mut self, cursor: &Cursor, premise: Var, conclusion: Var) {
        self.model.program.add_clause(Clause::new(premise, conclusion, FORBIDDEN, cursor.frequency));
    }

    /// Covers the points up to `end` with `var`.
    fn add_piece(&mut self, cursor: &mut Cursor, end: Point, var: Var) {
        self.model.pieces[cursor.vreg].push(Piece { segment: Segment { start: cursor.point, end }, var });
        if !cursor.is_constant {
            self.require_implication(cursor, cursor.state.dirty, var);
        }
        (cursor.point, cursor.state.in_register) = (end, var);
    }

    /// Covers the points up to `end`, if there are any, with `var` or a new variable.
    fn add_gap(&mut self, cursor: &mut Cursor, end: Point, var: Option<Var>) {
        if cursor.point == end {
            return;
        }
        let function = self.context.analyses.function;
        let starts_block = function.blocks()[function.block_of(cursor.point.inst())].start() == cursor.point;
        let var = match var {
            Some(var) => var,
            None if starts_block || cursor.is_temporary => cursor.state.in_register,
            None => self.model.program.add_var(),
        };
        self.require_implication(cursor, var, cursor.state.in_register);
        self.add_piece(cursor, end, var);
    }

    /// Adds the choice to store the value after `inst`, where `dirty` says whether that is needed at all.
    fn add_optional_store(&mut self, cursor: &mut Cursor, inst: InstId, dirty: Var) {
        cursor.state.dirty = dirty;
        if dirty != ZERO
            && !self.context.analyses.function.insts()[inst].is_terminator()
            && !cursor.is_temporary
        {
            cursor.state.dirty = self.model.program.add_var();
            self.require_implication(cursor, cursor.state.dirty, cursor.state.in_register);
            self.add_store(cursor.vreg, cursor.is_constant, Site::After(inst), [dirty, cursor.state.dirty]);
        }
    }

    /// `liveness` is that before and after `reference`. `bundle` is the one that follows it, if any.
    fn add_reference(
        &mut self,
        cursor: &mut Cursor,
        reference: Reference,
        liveness: [Liveness; 2],
        bundle: Option<BundleId>,
    ) {
        let inst = reference.inst;
        let var = if cursor.is_temporary { ONE } else { self.add_operand(cursor, reference) };
        if liveness[0] == Liveness::Dead {
            let is_early = reference.flags.contains(UseFlags::EARLY_CLOBBER);
            (cursor.point, cursor.state) = (if is_early { inst.early() } else { inst.late() }, State::ABSENT);
        } else {
            self.add_gap(cursor, inst.early(), None);
            self.add_load(cursor, Site::After(inst - 1), [cursor.state.in_register, var], liveness[0]);
            if let Some(bundle) = bundle.filter(|_| liveness[1] == Liveness::Required) {
                let dirty = self.get_bundle_state(cursor, bundle).dirty;
                self.add_store(
                    cursor.vreg,
                    cursor.is_constant,
                    Site::After(inst - 1),
                    [cursor.state.dirty, dirty],
                );
                (cursor.state.dirty, cursor.is_constant) = (dirty, false);
            }
        }
        let previous = cursor.state.in_register;
        self.add_piece(cursor, inst.late() + usize::from(reference.writes()), var);
        cursor.is_constant &= !reference.writes();
        if self.is_constant_def(cursor, reference) {
            cursor.state.dirty = self.get_constant_dirty(cursor, inst);
            self.add_store(cursor.vreg, cursor.is_constant, Site::After(inst), [ONE, cursor.state.dirty]);
            if cursor.state.dirty == cursor.mode {
                let needs_register = Clause::new(ONE, var, FORBIDDEN, cursor.frequency);
                self.model.program.add_clause(needs_register.with_alternative(cursor.mode));
            }
            cursor.is_constant = true;
        } else if liveness[1] != Liveness::Required || reference.is_implicit_def() {
            cursor.state.dirty = ZERO;
        } else if reference.writes() {
            let dirty = if cursor.kind == ValueKind::Plain { var } else { cursor.has_slot };
            self.require_implication(cursor, dirty, var);
            self.add_optional_store(cursor, inst, dirty);
        }
        self.estimate_copy_cost(cursor, reference, previous);
    }

    fn is_constant_def(&self, cursor: &Cursor, reference: Reference) -> bool {
        self.context.values[cursor.vreg].has_constant_defs
            && find_constant_def(self.context.analyses.function, reference).is_some()
    }

    /// Charges a copy to or from a physical register if the value is presumably in a callee-saved register
    /// there. A load or a store would replace the copy.
    fn estimate_copy_cost(&mut self, cursor: &Cursor, reference: Reference, previous: Var) {
        let operands = self.context.analyses.function.operands(reference.inst);
        if cursor.crosses_call
            && reference.flags.contains(UseFlags::COPY)
            && operands.iter().any(|operand| operand.reg.as_physical().is_some())
        {
            let cost = cursor.frequency * f64::from(self.context.analyses.target.costs().copy);
            self.model
                .program
                .add_cost(if reference.writes() { cursor.state.in_register } else { previous }, cost);
        }
    }

    /// Returns the *in register* variable of `reference`, and charges for the instruction in either case.
    fn add_operand(&mut self, cursor: &Cursor, reference: Reference) -> Var {
        let (function, inst) = (self.context.analyses.function, reference.inst);
        let is_remat_def =
            reference.writes() && cursor.kind != ValueKind::Plain || self.is_constant_def(cursor, reference);
        let (program, frequency) = (&mut self.model.program, cursor.frequency);
        if reference.is_optional() || reference.is_implicit_def() {
            return program.add_var();
        }
        if is_remat_def {
            let (var, cost) = (
                program.add_var(),
                frequency * self.remat_weight * f64::from(get_remat_cost(function, inst)),
            );
            program.add_cost(var, cost);
            // The def of a derived value is not charged if it is kept, but credited if it is deleted.
            if matches!(cursor.kind, ValueKind::Derived(_)) {
                self.is_kept[inst] = var;
                program.offset -= cost;
            }
            return var;
        }
        let (is_kept, fold_cost) = (
            self.is_kept[inst],
            compute_fold_cost(self.context, self.frame, self.remat_weight, cursor.kind, reference),
        );
        let fold_cost = if cursor.is_constant && reference.reads() { FORBIDDEN } else { fold_cost };
        if is_kept == ONE && fold_cost == FORBIDDEN {
            return ONE;
        }
        let var = program.add_var();
        program.add_clause(Clause::new(is_kept, var, fold_cost * frequency, frequency));
        if fold_cost != FORBIDDEN {
            let needs_register = Clause::new(is_kept, var, FORBIDDEN, frequency);
            if cursor.has_slot > ONE {
                program.add_clause(needs_register.clone().with_alternative(cursor.has_slot));
            }
            let data = &function.insts()[inst];
            if !data.flags.contains(InstFlags::STACK_MAP) || data.kind == InstKind::Copy {
                for &other in &self.foldable[inst] {
                    program.add_clause(needs_register.clone().with_alternative(other));
                }
                self.foldable[inst].push(var);
            }
        }
        var
    }

    /// The clauses follow once the inputs of derived values have variables.
    fn add_load(&mut self, cursor: &Cursor, site: Site, in_register: [Var; 2], liveness: Liveness) {
        self.loads.push(LoadSite {
            site,
            vreg: cursor.vreg,
            in_register,
            liveness,
            has_slot: cursor.has_slot,
        });
    }
}
