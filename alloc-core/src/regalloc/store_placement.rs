//! The store placement policy: where a spilled value is written to its spill slot.
//!
//! Every path from a def to a *spill point*, at which the value leaves its last register, needs a store.
//! The rewriter presents these paths as a [`StoreGraph`] whose arcs are the candidate sites, so any cut
//! between defs and spill points is a correct placement. A minimum cut is the cheapest for this value and
//! this assignment. The other policies trade some of that cost for compile time or code size.

use crate::util::min_cut::{FlowNetwork, Node, UNCUTTABLE};

/// Chooses where a value is stored to its spill slot.
pub trait StorePlacement: Send + Sync {
    /// Sets [`StoreSite::chosen`] so that every path from a def to a spill point crosses a chosen site.
    /// `network` is a scratch buffer.
    fn choose(&self, graph: &mut StoreGraph, network: &mut FlowNetwork);

    /// Whether to store the value after each of its defs, without building a graph or calling `choose`.
    fn settles(&self, _traffic: SlotTraffic) -> bool {
        false
    }
}

/// The accesses to a value's spill slot if it is stored after each of its defs.
#[derive(Clone, Copy, Debug)]
pub struct SlotTraffic {
    /// The total frequency of the stores.
    pub stores: f32,
    /// The total frequency of the reloads and folded reads.
    pub loads: f32,
    /// Whether the value has a single def. If it has several, some may reach no spill point.
    pub has_one_def: bool,
}

/// The paths that one value takes through registers, from its defs to its spill points.
#[derive(Debug, Default)]
pub struct StoreGraph {
    /// The number of nodes. Each is the entry or the exit of a block.
    pub node_count: usize,
    /// The arcs. A policy changes only their `chosen` flags.
    pub sites: Vec<StoreSite>,
}

/// An arc of a [`StoreGraph`]: a candidate position for a store.
#[derive(Clone, Copy, Debug)]
pub struct StoreSite {
    /// The tail of the arc, or `None` for a def.
    pub from: Option<Node>,
    /// The head of the arc, or `None` for a spill point.
    pub to: Option<Node>,
    /// The frequency-weighted cost of a store, or `None` if no code can be inserted here.
    pub cost: Option<f32>,
    /// Whether a store is inserted here.
    pub chosen: bool,
}

impl StoreGraph {
    /// Chooses a minimum cut. `get_capacity` maps a site and its cost to its capacity; a site without a
    /// cost is never cut if that can be avoided.
    pub fn choose_min_cut(
        &mut self,
        network: &mut FlowNetwork,
        get_capacity: impl Fn(&StoreSite, f64) -> f64,
    ) {
        network.clear();
        for _ in 0..self.node_count {
            network.add_node();
        }
        for site in &self.sites {
            let capacity = site.cost.map_or(UNCUTTABLE, |cost| get_capacity(site, cost.into()));
            match (site.from, site.to) {
                (Some(from), Some(to)) => network.add_arcs(from, to, capacity, 0.0),
                (None, Some(to)) => network.add_supply(to, capacity),
                (Some(from), None) => network.add_demand(from, capacity),
                (None, None) => {}
            }
        }
        network.solve();
        for site in &mut self.sites {
            let is_stored_at = |node| network.is_on_sink_side(node);
            site.chosen = !site.from.is_some_and(is_stored_at) && site.to.is_none_or(is_stored_at);
        }
    }

    /// Chooses sites that satisfy `is_preferred`, and others only where those can hold no code.
    fn choose_preferred_sites(
        &mut self,
        network: &mut FlowNetwork,
        is_preferred: impl Fn(&StoreSite) -> bool,
    ) {
        self.choose_min_cut(network, |site, _| if is_preferred(site) { 1.0 } else { 1e9 });
    }
}

/// Stores on a minimum cut of the [`StoreGraph`], which has the lowest frequency-weighted cost.
#[derive(Clone, Copy, Debug)]
pub struct MinCutStores;

impl StorePlacement for MinCutStores {
    fn choose(&self, graph: &mut StoreGraph, network: &mut FlowNetwork) {
        graph.choose_min_cut(network, |_, cost| cost);
    }

    /// A single store that is no more frequent than the loads leaves little to gain.
    fn settles(&self, traffic: SlotTraffic) -> bool {
        traffic.has_one_def && traffic.stores <= traffic.loads
    }
}

/// The store frequency below which building a graph does not repay its compile time.
const NEGLIGIBLE_FREQUENCY: f32 = 0.05;

/// Stores either after all defs or at all spill points, whichever costs less. It computes a minimum cut
/// only if both include a site that can hold no code.
#[derive(Clone, Copy, Debug)]
pub struct StoresAtCheaperEnd;

impl StorePlacement for StoresAtCheaperEnd {
    fn choose(&self, graph: &mut StoreGraph, network: &mut FlowNetwork) {
        let sum_costs = |get_endpoint: fn(&StoreSite) -> Option<Node>| -> f32 {
            graph
                .sites
                .iter()
                .filter(|site| get_endpoint(site).is_none())
                .map(|site| site.cost.unwrap_or(f32::INFINITY))
                .sum()
        };
        let (at_defs, at_spills) = (sum_costs(|site| site.from), sum_costs(|site| site.to));
        if at_defs.min(at_spills).is_infinite() {
            return MinCutStores.choose(graph, network);
        }
        for site in &mut graph.sites {
            site.chosen = if at_defs <= at_spills { site.from } else { site.to }.is_none();
        }
    }

    /// Accepts stores that cost no more than the loads, taking a load to cost four times a store.
    fn settles(&self, traffic: SlotTraffic) -> bool {
        traffic.stores <= traffic.loads * 4.0 + NEGLIGIBLE_FREQUENCY
    }
}

/// Stores after each def that reaches a spill point, which favors code size.
#[derive(Clone, Copy, Debug)]
pub struct StoresAtDefs;

impl StorePlacement for StoresAtDefs {
    fn choose(&self, graph: &mut StoreGraph, network: &mut FlowNetwork) {
        graph.choose_preferred_sites(network, |site| site.from.is_none());
    }

    fn settles(&self, traffic: SlotTraffic) -> bool {
        traffic.has_one_def
    }
}

/// Stores at each spill point.
#[derive(Clone, Copy, Debug)]
pub struct StoresAtSpills;

impl StorePlacement for StoresAtSpills {
    fn choose(&self, graph: &mut StoreGraph, network: &mut FlowNetwork) {
        graph.choose_preferred_sites(network, |site| site.to.is_none());
    }
}
