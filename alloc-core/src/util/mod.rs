//! Data structures and algorithms that are independent of register allocation.

mod ids;
pub mod min_cut;
mod option_macros;
mod options;

pub use ids::{filter_keys_into, ids, macro_support, reset_table};
pub use options::{Domain, OptionError, OptionInfo, Options, find_nearest_name, format_suggestion};
