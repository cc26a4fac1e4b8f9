//! The intermediate representation: functions and their allocations, as plain data.

mod allocated_code;
mod allocation;
mod debug_value;
mod edge_site;
mod function;
mod ids;
mod inst;
mod location;
mod operand;

pub use allocated_code::AllocatedInst;
pub use allocation::{Allocation, Edit, EditKind, InstDisposition, Slot};
pub use debug_value::{DebugEdit, DebugLocations, DebugOperands, DebugValue, DebugValueId, Variable};
pub use edge_site::EdgeSite;
pub(crate) use function::require;
pub use function::{
    Block, Edge, Function, FunctionBuilder, InvalidFunction, MAX_FUNCTION_SIZE, MAX_OPERANDS, validate,
};
pub use ids::{BlockId, EdgeId, InstId, Mnemonic, OperandId, Point, SlotId, VReg};
pub use inst::{Inst, InstFlags, InstKind};
pub use location::{InsertPoint, Location};
pub use operand::{Operand, OperandFlags, Reg};
