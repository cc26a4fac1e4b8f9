//! The clauses that charge for stores, reloads and rematerializations.

use alloc_core::VReg;
use alloc_core::cost::get_remat_cost;
use smallvec::SmallVec;

use super::{Builder, LoadSite, StoreSite};
use crate::allocator::context::Site;
use crate::allocator::program::{Clause, FORBIDDEN, Var, ZERO};
use crate::allocator::values::{Liveness, ValueKind, iter_inputs};

/// A factor on the cost of a remat, so that a def is not moved unless that gains something.
const REMAT_BIAS: f64 = 1.01;

impl Builder<'_> {
    /// `is_constant` is whether the value is a known constant at `site`.
    pub(super) fn add_store(&mut self, vreg: VReg, is_constant: bool, site: Site, dirty: [Var; 2]) {
        if dirty[0] != ZERO {
            let (context, frequency) = (self.context, self.context.get_site_frequency(site));
            let cost = f64::from(context.analyses.target.costs().spill) + context.get_jump_cost(site);
            // A constant may be in no register, so it is stored only at its def.
            let can_store = !is_constant && self.frame.covers_site(context.analyses.function, site);
            let cost = if can_store { cost } else { FORBIDDEN };
            self.model.program.add_clause(Clause::new(dirty[0], dirty[1], cost * frequency, frequency));
            self.model.stores.push(StoreSite { site, vreg, dirty });
        }
    }

    pub(super) fn add_load_clauses(&mut self, load: &LoadSite) {
        let (context, function) = (self.context, self.context.analyses.function);
        let (frequency, jump) = (context.get_site_frequency(load.site), context.get_jump_cost(load.site));
        let can_reload = load.liveness == Liveness::Required && self.frame.covers_site(function, load.site);
        let reload = if can_reload { context.analyses.target.costs().reload.into() } else { FORBIDDEN };
        let build_clause =
            |cost: f64| Clause::new(load.in_register[1], load.in_register[0], cost * frequency, frequency);
        match context.find_remat_def(load.vreg, load.site) {
            None => self.model.program.add_clause(build_clause(reload + jump)),
            Some(def) if context.values[load.vreg].kind != ValueKind::Derived(def) => {
                self.model.program.add_clause(build_clause(
                    REMAT_BIAS * self.remat_weight * f64::from(get_remat_cost(function, def)) + jump,
                ));
            }
            Some(def) => {
                let [_, point] = context.get_site_points(load.site);
                let inputs: SmallVec<_, _> =
                    iter_inputs(function, def).map(|(input, _)| self.model.find_var(input, point)).collect();
                let (program, remat) =
                    (&mut self.model.program, self.remat_weight * f64::from(get_remat_cost(function, def)));
                program.add_clause(build_clause(REMAT_BIAS * remat + jump));
                program.add_clause(Clause { inputs: inputs.clone(), ..build_clause(reload - remat) });
                if can_reload {
                    program.add_clause(Clause {
                        inputs,
                        ..build_clause(FORBIDDEN).with_alternative(load.has_slot)
                    });
                }
            }
        }
    }
}
