//! The compiler flags that IR does not record, as options for llc.
//!
//! clang passes some flags straight to its code generator, so they are lost when llc compiles the IR. They
//! are recovered from the `-cc1` command line, in which the driver has already resolved aliases, negations
//! and the flags that imply `-mllvm`. A flag that is not in [`BACKEND_FLAGS`] is taken to be in the IR.

use anyhow::{Context, Result, ensure};

use super::tools::run_with_stderr;
use super::{Machine, Toolchain};

/// Each `-cc1` flag with llc's equivalent. After a flag that ends with `=`, the value carries over.
const BACKEND_FLAGS: &[(&str, &str)] = &[
    // At -O0 llc has no greedy allocator to stop before, so that level stays -O2, with `optnone` in the IR.
    ("-O1", "-O1"),
    ("-Og", "-O1"),
    ("-O3", "-O3"),
    ("-Ofast", "-O3"),
    ("-enable-tlsdesc", "-enable-tlsdesc"),
    ("-falign-loops=", "-align-loops="),
    ("-fbasic-block-address-map", "-basic-block-address-map"),
    ("-fbasic-block-sections=list=", "-basic-block-sections="),
    ("-fbasic-block-sections=", "-basic-block-sections="),
    ("-fdata-sections", "-data-sections"),
    ("-femulated-tls", "-emulated-tls"),
    ("-fforce-dwarf-frame", "-force-dwarf-frame-section"),
    ("-ffp-contract=fast", "-fp-contract=fast"),
    ("-ffunction-sections", "-function-sections"),
    ("-fno-unique-section-names", "-unique-section-names=false"),
    ("-fno-use-init-array", "-use-ctors"),
    ("-fno-zero-initialized-in-bss", "-nozero-initialized-in-bss"),
    ("-fsplit-machine-functions", "-split-machine-functions"),
    ("-fstack-size-section", "-stack-size-section"),
    ("-funique-basic-block-section-names", "-unique-basic-block-section-names"),
    ("-fveclib=libmvec", "-vector-library=LIBMVEC"),
    ("-fveclib=SLEEF", "-vector-library=sleefgnuabi"),
    ("-fveclib=", "-vector-library="),
    ("-gstrict-dwarf", "-strict-dwarf"),
    ("-mrelax-relocations=no", "-x86-relax-relocations=false"),
    ("-mtls-size=", "-tls-size="),
];

impl Toolchain {
    /// The options that make llc generate code as clang does with `clang_flags`.
    pub fn translate_clang_flags(&self, machine: Machine, clang_flags: &[String]) -> Result<Vec<String>> {
        if clang_flags.is_empty() {
            return Ok(Vec::new());
        }
        let mut clang = self.clang(machine)?;
        let (_, jobs) = run_with_stderr(clang.args(clang_flags).args(["-w", "-###", "-S", "-x", "c", "-"]))?;
        let arguments = jobs.lines().rfind(|line| line.contains("\"-cc1\"")).and_then(shlex::split);
        translate_cc1_arguments(machine, &arguments.context("`clang -###` prints no -cc1 command line")?)
    }
}

/// The options that make llc generate code as the `-cc1` command line `arguments` does.
pub(crate) fn translate_cc1_arguments(machine: Machine, arguments: &[String]) -> Result<Vec<String>> {
    let translate = |argument: &str| {
        BACKEND_FLAGS.iter().find_map(|&(clang_flag, llc_flag)| {
            let value = argument.strip_prefix(clang_flag)?;
            (value.is_empty() || clang_flag.ends_with('=')).then(|| format!("{llc_flag}{value}"))
        })
    };
    let mut options = Vec::new();
    for [previous, argument] in arguments.array_windows() {
        match previous.as_str() {
            "-mllvm" => {}
            "-mrelocation-model" if argument == "static" && machine.relocation_model() != "static" => {
                options.push("-relocation-model=static".into());
            }
            _ => options.extend(translate(argument)),
        }
    }
    options.extend(extract_llvm_options(arguments)?);
    Ok(options)
}

/// The options in `flags` that are addressed to LLVM: clang's `-mllvm` and rustc's `-Cllvm-args`.
pub fn extract_llvm_options(flags: &[String]) -> Result<Vec<String>> {
    let mut options = Vec::new();
    let mut flags = flags.iter().map(String::as_str).filter(|&flag| flag != "-Xclang");
    while let Some(flag) = flags.next() {
        let rustc_option = match flag {
            "-mllvm" => {
                options.push(flags.next().context("-mllvm needs a value")?);
                continue;
            }
            "-C" | "--codegen" => flags.next(),
            _ => flag.strip_prefix("-C").or(flag.strip_prefix("--codegen=")),
        };
        options.extend(flag.strip_prefix("-mllvm="));
        if let Some(("llvm-args" | "llvm_args", values)) = rustc_option.and_then(|it| it.split_once('=')) {
            options.extend(values.split_whitespace());
        }
    }
    options.into_iter().map(|option| check_llvm_option(option).map(|()| option.into())).collect()
}

/// Fails if `option` would change the allocator, the output, or where code generation starts or stops.
pub fn check_llvm_option(option: &str) -> Result<()> {
    let name = option.trim_start_matches('-').split('=').next().unwrap_or_default();
    let is_reserved = ["o", "x", "filetype", "regalloc", "run-pass"].contains(&name)
        || ["start-", "stop-", "time-trace"].iter().any(|prefix| name.starts_with(prefix));
    ensure!(!is_reserved, "llc's option `{name}` is set by ralab itself");
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn split(flags: &str) -> Vec<String> {
        shlex::split(flags).unwrap()
    }

    #[test]
    fn extracts_llvm_options_in_each_spelling() {
        let flags = "-g -mllvm -a=1 -mllvm=-b -Xclang -mllvm -Xclang -c '-Cllvm-args=-d -e' -C llvm-args=-f \
            --codegen=llvm-args=-h -Cpanic=abort";
        assert_eq!(extract_llvm_options(&split(flags)).unwrap(), split("-a=1 -b -c -d -e -f -h"));
        assert!(extract_llvm_options(&split("-mllvm")).is_err());
        assert!(extract_llvm_options(&split("-mllvm -regalloc=basic")).is_err());
    }

    #[test]
    fn translates_backend_flags_and_no_others() {
        let cc1 = "clang -cc1 -O3 -mrelocation-model static -ffp-contract=fast-honor-pragmas -falign-loops=32 \
            -fno-jump-tables -mllvm -enable-tlsdesc";
        let expected = "-O3 -relocation-model=static -align-loops=32 -enable-tlsdesc";
        assert_eq!(translate_cc1_arguments(Machine::X86_64, &split(cc1)).unwrap(), split(expected));
    }

    #[test]
    #[ignore = "needs LLVM 22"]
    fn llc_accepts_every_translated_flag_and_the_default_flags_need_none() {
        let toolchain = Toolchain::default();
        let options = BACKEND_FLAGS.iter().map(|&(_, option)| match option {
            "-basic-block-sections=" => format!("{option}all"),
            "-vector-library=" => format!("{option}SVML"),
            _ if option.ends_with('=') => format!("{option}32"),
            _ => option.into(),
        });
        super::super::run_with_input(toolchain.llc(Machine::X86_64).unwrap().args(options), "").unwrap();
        for machine in Machine::ALL {
            let options = toolchain.translate_clang_flags(machine, &split("-DUNUSED")).unwrap();
            // AArch64 uses TLS descriptors with or without the option.
            let is_redundant = |option: &String| machine == Machine::Aarch64 && option == "-enable-tlsdesc";
            assert!(options.iter().all(is_redundant), "{machine}: {options:?}");
        }
    }
}
