//! Any text is parsed or rejected without a panic, and a parsed target round-trips and supports allocation.
#![no_main]

use alloc_core::{Target, validate};
use workloads::generate::{FAMILIES, GeneratorParameters, GeneratorTargetInfo};
use workloads::target_file::{parse, write};

libfuzzer_sys::fuzz_target!(|file: &str| {
    let Ok(spec) = parse(file) else { return };
    let written = write(&spec);
    assert_eq!(write(&parse(&written).unwrap_or_else(|error| panic!("{error}\n{written}"))), written);
    if let Ok(target_info) = GeneratorTargetInfo::new(Target::new(spec).into()) {
        let parameters = GeneratorParameters {
            size: 40,
            pressure: Some(6),
            constraints: 0.5,
            edge_case_rate: 0.2,
            ..GeneratorParameters::default()
        };
        let function = FAMILIES[0].generate(&target_info, &parameters, file.len() as u64);
        validate(&function).unwrap();
        ralab_fuzz_targets::allocate_and_check(&function);
    }
});
