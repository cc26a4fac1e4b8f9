//! The store placement of linear scan.

use alloc_core::min_cut::FlowNetwork;
use alloc_core::policy::{MinCutStores, SlotTraffic, StoreGraph, StorePlacement, StoresAtCheaperEnd};

/// The store cost per node of the graph below which a minimum cut does not repay its compile time.
const MIN_COST_PER_NODE: f32 = 0.01;

/// Stores on a minimum cut, unless storing at all defs or at all spill points takes a single store, or is
/// cheap for the graph's size.
pub(crate) struct BudgetedMinCutStores;

impl StorePlacement for BudgetedMinCutStores {
    fn choose(&self, graph: &mut StoreGraph, network: &mut FlowNetwork) {
        StoresAtCheaperEnd.choose(graph, network);
        let chosen = graph.sites.iter().filter(|site| site.chosen);
        let (count, cost) =
            chosen.fold((0, 0.0), |(count, cost), site| (count + 1, cost + site.cost.unwrap_or(0.0)));
        if count > 1 && cost > MIN_COST_PER_NODE * graph.node_count as f32 {
            MinCutStores.choose(graph, network);
        }
    }

    fn settles(&self, traffic: SlotTraffic) -> bool {
        MinCutStores.settles(traffic)
    }
}
