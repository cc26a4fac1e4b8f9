//! A JSON compilation database as an input. Each C or C++ entry is compiled by clang with the entry's flags,
//! whichever compiler it names, and none of the entry's outputs is written.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use hashbrown::HashMap;
use ralab_llvm::capture::prepare_clang_job;
use ralab_llvm::invocation::{ClangInvocation, ClangJob};
use ralab_llvm::toolchain::{Compilation, Language, Machine, Tool, Toolchain};
use serde::Deserialize;

use super::Settings;

const FILE_NAME: &str = "compile_commands.json";

#[derive(Deserialize)]
struct Entry {
    directory: PathBuf,
    file: String,
    arguments: Option<Vec<String>>,
    command: Option<String>,
}

/// One entry of a database.
#[derive(Clone, Debug)]
pub struct CompileCommand {
    /// `DATABASE:FILE`, followed by `#N` for the Nth entry of one file, from the second on.
    pub label: String,
    directory: PathBuf,
    file: String,
    /// For clang.
    arguments: Vec<String>,
}

/// If the INPUT argument `input` names a database, its directory, or one of its entries, returns the database's
/// path and the entry's name.
pub fn find_database(input: &str) -> Option<(PathBuf, Option<&str>)> {
    let path = Path::new(input);
    if path.is_dir() {
        return Some((path.join(FILE_NAME), None)).filter(|(database, _)| database.is_file());
    }
    if path.exists() {
        return input.ends_with(".json").then(|| (path.into(), None));
    }
    let (stem, name) = input.split_once(".json:")?;
    Some((format!("{stem}.json").into(), Some(name)))
}

/// The C and C++ entries of the database at `path`, or only the one that is named `selected_name`.
pub fn read_database(
    path: &Path,
    selected_name: Option<&str>,
    send_notice: impl Fn(&str),
) -> Result<Vec<CompileCommand>> {
    let entries: Vec<Entry> = serde_json::from_str(fs::read_to_string(path)?.trim_start_matches('\u{feff}'))
        .context("invalid compilation database")?;
    let (entry_count, mut commands, mut occurrence_counts) = (entries.len(), Vec::new(), HashMap::new());
    for Entry { directory, file, arguments, command } in entries {
        let name = match *occurrence_counts.entry(file.clone()).and_modify(|count| *count += 1).or_insert(1) {
            1 => file.clone(),
            count => format!("{file}#{count}"),
        };
        let is_source = matches!(Language::from_path(Path::new(&file)), Some(Language::C | Language::Cpp));
        if !is_source || selected_name.is_some_and(|selected| selected != name) {
            continue;
        }
        let words = arguments.or_else(|| shlex::split(&command?));
        let words = words
            .with_context(|| format!("the entry for {name} has no `arguments` and no valid `command`"))?;
        commands.push(CompileCommand {
            label: format!("{}:{name}", path.display()),
            directory: std::path::absolute(path.with_file_name(".").join(directory))?,
            file,
            arguments: translate_command(&words),
        });
    }
    ensure!(!commands.is_empty(), "there is no entry for {}", selected_name.unwrap_or("a C or C++ file"));
    if selected_name.is_none() && commands.len() < entry_count {
        send_notice(&format!(
            "Skipping {} entries of {} that are not C or C++.",
            entry_count - commands.len(),
            path.display()
        ));
    }
    Ok(commands)
}

/// Replaces the compiler, and any launcher such as ccache, by the flags that its name implies.
fn translate_command(words: &[String]) -> Vec<String> {
    let is_argument =
        |word: &String| word.starts_with(['-', '@']) || Language::from_path(Path::new(word)).is_some();
    let (programs, arguments) = words.split_at(words.iter().position(is_argument).unwrap_or(words.len()));
    let compiler = programs.last().and_then(|path| path.rsplit('/').next()).unwrap_or_default();
    let driver_mode = compiler.contains("++").then(|| "--driver-mode=g++".into());
    let prefix =
        ["-gcc", "-g++", "-clang", "-cc", "-c++"].iter().find_map(|suffix| compiler.split_once(suffix));
    // A triple has at least two components, unlike the prefix of `ralab-cc`.
    let target =
        prefix.filter(|(triple, _)| triple.contains('-')).map(|(triple, _)| format!("--target={triple}"));
    driver_mode.into_iter().chain(target).chain(arguments.iter().cloned()).collect()
}

impl CompileCommand {
    /// Compiles the entry to optimized IR, with the target and the compiler flags of `settings` added.
    pub fn prepare_compilation(
        &self,
        settings: &Settings,
        toolchain: &Toolchain,
    ) -> Result<Compilation<'static>> {
        let machine = settings.target.as_ref().map(|_| settings.get_machine()).transpose()?;
        let target = machine.map(Machine::triple).map(|triple| format!("--target={triple}"));
        let overrides =
            target.into_iter().chain(settings.list_compiler_flags()?).chain(["-w".into(), "-fno-lto".into()]);
        let invocation = ClangInvocation {
            program: toolchain.path(Tool::Clang)?,
            arguments: self.arguments.iter().cloned().chain(overrides).map(Into::into).collect(),
            directory: self.directory.clone(),
        };
        ensure!(self.directory.is_dir(), "the entry's directory {} does not exist", self.directory.display());
        let compiles_file = |job: &ClangJob| {
            let paths = [job.get_source(), &self.file].map(|path| self.directory.join(path));
            job.generates_code() && same_file::is_same_file(&paths[0], &paths[1]).unwrap_or(false)
        };
        let job = invocation.list_jobs()?.into_iter().find(compiles_file);
        let job = job
            .with_context(|| format!("the entry's command does not compile {} to machine code", self.file))?;
        prepare_clang_job(&job, toolchain.get_c_release()?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_compiler_is_replaced_by_the_flags_that_its_name_implies() {
        let translate = |line: &str| translate_command(&shlex::split(line).unwrap()).join(" ");
        assert_eq!(translate("/usr/bin/cc a.c -c"), "a.c -c");
        assert_eq!(translate("ralab c++ -c a.c"), "--driver-mode=g++ -c a.c");
        assert_eq!(translate("ralab-cc @flags"), "@flags");
        assert_eq!(translate("ccache /c++/s390x-linux-gnu-gcc-12 -c a.c"), "--target=s390x-linux-gnu -c a.c");
    }

    #[test]
    fn each_label_selects_its_entry_alone() {
        let file = tempfile::NamedTempFile::with_suffix(".json").unwrap();
        let json = r#"[{"directory": ".", "file": "a.c", "command": "cc -c \"-DA=b c\" a.c"},
            {"directory": ".", "file": "b.S", "command": "cc -c b.S"},
            {"directory": ".", "file": "a.c", "arguments": ["cc", "-c", "-DB", "a.c"]}]"#;
        fs::write(&file, json).unwrap();
        let commands =
            read_database(file.path(), None, |notice| assert!(notice.contains("Skipping 1 "))).unwrap();
        assert_eq!(Vec::from_iter(commands.iter().map(|command| &command.arguments[1])), ["-DA=b c", "-DB"]);
        for command in commands {
            let (database, name) = find_database(&command.label).unwrap();
            let [selected] = read_database(&database, name, |_| ()).unwrap().try_into().unwrap();
            assert_eq!(selected.arguments, command.arguments);
        }
    }
}
