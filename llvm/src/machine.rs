//! Each machine's triple, flags, and the passes at which llc stops before register allocation and resumes
//! after it.

use std::fmt;

/// A machine that LLVM compiles for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Machine {
    /// x86-64.
    #[default]
    X86_64,
    /// AArch64.
    Aarch64,
    /// 64-bit RISC-V.
    Riscv64,
    /// SystemZ.
    S390x,
    /// 32-bit WebAssembly.
    Wasm32,
}

impl Machine {
    /// All machines.
    pub const ALL: [Self; 5] = [Self::X86_64, Self::Aarch64, Self::Riscv64, Self::S390x, Self::Wasm32];

    /// The name of the built-in target, which is also the first part of the triple.
    pub fn name(self) -> &'static str {
        match self {
            Self::X86_64 => "x86_64",
            Self::Aarch64 => "aarch64",
            Self::Riscv64 => "riscv64",
            Self::S390x => "s390x",
            Self::Wasm32 => "wasm32",
        }
    }

    /// The machine whose [`name`](Self::name) is `name`.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|machine| machine.name() == name)
    }

    /// The machine that the triple of an IR or MIR module names.
    pub fn from_module(text: &str) -> Option<Self> {
        Self::from_name(find_triple(text)?.split('-').next()?)
    }

    /// The triple that clang compiles for.
    pub fn triple(self) -> &'static str {
        match self {
            Self::X86_64 => "x86_64-pc-linux-gnu",
            Self::Aarch64 => "aarch64-linux-gnu",
            Self::Riscv64 => "riscv64-linux-gnu",
            Self::S390x => "s390x-linux-gnu",
            Self::Wasm32 => "wasm32-wasi",
        }
    }

    /// The triple that rustc compiles for.
    pub fn rust_triple(self) -> &'static str {
        match self {
            Self::X86_64 => "x86_64-unknown-linux-gnu",
            Self::Aarch64 => "aarch64-unknown-linux-gnu",
            Self::Riscv64 => "riscv64gc-unknown-linux-gnu",
            Self::S390x => "s390x-unknown-linux-gnu",
            Self::Wasm32 => "wasm32-wasip1",
        }
    }

    pub(crate) fn clang_flags(self) -> &'static [&'static str] {
        match self {
            Self::S390x => &["-fno-pic", "-march=z13"],
            Self::Wasm32 => &[],
            _ => &["-fPIC"],
        }
    }

    /// SystemZ's position-independent code prints operand flags that llc cannot read back.
    pub(crate) fn relocation_model(self) -> &'static str {
        if matches!(self, Self::S390x | Self::Wasm32) { "static" } else { "pic" }
    }

    /// MIR loses the state that goes with x86's pushed arguments, and the program then crashes.
    pub(crate) fn codegen_flag(self) -> Option<&'static str> {
        (self == Self::X86_64).then_some("-no-x86-call-frame-opt")
    }

    /// The pass that ralab's input stops before. RISC-V runs greedy twice, first for vector registers.
    pub fn greedy_pass(self) -> &'static str {
        match self {
            Self::Riscv64 => "greedy,1",
            Self::Wasm32 => "wasm-reg-stackify",
            _ => "greedy",
        }
    }

    /// The pass that ralab's output resumes after.
    pub fn rewriter_pass(self) -> &'static str {
        if self == Self::Riscv64 { "virtregrewriter,1" } else { "virtregrewriter" }
    }

    /// Whether programs for the machine run on this host without an emulator.
    pub fn is_host(self) -> bool {
        self.name() == std::env::consts::ARCH
    }

    /// The Debian packages with the machine's C library.
    pub(crate) fn libc_packages(self) -> String {
        let arch = match self {
            Self::Wasm32 => return "wasi-libc".into(),
            _ if self.is_host() => return "libc6-dev".into(),
            Self::X86_64 => "amd64",
            Self::Aarch64 => "arm64",
            _ => self.name(),
        };
        format!("libc6-dev-{arch}-cross libgcc-12-dev-{arch}-cross")
    }
}

pub(crate) fn find_triple(text: &str) -> Option<&str> {
    text.lines().find_map(|line| line.trim_start().strip_prefix("target triple"))?.split('"').nth(1)
}

impl fmt::Display for Machine {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(self.name())
    }
}
