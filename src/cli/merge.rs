//! `ralab merge`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

use super::bench::{DEFAULT_OUTPUT_DIRECTORY, print_results};
use crate::{Workbench, merge_shards};

#[derive(clap::Args)]
pub struct Args {
    /// The output directory of each shard
    #[arg(required = true, value_name = "DIR")]
    shards: Vec<PathBuf>,
    /// Output directory for the merged results
    #[arg(short, long, value_name = "DIR", default_value = DEFAULT_OUTPUT_DIRECTORY)]
    out: PathBuf,
}

pub fn run(args: Args, _: &Workbench) -> Result<ExitCode> {
    print_results(&merge_shards(&args.shards, &args.out)?)
}
