//! Parsers for debug values and debug edits.

use alloc_core::debug::{DebugEdit, DebugOperands, DebugValueId, Variable};
use alloc_core::{InsertPoint, Inst, OperandFlags};
use smallvec::SmallVec;

use super::FunctionParser;
use crate::mutable_function::MutableInst;
use crate::text::edits;
use crate::text::tokens::{Result, Tokens};

impl<'a> FunctionParser<'a, '_> {
    /// Parses `var3 = %x @$r0, %y.low @slot1 [expression 2]`, which follows `!`.
    pub(super) fn parse_debug_value(&mut self, tokens: &mut Tokens<'a>) -> Result<()> {
        if !matches!(self.insert_point, Some(InsertPoint::After(_))) || self.edit_count > 0 {
            return Err(
                "a debug value comes straight after an instruction or label, ahead of its edits".into()
            );
        }
        let variable = match tokens.consume_keyword("_") {
            true => None,
            false => {
                Some(Variable::from_raw(tokens.parse_number("var", "a variable, such as `var0`, or `_`")?))
            }
        };
        let (mut operands, mut locations, mut expression) = (SmallVec::new(), DebugOperands::new(), 0);
        if tokens.consume_symbol("=") {
            tokens.parse_list(|tokens| {
                tokens.expect("%")?;
                operands.push(self.parse_virtual_operand(tokens, OperandFlags::UNDEF)?);
                if tokens.consume_symbol("@") {
                    self.expect_allocated()?;
                    locations.push(edits::parse_location(tokens, self.names)?);
                }
                Ok(())
            })?;
        }
        if tokens.consume_symbol("[") {
            tokens.expect("expression")?;
            expression = tokens.parse_number("", "the expression's number")?;
            tokens.expect("]")?;
        }
        self.allocation.debug.initial.push(locations);
        let debug = Some((variable, expression));
        self.current_block().insts.push(MutableInst {
            mnemonic: "".into(),
            inst: Inst::default(),
            operands,
            debug,
        });
        Ok(())
    }

    /// Parses `d4 $r0, slot1` or `d4 leaves slot1`, which follows `+ debug`.
    pub(super) fn parse_debug_edit(
        &mut self,
        tokens: &mut Tokens<'a>,
        insert_point: InsertPoint,
    ) -> Result<()> {
        let value = DebugValueId::from_raw(tokens.parse_number("d", "a debug value's number, such as `d0`")?);
        let (ends, mut locations) = (tokens.consume_keyword("leaves"), DebugOperands::new());
        tokens.parse_list(|tokens| {
            edits::parse_location(tokens, self.names).map(|location| locations.push(location))
        })?;
        self.allocation.debug.edits.push(DebugEdit {
            insert_point,
            position: self.edit_count,
            value,
            locations,
            ends,
        });
        Ok(())
    }
}
