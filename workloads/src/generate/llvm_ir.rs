//! Random LLVM IR with high register pressure, for fuzzing LLVM's own allocators.
//!
//! A function keeps a set of variables live from its entry to its exit, and updates them in nested
//! conditionals and loops. Wide constants, addresses and invariant loads give the allocator values to
//! rematerialize, and the conversions give it sub-register copies. The code is compiled but never run, so it
//! need not terminate or have defined behavior.

use std::fmt::Write;

use ralab_llvm::toolchain::Machine;
use rand::RngExt;
use rand::seq::IndexedRandom;

use super::Random;

const INTEGER_TYPES: [&str; 8] = ["i8", "i16", "i32", "i32", "i64", "i64", "i64", "i128"];
const OTHER_TYPES: [&str; 6] = ["float", "double", "double", "<4 x i32>", "<2 x double>", "<8 x float>"];
const MAX_NESTING_DEPTH: usize = 3;

/// The subtargets of `machine` that functions are generated for, as IR attributes.
fn list_subtargets(machine: Machine) -> &'static [&'static str] {
    match machine {
        Machine::X86_64 => {
            &[r#""target-cpu"="x86-64""#, r#""target-cpu"="x86-64-v3""#, r#""target-cpu"="x86-64-v4""#]
        }
        Machine::Riscv64 => {
            &[r#""target-features"="+m,+a,+f,+d,+c""#, r#""target-features"="+m,+a,+f,+d,+c,+zba,+zbb""#]
        }
        Machine::S390x => &[r#""target-cpu"="z13""#, r#""target-cpu"="z15""#],
        Machine::Aarch64 | Machine::Wasm32 => &[r#""target-cpu"="generic""#],
    }
}

/// Returns a module for `machine` with one function of up to about `max_size` operations for each name and
/// random number generator in `functions`.
pub fn generate_llvm_module(
    machine: Machine,
    max_size: usize,
    functions: impl IntoIterator<Item = (String, Random)>,
) -> String {
    let mut module = format!(
        "target triple = \"{}\"\n@table = external dso_local global [4096 x i8], align 32\ndeclare dso_local void @callee(...)\n!0 = !{{}}\n",
        machine.triple()
    );
    if machine == Machine::Riscv64 {
        module += "!llvm.module.flags = !{!1}\n!1 = !{i32 1, !\"target-abi\", !\"lp64d\"}\n";
    }
    for (name, mut random) in functions {
        let subtarget = list_subtargets(machine).choose(&mut random).expect("each machine has a subtarget");
        let size = random.random_range(max_size.div_ceil(4)..=max_size);
        let mut generator = IrGenerator {
            random,
            text: String::new(),
            variables: Vec::new(),
            name_count: 0,
            block: "entry".into(),
        };
        generator.emit_body(size);
        let parameters = "ptr %data, ptr dereferenceable(4096) align 32 %constants";
        module +=
            &format!("define void @\"{name}\"({parameters}) nounwind {subtarget} {{\n{}}}\n", generator.text);
    }
    module
}

#[derive(Clone)]
struct Variable {
    type_name: &'static str,
    /// The SSA value that it currently has.
    value: String,
}

struct IrGenerator {
    random: Random,
    text: String,
    variables: Vec<Variable>,
    name_count: usize,
    /// The label of the current block.
    block: String,
}

impl IrGenerator {
    fn choose(&mut self, choices: &[&'static str]) -> &'static str {
        choices.choose(&mut self.random).expect("`choices` is not empty")
    }

    fn create_name(&mut self, prefix: &str) -> String {
        self.name_count += 1;
        format!("{prefix}{}", self.name_count)
    }

    fn emit_line(&mut self, line: String) {
        writeln!(self.text, "  {line}").expect("writing to a string does not fail");
    }

    fn emit_value(&mut self, expression: String) -> String {
        let name = self.create_name("%v");
        self.emit_line(format!("{name} = {expression}"));
        name
    }

    /// Starts the block `label`, and returns the label of the previous one.
    fn start_block(&mut self, label: &str) -> String {
        self.text += &format!("{label}:\n");
        std::mem::replace(&mut self.block, label.into())
    }

    fn emit_body(&mut self, size: usize) {
        self.text += "entry:\n  %frame = alloca [4096 x i8], align 16\n";
        let integer_share = *[0.4, 0.8, 1.0].choose(&mut self.random).expect("the array is not empty");
        for index in 0..self.random.random_range(2..=2 + (size / 2).min(48)) {
            let is_integer = index == 0 || self.random.random_bool(integer_share);
            let type_name = self.choose(if is_integer { &INTEGER_TYPES } else { &OTHER_TYPES });
            let value = self.emit_load(type_name);
            self.variables.push(Variable { type_name, value });
        }
        self.emit_statements(size, 0);
        (0..self.variables.len()).for_each(|index| self.emit_store(index));
        self.emit_line("ret void".into());
    }

    fn emit_address(&mut self, bases: &[&'static str]) -> String {
        let (base, offset) = (self.choose(bases), 32 * self.random.random_range(0..100));
        self.emit_value(format!("getelementptr inbounds i8, ptr {base}, i64 {offset}"))
    }

    fn emit_load(&mut self, type_name: &str) -> String {
        let is_invariant = self.random.random_bool(0.3);
        let address = self.emit_address(if is_invariant {
            &["%constants", "@table"]
        } else {
            &["%data", "%frame", "@table"]
        });
        let metadata = if is_invariant { ", !invariant.load !0" } else { "" };
        self.emit_value(format!("load {type_name}, ptr {address}{metadata}"))
    }

    fn emit_store(&mut self, index: usize) {
        let (address, Variable { type_name, value }) =
            (self.emit_address(&["%data", "%frame"]), self.variables[index].clone());
        let volatile = self.choose(&["", "volatile "]);
        self.emit_line(format!("store {volatile}{type_name} {value}, ptr {address}"));
    }

    fn create_constant(&mut self, type_name: &str) -> String {
        if let Some((_, element)) = type_name.split_once(" x ") {
            let element = element.trim_end_matches('>');
            return format!("splat ({element} {})", self.create_constant(element));
        }
        match type_name.strip_prefix('i').and_then(|bits| bits.parse::<u32>().ok()) {
            Some(bits) => (self.random.random::<i64>()
                >> self.random.random_range(64u32.saturating_sub(bits)..64))
            .to_string(),
            None => self.choose(&["0.0", "1.0", "-2.5", "1234.5"]).into(),
        }
    }

    /// A constant, or a variable that is converted to `type_name`.
    fn emit_operand(&mut self, type_name: &'static str) -> String {
        let source = self.variables.choose(&mut self.random).expect("a function has variables").clone();
        let get_bits = |type_name: &str| type_name.strip_prefix('i')?.parse::<u32>().ok();
        let conversion = match (source.type_name, type_name) {
            _ if self.random.random_bool(0.2) => return self.create_constant(type_name),
            (from, to) if from == to => return source.value,
            ("i64", "double") | ("double", "i64") | ("i32", "float") | ("float", "i32") => "bitcast",
            ("float", "double") => "fpext",
            (from, to) => match (get_bits(from), get_bits(to)) {
                (Some(from), Some(to)) if from > to => "trunc",
                (Some(_), Some(_)) => self.choose(&["zext", "sext"]),
                _ => {
                    let same_type = self.variables.iter().filter(|variable| variable.type_name == type_name);
                    let values = Vec::from_iter(same_type.map(|variable| variable.value.clone()));
                    return values
                        .choose(&mut self.random)
                        .cloned()
                        .unwrap_or_else(|| self.emit_load(type_name));
                }
            },
        };
        self.emit_value(format!("{conversion} {} {} to {type_name}", source.type_name, source.value))
    }

    fn emit_condition(&mut self) -> String {
        let type_name = self.choose(&["i32", "i64", "i64", "i8", "double"]);
        let comparison = match type_name {
            "double" => self.choose(&["fcmp olt", "fcmp oeq", "fcmp uge"]),
            _ => self.choose(&["icmp eq", "icmp slt", "icmp ugt", "icmp sge"]),
        };
        let (left, right) = (self.emit_operand(type_name), self.emit_operand(type_name));
        self.emit_value(format!("{comparison} {type_name} {left}, {right}"))
    }

    fn emit_statements(&mut self, mut size: usize, depth: usize) {
        while size > 0 {
            let index = self.random.random_range(0..self.variables.len());
            let nested_size = self.random.random_range(0..size.div_ceil(2));
            size -= 1;
            match self.random.random_range(0..20) {
                0 => self.emit_call(),
                1 => self.emit_store(index),
                choice @ (2 | 3) if depth < MAX_NESTING_DEPTH => {
                    size -= nested_size;
                    let emit = if choice == 2 { Self::emit_conditional } else { Self::emit_loop };
                    emit(self, nested_size, depth + 1);
                }
                _ => self.variables[index].value = self.emit_update(self.variables[index].clone()),
            }
        }
    }

    /// Emits the next value of a variable.
    fn emit_update(&mut self, Variable { type_name, value }: Variable) -> String {
        let operand = self.emit_operand(type_name);
        let operation = match self.random.random_range(0..12) {
            0 => return operand,
            1 => return self.emit_load(type_name),
            2 => {
                let condition = self.emit_condition();
                return self.emit_value(format!(
                    "select i1 {condition}, {type_name} {value}, {type_name} {operand}"
                ));
            }
            3 if matches!(type_name, "i32" | "i64") => self.choose(&["udiv", "srem", "shl", "ashr"]),
            _ if type_name.contains('i') => self.choose(&["add", "add", "sub", "mul", "and", "or", "xor"]),
            _ => self.choose(&["fadd", "fsub", "fmul", "fdiv", "fadd contract", "fmul contract"]),
        };
        let (left, right) = if self.random.random_bool(0.7) { (value, operand) } else { (operand, value) };
        self.emit_value(format!("{operation} {type_name} {left}, {right}"))
    }

    fn emit_call(&mut self) {
        let mut arguments = vec![format!("ptr {}", self.emit_address(&["%frame", "@table"]))];
        for _ in 0..self.random.random_range(0..8) {
            let type_name = self.choose(&["i64", "i64", "double"]);
            arguments.push(format!("{type_name} {}", self.emit_operand(type_name)));
        }
        self.emit_line(format!("call void (...) @callee({})", arguments.join(", ")));
    }

    fn emit_conditional(&mut self, size: usize, depth: usize) {
        let (condition, body, join) =
            (self.emit_condition(), self.create_name("then"), self.create_name("join"));
        self.emit_line(format!("br i1 {condition}, label %{body}, label %{join}"));
        let (initial, head) = (self.variables.clone(), self.start_block(&body));
        self.emit_statements(size, depth);
        self.emit_line(format!("br label %{join}"));
        let tail = self.start_block(&join);
        for (index, Variable { type_name, value }) in initial.into_iter().enumerate() {
            let updated = &self.variables[index].value;
            if *updated != value {
                self.variables[index].value =
                    self.emit_value(format!("phi {type_name} [{value}, %{head}], [{updated}, %{tail}]"));
            }
        }
    }

    /// Emits a loop that carries about half of the variables.
    fn emit_loop(&mut self, size: usize, depth: usize) {
        let (header, exit) = (self.create_name("loop"), self.create_name("exit"));
        self.emit_line(format!("br label %{header}"));
        let (preheader, phi_offset, mut phis) = (self.start_block(&header), self.text.len(), Vec::new());
        for index in 0..self.variables.len() {
            if self.random.random_bool(0.5) {
                let name = self.create_name("%v");
                phis.push((index, std::mem::replace(&mut self.variables[index].value, name.clone()), name));
            }
        }
        self.emit_statements(size, depth);
        let condition = self.emit_condition();
        self.emit_line(format!("br i1 {condition}, label %{header}, label %{exit}"));
        let latch = self.start_block(&exit);
        for (index, initial, name) in phis {
            let Variable { type_name, value } = &self.variables[index];
            let phi = format!("  {name} = phi {type_name} [{initial}, %{preheader}], [{value}, %{latch}]\n");
            self.text.insert_str(phi_offset, &phi);
        }
    }
}
