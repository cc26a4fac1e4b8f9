//! Separates one machine function from its module.
//!
//! The IR is replaced by an empty function with the same attributes, and by declarations. References to IR
//! values and to metadata are removed, which leaves the allocator the same instructions and flags.

use std::sync::{Arc, LazyLock};

use alloc_core::SubRegIdx;
use regex::Regex;

use super::function::{StandaloneFunction, TextBlock, TextInst, TextInstKind};
use crate::machine::Machine;
use crate::mir::cursor::parse_leading_number;
use crate::mir::{MirInst, ParsedFunction, RegArg};
use crate::targets::OpcodeFlags;

/// The keys that the standalone function has no use for, or that refer to the IR.
const OMITTED_KEYS: [&str; 9] = [
    "body",
    "registers",
    "liveins",
    "callSites",
    "calledGlobals",
    "debugValueSubstitutions",
    "debugInstrRef",
    "entry_values",
    "machineMetadataNodes",
];

const OPTIONAL_KEYS: [&str; 7] = [
    "alignment",
    "tracksDebugUserValues",
    "stack",
    "fixedStack",
    "constants",
    "jumpTable",
    "machineFunctionInfo",
];

/// The module flags that change the register file or the frame.
const MODULE_FLAGS: [&str; 2] = ["!\"target-abi\"", "!\"override-stack-alignment\""];

/// Each pattern that refers to the IR, with its replacement.
static REPLACEMENTS: LazyLock<[(Regex, &str); 7]> = LazyLock::new(|| {
    const NAME: &str = r#"("[^"]*"|[-A-Za-z0-9_.$]+)"#;
    [
        (&*format!(r" (from|into|on) (%ir\.{NAME}|@{NAME}|`[^`]*`)( [-+] [0-9]+)?"), ""),
        (r", (![a-z.]+ )?(![0-9]+|<0x[0-9a-f]+>)", ""),
        (r",? debug-(location !|instr-number )[0-9]+", ""),
        (&format!(r"(%stack\.[0-9]+|%bb\.[0-9]+)\.{NAME}"), "$1"),
        (r" @([0-9]+)", " @unnamed.$1"),
        (r"(\{ id: [0-9]+,) name: ('[^']*'|[^,]*),", "$1"),
        (r",[ \n]*debug-info-[a-z]+: '[^']*'", ""),
    ]
    .map(|(pattern, replacement)| (Regex::new(pattern).expect("the pattern is valid"), replacement))
});

fn remove_ir_references(text: &str) -> String {
    REPLACEMENTS
        .iter()
        .fold(text.into(), |text, (pattern, replacement)| pattern.replace_all(&text, *replacement).into())
}

impl StandaloneFunction {
    /// Extracts `parsed`, which is from just before register allocation, without its debug instructions.
    pub fn extract(parsed: &ParsedFunction) -> Self {
        let isa = parsed.subtarget.isa();
        let (mut required_sections, mut optional_sections) = (String::new(), Vec::new());
        for section in parsed.header.sections.iter().filter(|section| !OMITTED_KEYS.contains(&section.key)) {
            let has_default_value = |line: &str| {
                line.split_once(':').is_some_and(|(key, value)| {
                    ["false", "[]", "{}", "''", "0"].contains(&value.trim())
                        && !["isSSA", "maxCallFrameSize", "- id"].contains(&key.trim())
                })
            };
            let text = remove_ir_references(section.text);
            let lines = Vec::from_iter(text.lines().filter(|line| !has_default_value(line)));
            if lines.last().is_some_and(|line| !line.trim_end().ends_with(':')) {
                let text = lines.join("\n") + "\n";
                if OPTIONAL_KEYS.contains(&section.key) {
                    optional_sections.push(text)
                } else {
                    required_sections += &text
                }
            }
        }
        let blocks = (0..parsed.blocks.len()).map(|block| extract_block(parsed, block)).collect();
        Self {
            isa,
            name: parsed.name.into(),
            ir_lines: list_ir_lines(parsed),
            required_sections,
            optional_sections,
            blocks,
        }
    }
}

fn list_ir_lines(parsed: &ParsedFunction) -> Vec<String> {
    // Other attributes can refer to parameters.
    static ATTRIBUTE: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r#""[^"]*"(="[^"]*")?|nounwind|noreturn|optsize|minsize|uwtable|alignstack=[0-9]+|vscale_range\([0-9,]*\)"#;
        Regex::new(pattern).expect("the pattern is valid")
    });
    let (module, ir) = (parsed.module, parsed.module.get_ir_text());
    let default_triple = Machine::from_name(module.isa.name()).unwrap_or_default().triple();
    let triple = Some(module.get_triple()).filter(|triple| !triple.is_empty()).unwrap_or(default_triple);
    let attributes = Vec::from_iter(
        ATTRIBUTE
            .find_iter(find_attribute_group(parsed).unwrap_or_default())
            .map(|attribute| attribute.as_str()),
    );
    let convention =
        parsed.definition.convention().map(|convention| format!("{convention} ")).unwrap_or_default();
    let mut lines = vec![
        format!("target triple = \"{triple}\""),
        format!("define {convention}void @\"{}\"() #0 {{", parsed.name),
        "  unreachable".into(),
        "}".into(),
        format!("attributes #0 = {{ noinline {} }}", attributes.join(" ")),
    ];
    for (number, flag) in MODULE_FLAGS.into_iter().enumerate() {
        if let Some((_, rest)) = ir.split_once(flag) {
            lines.push(format!("!llvm.module.flags = !{{!{number}}}"));
            lines.push(format!("!{number} = !{{i32 1, {flag}{}", rest.lines().next().unwrap_or_default()));
        }
    }
    lines
}

/// The contents of the attribute group of the function's IR definition.
fn find_attribute_group<'a>(parsed: &ParsedFunction<'a>) -> Option<&'a str> {
    let signature = parsed.module.get_definition_text(parsed.index).lines().next()?;
    let (number, _) = parse_leading_number(signature.rsplit_once(" #")?.1)?;
    parsed.module.get_ir_text().split_once(&format!("attributes #{number} ="))?.1.lines().next()
}

fn extract_block(parsed: &ParsedFunction, index: usize) -> TextBlock {
    let (block, isa) = (&parsed.blocks[index], parsed.subtarget.isa());
    let attributes = [
        block.is_landing_pad.then_some("landing-pad"),
        block.is_address_taken().then_some("machine-block-address-taken"),
        block.label.contains("inlineasm-br-indirect-target").then_some("inlineasm-br-indirect-target"),
    ];
    let attributes = Vec::from_iter(attributes.into_iter().flatten()).join(", ");
    let insts = parsed.get_block_insts(index).iter().filter(|inst| !inst.is_debug());
    let mut insts = Vec::from_iter(insts.map(|inst| Arc::new(extract_inst(parsed, inst))));
    // With an explicit jump, the block is independent of the layout.
    if parsed.falls_through(index) && !parsed.blocks[index + 1].is_landing_pad {
        let text = format!("{} %bb.{}", isa.jump_opcode(), parsed.blocks[index + 1].number);
        insts.push(Arc::new(TextInst { text, kind: TextInstKind::Terminator, ..TextInst::default() }));
    }
    TextBlock {
        number: block.number,
        attributes: if attributes.is_empty() { attributes } else { format!(" ({attributes})") },
        successors: block.successors.iter().map(|&(to, weight)| (parsed.blocks[to].number, weight)).collect(),
        live_ins: block.live_ins.iter().map(|&reg| isa.register_name(reg)).collect(),
        insts,
    }
}

fn extract_inst(parsed: &ParsedFunction, inst: &MirInst) -> TextInst {
    let virtuals = parsed.regs(inst).filter_map(|arg| Some((arg, arg.reg.as_virtual()?)));
    let is_use = |arg: &RegArg| !arg.is_def() || arg.sub != SubRegIdx::WHOLE && !arg.is_undef();
    let uses = Vec::from_iter(virtuals.clone().filter(|(arg, _)| is_use(arg)).map(|(_, vreg)| vreg));
    let replacements = virtuals.filter(|(_, vreg)| !uses.contains(vreg)).filter_map(|(_, vreg)| {
        let class = &parsed.target().class(parsed.virtuals.class(vreg)?).name;
        let text = format!("{}:{class} = IMPLICIT_DEF", parsed.virtuals.name(vreg));
        Some(Arc::new(TextInst { text, kind: TextInstKind::ImplicitDef(vreg), ..TextInst::default() }))
    });
    let kind = match inst.name {
        _ if inst.is(OpcodeFlags::TERMINATOR) => TextInstKind::Terminator,
        _ if inst.is(OpcodeFlags::CALL_FRAME) => TextInstKind::CallFrame,
        "COPY" if parsed.regs(inst).nth(1).is_some_and(|source| source.reg.as_physical().is_some()) => {
            TextInstKind::PhysicalCopy
        }
        _ => TextInstKind::Plain,
    };
    TextInst { text: remove_ir_references(inst.text), kind, replacements: replacements.collect(), uses }
}
