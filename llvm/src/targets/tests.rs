use alloc_core::{ClassId, LaneMask, PReg, SubRegIdx};
use rayon::iter::{ParallelBridge, ParallelIterator};
use serde::Deserialize;

use super::*;

/// LLVM's answers: each row is a question's arguments, then the answer.
#[derive(Deserialize)]
struct Answers {
    common_sub_class: Vec<(ClassId, ClassId, Option<ClassId>)>,
    sub_class_with: Vec<(ClassId, SubRegIdx, Option<ClassId>)>,
    matching_super_class: Vec<(ClassId, ClassId, SubRegIdx, Option<ClassId>)>,
    common_super_class: Vec<(ClassId, SubRegIdx, ClassId, SubRegIdx, Option<ClassId>)>,
    minimal_class: Vec<(PReg, Option<ClassId>)>,
    compose: Vec<(SubRegIdx, SubRegIdx, SubRegIdx)>,
    covering_indices: Vec<(ClassId, LaneMask, usize)>,
}

/// Every machine of every release.
fn list_isas() -> impl Iterator<Item = &'static Isa> {
    Release::ALL.into_iter().flat_map(|release| NAMES.map(|name| get_isa(name, release).unwrap()))
}

fn for_each_machine(test: impl Fn(&Target, Answers) + Sync) {
    list_isas().filter(|isa| !isa.default_target().spec().has_locals).par_bridge().for_each(|isa| {
        let (root, release, name) = (env!("CARGO_MANIFEST_DIR"), isa.release(), isa.name());
        let answers = std::fs::read_to_string(format!("{root}/machines/llvm{release}/{name}/answers.json"));
        test(isa.default_target(), serde_json::from_str(&answers.unwrap()).unwrap());
    });
}

#[test]
fn each_release_has_its_own_data() {
    for release in Release::ALL {
        for name in NAMES {
            let isa = get_isa(name, release).unwrap();
            assert_eq!((isa.name(), isa.llvm_version().parse()), (name, Ok(release)));
        }
    }
    let count_operands =
        |release| get_isa("x86_64", release).unwrap().find_opcode("SUBREG_TO_REG").unwrap().1.classes.len();
    assert_eq!([Release::Llvm22, Release::Llvm23].map(count_operands), [4, 3]);
}

/// Some classes differ only in name, such as `gr32_dc` and `gr32_argref`; either is the right answer.
#[track_caller]
fn assert_class(target: &Target, actual: Option<ClassId>, llvms: Option<ClassId>) {
    let are_twins = |(a, b)| target.is_sub_class(a, b) && target.is_sub_class(b, a);
    let actual = if actual.zip(llvms).is_some_and(are_twins) { llvms } else { actual };
    let name = |class: Option<ClassId>| class.map(|class| &target.class(class).name);
    assert_eq!(name(actual), name(llvms), "on {}", target.spec().name);
}

#[test]
fn common_sub_classes_are_llvms() {
    for_each_machine(|target, answers| {
        for (a, b, answer) in answers.common_sub_class {
            assert_class(target, target.common_sub_class(a, b), answer);
        }
    });
}

#[test]
fn sub_classes_with_a_part_are_llvms() {
    for_each_machine(|target, answers| {
        for (class, index, answer) in answers.sub_class_with {
            // LLVM has no results for artificial registers, such as the second byte of `si`.
            if target.spec().sub_reg_indices[index].name != "sub_8bit_hi_phony" {
                assert_class(target, target.sub_class_with(class, index), answer);
            }
        }
    });
}

#[test]
fn matching_super_classes_are_llvms() {
    for_each_machine(|target, answers| {
        for (class, parts, index, answer) in answers.matching_super_class {
            assert_class(target, target.matching_super_class(class, parts, index), answer);
        }
    });
}

#[test]
fn common_super_classes_are_llvms() {
    for_each_machine(|target, answers| {
        for (a, in_a, b, in_b, answer) in answers.common_super_class {
            assert_class(target, target.common_super_class((a, in_a), (b, in_b)), answer);
        }
    });
}

#[test]
fn minimal_classes_are_llvms() {
    for_each_machine(|target, answers| {
        for (reg, answer) in answers.minimal_class {
            assert_class(target, target.minimal_class(reg), answer);
        }
    });
}

#[test]
fn compositions_are_llvms() {
    for_each_machine(|target, answers| {
        for (outer, inner, answer) in answers.compose {
            assert_eq!(target.compose(outer, inner), Some(answer), "on {}", target.spec().name);
        }
    });
}

#[test]
fn covers_are_exact_and_no_longer_than_llvms() {
    for_each_machine(|target, answers| {
        for (class, lanes, length) in answers.covering_indices {
            let cover = target.covering_indices(class, lanes).unwrap();
            let covered = cover.iter().fold(LaneMask::NONE, |all, &index| all | target.lanes(class, index));
            assert_eq!(covered, lanes & target.class(class).lanes);
            assert!(cover.len() <= length, "{cover:?} for {}", target.class(class).name);
        }
    });
}

#[test]
fn every_opcode_decodes_and_names_real_memory_forms() {
    for isa in list_isas() {
        for name in isa.opcode_names() {
            for fold in &isa.find_opcode(name).unwrap().1.folds {
                let memory_form =
                    [&name[..name.len() - fold.replaced_letters], fold.template.opcode].concat();
                let (_, form) = isa.find_opcode(&memory_form).unwrap();
                assert_eq!(form.classes.len(), fold.template.args.len(), "{name} as {memory_form}");
            }
        }
        assert!(isa.find_opcode("NO_SUCH_OPCODE").is_none());
    }
}

#[test]
fn every_extracted_feature_is_known() {
    for isa in list_isas() {
        let of_callee_saved = isa.machine.callee_saved.iter().flat_map(|rule| &rule.conditions);
        for condition in isa.reservations().flat_map(|(conditions, _)| conditions).chain(of_callee_saved) {
            if let Condition::Feature(name) = condition {
                assert!(isa.has_feature(name), "{name}");
            }
        }
    }
}

#[test]
fn features_and_frames_decide_what_is_reserved() {
    let isa = get_default_isa("x86_64").unwrap();
    let is_reserved = |name: &str, cpu: &str, changes: &str, facts: &[FrameFact]| {
        let context =
            Context { facts: facts.to_vec(), ..Context::new(isa.features(Some(cpu), Some(changes))) };
        isa.subtarget(&context).target().is_reserved(isa.find_register(name).unwrap())
    };
    assert!(is_reserved("xmm16", "x86-64-v3", "", &[]));
    assert!(!is_reserved("xmm16", "x86-64-v4", "", &[]));
    assert!(is_reserved("xmm16", "x86-64-v4", "-avx2", &[]));
    assert!(!is_reserved("r16", "x86-64", "+egpr", &[]));
    assert!(!is_reserved("rbp", "x86-64", "", &[FrameFact::Calls]));
    assert!(is_reserved("ebp", "x86-64", "", &[FrameFact::FramePointer]));
    assert!(!is_reserved("rbx", "x86-64", "", &[FrameFact::VariableSizedObjects]));
    assert!(is_reserved(
        "rbx",
        "x86-64",
        "",
        &[FrameFact::VariableSizedObjects, FrameFact::OverAlignedObjects]
    ));
}

#[test]
fn equal_contexts_share_a_target() {
    let isa = get_default_isa("x86_64").unwrap();
    let context =
        Context { facts: vec![FrameFact::Calls], ..Context::new(isa.features(None, Some("+sse4.2"))) };
    assert!(Arc::ptr_eq(isa.subtarget(&context).target(), &get_builtin_target("x86_64").unwrap()));
}

#[test]
fn triples_name_their_targets() {
    assert_eq!(find_target_name("x86_64-pc-linux-gnu"), Some("x86_64"));
    assert_eq!(find_target_name("arm64-apple-macosx14.0.0"), Some("aarch64"));
    assert_eq!(find_target_name("x86_64-pc-windows-msvc"), None);
    assert_eq!(find_target_name("mips64-linux-gnu"), None);
}

#[test]
fn llvm_23_has_riscv_register_costs_only_when_optimizing_for_size() {
    let get_cost = |release, facts: &[FrameFact]| {
        let isa = get_isa("riscv64", release).unwrap();
        let context = Context { facts: facts.to_vec(), ..Context::new(isa.features(None, None)) };
        isa.subtarget(&context).target().register(isa.find_register("x20").unwrap()).cost_per_use
    };
    assert_eq!(get_cost(Release::Llvm22, &[]), 1);
    assert_eq!(get_cost(Release::Llvm23, &[]), 0);
    assert_eq!(get_cost(Release::Llvm23, &[FrameFact::OptimizeSize]), 1);
}
