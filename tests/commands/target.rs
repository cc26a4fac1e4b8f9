use crate::{TestDirectory, assert_contains};

pub fn prints_each_section_of_a_target(directory: &TestDirectory) {
    for (arguments, expected) in [
        ("", "wasm32"),
        ("x86_64", "gr8_abcd_h 1 ah ch dh bh*"),
        ("x86_64", "needs +avx512f xmm16"),
        ("x86_64 --register rbp", "reserved no"),
        ("x86_64 --register rbp --frame variable-sized-objects", "it contains bp: variable-sized-objects"),
        ("x86_64 --class gr32_abcd --class gr32_norex", "common sub-class gr32_abcd"),
        ("aarch64 --register q8", "a write saves d8"),
        ("riscv64 --class vrm2", "16 x vscale bytes"),
        ("s390x --opcode AHI", "ASI slot, 0, #2, for immediates -128 to 127"),
        ("wasm32", "allocation order exnref"),
    ] {
        let output = directory.run_ralab(&format!("target {arguments}"), 0);
        assert_contains(&Vec::from_iter(output.split_whitespace()).join(" "), expected);
    }
    assert_contains(&directory.run_ralab("target x86_64 --class gr65", 2), "gr65");
}
