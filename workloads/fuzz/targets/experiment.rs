//! Any text is parsed or rejected without a panic, and a parsed experiment round-trips.
#![no_main]

use ralab::Experiment;

libfuzzer_sys::fuzz_target!(|file: &str| {
    if let Ok(experiment) = Experiment::parse(file) {
        Experiment::parse(&experiment.to_toml().unwrap()).unwrap();
    }
});
