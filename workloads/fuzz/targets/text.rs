//! Any text is parsed or rejected without a panic, and a parsed function round-trips and can be allocated.
#![no_main]

use alloc_core::{check, validate};
use workloads::text::{Context, Entry, parse, write};

libfuzzer_sys::fuzz_target!(|file: &str| {
    for Entry { function, allocation, .. } in parse(file, Context::default()).unwrap_or_default() {
        let written = write(&function, allocation.as_ref());
        let reparsed =
            parse(&written, Context::default()).unwrap_or_else(|error| panic!("{error}\n{written}"));
        assert_eq!(write(&reparsed[0].function, reparsed[0].allocation.as_ref()), written);
        if function.vreg_classes().len() < 10_000 && validate(&function).is_ok() {
            allocation.inspect(|allocation| _ = check(&function, allocation));
            ralab_fuzz_targets::allocate_and_check(&function);
        }
    }
});
