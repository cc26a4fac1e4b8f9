//! Properties of the page's data, on every function of the sample.

use super::column::LineKind;
use super::*;
use crate::Workbench;
use crate::input::{Settings, ToolPaths};

/// Calls `visit` with the explanation of each function of `input`.
fn for_each_explanation(
    input: &str,
    settings: Settings,
    allocators: &[&str],
    mut visit: impl FnMut(&Explanation),
) {
    let loader = Loader::new(settings, ToolPaths::default(), |_| {}).unwrap();
    let parse_backend = |spec: &&str| AllocatorBackend::parse(spec, &Workbench::default()).unwrap();
    let backends = Vec::from_iter(allocators.iter().map(parse_backend));
    for source in loader.list_sources(input).unwrap() {
        let input = loader.read(&source).unwrap();
        let parsed = loader.parse(&input).unwrap();
        for index in 0..parsed.function_count() {
            visit(&Explanation::new(&loader, &parsed, &parsed.load_function(index).unwrap(), &backends));
        }
    }
}

fn create_settings(target: &str, regs: Option<u32>) -> Settings {
    Settings { target: Some(target.into()), regs, ..Settings::default() }
}

#[test]
fn line_costs_add_up_to_the_score() {
    for (target, allocators) in [
        ("x86_64", &["greedy", "linear", "llvm-greedy", "llvm-basic", "regalloc2-ion"][..]),
        ("aarch64", &["linear", "llvm-greedy"]),
        ("wasm32", &["greedy"]),
    ] {
        let mut column_count = 0;
        for_each_explanation("sample:", create_settings(target, None), allocators, |explanation| {
            for column in &explanation.columns {
                let context = format!("{target} {} {}", explanation.title, column.name);
                let Some(score) = column.score else {
                    assert_eq!(column.name, "regalloc2-ion", "{context}: {:?}", column.failure);
                    continue;
                };
                let sum: f64 = column.lines.iter().flatten().map(|line| line.cost).sum();
                assert!(
                    (sum - score.cost()).abs() <= 1e-9 * (1.0 + score.cost()),
                    "{context}: {sum}, {score:?}"
                );
                column_count += 1;
            }
        });
        assert!(column_count >= 10 * allocators.len(), "{target}: {column_count}");
    }
}

#[test]
fn every_value_with_spill_code_has_a_reason_that_names_an_obstacle() {
    for (target, regs) in [("x86_64", None), ("x86_64", Some(6)), ("aarch64", Some(8))] {
        let mut reason_count = 0;
        for_each_explanation(
            "sample:",
            create_settings(target, regs),
            if regs.is_some() { &["greedy", "linear"] } else { &["greedy", "linear", "llvm-greedy"] },
            |explanation| {
                for column in &explanation.columns {
                    assert!(column.spilled_values.is_sorted_by(|a, b| a.cost >= b.cost));
                    for line in column.lines.iter().flatten().filter(|line| line.kind.is_spill_code()) {
                        let context =
                            format!("{target} {regs:?} {} {}: {}", explanation.title, column.name, line.text);
                        let spilled =
                            column.spilled_values.iter().find(|spilled| Some(spilled.value) == line.value);
                        let reason = &spilled.expect(&context).reason;
                        // A constant may be rematerialized although nothing is in its way.
                        let names_obstacle = reason.details.iter().any(|detail| detail.contains(" at i"));
                        assert!(names_obstacle || line.kind == LineKind::Remat, "{context}: {reason:?}");
                        reason_count += 1;
                    }
                }
            },
        );
        assert!(reason_count > 100, "{target}: {reason_count}");
    }
}

/// Explains the function whose blocks are `body` under greedy, with `regs` registers.
fn explain_body(body: &str, regs: Option<u32>) -> Explanation {
    let file = tempfile::Builder::new().suffix(".ra").tempfile().unwrap();
    std::fs::write(&file, format!("ralab 1\ntarget x86_64\nfunction f {{\nentry:\n{body}\n}}\n")).unwrap();
    let loader = Loader::new(Settings { regs, ..Settings::default() }, ToolPaths::default(), |_| {}).unwrap();
    let backends = AllocatorBackend::parse_all(&["greedy".into()], &Workbench::default()).unwrap();
    Explanation::from_input(&loader, file.path().to_str().unwrap(), None, &backends, true).unwrap()
}

#[test]
fn a_slot_that_one_instruction_reads_twice_is_charged_once() {
    let explanation = explain_body(
        "%0:fr64 = load\ncall [frame, mask csr_64]\ntest fold %0, fold %0\nret [terminator]",
        None,
    );
    let column = &explanation.columns[0];
    let line = &column.lines.raw[3][0];
    assert_eq!((&*line.text, line.cost), ("test [slot0], [slot0] ; reload %0", 4.0));
    let spilled = &column.spilled_values[0];
    assert_eq!((spilled.cost, spilled.inst.index()), (5.0, 3));
    assert_eq!(spilled.reason.summary, "No register is free at i2. In the way: the call at i2.");
}

#[test]
fn the_lower_bound_is_split_by_loop() {
    let body = "%0:fr64 = load\n-> loop\nloop:\ncall [frame, mask csr_64]\njump %0 [terminator]\n-> loop 3, exit 1\nexit:\nret [terminator]";
    let explanation = explain_body(body, None);
    assert_eq!(explanation.columns[0].loop_costs.raw, [16.0]);
    assert!((15.5..16.5).contains(&explanation.loop_bounds.as_ref().unwrap().raw[0]));
    assert!(explanation.render_html().unwrap().contains("<td>gap of greedy</td><td><b>+0."));
}

#[test]
fn a_reason_names_the_values_in_the_registers() {
    let body = "%0:fr64 = load\n%1:fr64 = load\n%2:fr64 = load\nuse %1, %2\nret %0 [terminator]";
    let reason = &explain_body(body, Some(2)).columns[0].spilled_values[0].reason;
    assert!(reason.summary.starts_with("No register is free at i4. In the way: %"), "{reason:?}");
    let mut occupants = Vec::from_iter(reason.details.iter().map(|detail| &detail[..13]));
    occupants.sort_unstable();
    assert_eq!(occupants, ["%1 is in $xmm", "%2 is in $xmm"]);
}
