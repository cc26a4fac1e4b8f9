//! Expands INPUT arguments into files, compile commands, corpus modules, sample programs and generator calls.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use ralab_llvm::capture::has_stored_allocation;
use ralab_llvm::toolchain::{Compilation, Language};
use walkdir::WalkDir;
use workloads::corpus::Program;
use workloads::generate::{Family, GeneratorParameters};
use workloads::{sample, text};

use super::compile_commands::{self, CompileCommand};
use super::{Loader, cargo_package};

/// A file or other container of functions, with the workload that it is reported under.
#[derive(Clone, Debug)]
pub struct Source {
    pub workload: String,
    pub origin: Origin,
}

#[derive(Clone, Debug)]
pub enum Origin {
    File(PathBuf),
    /// An entry of a `compile_commands.json`.
    CompileCommand(CompileCommand),
    /// One of the modules of the corpus program that has the workload's name.
    Corpus {
        part: usize,
        path: PathBuf,
        compilation: Compilation<'static>,
    },
    /// The program of the built-in sample that has the workload's name.
    Sample,
    Generated(GeneratorCall),
}

/// A generator family with its parameters and seed.
#[derive(Clone, Debug)]
pub struct GeneratorCall {
    pub(super) family: &'static Family,
    pub(super) parameters: GeneratorParameters,
    pub(super) seed: u64,
    /// The parameters that were set explicitly, as `name=value`.
    explicit_settings: Vec<String>,
}

impl GeneratorCall {
    /// Sets the generator parameter `name`, or the seed.
    pub fn set_parameter(&mut self, name: &str, value: &str) -> Result<()> {
        match name {
            "seed" => self.seed = value.parse().ok().with_context(|| format!("`{value}` is not a seed"))?,
            _ => self.parameters.set(name, value)?,
        }
        self.explicit_settings.retain(|setting| setting.split('=').next() != Some(name));
        self.explicit_settings.push(format!("{name}={value}"));
        Ok(())
    }
}

/// Whether an INPUT argument names a file or directory, rather than a built-in input.
pub fn is_path(input: &str) -> bool {
    split_builtin_input(input).is_none()
}

/// Splits a built-in input such as `corpus:lua` at its first colon. An existing path is never built in.
fn split_builtin_input(input: &str) -> Option<(&str, &str)> {
    let (kind, argument) = input.split_once(':').unwrap_or((input, ""));
    (["sample", "corpus", "gen"].contains(&kind) && !Path::new(input).exists()).then_some((kind, argument))
}

impl Source {
    pub(super) fn expand_input(input: &str, loader: &Loader) -> Result<Vec<Self>> {
        match split_builtin_input(input) {
            Some(("sample", name)) => Self::list_sample_programs(name),
            Some(("corpus", name)) => Self::list_corpus_modules(name, loader),
            Some((_, generator)) => {
                Ok(vec![Self::parse_generator_call(generator).with_context(|| input.to_owned())?])
            }
            None => Self::expand_path(input, loader),
        }
    }

    fn expand_path(input: &str, loader: &Loader) -> Result<Vec<Self>> {
        let path = Path::new(input);
        if let Some(manifest) = cargo_package::find_manifest(path) {
            let workload = get_parent_name(&manifest)?;
            let files =
                cargo_package::capture_package(&manifest, &loader.settings, &loader.toolchain, |message| {
                    loader.send_notice(message)
                });
            let files = files.with_context(|| manifest.display().to_string())?;
            return Ok(files.into_iter().map(|path| Self::from_file(&workload, path)).collect());
        }
        if let Some((database, selected_name)) = compile_commands::find_database(input) {
            let commands = compile_commands::read_database(&database, selected_name, |message| {
                loader.send_notice(message)
            });
            let commands = commands.with_context(|| database.display().to_string())?;
            let workload = get_parent_name(&database)?;
            let origins = commands.into_iter().map(Origin::CompileCommand);
            return Ok(origins.map(|origin| Self { workload: workload.clone(), origin }).collect());
        }
        if path.is_dir() {
            return Self::list_directory(path);
        }
        std::fs::metadata(path).with_context(|| format!("cannot read {input}"))?;
        Ok(vec![Self::from_file(&path.file_stem().unwrap_or_default().to_string_lossy(), path.into())])
    }

    pub fn from_file(workload: &str, path: PathBuf) -> Self {
        Self { workload: workload.into(), origin: Origin::File(path) }
    }

    /// An INPUT argument that expands to this source alone.
    pub fn format_label(&self) -> String {
        match &self.origin {
            Origin::File(path) => path.display().to_string(),
            Origin::CompileCommand(command) => command.label.clone(),
            Origin::Corpus { part, .. } => format!("corpus:{}:{part}", self.workload),
            Origin::Sample => format!("sample:{}", self.workload),
            Origin::Generated(generator) if generator.explicit_settings.is_empty() => {
                format!("gen:{}", generator.family.name)
            }
            Origin::Generated(generator) => {
                format!("gen:{}:{}", generator.family.name, generator.explicit_settings.join(","))
            }
        }
    }

    /// Whether its code generator is rustc, and not llc.
    pub fn is_rust(&self) -> bool {
        match &self.origin {
            Origin::File(path) => {
                Language::from_path(path) == Some(Language::Rust) || has_stored_allocation(path)
            }
            Origin::Corpus { compilation, .. } => compilation.is_rust(),
            Origin::CompileCommand(_) | Origin::Sample | Origin::Generated(_) => false,
        }
    }

    fn list_sample_programs(name: &str) -> Result<Vec<Self>> {
        let programs = sample::PROGRAMS.into_iter().filter(|&program| name.is_empty() || program == name);
        let sources: Vec<_> =
            programs.map(|program| Self { workload: program.into(), origin: Origin::Sample }).collect();
        ensure!(!sources.is_empty(), "the sample has no `{name}`, only {}", sample::PROGRAMS.join(", "));
        Ok(sources)
    }

    /// Returns the modules of `corpus:{name}`.
    pub fn list_corpus_modules(name: &str, loader: &Loader) -> Result<Vec<Self>> {
        let (name, requested_part) = name.split_once(':').unwrap_or((name, ""));
        let programs = match name {
            "" => loader.with_corpus(|corpus| Ok(corpus.list_default_programs()))?,
            _ => Program::select_by_name(name)?,
        };
        let mut sources = Vec::new();
        for program in programs {
            let parts = loader.build_corpus_program(program)?.parts;
            let parts = parts
                .into_iter()
                .enumerate()
                .filter(|(part, _)| requested_part.is_empty() || requested_part == part.to_string());
            sources.extend(parts.map(|(part, files)| Self {
                workload: program.name.into(),
                origin: Origin::Corpus { part, path: files.mir, compilation: files.compilation },
            }));
        }
        ensure!(!sources.is_empty(), "corpus:{name} has no module `{requested_part}`");
        Ok(sources)
    }

    fn parse_generator_call(text: &str) -> Result<Self> {
        let (name, settings) = text.split_once(':').unwrap_or((text, ""));
        let family = Family::find(name).map_err(anyhow::Error::msg)?;
        let mut generator = GeneratorCall {
            family,
            parameters: GeneratorParameters::default(),
            seed: 0,
            explicit_settings: Vec::new(),
        };
        for setting in settings.split(',').filter(|setting| !setting.is_empty()) {
            let (parameter, value) = setting.split_once('=').unwrap_or((setting, ""));
            generator.set_parameter(parameter.trim(), value.trim())?;
        }
        Ok(Self { workload: name.into(), origin: Origin::Generated(generator) })
    }

    /// Each file's workload is the name of its parent directory.
    fn list_directory(directory: &Path) -> Result<Vec<Self>> {
        let walk = WalkDir::new(directory).follow_links(true).sort_by_file_name().into_iter();
        let is_visible = |entry: &walkdir::DirEntry| {
            entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".")
        };
        let mut sources = Vec::new();
        for entry in walk.filter_entry(is_visible) {
            let path = entry?.into_path();
            let is_function_file =
                path.extension().is_some_and(|extension| extension == "mir" || extension == text::EXTENSION);
            if (is_function_file || Language::from_path(&path).is_some()) && path.is_file() {
                sources.push(Self::from_file(&get_parent_name(&path)?, path));
            }
        }
        ensure!(
            !sources.is_empty(),
            "{} contains no .mir, .ra, .c, .cpp, .ll, .bc or .rs file",
            directory.display()
        );
        Ok(sources)
    }
}

/// The name of the directory that contains the file `path`.
fn get_parent_name(path: &Path) -> Result<String> {
    let parent = Path::new(".").join(path.parent().unwrap_or(path));
    let parent = if parent.file_name().is_some() { parent } else { parent.canonicalize()? };
    Ok(parent.file_name().unwrap_or_default().to_string_lossy().into_owned())
}
