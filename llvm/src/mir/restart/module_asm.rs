//! Repairs that are appended to the module's IR.

use std::fmt::Write;

use memchr::memmem;

use crate::mir::cursor::Cursor;
use crate::mir::source::ModuleSource;

/// llc cannot create this thunk after a restart. The return address of its call is replaced by %r11, and
/// a mispredicted return spins in the loop.
const RETPOLINE_THUNK: [&str; 15] = [
    r".pushsection .text.__llvm_retpoline_r11,\22axG\22,@progbits,__llvm_retpoline_r11,comdat",
    ".weak __llvm_retpoline_r11",
    ".hidden __llvm_retpoline_r11",
    ".type __llvm_retpoline_r11,@function",
    ".p2align 4",
    "__llvm_retpoline_r11:",
    "callq 2f",
    "1: pause",
    "lfence",
    "jmp 1b",
    ".p2align 4",
    "2: movq %r11, (%rsp)",
    "retq",
    "int3",
    ".popsection",
];

/// The text before the first function with its repairs, or `None` if it needs none.
pub(in crate::mir) fn repair_header(module: &ModuleSource) -> Option<String> {
    let ir = module.get_ir_text();
    let mut appended = String::new();
    match module.isa.name() {
        "x86_64" => append_retpoline_thunk(&mut appended, module),
        "aarch64" => append_variant_directives(&mut appended, module, ".variant_pcs"),
        "riscv64" => append_variant_directives(&mut appended, module, ".variant_cc"),
        _ => {}
    }
    (!appended.is_empty()).then(|| {
        let (before, after) = ir.split_at(ir.rfind("\n...").map_or(ir.len(), |newline| newline + 1));
        let first_line = before
            .lines()
            .skip_while(|line| !line.starts_with("---"))
            .skip(1)
            .find(|line| !line.trim().is_empty());
        let indent = first_line.map_or("", |line| &line[..line.len() - line.trim_start().len()]);
        let lines = appended.split_inclusive('\n').flat_map(|line| [indent, line]);
        [before].into_iter().chain(lines).chain([after]).collect()
    })
}

/// Marks each attribute group with retpolines as using an external thunk, and defines that thunk.
fn append_retpoline_thunk(out: &mut String, module: &ModuleSource) {
    const FEATURES: &str = r#""target-features"=""#;
    let ir = module.get_ir_text();
    let groups = &ir[module.get_attribute_groups_start()..];
    if memmem::find(groups.as_bytes(), b"+retpoline").is_none() || ir.contains(RETPOLINE_THUNK[0]) {
        return;
    }
    for line in groups.lines().map(str::trim_start).filter(|line| line.starts_with("attributes #")) {
        let Some((before, rest)) = line.split_once(FEATURES) else { continue };
        let features = rest.split('"').next().unwrap_or_default();
        if features.contains("+retpoline") && !features.contains("+retpoline-external-thunk") {
            // A second definition of a group replaces the first.
            _ = writeln!(out, "{before}{FEATURES}+retpoline-external-thunk,{rest}");
        }
    }
    if !out.is_empty() {
        RETPOLINE_THUNK.iter().for_each(|line| _ = writeln!(out, "module asm \"{line}\""));
    }
}

/// A function with vector parameters needs a symbol flag, or lazy binding may clobber their registers.
fn append_variant_directives(out: &mut String, module: &ModuleSource, directive: &str) {
    for index in 0..module.functions.len() {
        let line = Cursor::new(module.get_definition_text(index)).take_line();
        let has_vectors = match module.isa.name() {
            "aarch64" => line.contains("<vscale") || line.contains("aarch64.svcount"),
            _ => line.contains('<') && module.get_definition(index).has(b"+zve"),
        };
        if has_vectors && !line.starts_with("private ") && !line.starts_with("internal ") {
            let name = module.get_name(index).trim_start_matches('\u{1}');
            let statement = format!("module asm \"{directive} \\22{name}\\22\"\n");
            if !module.get_ir_text().contains(&statement) {
                out.push_str(&statement);
            }
        }
    }
}
