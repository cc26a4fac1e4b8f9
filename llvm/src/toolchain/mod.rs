//! From source to MIR, and from allocated MIR to a program, through clang, rustc and llc.

mod compilation;
mod flags;
mod profdata;
mod tools;

use std::borrow::Cow;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use anyhow::{Context, Result, bail, ensure};
use regex::Regex;

pub use crate::machine::Machine;
pub use compilation::{Compilation, list_default_rustc_flags};
pub(crate) use flags::translate_cc1_arguments;
pub use flags::{check_llvm_option, extract_llvm_options};
pub use tools::{Tool, Toolchain, Unsupported, run, run_with_input};

use crate::Release;
use crate::mir::Module;

/// Makes clang keep the order of use lists in its IR. The code generator depends on it, so without this
/// llc's code differs from that of a direct build.
pub const PRESERVE_USE_LISTS: [&str; 2] = ["-Xclang", "-emit-llvm-uselists"];

/// The kinds of file that the toolchain compiles.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    /// C source.
    C,
    /// C++ source.
    Cpp,
    /// Textual LLVM IR.
    Ir,
    /// LLVM bitcode.
    Bitcode,
    /// The root file of a Rust crate.
    Rust,
}

impl Language {
    /// The language that a file's extension stands for.
    pub fn from_path(path: &Path) -> Option<Self> {
        Some(match path.extension()?.to_str()? {
            "c" => Self::C,
            "cpp" | "cc" | "cxx" | "C" => Self::Cpp,
            "ll" => Self::Ir,
            "bc" => Self::Bitcode,
            "rs" => Self::Rust,
            _ => return None,
        })
    }
}

impl Toolchain {
    /// llc, with the flags that every step for `machine` must share. It reads standard input.
    pub fn llc(&self, machine: Machine) -> Result<Command> {
        self.build_llc_command(machine, self.get_release(Tool::Llc)?)
    }

    fn build_llc_command(&self, machine: Machine, release: Release) -> Result<Command> {
        let mut llc = Command::new(self.find_llc(release)?.path);
        llc.arg("-O2").arg(format!("-relocation-model={}", machine.relocation_model()));
        llc.args(machine.codegen_flag());
        Ok(llc)
    }

    /// clang, optimizing for `machine`.
    pub fn clang(&self, machine: Machine) -> Result<Command> {
        let mut clang = self.command(Tool::Clang)?;
        clang.arg(format!("--target={}", machine.triple())).arg("-O2").args(machine.clang_flags());
        Ok(clang)
    }

    /// rustc, optimizing for `machine`.
    pub fn rustc(&self, machine: Machine) -> Result<Command> {
        let mut rustc = self.command(Tool::Rustc)?;
        rustc.args(["-Copt-level=3", "-Ccodegen-units=1", "--cap-lints=allow"]);
        rustc.args(["--target", machine.rust_triple()]);
        rustc.arg(format!("-Crelocation-model={}", machine.relocation_model()));
        Ok(rustc)
    }

    /// Prepares a source file for code generation. `flags` go to clang or rustc, and on to the code generator.
    /// IR is compiled for the machine that it names, if it names one.
    pub fn prepare_compilation(
        &self,
        source: &Path,
        machine: Machine,
        flags: &[String],
    ) -> Result<Compilation<'static>> {
        let release = match Language::from_path(source) {
            // rustc carries its own LLVM, so no llc is needed.
            Some(Language::Rust) => return Compilation::from_rust(self, source, machine, flags),
            Some(Language::C | Language::Cpp) => self.get_c_release()?,
            _ => self.get_release(Tool::Llc)?,
        };
        let ir = self.source_to_ir(source, machine, flags)?;
        let llc_flags = self.translate_clang_flags(parse_machine(&ir)?, flags)?;
        Compilation::from_text(ir, release, &llc_flags)
    }

    /// The release that generates code for C and C++. It is llc's, which must not be older than clang's.
    pub fn get_c_release(&self) -> Result<Release> {
        let (clang, llc) = (self.get_release(Tool::Clang)?, self.get_release(Tool::Llc)?);
        ensure!(
            clang <= llc,
            "llc {llc} cannot read the IR of clang {clang}: name an llc {clang} with --llc"
        );
        Ok(llc)
    }

    /// A source file as MIR, just before register allocation. See [`Self::prepare_compilation`].
    pub fn source_to_mir(&self, source: &Path, machine: Machine, flags: &[String]) -> Result<String> {
        self.prepare_compilation(source, machine, flags)?.emit_mir(self, &[])
    }

    /// A C, C++, IR or bitcode file as optimized IR, in text.
    pub fn source_to_ir(&self, source: &Path, machine: Machine, flags: &[String]) -> Result<String> {
        let mut ir = match Language::from_path(source) {
            Some(Language::C | Language::Cpp) => {
                let mut clang = self.clang(machine)?;
                clang.args(flags).args(PRESERVE_USE_LISTS);
                // Even after `--`, the driver hands a path that starts with a dash to -cc1 as an option.
                let has_dash = source.as_os_str().as_encoded_bytes().starts_with(b"-");
                let source = Path::new(if has_dash { "." } else { "" }).join(source);
                let ir = run(clang.args(["-w", "-S", "-emit-llvm", "-o", "-"]).arg(source));
                decode_ir(ir.map_err(|error| suggest_libc(error, machine))?)?
            }
            Some(Language::Ir) => fs::read_to_string(source)?.trim_start_matches('\u{feff}').to_owned(),
            Some(Language::Bitcode) => self.disassemble(&fs::read(source)?)?,
            Some(Language::Rust) | None => bail!("the file is not .c, .cpp, .ll or .bc"),
        };
        if crate::machine::find_triple(&ir).is_none() {
            // On the first line, so that llc's messages keep their line numbers.
            ir.insert_str(0, &format!("target triple = \"{}\" ", machine.triple()));
        }
        Ok(if Machine::from_module(&ir) == Some(Machine::S390x) { align_globals(&ir) } else { ir })
    }

    /// Converts `bitcode` to textual IR, preserving the order of use lists.
    pub(crate) fn disassemble(&self, bitcode: &[u8]) -> Result<String> {
        let mut disassembler = self.command(Tool::Llvm("llvm-dis"))?;
        decode_ir(run_with_input(disassembler.arg("-preserve-ll-uselistorder"), bitcode)?)
    }

    /// Runs llc on IR up to register allocation, with the default flags.
    pub fn ir_to_mir(&self, ir: &str) -> Result<String> {
        Compilation::from_text(ir, self.get_release(Tool::Llc)?, &[])?.emit_mir(self, &[])
    }

    /// Compiles IR to an object file directly, with no stop at MIR, and with the default flags.
    pub fn ir_to_object(&self, ir: &str) -> Result<Vec<u8>> {
        Compilation::from_text(ir, self.get_release(Tool::Llc)?, &[])?.emit_object(self, &[])
    }

    /// Runs LLVM's verifier on allocated MIR, and compiles it to an object file with the default flags.
    pub fn compile_allocated_mir(&self, allocated_mir: &str) -> Result<Vec<u8>> {
        let release = Module::parse(allocated_mir)?.release();
        Compilation::from_text(allocated_mir, release, &[])?.resume_from_mir(self, allocated_mir)
    }

    /// Links object files with the C library into `program`.
    pub fn link(
        &self,
        machine: Machine,
        objects: &[PathBuf],
        flags: &[String],
        program: &Path,
    ) -> Result<()> {
        let mut clang = self.clang(machine)?;
        if !machine.is_host() {
            clang.arg(format!("--ld-path={}", self.path(Tool::Llvm("ld.lld"))?.display())).arg("-static");
        } else if machine.relocation_model() == "static" {
            clang.arg("-no-pie");
        }
        let linked = run(clang.args(objects).args(flags).args(["-lm", "-o"]).arg(program));
        linked.map(drop).map_err(|error| suggest_libc(error, machine))
    }

    /// The command that runs a program for `machine`, under an emulator unless it is the host.
    pub fn build_run_command(&self, machine: Machine, program: &Path) -> Result<Command> {
        if machine.is_host() {
            return Ok(Command::new(program));
        }
        let mut qemu = self.command(Tool::Qemu(machine.name()))?;
        // Older releases of qemu leave the vector extension off.
        if machine == Machine::Riscv64 && std::env::var_os("QEMU_CPU").is_none() {
            qemu.env("QEMU_CPU", "rv64,v=true,vext_spec=v1.0");
        }
        qemu.arg(program);
        Ok(qemu)
    }
}

fn parse_machine(module: &str) -> Result<Machine> {
    let triple = crate::machine::find_triple(module).context("the module has no target triple")?;
    Machine::from_module(module).with_context(|| format!("ralab has no target for the triple `{triple}`"))
}

/// Adds the packages to install to `error`, if it indicates a missing C library for `machine`.
pub fn suggest_libc(error: anyhow::Error, machine: Machine) -> anyhow::Error {
    let message = error.to_string();
    if machine.is_host() || !(message.contains("file not found") || message.contains("crt1.o")) {
        return error;
    }
    error.context(format!(
        "the C library for {machine} may be missing (`apt install {}`)",
        machine.libc_packages()
    ))
}

fn compile_regex(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

/// Printed IR without the use-list order of globals and constants. llc cannot parse those directives for a
/// `blockaddress` of a numbered block. The directives inside functions, which are indented, are kept.
pub(crate) fn decode_ir(printed: Vec<u8>) -> Result<String> {
    let ir = String::from_utf8(printed)?;
    Ok(ir.split_inclusive('\n').filter(|line| !line.starts_with("uselistorder")).collect())
}

/// SystemZ reaches a global of odd alignment through the GOT, with an operand flag that llc cannot read.
fn align_globals(ir: &str) -> String {
    static BYTE_ALIGNED: LazyLock<Regex> = LazyLock::new(|| compile_regex(r"(?m)^(@.*, align )1(,|$)"));
    BYTE_ALIGNED.replace_all(ir, "${1}2${2}").into_owned()
}

/// Drops what llc prints into MIR and cannot read back: the address of unnumbered range metadata, and
/// all but the first variable of a merged stack object.
pub fn repair_mir(mir: &str) -> Cow<'_, str> {
    static UNPARSABLE: LazyLock<Regex> =
        LazyLock::new(|| compile_regex(r", !range <0x[0-9a-f]+>|(debug-info-[a-z]+: +'![^!']+)![^']*"));
    UNPARSABLE.replace_all(mir, "$1")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repairs_keep_the_first_of_each_merged_field() {
        let printed = "(load (s8) from %ir.0, !range <0x55ab>, !noalias !3)\n\
            debug-info-variable: '!1!2', debug-info-expression: '!DIExpression(DW_OP_deref)!DIExpression()',\n\
            debug-info-location: '!7', debug-info-variable: '' }";
        let readable = "(load (s8) from %ir.0, !noalias !3)\n\
            debug-info-variable: '!1', debug-info-expression: '!DIExpression(DW_OP_deref)',\n\
            debug-info-location: '!7', debug-info-variable: '' }";
        assert_eq!(repair_mir(printed), readable);
    }

    #[test]
    fn only_use_list_orders_inside_functions_are_kept() {
        let function = "define void @f() {\n  uselistorder i32 %1, { 1, 0 }\n}\n";
        let printed = format!("{function}uselistorder ptr blockaddress(@f, %2), {{ 1, 0 }}\n");
        assert_eq!(decode_ir(printed.into()).unwrap(), function);
    }

    #[test]
    fn only_globals_aligned_to_one_are_raised() {
        let ir = "@a = global i8 0, align 1\n@b = global i8 0, align 16\n  load i8, ptr @a, align 1\n";
        assert_eq!(align_globals(ir), ir.replacen("align 1", "align 2", 1));
    }
}
