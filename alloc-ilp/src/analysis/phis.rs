//! How values hand their registers on to other values, through phis and ties.

use alloc_core::{BlockId, Function, InstKind};
use hashbrown::HashSet;
use oxc_index::{IndexVec, index_vec};
use smallvec::SmallVec;

use super::flow::Flow;
use super::values::{ValueId, Values};

/// Counts above this stand for any number.
const MAX_REGISTER_COUNT: usize = 8;
/// The number of values that the search from one loop phi may visit.
const MAX_VISITED_COUNT: usize = 64;

#[derive(Default)]
pub struct PhiAnalysis {
    /// The most registers that are useful for a value at once: its own, and those that ties and phis take.
    pub max_register_counts: IndexVec<ValueId, usize>,
    /// The loop phis whose register is tracked around their loop, with their headers, most frequent first.
    ///
    /// Such a phi needs a move if it receives another phi of its header, as `previous` does in
    /// `previous = current; current = next`, or if it is live where its next value is defined. The input then
    /// has a copy of the phi, or of a value that flows into it.
    pub tracked_phis: Vec<(BlockId, ValueId)>,
}

impl PhiAnalysis {
    /// `ties` has the read value and the defined value of each tie.
    pub fn new(function: &Function, flow: &Flow, values: &Values, ties: Vec<(ValueId, ValueId)>) -> Self {
        let list_sources = |phi| {
            let sources = values.iter_phi_sources(function, phi).map(|(_, source)| source);
            let mut sources = SmallVec::<ValueId, 2>::from_iter(sources.filter(|&source| source != phi));
            sources.sort_unstable();
            sources.dedup();
            sources
        };
        let mut sources: IndexVec<ValueId, _> = values.values.indices().map(list_sources).collect();
        let max_register_counts = count_useful_registers(&sources, &ties);
        ties.iter().for_each(|&(read, def)| sources[def].push(read));

        let loops = flow.profile.loops();
        let copied_values = collect_copied_values(function, values);
        let find_tracked_header = |phi| {
            let header = values.get_phi_block(phi)?;
            let id = loops.innermost(header).filter(|&id| loops.headers(id) == [header])?;
            let back_edges =
                values.iter_phi_sources(function, phi).filter(|entry| flow.is_back_edge(function, entry.0));
            let mut worklist = Vec::new();
            for (edge, source) in back_edges {
                worklist.push(loops.contains(id, function.edges()[edge].from).then_some(source)?);
            }
            let mut visited = HashSet::<_>::from([phi]);
            while let Some(value) = worklist.pop().filter(|_| visited.len() < MAX_VISITED_COUNT) {
                if visited.insert(value) && values.get_phi_block(value) != Some(header) {
                    worklist.extend(&sources[value]);
                }
            }
            visited.iter().any(|value| copied_values.contains(value)).then_some((header, phi))
        };
        let mut tracked_phis = Vec::from_iter(values.values.indices().filter_map(find_tracked_header));
        tracked_phis.sort_by(|a, b| flow.block_flows[b.0].total_cmp(&flow.block_flows[a.0]));
        Self { max_register_counts, tracked_phis }
    }
}

/// The values that are copied between virtual registers.
fn collect_copied_values(function: &Function, values: &Values) -> HashSet<ValueId> {
    let copies = function.insts().indices().filter(|&inst| {
        function.insts()[inst].kind == InstKind::Copy
            && function.operands(inst).iter().all(|operand| operand.reg.as_virtual().is_some())
    });
    copies.filter_map(|inst| values.operand_values[function.operand_ids(inst).start]).collect()
}

/// The least counts such that each value's is 1, plus its ties, plus the counts of the phis that it flows into.
fn count_useful_registers(
    phi_sources: &IndexVec<ValueId, SmallVec<ValueId, 2>>,
    ties: &[(ValueId, ValueId)],
) -> IndexVec<ValueId, usize> {
    let mut counts = index_vec![0; phi_sources.len()];
    let mut increments = Vec::from_iter(phi_sources.indices().chain(ties.iter().map(|tie| tie.0)));
    while let Some(value) = increments.pop() {
        if counts[value] <= MAX_REGISTER_COUNT {
            counts[value] += 1;
            increments.extend(&phi_sources[value]);
        }
    }
    counts.into_iter().map(|count| if count > MAX_REGISTER_COUNT { usize::MAX } else { count }).collect()
}
