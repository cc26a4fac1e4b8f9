//! Weights files as outputs, and as inputs that allocator specs name.

use std::path::Path;

use alloc_greedy::WEIGHTS_OPTION;
use alloc_greedy::learning::Weights;
use anyhow::Result;
use ralab_llvm::files::{compute_sha256, write_whole};

use crate::Spec;

/// Replaces the file at `path` atomically with `weights`, so that a concurrent run never reads a part of it.
pub fn save_weights(weights: &Weights, path: &Path) -> Result<()> {
    write_whole(path, weights.to_json())
}

fn parse_path(setting: &str) -> Option<&str> {
    let (name, value) = setting.split_once('=')?;
    (name.trim() == WEIGHTS_OPTION).then(|| value.trim())
}

/// Returns the SHA-256 of the weights file that the allocator `spec` names, if there is one.
pub fn compute_weights_hash(spec: &str) -> Option<String> {
    std::fs::read(Spec::split(spec).1.split(',').find_map(parse_path)?).ok().map(compute_sha256)
}

/// Resolves the path of the weights file in the allocator `spec`, if any, against `directory`.
pub fn resolve_weights_path(spec: &mut String, directory: &Path) {
    let (name, options) = Spec::split(spec);
    if options.split(',').any(|setting| parse_path(setting).is_some()) {
        let resolve_setting = |setting: &str| match parse_path(setting) {
            Some(path) => format!("{WEIGHTS_OPTION}={}", directory.join(path).display()),
            None => setting.into(),
        };
        *spec = format!("{name}:{}", Vec::from_iter(options.split(',').map(resolve_setting)).join(","));
    }
}
