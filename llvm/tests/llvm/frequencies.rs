//! Block frequencies are those that LLVM's allocator sees, in reducible functions and in a simple irreducible loop.

use alloc_core::Profile;
use ralab_llvm::mir::Module;
use ralab_llvm::toolchain::Machine;

use crate::Case;

#[test]
#[ignore = "needs LLVM 22"]
fn block_frequencies_agree_with_llvms() {
    for (name, machine) in [("assorted.c", Machine::Aarch64), ("irreducible.c", Machine::X86_64)] {
        let (case, file) =
            (Case::new(name, machine, ""), tempfile::NamedTempFile::with_suffix(".mir").unwrap());
        let text = case.toolchain.ir_to_mir(&case.ir).unwrap();
        std::fs::write(&file, &text).unwrap();
        let mut llc = case.create_llc_command();
        let output =
            llc.args(["-passes=print<machine-block-freq>", "-o=/dev/null"]).arg(file.path()).output();
        let listing = String::from_utf8(output.unwrap().stderr).unwrap();

        let (module, listings) =
            (Module::parse(&text).unwrap(), listing.split("block-frequency-info: ").skip(1));
        assert_eq!(listings.clone().count(), module.len(), "{listing}");
        for (index, listing) in listings.enumerate() {
            let values = listing.split("float = ").skip(1).map(|rest| rest.split(',').next().unwrap());
            let expected = Vec::from_iter(values.map(|value| value.parse::<f32>().unwrap()));
            let function = module.read(index).unwrap().function;
            let profile = Profile::new(&function);
            let loops = profile.loops();
            let is_reducible = loops.loops().indices().all(|id| loops.headers(id).len() == 1);
            assert!(name != "irreducible.c" || !is_reducible, "clang made the loop reducible");
            if name == "assorted.c" && !is_reducible {
                continue;
            }
            let actual =
                Vec::from_iter(function.blocks().indices().map(|block| profile.block_frequency(block)));
            let is_close =
                |(actual, expected): (&f32, &f32)| (actual - expected).abs() <= 1e-3 * expected + 1e-6;
            assert!(
                actual.len() == expected.len() && actual.iter().zip(&expected).all(is_close),
                "{}: {actual:?}, not {expected:?}",
                function.name
            );
        }
    }
}
