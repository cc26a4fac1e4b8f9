//! `ralab explain`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use ralab_llvm::files::write_whole;

use super::arguments::LoadArgs;
use super::exit_code;
use crate::Workbench;
use crate::backend::AllocatorBackend;
use crate::explain::{Explanation, is_page};
use crate::output::{check_generated_output, check_named_output};

const DEFAULT_OUTPUT: &str = "ralab-out/explain.html";

#[derive(clap::Args)]
pub struct Args {
    /// A file, a directory, corpus:NAME, sample:NAME or gen:FAMILY[:PARAMETER=VALUE,..]
    input: String,
    /// The function's mangled or demangled name; required if the input has several functions
    #[arg(short, long, value_name = "NAME")]
    function: Option<String>,
    /// NAME or NAME:OPTION=VALUE,..; each gets a column [default: greedy and linear]
    #[arg(short, long, value_name = "SPEC")]
    allocator: Vec<String>,
    /// Also show a lower bound on the cost, and each allocator's gap by kind and by loop
    #[arg(long)]
    lower_bound: bool,
    /// The HTML file to write [default: ralab-out/explain.html]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    load: LoadArgs,
}

pub fn run(args: Args, workbench: &Workbench) -> Result<ExitCode> {
    let (backends, loader) =
        (AllocatorBackend::parse_all(&args.allocator, workbench)?, args.load.into_loader()?);
    let output = args.output.clone().unwrap_or_else(|| DEFAULT_OUTPUT.into());
    check_named_output(&output, &["html"], &args.input, &loader)?;
    if args.output.is_none() {
        check_generated_output(&output, is_page)?;
    }
    let explanation =
        Explanation::from_input(&loader, &args.input, args.function.as_deref(), &backends, args.lower_bound)?;
    write_whole(&output, explanation.render_html()?)?;

    for (allocator, score) in explanation.iter_scores() {
        match score {
            Ok(score) => println!("{allocator}: cost {:.2}", score.cost()),
            Err(failure) => eprintln!("error: {allocator}: {failure}"),
        }
    }
    println!("wrote {}", output.display());
    Ok(exit_code::from_success(explanation.iter_scores().all(|(_, score)| score.is_ok())))
}
