//! x86-64 memory forms that read the address of a rematerializable load instead of a spill slot.
//!
//! This module is trusted.

use std::ops::Range;

use alloc_core::{InstId, OperandId};

use super::matcher::{Binding, Matcher};
use crate::mir::Arg;
use crate::mir::cursor::parse_leading_number;
use crate::mir::yaml::unquote;
use crate::targets::OpcodeFlags;

/// The x86-64 instructions that LLVM folds as a load of a new constant pool entry, with its value.
const POOLED_CONSTANTS: [(&[&str], &str); 7] = [
    (&["FsFLD0SS", "AVX512_FsFLD0SS"], "float 0.000000e+00"),
    (&["FsFLD0SD", "AVX512_FsFLD0SD"], "double 0.000000e+00"),
    (&["V_SET0", "AVX512_128_SET0"], "<4 x i32> zeroinitializer"),
    (&["AVX_SET0", "AVX512_256_SET0"], "<8 x i32> zeroinitializer"),
    (&["AVX512_512_SET0"], "<16 x i32> zeroinitializer"),
    (&["V_SETALLONES"], "<4 x i32> splat (i32 -1)"),
    (&["AVX2_SETALLONES"], "<8 x i32> splat (i32 -1)"),
];

/// The x86-64 loads that fill their def with the bytes at their address, unchanged.
const PLAIN_LOADS: [&str; 9] =
    ["MOV8rm", "MOV16rm", "MOV32rm", "MOV64rm", "MOVSSrm_alt", "MOVSDrm_alt", "MOVAP", "MOVUP", "MOVDQ"];

impl Matcher<'_> {
    /// Returns the locations of the inputs of `origin` if the memory at the `address` operands of an output
    /// instruction holds its result, as far as the folded operand `folded` reads it.
    pub(super) fn bind_folded_load(
        &self,
        origin: InstId,
        output_index: usize,
        (folded, address): &(OperandId, Range<usize>),
    ) -> Option<Binding> {
        let input_index = self.mir.sources[origin].start;
        let (load, function) = (&self.input.insts[input_index], &self.mir.function);
        let address = self.output.args(&self.output.insts[output_index]).get(address.clone())?;
        let get_size = |id| self.target.class(self.get_operand(id).class).spill_size;
        let def = function.operand_ids(origin).start;
        (self.is_rematerializable(input_index) && get_size(def) == get_size(*folded)).then_some(())?;

        let mut binding = Binding::default();
        if let Some(&(_, expected)) = POOLED_CONSTANTS.iter().find(|(names, _)| names.contains(&load.name)) {
            return (unquote(self.find_pooled_constant(address)?) == expected).then_some(binding);
        }
        let name = load.name.strip_prefix('V').unwrap_or(load.name).replace("Zrm_alt", "rm_alt");
        let is_plain =
            PLAIN_LOADS.iter().any(|prefix| name.starts_with(prefix)) && load.is(OpcodeFlags::MAY_LOAD);
        (is_plain && load.opcode.classes.len() == 1 + address.len()).then_some(())?;
        address.iter().zip(1..).try_for_each(|(arg, index)| self.bind_arg(load, index, arg, &mut binding))?;
        Some(binding)
    }

    /// The value of the constant pool entry that an x86-64 `address` names.
    fn find_pooled_constant(&self, address: &[Arg]) -> Option<&str> {
        let [base, Arg::Text("1"), Arg::Text("$noreg"), Arg::Text(entry), Arg::Text("$noreg")] = address
        else {
            return None;
        };
        let is_pc = |reg| self.target.register(reg).name == "rip";
        let is_absolute = base.as_text() == Some("$noreg") || is_pc(base.as_reg()?.reg.as_physical()?);
        let (index, offset) = parse_leading_number(entry.strip_prefix("%const.")?)?;
        self.constants.get(index as usize).copied().filter(|_| is_absolute && offset.is_empty())
    }
}
