//! Builds a corpus program, or the source files that the user names.
//!
//! C and C++ are optimized to bitcode once, and each build runs only clang's code generator on it. Use lists keep
//! their order in that bitcode, so the code is that of a direct compile. Each build compiles Rust from source.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use object::{Object, ObjectSection, SectionKind};
use ralab_llvm::cache::ensure_directory;
use ralab_llvm::files::compute_sha256;
use ralab_llvm::plugin::CompilerKind;
use ralab_llvm::toolchain::{
    Language, Machine, PRESERVE_USE_LISTS, list_default_rustc_flags, run, suggest_libc,
};
use rayon::prelude::*;
use tempfile::TempDir;
use workloads::corpus;

use super::compiler::{BuildConfig, BuildSummary, DWARF_4_FLAG, Program};
use crate::input::Loader;

pub struct SourceProgram<'a> {
    name: String,
    machine: Machine,
    loader: &'a Loader,
    /// All are Rust, with the binary last, or none is.
    modules: Vec<Module>,
    /// The object file of a C or C++ driver, which every build shares.
    driver_object: Option<PathBuf>,
    link_flags: Vec<String>,
    /// Where the bitcode is cached between runs, if the sources cannot change.
    bitcode_cache: Option<PathBuf>,
    temporary_directory: TempDir,
}

/// A translation unit or a crate.
struct Module {
    /// The compiler's working directory.
    directory: PathBuf,
    path: PathBuf,
    flags: Vec<String>,
}

impl Module {
    fn get_language(&self) -> Language {
        Language::from_path(&self.path).expect("a module has the extension of a language")
    }
}

impl<'a> SourceProgram<'a> {
    fn new(name: &str, loader: &'a Loader, link_flags: &[String]) -> Result<Self> {
        Ok(Self {
            name: name.into(),
            machine: loader.settings.get_machine()?,
            loader,
            modules: Vec::new(),
            driver_object: None,
            link_flags: link_flags.into(),
            bitcode_cache: None,
            temporary_directory: tempfile::tempdir()?,
        })
    }

    /// A program of the corpus, with the driver that provides its `main`.
    pub fn from_corpus(program: &corpus::Program, loader: &'a Loader, link_flags: &[String]) -> Result<Self> {
        let mut this = Self::new(program.name, loader, link_flags)?;
        this.check_machine(program.language)?;
        let temporary_directory = this.temporary_directory.path().to_owned();
        let driver = PathBuf::from(format!("driver.{}", program.get_extension()));
        fs::write(temporary_directory.join(&driver), program.driver)?;
        loader.with_corpus(|corpus| {
            let directory = corpus.fetch_sources(program)?;
            if program.language == Language::Rust {
                let flags = corpus.list_rustc_flags(program)?;
                let mut driver_flags =
                    Vec::from_iter(flags.iter().filter(|it| it.starts_with("-C")).cloned());
                driver_flags.push(format!("--extern={}=libmodule0.rlib", program.package.replace('-', "_")));
                this.modules = vec![
                    Module { directory, path: "lib.rs".into(), flags },
                    Module { directory: temporary_directory, path: driver, flags: driver_flags },
                ];
                return Ok(());
            }
            let flags =
                Vec::from_iter(program.flags.iter().map(|&flag| flag.into()).chain(corpus.flags.to_vec()));
            let create_module = |name: String| Module {
                directory: directory.clone(),
                path: name.into(),
                flags: flags.clone(),
            };
            this.modules = corpus.list_source_files(program)?.into_iter().map(create_module).collect();
            this.bitcode_cache = Some(corpus.get_directory(program)?.with_extension("bitcode"));
            let driver_object = this.driver_object.insert(temporary_directory.join("driver.o"));
            let mut clang = loader.toolchain.clang(this.machine)?;
            clang.args(program.flags).args(["-I.", "-c"]).arg(temporary_directory.join(driver));
            run(clang.arg("-o").arg(driver_object).current_dir(directory))
                .map(drop)
                .map_err(|error| suggest_libc(error, this.machine))
        })?;
        Ok(this)
    }

    /// The program that consists of the source files at `paths`. IR is compiled for the machine that it names.
    pub fn from_files(paths: &[&Path], loader: &'a Loader, link_flags: &[String]) -> Result<Self> {
        let mut this =
            Self::new(&paths[0].file_stem().unwrap_or_default().to_string_lossy(), loader, link_flags)?;
        let mut machines = Vec::new();
        for (index, &path) in paths.iter().enumerate() {
            fs::metadata(path).with_context(|| format!("cannot read {}", path.display()))?;
            // Even after `--`, clang's driver takes a path that starts with a dash for an option.
            let has_dash = path.as_os_str().as_encoded_bytes().starts_with(b"-");
            let path = Path::new(if has_dash { "." } else { "" }).join(path);
            let mut module = Module { directory: ".".into(), path, flags: Vec::new() };
            let (language, mut machine) = (module.get_language(), this.machine);
            module.flags = loader.settings.list_language_flags(language)?;
            ensure!(
                language != Language::Rust || paths.len() == 1,
                "{}: a Rust program is one root file; use --build-command for more",
                module.path.display()
            );
            if matches!(language, Language::Ir | Language::Bitcode) {
                let describe_file = || module.path.display().to_string();
                let ir =
                    loader.toolchain.source_to_ir(&module.path, machine, &[]).with_context(describe_file)?;
                machine = Machine::from_module(&ir)
                    .context("ralab has no such target")
                    .with_context(describe_file)?;
                let name = module.path.with_extension("ll").file_name().unwrap_or_default().to_owned();
                module.path = this.temporary_directory.path().join(index.to_string()).join(name);
                ralab_llvm::files::write_whole(&module.path, ir)?;
            }
            machines.push(machine);
            ensure!(
                machine == machines[0],
                "{} is for {machine}, and {} for {}",
                paths[index].display(),
                paths[0].display(),
                machines[0]
            );
            this.modules.push(module);
        }
        this.machine = machines[0];
        this.check_machine(this.modules[0].get_language())?;
        Ok(this)
    }

    fn check_machine(&self, language: Language) -> Result<()> {
        ensure!(self.machine != Machine::Wasm32, "{}: wasm32 programs cannot be run", self.name);
        ensure!(
            language != Language::Rust || self.machine.is_host(),
            "{}: Rust runs only on the host",
            self.name
        );
        Ok(())
    }

    fn get_object_path(&self, module_index: usize) -> PathBuf {
        self.temporary_directory.path().join(format!("module{module_index}.o"))
    }

    /// Returns the optimized IR file of each module, and compiles it unless an earlier build did.
    fn optimize_modules(&self, pgo_flags: &[String]) -> Result<Vec<PathBuf>> {
        let directory = match (&self.bitcode_cache, pgo_flags) {
            (Some(cache), []) => cache.clone(),
            _ => self.temporary_directory.path().join(compute_sha256(pgo_flags.concat())),
        };
        // Only the optimizer can instrument IR or apply a profile to it.
        let needs_optimizer =
            |module: &Module| module.get_language() != Language::Ir || !pgo_flags.is_empty();
        ensure_directory(&directory, |directory| {
            let modules = self.modules.par_iter().enumerate().filter(|(_, module)| needs_optimizer(module));
            modules.try_for_each(|(index, module)| {
                let mut clang = self.loader.toolchain.clang(self.machine)?;
                clang.arg(DWARF_4_FLAG).args(&module.flags).args(pgo_flags).args(PRESERVE_USE_LISTS);
                clang.args(["-w", "-fno-lto", "-emit-llvm", "-c"]).arg(&module.path);
                clang.arg("-o").arg(directory.join(format!("{index}.bc"))).current_dir(&module.directory);
                run(&mut clang).map(drop).map_err(|error| suggest_libc(error, self.machine))
            })
        })?;
        Ok(Vec::from_iter(self.modules.iter().enumerate().map(|(index, module)| {
            if needs_optimizer(module) { directory.join(format!("{index}.bc")) } else { module.path.clone() }
        })))
    }

    fn build_with_clang(&self, config: &BuildConfig, executable: &Path) -> Result<Vec<String>> {
        let toolchain = &self.loader.toolchain;
        let ir_files = self.optimize_modules(&config.pgo_flags.clang)?;
        let generate_code = |(index, module): (usize, &Module)| {
            let mut clang = toolchain.clang(self.machine)?;
            clang.args(&module.flags).args([
                "-w",
                "-fno-lto",
                "-Xclang",
                "-disable-llvm-passes",
                "-c",
                "-x",
                "ir",
            ]);
            clang.arg(&ir_files[index]).arg("-o").arg(self.get_object_path(index));
            config.run_compiler(CompilerKind::Clang, clang)
        };
        // The first compile builds any missing plug-in, under a lock that tasks of one pool must not contend for.
        let mut left_to_llvm = vec![generate_code((0, &self.modules[0]))?];
        let other_modules = self.modules.par_iter().enumerate().skip(1).with_max_len(1);
        left_to_llvm.extend(other_modules.map(generate_code).collect::<Result<Vec<_>>>()?);

        let objects = (0..self.modules.len()).map(|index| self.get_object_path(index));
        let mut link_flags = [&self.link_flags[..], &config.pgo_flags.clang].concat();
        if self.modules.iter().any(|module| module.get_language() == Language::Cpp) {
            link_flags.push("-lstdc++".into());
        }
        let llc_flags =
            toolchain.translate_clang_flags(self.machine, &self.loader.settings.list_compiler_flags()?)?;
        if self.machine.is_host() && llc_flags.iter().any(|flag| flag == "-relocation-model=static") {
            link_flags.push("-no-pie".into());
        }
        let objects = Vec::from_iter(objects.chain(self.driver_object.clone()));
        toolchain.link(self.machine, &objects, &link_flags, executable)?;
        Ok(left_to_llvm.concat())
    }

    fn build_with_rustc(&self, config: &BuildConfig, executable: &Path) -> Result<Vec<String>> {
        let mut left_to_llvm = Vec::new();
        for (index, module) in self.modules.iter().enumerate() {
            let output = self.temporary_directory.path().join(format!("libmodule{index}.rlib"));
            let is_binary = index + 1 == self.modules.len();
            let mut rustc = self.loader.toolchain.rustc(self.machine)?;
            rustc.current_dir(&module.directory).args(&module.flags).args(&config.pgo_flags.rustc);
            rustc.args(list_default_rustc_flags(&module.flags));
            rustc.args(self.link_flags.iter().map(|flag| format!("-Clink-arg={flag}")));
            rustc.arg(format!("--emit=obj={}", self.get_object_path(index).display()));
            rustc.arg(format!("--emit=link={}", output.display()));
            rustc.arg("--out-dir").arg(self.temporary_directory.path()).arg(&module.path);
            left_to_llvm.extend(config.run_compiler(CompilerKind::Rustc, rustc)?);
            if is_binary {
                fs::copy(output, executable)?;
            }
        }
        Ok(left_to_llvm)
    }
}

impl Program for SourceProgram<'_> {
    fn get_name(&self) -> &str {
        &self.name
    }

    fn get_machine(&self) -> Machine {
        self.machine
    }

    fn build(&self, config: &BuildConfig, path: &Path) -> Result<BuildSummary> {
        let left_to_llvm = match self.modules[0].get_language() {
            Language::Rust => self.build_with_rustc(config, path)?,
            _ => self.build_with_clang(config, path)?,
        };
        let sizes =
            (0..self.modules.len()).map(|index| compute_code_size(&fs::read(self.get_object_path(index))?));
        Ok(BuildSummary {
            code_bytes: sizes.sum::<Result<_>>()?,
            digest: compute_sha256(fs::read(path)?),
            left_to_llvm,
        })
    }

    fn create_command(&self, path: &Path) -> Result<Command> {
        self.loader.toolchain.build_run_command(self.machine, path)
    }
}

fn compute_code_size(object: &[u8]) -> Result<u64> {
    let file = object::File::parse(object).context("the compiler's output is not an ELF file")?;
    Ok(file
        .sections()
        .filter(|section| section.kind() == SectionKind::Text)
        .map(|section| section.size())
        .sum())
}
