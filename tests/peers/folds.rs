//! A folded instruction costs the same whoever emitted it.

use std::fmt::Write;

use alloc_core::cost::{Score, score};
use alloc_core::{
    Allocation, IndexVec, InstDisposition, Location, OperandFlags, PReg, Slot, SlotId, SubRegIdx, Target,
};
use hashbrown::HashSet;
use ralab_llvm::mir::{MirFunction, Module};
use ralab_llvm::targets::{Fold, Isa, Opcode, OpcodeFlags};
use ralab_llvm::toolchain::Machine;
use workloads::sample;

use crate::round_trip::{MACHINES, diff_scores, score_mir};

/// A module with one function, `f`, that has spill slot 0 if `body` names it.
pub fn build_module(machine: Machine, body: &str) -> String {
    let features = match machine {
        Machine::X86_64 => "+avx512f,+avx512vl,+avx512bw,+avx512dq,+avx512fp16,+egpr",
        Machine::Riscv64 => "+zfinx,+zhinx",
        Machine::S390x => "+vector,+high-word",
        _ => "",
    };
    let stack = match body.contains("%stack.0") {
        true => "stack:\n  - { id: 0, type: spill-slot, size: 8, alignment: 8 }\n",
        false => "",
    };
    let body: String = body.trim().lines().map(|line| format!("    {}\n", line.trim())).collect();
    format!(
        "--- |\n  target triple = \"{}\"\n  define void @f() #0 {{\n    ret void\n  }}\n  \
         attributes #0 = {{ \"target-features\"=\"{features}\" }}\n...\n\
         ---\nname: f\ntracksRegLiveness: true\n{stack}body: |\n  bb.0:\n{body}...\n",
        machine.triple()
    )
}

/// A constant, whose cost keeps the remats positive when folding saves an instruction.
fn get_constant(machine: Machine) -> &'static str {
    match machine {
        Machine::X86_64 => "%99:gr64 = MOV64ri 1",
        Machine::Riscv64 => "%99:gpr = PseudoMovImm 65537",
        _ => "%99:addr64bit = LOAD_STACK_GUARD :: (dereferenceable invariant load (s64) from @guard)",
    }
}

/// A block that ends in the instruction `name`, in which `%0` stands for the operands of `fold`.
fn build_block(isa: &'static Isa, target: &Target, name: &str, opcode: &Opcode, fold: &Fold) -> String {
    let memory_name = [&name[..name.len() - fold.replaced_letters], fold.template.opcode].concat();
    let loads = isa.find_opcode(&memory_name).unwrap().1.flags.contains(OpcodeFlags::MAY_LOAD);
    let folds_def = fold.operands[0] == 0 && (!loads || opcode.ties.contains(&(0, 1)));
    let def_count = fold.template.defs + usize::from(folds_def);

    let (mut block, mut operands) = (String::new(), Vec::new());
    for (index, class) in opcode.classes.iter().enumerate() {
        let Some(class) = *class else {
            operands.push(fold.immediates.map_or(1, |(minimum, _)| minimum).to_string());
            continue;
        };
        let tied_def = opcode.ties.iter().find(|&&(_, used)| used == index).map_or(index, |&(def, _)| def);
        let number = if fold.operands.contains(&index) { 0 } else { tied_def + 1 };
        let mut operand = format!("%{number}:{}", target.class(class).name);
        if number == 0 && fold.sub != SubRegIdx::WHOLE {
            operand = format!("undef %0.{}:gr64", target.spec().sub_reg_indices[fold.sub].name);
        }
        if index >= def_count {
            writeln!(block, "{operand} = IMPLICIT_DEF").unwrap();
        }
        operands.push(operand);
    }
    let (defs, uses) = operands.split_at(def_count);
    format!(
        "{block}{}{}{name} {}",
        defs.join(", "),
        if defs.is_empty() { "" } else { " = " },
        uses.join(", ")
    )
}

/// Leaves `%0` in a slot, and gives each other virtual register the first register of its class.
fn allocate_with_fold(input: &MirFunction) -> Allocation {
    let (function, target) = (&input.function, input.function.target());
    let locations = function.all_operands().iter().map(|operand| match operand.reg.as_virtual() {
        Some(vreg) if vreg.index() == 0 => Location::Slot(SlotId::new(0)),
        Some(vreg) => {
            let is_member =
                |&reg: &PReg| target.contains(function.vreg_classes()[vreg], reg) && !target.is_reserved(reg);
            Location::Reg(target.spec().registers.indices().find(is_member).unwrap())
        }
        None => Location::Reg(operand.reg.as_physical().unwrap()),
    });
    let dispositions =
        function.insts().indices().map(|inst| match input.text(inst).contains("IMPLICIT_DEF") {
            true => InstDisposition::Deleted,
            false => InstDisposition::Kept,
        });
    Allocation {
        locations: locations.collect(),
        dispositions: dispositions.collect(),
        slots: IndexVec::from_vec(vec![Slot { size: 64, align: 16, scalable: false }]),
        ..Allocation::default()
    }
}

/// The differences between the direct score of the fold in `block` and the scores of its MIR forms.
fn diff_fold_scores(machine: Machine, block: &str) -> Vec<String> {
    let text = build_module(machine, &format!("{}\n{block}", get_constant(machine)));
    let module = Module::parse(&text).unwrap();
    let input = module.read(0).unwrap_or_else(|error| panic!("{error}\n{text}"));
    let function = &input.function;
    let operands = function.operands(function.insts().last_idx());
    let folded =
        || operands.iter().filter(|operand| operand.reg.as_virtual().is_some_and(|vreg| vreg.index() == 0));
    assert!(folded().all(|operand| operand.flags.contains(OperandFlags::FOLDABLE)), "{block}");
    let (reads, writes) =
        (folded().any(|operand| operand.is_read()), folded().any(|operand| operand.is_def()));

    let allocation = allocate_with_fold(&input);
    let direct = score(function, &allocation);
    assert_eq!((direct.count.reloads, direct.count.spills), (reads.into(), writes.into()), "{block}");
    let written = [module.header(), &input.write(&allocation).unwrap()].concat();
    let mut differences = diff_scores(&direct, &score_mir(&input, &written));
    if reads && writes {
        let (start, end) = (written.find("(load (").unwrap(), written.find("(store (").unwrap());
        let store_only = [&written[..start], &written[end..]].concat();
        differences.extend(diff_scores(&direct, &score_mir(&input, &store_only)));
    } else if reads && !written.contains("ANDN") {
        // LLVM 22 describes two forms of ANDN as not loading, and never selects them before allocation.
        let from_pool =
            written.replace("from %stack.0", "from constant-pool").replace("%stack.0", "%const.0");
        let cost = score_mir(&input, &from_pool).cost();
        differences.extend(
            ((cost - direct.cost()).abs() > 1e-4)
                .then(|| format!("from the pool: {cost}, {}", direct.cost())),
        );
    }
    differences
}

#[test]
fn every_memory_form_costs_the_same_from_any_allocator() {
    let (mut differences, mut form_counts) = (Vec::new(), Vec::new());
    for machine in MACHINES {
        let text = build_module(machine, "");
        let module = Module::parse(&text).unwrap();
        let (isa, target) = (module.isa(), module.listing(0).unwrap().target());
        // Opcodes with the same operands share a description, so each pair of descriptions is tested once.
        let mut tested = HashSet::new();
        for (name, opcode) in isa.opcode_names().map(|name| isa.find_opcode(name).unwrap()) {
            for fold in &opcode.folds {
                let memory_name =
                    [&name[..name.len() - fold.replaced_letters], fold.template.opcode].concat();
                if tested.insert((&raw const *fold, &raw const *isa.find_opcode(&memory_name).unwrap().1)) {
                    let parts = diff_fold_scores(machine, &build_block(isa, target, name, opcode, fold));
                    differences
                        .extend((!parts.is_empty()).then(|| format!("{name} to {memory_name}: {parts:?}")));
                }
            }
        }
        form_counts.push(tested.len());
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
    // AArch64 folds only copies.
    assert!(matches!(form_counts[..], [(1500..), 0, (5..), (50..)]), "{form_counts:?}");
}

pub fn score_bodies(machine: Machine, input: &str, allocated: &str) -> Score {
    let text = build_module(machine, input);
    score_mir(&Module::parse(&text).unwrap().read(0).unwrap(), &build_module(machine, allocated))
}

#[test]
fn a_folded_remat_costs_what_the_load_costs() {
    let address = "$rip, 1, $noreg, %const.0, $noreg";
    let load = format!("{address} :: (load (s64) from constant-pool)");
    let input = format!("%0:fr64 = MOVSDrm_alt {load}\n%1:fr64 = IMPLICIT_DEF\n%1 = ADDSDrr %1, %0");
    let separate = format!("$xmm0 = MOVSDrm_alt {load}\n$xmm1 = ADDSDrr $xmm1, $xmm0");
    let folded = format!("$xmm1 = ADDSDrm $xmm1, {load}");
    let [separate, folded] = [separate, folded].map(|body| score_bodies(Machine::X86_64, &input, &body));
    assert_eq!((folded.cost(), folded.count.remats), (4.0, 1));
    assert_eq!(folded, separate);
}

#[test]
fn folds_that_only_llvm_makes_cost_their_slot_accesses() {
    for (machine, input, allocated, expected) in [
        (
            Machine::X86_64,
            "%0:gr32 = MOV32rm $rdi, 1, $noreg, 0, $noreg :: (load (s32))\n$eax = ADD32rr $eax, %0",
            "$eax = ADD32rm $eax, $rdi, 1, $noreg, 0, $noreg :: (load (s32))",
            0.0,
        ),
        (
            Machine::X86_64,
            "%0:gr64 = IMPLICIT_DEF\nPUSH64r %0",
            "PUSH64rmm %stack.0, 1, $noreg, 0, $noreg :: (load (s64) from %stack.0)",
            4.0,
        ),
        (
            Machine::S390x,
            "%0:gr64bit = LG $r2d, 0, $noreg :: (load (s64))",
            "MVC %stack.0, 0, 8, $r2d, 0 :: (load (s64)), (store (s64) into %stack.0)",
            1.0,
        ),
        (
            Machine::S390x,
            "%0:gr64bit = IMPLICIT_DEF\nSTG %0, $r2d, 0, $noreg :: (store (s64))",
            "MVC $r2d, 0, 8, %stack.0, 0 :: (store (s64)), (load (s64) from %stack.0)",
            4.0,
        ),
    ] {
        let constant = get_constant(machine);
        let physical = if machine == Machine::X86_64 { "$rcx" } else { "$r1d" };
        let allocated_constant = [physical, &constant[constant.find(" =").unwrap()..]].concat();
        let base_cost = score_bodies(machine, constant, &allocated_constant).cost();
        let score = score_bodies(
            machine,
            &format!("{constant}\n{input}"),
            &format!("{allocated_constant}\n{allocated}"),
        );
        assert_eq!(score.cost() - base_cost, expected, "{allocated}");
    }
}

#[test]
fn llvms_read_modify_writes_in_the_sample_are_charged_their_loads() {
    let module = Module::parse(sample::get_input_mir(Machine::X86_64, "hash").unwrap()).unwrap();
    let input = module.read((0..module.len()).find(|&index| module.name(index) == "stream_block").unwrap());
    let allocated = sample::get_allocated_mir(Machine::X86_64, "hash", "llvm-greedy").unwrap();
    let cost = score_mir(&input.unwrap(), allocated).cost();
    assert!((cost - 921.0).abs() < 1.0, "{cost}");
}
