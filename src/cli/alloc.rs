//! `ralab alloc`.

use std::ffi::OsStr;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use ralab_llvm::files::write_whole_pieces;
use workloads::text;

use super::arguments::LoadArgs;
use super::exit_code;
use crate::Workbench;
use crate::backend::{AllocatorBackend, TextChunks};
use crate::output::check_named_output;
use crate::threads::Threads;

#[derive(clap::Args)]
pub struct Args {
    /// A .mir, .ra, .c, .cpp, .ll, .bc or .rs file, sample:NAME, or gen:FAMILY[:PARAMETER=VALUE,..]
    input: String,
    /// NAME or NAME:OPTION=VALUE,..
    #[arg(short, long, value_name = "SPEC", default_value = "greedy")]
    allocator: String,
    /// The file to write, or - for standard output
    #[arg(short, long, default_value = "-")]
    output: PathBuf,
    #[command(flatten)]
    threads: Threads,
    #[command(flatten)]
    load: LoadArgs,
}

pub fn run(args: Args, workbench: &Workbench) -> Result<ExitCode> {
    let Args { input, allocator, output, threads, load } = args;
    threads.install_on_current_thread(|| {
        let (backend, loader) = (AllocatorBackend::parse(&allocator, workbench)?, load.into_loader()?);
        check_named_output(&output, &["mir", text::EXTENSION], &input, &loader)?;
        let input = loader.read_single(&input, None)?;
        let parsed = loader.parse(&input)?;
        let extension = output.extension().and_then(OsStr::to_str);
        match backend.allocate_input(&parsed, &loader.toolchain, extension)? {
            Ok(chunks) => write_output(&output, &chunks).map(|()| ExitCode::SUCCESS),
            Err(errors) => {
                print_errors(&errors.messages);
                Ok(if errors.has_malformed_function { exit_code::usage_error() } else { ExitCode::FAILURE })
            }
        }
    })
}

fn print_errors(messages: &[String]) {
    const MAX_PRINTED_ERRORS: usize = 20;
    messages.iter().take(MAX_PRINTED_ERRORS).for_each(|message| eprintln!("error: {message}"));
    if messages.len() > MAX_PRINTED_ERRORS {
        eprintln!("error: and {} more functions", messages.len() - MAX_PRINTED_ERRORS);
    }
}

fn write_output(output: &Path, chunks: &TextChunks) -> Result<()> {
    if output != Path::new("-") {
        return write_whole_pieces(output, chunks);
    }
    let mut out = io::stdout().lock();
    Ok(chunks.iter().try_for_each(|chunk| out.write_all(chunk.as_bytes()))?)
}
