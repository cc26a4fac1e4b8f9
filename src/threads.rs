//! Thread pools whose stacks are large enough for any allocator.

use std::num::NonZeroUsize;

use anyhow::Result;
use rayon::ThreadPoolBuilder;

/// The stack size of every thread that runs an allocator. A stack overflow cannot be caught, and an
/// experimental allocator may recurse over blocks.
pub const STACK_BYTES: usize = 256 << 20;

// The `--jobs` argument.
#[derive(clap::Args, Clone, Copy, Default)]
pub struct Threads {
    /// Number of threads [default: one per core]
    #[arg(short, long, value_name = "N")]
    pub jobs: Option<NonZeroUsize>,
}

impl Threads {
    /// Runs `task` in a new pool of `jobs` threads.
    pub fn install<T: Send>(self, task: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        self.configure_pool().build()?.install(task)
    }

    /// Like [`Self::install`], but the calling thread joins the pool, which shortens startup. That thread
    /// can never join another pool, so only the command line may call this.
    pub fn install_on_current_thread<T: Send>(self, task: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        stacker::grow(STACK_BYTES, || self.configure_pool().use_current_thread().build()?.install(task))
    }

    fn configure_pool(self) -> ThreadPoolBuilder {
        ThreadPoolBuilder::new().num_threads(self.jobs.map_or(0, NonZeroUsize::get)).stack_size(STACK_BYTES)
    }
}
