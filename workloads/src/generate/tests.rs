use std::sync::Arc;

use alloc_core::intervals::{LiveIntervals, covers};
use alloc_core::{Function, InstId, Profile, Target, check, validate};
use rand::SeedableRng;

use super::*;
use crate::{spill_all, text};
use ralab_llvm::targets;

fn analyze_target(target: impl Into<Arc<Target>>) -> GeneratorTargetInfo {
    GeneratorTargetInfo::new(target.into()).unwrap()
}

/// Generates small functions of every family, with random parameters, on random and built-in targets.
pub(crate) fn generate_test_functions(count: u64) -> impl Iterator<Item = Function> {
    let builtins: Vec<_> = targets::NAMES
        .iter()
        .map(|name| analyze_target(targets::get_builtin_target(name).unwrap()))
        .collect();
    (0..count).map(move |seed| {
        let random_target = analyze_target(Target::new(generate_register_file(seed)));
        let target_info = builtins.get(seed as usize % 11).unwrap_or(&random_target);
        let family = FAMILIES.get(seed as usize % (3 * FAMILIES.len())).unwrap_or(&FAMILIES[0]);
        let parameters =
            GeneratorParameters::random(&mut Random::seed_from_u64(seed), 120, target_info.register_count());
        family.generate(target_info, &parameters, seed)
    })
}

#[test]
fn every_function_is_valid_and_has_an_allocation() {
    for function in generate_test_functions(3000) {
        let file = |allocation| text::write(&function, allocation);
        validate(&function).unwrap_or_else(|error| panic!("{error:?}\n{}", file(None)));
        let allocation = spill_all(&function)
            .unwrap_or_else(|inst| panic!("no register assignment at {inst}\n{}", file(None)));
        check(&function, &allocation)
            .unwrap_or_else(|error| panic!("{error:?}\n{}", file(Some(&allocation))));
    }
}

fn generate(family: &str, target: &str, size: usize) -> Function {
    let target_info = analyze_target(targets::get_builtin_target(target).unwrap());
    Family::find(family).unwrap().generate(
        &target_info,
        &GeneratorParameters { size, ..GeneratorParameters::default() },
        1,
    )
}

#[test]
fn every_family_has_about_the_requested_size() {
    for (family, target) in
        FAMILIES.iter().flat_map(|family| targets::NAMES.iter().map(move |target| (family, target)))
    {
        let function = generate(family.name, target, 3000);
        assert!(
            (2700..3300).contains(&function.instruction_count),
            "{} on {target}: {}",
            family.name,
            function.instruction_count
        );
        validate(&function).unwrap();
        check(&function, &spill_all(&function).unwrap()).unwrap();
    }
}

#[test]
fn pressure_grows_with_size_only_in_the_families_that_declare_it() {
    let count_live_values = |family: &Family, size| {
        let (function, mut intervals) = (generate(family.name, "x86_64", size), LiveIntervals::default());
        intervals.compute(&function, &Profile::new(&function));
        let middle = function.blocks()[function.block_of(InstId::new(function.insts().len() / 2))].last();
        let middle = if function.blocks().len() == 1 { InstId::new(size / 2) } else { middle };
        intervals.roots().filter(|&root| covers(intervals.segments(root), middle.early())).count()
    };
    for family in FAMILIES {
        let live_count = count_live_values(family, 4000);
        assert_eq!(live_count > 150, family.has_growing_pressure, "{}: {live_count}", family.name);
    }
}

#[test]
fn register_roles_are_derived_without_names() {
    for (target, integer, flags) in [
        ("x86_64", "gr64", Some("eflags")),
        ("aarch64", "gpr64", Some("nzcv")),
        ("riscv64", "gpr", None),
        ("s390x", "gr64bit", Some("cc")),
    ] {
        let target_info = analyze_target(targets::get_builtin_target(target).unwrap());
        assert!(target_info.target.class(target_info.integer_class).name.starts_with(integer), "{target}");
        assert_eq!(target_info.flags.map(|reg| target_info.target.register(reg).name.as_str()), flags);
        assert!(target_info.vector_class.is_some() && target_info.argument_registers.len() >= 4, "{target}");
    }
}

#[test]
fn fuzz_cases_use_every_feature_of_the_model() {
    let files: String = generate_test_functions(600).map(|function| text::write(&function, None)).collect();
    let features = [
        "returns-twice",
        "unsplittable",
        "implicit-def",
        "early tied",
        "undef tied",
        "= copy undef",
        "fold %",
        " in r",
        "live-in $flags",
        "def $flags [remat",
        "address %",
        "count-down tied",
        "invoke",
        "tail-call",
        "early $",
        "mask other",
        ":a ",
        ".s1_s2",
        ".hi",
    ];
    features.iter().for_each(|feature| assert!(files.contains(feature), "no `{feature}`"));
    let is_unreachable = |function: &Function| {
        function.blocks().indices().skip(1).any(|block| function.preds(block).len() == 0)
    };
    assert!(generate_test_functions(600).any(|function| is_unreachable(&function)));
}

#[test]
fn the_interpreter_joins_every_handler_to_every_other() {
    let function = generate("interpreter", "x86_64", 2600);
    let handlers = function.blocks().len() - 2;
    assert_eq!((handlers, function.edges().len()), (50, 51 * 51));
    assert!(function.edges().iter().all(|edge| !edge.splittable));
}

#[test]
fn half_preserved_vectors_are_found_where_a_call_keeps_the_low_half() {
    for name in ["aarch64", "s390x"] {
        let target_info = analyze_target(targets::get_builtin_target(name).unwrap());
        let (class, mask) = target_info.find_half_preserved().unwrap();
        assert_eq!(
            (target_info.target.class(class).spill_size, Some(mask)),
            (16, target_info.call_mask),
            "{name}"
        );
    }
}

/// Published figures are identified by family, size and seed, so this digest must not change.
#[test]
fn a_seed_gives_the_same_function_on_every_machine() {
    let target_info = analyze_target(Target::new(generate_register_file(1)));
    for (families, expected) in [(&FAMILIES[..14], "ccfab02eb3a2adaa"), (&FAMILIES[14..], "991bd905a1efe7e7")]
    {
        let files = families.iter().map(|family| {
            text::format_function(&family.generate(&target_info, &GeneratorParameters::default(), 7), None)
        });
        assert_eq!(&ralab_llvm::files::compute_sha256(files.collect::<String>().as_bytes())[..16], expected);
    }
}
