//! The parser for one function.

mod debug;

use alloc_core::{
    Allocation, BlockId, ClassId, EdgeId, Edit, IndexVec, InsertPoint, Inst, InstDisposition, InstId,
    Location, Operand, OperandFlags, SubRegIdx, VReg,
};
use indexmap::IndexMap;
use smallvec::SmallVec;

use super::lines::Lines;
use super::names::{
    INST_FLAGS, KINDS, OPERAND_FLAGS, TargetNames, consume_any_keyword, get_implied_kind, parse_remat_cost,
};
use super::tokens::{Result, Tokens};
use super::{Entry, MAX_VREGS, edits};
use crate::SyntaxError;
use crate::mutable_function::{MutableBlock, MutableEdge, MutableFunction, MutableInst};
use crate::syntax_error::format_unknown_name;

type Map<'a, T> = IndexMap<&'a str, T, hashbrown::DefaultHashBuilder>;

/// Parses from after the keyword `function` to the closing brace. `skip_budget` is the number of virtual
/// register numbers that the file may still leave unused.
pub(super) fn parse_function<'a>(
    header: Tokens<'a>,
    lines: &mut Lines<'a>,
    names: &TargetNames,
    skip_budget: &mut usize,
) -> std::result::Result<Entry, SyntaxError> {
    let line = lines.line_number;
    let mut parser = FunctionParser::new(header, names).map_err(|message| lines.create_error(message))?;
    loop {
        let mut tokens = lines
            .next_tokens()
            .ok_or_else(|| lines.create_error("the file ends before the function's `}`"))?;
        parser.line = lines.line_number;
        let is_closing_brace = tokens.consume_symbol("}");
        let result = if is_closing_brace { Ok(()) } else { parser.parse_statement(&mut tokens) };
        result.and_then(|()| tokens.expect_end()).map_err(|message| lines.create_error(message))?;
        if is_closing_brace {
            return parser.finish(line, skip_budget);
        }
    }
}

struct FunctionParser<'a, 'n> {
    names: &'n TargetNames,
    function: MutableFunction<'a>,
    size: Option<usize>,
    allocated: bool,
    allocation: Allocation,
    line: usize,
    lines: IndexVec<InstId, u32>,
    /// Until [`Self::renumber_vregs`], a virtual register's number is its index in this map.
    vregs: Map<'a, ClassId>,
    blocks: Map<'a, ()>,
    /// The successor label and line number of each edge.
    destinations: IndexVec<EdgeId, (&'a str, usize)>,
    /// The insert point of an edit on the next line.
    insert_point: Option<InsertPoint>,
    /// The number of edits at `insert_point` so far.
    edit_count: u32,
    /// The instructions that rematerializations refer to, each with the line number of the reference.
    remats: Vec<(InstId, usize)>,
}

impl<'a, 'n> FunctionParser<'a, 'n> {
    fn new(mut header: Tokens<'a>, names: &'n TargetNames) -> Result<Self> {
        let mut function =
            MutableFunction::new(header.parse_name("the function's name")?, names.target.clone());
        let mut parameters = header;
        if header.consume_symbol("(") {
            header.skip_past(")")?;
        }
        let (mut size, mut allocated) = (None, false);
        if header.consume_symbol("[") {
            header.parse_list(|tokens| {
                match tokens.parse_word("an attribute")? {
                    "returns-twice" => function.returns_twice = true,
                    "shrink-wraps" => function.shrink_wraps = true,
                    "optimizes-size" => function.optimizes_size = true,
                    "entry-count" => {
                        function.entry_count = Some(tokens.parse_number("", "an execution count")?)
                    }
                    "allocated" => allocated = true,
                    "size" => {
                        size = Some(tokens.parse_number::<u32>("", "a number of instructions")? as usize)
                    }
                    other => {
                        return Err(format_unknown_name(
                            "attribute",
                            other,
                            [
                                "returns-twice",
                                "shrink-wraps",
                                "optimizes-size",
                                "entry-count",
                                "allocated",
                                "size",
                            ],
                        ));
                    }
                }
                Ok(())
            })?;
            header.expect("]")?;
        }
        header.expect("{")?;
        header.expect_end()?;
        let mut parser = Self {
            names,
            function,
            size,
            allocated,
            allocation: Allocation::default(),
            line: 0,
            lines: IndexVec::new(),
            vregs: Map::default(),
            blocks: Map::default(),
            destinations: IndexVec::new(),
            insert_point: None,
            remats: Vec::new(),
            edit_count: 0,
        };
        if parameters.consume_symbol("(") && !parameters.consume_symbol(")") {
            parameters.parse_list(|tokens| {
                tokens.expect("%")?;
                let (vreg, _) = parser.parse_vreg(tokens.parse_word("the parameter's name")?, tokens)?;
                parser.function.parameters.push(vreg);
                Ok(())
            })?;
            parameters.expect(")")?;
        }
        Ok(parser)
    }

    fn parse_statement(&mut self, tokens: &mut Tokens<'a>) -> Result<()> {
        let mut lookahead = *tokens;
        if let Ok(label) = lookahead.parse_word("")
            && lookahead.consume_symbol(":")
        {
            *tokens = lookahead;
            self.parse_label(label, tokens)
        } else if tokens.consume_symbol("+") {
            self.parse_slot_or_edit(tokens)
        } else if self.blocks.is_empty() {
            Err(tokens.format_expected("a block's label, such as `entry:`"))
        } else if tokens.consume_symbol("!") {
            self.parse_debug_value(tokens)
        } else if tokens.consume_symbol("->") {
            self.parse_edges(tokens)
        } else {
            self.parse_instruction(tokens)
        }
    }

    fn current_block(&mut self) -> &mut MutableBlock<'a> {
        self.function.blocks.last_mut().expect("a label comes first")
    }

    fn record_instruction(&mut self, disposition: InstDisposition) {
        self.allocation.dispositions.push(disposition);
        self.edit_count = 0;
        self.insert_point = Some(InsertPoint::After(self.lines.push(self.line as u32)));
    }

    fn parse_label(&mut self, label: &'a str, tokens: &mut Tokens) -> Result<()> {
        if self.blocks.insert(label, ()).is_some() {
            return Err(format!("there are two blocks called `{label}`"));
        }
        let mut block = MutableBlock::default();
        if tokens.consume_keyword("live-in") {
            tokens
                .parse_list(|tokens| self.names.parse_register(tokens).map(|reg| block.live_ins.push(reg)))?;
        }
        self.function.blocks.push(block);
        self.record_instruction(InstDisposition::Kept);
        Ok(())
    }

    fn parse_edges(&mut self, tokens: &mut Tokens<'a>) -> Result<()> {
        tokens.parse_list(|tokens| {
            let edge = self.destinations.push((tokens.parse_word("a block's label")?, self.line));
            let has_weight =
                !(tokens.is_at_end() || tokens.starts_with(",") || tokens.starts_with("unsplittable"));
            let weight: f32 = if has_weight { tokens.parse_number("", "the edge's weight")? } else { 1.0 };
            if !(weight.is_finite() && weight >= 0.0) {
                return Err("an edge's weight is a number from 0 up".into());
            }
            let splittable = !tokens.consume_keyword("unsplittable");
            self.current_block().edges.push(MutableEdge { to: BlockId::ENTRY, weight, splittable });
            (self.insert_point, self.edit_count) = (Some(InsertPoint::Edge(edge)), 0);
            Ok(())
        })
    }

    fn parse_instruction(&mut self, tokens: &mut Tokens<'a>) -> Result<()> {
        if !self.current_block().edges.is_empty() {
            return Err("a block's edges come last: start another block with a label".into());
        }
        let mut operands = SmallVec::new();
        if starts_with_defs(*tokens) {
            tokens.parse_list(|tokens| {
                self.parse_operand(tokens, OperandFlags::DEF).map(|def| operands.push(def))
            })?;
            tokens.expect("=")?;
        }
        let mnemonic = tokens.parse_name("the instruction's name")?;
        if !(tokens.is_at_end() || tokens.starts_with("[")) {
            tokens.parse_list(|tokens| {
                self.parse_operand(tokens, OperandFlags::empty()).map(|operand| operands.push(operand))
            })?;
        }
        let (mut inst, mut disposition) =
            (Inst { kind: get_implied_kind(&mnemonic), ..Inst::default() }, InstDisposition::Kept);
        if tokens.consume_symbol("[") {
            tokens.parse_list(|tokens| self.parse_attribute(tokens, &mut inst, &mut disposition))?;
            tokens.expect("]")?;
        }
        if disposition != InstDisposition::Kept {
            self.expect_allocated()?;
        }
        self.current_block().insts.push(MutableInst { mnemonic, inst, operands, debug: None });
        self.record_instruction(disposition);
        Ok(())
    }

    fn parse_attribute(
        &self,
        tokens: &mut Tokens,
        inst: &mut Inst,
        disposition: &mut InstDisposition,
    ) -> Result<()> {
        if let Some(flag) = consume_any_keyword(tokens, &INST_FLAGS) {
            inst.flags |= flag;
        } else if let Some(kind) = consume_any_keyword(tokens, &KINDS) {
            inst.kind = kind;
        } else {
            match tokens.parse_word("an attribute")? {
                "remat" => inst.remat = Some(parse_remat_cost(tokens)?),
                "mask" => inst.call_mask = Some(self.names.masks.parse_id(tokens)?),
                "deleted" => *disposition = InstDisposition::Deleted,
                "flag-safe" => *disposition = InstDisposition::FlagSafe,
                other => {
                    let valid_names =
                        INST_FLAGS.iter().map(|flag| flag.0).chain(KINDS.iter().map(|kind| kind.0));
                    return Err(format_unknown_name(
                        "attribute",
                        other,
                        valid_names.chain(["remat", "mask", "deleted", "flag-safe"]),
                    ));
                }
            }
        }
        Ok(())
    }

    fn parse_operand(&mut self, tokens: &mut Tokens<'a>, mut flags: OperandFlags) -> Result<Operand> {
        while let Some(flag) = consume_any_keyword(tokens, &OPERAND_FLAGS) {
            flags |= flag;
        }
        let (operand, mut location) = if tokens.starts_with("$") {
            let reg = self.names.parse_register(tokens)?;
            (Operand::phys(reg, flags), Location::Reg(reg))
        } else if tokens.consume_symbol("%") {
            (self.parse_virtual_operand(tokens, flags)?, Location::Nowhere)
        } else {
            return Err(tokens.format_expected("a register, such as `%x` or `$r0`"));
        };
        if tokens.consume_symbol("@") {
            self.expect_allocated()?;
            location = edits::parse_location(tokens, self.names)?;
        }
        if let Location::Remat(inst) = location {
            self.remats.push((inst, self.line));
        }
        self.allocation.locations.push(location);
        Ok(operand)
    }

    /// Parses `name.sub:class in super-class`.
    fn parse_virtual_operand(&mut self, tokens: &mut Tokens<'a>, flags: OperandFlags) -> Result<Operand> {
        let word = tokens.parse_word("the virtual register's name")?;
        let (name, sub) = match word.split_once('.') {
            Some((name, sub)) => (name, self.names.indices.find(sub)?),
            None => (word, SubRegIdx::WHOLE),
        };
        let (vreg, vreg_class) = self.parse_vreg(name, tokens)?;
        let class =
            if tokens.consume_keyword("in") { self.names.classes.parse_id(tokens)? } else { vreg_class };
        Ok(Operand::virt(vreg, class, flags).with_sub(sub))
    }

    fn parse_vreg(&mut self, name: &'a str, tokens: &mut Tokens) -> Result<(VReg, ClassId)> {
        let declared_class =
            if tokens.consume_symbol(":") { Some(self.names.classes.parse_id(tokens)?) } else { None };
        match (self.vregs.get_full(name), declared_class) {
            (Some((_, _, &class)), Some(declared_class)) if declared_class != class => Err(format!(
                "`%{name}` is already of class `{}`; write `in CLASS` for what one operand accepts",
                self.names.target.class(class).name
            )),
            (Some((index, _, &class)), _) => Ok((VReg::new(index), class)),
            (None, None) => {
                Err(format!("`%{name}` needs a class where it first appears, as in `%{name}:CLASS`"))
            }
            (None, Some(_)) if parse_vreg_number(name).unwrap_or(0).max(self.vregs.len()) >= MAX_VREGS => {
                Err(format!("a function has at most {MAX_VREGS} virtual registers, numbered from 0"))
            }
            (None, Some(class)) => Ok((VReg::new(self.vregs.insert_full(name, class).0), class)),
        }
    }

    fn expect_allocated(&self) -> Result<()> {
        if self.allocated {
            Ok(())
        } else {
            Err("this belongs to an allocation: mark the function `[allocated]`".into())
        }
    }

    /// Parses a slot or an edit, which follows `+`.
    fn parse_slot_or_edit(&mut self, tokens: &mut Tokens<'a>) -> Result<()> {
        self.expect_allocated()?;
        let Some(insert_point) = self.insert_point else {
            let slot = edits::parse_slot(tokens, self.allocation.slots.next_idx())?;
            self.allocation.slots.push(slot);
            return Ok(());
        };
        if tokens.consume_keyword("debug") {
            return self.parse_debug_edit(tokens, insert_point);
        }
        self.edit_count += 1;
        let opcode = tokens.parse_word("`copy`, `spill`, `reload` or `remat`")?;
        tokens.expect("%")?;
        let (vreg, _) = self.parse_vreg(tokens.parse_word("the virtual register's name")?, tokens)?;
        let kind = edits::parse_edit_kind(opcode, tokens, self.names)?;
        if let alloc_core::EditKind::Remat { inst, .. } = kind {
            self.remats.push((inst, self.line));
        }
        self.allocation.edits.push(Edit { insert_point, vreg, kind });
        Ok(())
    }

    fn finish(mut self, line: usize, skip_budget: &mut usize) -> std::result::Result<Entry, SyntaxError> {
        if self.blocks.is_empty() {
            return Err(SyntaxError { line, message: "the function has no block".into() });
        }
        if let Some(&(inst, line)) = self.remats.iter().find(|(inst, _)| *inst >= self.lines.next_idx()) {
            return Err(SyntaxError { line, message: format!("the function has no instruction {inst}") });
        }
        let edges = self.function.blocks.iter_mut().flat_map(|block| &mut block.edges);
        for (edge, &(label, line)) in edges.zip(&self.destinations) {
            let missing = || SyntaxError {
                line,
                message: format_unknown_name("block", label, self.blocks.keys().copied()),
            };
            edge.to = BlockId::new(self.blocks.get_index_of(label).ok_or_else(missing)?);
        }
        self.renumber_vregs(skip_budget);
        self.allocation.edits.sort_by_key(|edit| edit.insert_point);
        self.allocation.debug.edits.sort_by_key(|edit| edit.insert_point);
        let mut function = self.function.build();
        function.instruction_count = self.size.unwrap_or(function.instruction_count);
        Ok(Entry { function, allocation: self.allocated.then_some(self.allocation), line, lines: self.lines })
    }

    /// Assigns the final numbers. Numbered registers keep theirs, and named registers follow. If that would
    /// leave more than `skip_budget` numbers unused, the numbers are compacted in order.
    fn renumber_vregs(&mut self, skip_budget: &mut usize) {
        let mut unnumbered =
            self.vregs.keys().filter_map(|name| parse_vreg_number(name)).max().map_or(0, |last| last + 1)..;
        let numbers =
            self.vregs.keys().flat_map(|name| parse_vreg_number(name).or_else(|| unnumbered.next()));
        let mut numbers: IndexVec<VReg, VReg> = numbers.map(VReg::new).collect();
        let mut vreg_count = unnumbered.start;
        if let Some(remaining) = skip_budget.checked_sub(vreg_count - numbers.len()) {
            *skip_budget = remaining;
        } else {
            let mut sorted = numbers.raw.clone();
            sorted.sort_unstable();
            for number in numbers.iter_mut() {
                *number = VReg::new(sorted.partition_point(|other| other < number));
            }
            vreg_count = numbers.len();
        }
        if let Some((_, &default_class)) = self.vregs.first() {
            self.function.vreg_classes.resize(vreg_count, default_class);
        }
        for (&vreg, &class) in numbers.iter().zip(self.vregs.values()) {
            self.function.vreg_classes[vreg] = class;
        }
        for operand in self.function.insts_mut().flat_map(|inst| &mut inst.operands) {
            if let Some(vreg) = operand.reg.as_virtual() {
                operand.reg = numbers[vreg].into();
            }
        }
        self.allocation.edits.iter_mut().for_each(|edit| edit.vreg = numbers[edit.vreg]);
        self.function.parameters.iter_mut().for_each(|vreg| *vreg = numbers[*vreg]);
    }
}

/// Parses `name` as a decimal number without leading zeros.
fn parse_vreg_number(name: &str) -> Option<usize> {
    name.parse().ok().filter(|_| name == "0" || !name.starts_with('0'))
}

fn starts_with_defs(mut tokens: Tokens) -> bool {
    while consume_any_keyword(&mut tokens, &OPERAND_FLAGS).is_some() {}
    tokens.starts_with("%") || tokens.starts_with("$")
}
