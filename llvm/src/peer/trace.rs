//! The time of register allocation, from the time trace of LLVM's whole code generator.
//!
//! A function is charged its last allocation stage (the allocator's passes and the rewriter), and the last
//! run of each analysis that the stage needs. An uninterrupted compile computes some of those analyses
//! before coalescing and keeps them up to date; the updates are part of other passes and are not counted.

use std::collections::BTreeMap;
use std::mem;

use anyhow::Result;
use serde::Deserialize;

const ANALYSES: [&str; 14] = [
    "MachineDominator Tree Construction",
    "Machine Natural Loop Construction",
    "Machine Cycle Info Analysis",
    "Machine Block Frequency Analysis",
    "Lazy Machine Block Frequency Analysis",
    "Slot index numbering",
    "Live Interval Analysis",
    "Debug Variable Analysis",
    "Live Stack Slot Analysis",
    "Virtual Register Map",
    "Live Register Matrix",
    "Bundle Machine CFG Edges",
    "Spill Code Placement Analysis",
    "Machine Optimization Remark Emitter",
];
const ALLOCATORS: [&str; 3] =
    ["Greedy Register Allocator", "Basic Register Allocator", "PBQP Register Allocator"];
const REWRITER: &str = "Virtual Register Rewriter";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Trace {
    trace_events: Vec<Event>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Event {
    name: String,
    /// In microseconds.
    dur: u64,
    args: Details,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Details {
    detail: String,
}

/// Nanoseconds by function name. `trace` lists each function's passes just before the function itself.
pub(super) fn parse_allocation_times(trace: &[u8]) -> Result<BTreeMap<String, u64>> {
    let mut times = BTreeMap::new();
    let (mut analysis_times, mut allocator_time, mut total_time) = ([0; ANALYSES.len()], 0, None);
    for Event { name, dur, args } in serde_json::from_slice::<Trace>(trace)?.trace_events {
        match (name.as_str(), args.detail.as_str()) {
            ("RunPass", REWRITER) => {
                total_time = Some(analysis_times.iter().sum::<u64>() + mem::take(&mut allocator_time) + dur);
            }
            ("RunPass", pass) if ALLOCATORS.contains(&pass) => allocator_time += dur,
            ("RunPass", pass) => {
                if let Some(index) = ANALYSES.iter().position(|&analysis| analysis == pass) {
                    analysis_times[index] = dur;
                }
            }
            ("OptFunction", _) => {
                times.extend(total_time.take().map(|microseconds| (args.detail, microseconds * 1000)));
                analysis_times.fill(0);
            }
            _ => {}
        }
    }
    Ok(times)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn charges_the_last_allocation_stage_and_the_last_run_of_each_analysis() {
        let events = [
            ("RunPass", 900, "CodeGen Prepare"),
            ("OptFunction", 901, "f"),
            ("RunPass", 800, "Slot index numbering"),
            ("RunPass", 1, "Slot index numbering"),
            ("RunPass", 700, "Register Coalescer"),
            ("RunPass", 600, "Greedy Register Allocator"),
            ("RunPass", 500, REWRITER),
            ("RunPass", 2, "Greedy Register Allocator"),
            ("RunPass", 4, REWRITER),
            ("RunPass", 400, "MIR Printing Pass"),
            ("OptFunction", 9999, "f"),
            ("RunPass", 8, "PBQP Register Allocator"),
            ("RunPass", 16, REWRITER),
            ("OptFunction", 25, "g"),
            ("OptFunction", 1, "not_allocated"),
        ];
        let events = events.map(
            |(name, dur, detail)| serde_json::json!({ "name": name, "dur": dur, "args": { "detail": detail } }),
        );
        let trace = serde_json::json!({ "traceEvents": events }).to_string();
        let expected = BTreeMap::from([("f".into(), 7000), ("g".into(), 24_000)]);
        assert_eq!(parse_allocation_times(trace.as_bytes()).unwrap(), expected);
    }
}
