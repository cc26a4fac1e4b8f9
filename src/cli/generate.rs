//! `ralab gen`

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Error, Result};
use workloads::generate::{FAMILIES, Family, GeneratorParameters, GeneratorTargetInfo, PARAMETERS};
use workloads::{target_file, text};

use crate::Workbench;
use crate::output::{check_extension, check_not_input};

#[derive(clap::Args)]
pub struct Args {
    /// The family of the function; see --list
    #[arg(required_unless_present = "list")]
    family: Option<String>,
    /// List the families
    #[arg(long, exclusive = true)]
    list: bool,
    /// The random seed
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// A built-in target or a target file
    #[arg(long, value_name = "T", default_value = "x86_64")]
    target: String,
    /// The .ra file to write [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    parameters: ParameterArgs,
}

/// One command-line option for each entry of [`PARAMETERS`].
struct ParameterArgs(GeneratorParameters);

impl clap::Args for ParameterArgs {
    fn augment_args(command: clap::Command) -> clap::Command {
        command.args(PARAMETERS.map(|(name, about)| {
            clap::Arg::new(name).long(name).value_name("X").help(about).help_heading("Parameters")
        }))
    }

    fn augment_args_for_update(command: clap::Command) -> clap::Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for ParameterArgs {
    fn from_arg_matches(matches: &clap::ArgMatches) -> Result<Self, clap::Error> {
        let mut parameters = Self(GeneratorParameters::default());
        parameters.update_from_arg_matches(matches).map(|()| parameters)
    }

    fn update_from_arg_matches(&mut self, matches: &clap::ArgMatches) -> Result<(), clap::Error> {
        let mut values =
            PARAMETERS.iter().filter_map(|&(name, _)| Some((name, matches.get_one::<String>(name)?)));
        let result = values.try_for_each(|(name, value)| self.0.set(name, value));
        result.map_err(|error| clap::Error::raw(clap::error::ErrorKind::InvalidValue, error))
    }
}

pub fn run(args: Args, _: &Workbench) -> Result<ExitCode> {
    let output_file = args.output.filter(|path| path != Path::new("-"));
    if let Some(path) = &output_file {
        check_not_input(path, [&args.target])?;
        check_extension(path, &[text::EXTENSION])?;
    }
    let output = match &args.family {
        None => FAMILIES.iter().map(|family| format!("{:22} {}\n", family.name, family.about)).collect(),
        Some(family) => {
            let family = Family::find(family).map_err(Error::msg)?;
            let target_info = GeneratorTargetInfo::new(target_file::load(&args.target, Path::new(""))?)
                .map_err(Error::msg)?;
            text::write(&family.generate(&target_info, &args.parameters.0, args.seed), None)
        }
    };
    match &output_file {
        Some(path) => ralab_llvm::files::write_whole(path, output.as_bytes())?,
        None => std::io::stdout().write_all(output.as_bytes())?,
    }
    Ok(ExitCode::SUCCESS)
}
