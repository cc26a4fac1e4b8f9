//! Which instructions need the stack frame, as LLVM's shrink-wrapping sees it.

use std::cell::OnceCell;

use alloc_core::{InstFlags, PReg};

use crate::mir::cursor::split_once;
use crate::mir::ir::PointerBases;
use crate::mir::{Arg, MirInst, ParsedFunction};
use crate::targets::OpcodeFlags;

impl<'a> ParsedFunction<'a> {
    /// Whether callee-saved registers may be saved later than on entry.
    pub fn shrink_wraps(&self) -> bool {
        if let Some(state) = &self.module.compiler_state {
            return state.shrink_wraps;
        }
        let opts_out = self.definition.has(b" sanitize_") || self.definition.has(b" optnone");
        self.subtarget.isa().shrink_wraps() && !opts_out
    }

    /// The analysis of which instructions need the stack frame.
    pub(in crate::mir) fn analyze_frame_uses(&self) -> FrameUses<'_, 'a> {
        FrameUses::new(self)
    }
}

/// Computes each instruction's [`InstFlags::USES_FRAME`] and [`InstFlags::MAY_ACCESS_STACK`].
pub struct FrameUses<'l, 'a> {
    parsed: &'l ParsedFunction<'a>,
    /// Set if the prologue must be in the entry block anyway, so that memory operands need no analysis.
    needs_frame_on_entry: bool,
    pointers: OnceCell<PointerBases<'a>>,
}

impl<'l, 'a> FrameUses<'l, 'a> {
    pub(super) fn new(parsed: &'l ParsedFunction<'a>) -> Self {
        let calls_on_entry = parsed.get_block_insts(0).iter().any(|inst| inst.is(OpcodeFlags::CALL_FRAME));
        Self {
            parsed,
            needs_frame_on_entry: calls_on_entry || !parsed.shrink_wraps(),
            pointers: OnceCell::new(),
        }
    }

    /// The frame-related flags of `inst`.
    #[inline(always)]
    pub fn flags(&self, inst: &MirInst) -> InstFlags {
        let mut flags = InstFlags::empty();
        flags.set(InstFlags::USES_FRAME, self.uses_frame(inst));
        flags.set(
            InstFlags::MAY_ACCESS_STACK,
            inst.is(OpcodeFlags::MAY_LOAD | OpcodeFlags::MAY_STORE) && !self.accesses_no_stack_memory(inst),
        );
        flags
    }

    fn uses_frame(&self, inst: &MirInst) -> bool {
        let target = self.parsed.target();
        let is_frame_register = |reg: PReg| {
            let is_stack_pointer = self.parsed.subtarget.isa().is_stack_pointer(reg);
            target.is_reserved(reg)
                && (is_stack_pointer && !inst.is(OpcodeFlags::CALL) || !target.saves(reg).is_empty())
        };
        let is_frame_operand = |arg: &Arg| match arg {
            Arg::Reg(arg) => arg.reg.as_physical().is_some_and(is_frame_register),
            Arg::Text(text) => text.starts_with("%stack.") || text.starts_with("%fixed-stack."),
            _ => false,
        };
        inst.is(OpcodeFlags::CALL_FRAME)
            || inst.is(OpcodeFlags::CALL) && !inst.is(OpcodeFlags::RETURN)
            || self.parsed.args(inst).iter().any(is_frame_operand)
    }

    fn accesses_no_stack_memory(&self, inst: &MirInst) -> bool {
        if self.needs_frame_on_entry
            || inst.is(OpcodeFlags::CALL | OpcodeFlags::SIDE_EFFECTS)
            || inst.memory.is_empty()
        {
            return false;
        }
        inst.accesses().all(|access| {
            let address = if inst.is(OpcodeFlags::MAY_LOAD) { split_once(access, b" from ") } else { None };
            let address =
                address.or_else(|| split_once(access, b" into ")).or_else(|| split_once(access, b" on "));
            let address = address.map_or("", |(_, address)| address);
            match address.strip_prefix("%ir.") {
                Some(value) => {
                    self.pointers.get_or_init(|| self.parsed.definition.pointers()).is_outside_frame(value)
                }
                None if address.starts_with('`') => address.contains('@'),
                None => ["@", "constant-pool", "jump-table"].iter().any(|start| address.starts_with(start)),
            }
        })
    }
}
