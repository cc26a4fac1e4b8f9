//! The analyses that the relaxation is built from. Each may err only in the direction that lowers the bound.

pub mod banks;
pub mod demands;
pub mod flow;
mod liveness;
pub mod phis;
pub mod save_points;
pub mod values;
