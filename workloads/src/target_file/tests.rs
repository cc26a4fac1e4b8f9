use alloc_core::{ClassId, PReg};

use super::*;
use crate::generate::{GeneratorTargetInfo, generate_register_file, restrict_registers};
use crate::text::tests::read_doc_examples;

fn find_register(target: &Target, name: &str) -> PReg {
    target.spec().registers.position(|register| register.name == name).unwrap()
}

fn get_order_names(target: &Target, name: &str) -> Vec<String> {
    let class: ClassId = target.spec().classes.position(|class| class.name == name).unwrap();
    target.order(class).regs().iter().map(|&reg| target.register(reg).name.clone()).collect()
}

#[test]
fn aliasing_and_masks_follow_from_parts() {
    let toy = Target::new(parse(&read_doc_examples("toml")[0]).unwrap());
    let [r1, r2, d0, d1] = ["r1", "r2", "d0", "d1"].map(|name| find_register(&toy, name));
    assert_eq!([(r1, d0), (r2, d0), (d0, d1)].map(|(a, b)| toy.overlap(a, b)), [true, false, false]);
    assert_eq!([r1, r2, d1].map(|reg| toy.preserves(0usize.into(), reg)), [false, true, true]);
    assert_eq!(get_order_names(&toy, "gpr"), ["r0", "r1", "r2", "r3"]);
    assert_eq!((toy.costs().reload, toy.costs().spill), (3.0, 1.0));
    assert_eq!(toy.spec().pressure_sets.iter().map(|set| set.limit).collect::<Vec<_>>(), [4]);
}

#[test]
fn reserving_a_register_of_the_base_reserves_its_parts() {
    let target = Target::new(parse(&read_doc_examples("toml")[1]).unwrap());
    assert!(
        ["r15", "r15d", "r15b", "rsp"].iter().all(|name| target.is_reserved(find_register(&target, name)))
    );
    assert!(!target.is_reserved(find_register(&target, "r14")));
}

#[test]
fn random_targets_round_trip() {
    for spec in (0..500).map(generate_register_file) {
        let file = write(&spec);
        assert_eq!(parse(&file).unwrap_or_else(|error| panic!("{error}\n{file}")), spec, "{file}");
    }
}

#[test]
fn built_in_targets_of_every_release_round_trip() {
    for release in ralab_llvm::Release::ALL {
        for name in targets::NAMES {
            let spec = targets::get_isa(name, release).unwrap().default_target().spec();
            let file = write(spec);
            assert!(parse(&file).unwrap() == *spec && file.lines().count() <= 3, "{file}");
        }
    }
    let error = parse("version = 1\nbase = 'x86_64'\nllvm-release = 21").unwrap_err();
    assert!(error.to_string().contains("no machine data for LLVM 21"), "{error}");
}

#[test]
fn a_changed_built_in_target_is_written_as_its_changes() {
    for name in targets::NAMES {
        let target_info = GeneratorTargetInfo::new(targets::get_builtin_target(name).unwrap()).unwrap();
        let mut spec = restrict_registers(&target_info, 4, 0);
        spec.costs.copy = 0.3;
        let file = write(&spec);
        assert!(file.contains("base = ") && !file.contains("members"), "{file}");
        assert!(file.matches("narrowed").count() <= 60, "sub-registers are reserved implicitly\n{file}");
        let (read, original) = (Target::new(parse(&file).unwrap()), Target::new(spec));
        assert_eq!(read.costs(), original.costs());
        assert!(
            read.spec()
                .classes
                .indices()
                .all(|class| read.order(class).regs() == original.order(class).regs())
        );
    }
}

#[test]
fn a_renamed_built_in_target_round_trips() {
    for base in targets::NAMES {
        let spec = parse(&format!("version = 1\nbase = '{base}'\nname = 'custom'")).unwrap();
        let file = write(&spec);
        assert!(file.contains(&format!("base = \"{base}\"")), "{file}");
        assert_eq!(parse(&file).unwrap(), spec);
    }
}

#[test]
fn errors_report_line_and_cause() {
    let valid_file = &read_doc_examples("toml")[0];
    for (original, replacement, message) in [
        ("version = 1", "", "line 1: a target file starts with `version = 1`"),
        ("version = 1", "version = 2\nnovelty = 1", "line 1: this is version 2 of the format"),
        ("name = \"toy\"", "base = \"toy\"", "line 2: `toy` is not a built-in target"),
        ("lanes = [1]", "lanes = [64]", "line 8: `hi` needs one or more lanes, numbered from 0 to 63"),
        ("lanes = [1]", "lanes = [0]", "line 16: register `d0`: the lanes of `lo` do not fit `r0`"),
        ("sp = {}", "\"s p\" = {}", "line 15: a register's name is made of"),
        ("hi = \"r1\"", "hi = \"d0\"", "line 16: register `d0`: it is a part of itself"),
        ("hi = \"r1\"", "hi = \"d1\"", "line 16: register `d0`: `parts` must also list `r2`"),
        ("\"r3\", \"sp\"]", "\"r3\", \"spp\"]", "line 21: unknown register `spp`; did you mean `sp`?"),
        ("\"r3\", \"sp\"]", "\"r3\", \"r3\"]", "line 21: register `r3` is listed twice"),
        ("\"r3\", \"sp\"]", "\"r3\", \"d0\"]", "line 21: class `gpr`: the parts of `d0` do not divide"),
        ("\"sp\"], spill-size = 4", "\"sp\"]", "line 21: class `gpr`: it needs a `spill-size`"),
        (
            "\"sp\"], spill-size = 4",
            "\"sp\"], spill-size = 4, widest = \"low\"",
            "line 21: class `gpr`: `low` is not the widest",
        ),
        (
            "widest = \"gpr\"",
            "widest = \"pair\"",
            "line 22: class `low`: its widest class `pair` has another spill size",
        ),
        (
            "widest = \"gpr\"",
            "order = [\"r2\"]",
            "line 22: class `low`: `r2` is in its order, but is not a member",
        ),
        (
            "copy-cost = 2",
            "cross-copy = \"ccr\"",
            "line 23: class `pair`: its cross-copy class `ccr` must be",
        ),
        ("copy-cost = 2", "spill-align = 3", "line 23: class `pair`: `spill-align` must be a power of two"),
        ("reload = 3.0", "reload = nan", "line 32: cost `reload` must be from 0 to 1000000"),
    ] {
        let error = parse(&valid_file.replace(original, replacement)).unwrap_err().to_string();
        assert!(error.starts_with(message), "{error}");
    }
}

#[test]
fn a_reserved_tuple_does_not_reserve_its_other_parts_when_written() {
    let base = targets::get_builtin_target("aarch64").unwrap();
    let mut spec = base.spec().clone();
    // LLVM lists a reserved register with all its super-registers.
    let names = ["w29", "fp", "x28_fp", "x22_x23_x24_x25_x26_x27_x28_fp"];
    spec.reserved.extend(names.map(|name| (find_register(&base, name), "frame pointer".to_owned())));
    let target = Target::new(parse(&write(&spec)).unwrap());
    assert!(names.iter().all(|name| target.is_reserved(find_register(&target, name))));
    assert!(["x22", "x28"].iter().all(|name| !target.is_reserved(find_register(&target, name))));
}
