//! The programs of the corpus.

use alloc_core::format_suggestion;
use anyhow::{Context, Result};
use ralab_llvm::toolchain::Language;

/// A program of the corpus, and the Cargo package that contains its sources.
pub struct Program {
    /// The name on the command line.
    pub name: &'static str,
    /// A short description.
    pub about: &'static str,
    /// The name of the Cargo package.
    pub package: &'static str,
    /// The exact version of the package.
    pub version: &'static str,
    /// The source directory, relative to the package root.
    pub(super) source_directory: &'static str,
    /// The subdirectories of the source directory that have more C or C++ files of the program.
    pub(super) subdirectories: &'static [&'static str],
    pub(super) part_count: usize,
    /// The language of the sources.
    pub language: Language,
    /// The flags for clang or rustc. Paths are relative to the source directory.
    pub flags: &'static [&'static str],
    /// The stems of the C or C++ files in those directories that are not part of the program.
    pub(super) excluded: &'static [&'static str],
    /// The source text of the benchmark driver, which defines `main`.
    pub driver: &'static str,
}

/// WASI lacks these parts of POSIX, but its C library emulates them.
pub(super) const WASI_FLAGS: &[&str] = &[
    "-D_WASI_EMULATED_SIGNAL",
    "-D_WASI_EMULATED_PROCESS_CLOCKS",
    "-D_WASI_EMULATED_MMAN",
    "-DSQLITE_OS_OTHER",
    "-ULUA_USE_POSIX",
];

/// Concatenates files of the directory `drivers`.
macro_rules! include_driver {
    ($($name:literal),+) => { concat!($(include_str!(concat!("drivers/", $name))),+) };
}

/// The programs that the allocators are tuned on, and that `corpus` selects.
pub static PROGRAMS: [Program; 7] = [
    Program {
        name: "lua",
        about: "Lua 5.4.7",
        package: "lua-src",
        version: "547.1.0",
        source_directory: "lua-5.4.7",
        subdirectories: &[],
        part_count: 4,
        language: Language::C,
        // Lua seeds its hashes and sort pivots from addresses and clocks, so runs would differ.
        flags: &["-DLUA_USE_POSIX", "-Dluai_makeseed(L)=1", "-Dl_randomizePivot()=1"],
        excluded: &[],
        driver: include_driver!("lua.c"),
    },
    Program {
        name: "sqlite",
        about: "SQLite 3.50",
        package: "libsqlite3-sys",
        version: "0.35.0",
        source_directory: "sqlite3",
        subdirectories: &[],
        part_count: 16,
        language: Language::C,
        flags: &["-DSQLITE_THREADSAFE=0", "-DSQLITE_OMIT_LOAD_EXTENSION"],
        excluded: &["wasm32-wasi-vfs"],
        driver: include_driver!("sqlite.c"),
    },
    Program {
        name: "zlib",
        about: "zlib",
        package: "libz-sys",
        version: "1.1.33",
        source_directory: "src/zlib",
        subdirectories: &[],
        part_count: 1,
        language: Language::C,
        flags: &["-DHAVE_UNISTD_H"],
        excluded: &[],
        driver: include_driver!("support.h", "test_data.h", "zlib.c"),
    },
    Program {
        name: "bzip2",
        about: "bzip2 1.0.8",
        package: "bzip2-sys",
        version: "0.1.13",
        source_directory: "bzip2-1.0.8",
        subdirectories: &[],
        part_count: 1,
        language: Language::C,
        flags: &[],
        excluded: &["bzip2", "bzip2recover", "dlltest", "mk251", "spewG", "unzcrash"],
        driver: include_driver!("support.h", "test_data.h", "bzip2.c"),
    },
    Program {
        name: "clipper",
        about: "Clipper 6.4.2, in C++",
        package: "clipper-sys",
        version: "0.8.0",
        source_directory: "clipper",
        subdirectories: &[],
        part_count: 1,
        language: Language::Cpp,
        flags: &[],
        excluded: &["wrapper"],
        driver: include_driver!("clipper.cpp"),
    },
    Program {
        name: "rust",
        about: "the regex-syntax crate",
        package: "regex-syntax",
        version: "0.8.12",
        source_directory: "src",
        subdirectories: &[],
        // rustc compiles a crate as a whole.
        part_count: 1,
        language: Language::Rust,
        flags: &["--crate-type=lib", "--crate-name=regex_syntax", "--cfg=feature=\"std\""],
        excluded: &[],
        driver: include_driver!("regex_syntax.rs"),
    },
    Program {
        name: "json",
        about: "the json crate",
        package: "json",
        version: "0.12.4",
        source_directory: "src",
        subdirectories: &[],
        part_count: 1,
        language: Language::Rust,
        flags: &["--crate-type=lib", "--crate-name=json", "--edition=2018"],
        excluded: &[],
        driver: include_driver!("json.rs"),
    },
];

/// The name that selects all of [`VALIDATION_PROGRAMS`].
const VALIDATION_SET_NAME: &str = "validation";

/// The programs that no allocator is tuned on. They show whether a gain on [`PROGRAMS`] generalizes.
pub static VALIDATION_PROGRAMS: [Program; 4] = [
    Program {
        name: "brotli",
        about: "Brotli 1.2.1",
        package: "brotlic-sys",
        version: "0.2.5",
        source_directory: "brotli/c",
        subdirectories: &["common", "dec", "enc"],
        part_count: 4,
        language: Language::C,
        flags: &["-Iinclude"],
        excluded: &[],
        driver: include_driver!("support.h", "test_data.h", "brotli.c"),
    },
    Program {
        name: "expat",
        about: "Expat 2.1.0",
        package: "expat-sys",
        version: "2.1.6",
        source_directory: "expat/lib",
        subdirectories: &[],
        part_count: 1,
        language: Language::C,
        flags: &["-DHAVE_MEMMOVE", "-DXML_NS", "-DXML_DTD", "-DXML_CONTEXT_BYTES=1024"],
        excluded: &["xmltok_impl", "xmltok_ns"],
        driver: include_driver!("support.h", "expat.c"),
    },
    Program {
        name: "pcre2",
        about: "PCRE2 10.46, without its JIT compiler",
        package: "pcre2-sys",
        version: "0.2.10",
        source_directory: "upstream/src",
        subdirectories: &[],
        part_count: 4,
        language: Language::C,
        flags: &[
            "-I../include",
            "-DHAVE_CONFIG_H",
            "-DHAVE_MEMMOVE",
            "-DPCRE2_CODE_UNIT_WIDTH=8",
            "-DSUPPORT_UNICODE",
        ],
        excluded: &["pcre2_jit_match", "pcre2_jit_misc", "pcre2_ucptables"],
        driver: include_driver!("support.h", "test_data.h", "pcre2.c"),
    },
    Program {
        name: "webp",
        about: "libwebp 1.6.0",
        package: "libwebp-sys",
        version: "0.14.5",
        source_directory: "vendor",
        subdirectories: &["sharpyuv", "src/dec", "src/dsp", "src/enc", "src/utils"],
        part_count: 4,
        language: Language::C,
        flags: &["-I."],
        excluded: &[],
        driver: include_driver!("support.h", "webp.c"),
    },
];

impl Program {
    /// Iterates over [`PROGRAMS`] and then [`VALIDATION_PROGRAMS`].
    pub fn iter_all() -> impl Iterator<Item = &'static Self> + Clone {
        PROGRAMS.iter().chain(&VALIDATION_PROGRAMS)
    }

    /// Returns the program called `name`, or [`VALIDATION_PROGRAMS`] if `name` is `validation`.
    pub fn select_by_name(name: &str) -> Result<Vec<&'static Self>> {
        Ok(match name {
            VALIDATION_SET_NAME => VALIDATION_PROGRAMS.iter().collect(),
            _ => vec![Self::find(name)?],
        })
    }

    /// Looks up the program called `name`.
    pub fn find(name: &str) -> Result<&'static Self> {
        Self::iter_all().find(|program| program.name == name).with_context(|| {
            let names = Self::iter_all().map(|program| program.name).chain([VALIDATION_SET_NAME]);
            let suggestion = format_suggestion(name, names);
            format!("the corpus has no program `{name}`{suggestion}")
        })
    }

    /// The file name extension of the sources and the driver.
    pub fn get_extension(&self) -> &'static str {
        match self.language {
            Language::Rust => "rs",
            Language::Cpp => "cpp",
            _ => "c",
        }
    }
}
