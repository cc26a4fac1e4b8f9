//! Determines which instructions are rematerializable, and at what cost.
//!
//! An instruction qualifies if it has one untied def and no side effect, loads only invariant memory, and
//! reads no physical register that can change. Virtual register inputs are allowed: the spiller checks that
//! they are available at the use. Unlike LLVM, any pure function of virtual registers qualifies.

mod expansion;

use alloc_core::{InstKind, OperandFlags, PReg, RematCost};

use super::Lowering;
use crate::mir::cursor::{parse_leading_number, split_once};
use crate::mir::{Arg, MirInst, ParsedFunction, RegArg, RegFlags};
use crate::targets::{OpcodeFlags, UnitSet};

impl ParsedFunction<'_> {
    /// The cost of one execution of `inst`, which must only compute or load a value.
    pub fn remat_cost(&self, inst: &MirInst) -> RematCost {
        let inputs = &self.args(inst)[inst.defs..];
        let is_zero = |arg: &Arg| match arg.as_reg() {
            Some(arg) => arg.reg.as_physical().is_some_and(|reg| self.target().register(reg).constant),
            None => arg.as_immediate() == Some(0),
        };
        if let Some(cost) = self.get_expansion_cost(inst) {
            cost
        } else if inst.is(OpcodeFlags::MAY_LOAD) {
            RematCost::Load
        } else if inst.is(OpcodeFlags::CHEAP)
            || inst.is(OpcodeFlags::CHEAP_IF_ZERO) && inputs.iter().any(is_zero)
        {
            RematCost::Cheap
        } else {
            RematCost::Plain
        }
    }

    /// Whether `inst` loads only dereferenceable, invariant memory.
    pub(in crate::mir) fn is_invariant_load(&self, inst: &MirInst) -> bool {
        let is_immutable = |source: &str| {
            let objects = &self.header.fixed_stack;
            let index = parse_leading_number(source)
                .and_then(|(id, _)| objects.binary_search_by_key(&id, |object| object.id).ok());
            index.is_some_and(|index| objects[index].is_immutable)
        };
        let Some((access_flags, source)) = split_once(inst.memory, b"load ") else { return false };
        let source = split_once(source, b" from ").map_or("", |(_, source)| source);
        let is_constant = ["got", "constant-pool", "jump-table"].iter().any(|name| source.starts_with(name))
            || source.strip_prefix("%fixed-stack.").is_some_and(is_immutable)
            || access_flags.contains("dereferenceable invariant");
        is_constant
            && !access_flags.contains("volatile")
            && inst.accesses().count() == 1
            && !is_ordered(inst.memory)
    }
}

fn is_ordered(memory: &str) -> bool {
    [" monotonic ", " acquire ", " seq_cst "].iter().any(|ordering| memory.contains(ordering))
}

impl Lowering<'_, '_> {
    /// The cost of `inst` if it is rematerializable. `self.operands` must hold its operands.
    pub(super) fn classify_remat(&self, inst: &MirInst, kind: InstKind) -> Option<RematCost> {
        let (def, other_operands) = self.operands.split_first()?;
        let excluded = OpcodeFlags::META
            | OpcodeFlags::CALL
            | OpcodeFlags::TERMINATOR
            | OpcodeFlags::MAY_STORE
            | OpcodeFlags::SIDE_EFFECTS
            | OpcodeFlags::VARIADIC;
        let constrained = OperandFlags::TIED | OperandFlags::EARLY_CLOBBER;
        if inst.is(excluded) || !def.is_def() || def.is_partial_def() || def.flags.intersects(constrained) {
            return None;
        }
        def.reg.as_virtual()?;
        if kind == InstKind::Copy {
            let is_constant =
                other_operands[0].reg.as_physical().is_some_and(|reg| self.target.register(reg).constant);
            return (is_constant && inst.name == "COPY").then_some(RematCost::Cheap);
        }

        let mut inputs = other_operands.iter().filter(|operand| operand.reg.as_virtual().is_some());
        // A pure function of its operands is safe to repeat, even if LLVM does not mark it rematerializable.
        let is_pure =
            inst.is(OpcodeFlags::REMAT) || inputs.clone().next().is_some() && !inst.is(OpcodeFlags::MAY_LOAD);
        let is_repeatable = is_pure
            && inst.defs == 1
            && inst.opcode.classes.first().is_some_and(Option::is_some)
            && inputs.all(|input| input.is_read() && input.reg != def.reg)
            && (!inst.is(OpcodeFlags::MAY_RAISE) || inst.modifiers.contains("nofpexcept"))
            && (!inst.is(OpcodeFlags::MAY_LOAD) || self.parsed.is_invariant_load(inst))
            && split_once(inst.attributes, b"instr-symbol").is_none()
            && self.has_only_invariant_physical_registers(inst);
        is_repeatable.then(|| self.parsed.remat_cost(inst))
    }

    /// Whether the physical registers that `inst` names allow it to be repeated anywhere in the function.
    fn has_only_invariant_physical_registers(&self, inst: &MirInst) -> bool {
        let is_fixed =
            |reg: PReg| self.target.register(reg).constant || self.target.register(reg).name == "rip";
        // As in LLVM, a reserved register that the function never writes is constant: AArch64's `$vg`,
        // or x87's control word. Likewise one that it never reads may be clobbered.
        // The stack pointer is excluded because the prologue, which is added later, writes it.
        let is_unaccessed = |reg: PReg, select: fn(&PhysicalAccesses) -> UnitSet| {
            let accesses = || self.physical_accesses.get_or_init(|| PhysicalAccesses::collect(self.parsed));
            inst.is(OpcodeFlags::REMAT)
                && self.target.is_reserved(reg)
                && !self.parsed.subtarget.isa().is_stack_pointer(reg)
                && !select(accesses()).intersects(self.parsed.subtarget.isa().units(reg))
        };
        self.parsed.regs(inst).all(|arg| match arg.reg.as_physical() {
            Some(reg) if arg.is_def() => {
                arg.flags.contains(RegFlags::DEAD)
                    && (inst.opcode.flag_safe.is_some() || is_unaccessed(reg, |accesses| accesses.read))
            }
            Some(reg) => is_fixed(reg) || is_unaccessed(reg, |accesses| accesses.written),
            None => !self.is_deferred(arg),
        })
    }
}

/// Whether `arg`, operand `index` of `inst`, is an undefined use that is tied to the def of an instruction that
/// LLVM rematerializes, such as the passthru operand of RISC-V's `vid.v`. It is lowered as part of the def.
#[inline(always)]
pub(super) fn is_undefined_passthru(inst: &MirInst, index: usize, arg: &RegArg) -> bool {
    arg.is_undef() && inst.is(OpcodeFlags::REMAT) && inst.opcode.ties.contains(&(0, index))
}

/// The units of the physical registers that a function's operands name.
#[derive(Default)]
pub(super) struct PhysicalAccesses {
    read: UnitSet,
    written: UnitSet,
}

impl PhysicalAccesses {
    fn collect(parsed: &ParsedFunction) -> Self {
        let mut accesses = Self::default();
        for arg in parsed.args.iter().filter_map(Arg::as_reg) {
            let Some(reg) = arg.reg.as_physical() else { continue };
            let units = if arg.is_def() { &mut accesses.written } else { &mut accesses.read };
            *units |= parsed.subtarget.isa().units(reg);
        }
        accesses
    }
}
