//! Plants bugs in LLVM's allocations of the sample. A mutant may be verified only if an interpreter finds it
//! equivalent to the original.

use ralab_llvm::mir::{MirInst, Module, ParsedFunction, VerifyError};
use ralab_llvm::targets::OpcodeFlags;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use workloads::generate::Random;
use workloads::sample;

use super::interpreter::{find_spill_slot, list_effects};
use super::{MACHINES, PEERS};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Bug {
    DroppedSpill,
    DroppedReload,
    DroppedCopy,
    DroppedInstruction,
    SwappedUse,
    SwappedDef,
    WrongSlot,
    NarrowSpill,
    WrongImmediate,
    WrongBranchCondition,
    ExchangedInstructions,
    RepeatedInstruction,
    StrayCopy,
}

const BUGS: [Bug; 13] = {
    use Bug::*;
    [
        DroppedSpill,
        DroppedReload,
        DroppedCopy,
        DroppedInstruction,
        SwappedUse,
        SwappedDef,
        WrongSlot,
        NarrowSpill,
        WrongImmediate,
        WrongBranchCondition,
        ExchangedInstructions,
        RepeatedInstruction,
        StrayCopy,
    ]
};

/// The number of mutants with each outcome.
#[derive(Clone, Copy, Default)]
struct Outcomes {
    rejected: usize,
    mismatched: usize,
    unrecovered: usize,
    equivalent: usize,
}

/// Replaces an explicit register operand of `inst` by another register of its class. Returns both names too.
fn swap_register(
    function: &ParsedFunction,
    inst: &MirInst,
    is_def: bool,
    random: &mut Random,
) -> Option<(String, [String; 2])> {
    let target = function.target();
    let regs =
        function.regs(inst).filter(|arg| arg.is_def() == is_def && !arg.is_implicit() && !arg.is_undef());
    let reg =
        *Vec::from_iter(regs.filter_map(|arg| arg.reg.as_physical()).filter(|&reg| !target.is_reserved(reg)))
            .choose(random)?;
    let classes = target.spec().classes.indices().filter(|&class| target.contains(class, reg));
    let order = classes.map(|class| target.order(class).regs()).max_by_key(|regs| regs.len())?;
    let other = *order.choose(random).filter(|&&other| other != reg)?;
    let [old, new] = [reg, other].map(|reg| format!("${}", target.register(reg).name));
    let is_whole_name =
        |&(start, _): &(usize, _)| !inst.text[start + old.len()..].starts_with(char::is_alphanumeric);
    let operands_start = if is_def { 0 } else { inst.text.find(inst.name)? };
    let (start, _) =
        inst.text.match_indices(&old).filter(is_whole_name).find(|&(start, _)| start >= operands_start)?;
    Some(([&inst.text[..start], &new, &inst.text[start + old.len()..]].concat(), [old, new]))
}

/// Returns the lines that replace instruction `index` and, for an exchange, the next one.
fn plant_bug(bug: Bug, function: &ParsedFunction, index: usize, random: &mut Random) -> Option<Vec<String>> {
    let (inst, slot) = (&function.insts[index], find_spill_slot(function, &function.insts[index]));
    let is_plain = |inst: &MirInst| !inst.is(OpcodeFlags::META | OpcodeFlags::TERMINATOR);
    let drop_if = |condition: bool| condition.then(Vec::new);
    let text = match bug {
        Bug::DroppedSpill => return drop_if(slot.is_some() && inst.is(OpcodeFlags::MAY_STORE)),
        Bug::DroppedReload => return drop_if(slot.is_some() && !inst.is(OpcodeFlags::MAY_STORE)),
        Bug::DroppedCopy => return drop_if(inst.name == "COPY"),
        Bug::DroppedInstruction => return drop_if(is_plain(inst) && slot.is_none() && inst.name != "COPY"),
        Bug::SwappedUse | Bug::SwappedDef if inst.is(OpcodeFlags::META) => return None,
        Bug::SwappedUse | Bug::SwappedDef => swap_register(function, inst, bug == Bug::SwappedDef, random)?.0,
        Bug::WrongSlot => {
            let slots =
                Vec::from_iter(function.insts.iter().filter_map(|inst| find_spill_slot(function, inst)));
            inst.text.replace(slot?, slots.choose(random).filter(|&&other| Some(other) != slot)?)
        }
        Bug::NarrowSpill => {
            let narrow_opcodes =
                [("MOVAPSmr", "MOVSDmr"), ("MOVSDmr", "MOVSSmr"), ("SD", "SW"), ("STD", "STE")];
            let (wide, narrow) =
                narrow_opcodes.into_iter().find(|&(wide, _)| slot.is_some() && wide == inst.name)?;
            inst.text.replacen(wide, narrow, 1)
        }
        Bug::WrongImmediate | Bug::WrongBranchCondition => {
            let value = function.args(inst).iter().filter_map(|arg| arg.as_immediate()).next_back()?;
            let operands = inst.text.split(" ::").next()?;
            let (before, after) = operands
                .rsplit_once(&format!(" {value}"))
                .filter(|_| inst.is(OpcodeFlags::BRANCH) == (bug == Bug::WrongBranchCondition))?;
            format!("{before} {}{after}{}", value ^ 6, &inst.text[operands.len()..])
        }
        Bug::ExchangedInstructions => {
            let next = function
                .insts
                .get(index + 1)
                .filter(|next| next.line == inst.line + 1 && is_plain(inst) && is_plain(next))?;
            return Some(vec![next.text.into(), inst.text.into()]);
        }
        Bug::RepeatedInstruction => format!("{0}\n    {0}", is_plain(inst).then_some(inst.text)?),
        Bug::StrayCopy => {
            let (_, [old, new]) = swap_register(function, inst, false, random).filter(|_| is_plain(inst))?;
            format!("{new} = COPY {old}\n    {}", inst.text)
        }
    };
    Some(vec![text])
}

/// `RALAB_MUTANTS` multiplies the number of mutants.
#[test]
fn bugs_planted_in_llvms_output_are_caught() {
    const MUTANTS_PER_MACHINE: usize = 5;
    const MAX_ATTEMPTS: usize = 2000;
    let factor = std::env::var("RALAB_MUTANTS").map_or(1, |factor| factor.parse().unwrap());
    let (mut random, mut outcomes) = (Random::seed_from_u64(1), [Outcomes::default(); BUGS.len()]);
    let (mut observed_count, mut observable_count, mut other_unrecovered) = (0, 0, Vec::new());
    for (machine, round) in MACHINES
        .into_iter()
        .flat_map(|machine| (0..MUTANTS_PER_MACHINE * factor).map(move |round| (machine, round)))
    {
        let (program, peer) = (sample::PROGRAMS[round % sample::PROGRAMS.len()], PEERS[round % PEERS.len()]);
        let input = Module::parse(sample::get_input_mir(machine, program).unwrap()).unwrap();
        let output = Module::parse(sample::get_allocated_mir(machine, program, peer).unwrap()).unwrap();
        let functions = Vec::from_iter((0..output.len()).map(|index| output.listing(index).unwrap()));
        for (bug, outcomes) in BUGS.into_iter().zip(&mut outcomes) {
            let planted = (0..MAX_ATTEMPTS).find_map(|_| {
                let index = random.random_range(0..functions.len());
                let inst = random.random_range(0..functions[index].insts.len());
                Some((
                    index,
                    &functions[index].insts[inst],
                    plant_bug(bug, &functions[index], inst, &mut random)?,
                ))
            });
            let Some((index, inst, new_lines)) = planted else { continue };
            let mut lines = Vec::from_iter(output.text().lines().map(String::from));
            lines.splice(
                inst.line - 1..inst.line - 1 + new_lines.len().max(1),
                new_lines.iter().map(|line| format!("    {line}")),
            );
            let mutant = Module::parse_for(lines.join("\n") + "\n", machine.name()).unwrap();
            let mutant = mutant.listing(index).unwrap();
            let is_equivalent = || list_effects(&mutant) == list_effects(&functions[index]);
            match input.read(index).unwrap().verify_allocated(&mutant) {
                Err(VerifyError::Rejected(_)) => outcomes.rejected += 1,
                Err(VerifyError::Mismatched(_)) => outcomes.mismatched += 1,
                Err(error @ VerifyError::Unrecovered(_)) => {
                    // Another opcode or offset on a spill slot cannot be told from a fold that recovery lacks.
                    let changes_slot_access = matches!(bug, Bug::NarrowSpill | Bug::WrongImmediate)
                        && find_spill_slot(&functions[index], inst).is_some();
                    let describe = || format!("{bug:?} of `{}` on {machine}: {error}", inst.text);
                    other_unrecovered.extend((!changes_slot_access).then(describe));
                    outcomes.unrecovered += 1;
                }
                Ok(_) => {
                    let context = format!(
                        "{machine}, {program}, {peer}, line {}: `{}` to {new_lines:?}",
                        inst.line, inst.text
                    );
                    assert!(bug != Bug::NarrowSpill && is_equivalent(), "{bug:?} is not caught in {context}");
                    outcomes.equivalent += 1;
                }
            }
            if bug == Bug::SwappedUse && round < MUTANTS_PER_MACHINE {
                observable_count += 1;
                observed_count += usize::from(!is_equivalent());
            }
        }
    }

    println!("{:24} rejected  mismatched  unrecovered  equivalent", "bug");
    for (bug, Outcomes { rejected, mismatched, unrecovered, equivalent }) in BUGS.into_iter().zip(outcomes) {
        println!("{:24} {rejected:8} {mismatched:11} {unrecovered:12} {equivalent:11}", format!("{bug:?}"));
    }
    assert!(
        outcomes.iter().all(|outcomes| outcomes.rejected + outcomes.mismatched > 0),
        "a kind of bug was never reported as wrong"
    );
    println!("unrecovered, other than changed accesses to slots: {other_unrecovered:#?}");
    assert!(other_unrecovered.len() < factor, "too many mutants are not reported as wrong");
    assert!(
        observed_count * 2 > observable_count,
        "the interpreter observes only {observed_count} of {observable_count} swapped uses"
    );
}
