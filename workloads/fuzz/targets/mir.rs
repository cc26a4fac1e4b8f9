//! Any MIR is parsed or rejected without a panic, and a parsed function can be allocated and written.
#![no_main]

use ralab_llvm::mir::Module;

libfuzzer_sys::fuzz_target!(|file: &str| {
    let Ok(module) = Module::parse(file) else { return };
    for read in (0..module.len()).filter_map(|index| module.read(index).ok()) {
        if alloc_core::validate(&read.function).is_ok() {
            for allocation in ralab_fuzz_targets::allocate_and_check(&read.function) {
                _ = read.write(&allocation);
            }
        }
    }
});
