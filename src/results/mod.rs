//! The data that an experiment produces: rows, their summary, the run's record, and the comparison of two runs.

mod columns;
mod diff;
mod objects;
mod reader;
mod record;
mod row;
pub(crate) mod summary;
pub(crate) mod table;

pub(crate) use columns::{Columns, escape_formula, unescape_formula, write_csv};
pub use diff::{Change, ChangedFunction, Diff, DiffLimits, DiffLine, TimeRatio};
pub(crate) use objects::convert_rows;
pub(crate) use reader::RowReader;
pub use record::{HostMachine, InputRecord, RunRecord, Shard};
pub use row::{CompileMode, Row, Status};
pub use summary::{
    Axis, CODE_KINDS, GeoMean, Regression, ScatterPoint, Summary, SummaryLine, Totals, TotalsByAllocator,
};
