//! The functions of one input.

use std::borrow::Cow;
use std::fmt::Display;
use std::sync::Arc;

use alloc_core::{Allocation, Function, InstId};
use anyhow::{Result, anyhow, ensure};
use ralab_llvm::Release;
use ralab_llvm::mir::{MirFunction, Module};
use ralab_llvm::toolchain::Language;
use workloads::text;

use super::{Input, Origin, Settings, TargetAdjuster};

/// An input, split into functions. MIR function bodies are parsed on demand.
pub struct ParsedInput<'a> {
    pub input: &'a Input,
    settings: &'a Settings,
    /// The file name for error messages.
    file: String,
    functions: Functions<'a>,
    adjuster: TargetAdjuster<'a>,
}

enum Functions<'a> {
    Mir(Box<Module<'a>>),
    Text(Vec<text::Entry>),
}

/// A validated function, with the register limit and cost overrides applied to its target.
pub struct LoadedFunction<'a> {
    file: Cow<'a, str>,
    line: usize,
    data: FunctionData<'a>,
}

enum FunctionData<'a> {
    Mir(Box<MirFunction<'a>>),
    Text(&'a text::Entry, Box<Cow<'a, Function>>),
    /// A function that borrows no input, with the source line of each instruction.
    Owned(Arc<Function>, Vec<usize>),
}

impl<'a> ParsedInput<'a> {
    pub fn parse(input: &'a Input, settings: &'a Settings) -> Result<Self> {
        let path = match &input.source.origin {
            Origin::File(path) | Origin::Corpus { path, .. } => Some(&**path),
            _ => None,
        };
        let is_compiled = path.and_then(Language::from_path).is_some()
            || matches!(input.source.origin, Origin::CompileCommand(_));
        let suffix = if is_compiled { " (as MIR)" } else { "" };
        let file =
            path.map_or_else(|| input.source.format_label(), |path| path.display().to_string()) + suffix;
        let functions = if input.is_mir {
            let release = input.compilation.as_ref().map(|compilation| compilation.release);
            let release = release.or(settings.get_llvm_release()?);
            let module = Module::parse_for_release(&*input.text, settings.get_machine()?.name(), release)
                .map_err(|error| anyhow!("{file}:{}: {}", error.line, error.message))?;
            if let Some(requested) = &settings.target {
                ensure!(
                    requested == module.target_name(),
                    "{file} is for {}, not {requested}",
                    module.target_name()
                );
            }
            Functions::Mir(Box::new(module))
        } else {
            let target = settings.load_target()?;
            let context =
                text::Context { base_directory: path.and_then(|path| path.parent()), target: Some(&target) };
            let entries = text::parse(&input.text, context);
            Functions::Text(entries.map_err(|error| anyhow!("{file}:{}: {}", error.line, error.message))?)
        };
        Ok(Self { input, settings, file, functions, adjuster: TargetAdjuster::new(settings) })
    }

    pub fn function_count(&self) -> usize {
        match &self.functions {
            Functions::Mir(module) => module.len(),
            Functions::Text(entries) => entries.len(),
        }
    }

    pub fn function_name(&self, index: usize) -> &str {
        match &self.functions {
            Functions::Mir(module) => module.name(index),
            Functions::Text(entries) => &entries[index].function.name,
        }
    }

    /// The line where a function starts.
    pub fn function_line(&self, index: usize) -> usize {
        match &self.functions {
            Functions::Mir(module) => module.line(index),
            Functions::Text(entries) => entries[index].line,
        }
    }

    pub fn target_name(&self, index: usize) -> &str {
        match &self.functions {
            Functions::Mir(module) => module.target_name(),
            Functions::Text(entries) => &entries[index].function.target().spec().name,
        }
    }

    pub fn mir(&self) -> Option<&Module<'a>> {
        match &self.functions {
            Functions::Mir(module) => Some(module),
            Functions::Text(_) => None,
        }
    }

    /// The release that the MIR is from.
    pub fn get_llvm_release(&self) -> Option<Release> {
        self.mir().map(Module::release)
    }

    /// The LLVM options among the compiler flags.
    pub fn list_llvm_options(&self) -> Result<Vec<String>> {
        self.settings.list_llvm_options()
    }

    /// Returns the reason that llc cannot allocate these functions under the current settings, if any.
    pub fn find_llc_limitation(&self) -> Option<&'static str> {
        match self.mir() {
            None => Some("LLVM's allocators take only MIR"),
            Some(module) if module.target_name() == "wasm32" => {
                Some("LLVM's allocators do not run on wasm32")
            }
            Some(module) if module.allocates_vectors_only() => {
                Some("LLVM's allocators run only as the scalar stage")
            }
            Some(_) => self.settings.regs.map(|_| "LLVM's allocators cannot be given narrowing registers"),
        }
    }

    /// Prepares `allocated`, this input after one of LLVM's allocators, for llc to resume from.
    /// The inner error is the reason that it cannot resume, with the file, the line and the function.
    pub fn repair_allocated(&self, allocated: &str) -> Result<Result<String, String>> {
        let module = self.mir().ok_or_else(|| anyhow!("only MIR input can be written as MIR"))?;
        let allocated = Module::parse_for_release(allocated, module.target_name(), Some(module.release()))?;
        let repaired = module.repair_allocated(&allocated);
        Ok(repaired.map_err(|(index, error)| {
            format_located_error(&self.file, error.line, self.function_name(index), error.message)
        }))
    }

    /// Parses and validates a function. An error names the file, the line and the function.
    pub fn load_function(&self, index: usize) -> Result<LoadedFunction<'_>> {
        let file = &self.file;
        let data = match &self.functions {
            Functions::Mir(module) => {
                let mir_function = module.read(index);
                let mir_function = mir_function.map_err(|error| {
                    anyhow!(format_located_error(file, error.line, self.function_name(index), error.message))
                })?;
                FunctionData::Mir(Box::new(mir_function))
            }
            Functions::Text(entries) => {
                FunctionData::Text(&entries[index], Box::new(Cow::Borrowed(&entries[index].function)))
            }
        };
        let mut loaded = LoadedFunction { file: file.into(), line: self.function_line(index), data };
        alloc_core::validate(loaded.function())
            .map_err(|error| anyhow!(loaded.format_error(error.inst, &error)))?;
        if let Some(target) = self.adjuster.adjust_target(loaded.function())? {
            match &mut loaded.data {
                FunctionData::Mir(mir_function) => mir_function.function.retarget(target),
                FunctionData::Text(_, function) => function.to_mut().retarget(target),
                FunctionData::Owned(..) => unreachable!("a newly loaded function borrows its input"),
            }
        }
        Ok(loaded)
    }
}

fn format_located_error(file: &str, line: usize, function: &str, message: impl Display) -> String {
    format!("{file}:{line}: in {function}: {message}")
}

impl LoadedFunction<'_> {
    pub fn function(&self) -> &Function {
        match &self.data {
            FunctionData::Mir(mir_function) => &mir_function.function,
            FunctionData::Text(_, function) => function,
            FunctionData::Owned(function, _) => function,
        }
    }

    pub fn mir(&self) -> Option<&MirFunction<'_>> {
        match &self.data {
            FunctionData::Mir(mir_function) => Some(mir_function),
            FunctionData::Text(..) | FunctionData::Owned(..) => None,
        }
    }

    /// Returns the function under shared ownership. It is cloned unless `self` is from [`Self::into_owned`].
    pub fn to_shared_function(&self) -> Arc<Function> {
        match &self.data {
            FunctionData::Owned(function, _) => Arc::clone(function),
            _ => Arc::new(self.function().clone()),
        }
    }

    /// Detaches the function from its input. The result cannot be written as MIR.
    pub fn into_owned(self) -> LoadedFunction<'static> {
        let lines = (0..self.function().insts().len()).map(|index| self.get_inst_line(index.into()));
        let data = FunctionData::Owned(self.to_shared_function(), lines.collect());
        LoadedFunction { file: self.file.into_owned().into(), line: self.line, data }
    }

    fn get_inst_line(&self, inst: InstId) -> usize {
        match &self.data {
            FunctionData::Mir(mir_function) => mir_function.line(inst),
            FunctionData::Text(entry, _) => entry.lines[inst] as usize,
            FunctionData::Owned(_, lines) => lines[inst.index()],
        }
    }

    /// Prefixes `message` with the file, the line of `inst` or else of the function, and the function's name.
    pub fn format_error(&self, inst: Option<InstId>, message: impl Display) -> String {
        // `inst` comes from an allocator, which may be faulty.
        let inst = inst.filter(|inst| inst.index() < self.function().insts().len());
        let line = inst.map_or(self.line, |inst| self.get_inst_line(inst));
        format_located_error(&self.file, line, &self.function().name, message)
    }

    /// Returns the allocated function as a YAML document of a MIR file.
    pub fn write_mir(&self, allocation: &Allocation) -> Result<String> {
        let mir_function = self
            .mir()
            .ok_or_else(|| anyhow!(self.format_error(None, "only MIR input can be written as MIR")))?;
        mir_function.write(allocation).map_err(|error| {
            anyhow!(format_located_error(&self.file, error.line, &mir_function.function.name, error.message))
        })
    }
}
