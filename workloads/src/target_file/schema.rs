//! The serde schema of a target file.

use alloc_core::CostModel;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use toml::Spanned;

pub(super) type Name = Spanned<String>;
pub(super) type Table<T> = IndexMap<Name, T>;

#[derive(Deserialize)]
pub(super) struct Header {
    pub version: Option<Spanned<u32>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub(super) struct File {
    #[serde(rename = "version")]
    _version: u32,
    pub name: Option<String>,
    pub base: Option<Name>,
    /// The LLVM release of `base`.
    pub llvm_release: Option<Spanned<u32>>,
    pub tracks_lanes: Option<bool>,
    pub allows_leaf_spills_without_saves: Option<bool>,
    pub callee_saved: Option<Vec<Name>>,
    pub unreserved: Vec<Name>,
    pub sub_registers: Table<SubRegister>,
    pub registers: Table<Register>,
    pub classes: Table<Class>,
    pub call_masks: Table<Vec<Name>>,
    pub pressure_sets: Table<u16>,
    pub reserved: Table<String>,
    pub costs: Option<Spanned<CostModel>>,
}

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(super) struct SubRegister {
    pub lanes: Vec<u8>,
    pub bits: Option<(u16, u16)>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(super) struct Register {
    pub parts: Option<Table<Name>>,
    pub bank: Option<u8>,
    pub cost_per_use: Option<u8>,
    pub constant: Option<bool>,
}

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(super) struct Class {
    pub members: Option<Vec<Name>>,
    pub order: Option<Vec<Name>>,
    pub spill_size: Option<u32>,
    pub spill_align: Option<u32>,
    pub scalable: Option<bool>,
    pub lanes: Option<Vec<u8>>,
    pub disjoint_parts: Option<bool>,
    pub copy_cost: Option<u8>,
    /// The class's own name means none, here and in `widest`.
    pub cross_copy: Option<Name>,
    pub widest: Option<Name>,
    pub priority: Option<u8>,
    pub global_priority: Option<bool>,
    pub pressure_weight: Option<u16>,
    pub pressure_sets: Option<Vec<Name>>,
}

/// Lists the entries of `costs` with their keys in the file.
pub(super) fn list_costs(costs: &CostModel) -> impl Iterator<Item = (String, f32)> {
    let table = toml::Table::try_from(costs).expect("a cost model is a table");
    table.into_iter().filter_map(|(name, cost)| Some((name, cost.as_float()? as f32)))
}
