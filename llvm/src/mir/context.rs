//! Collects what selects a function's subtarget: the triple, the module flags, the IR attributes and `frameInfo`.
//!
//! MIR lists neither the reserved registers nor the stack alignment; LLVM derives both from these inputs.
//! The derivation is in the machine data. A convention, ABI or platform that it lacks is an error.

use memchr::memmem;

use super::cursor::{Cursor, parse_leading_number};
use super::ir::Definition;
use super::yaml::get_offset_in;
use super::{Header, Result, count_lines, error};
use crate::targets::{Context, FrameFact, Isa};

/// The part of a [`Context`] that all functions of a module share.
#[derive(Debug, Default)]
pub(super) struct ModuleContext {
    platform: Option<FrameFact>,
    abi: Option<&'static str>,
    stack_align: Option<u32>,
    has_debug_info: bool,
}

impl ModuleContext {
    /// `triple` is a part of `ir`, or empty.
    pub fn read(isa: &Isa, ir: &str, triple: &str) -> Result<Self> {
        let get_line_of = |part: &str| count_lines(&ir[..get_offset_in(ir, part)]) + 1;
        let find_flag = |key: &str| {
            let start = memmem::find(ir.as_bytes(), key.as_bytes())? + key.len();
            Some(Cursor::new(&ir[start..]).take_line().trim_matches([',', ' ', '}']))
        };
        let platform = isa.find_platform(triple).or_else(|component| {
            let message =
                format!("ralab has no {} data for the platform `{component}` in `{triple}`", isa.name());
            error(get_line_of(triple), message)
        })?;
        let mut context = Self { platform, ..Self::default() };

        if !isa.abis().is_empty()
            && let Some(value) = find_flag(r#"!"target-abi""#)
        {
            let name = value.trim_matches(['!', '"']);
            context.abi = isa.abis().iter().copied().find(|&known| known == name);
            if context.abi.is_none() && !name.is_empty() {
                return error(
                    get_line_of(value),
                    format!("ralab has no {} data for the ABI `{name}`", isa.name()),
                );
            }
        }
        if isa.overrides_stack_align()
            && let Some(value) = find_flag(r#"!"override-stack-alignment""#)
        {
            let align = value.split_once(' ').and_then(|(_type, number)| parse_leading_number(number));
            context.stack_align = match align {
                Some((0, _)) => None,
                Some((align, _)) if align.is_power_of_two() => Some(align),
                _ => {
                    let message = format!("`override-stack-alignment` must be a power of two, not `{value}`");
                    return error(get_line_of(value), message);
                }
            };
        }
        context.has_debug_info = isa.relevant_facts().contains(&FrameFact::UnwindInfo)
            && memmem::find(ir.as_bytes(), b"!llvm.dbg.cu").is_some();
        Ok(context)
    }

    /// The context of one function, without its custom call masks.
    pub fn read_function<'a>(
        &self,
        isa: &Isa,
        header: &Header,
        definition: &Definition<'a>,
    ) -> Result<Context<'a>, String> {
        let (cpu, features) =
            (definition.attribute(br#""target-cpu"=""#), definition.attribute(br#""target-features"=""#));
        let mut context = Context {
            convention: read_convention(isa, definition)?,
            abi: self.abi,
            stack_align: self.stack_align,
            facts: self.read_facts(isa, header, definition)?,
            callee_saved: header.callee_saved.clone(),
            ..Context::new(isa.features(cpu, features))
        };

        let (abi_align, requested_align) = (isa.get_stack_align(&context), definition.get_stack_align());
        if definition.has(br#" "no-realign-stack""#) {
            // Without realignment, LLVM takes `alignstack` as the limit of every object's alignment.
            context.stack_align = Some(requested_align.map_or(abi_align, |align| align.min(abi_align)));
        } else if requested_align.is_some()
            || definition.has(br#" "stackrealign""#)
            || header.max_align > u64::from(abi_align)
        {
            context.facts.push(FrameFact::OverAlignedObjects);
        }
        Ok(context)
    }

    fn read_facts(
        &self,
        isa: &Isa,
        header: &Header,
        definition: &Definition,
    ) -> Result<Vec<FrameFact>, String> {
        let holds = |fact: &FrameFact| match fact {
            FrameFact::SpeculativeLoadHardening => definition.has(b" speculative_load_hardening"),
            FrameFact::UnwindInfo => {
                self.has_debug_info
                    || definition.has(b" uwtable")
                    || !definition.has(b" nounwind")
                    || definition.has(b" personality ")
            }
            FrameFact::Streaming => definition.has(br#" "aarch64_pstate_sm_enabled""#),
            FrameFact::StreamingCompatible => definition.has(br#" "aarch64_pstate_sm_compatible""#),
            FrameFact::StreamingBody => definition.has(br#" "aarch64_pstate_sm_body""#),
            FrameFact::StreamingModeChanges => {
                header.find_field("machineFunctionInfo", "hasStreamingModeChanges") == Some("true")
            }
            FrameFact::SwiftError => definition.has(b" swifterror"),
            FrameFact::Interrupt => definition.has(br#" "interrupt""#),
            FrameFact::NoCallerSavedRegisters => definition.has(br#" "no_caller_saved_registers""#),
            FrameFact::NoCalleeSavedRegisters => definition.has(br#" "no_callee_saved_registers""#),
            FrameFact::OptimizeSize => definition.optimizes_size(),
            _ => false,
        };
        // Each test scans the attributes, so only those that matter on this machine are made.
        let of_attributes = isa.relevant_facts().iter().copied().filter(holds);
        let frame_pointer = read_frame_pointer(header, definition)?;
        Ok(header
            .facts
            .iter()
            .copied()
            .chain(self.platform)
            .chain(frame_pointer)
            .chain(of_attributes)
            .collect())
    }
}

/// `framePointerPolicy`, which is new in LLVM 23, replaces the `frame-pointer` attribute unless it is `none`.
fn read_frame_pointer(header: &Header, definition: &Definition) -> Result<Option<FrameFact>, String> {
    let policy = header.frame_pointer_policy.filter(|&policy| policy != "none");
    match policy.or_else(|| definition.attribute(br#""frame-pointer"=""#)) {
        None | Some("none") => Ok(None),
        Some(kind) => match format!("frame-pointer={kind}").parse() {
            Ok(fact) => Ok(Some(fact)),
            Err(_) => Err(format!("unknown frame pointer policy `{kind}`")),
        },
    }
}

fn read_convention<'a>(isa: &Isa, definition: &Definition<'a>) -> Result<&'a str, String> {
    const SVE_CONVENTION: &str = "aarch64_sve_vector_pcs";
    let convention = definition.convention().unwrap_or("ccc");
    if !isa.conventions().contains(&convention) {
        return Err(format!("ralab has no {} data for the calling convention `{convention}`", isa.name()));
    }
    // On AArch64, a scalable parameter or result implies the SVE convention's callee-saved registers.
    let is_sve = isa.conventions().contains(&SVE_CONVENTION)
        && matches!(convention, "ccc" | "fastcc" | "coldcc" | "tailcc" | "swiftcc")
        && definition.has_scalable_signature();
    Ok(if is_sve { SVE_CONVENTION } else { convention })
}
