//! Constrains the SystemZ instructions that work only on the low word of a register.
//!
//! No ordinary move reads or writes an access register or the condition code, so such a copy is replaced by
//! the instruction that implements it. A conditional move between a low and a high word would be expanded to
//! a branch.

use crate::mir::{Arg, MirInst, ParsedFunction, RegFlags, Result, error};

/// The special registers' class, whether the copy writes one, and the instruction to use.
const INSTRUCTIONS: [(&str, bool, &str); 3] =
    [("ar32bit", false, "EAR"), ("ar32bit", true, "SAR"), ("ccr", false, "IPM")];

impl MirInst<'_> {
    /// Whether the opcode is one that [`replace_copies`] substitutes, so that the input may have had a `COPY`.
    #[inline]
    pub(in crate::mir) fn may_replace_copy(&self) -> bool {
        INSTRUCTIONS.iter().any(|&(_, _, name)| name == self.name)
    }
}

/// Constrains the operands of each conditional move to low words, unless the class of one of them has none.
/// Such a move is left to the hints, which an allocator may ignore under register pressure.
pub(super) fn constrain_conditional_moves(parsed: &mut ParsedFunction) {
    let target = parsed.target();
    let Some(&low_words) = target.spec().halves.first() else { return };
    for inst in parsed.insts.iter().filter(|inst| inst.opcode.needs_same_half()) {
        let virtuals = parsed.regs(inst).filter_map(|arg| Some((arg.reg.as_virtual()?, arg.sub)));
        let narrowed = virtuals.map(|(vreg, sub)| {
            Some((vreg, target.matching_super_class(parsed.virtuals.class(vreg)?, low_words, sub)?))
        });
        for (vreg, class) in narrowed.collect::<Option<Vec<_>>>().unwrap_or_default() {
            parsed.virtuals.constrain_class(vreg, class);
        }
    }
}

pub(super) fn replace_copies(parsed: &mut ParsedFunction) -> Result<()> {
    let (isa, target) = (parsed.subtarget.isa(), parsed.target());
    let Some(&low_words) = target.spec().halves.first() else { return Ok(()) };
    for inst in parsed.insts.iter_mut().filter(|inst| inst.name == "COPY") {
        let [Arg::Reg(def), Arg::Reg(source), ..] = &mut parsed.args[inst.args.clone()] else { continue };
        for (class, writes, instruction) in INSTRUCTIONS {
            let (special, word) = if writes { (&mut *def, *source) } else { (&mut *source, *def) };
            let is_special = isa
                .find_class(class)
                .zip(special.reg.as_physical())
                .is_some_and(|(class, reg)| target.contains(class, reg));
            let Some((vreg, replacement)) = word
                .reg
                .as_virtual()
                .filter(|_| is_special)
                .and_then(|vreg| Some((vreg, isa.find_opcode(instruction)?)))
            else {
                continue;
            };
            (inst.name, inst.opcode) = replacement;
            special.flags.set(RegFlags::IMPLICIT, inst.opcode.classes.len() == 1);

            let Some(vreg_class) = parsed.virtuals.class(vreg) else { continue };
            match target.matching_super_class(vreg_class, low_words, word.sub) {
                Some(narrowed) => parsed.virtuals.constrain_class(vreg, narrowed),
                None => {
                    return error(
                        inst.line,
                        format!(
                            "{instruction} needs a low word, which {} cannot be",
                            parsed.virtuals.name(vreg)
                        ),
                    );
                }
            }
        }
    }
    Ok(())
}
