//! The data of one allocator's column. The scripts read the serialized field names.

use alloc_core::analysis::LoopId;
use alloc_core::cost::{ChargeSite, Origin, Score};
use alloc_core::{BankId, IndexVec, InstId, PReg, Point, Target, Trace, VReg};
use serde::Serialize;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct AllocatorColumn {
    pub name: String,
    pub color: String,
    #[serde(skip)]
    pub score: Option<Score>,
    /// The error, if allocation or checking failed.
    #[serde(skip)]
    pub failure: Option<String>,
    /// Whether the allocation has a trace, so that lines and segments identify their virtual registers.
    pub tracks_values: bool,
    pub lines: Lines,
    /// By decreasing cost.
    pub spilled_values: Vec<SpilledValue>,
    pub loop_costs: IndexVec<LoopId, f64>,
    pub registers: Vec<Lane>,
    pub segments: Vec<Segment>,
    pub events: Vec<Event>,
}

/// For each instruction, its own line followed by those of the code that is inserted after it.
pub type Lines = IndexVec<InstId, Vec<Line>>;

/// An allocated instruction, an edit, or a cost that belongs to neither.
#[derive(Serialize)]
pub struct Line {
    pub kind: LineKind,
    pub text: String,
    /// The value that the cost counts toward.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<VReg>,
    /// The cost per call of the function.
    pub cost: f64,
    /// Selects the line's charges.
    #[serde(skip)]
    pub origin: Origin,
    #[serde(skip)]
    pub site: ChargeSite,
}

impl Line {
    pub fn new(kind: LineKind, text: String, origin: Origin, site: ChargeSite) -> Self {
        Self { kind, text, value: None, cost: 0.0, origin, site }
    }

    pub fn add_comment(&mut self, comment: &str) {
        self.text.extend([if self.text.contains(" ; ") { ", " } else { " ; " }, comment]);
    }
}

/// The CSS class of a [`Line`].
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum LineKind {
    Plain,
    Deleted,
    Copy,
    /// A rematerializable instruction at its original position.
    Constant,
    Remat,
    Spill,
    Reload,
    /// Saves, restores, jumps and cost adjustments.
    Frame,
}

impl LineKind {
    /// The verb for a line's comment.
    pub fn get_action(self) -> &'static str {
        match self {
            Self::Remat => "remat",
            Self::Spill => "spill",
            Self::Reload => "reload",
            _ => "",
        }
    }

    pub fn is_spill_code(self) -> bool {
        matches!(self, Self::Remat | Self::Spill | Self::Reload)
    }
}

/// A value that has spills, reloads or remats.
#[derive(Serialize)]
pub struct SpilledValue {
    pub value: VReg,
    /// The sum over its lines, copies included.
    pub cost: f64,
    /// The position of its costliest reload or remat, or else of its costliest spill.
    pub inst: InstId,
    pub reason: Reason,
}

/// Why a value is spilled. The page links the names of values and instructions in the text.
#[derive(Debug, Serialize)]
pub struct Reason {
    pub summary: String,
    /// What is in each of the registers that the value could have.
    pub details: Vec<String>,
}

pub fn format_register(target: &Target, reg: PReg) -> String {
    format!("${}", target.register(reg).name)
}

/// The header of a lane, which shows the segments of one register and of the registers that overlap it.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Lane {
    name: String,
    bank: BankId,
    callee_saved: bool,
}

/// A range of program points in which `value` is assigned to the register of `lane`.
#[derive(Serialize)]
pub struct Segment {
    value: VReg,
    lane: usize,
    start: Point,
    end: Point,
}

/// An allocator decision about `value` between the instructions `first` and `last`.
#[derive(Serialize)]
pub struct Event {
    decision: &'static str,
    value: VReg,
    first: InstId,
    last: InstId,
    register: Option<String>,
    other: Option<VReg>,
    reason: String,
}

impl AllocatorColumn {
    pub fn add_trace(&mut self, target: &Target, names: &IndexVec<VReg, String>, trace: &Trace) {
        self.tracks_values = !trace.assigned_segments.is_empty() || !trace.events.is_empty();
        let mut regs: Vec<PReg> = trace.assigned_segments.iter().map(|segment| segment.reg).collect();
        regs.sort();
        regs.dedup();
        let lane_registers = select_lane_registers(target, &regs);
        self.registers = lane_registers
            .iter()
            .map(|&reg| Lane {
                name: target.register(reg).name.clone(),
                bank: target.register(reg).bank,
                callee_saved: !target.saves(reg).is_empty(),
            })
            .collect();
        for segment in &trace.assigned_segments {
            let lanes =
                (0..lane_registers.len()).filter(|&lane| target.overlap(lane_registers[lane], segment.reg));
            let (value, start, end) = (segment.vreg, segment.span.start, segment.span.end);
            self.segments.extend(lanes.map(|lane| Segment { value, lane, start, end }));
        }
        self.events.extend(trace.events.iter().map(|event| Event {
            decision: event.decision.name(),
            value: event.vreg,
            first: event.span.start.inst(),
            last: (event.span.end.max(event.span.start + 1) - 1).inst(),
            register: event.reg.map(|reg| target.register(reg).name.clone()),
            other: event.other,
            reason: rename_values(&event.reason, names),
        }));
    }
}

/// Replaces each `%N` in `text` by that virtual register's name in the input.
fn rename_values(text: &str, names: &IndexVec<VReg, String>) -> String {
    let mut parts = text.split('%');
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |renamed, part| {
        let (digits, suffix) = part.split_at(part.bytes().take_while(u8::is_ascii_digit).count());
        match digits.parse().ok().and_then(|number: usize| names.as_raw_slice().get(number)) {
            Some(name) => renamed + name + suffix,
            None => renamed + "%" + part,
        }
    })
}

/// Selects one register for each lane: among overlapping registers, the largest that is not a tuple.
fn select_lane_registers(target: &Target, regs: &[PReg]) -> Vec<PReg> {
    let parts = |reg: PReg| {
        regs.iter()
            .copied()
            .filter(move |&part| target.register(reg).sub_registers.iter().any(|&(_, sub)| sub == part))
    };
    let is_tuple = |reg| parts(reg).any(|a| parts(reg).any(|b| !target.overlap(a, b)));
    let mut candidates = regs.to_vec();
    candidates
        .sort_by_key(|&reg| (is_tuple(reg), std::cmp::Reverse(target.register(reg).sub_registers.len())));
    let mut lane_registers: Vec<PReg> = Vec::new();
    for reg in candidates {
        if !lane_registers.iter().any(|&selected| target.overlap(selected, reg)) {
            lane_registers.push(reg);
        }
    }
    lane_registers.sort_by_key(|&reg| {
        (
            target.register(reg).bank,
            !target.saves(reg).is_empty(),
            target.register(reg).units.first().map(|&(unit, _)| unit),
        )
    });
    lane_registers
}
