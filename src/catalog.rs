//! The allocators and their options as data, from which a tuner can build its search space.

use alloc_core::{Domain, OptionInfo};
use serde_json::{Value, json};

use crate::Workbench;
use crate::peers::llvm::LlvmPeer;

impl Workbench {
    /// Returns an object for each allocator, as `ralab allocators --json` prints them.
    pub fn describe_allocators(&self) -> Vec<Value> {
        let native = self.allocators.iter().map(|kind| {
            let options = Vec::from_iter(kind.options.iter().map(describe_option));
            json!({ "name": kind.name, "about": kind.about, "external": false, "options": options })
        });
        let peers = LlvmPeer::ALL
            .map(|(name, about)| json!({ "name": name, "about": about, "external": true, "options": [] }));
        native.chain(peers).collect()
    }
}

fn describe_option(option: &OptionInfo) -> Value {
    let convert_value = |text: &str| match option.domain {
        _ if text.is_empty() => Value::Null,
        Domain::Choice(_) | Domain::File => text.into(),
        _ => serde_json::from_str(text).unwrap_or_else(|_| text.into()),
    };
    // Greedy appends the default of its other preset, where that differs.
    let (default, llvm_default) = option.default.split_once(" (llvm: ").unwrap_or((&option.default, ""));
    let mut object = json!({ "name": option.name, "about": option.about, "default": convert_value(default) });
    if let Some(llvm_default) = llvm_default.strip_suffix(')') {
        object["llvm_default"] = convert_value(llvm_default);
    }
    let (type_name, constraint) = match option.domain {
        Domain::Switch => ("boolean", None),
        Domain::Count { max } => ("integer", Some(("maximum", max.into()))),
        Domain::Amount { max } => ("number", Some(("maximum", convert_value(&max.to_string())))),
        Domain::Choice(choices) => ("choice", Some(("choices", choices.into()))),
        Domain::File => ("file", None),
    };
    object["type"] = type_name.into();
    if let Some((key, value)) = constraint {
        object[key] = value;
    }
    object
}
