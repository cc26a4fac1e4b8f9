//! Lost state that MIR cannot express in another way.

use super::report_lost_state;
use crate::mir::{Arg, MirInst, ParsedFunction, Result};
use crate::targets::OpcodeFlags;

/// AArch64 compresses a jump table whose targets span under 2^16 instructions. Half of that is left for
/// spill code and expanded pseudo-instructions.
const MAX_INSTS_WITH_JUMP_TABLE: usize = 1 << 15;

/// Checks the state that follows from the function's attributes and frame.
pub(super) fn check_function(parsed: &ParsedFunction) -> Result<()> {
    let (definition, header, line) = (&parsed.definition, &parsed.header, parsed.line);
    let target_name = parsed.subtarget.isa().name();
    let has_stack_arguments = !header.fixed_stack.is_empty();
    if definition.has(b" swiftasync")
        || parsed.module.declares_swift_async() && calls_intrinsic(parsed, "@llvm.swift.async.context.addr(")
    {
        return report_lost_state(line, "the extended frame record of a `swiftasync` context");
    }
    // LLVM's verifier accepts `llvm.gcroot` only in a function that names a collector.
    if definition.has(br#" gc ""#) && calls_intrinsic(parsed, "@llvm.gcroot(") {
        return report_lost_state(line, "the stack roots of `llvm.gcroot`");
    }
    check_landing_pads(parsed)?;
    match target_name {
        "aarch64" => {
            if has_stack_arguments
                && let Some(convention @ ("tailcc" | "swifttailcc")) = definition.convention()
            {
                return report_lost_state(
                    line,
                    format_args!("the size of the stack arguments that `{convention}` pops"),
                );
            }
            check_jump_tables(parsed)
        }
        "x86_64" if has_stack_arguments && definition.has(br#" "split-stack""#) => report_lost_state(
            line,
            "the size of the stack arguments that `split-stack` passes to __morestack",
        ),
        "x86_64" if definition.has(b"+lvi-cfi") && parsed.insts.iter().any(calls_lvi_thunk(parsed)) => {
            report_lost_state(line, "the thunk of `-mlvi-cfi`")
        }
        "riscv64" if definition.has(br#" "probe-stack"="inline-asm""#) && has_dynamic_alloca(parsed) => {
            report_lost_state(
                line,
                "the stack probes that stack-clash protection needs before a dynamic allocation",
            )
        }
        _ => Ok(()),
    }
}

/// Checks the state that follows from one instruction.
#[inline]
pub(super) fn check_inst(parsed: &ParsedFunction, inst: &MirInst) -> Result<()> {
    match inst.name {
        "IRGstack" => {
            report_lost_state(inst.line, "the stack object that the tagged base pointer of MTE points to")
        }
        "PLEA64r" | "PLEA32r" => report_lost_state(
            inst.line,
            "the argument pointer that replaces a base pointer clobbered by inline assembly",
        ),
        name if inst.is(OpcodeFlags::RETURN) && name.contains("TCRETURN") => {
            // The stack adjustment follows the callee, which is five operands if it is in memory.
            let operand = parsed.args(inst).get(if name.contains("mi") { 5 } else { 1 });
            match operand.and_then(Arg::as_immediate) {
                Some(adjustment @ ..0) => report_lost_state(
                    inst.line,
                    format_args!(
                        "the {} bytes reserved for the stack arguments of this tail call",
                        -adjustment
                    ),
                ),
                _ => Ok(()),
            }
        }
        _ => Ok(()),
    }
}

/// llc rejects landing pads because their labels have no names. If they do, it omits the exception table.
fn check_landing_pads(parsed: &ParsedFunction) -> Result<()> {
    let Some(pad) = parsed.blocks.iter().find(|block| block.is_landing_pad) else { return Ok(()) };
    let mut labels = parsed.insts.iter().filter(|inst| inst.name == "EH_LABEL").peekable();
    if labels.peek().is_some() && labels.all(|label| !label.text.contains("<mcsymbol >")) {
        return report_lost_state(pad.line, "the exception table entry of this landing pad");
    }
    Ok(())
}

/// The entry size of a table is lost, and only the pass that compresses the table sets it again.
fn check_jump_tables(parsed: &ParsedFunction) -> Result<()> {
    if parsed.header.jump_tables.iter().all(Vec::is_empty) {
        return Ok(());
    }
    let find_inst = |prefix| parsed.insts.iter().find(|inst| inst.name.starts_with(prefix));
    let definition = &parsed.definition;
    let (line, cause) = if let Some(inst) = find_inst("INLINEASM") {
        (inst.line, "inline assembly".into())
    } else if let Some(inst) = find_inst("BR_JumpTable") {
        (inst.line, "jump-table hardening".into())
    } else if parsed.insts.len() - parsed.inst_counts.meta > MAX_INSTS_WITH_JUMP_TABLE {
        (parsed.line, format!("over {MAX_INSTS_WITH_JUMP_TABLE} instructions"))
    } else if (definition.has(b"+force-32bit-jump-tables") || definition.has(br#"-cpu"="exynos"#))
        && !definition.has(b" minsize")
    {
        (parsed.line, "the feature force-32bit-jump-tables".into())
    } else {
        return Ok(());
    };
    report_lost_state(
        line,
        format_args!("the entry size of a jump table in a function with {cause} (use -fno-jump-tables)"),
    )
}

fn calls_lvi_thunk(parsed: &ParsedFunction) -> impl Fn(&MirInst) -> bool {
    |inst| inst.is(OpcodeFlags::CALL) && parsed.args(inst).contains(&Arg::Text("&__llvm_lvi_thunk_r11"))
}

fn has_dynamic_alloca(parsed: &ParsedFunction) -> bool {
    parsed.header.find_section("stack").is_some_and(|section| section.text.contains("variable-sized"))
}

fn calls_intrinsic(parsed: &ParsedFunction, callee: &str) -> bool {
    parsed.module.get_ir_body(parsed.index).contains(callee)
}
