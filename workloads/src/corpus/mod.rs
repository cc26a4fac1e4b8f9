//! The corpus: large real programs, built from pinned Cargo packages into the cache directory.

mod partition;
mod programs;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rayon::prelude::*;

use partition::partition_functions;
pub use programs::{PROGRAMS, Program, VALIDATION_PROGRAMS};

use ralab_llvm::cache::{ensure_directory, is_directory_intact};
use ralab_llvm::files::{compute_sha256, get_cache_directory, write_whole};
use ralab_llvm::toolchain::{
    Compilation, Language, Machine, PRESERVE_USE_LISTS, Tool, Toolchain, extract_llvm_options, run,
};

/// A build configuration of the corpus.
pub struct Corpus<'a> {
    /// The compilers.
    pub toolchain: &'a Toolchain,
    /// The target machine.
    pub machine: Machine,
    /// Additional clang flags. Only their `-mllvm` options apply to Rust.
    pub flags: &'a [String],
}

/// A built program in the cache. It is split into parts, because llc is slow on large MIR modules.
pub struct Built {
    /// The directory of the MIR files. It contains no other input files.
    pub directory: PathBuf,
    /// The modules.
    pub parts: Vec<Part>,
    /// The source files that do not compile for the machine. This is empty except on wasm32.
    pub skipped_files: Vec<String>,
}

/// One module of a program.
pub struct Part {
    /// The path of the MIR file.
    pub mir: PathBuf,
    /// The compilation that produced the MIR.
    pub compilation: Compilation<'static>,
}

/// Hidden directories are not searched for inputs.
const IR_DIRECTORY: &str = ".ir";
const SKIPPED_FILES_NAME: &str = "left-out.txt";

impl Corpus<'_> {
    /// The directory of `program` in the cache. It depends on the compilers' versions, since LLVM's own
    /// allocation is made later and must start from the same MIR.
    pub fn get_directory(&self, program: &Program) -> Result<PathBuf> {
        let tools: &[Tool] = match program.language {
            Language::Rust => &[Tool::Rustc],
            _ => &[Tool::Clang, Tool::Llc],
        };
        let versions = tools.iter().map(|&tool| self.toolchain.version(tool)).collect::<Result<Vec<_>>>()?;
        let variant = &compute_sha256(format!("{versions:?} {:?}", self.flags))[..8];
        Ok(get_cache_directory()?
            .join("corpus-2")
            .join(format!("{}-{variant}", self.machine))
            .join(program.name))
    }

    /// Lists the programs that are built by default. C++ or Rust code for a machine other than the host needs
    /// that machine's standard library, so it is built only on request.
    pub fn list_default_programs(&self) -> Vec<&'static Program> {
        let is_default = |program: &&Program| self.machine.is_host() || program.language == Language::C;
        PROGRAMS.iter().filter(is_default).collect()
    }

    /// Whether the cache has a complete build of `program`.
    pub fn is_built(&self, program: &Program) -> Result<bool> {
        Ok(is_directory_intact(&self.get_directory(program)?))
    }

    /// Builds `program`, unless it is cached.
    pub fn build(&self, program: &Program) -> Result<Built> {
        let directory = self.get_directory(program)?;
        ensure_directory(&directory, |scratch| self.compile(program, scratch))
            .with_context(|| format!("cannot build {} for {}", program.name, self.machine))?;
        let parts = self.list_parts(program, &directory)?;
        let skipped_files = fs::read_to_string(directory.join(IR_DIRECTORY).join(SKIPPED_FILES_NAME))?;
        Ok(Built { directory, parts, skipped_files: skipped_files.lines().map(String::from).collect() })
    }

    /// Returns the source directory of `program`. Cargo downloads the package and verifies its checksum.
    pub fn fetch_sources(&self, program: &Program) -> Result<PathBuf> {
        let Program { package, version, .. } = program;
        let directory = get_cache_directory()?.join("sources").join(format!("{package}-{version}"));
        ensure_directory(&directory, |scratch| {
            let manifest = format!(
                "[workspace]\n[package]\nname = \"fetch\"\nedition = \"2021\"\n[lib]\npath = \"lib.rs\"\n\
                     [dependencies]\n{package} = {{ version = \"={version}\", default-features = false }}\n"
            );
            fs::write(scratch.join("Cargo.toml"), manifest)?;
            let mut cargo = self.toolchain.command(Tool::Cargo)?;
            run(cargo.args(["vendor", "--respect-source-config"]).current_dir(scratch)).map(drop)
        })?;
        Ok(directory.join("vendor").join(package).join(program.source_directory))
    }

    /// The paths of the C or C++ files of `program`, relative to its source directory and sorted.
    pub fn list_source_files(&self, program: &Program) -> Result<Vec<String>> {
        let source_directory = self.fetch_sources(program)?;
        let mut paths = Vec::new();
        for directory in [""].iter().chain(program.subdirectories).map(Path::new) {
            for entry in fs::read_dir(source_directory.join(directory))? {
                let name = entry?.file_name().to_string_lossy().into_owned();
                let is_source = |(stem, extension)| {
                    extension == program.get_extension() && !program.excluded.contains(&stem)
                };
                if name.rsplit_once('.').is_some_and(is_source) {
                    paths.push(directory.join(name).display().to_string());
                }
            }
        }
        paths.sort();
        Ok(paths)
    }

    /// All flags with which rustc compiles the library of the Rust `program`.
    pub fn list_rustc_flags(&self, program: &Program) -> Result<Vec<String>> {
        let mut flags = Vec::from_iter(program.flags.iter().map(|&flag| flag.to_owned()));
        // Panic messages name source files, and must not depend on where the cache is.
        flags.push(format!("--remap-path-prefix={}=", self.fetch_sources(program)?.display()));
        flags.extend(extract_llvm_options(self.flags)?.iter().map(|it| format!("-Cllvm-args={it}")));
        Ok(flags)
    }

    /// The parts of `program`, whose files are or will be in `directory`.
    fn list_parts(&self, program: &Program, directory: &Path) -> Result<Vec<Part>> {
        let get_mir_path = |index: usize| directory.join(format!("{}-{index:02}.mir", program.name));
        if program.language == Language::Rust {
            let (root, flags) =
                (self.fetch_sources(program)?.join("lib.rs"), self.list_rustc_flags(program)?);
            let compilation = Compilation::from_rust(self.toolchain, &root, self.machine, &flags)?;
            return Ok(vec![Part { mir: get_mir_path(0), compilation }]);
        }
        let release = self.toolchain.get_c_release()?;
        let llc_flags = self.toolchain.translate_clang_flags(self.machine, self.flags)?;
        let parts = (0..program.part_count).map(|index| {
            let ir = get_ir_path(directory, index);
            let compilation = Compilation::from_ir_file(ir, self.machine, release, &llc_flags);
            Part { mir: get_mir_path(index), compilation }
        });
        Ok(parts.collect())
    }

    fn compile(&self, program: &Program, directory: &Path) -> Result<()> {
        let parts = self.list_parts(program, directory)?;
        let mut skipped_files = Vec::new();
        if program.language != Language::Rust {
            let scratch = tempfile::tempdir()?;
            let linked_module = scratch.path().join("whole.bc");
            skipped_files = self.compile_with_clang(program, &linked_module)?;
            self.split_module(&linked_module, program.part_count, directory)?;
        }
        write_whole(&directory.join(IR_DIRECTORY).join(SKIPPED_FILES_NAME), skipped_files.join("\n"))?;
        parts
            .par_iter()
            .try_for_each(|part| write_whole(&part.mir, part.compilation.emit_mir(self.toolchain, &[])?))
    }

    /// Splits the bitcode file `whole` into `part_count` IR files in `directory`.
    fn split_module(&self, linked_module: &Path, part_count: usize, directory: &Path) -> Result<()> {
        let ir = self.toolchain.source_to_ir(linked_module, self.machine, &[])?;
        if part_count == 1 {
            return write_whole(&get_ir_path(directory, 0), ir);
        }
        let partition = partition_functions(&ir, part_count);
        (0..part_count).into_par_iter().try_for_each(|index| {
            let mut extract = self.toolchain.command(Tool::Llvm("llvm-extract"))?;
            // Part 0 is what remains without the other parts, so it has the global variables.
            let names = if index == 0 { partition[1..].concat() } else { partition[index].clone() };
            extract.args((index == 0).then_some("--delete"));
            extract.args(names.iter().map(|name| format!("--func={name}")));
            let bitcode = linked_module.with_extension(format!("{index}.bc"));
            run(extract.arg("-o").arg(&bitcode).arg(linked_module))?;
            let ir = self.toolchain.source_to_ir(&bitcode, self.machine, &[])?;
            write_whole(&get_ir_path(directory, index), ir)
        })
    }

    /// Compiles the files of `program` into the module `linked_module`, and returns the names of skipped files.
    fn compile_with_clang(&self, program: &Program, linked_module: &Path) -> Result<Vec<String>> {
        let (sources, names) = (&self.fetch_sources(program)?, self.list_source_files(program)?);
        let wasi = if self.machine == Machine::Wasm32 { programs::WASI_FLAGS } else { &[] };
        let get_bitcode_path = |index: usize| linked_module.with_file_name(format!("{index}.bc"));
        let compile = |(index, name): (usize, &String)| {
            let mut clang = self.toolchain.clang(self.machine)?;
            clang.args(program.flags).args(wasi).args(self.flags).args(PRESERVE_USE_LISTS);
            clang.args(["-w", "-emit-llvm", "-c", name, "-o"]);
            run(clang.arg(get_bitcode_path(index)).current_dir(sources))
        };
        let results: Vec<_> = names.par_iter().enumerate().map(compile).collect();

        let mut link = self.toolchain.command(Tool::Llvm("llvm-link"))?;
        let mut skipped_files = Vec::new();
        let any_compiled = results.iter().any(Result::is_ok);
        for (index, (name, result)) in names.iter().zip(results).enumerate() {
            match result {
                Ok(_) => _ = link.arg(get_bitcode_path(index)),
                Err(_) if self.machine == Machine::Wasm32 && any_compiled => skipped_files.push(name.clone()),
                Err(error) => return Err(ralab_llvm::toolchain::suggest_libc(error, self.machine)),
            }
        }
        run(link.arg("-o").arg(linked_module))?;
        Ok(skipped_files)
    }
}

fn get_ir_path(directory: &Path, part_index: usize) -> PathBuf {
    directory.join(IR_DIRECTORY).join(format!("{part_index:02}.ll"))
}
