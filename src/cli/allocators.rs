//! `ralab allocators`.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;

use crate::backend::AllocatorBackend;
use crate::peers::llvm::LlvmPeer;
use crate::{Spec, Workbench};

#[derive(clap::Args)]
pub struct Args {
    /// List only these allocators
    names: Vec<String>,
    /// Print a JSON array, with the type, range and default of each option
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args, workbench: &Workbench) -> Result<ExitCode> {
    args.names.iter().try_for_each(|name| AllocatorBackend::parse(name, workbench).map(drop))?;
    let is_requested =
        |name: &str| args.names.is_empty() || args.names.iter().any(|spec| Spec::split(spec).0 == name);
    let mut out = io::stdout().lock();
    if args.json {
        let mut allocators = workbench.describe_allocators();
        allocators.retain(|allocator| allocator["name"].as_str().is_some_and(is_requested));
        writeln!(out, "{}", serde_json::to_string_pretty(&allocators)?)?;
        return Ok(ExitCode::SUCCESS);
    }
    for kind in workbench.allocators.iter().filter(|kind| is_requested(kind.name)) {
        writeln!(out, "{}: {}", kind.name, kind.about)?;
        for option in &kind.options {
            writeln!(out, "    {}={}  ({})", option.name, option.default, option.domain)?;
            writeln!(out, "        {}", option.about)?;
        }
    }
    for (name, about) in LlvmPeer::ALL.into_iter().filter(|&(name, _)| is_requested(name)) {
        writeln!(out, "{name}: {about}")?;
    }
    Ok(ExitCode::SUCCESS)
}
