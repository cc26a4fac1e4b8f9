//! Loads functions for every command and experiment.
//!
//! An INPUT argument expands to [`Source`]s. Each is read or compiled into an [`Input`], which is split into a
//! [`ParsedInput`], whose functions can then be loaded in parallel as [`LoadedFunction`]s.

mod adjuster;
mod cargo_package;
mod compile_commands;
mod parsed;
mod settings;
mod source;

use std::borrow::Cow;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use ralab_llvm::capture::load_capture;
use ralab_llvm::mir;
use ralab_llvm::toolchain::{Compilation, Language, Toolchain};
use workloads::corpus::{Built, Corpus, Program};
use workloads::generate::GeneratorTargetInfo;
use workloads::{sample, text};

pub use adjuster::TargetAdjuster;
pub use parsed::{LoadedFunction, ParsedInput};
pub use settings::{CostOverrides, Settings, ToolPaths, parse_cost_overrides, split_flags};
pub use source::{Origin, Source, is_path};

/// Turns INPUT arguments into functions.
pub struct Loader {
    pub settings: Settings,
    pub toolchain: Toolchain,
    notice_handler: Box<dyn Fn(&str) + Send + Sync>,
}

/// A source as text.
pub struct Input {
    pub source: Source,
    pub text: Cow<'static, str>,
    /// If false, `text` is in ralab's text format.
    is_mir: bool,
    /// What `text` was compiled from, unless the source is bare MIR or in ralab's text format.
    pub compilation: Option<Compilation<'static>>,
}

impl Loader {
    /// Validates `settings`. `notice_handler` receives progress messages for the user.
    pub fn new(
        settings: Settings,
        tool_paths: ToolPaths,
        notice_handler: impl Fn(&str) + Send + Sync + 'static,
    ) -> Result<Self> {
        settings.validate()?;
        Ok(Self {
            settings,
            toolchain: tool_paths.into_toolchain(),
            notice_handler: Box::new(notice_handler),
        })
    }

    pub fn send_notice(&self, message: &str) {
        (self.notice_handler)(message);
    }

    /// Calls `action` with the corpus for this loader's machine and compiler flags.
    pub fn with_corpus<T>(&self, action: impl FnOnce(&Corpus) -> Result<T>) -> Result<T> {
        let (machine, flags) = (self.settings.get_machine()?, &self.settings.list_compiler_flags()?);
        action(&Corpus { toolchain: &self.toolchain, machine, flags })
    }

    /// Builds a corpus program unless it is cached, and sends a notice first because that is slow.
    pub fn build_corpus_program(&self, program: &Program) -> Result<Built> {
        self.with_corpus(|corpus| {
            if !corpus.is_built(program)? {
                let directory = corpus.get_directory(program)?;
                let (name, machine) = (program.name, corpus.machine);
                self.send_notice(&format!("Building {name} for {machine} into {} ...", directory.display()));
            }
            corpus.build(program)
        })
    }

    /// Expands an INPUT argument, in an order that is the same on every machine.
    pub fn list_sources(&self, input: &str) -> Result<Vec<Source>> {
        Source::expand_input(input, self)
    }

    /// Reads the only source of an INPUT argument or, if it has several, the only one that defines `function`.
    pub fn read_single(&self, input: &str, function: Option<&str>) -> Result<Input> {
        let sources = self.list_sources(input)?;
        let name = match (&sources[..], function) {
            ([source], _) => return self.read(source),
            (_, Some(name)) => name,
            (_, None) => bail!(
                "{input} expands to {} inputs; name one, such as {}",
                sources.len(),
                sources[0].format_label()
            ),
        };
        let mut definition: Option<Input> = None;
        for source in &sources {
            let candidate = self.read(source)?;
            let parsed = self.parse(&candidate)?;
            let defines_function =
                (0..parsed.function_count()).any(|index| parsed.function_name(index) == name);
            drop(parsed);
            if defines_function && let Some(other) = definition.replace(candidate) {
                bail!(
                    "both {} and {} define `{name}`; name one",
                    other.source.format_label(),
                    source.format_label()
                );
            }
        }
        definition.with_context(|| format!("there is no function `{name}` in {input}"))
    }

    /// Reads, compiles or generates a source.
    pub fn read(&self, source: &Source) -> Result<Input> {
        self.read_origin(source).with_context(|| source.format_label())
    }

    fn read_origin(&self, source: &Source) -> Result<Input> {
        let Self { settings, toolchain, .. } = self;
        let compile = |compilation: Compilation<'static>| {
            anyhow::Ok((compilation.emit_mir(toolchain, &[])?.into(), true, Some(compilation)))
        };
        let (text, is_mir, compilation) = match &source.origin {
            Origin::File(path) => {
                check_file_size(path)?;
                if let Some(compilation) = load_capture(path, &settings.list_llvm_options()?)? {
                    compile(compilation)?
                } else if let Some(language) = Language::from_path(path) {
                    let (machine, flags) = (settings.get_machine()?, settings.list_language_flags(language)?);
                    compile(toolchain.prepare_compilation(path, machine, &flags)?)?
                } else {
                    let (text, is_mir) = read_file(path)?;
                    ensure!(
                        !(is_mir && settings.no_coalescer),
                        "--no-coalescer needs source or IR, but MIR is already past LLVM's coalescer"
                    );
                    (text.into(), is_mir, None)
                }
            }
            Origin::CompileCommand(command) => compile(command.prepare_compilation(settings, toolchain)?)?,
            Origin::Corpus { path, compilation, .. } => {
                (read_file(path)?.0.into(), true, Some(compilation.clone()))
            }
            Origin::Sample => {
                let (machine, options) = (settings.get_machine()?, settings.list_llvm_options()?);
                let stored = sample::get_ir(machine, &source.workload)
                    .zip(sample::get_input_mir(machine, &source.workload));
                let (ir, mir) = stored.context("it is not in the sample")?;
                let compilation = Compilation::from_text(ir, sample::RELEASE, &options)?;
                let mir = if options.is_empty() {
                    mir.into()
                } else {
                    compilation.emit_mir(toolchain, &[])?.into()
                };
                (mir, true, Some(compilation))
            }
            Origin::Generated(generator) => {
                let target_info =
                    GeneratorTargetInfo::new(settings.load_target()?).map_err(anyhow::Error::msg)?;
                let function = generator.family.generate(&target_info, &generator.parameters, generator.seed);
                (text::write(&function, None).into(), false, None)
            }
        };
        Ok(Input { source: source.clone(), text, is_mir, compilation })
    }

    /// Splits an input into its functions.
    pub fn parse<'a>(&'a self, input: &'a Input) -> Result<ParsedInput<'a>> {
        ParsedInput::parse(input, &self.settings)
    }
}

fn check_file_size(path: &Path) -> Result<()> {
    mir::check_size(fs::metadata(path)?.len()).map_err(anyhow::Error::msg)
}

/// Returns the text of a MIR or `.ra` file, and whether it is MIR.
fn read_file(path: &Path) -> Result<(String, bool)> {
    check_file_size(path)?;
    let text = String::from_utf8(fs::read(path)?).map_err(|error| {
        let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        anyhow::anyhow!("line {} is not UTF-8 text", valid.split(|&byte| byte == b'\n').count())
    })?;
    // MIR is YAML: it starts with a document marker or a key, unlike any line of the text format.
    let mut lines = text.trim_start_matches('\u{feff}').split(['\n', '\r']).map(str::trim);
    let first = lines.find(|line| !line.is_empty() && !line.starts_with('#')).unwrap_or_default();
    let is_mir = path.extension().is_some_and(|extension| extension == "mir")
        || ["---", "name:"].iter().any(|start| first.starts_with(start));
    Ok((text, is_mir))
}
