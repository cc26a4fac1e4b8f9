//! Refuses to run under a compiler cache.
//!
//! The key of such a cache covers neither ralab's variables nor the compiler that ralab runs, so a hit could return
//! the code of another allocator, with no log or capture. A hit never reaches ralab. But every miss does, so refusing
//! those keeps ralab's results out of the cache.

use anyhow::{Result, bail};

const COMPILER_CACHES: [&str; 3] = ["ccache", "sccache", "buildcache"];

/// Fails if the parent process is a compiler cache.
pub fn check_launcher() -> Result<()> {
    match find_parent_name() {
        Some(name) if COMPILER_CACHES.contains(&name.as_str()) => bail!(
            "{name} started ralab, and would later return its output whatever the allocator: build without {name}"
        ),
        _ => Ok(()),
    }
}

/// The file name of the parent's executable. Its command name would be that of a link to it.
fn find_parent_name() -> Option<String> {
    cfg_select! {
        target_os = "linux" => {
            let path = std::fs::read_link(format!("/proc/{}/exe", std::os::unix::process::parent_id())).ok()?;
            Some(path.file_name()?.to_str()?.into())
        }
        _ => { None }
    }
}
