//! A call of rustc: whether it generates code, and where its outputs go.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail};

use crate::toolchain::{Machine, run};

/// The options with a value that are inspected or replaced.
const VALUE_OPTIONS: [&str; 11] = [
    "-C",
    "-Z",
    "-o",
    "--codegen",
    "--crate-name",
    "--crate-type",
    "--emit",
    "--explain",
    "--out-dir",
    "--print",
    "--target",
];

/// A command line of rustc.
#[derive(Clone, Debug)]
pub struct RustcInvocation {
    /// The compiler's path.
    pub program: PathBuf,
    /// The working directory.
    pub directory: PathBuf,
    /// Variables that are added to the environment.
    pub environment: Vec<(OsString, OsString)>,
    /// As given.
    arguments: Vec<String>,
    /// With response files expanded.
    parsed: Vec<Argument>,
}

#[derive(Clone, Debug)]
enum Argument {
    /// One of [`VALUE_OPTIONS`], with `--codegen` as `-C`.
    Option {
        name: &'static str,
        value: String,
    },
    Other(String),
}

impl RustcInvocation {
    /// Parses `arguments`. Fails if a response file is unreadable.
    pub fn new(program: PathBuf, arguments: Vec<String>, directory: PathBuf) -> Result<Self> {
        let mut expanded = Vec::new();
        for argument in &arguments {
            match argument.strip_prefix('@') {
                Some(name) => {
                    let text = fs::read_to_string(directory.join(name));
                    expanded.extend(
                        text.with_context(|| format!("cannot read {argument}"))?.lines().map(String::from),
                    );
                }
                None => expanded.push(argument.clone()),
            }
        }
        Ok(Self { program, directory, environment: Vec::new(), arguments, parsed: parse_arguments(expanded) })
    }

    /// If the program is rustup's proxy, replaces it by the compiler that it would run.
    pub fn resolve_rustup_proxy(&mut self) -> Result<()> {
        let Ok(program) = which::which(&self.program) else {
            bail!("{} is not a program", self.program.display())
        };
        if !same_file::is_same_file(&program, program.with_file_name("rustup")).unwrap_or(false) {
            self.program = program;
            return Ok(());
        }
        let toolchain =
            Vec::from_iter(self.arguments.first().filter(|first| first.starts_with('+')).cloned());
        let sysroot =
            String::from_utf8(run(&mut self.build_command_from(&toolchain, &["--print=sysroot".into()]))?)?;
        self.program =
            Path::new(sysroot.trim_end()).join("bin").join(program.file_name().unwrap_or_default());
        self.arguments.drain(..toolchain.len());
        self.parsed.drain(..toolchain.len());
        Ok(())
    }

    /// The command, with `options` after its own so that they take precedence.
    pub fn build_command(&self, options: &[String]) -> Command {
        self.build_command_from(&self.arguments, options)
    }

    /// Like [`Self::build_command`], with all outputs in `output_directory`, and without linking.
    pub(crate) fn build_redirected_command(&self, output_directory: &Path, options: &[String]) -> Command {
        let arguments = self.parsed.iter().flat_map(|argument| match argument {
            Argument::Option { name: "-o" | "--out-dir" | "--emit" | "--print", .. } => Vec::new(),
            Argument::Option { name, value } => vec![name.to_string(), value.clone()],
            Argument::Other(text) => vec![text.clone()],
        });
        // The kinds of output and incremental compilation both affect the partition into codegen units.
        let mut redirections = vec![
            format!("--emit={}", self.list_output_kinds().join(",")),
            format!("--out-dir={}", output_directory.display()),
            "-Clinker=true".into(),
            "-Csplit-debuginfo=off".into(),
        ];
        if self.get_codegen_option("incremental").is_some() {
            redirections.push(format!("-Cincremental={}", output_directory.join("incremental").display()));
        }
        self.build_command_from(&Vec::from_iter(arguments), &[&redirections, options].concat())
    }

    fn build_command_from(&self, arguments: &[String], options: &[String]) -> Command {
        let (own_options, operands) =
            arguments.split_at(arguments.iter().position(|it| it == "--").unwrap_or(arguments.len()));
        let mut command = Command::new(&self.program);
        command.args(own_options).args(options).args(operands);
        command.current_dir(&self.directory).envs(self.environment.iter().cloned());
        command
    }

    fn iter_values(&self, option: &str) -> impl DoubleEndedIterator<Item = &str> {
        self.parsed.iter().filter_map(move |argument| match argument {
            Argument::Option { name, value } if *name == option => Some(value.as_str()),
            _ => None,
        })
    }

    fn has_flag(&self, flags: &[&str]) -> bool {
        self.parsed
            .iter()
            .any(|argument| matches!(argument, Argument::Other(text) if flags.contains(&&**text)))
    }

    /// The last value of the setting `key` of `option`, which is `-C` or `-Z`. It is empty if none is given.
    fn get_setting(&self, option: &str, key: &str) -> Option<&str> {
        let mut settings =
            self.iter_values(option).map(|setting| setting.split_once('=').unwrap_or((setting, "")));
        settings.rfind(|(name, _)| name.replace('_', "-") == key).map(|(_, value)| value)
    }

    /// The last value of `-C key`.
    pub fn get_codegen_option(&self, key: &str) -> Option<&str> {
        self.get_setting("-C", key)
    }

    /// The value of `--crate-name`.
    pub fn get_crate_name(&self) -> Option<&str> {
        self.iter_values("--crate-name").next_back()
    }

    /// The values of `--crate-type`.
    fn list_crate_types(&self) -> Vec<&str> {
        self.iter_values("--crate-type").flat_map(|types| types.split(',')).collect()
    }

    /// Whether the crate is a build script or a procedural macro, which is no part of the built program.
    pub fn is_build_tool(&self) -> bool {
        self.get_crate_name().is_some_and(|name| name.starts_with("build_script_"))
            || self.list_crate_types().contains(&"proc-macro")
    }

    /// Whether the crate is compiled with a test harness.
    pub fn is_test(&self) -> bool {
        self.has_flag(&["--test"])
    }

    /// The machine that is compiled for, if ralab has it.
    pub fn get_machine(&self) -> Option<Machine> {
        let triple = self.iter_values("--target").next_back().filter(|&triple| triple != "host-tuple");
        let architecture = triple.unwrap_or(std::env::consts::ARCH);
        Machine::ALL.into_iter().find(|machine| architecture.starts_with(machine.name()))
    }

    /// Each kind of output, with its path if one is given.
    fn iter_outputs(&self) -> impl Iterator<Item = (&str, Option<&str>)> {
        let outputs = self.iter_values("--emit").flat_map(|outputs| outputs.split(','));
        outputs.map(|output| output.split_once('=').map_or((output, None), |(kind, path)| (kind, Some(path))))
    }

    fn list_output_kinds(&self) -> Vec<&str> {
        let kinds = Vec::from_iter(self.iter_outputs().map(|(kind, _)| kind));
        if kinds.is_empty() { vec!["link"] } else { kinds }
    }

    /// Whether the crate's source is standard input.
    pub fn reads_standard_input(&self) -> bool {
        self.has_flag(&["-", "/dev/stdin"])
    }

    /// Whether rustc would run its code generator.
    pub fn generates_code(&self) -> bool {
        let prints_while_linking =
            |request: &str| ["link-args", "native-static-libs"].iter().any(|it| request.starts_with(it));
        let only_prints = self.parsed.is_empty()
            || self.has_flag(&["-V", "-vV", "-Vv", "--version", "-h", "--help"])
            || self.iter_values("--explain").next().is_some()
            || !self.iter_values("--print").all(prints_while_linking);
        !only_prints && self.list_output_kinds().iter().any(|kind| ["link", "obj", "asm"].contains(kind))
    }

    /// The option, if any, by which something other than rustc's own LLVM would generate the machine code.
    pub fn find_foreign_codegen(&self) -> Option<String> {
        if let Some(backend) = self.get_setting("-Z", "codegen-backend").filter(|&backend| backend != "llvm")
        {
            return Some(format!("-Zcodegen-backend={backend}"));
        }
        // Cargo passes this option for the libraries of a `-Clto` build, whose last rustc compiles their bitcode.
        let emits_bitcode = self
            .get_codegen_option("linker-plugin-lto")
            .is_some_and(|value| !["n", "no", "off", "false"].contains(&value));
        let types = self.list_crate_types();
        let is_rust_library = !types.is_empty() && types.iter().all(|kind| ["lib", "rlib"].contains(kind));
        (emits_bitcode && !is_rust_library).then(|| "-Clinker-plugin-lto".into())
    }

    /// The dependency file of a command line in the form that Cargo writes.
    pub fn get_dep_info_path(&self) -> Option<PathBuf> {
        self.iter_outputs().find(|&output| output == ("dep-info", None))?;
        let suffix = self.get_codegen_option("extra-filename").unwrap_or_default();
        let output_directory = self.directory.join(self.iter_values("--out-dir").next_back()?);
        Some(output_directory.join(format!("{}{suffix}.d", self.get_crate_name()?)))
    }
}

fn parse_arguments(arguments: Vec<String>) -> Vec<Argument> {
    let (mut parsed, mut arguments) = (Vec::new(), arguments.into_iter());
    while let Some(argument) = arguments.next() {
        let option = VALUE_OPTIONS.into_iter().find_map(|name| {
            let value = match argument.strip_prefix(name)? {
                "" => arguments.next()?,
                joined if name.starts_with("--") => joined.strip_prefix('=')?.into(),
                joined => joined.into(),
            };
            Some(Argument::Option { name: if name == "--codegen" { "-C" } else { name }, value })
        });
        parsed.push(option.unwrap_or(Argument::Other(argument)));
    }
    parsed
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> RustcInvocation {
        RustcInvocation::new("rustc".into(), shlex::split(line).unwrap(), "/work".into()).unwrap()
    }

    #[test]
    fn queries_and_checks_generate_no_code() {
        for line in ["a.rs", "a.rs --emit=dep-info,link", "a.rs --emit asm=a.s", "a.rs --print link-args"] {
            assert!(parse(line).generates_code(), "{line}");
        }
        for line in ["", "-vV", "- --print=file-names", "a.rs --emit=dep-info,metadata", "--explain E0001"] {
            assert!(!parse(line).generates_code(), "{line}");
        }
    }

    #[test]
    fn finds_each_spelling_of_foreign_code_generation() {
        for line in [
            "-Clinker-plugin-lto",
            "--crate-type staticlib -C linker_plugin_lto=yes",
            "--crate-type=lib,cdylib --codegen=linker-plugin-lto=/lib/LLVMgold.so",
            "-Z codegen-backend=cranelift",
        ] {
            assert!(parse(line).find_foreign_codegen().is_some(), "{line}");
        }
        for line in
            ["-Clto", "--crate-type lib -Clinker-plugin-lto", "-Clinker-plugin-lto -Clinker-plugin-lto=off"]
        {
            assert_eq!(parse(line).find_foreign_codegen(), None, "{line}");
        }
    }

    #[test]
    fn a_redirected_command_names_no_original_output() {
        let invocation = parse(
            "--crate-name a -C extra-filename=-1 --emit=dep-info,link=keep -Cincremental=x --out-dir deps -okeep -- a.rs",
        );
        assert_eq!(invocation.get_dep_info_path().unwrap(), Path::new("/work/deps/a-1.d"));
        let command = invocation.build_redirected_command(Path::new("/tmp"), &["-g".into()]);
        let expected = "--crate-name a -C extra-filename=-1 -C incremental=x --emit=dep-info,link --out-dir=/tmp \
            -Clinker=true -Csplit-debuginfo=off -Cincremental=/tmp/incremental -g -- a.rs";
        assert_eq!(Vec::from_iter(command.get_args()), Vec::from_iter(expected.split(' ')));
    }
}
