//! Inputs that can be read only once, copied to temporary files because the compiler runs more than once.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Read};
use std::process::Stdio;

use anyhow::{Context, Result};
use tempfile::{NamedTempFile, TempPath};

fn copy_to_file(mut input: impl Read) -> Result<TempPath> {
    let mut file = NamedTempFile::new().context("cannot make a temporary file")?;
    io::copy(&mut input, &mut file)?;
    Ok(file.into_temp_path())
}

/// The standard input of each run of a compiler.
pub struct StandardInput(Option<TempPath>);

impl StandardInput {
    /// Reads all of this process's standard input if `is_repeated`, and otherwise leaves it to be inherited.
    pub fn new(is_repeated: bool) -> Result<Self> {
        Ok(Self(is_repeated.then(|| copy_to_file(io::stdin().lock())).transpose()?))
    }

    pub fn open(&self) -> Result<Stdio> {
        Ok(match &self.0 {
            Some(path) => File::open(path)?.into(),
            None => Stdio::inherit(),
        })
    }
}

/// Replaces each response file in `arguments` that is a pipe by a copy, which lasts as long as the result.
pub fn copy_piped_response_files(arguments: &mut [OsString]) -> Result<Vec<TempPath>> {
    let mut copies = Vec::new();
    for argument in arguments {
        if let Some(path) = argument.to_str().and_then(|text| text.strip_prefix('@'))
            && fs::metadata(path).is_ok_and(|metadata| !metadata.is_file() && !metadata.is_dir())
        {
            let copy = copy_to_file(File::open(path)?)?;
            *argument = OsString::from_iter(["@".as_ref(), copy.as_os_str()]);
            copies.push(copy);
        }
    }
    Ok(copies)
}
