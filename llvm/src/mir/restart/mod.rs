//! Makes allocated MIR safe for `llc -start-after=virtregrewriter`.
//!
//! LLVM keeps state in `MachineFrameInfo` and in each target's `MachineFunctionInfo` that MIR does not
//! serialize, and its verifier accepts a function that has lost it. [`Repairs::plan`] infers that state from
//! the function, and either finds an equivalent that MIR can express or fails with the cause.
//! [`Repairs::apply`] then edits the text of the allocated function, so allocation is not affected, and
//! the output of LLVM's own allocators is repaired by the same code.
//!
//! State that only llc's command line sets, such as `-tailcallopt`, cannot be inferred. docs/restart.md
//! lists each case.

mod allocas;
mod body;
mod frame;
mod local_block;
mod module_asm;
mod protector;
#[cfg(test)]
mod tests;
mod unsupported;

use super::yaml::{Token, split_sections};
use super::{ParsedFunction, Result, error};
use body::BodyRepairs;
use frame::FrameRepairs;

pub(super) use module_asm::repair_header;

/// The edits that an allocated function needs.
pub(super) struct Repairs {
    frame: FrameRepairs,
    body: BodyRepairs,
    /// The value of `calleeSavedRegisters`, if llc would not infer it.
    callee_saved: Option<String>,
}

impl Repairs {
    /// `parsed` is the function before or after allocation. Fails if lost state cannot be restored.
    pub(super) fn plan(parsed: &ParsedFunction) -> Result<Self> {
        unsupported::check_function(parsed)?;
        let mut frame = FrameRepairs::default();
        let body = BodyRepairs::plan(parsed, &mut frame)?;
        match parsed.subtarget.isa().name() {
            "aarch64" | "riscv64" => local_block::plan_layout(parsed, &mut frame)?,
            _ => protector::plan_layout(parsed, &mut frame)?,
        }
        Ok(Self { frame, body, callee_saved: format_sve_callee_saved(parsed) })
    }

    /// Repairs `document`, the allocated function from its `---` to its `...`.
    pub(super) fn apply(&self, document: String) -> Result<String> {
        if self.frame.is_empty() && self.body.is_empty() && self.callee_saved.is_none() {
            return Ok(document);
        }
        let sections = split_sections(document.strip_suffix("...\n").unwrap_or(&document), 1)?;
        let mut out = String::with_capacity(document.len() + 1024);
        out.push_str("---\n");
        for section in &sections {
            match section.key {
                "frameInfo" | "fixedStack" | "stack" if !self.frame.is_empty() => {}
                "body" => {
                    if !self.frame.is_empty() {
                        self.frame.write_sections(&mut out, &sections);
                    }
                    if let Some(registers) = &self.callee_saved {
                        out.extend(["calleeSavedRegisters: [ ", registers, " ]\n"]);
                    }
                    self.body.write_body(&mut out, &self.frame.rename_objects(section.text));
                }
                _ => out.push_str(section.text),
            }
        }
        out.push_str("...\n");
        Ok(out)
    }
}

/// A function with a scalable parameter or result preserves SVE registers, although its IR names no
/// calling convention. Instruction selection records that in `AArch64FunctionInfo::IsSVECC`.
fn format_sve_callee_saved(parsed: &ParsedFunction) -> Option<String> {
    let (isa, callee_saved) = (parsed.subtarget.isa(), &parsed.target().spec().callee_saved);
    if isa.name() != "aarch64" || parsed.header.callee_saved.is_some() {
        return None;
    }
    let names = callee_saved.iter().map(|&reg| format!("'${}'", isa.register_name(reg)));
    callee_saved.contains(&isa.find_register("z8")?).then(|| Vec::from_iter(names).join(", "))
}

/// The error for state that MIR loses and cannot express in another way.
#[cold]
fn report_lost_state<T>(line: usize, lost_state: impl std::fmt::Display) -> Result<T> {
    error(line, format!("llc cannot resume this function from MIR, which loses {lost_state}"))
}

/// The fields of each record in a list such as `stack:`, with their values as written.
fn parse_records<'a>(tokens: impl Iterator<Item = Token<'a>>) -> Vec<Vec<(&'a str, &'a str)>> {
    let mut records: Vec<Vec<_>> = Vec::new();
    let mut starts_record = true;
    for token in tokens {
        starts_record |= token == Token::Item;
        let Token::Field(key, value) = token else { continue };
        if std::mem::take(&mut starts_record) {
            records.push(Vec::with_capacity(16));
        }
        records.last_mut().expect("the first field starts a record").push((key, value));
    }
    records
}
