//! Validates operands: index ranges, classes, ties and foldability.

use hashbrown::HashSet;
use oxc_index::{IndexVec, index_vec};

use super::{InvalidFunction, MAX_OPERANDS, locate_error, require};
use crate::ir::{DebugValue, Function, InstId, Operand, OperandFlags, VReg};
use crate::target::{ClassId, SubRegIdx, Target};

pub(super) struct OperandValidator<'a> {
    function: &'a Function,
    target: &'a Target,
    defined: IndexVec<VReg, bool>,
    read: IndexVec<VReg, bool>,
    valid_classes: IndexVec<ClassId, bool>,
    /// The (declared class, operand class, sub-register index) triples that have been validated.
    valid_accesses: HashSet<(ClassId, ClassId, SubRegIdx)>,
}

impl<'a> OperandValidator<'a> {
    pub fn new(function: &'a Function) -> Self {
        let vreg_count = function.vreg_classes().len();
        Self {
            function,
            target: function.target(),
            defined: index_vec![false; vreg_count],
            read: index_vec![false; vreg_count],
            valid_classes: index_vec![false; function.target().spec().classes.len()],
            valid_accesses: HashSet::with_capacity(14),
        }
    }

    pub fn define_parameters(&mut self) -> Result<(), String> {
        for &vreg in &self.function.parameters {
            require!(self.target.spec().has_locals, "only a target with locals has parameters");
            require!(vreg.index() < self.defined.len(), "the parameter {vreg} was never declared");
            require!(
                !std::mem::replace(&mut self.defined[vreg], true),
                "{vreg} is listed twice as a parameter"
            );
        }
        Ok(())
    }

    /// Checks the operands of `inst`, and returns whether any is physical.
    pub fn check_operands(&mut self, inst: InstId) -> Result<bool, String> {
        let operands = self.function.operands(inst);
        require!(
            operands.len() <= MAX_OPERANDS,
            "the instruction has {} operands; the limit is {MAX_OPERANDS}",
            operands.len()
        );
        let mut has_physical = false;
        for operand in operands {
            match operand.reg.as_virtual() {
                Some(vreg) => self.check_virtual(vreg, operand)?,
                None => has_physical = self.check_physical(operand).map(|()| true)?,
            }
            if operand.flags.intersects(!(OperandFlags::DEF | OperandFlags::UNDEF)) {
                self.check_constraints(operand, operands)?;
            }
        }
        Ok(has_physical)
    }

    pub fn check_debug_values(&self) -> Result<(), InvalidFunction> {
        let function = self.function;
        let mut previous = InstId::new(0);
        for (id, value) in function.debug_values.iter_enumerated() {
            self.check_debug_value(value, previous).map_err(|message| InvalidFunction {
                inst: function.insts().get(value.after).map(|_| value.after),
                message: format!("debug value {id}: {message}"),
            })?;
            previous = value.after;
        }
        Ok(())
    }

    fn check_debug_value(&self, value: &DebugValue, previous: InstId) -> Result<(), String> {
        require!(
            self.function.insts().get(value.after).is_some_and(|inst| !inst.is_terminator()),
            "it must follow an instruction that is not a terminator"
        );
        require!(value.after >= previous, "debug values must be in layout order");
        require!(value.operands.len() <= MAX_OPERANDS, "it has more than {MAX_OPERANDS} operands");
        for &(vreg, sub) in &value.operands {
            require!(vreg.index() < self.function.vreg_classes().len(), "{vreg} was never declared");
            require!(
                sub.index() < self.target.spec().sub_reg_indices.len(),
                "the target does not have {sub}"
            );
        }
        Ok(())
    }

    /// Reports the first read of a virtual register that has no def.
    pub fn check_all_reads_defined(self) -> Result<(), InvalidFunction> {
        let is_undefined = |vreg: VReg| self.read[vreg] && !self.defined[vreg];
        if !self.read.indices().any(is_undefined) {
            return Ok(());
        }
        for inst in self.function.insts().indices() {
            let reads = self.function.operands(inst).iter().filter(|operand| operand.is_read());
            if let Some(vreg) =
                reads.filter_map(|read| read.reg.as_virtual()).find(|&vreg| is_undefined(vreg))
            {
                return Err(locate_error(inst)(format!("{vreg} is read, but never defined")));
            }
        }
        Ok(())
    }

    fn check_physical(&self, operand: &Operand) -> Result<(), String> {
        require!(!self.target.spec().has_locals, "a target with locals has no physical operands");
        let registers = &self.target.spec().registers;
        require!(
            operand.reg.as_physical().is_some_and(|reg| reg.index() < registers.len()),
            "the target does not have {:?}",
            operand.reg
        );
        require!(
            operand.sub == SubRegIdx::WHOLE,
            "{} is physical, so it takes no sub-register index",
            self.format_reg(operand)
        );
        require!(
            !operand.flags.contains(OperandFlags::FOLDABLE),
            "{} is physical, so it cannot be foldable",
            self.format_reg(operand)
        );
        Ok(())
    }

    fn check_virtual(&mut self, vreg: VReg, operand: &Operand) -> Result<(), String> {
        let Some(&declared_class) = self.function.vreg_classes().get(vreg) else {
            return Err(format!("{vreg} was never declared"));
        };
        self.defined[vreg] |= operand.is_def();
        self.read[vreg] |= operand.is_read();
        if !self.valid_classes[declared_class] {
            self.check_class(vreg, declared_class)?;
            self.valid_classes[declared_class] = true;
        }
        let is_plain = operand.class == declared_class && operand.sub == SubRegIdx::WHOLE;
        if !is_plain && self.valid_accesses.insert((declared_class, operand.class, operand.sub)) {
            self.check_access(vreg, declared_class, operand)?;
        }
        Ok(())
    }

    fn check_class(&self, vreg: VReg, declared_class: ClassId) -> Result<(), String> {
        require!(
            self.target.spec().has_locals || !self.target.order(declared_class).regs().is_empty(),
            "{vreg} is of class {}, which has no allocatable register",
            self.target.class(declared_class).name
        );
        self.check_subset(vreg, declared_class, self.target.widest_class(declared_class))
    }

    fn check_access(&self, vreg: VReg, declared_class: ClassId, operand: &Operand) -> Result<(), String> {
        let (target, spec) = (self.target, self.target.spec());
        require!(operand.class.index() < spec.classes.len(), "the target does not have {}", operand.class);
        self.check_subset(vreg, declared_class, operand.class)?;
        self.check_subset(vreg, operand.class, target.widest_class(declared_class))?;

        let Some(index) = spec.sub_reg_indices.get(operand.sub) else {
            return Err(format!("the target does not have {}", operand.sub));
        };
        require!(!spec.has_locals || operand.sub == SubRegIdx::WHOLE, "a local has no sub-registers");
        for &reg in target.order(operand.class).regs() {
            require!(
                target.sub_reg(reg, operand.sub).is_some(),
                "{vreg} may be in ${} of class {}, which has no sub-register {}",
                target.register(reg).name,
                target.class(operand.class).name,
                index.name
            );
        }
        require!(
            !target.tracks_lanes(declared_class) || !target.lanes(declared_class, operand.sub).is_empty(),
            "sub-register {} names no lane of {vreg}",
            index.name
        );
        Ok(())
    }

    fn check_subset(&self, vreg: VReg, inner: ClassId, outer: ClassId) -> Result<(), String> {
        let target = self.target;
        match target.order(inner).regs().iter().find(|&&reg| !target.order(outer).contains(reg)) {
            None => Ok(()),
            Some(&reg) => Err(format!(
                "an operand's class must contain the class of {vreg} and be a subset of its widest class, \
                 but {} has ${} and {} does not",
                target.class(inner).name,
                target.register(reg).name,
                target.class(outer).name
            )),
        }
    }

    fn check_constraints(&self, operand: &Operand, operands: &[Operand]) -> Result<(), String> {
        let iter_same_reg = || operands.iter().filter(|other| other.reg == operand.reg);
        let is_tied = |operand: &Operand| operand.flags.contains(OperandFlags::TIED);
        require!(
            !is_tied(operand)
                || iter_same_reg().any(|other| is_tied(other) && other.is_def() != operand.is_def()),
            "{} is tied, but the instruction has no tied {} of the same register",
            self.format_reg(operand),
            if operand.is_def() { "use" } else { "def" }
        );
        require!(
            !operand.flags.contains(OperandFlags::FOLDABLE)
                || iter_same_reg().all(|other| other.flags.contains(OperandFlags::FOLDABLE)),
            "{} must be foldable in all of the instruction's operands or in none",
            self.format_reg(operand)
        );
        if !operand.flags.contains(OperandFlags::EARLY_CLOBBER) {
            return Ok(());
        }
        require!(operand.is_def(), "{} is a use, so it cannot be an early clobber", self.format_reg(operand));
        let lanes =
            |operand: &Operand| self.target.spec().sub_reg_indices.get(operand.sub).map(|sub| sub.lanes);
        let conflicts = |other: &Operand| {
            let overlaps = lanes(operand).zip(lanes(other)).is_some_and(|(a, b)| a.intersects(b));
            other.is_read() && overlaps && !(is_tied(operand) && is_tied(other))
        };
        require!(
            operand.reg.as_physical().is_some() || !iter_same_reg().any(conflicts),
            "{} is an early clobber, and is also read by an operand that it is not tied to",
            self.format_reg(operand)
        );
        Ok(())
    }

    fn format_reg(&self, operand: &Operand) -> String {
        match operand.reg.as_physical() {
            Some(reg) => format!("${}", self.target.register(reg).name),
            None => format!("{:?}", operand.reg),
        }
    }
}
