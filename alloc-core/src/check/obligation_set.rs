//! The proof obligations at the current point of the backward traversal.
//!
//! Each instruction must extract the obligations that it may affect without visiting the others, so the set
//! has two representations. Obligations on registers are few and change at every instruction: they are in a
//! short list that is scanned linearly. Obligations on slots and remat results can number thousands and
//! change rarely: they are interned, indexed by value and location, and stay in the bit set that is passed
//! between blocks.
//!
//! Extraction is conservative. The caller reinserts the obligations that turn out to be unaffected.

use hashbrown::HashMap;
use oxc_index::{IndexVec, index_vec};
use smallvec::SmallVec;

use super::id_set::IdSet;
use super::obligation::{Obligation, Storage, Value};
use crate::ir::{Function, InstId, Reg, SlotId, VReg, Variable};
use crate::target::{MaskId, PReg, Target};

/// Interned obligations on registers have ids from this value up; all others have ids below it.
const FIRST_REGISTER_ID: u32 = 1 << 31;

/// An obligation on a register, with cached search keys.
#[derive(Clone, Copy)]
struct RegisterEntry {
    obligation: Obligation,
    /// Cached `obligation.value.reg()`.
    reg: Reg,
    /// Lossy set of the register units of the storage and of a physical value. Disjoint signatures prove
    /// that registers do not overlap.
    signature: u64,
    /// The id, once the obligation has been interned.
    id: Option<u32>,
}

/// The lookup key of an obligation that is not on a register.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum IndexKey {
    Virtual(VReg),
    Physical,
    Variable(Option<Variable>),
    Slot(SlotId),
    RematResult(InstId),
}

impl IndexKey {
    #[inline]
    fn from_value(reg: Reg) -> Self {
        reg.as_virtual().map_or(Self::Physical, Self::Virtual)
    }

    fn from_storage(storage: Storage) -> Option<Self> {
        match storage {
            Storage::Slot(slot, _) => Some(Self::Slot(slot)),
            Storage::RematResult(inst, _) => Some(Self::RematResult(inst)),
            Storage::Reg(_) | Storage::Clobbered(_) => None,
        }
    }

    fn iter_keys(obligation: &Obligation, function: &Function) -> impl Iterator<Item = Self> + use<> {
        let value = match obligation.value {
            Value::Variable(_, id, _) => Self::Variable(function.debug_values[id].variable),
            value => Self::from_value(value.reg()),
        };
        [Some(value), Self::from_storage(obligation.storage)].into_iter().flatten()
    }
}

pub(super) struct ObligationSet<'a> {
    function: &'a Function,
    target: &'a Target,
    in_registers: Vec<RegisterEntry>,
    indexed: IdSet,
    /// Obligations removed from the set because the current instruction or edit may affect them.
    pub extracted: Vec<Obligation>,
    interned_ids: HashMap<Obligation, u32>,
    interned_in_registers: Vec<RegisterEntry>,
    interned_indexed: Vec<Obligation>,
    indexed_by_key: HashMap<IndexKey, SmallVec<u32, 4>>,
    has_indexed_physical: bool,
    /// Whether each virtual register is a key of `indexed_by_key`. Avoids most hash lookups.
    is_indexed: IndexVec<VReg, bool>,
    /// The unit signature of each register, or 0. Computed lazily, so that the units in use get distinct
    /// bits.
    signatures: Vec<u64>,
    /// For each register unit, its signature bit plus 1, or 0 if it has none yet.
    unit_bits: Vec<u8>,
    last_unit_bit: u8,
}

impl<'a> ObligationSet<'a> {
    pub fn new(function: &'a Function) -> Self {
        let (target, block_count) = (function.target(), function.blocks().len());
        Self {
            function,
            target,
            in_registers: Vec::with_capacity(32),
            indexed: IdSet::default(),
            extracted: Vec::with_capacity(16),
            interned_ids: HashMap::with_capacity(2 * (block_count - 1)),
            interned_in_registers: Vec::with_capacity(2 * (block_count - 1)),
            interned_indexed: Vec::new(),
            indexed_by_key: HashMap::new(),
            has_indexed_physical: false,
            is_indexed: index_vec![false; function.vreg_classes().len()],
            signatures: vec![0; target.spec().registers.len()],
            unit_bits: vec![0; target.unit_count()],
            last_unit_bit: 0,
        }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.in_registers.is_empty() && self.indexed.is_empty()
    }

    /// Fills the set, which must be empty, with the obligations that have the given `ids`.
    pub fn load(&mut self, mut ids: IdSet) {
        debug_assert!(self.is_empty(), "loading would discard unproved obligations");
        ids.drain_from(FIRST_REGISTER_ID, |id| {
            self.in_registers.push(self.interned_in_registers[(id - FIRST_REGISTER_ID) as usize])
        });
        self.indexed = ids;
    }

    /// Empties the set and returns the ids of its obligations.
    pub fn unload(&mut self) -> IdSet {
        let mut ids = std::mem::take(&mut self.indexed);
        for entry in self.in_registers.drain(..) {
            ids.insert(entry.id.unwrap_or_else(|| {
                *self.interned_ids.entry(entry.obligation).or_insert_with(|| {
                    let id = FIRST_REGISTER_ID + self.interned_in_registers.len() as u32;
                    self.interned_in_registers.push(RegisterEntry { id: Some(id), ..entry });
                    id
                })
            }));
        }
        ids
    }

    #[inline(always)]
    pub fn insert(&mut self, obligation: Obligation) {
        let Storage::Reg(storage) = obligation.storage else { return self.insert_indexed(obligation) };
        let reg = obligation.value.reg();
        if !self.in_registers.iter().any(|entry| entry.reg == reg && entry.obligation == obligation) {
            let signature =
                self.get_signature(storage) | reg.as_physical().map_or(0, |reg| self.get_signature(reg));
            self.in_registers.push(RegisterEntry { obligation, reg, signature, id: None });
        }
    }

    fn insert_indexed(&mut self, obligation: Obligation) {
        let id = *self.interned_ids.entry(obligation).or_insert_with(|| {
            let id = self.interned_indexed.len() as u32;
            self.interned_indexed.push(obligation);
            for key in IndexKey::iter_keys(&obligation, self.function) {
                self.indexed_by_key.entry(key).or_default().push(id);
                match key {
                    IndexKey::Physical => self.has_indexed_physical = true,
                    IndexKey::Virtual(vreg) => self.is_indexed[vreg] = true,
                    _ => {}
                }
            }
            id
        });
        self.indexed.insert(id);
    }

    /// Extracts at least the obligations on `value` and those in `storage`. Physical registers match all
    /// their aliases.
    #[inline(always)]
    pub fn extract(&mut self, value: Option<Reg>, storage: Option<Storage>) {
        let signature = match storage {
            Some(Storage::Reg(reg)) => self.get_signature(reg),
            _ => 0,
        };
        let signature = signature | value.and_then(Reg::as_physical).map_or(0, |reg| self.get_signature(reg));
        self.extract_from_registers(|entry| (entry.signature & signature != 0) | (Some(entry.reg) == value));
        if let Some(value) = value {
            self.extract_indexed(IndexKey::from_value(value));
        }
        if let Some(key) = storage.and_then(IndexKey::from_storage) {
            self.extract_indexed(key);
        }
    }

    /// Extracts the obligations whose value is a physical register.
    pub fn extract_physical(&mut self) {
        self.extract_from_registers(|entry| entry.reg.as_physical().is_some());
        self.extract_indexed(IndexKey::Physical);
    }

    /// Extracts exactly the obligations on the operands of `variable`.
    pub fn extract_variable(&mut self, variable: Variable) {
        let values = &self.function.debug_values;
        self.extract_from_registers(|entry| matches!(entry.obligation.value, Value::Variable(_, id, _) if values[id].variable == Some(variable)));
        self.extract_indexed(IndexKey::Variable(Some(variable)));
    }

    /// Extracts the obligations that a call with register mask `mask` may affect.
    pub fn extract_clobbered(&mut self, mask: MaskId) {
        let target = self.target;
        self.extract_from_registers(
            |entry| matches!(entry.obligation.storage, Storage::Reg(reg) if !target.preserves(mask, reg)),
        );
        self.extract_physical();
    }

    pub fn extract_all(&mut self) {
        self.extract_from_registers(|_| true);
        let indexed = std::mem::take(&mut self.indexed);
        self.extracted.extend(indexed.iter().map(|id| self.interned_indexed[id as usize]));
    }

    #[inline]
    fn extract_from_registers(&mut self, predicate: impl Fn(&RegisterEntry) -> bool) {
        // Matches are rare and unpredictable, so they are collected in a bit mask without branching.
        let mut end = self.in_registers.len();
        while end > 0 {
            let start = end.saturating_sub(u64::BITS as usize);
            let mut matches_mask = self.in_registers[start..end]
                .iter()
                .fold(0u64, |matches_mask, entry| matches_mask << 1 | u64::from(predicate(entry)));
            while matches_mask != 0 {
                self.extracted.push(
                    self.in_registers
                        .swap_remove(end - 1 - matches_mask.trailing_zeros() as usize)
                        .obligation,
                );
                matches_mask &= matches_mask - 1;
            }
            end = start;
        }
    }

    #[inline(always)]
    fn extract_indexed(&mut self, key: IndexKey) {
        let may_contain = match key {
            IndexKey::Physical => self.has_indexed_physical,
            IndexKey::Virtual(vreg) => self.is_indexed[vreg],
            _ => true,
        };
        if may_contain && !self.indexed.is_empty() {
            self.search_index(key);
        }
    }

    fn search_index(&mut self, key: IndexKey) {
        let Some(mut ids) = self.indexed_by_key.get(&key).map(SmallVec::as_slice) else { return };
        // A slot shared by many values has far more interned obligations than are ever in the set at once,
        // so scanning the set is faster than probing for each.
        let present: SmallVec<u32, 4>;
        if ids.len() > self.indexed.max_len() / 8 {
            let has_key = |&id: &u32| {
                IndexKey::iter_keys(&self.interned_indexed[id as usize], self.function)
                    .any(|other| other == key)
            };
            present = self.indexed.iter().filter(has_key).collect();
            ids = &present;
        }
        for &id in ids {
            if self.indexed.remove(id) {
                self.extracted.push(self.interned_indexed[id as usize]);
            }
        }
    }

    #[inline]
    fn get_signature(&mut self, reg: PReg) -> u64 {
        match self.signatures[reg.index()] {
            0 => self.compute_signature(reg),
            cached => cached,
        }
    }

    #[cold]
    fn compute_signature(&mut self, reg: PReg) -> u64 {
        for &(unit, _) in &self.target.register(reg).units {
            let bit = &mut self.unit_bits[unit.index()];
            if *bit == 0 {
                self.last_unit_bit = self.last_unit_bit % 64 + 1;
                *bit = self.last_unit_bit;
            }
            self.signatures[reg.index()] |= 1 << (*bit - 1);
        }
        self.signatures[reg.index()]
    }
}
