//! Post-allocation passes, written as a user of the crate would write them.

use std::sync::Arc;

use alloc_core::debug::DebugValue;
use alloc_core::target::{ClassSpec, RegisterSpec, SubRegIndexSpec};
use alloc_core::{
    AllocError, Allocation, Analyses, ClassId, Function, FunctionBuilder, Inst, InstFlags, LaneMask,
    Location, Operand, OperandFlags, PReg, Pipeline, PostAllocationPass, Recorder, SubRegIdx, Target,
    TargetSpec, Unit, check, validate,
};

/// A def, a debug value and a use of one virtual register, on a target with three registers.
fn build_function() -> Function {
    let registers = (0..3).map(|index| RegisterSpec {
        name: format!("r{index}"),
        units: vec![(Unit::new(index), LaneMask::ALL)],
        ..RegisterSpec::default()
    });
    let members: Vec<PReg> = (0..3).map(PReg::new).collect();
    let class = ClassSpec {
        order: members.clone(),
        members,
        lanes: LaneMask::ALL,
        spill_size: 8,
        spill_align: 8,
        ..ClassSpec::default()
    };
    let spec = TargetSpec {
        registers: registers.collect(),
        classes: vec![class].into(),
        sub_reg_indices: vec![SubRegIndexSpec { lanes: LaneMask::ALL, ..SubRegIndexSpec::default() }].into(),
        ..TargetSpec::default()
    };
    let mut builder = FunctionBuilder::new("f", Arc::new(Target::new(spec)));
    let class = ClassId::new(0);
    let vreg = builder.add_vreg(class);
    builder.start_block();
    let def = builder.add_inst(Inst::default(), [Operand::virt(vreg, class, OperandFlags::DEF)]);
    builder.add_inst(Inst::default(), [Operand::virt(vreg, class, OperandFlags::empty())]);
    builder.add_inst(Inst { flags: InstFlags::TERMINATOR, ..Inst::default() }, []);
    let mut function = builder.finish();
    let operands = [(vreg, SubRegIdx::WHOLE)].into_iter().collect();
    function.debug_values.push(DebugValue { after: def, variable: None, expression: 0, operands });
    validate(&function).unwrap();
    function
}

/// Assigns `r0` to the virtual register, and runs `passes`.
fn allocate_with_passes(
    function: &Function,
    passes: impl IntoIterator<Item = NextRegister>,
    recorder: &mut Recorder,
) -> Result<Allocation, AllocError> {
    let mut pipeline = Pipeline::default();
    passes.into_iter().for_each(|pass| pipeline.add_pass(pass));
    pipeline.run(function, recorder, |assignment| {
        let id = assignment.intervals.roots().next().unwrap();
        assignment.assign(id, PReg::new(0));
        Ok(())
    })
}

/// Moves the first `operand_count` operands to the register with the next index.
#[derive(Clone, Copy)]
struct NextRegister {
    name: &'static str,
    operand_count: usize,
}

impl PostAllocationPass for NextRegister {
    fn name(&self) -> &'static str {
        self.name
    }

    fn run(
        &mut self,
        analyses: Analyses,
        allocation: &mut Allocation,
        recorder: &mut Recorder,
    ) -> Result<(), AllocError> {
        for location in allocation.locations.iter_mut().take(self.operand_count) {
            let Location::Reg(reg) = location else { continue };
            *reg += 1;
            if reg.index() == analyses.target.spec().registers.len() {
                return Err(AllocError::Unsupported(format!("{} ran out of registers", self.name)));
            }
            recorder.add_custom_count("renamed_operands", 1);
        }
        Ok(())
    }
}

fn build_passes<const N: usize>(names: [&'static str; N]) -> [NextRegister; N] {
    names.map(|name| NextRegister { name, operand_count: 2 })
}

#[test]
fn passes_run_in_order_before_debug_locations_are_derived() {
    let (function, mut recorder) = (build_function(), Recorder::default());
    let allocation =
        allocate_with_passes(&function, build_passes(["first", "second"]), &mut recorder).unwrap();

    let expected = Location::Reg(PReg::new(2));
    assert_eq!(allocation.locations.raw, [expected; 2]);
    assert_eq!(allocation.debug.initial.raw[0][..], [expected]);
    check(&function, &allocation).unwrap();
    assert_eq!(recorder.custom_counts(), [("renamed_operands", 4)]);
    let timed_phases: Vec<_> = recorder.custom_times().iter().map(|&(name, _)| name).collect();
    assert_eq!(timed_phases, ["first", "second"]);
}

#[test]
fn checker_rejects_the_output_of_an_incorrect_pass() {
    let function = build_function();
    let pass = NextRegister { name: "def_only", operand_count: 1 };
    let allocation = allocate_with_passes(&function, [pass], &mut Recorder::default()).unwrap();
    assert!(check(&function, &allocation).is_err());
}

#[test]
fn pass_error_fails_the_allocation_and_skips_later_passes() {
    let mut recorder = Recorder::default();
    let result = allocate_with_passes(&build_function(), build_passes(["a", "b", "c", "d"]), &mut recorder);
    assert_eq!(result, Err(AllocError::Unsupported("c ran out of registers".into())));
    assert_eq!(recorder.custom_times().len(), 3);
}
