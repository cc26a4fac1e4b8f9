//! `ralab target`.

mod details;
mod overview;

use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;

use alloc_core::{PReg, Target};
use anyhow::{Context as _, Result, ensure};
use ralab_llvm::Release;
use ralab_llvm::targets::{self, Context, FrameFact, Isa};
use workloads::target_file;

use crate::Workbench;

#[derive(clap::Args)]
pub struct Args {
    /// A built-in target or a target file; without one, list the built-in targets
    target: Option<String>,
    /// Show this class; for two, also how they relate
    #[arg(long, value_name = "NAME")]
    class: Vec<String>,
    /// Show this register
    #[arg(long, value_name = "NAME")]
    register: Vec<String>,
    /// Show this opcode's constraints and memory forms
    #[arg(long, value_name = "NAME")]
    opcode: Vec<String>,
    /// Also list the classes that LLVM derives from others, and those that are not allocatable
    #[arg(long)]
    all: bool,
    /// Print the target as a target file
    #[arg(long, conflicts_with_all = ["class", "register", "opcode", "all"])]
    toml: bool,
    #[command(flatten)]
    function: FunctionArgs,
}

#[derive(clap::Args, Default, PartialEq)]
#[command(next_help_heading = "Function attributes (for a built-in target)")]
struct FunctionArgs {
    /// The LLVM release that compiles the function, such as 23 [default: 22]
    #[arg(long, value_name = "MAJOR")]
    llvm_release: Option<Release>,
    /// Its target-cpu, such as x86-64-v4
    #[arg(long)]
    cpu: Option<String>,
    /// Its target-features, such as +avx2,-fma
    #[arg(long, allow_hyphen_values = true)]
    features: Option<String>,
    /// Its calling convention, such as preserve_mostcc
    #[arg(long)]
    convention: Option<String>,
    /// Its module's target-abi on RISC-V, such as lp64e
    #[arg(long)]
    abi: Option<String>,
    /// The alignment of its stack, if that is not the ABI's
    #[arg(long, value_name = "BYTES")]
    stack_align: Option<u32>,
    /// Properties of its stack frame, such as frame-pointer=all,variable-sized-objects
    #[arg(long, value_delimiter = ',', value_name = "FACT")]
    frame: Vec<String>,
}

impl FunctionArgs {
    fn build_target(&self, isa: &'static Isa) -> Result<Arc<Target>> {
        if let Some(cpu) = &self.cpu {
            ensure!(isa.has_processor(cpu), "{} has no processor `{cpu}`", isa.name());
        }
        for change in self.features.iter().flat_map(|list| list.split(',')) {
            let feature = change.trim().trim_start_matches(['+', '-']);
            ensure!(isa.has_feature(feature), "{} has no feature `{feature}`", isa.name());
        }
        let mut context = Context::new(isa.features(self.cpu.as_deref(), self.features.as_deref()));
        if let Some(convention) = &self.convention {
            find_name("convention", convention, isa.conventions().iter().copied())?;
            context.convention = convention;
        }
        if let Some(abi) = &self.abi {
            find_name("ABI", abi, isa.abis().iter().copied())?;
            context.abi = Some(abi);
        }
        if let Some(align) = self.stack_align {
            ensure!(align.is_power_of_two(), "--stack-align must be a power of two, not {align}");
            context.stack_align = Some(align);
        }
        for fact in &self.frame {
            find_name("frame fact", fact, FrameFact::NAMES.iter().copied())?;
            context.facts.push(fact.parse()?);
        }
        Ok(isa.subtarget(&context).target().clone())
    }
}

/// Returns the index of `name` in `names`. `kind` is the noun for the error message.
fn find_name<'a>(kind: &str, name: &str, names: impl Iterator<Item = &'a str> + Clone) -> Result<usize> {
    let index = names.clone().position(|candidate| candidate == name);
    index
        .with_context(|| format!("there is no {kind} `{name}`{}", alloc_core::format_suggestion(name, names)))
}

fn format_list<T: AsRef<str>>(items: impl IntoIterator<Item = T>) -> String {
    let items: Vec<T> = items.into_iter().collect();
    let words: Vec<&str> = items.iter().map(T::as_ref).collect();
    if words.is_empty() { "none".into() } else { words.join(" ") }
}

fn format_registers(target: &Target, regs: impl IntoIterator<Item = PReg>) -> String {
    format_list(regs.into_iter().map(|reg| &target.register(reg).name))
}

pub fn run(args: Args, _: &Workbench) -> Result<ExitCode> {
    let out = &mut io::stdout().lock();
    let Some(name) = &args.target else {
        targets::NAMES.iter().try_for_each(|name| writeln!(out, "{name}"))?;
        return Ok(ExitCode::SUCCESS);
    };
    let isa = targets::get_isa(name, args.function.llvm_release.unwrap_or_default());
    let target = match isa {
        Some(isa) => args.function.build_target(isa)?,
        None => target_file::load(name, Path::new(""))?,
    };
    ensure!(
        isa.is_some() || args.function == FunctionArgs::default(),
        "--llvm-release, --cpu, --features, --convention, --abi, --stack-align and --frame apply only to built-in targets"
    );

    let spec = target.spec();
    let classes =
        args.class.iter().map(|name| find_name("class", name, spec.classes.iter().map(|class| &*class.name)));
    let classes: Vec<_> = classes.map(|class| class.map(Into::into)).collect::<Result<_>>()?;
    for &class in &classes {
        details::print_class(out, &target, class)?;
    }
    for pair in classes.windows(2) {
        details::print_relation(out, &target, pair[0], pair[1])?;
    }
    for name in &args.register {
        let reg =
            find_name("register", name.trim_start_matches('$'), spec.registers.iter().map(|reg| &*reg.name))?;
        details::print_register(out, &target, reg.into())?;
    }
    for name in &args.opcode {
        let isa = isa.context("only built-in targets have opcodes")?;
        find_name("opcode", name, isa.opcode_names())?;
        details::print_opcode(out, &target, isa, name)?;
    }

    if args.toml {
        write!(out, "{}", target_file::write(spec))?;
    } else if classes.is_empty() && args.register.is_empty() && args.opcode.is_empty() {
        overview::print_overview(out, &target, isa, args.all)?;
    }
    Ok(ExitCode::SUCCESS)
}
