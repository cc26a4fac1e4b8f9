//! The other forms that LLVM's allocators can give an instruction.
//!
//! This module is trusted. The forms are the memory forms and flag-safe forms of the machine data, which our
//! own allocators use too, and two that the data lacks.

use std::borrow::Cow;

use alloc_core::SubRegIdx;
use smallvec::SmallVec;

use crate::mir::lower::find_memory_form;
use crate::mir::{Arg, MirInst, ParsedFunction};
use crate::targets::{Template, TemplateArg};

/// An instruction that is equivalent to an input instruction.
pub(super) struct Form {
    /// The opcode.
    pub name: Cow<'static, str>,
    /// The explicit operands.
    pub args: Vec<FormArg>,
    /// The indices of the input's operands that [`FormArg::Slot`] replaces.
    pub folded: SmallVec<usize, 2>,
    pub condition: ConditionEffect,
    /// Whether it tests the opposite of the input's condition.
    pub inverts_mask: bool,
}

/// An operand of a [`Form`].
#[derive(Clone)]
pub(super) enum FormArg {
    /// The input instruction's operand with this index.
    Operand(usize),
    Text(Cow<'static, str>),
    Slot,
}

/// The condition code of the output, relative to that of the input.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum ConditionEffect {
    #[default]
    Same,
    /// "Low" and "high" are exchanged.
    Reversed,
    /// It has no relation to the input's.
    Clobbered,
}

impl Form {
    pub fn new(name: impl Into<Cow<'static, str>>, folded: &[usize], args: Vec<FormArg>) -> Self {
        Self {
            name: name.into(),
            args,
            folded: folded.into(),
            condition: ConditionEffect::default(),
            inverts_mask: false,
        }
    }
}

/// The forms of `inst`, an instruction of the input.
pub(super) fn list_forms(parsed: &ParsedFunction, inst: &MirInst) -> Vec<Form> {
    let convert_template = |template: &Template| {
        let args = template.args.iter().map(|&arg| match arg {
            TemplateArg::Operand(index) => Some(FormArg::Operand(index)),
            TemplateArg::Literal(Template::SLOT) => Some(FormArg::Slot),
            TemplateArg::Literal(text) => Some(FormArg::Text(text.into())),
            TemplateArg::Part(..) => None,
        });
        let variadic_args = iter_explicit_args(parsed, inst).skip(inst.opcode.classes.len());
        args.chain(variadic_args.map(|(index, _)| Some(FormArg::Operand(index)))).collect::<Option<Vec<_>>>()
    };
    let mut forms = Vec::new();
    if let Some(template) = &inst.opcode.flag_safe {
        forms.extend(convert_template(template).map(|args| Form::new(template.opcode, &[], args)));
    }
    for (index, arg) in parsed.args(inst).iter().enumerate() {
        let fold = arg.as_reg().and_then(|arg| find_memory_form(parsed, inst, arg.reg));
        let Some(fold) = fold.filter(|fold| fold.operands[0] == index) else { continue };
        let name = [&inst.name[..inst.name.len() - fold.replaced_letters], fold.template.opcode].concat();
        forms.extend(convert_template(&fold.template).map(|args| Form::new(name, &fold.operands, args)));
    }
    forms.extend(find_swapped_comparison(parsed, inst, &forms));
    // On RISC-V, adding zero to the zero-extended low word is a zero extension.
    if let ("ADD_UW", [_, Arg::Reg(source), Arg::Reg(zero)]) = (inst.name, parsed.args(inst))
        && source.sub == SubRegIdx::WHOLE
        && zero.reg.as_physical().is_some_and(|reg| parsed.target().register(reg).constant)
    {
        forms.push(Form::new(
            "LWU",
            &[1],
            vec![FormArg::Operand(0), FormArg::Slot, FormArg::Text("0".into())],
        ));
    }
    forms
}

/// For an AVX comparison with a symmetric predicate, the memory form in `forms` with its inputs exchanged.
fn find_swapped_comparison(parsed: &ParsedFunction, inst: &MirInst, forms: &[Form]) -> Option<Form> {
    let [_, Arg::Reg(left), _, predicate, ..] = parsed.args(inst) else { return None };
    // The low bits select "equal", "less", "less or equal" or "unordered".
    let is_symmetric = inst.name.starts_with("VCMP")
        && inst.name.ends_with("rri")
        && matches!(predicate.as_immediate()? & 3, 0 | 3);
    let form = forms.iter().find(|form| is_symmetric && form.folded[..] == [2])?;
    let get_size = |class| parsed.target().class(class).spill_size;
    let slot_size = get_size(parsed.virtuals.class(left.reg.as_virtual()?)?);
    let fits_slot = left.sub == SubRegIdx::WHOLE && slot_size >= get_size(inst.opcode.classes[2]?);
    let args = form
        .args
        .iter()
        .map(|arg| if let FormArg::Operand(1) = arg { FormArg::Operand(2) } else { arg.clone() });
    fits_slot.then(|| Form::new(form.name.clone(), &[1], args.collect()))
}

/// The operands of `inst` that are not implicit, each with its index.
pub(super) fn iter_explicit_args<'p, 'a>(
    parsed: &'p ParsedFunction<'a>,
    inst: &MirInst,
) -> impl Iterator<Item = (usize, &'p Arg<'a>)> + use<'p, 'a> {
    parsed.args[inst.args.clone()].iter().enumerate().filter(|(_, arg)| !arg.is_implicit())
}
