//! Maps a target's registers to regalloc2's model: at most three classes, and no aliasing.

use alloc_core::{AllocError, ClassId, Function, IndexVec, MaskId, PReg, Target, VReg};
use regalloc2::{self as ra2, MachineEnv, PRegSet, RegClass};

use super::fail_unsupported;

const CLASSES: [RegClass; 3] = [RegClass::Int, RegClass::Float, RegClass::Vector];

/// The register mapping. Overlapping registers, such as EAX and RAX, become one regalloc2 register.
pub struct RegisterMap<'a> {
    target: &'a Target,
    /// For each regalloc2 class, the class with the largest spill size in it, and a virtual register of that
    /// class.
    largest: Vec<(VReg, ClassId)>,
    /// The regalloc2 register of each unit group that the function can use.
    by_unit_group: IndexVec<alloc_core::UnitGroup, Option<ra2::PReg>>,
    /// The largest legal super-classes of the function's classes.
    classes: Vec<ClassId>,
    pub env: MachineEnv,
}

impl<'a> RegisterMap<'a> {
    pub fn new(function: &'a Function) -> Result<Self, AllocError> {
        let target = &**function.target();
        let widest = |vreg: VReg| target.widest_class(function.vreg_classes()[vreg]);
        let mut vregs: Vec<VReg> =
            function.all_operands().iter().filter_map(|op| op.reg.as_virtual()).collect();
        vregs.sort_by_key(|&vreg| (std::cmp::Reverse(target.class(widest(vreg)).spill_size), widest(vreg)));
        vregs.dedup_by_key(|&mut vreg| widest(vreg));

        let env = MachineEnv {
            preferred_regs_by_class: [PRegSet::empty(); 3],
            non_preferred_regs_by_class: [PRegSet::empty(); 3],
            scratch_by_class: [None; 3],
            fixed_stack_slots: Vec::new(),
        };
        let by_unit_group = IndexVec::from_vec(vec![None; target.unit_group_count()]);
        let mut registers = Self { target, largest: Vec::new(), by_unit_group, classes: Vec::new(), env };
        for vreg in vregs {
            registers.add_class(widest(vreg), vreg)?;
        }
        Ok(registers)
    }

    fn add_class(&mut self, class: ClassId, vreg: VReg) -> Result<(), AllocError> {
        let (spec, regs) = (self.target.class(class), self.target.order(class).regs());
        if spec.scalable || spec.cross_copy.is_some() || !(2..=ra2::PReg::MAX).contains(&regs.len()) {
            return fail_unsupported(format!("regalloc2 cannot move or spill values of class {}", spec.name));
        }
        if regs.iter().all(|&reg| self.iter_overlapping(reg).next().is_none()) {
            let Some(&new) = CLASSES.get(self.largest.len()) else {
                return fail_unsupported("regalloc2 has only three register classes");
            };
            self.largest.push((vreg, class));
            for (number, &reg) in regs.iter().enumerate() {
                let peer = ra2::PReg::new(number, new);
                self.target
                    .unit_groups(reg)
                    .iter()
                    .for_each(|&(group, _)| self.by_unit_group[group] = Some(peer));
                let tier = match self.target.saves(reg).is_empty() {
                    true => &mut self.env.preferred_regs_by_class,
                    false => &mut self.env.non_preferred_regs_by_class,
                };
                tier[new as usize].add(peer);
            }
        }
        let set = self.get_peer_set(class)?;
        if set.len() as usize != regs.len()
            || set.into_iter().any(|peer| self.get_allocatable(peer.class()) != set)
        {
            return fail_unsupported(format!(
                "regalloc2 has no aliasing or sub-classes, which {} needs",
                spec.name
            ));
        }
        self.classes.push(class);
        Ok(())
    }

    fn iter_overlapping(&self, reg: PReg) -> impl Iterator<Item = ra2::PReg> {
        self.target.unit_groups(reg).iter().filter_map(|&(group, _)| self.by_unit_group[group])
    }

    /// Returns the regalloc2 register that overlaps `reg`, if any.
    pub fn to_peer(&self, reg: PReg) -> Result<Option<ra2::PReg>, AllocError> {
        let first = self.iter_overlapping(reg).next();
        if self.iter_overlapping(reg).any(|other| Some(other) != first) {
            return fail_unsupported(format!(
                "regalloc2 has no aliasing, which {} needs",
                self.target.register(reg).name
            ));
        }
        Ok(first)
    }

    /// Returns the member of `class` that corresponds to `peer`.
    pub fn to_class_member(&self, peer: ra2::PReg, class: ClassId) -> PReg {
        let mut regs = self.target.order(self.target.widest_class(class)).regs().iter().copied();
        regs.find(|&reg| self.iter_overlapping(reg).next() == Some(peer))
            .expect("a class spans all of its peer class")
    }

    pub fn get_peer_set(&self, class: ClassId) -> Result<PRegSet, AllocError> {
        self.target.order(class).regs().iter().filter_map(|&reg| self.to_peer(reg).transpose()).collect()
    }

    pub fn get_allocatable(&self, class: RegClass) -> PRegSet {
        self.env.preferred_regs_by_class[class as usize]
            | self.env.non_preferred_regs_by_class[class as usize]
    }

    /// Returns a virtual register and its class, wide enough for any value of `class`.
    pub fn get_largest(&self, class: RegClass) -> (VReg, ClassId) {
        self.largest[class as usize]
    }

    /// Whether `reg` is wider than what a move of the corresponding register `peer` copies.
    pub fn is_wider_than_move(&self, reg: PReg, peer: ra2::PReg) -> bool {
        let moved = self.to_class_member(peer, self.get_largest(peer.class()).1);
        self.target.register(reg).sub_registers.iter().any(|&(_, part)| part == moved)
    }

    /// Whether a value of `class` is as wide as the moves and slots of its regalloc2 class.
    pub fn fills_slot(&self, class: ClassId) -> bool {
        let peer = self.target.order(class).regs().first().and_then(|&reg| self.iter_overlapping(reg).next());
        let size = |class| self.target.class(class).spill_size;
        peer.is_some_and(|peer| size(self.get_largest(peer.class()).1) == size(class))
    }

    /// Returns the registers in which a value of at least one class is clobbered by a call with `mask`.
    pub fn clobbers(&self, mask: MaskId) -> PRegSet {
        let regs = self.classes.iter().flat_map(|&class| self.target.order(class).regs());
        regs.filter(|&&reg| !self.target.preserves(mask, reg))
            .flat_map(|&reg| self.iter_overlapping(reg))
            .collect()
    }
}
