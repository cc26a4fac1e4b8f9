//! The `ralab` command.

use std::process::ExitCode;

/// mimalloc maps huge pages, which avoids the page faults that would dominate the startup of a short run.
#[global_allocator]
static HEAP: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    ralab::Workbench::default().main()
}
