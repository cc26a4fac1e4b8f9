//! The function families: patterns that are pathological for production allocators.
//!
//! Within a family, register pressure is independent of the function's size, except in [`growing`].

mod growing;
mod kernels;

use alloc_core::{ClassId, Inst, RematCost, VReg};
use smallvec::SmallVec;

use super::Family;
use super::control::Successor;
use super::emitter::{DEF, Operands, USE, create_terminator};
use super::generator::Generator;

const fn create_family(name: &'static str, about: &'static str, body: fn(&mut Generator)) -> Family {
    Family { name, about, has_growing_pressure: false, body }
}

const fn create_growing_family(name: &'static str, about: &'static str, body: fn(&mut Generator)) -> Family {
    Family { has_growing_pressure: true, ..create_family(name, about, body) }
}

/// All families, starting with `random`.
pub const FAMILIES: &[Family] = &[
    create_family(
        "random",
        "branches, loops, calls and copies, mixed according to the parameters",
        |generator| generator.emit_region(generator.remaining_size()),
    ),
    create_family(
        "many-constants",
        "constants live through a huge loop, each in a segment per three instructions",
        emit_many_constants,
    ),
    create_family(
        "giant-switch",
        "one switch in a loop, with a case per five instructions",
        emit_giant_switch,
    ),
    create_family("interpreter", "computed gotos that join every handler to every other", emit_interpreter),
    create_family("many-uses", "one block in which every instruction reads one value", emit_many_uses),
    create_family(
        "alternating-arguments",
        "a value passed in two argument registers alternately",
        emit_alternating_arguments,
    ),
    create_family("rare-call", "hot loops, each with a rarely executed call", emit_rare_call),
    create_family("cold-calls", "values that cross calls only on cold paths", emit_cold_calls),
    create_family(
        "nested-invariants",
        "nested loops with more invariants than registers",
        emit_nested_invariants,
    ),
    create_family(
        "full-file",
        "inner loops that need registers while other values fill them all",
        emit_full_file,
    ),
    create_family("irreducible", "loops with two entries", emit_irreducible),
    create_family("copy-cycles", "loops that rotate values through cycles of copies", emit_copy_cycles),
    create_family("tuples", "register tuples of mixed width with partly defined lanes", emit_tuples),
    create_family(
        "half-preserved",
        "vectors across calls that preserve only their low halves",
        emit_half_preserved,
    ),
    create_family(
        "busy-loop",
        "loops that read more values than there are registers, each many times",
        kernels::emit_busy_loops,
    ),
    create_family(
        "remat-chains",
        "two-instruction constants hoisted out of loops with calls",
        kernels::emit_remat_chains,
    ),
    create_family(
        "nested-induction",
        "nested counted loops, mostly skipped, that need the callee-saved registers",
        kernels::emit_nested_induction,
    ),
    create_family(
        "tail-call",
        "arguments that pass through to tail calls, around rarely executed calls",
        kernels::emit_tail_calls,
    ),
    create_growing_family(
        "growing-block",
        "one block, with a live value per four instructions",
        growing::emit_growing_block,
    ),
    create_growing_family(
        "growing-branches",
        "a chain of branches, each followed by a value that stays live",
        growing::emit_growing_branches,
    ),
    create_growing_family(
        "landing-pads",
        "calls whose results stay live, and a chain of cleanups that releases them",
        growing::emit_landing_pads,
    ),
];

impl Generator<'_> {
    /// Calls `emit_chunk` at least once, and until the function reaches the requested size.
    fn emit_until_full(&mut self, mut emit_chunk: impl FnMut(&mut Self)) {
        emit_chunk(self);
        while self.remaining_size() > 0 {
            emit_chunk(self);
        }
    }

    fn define_values(&mut self, class: ClassId, count: usize) -> Vec<VReg> {
        (0..count).map(|_| self.define_value(class)).collect()
    }

    fn define_integers(&mut self, count: usize) -> Vec<VReg> {
        self.define_values(self.target_info.integer_class, count)
    }

    /// Emits an addition of each of `values` to a random variable.
    fn emit_accumulation(&mut self, values: &[VReg]) {
        for &value in values {
            match self.choose_variable() {
                Some(sum) => self.emit_update(sum, value),
                None => self.emit_store(&[value]),
            }
        }
    }

    /// Disables calls in random statements, for families that emit their own.
    fn disable_calls(&mut self) {
        self.parameters.calls = 0.0;
    }
}

/// A returning block lies between consecutive updates, which leaves a hole in every live interval.
fn emit_many_constants(generator: &mut Generator) {
    let sum = generator.define_value(generator.target_info.integer_class);
    let constants: Vec<VReg> = (0..4 * generator.pressure())
        .map(|_| generator.emitter.add_vreg(generator.target_info.integer_class))
        .collect();
    for &constant in &constants {
        let inst = Inst { remat: Some(RematCost::Cheap), ..Inst::default() };
        generator.emitter.emit(
            "const",
            inst,
            SmallVec::from([generator.emitter.create_operand(constant, DEF)]),
        );
    }
    let exit_probability = 0.01 / generator.parameters.size as f32;
    generator.emit_loop(|generator| {
        generator.emit_until_full(|generator| {
            let [exit, next] = [generator.emitter.create_label(), generator.emitter.create_label()];
            generator
                .choose_from(&constants)
                .into_iter()
                .for_each(|constant| generator.emit_update(sum, constant));
            generator.emitter.emit(
                "branch",
                create_terminator(),
                SmallVec::from([generator.emitter.create_operand(sum, USE)]),
            );
            generator.emitter.add_edge(exit, exit_probability, true);
            generator.emitter.add_edge(next, 1.0 - exit_probability, true);
            generator.emitter.start_block(exit);
            generator.emitter.emit("ret", create_terminator(), Operands::new());
            generator.emitter.start_block(next);
        });
    });
}

fn emit_giant_switch(generator: &mut Generator) {
    generator.emit_loop(|generator| generator.emit_switch((generator.remaining_size() / 5).max(2), 4));
}

/// The handler count is the square root of the size, so there are as many edges as instructions.
fn emit_interpreter(generator: &mut Generator) {
    let count = generator.remaining_size().isqrt().max(2);
    let mut successors: Vec<Successor> = (0..count)
        .map(|_| (generator.emitter.create_label(), generator.draw_in_range(1, 16) as f32))
        .collect();
    let (halt, pc) =
        (generator.emitter.create_label(), generator.define_value(generator.target_info.integer_class));
    successors.push((halt, 0.1));
    let dispatch = |generator: &mut Generator| {
        generator.emit_update(pc, pc);
        generator.emitter.emit(
            "goto",
            create_terminator(),
            SmallVec::from([generator.emitter.create_operand(pc, USE)]),
        );
        successors.iter().for_each(|&(label, weight)| generator.emitter.add_edge(label, weight, false));
    };
    dispatch(generator);
    for (handler_index, &(handler, _)) in successors[..count].iter().enumerate() {
        generator.emitter.start_block(handler);
        generator.with_nested_scope(|generator| {
            generator
                .emit_statements((generator.remaining_size() / (count - handler_index)).saturating_sub(2))
        });
        dispatch(generator);
    }
    generator.emitter.start_block(halt);
}

fn emit_many_uses(generator: &mut Generator) {
    let base = generator.define_value(generator.target_info.integer_class);
    generator.emit_until_full(|generator| generator.emit_accumulation(&[base]));
}

fn emit_alternating_arguments(generator: &mut Generator) {
    let value = generator.define_value(generator.target_info.integer_class);
    generator.emit_until_full(|generator| {
        (0..2).for_each(|argument| {
            generator.emit_call_with_argument(value, argument, generator.target_info.call_mask)
        })
    });
}

fn emit_rare_call(generator: &mut Generator) {
    generator.disable_calls();
    generator.emit_until_full(|generator| {
        generator.emit_loop(|generator| {
            generator.emit_statements(generator.remaining_size().min(20));
            generator.emit_if(0.001, Generator::emit_call);
            generator.emit_statements(generator.remaining_size().min(10));
        });
    });
}

fn emit_cold_calls(generator: &mut Generator) {
    generator.disable_calls();
    let value = generator.define_value(generator.target_info.integer_class);
    generator.emit_until_full(|generator| {
        generator.emit_statements(generator.remaining_size().min(6));
        generator.emit_if(0.001, |generator| {
            generator.emit_call();
            generator.emit_store(&[value]);
        });
    });
}

fn emit_nested_invariants(generator: &mut Generator) {
    fn emit_loop_nest(generator: &mut Generator, levels: &[&[VReg]]) {
        let Some((current, inner)) = levels.split_first() else { return };
        generator.emit_loop(|generator| {
            generator.emit_accumulation(current);
            emit_loop_nest(generator, inner);
        });
    }
    let count = generator.target_info.register_count() * 3 / 2 + 1;
    generator.emit_until_full(|generator| {
        let invariants = generator.define_integers(count);
        let levels: Vec<&[VReg]> =
            invariants.chunks(count.div_ceil(generator.parameters.loop_depth.max(1))).collect();
        emit_loop_nest(generator, &levels);
    });
}

fn emit_full_file(generator: &mut Generator) {
    let register_count = generator.target_info.register_count();
    generator.emit_until_full(|generator| {
        let outer = generator.define_integers(register_count);
        generator.emit_loop(|generator| {
            outer.iter().for_each(|&value| generator.emit_update(value, value));
            let inner = generator.define_integers(register_count.div_ceil(2));
            generator.emit_loop(|generator| {
                inner.iter().zip(inner.iter().rev()).for_each(|(&a, &b)| generator.emit_update(a, b))
            });
            generator.emit_update(outer[0], inner[0]);
        });
    });
}

fn emit_irreducible(generator: &mut Generator) {
    generator.emit_until_full(|generator| {
        let [left, right, exit] = [(); 3].map(|()| generator.emitter.create_label());
        generator.emit_branch(&[(left, 1.0), (right, 1.0)]);
        for (current, other) in [(left, right), (right, left)] {
            generator.emitter.start_block(current);
            generator.with_nested_scope(|generator| {
                generator.emit_region(generator.remaining_size().min(12));
                generator.emit_branch(&[(other, 15.0), (exit, 1.0)]);
            });
        }
        generator.emitter.start_block(exit);
    });
}

fn emit_copy_cycles(generator: &mut Generator) {
    let integer = generator.target_info.integer_class;
    generator.emit_until_full(|generator| {
        let length = generator.draw_in_range(2, generator.target_info.register_count().max(2));
        let cycle = generator.define_integers(length);
        generator.emit_loop(|generator| {
            generator.emit_update(cycle[0], cycle[1]);
            let temporary = generator.emitter.add_vreg(integer);
            let chain = [&[temporary], &cycle[..], &[temporary]].concat();
            for pair in chain.windows(2).filter(|_| generator.target_info.can_copy(integer, integer)) {
                generator.emitter.emit_copy(
                    generator.emitter.create_operand(pair[0], DEF),
                    generator.emitter.create_operand(pair[1], USE),
                );
            }
        });
        generator.emit_accumulation(&cycle);
    });
}

/// On a target without tuples, this uses all classes that have sub-registers.
fn emit_tuples(generator: &mut Generator) {
    let target_info = generator.target_info;
    let is_candidate = |&class: &ClassId| {
        target_info.target.widest_class(class) == class
            && !target_info.get_relations(class).sub_registers.is_empty()
    };
    let mut classes: Vec<ClassId> = target_info.usable_classes.iter().copied().filter(is_candidate).collect();
    if classes.iter().any(|&class| target_info.is_tuple(class)) {
        classes.retain(|&class| target_info.is_tuple(class));
    }
    generator.parameters.constraints = generator.parameters.constraints.max(0.6);
    generator.emit_until_full(|generator| {
        generator.emit_loop(|generator| {
            for _ in 0..generator.pressure().div_ceil(2) {
                let class = generator.choose_from(&classes).unwrap_or(target_info.integer_class);
                let tuple = generator.emitter.add_vreg(class);
                let index = generator.draw_in_range(0, generator.pressure() - 1);
                if generator.emit_reg_sequence(tuple) {
                    let old = std::mem::replace(&mut generator.scope.long_lived[index], tuple);
                    generator.emit_store(&[old, tuple]);
                }
            }
            generator.emit_statements(generator.remaining_size().min(16));
        });
    });
}

/// On a target with no partially preserved registers, the vectors are live across ordinary calls.
fn emit_half_preserved(generator: &mut Generator) {
    let target_info = generator.target_info;
    let ordinary = (target_info.vector_class.unwrap_or(target_info.integer_class), target_info.call_mask);
    let (class, mask) =
        target_info.find_half_preserved().map_or(ordinary, |(class, mask)| (class, Some(mask)));
    let half = target_info
        .get_relations(class)
        .sub_registers
        .iter()
        .map(|&(_, part)| part)
        .max_by_key(|&part| target_info.target.class(part).spill_size);
    let argument = generator.define_value(target_info.integer_class);
    generator.emit_until_full(|generator| {
        let values =
            [generator.define_values(class, 4), generator.define_values(half.unwrap_or(class), 4)].concat();
        generator.emit_loop(|generator| {
            generator.emit_call_with_argument(argument, 0, mask);
            values.iter().for_each(|&value| generator.emit_update(value, value));
        });
    });
}
