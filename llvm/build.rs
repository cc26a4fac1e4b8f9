//! Converts the machine data to formats that load faster.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::{env, fs};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() -> Result<()> {
    println!("cargo::rerun-if-changed=machines");
    let output_directory = PathBuf::from(env::var("OUT_DIR")?);
    for release in list_directories(Path::new("machines"))? {
        fs::create_dir_all(output_directory.join(&release))?;
        for directory in list_directories(&release)? {
            let output = output_directory.join(&directory);
            fs::write(output.with_extension("msgpack"), encode_machine(&directory)?)?;
            fs::write(output.with_extension("opcodes"), index_opcodes(&directory)?)?;
        }
    }
    Ok(())
}

fn list_directories(parent: &Path) -> Result<Vec<PathBuf>> {
    let mut paths = fs::read_dir(parent)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.retain(|path| path.is_dir());
    Ok(paths)
}

/// Encodes `machine.json` as MessagePack, which decodes faster.
fn encode_machine(directory: &Path) -> Result<Vec<u8>> {
    let machine: serde_json::Value = serde_json::from_slice(&fs::read(directory.join("machine.json"))?)?;
    Ok(rmp_serde::to_vec(&machine)?)
}

/// `opcodes.txt` with each description's line number in `shapes.jsonl` replaced by its byte offset, so that
/// one description can be decoded without scanning the others.
fn index_opcodes(directory: &Path) -> Result<String> {
    let shapes = fs::read_to_string(directory.join("shapes.jsonl"))?;
    let later_starts = shapes.match_indices('\n').map(|(end, _)| end + 1);
    let starts = Vec::from_iter([0].into_iter().chain(later_starts));
    let with_offset = |line: &str| {
        let (name, number) = line.split_once(' ').ok_or("an opcode has no shape")?;
        Ok(format!("{name} {}\n", starts[number.parse::<usize>()?]))
    };
    fs::read_to_string(directory.join("opcodes.txt"))?.lines().map(with_offset).collect()
}
