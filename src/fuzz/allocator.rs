//! The allocators that can be fuzzed and reduced against.

use std::fmt;

use anyhow::Result;

use crate::backend::AllocatorBackend;
use crate::peers::llvm::LlvmPeer;
use crate::{Spec, Workbench};

/// An allocator with its options.
#[derive(Clone)]
pub enum TestedAllocator {
    /// Runs in a worker process, on functions of any origin.
    Native(Spec),
    /// Runs in llc, on MIR.
    Llvm(LlvmPeer),
}

impl TestedAllocator {
    /// Parses each of `texts`, or returns the workbench's default allocators if `texts` is empty.
    pub fn parse_all(texts: &[String], workbench: &Workbench) -> Result<Vec<Self>> {
        let convert = |backend| match backend {
            AllocatorBackend::Native(pool) => Self::Native(pool.spec.clone()),
            AllocatorBackend::Llvm(peer) => Self::Llvm(peer),
        };
        Ok(AllocatorBackend::parse_all(texts, workbench)?.into_iter().map(convert).collect())
    }

    /// The spec of an allocator that is not LLVM's.
    pub fn as_native(&self) -> Option<&Spec> {
        if let Self::Native(spec) = self { Some(spec) } else { None }
    }
}

impl fmt::Display for TestedAllocator {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Native(spec) => spec.fmt(out),
            Self::Llvm(peer) => peer.fmt(out),
        }
    }
}
