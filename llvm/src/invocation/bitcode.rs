//! Finds LLVM bitcode among a linker's inputs. lld compiles bitcode even without `-flto`.
//! Linker scripts are not followed.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use object::read::archive::ArchiveFile;
use object::{Object, ReadCache, ReadRef};

/// Raw bitcode, and bitcode in a wrapper.
const BITCODE_MAGICS: [&[u8]; 2] = [b"BC\xc0\xde", b"\xde\xc0\x17\x0b"];

/// The first file in the linker's `arguments` that is bitcode, or an archive with a bitcode member.
pub(super) fn find_bitcode_input(arguments: &[String], directory: &Path) -> Result<Option<PathBuf>> {
    let mut expanded = Vec::new();
    for argument in arguments {
        match argument.strip_prefix('@').and_then(|name| fs::read_to_string(directory.join(name)).ok()) {
            Some(text) => {
                expanded.extend(shlex::split(&text).with_context(|| format!("cannot parse {argument}"))?)
            }
            None => expanded.push(argument.clone()),
        }
    }
    let search_path = Vec::from_iter(expanded.iter().filter_map(|argument| argument.strip_prefix("-L")));
    let is_static = expanded.iter().any(|argument| argument == "-static" || argument == "-Bstatic");
    let find_library = |name: &str| {
        let file_names = match name.strip_prefix(':') {
            Some(file_name) => vec![file_name.into()],
            None if is_static => vec![format!("lib{name}.a")],
            None => vec![format!("lib{name}.so"), format!("lib{name}.a")],
        };
        let candidates = search_path.iter().flat_map(|path| file_names.iter().map(move |name| (path, name)));
        candidates.map(|(path, name)| directory.join(path).join(name)).find(|path| path.is_file())
    };
    let inputs =
        expanded.array_windows().filter(|[previous, _]| previous != "-o").map(|[_, argument]| argument);
    let mut paths =
        expanded.first().into_iter().chain(inputs).filter_map(|argument| match argument.strip_prefix("-l") {
            Some(name) => find_library(name),
            None => Some(directory.join(argument)).filter(|path| path.is_file()),
        });
    // A fat object has both machine code and bitcode. GNU ld takes the bitcode whenever it has LLVM's plug-in.
    let uses_fat_objects =
        expanded.iter().any(|argument| argument == "--fat-lto-objects" || argument == "-plugin");
    Ok(paths.find(|path| contains_bitcode(path, uses_fat_objects)))
}

/// An unreadable file has none: the linker reports it.
fn contains_bitcode(path: &Path, uses_fat_objects: bool) -> bool {
    let Ok(file) = File::open(path).map(ReadCache::new) else { return false };
    let has_bitcode = |(offset, size)| {
        let contents = file.range(offset, size);
        contents.read_bytes_at(0, 4).is_ok_and(|magic| BITCODE_MAGICS.contains(&magic))
            || uses_fat_objects
                && object::File::parse(contents)
                    .is_ok_and(|object| object.section_by_name(".llvm.lto").is_some())
    };
    let Ok(archive) = ArchiveFile::parse(&file) else {
        return file.len().is_ok_and(|size| has_bitcode((0, size)));
    };
    archive.members().map_while(Result::ok).any(|member| {
        if member.is_thin() {
            contains_bitcode(&path.with_file_name(&*String::from_utf8_lossy(member.name())), uses_fat_objects)
        } else {
            has_bitcode(member.file_range())
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_bitcode_in_objects_archives_and_response_files() {
        let directory = tempfile::tempdir().unwrap();
        let write = |name: &str, contents: &[u8]| fs::write(directory.path().join(name), contents).unwrap();
        let format_header =
            |name: &str| format!("{name:16}{:12}{:6}{:6}{:8}{:<10}`\n", "0", "0", "0", "644", 4);
        write("native.o", b"\x7fELF");
        write("bitcode.o", BITCODE_MAGICS[0]);
        write("libx.a", &[b"!<arch>\n", format_header("a.o/").as_bytes(), BITCODE_MAGICS[0]].concat());
        write("libthin.a", format!("!<thin>\n{}", format_header("bitcode.o/")).as_bytes());
        write("inputs", b"native.o 'bitcode.o'");
        let find = |line: &str| {
            let path = find_bitcode_input(&shlex::split(line).unwrap(), directory.path()).unwrap();
            path.map(|path| path.file_name().unwrap().to_str().unwrap().to_owned())
        };
        assert_eq!(find("native.o -o bitcode.o -lx"), None);
        assert_eq!(find("@inputs").unwrap(), "bitcode.o");
        assert_eq!(find("-L. -lx").unwrap(), "libx.a");
        assert_eq!(find("-L. -l:libthin.a").unwrap(), "libthin.a");
        write("libx.so", b"\x7fELF");
        assert_eq!(find("-L. -lx"), None);
        assert_eq!(find("-static -L. -lx").unwrap(), "libx.a");
    }
}
