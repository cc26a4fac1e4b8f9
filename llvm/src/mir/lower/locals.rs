//! Lowers the arguments and copies of a target with locals instead of registers (WebAssembly).

use alloc_core::VReg;
use hashbrown::HashMap;

use super::Lowering;
use crate::mir::yaml::Token;
use crate::mir::{Arg, MirInst, Result, error};

impl Lowering<'_, '_> {
    /// If `inst` is an `ARGUMENT_*` pseudo-instruction, the argument's index and its register.
    pub(super) fn match_argument(&self, inst: &MirInst) -> Option<(usize, VReg)> {
        if !(self.target.spec().has_locals && inst.name.starts_with("ARGUMENT_")) {
            return None;
        }
        let [Arg::Reg(def), index, ..] = self.parsed.args(inst) else { return None };
        Some((index.as_immediate()?.try_into().ok()?, self.vregs[def.reg.as_virtual()?]?))
    }

    /// Whether `opcode` is a typed copy such as `COPY_I32`.
    pub(super) fn is_local_copy(&self, opcode: &str) -> bool {
        let is_type =
            |name: &str| self.parsed.subtarget.isa().find_class(&name.to_ascii_lowercase()).is_some();
        self.target.spec().has_locals && opcode.strip_prefix("COPY_").is_some_and(is_type)
    }

    /// Returns a register for each parameter in the function's signature, creating one for each unused
    /// parameter.
    pub(super) fn lower_parameters(&mut self) -> Result<Vec<VReg>> {
        if !self.target.spec().has_locals {
            return Ok(Vec::new());
        }
        let (parsed, mut arguments) = (self.parsed, HashMap::new());
        for inst in &parsed.insts {
            if let Some((index, vreg)) = self.match_argument(inst)
                && arguments.insert(index, (vreg, inst.line)).is_some()
            {
                return error(inst.line, format!("argument {index} is named twice"));
            }
        }

        let info = parsed.header.find_section("machineFunctionInfo");
        let tokens = info.iter().flat_map(|section| section.tokens());
        let after_key = tokens.skip_while(|token| !matches!(token, Token::Field("params", _))).skip(1);
        let types = after_key.take_while(|token| !matches!(token, Token::Field(..)));
        let mut parameters = Vec::new();
        for name in types.filter_map(|token| if let Token::Scalar(name) = token { Some(name) } else { None })
        {
            // Every vector type, such as `v4f32`, is one class.
            let Some(class) =
                parsed.subtarget.isa().find_class(if name.starts_with('v') { "v128" } else { name })
            else {
                return error(
                    info.map_or(parsed.line, |info| info.get_line_of(name)),
                    format!("`{name}` is not a type"),
                );
            };
            parameters.push(match arguments.remove(&parameters.len()) {
                None => self.builder.add_vreg(class),
                Some((vreg, _)) if self.builder.vreg_class(vreg) == class => vreg,
                Some((_, line)) => {
                    return error(line, format!("this argument's type is {name} in `params:`"));
                }
            });
        }
        match arguments.into_iter().min() {
            Some((index, (_, line))) => error(line, format!("`params:` does not list argument {index}")),
            None => Ok(parameters),
        }
    }
}
