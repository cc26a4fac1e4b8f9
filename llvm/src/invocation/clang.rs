//! A call of clang's driver, and the jobs that it runs.
//!
//! The driver's arguments are not interpreted here. `clang -###` prints its jobs with response files,
//! configuration files, aliases and negations resolved, and those are inspected instead.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail};

use super::bitcode::find_bitcode_input;
use crate::toolchain::{Language, Machine};

/// The `-cc1` actions that run the code generator.
const CODEGEN_ACTIONS: [&str; 3] = ["-emit-obj", "-S", "-emit-codegen-only"];
/// Other actions. One that is added with `-Xclang` replaces the driver's.
const OTHER_ACTIONS: [&str; 7] =
    ["-E", "-analyze", "-ast-dump", "-emit-llvm", "-emit-llvm-bc", "-emit-pch", "-fsyntax-only"];

/// A command line of clang's driver.
#[derive(Clone, Debug)]
pub struct ClangInvocation {
    /// The driver's path.
    pub program: PathBuf,
    /// The arguments after the program's name.
    pub arguments: Vec<OsString>,
    /// The working directory.
    pub directory: PathBuf,
}

/// One program that the driver runs: the compiler proper, an assembler or a linker.
#[derive(Clone, Debug)]
pub struct ClangJob {
    pub(crate) program: String,
    pub(crate) arguments: Vec<String>,
    pub(crate) directory: PathBuf,
}

impl ClangInvocation {
    /// The command, with `options` before its arguments.
    pub fn build_command(&self, options: &[String]) -> Command {
        let mut command = Command::new(&self.program);
        command.args(options).args(&self.arguments).current_dir(&self.directory);
        command
    }

    /// Whether the arguments alone show that this compiles C or C++ to an object file and does not link.
    /// Such a call needs no [`Self::list_jobs`], which takes as long as compiling a small file.
    pub fn is_plain_compile(&self) -> bool {
        const SPECIAL_PREFIXES: [&str; 8] =
            ["@", "--config", "-###", "-flto", "-emit-", "-fsyntax-only", "--analyze", "-x"];
        let is_special = |argument: &OsString| {
            ["-E", "-M", "-MM"].iter().any(|flag| argument == flag)
                || SPECIAL_PREFIXES
                    .iter()
                    .any(|prefix| argument.as_encoded_bytes().starts_with(prefix.as_bytes()))
        };
        let is_source = |argument: &OsString| {
            matches!(Language::from_path(Path::new(argument)), Some(Language::C | Language::Cpp))
        };
        self.arguments.iter().any(|argument| argument == "-c")
            && self.arguments.iter().any(is_source)
            && !self.arguments.iter().any(is_special)
    }

    /// The driver's jobs, in order. The error has the driver's diagnostics if it rejects the arguments.
    pub fn list_jobs(&self) -> Result<Vec<ClangJob>> {
        let output = self.build_command(&["-###".into()]).stdin(Stdio::null()).output();
        let output = output.with_context(|| format!("cannot run {}", self.program.display()))?;
        let listing = String::from_utf8_lossy(&output.stderr);
        let errors =
            Vec::from_iter(listing.lines().filter(|line| !line.starts_with(' ') && line.contains("error: ")));
        if !output.status.success() {
            bail!("{} rejects its arguments:\n{}", self.program.display(), errors.join("\n"));
        }
        parse_jobs(&listing, &self.directory)
    }
}

/// Each job starts a line with a space and a quoted program. An argument may contain line breaks.
fn parse_jobs(listing: &str, directory: &Path) -> Result<Vec<ClangJob>> {
    let parse_job = |text: &str| {
        let mut words = shlex::split(&format!("\"{}", &text[..=text.rfind('"')?]))?.into_iter();
        Some(ClangJob { program: words.next()?, arguments: words.collect(), directory: directory.into() })
    };
    let jobs = listing.split("\n \"").skip(1);
    jobs.map(|text| parse_job(text).with_context(|| format!("cannot parse the job `{text}` of `clang -###`")))
        .collect()
}

impl ClangJob {
    /// What a `-cc1` job does.
    fn get_action(&self) -> Option<&str> {
        self.arguments.first().filter(|&first| first == "-cc1")?;
        let mut names = self.arguments.iter().filter_map(|argument| argument.split('=').next());
        names.rfind(|name| Self::is_codegen_action(name) || OTHER_ACTIONS.contains(name))
    }

    fn get_option_value(&self, name: &str) -> Option<&str> {
        self.arguments.array_windows().rfind(|[option, _]| option == name).map(|[_, value]| value.as_str())
    }

    pub(crate) fn is_codegen_action(argument: &str) -> bool {
        CODEGEN_ACTIONS.contains(&argument)
    }

    /// Whether the job compiles source or IR to machine code.
    pub fn generates_code(&self) -> bool {
        self.get_action().is_some_and(Self::is_codegen_action)
    }

    /// The input file of a job that [generates code](Self::generates_code), or `-` for standard input.
    pub fn get_source(&self) -> &str {
        self.arguments.last().map_or("", String::as_str)
    }

    /// Whether the job compiles a test program of Autoconf or CMake, which is no part of the built program.
    pub fn is_configuration_test(&self) -> bool {
        let source = self.directory.join(self.get_source());
        let stem = source.file_stem().unwrap_or_default().to_string_lossy();
        stem == "conftest"
            || stem.starts_with("CMake") && stem.ends_with("CompilerId")
            || self.directory.iter().any(|name| name == "CMakeScratch" || name == "CMakeTmp")
    }

    /// The machine that the job compiles for, if ralab has it.
    pub fn get_machine(&self) -> Option<Machine> {
        Machine::from_name(self.get_option_value("-triple")?.split('-').next()?)
    }

    /// Whether the job compiles source to bitcode for link-time optimization.
    pub fn defers_codegen(&self) -> bool {
        self.get_action() == Some("-emit-llvm-bc")
            && self.arguments.iter().any(|argument| argument.starts_with("-flto="))
    }

    /// Whether the job writes a fat object, which has bitcode for link-time optimization beside its machine code.
    pub fn embeds_lto_bitcode(&self) -> bool {
        self.arguments.iter().any(|argument| argument == "-ffat-lto-objects")
    }

    /// Whether the job runs an assembler or a linker, and not the compiler.
    pub fn is_external_tool(&self) -> bool {
        !self.arguments.first().is_some_and(|first| first.starts_with("-cc1"))
    }

    /// Whether the job is a linker with an existing input that holds bitcode.
    pub fn links_bitcode(&self) -> Result<bool> {
        Ok(self.is_external_tool() && find_bitcode_input(&self.arguments, &self.directory)?.is_some())
    }

    /// The linker's option, if any, by which it would reuse object code from an earlier link.
    pub fn find_lto_cache_option(&self) -> Option<&str> {
        let names_cache = |argument: &&String| {
            argument.contains("thinlto-cache-dir")
                || argument.starts_with("cache-dir=")
                || argument.contains("=cache-dir=")
        };
        self.arguments.iter().find(names_cache).map(String::as_str)
    }

    /// The job's output file.
    pub fn get_output(&self) -> Option<PathBuf> {
        Some(self.directory.join(self.get_option_value("-o")?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parses_jobs_with_escapes_and_line_breaks() {
        let listing = "clang version 22\nclang: warning: \"x\" unused\n (in-process)\n \
            \"/bin/clang\" \"-cc1\" \"-triple\" \"s390x-ibm-linux\" \"-emit-obj\" \"-D\" \"A=\\\"\\$b\nc\\\"\" \"my file.c\"\n \
            \"/bin/ld\" \"-S\" \"a.o\"\n";
        let [compile, link] = parse_jobs(listing, Path::new(".")).unwrap().try_into().unwrap();
        assert_eq!(compile.arguments[5], "A=\"$b\nc\"");
        assert_eq!((compile.get_source(), compile.get_machine()), ("my file.c", Some(Machine::S390x)));
        assert!(compile.generates_code() && !link.generates_code());
    }

    #[test]
    fn only_an_evident_compile_skips_the_job_listing() {
        let is_plain = |line: &str| {
            let arguments = line.split(' ').map(OsString::from).collect();
            ClangInvocation { program: "clang".into(), arguments, directory: ".".into() }.is_plain_compile()
        };
        assert!(is_plain("-O2 -MD -MF a.d -c a.cpp -o a.o"));
        for line in ["a.c", "-c a.s", "-c a.c -E", "-c a.c -flto=thin", "-c a.c @flags", "-c a.c -emit-llvm"]
        {
            assert!(!is_plain(line), "{line}");
        }
    }
}
