//! The modules of each crate import one another without a cycle, and `alloc-core` keeps to its layers.

mod imports;

use std::fs;
use std::path::Path;

use petgraph::algo::tarjan_scc;
use petgraph::graphmap::DiGraphMap;

use imports::find_imports;

/// The top-level modules of `alloc-core`, lowest layer first.
const CORE_LAYERS: &[&[&str]] = &[
    &["util"],
    &["target"],
    &["ir"],
    &["analysis"],
    &["regalloc"],
    &["rewrite"],
    &["check", "cost", "debug"],
    &["pipeline"],
];

/// Describes each import that is part of a cycle.
fn find_cyclic_imports(source_directory: &Path) -> Vec<String> {
    let imports = find_imports(source_directory);
    let graph: DiGraphMap<&str, ()> = imports.iter().map(|(from, to)| (&**from, &**to)).collect();
    let components = tarjan_scc(&graph);
    let is_cyclic =
        |from, to| components.iter().any(|modules| modules.contains(&from) && modules.contains(&to));
    imports
        .iter()
        .filter(|(from, to)| is_cyclic(from, to))
        .map(|(from, to)| format!("{from} -> {to}"))
        .collect()
}

#[test]
fn no_crate_has_an_import_cycle() {
    let manifest: toml::Table = fs::read_to_string("Cargo.toml").unwrap().parse().unwrap();
    let members = manifest["workspace"]["default-members"].as_array().unwrap();
    let mut cyclic_imports = Vec::new();
    for member in members.iter().map(|member| member.as_str().unwrap()) {
        let imports = find_cyclic_imports(&Path::new(member).join("src"));
        cyclic_imports.extend(imports.iter().map(|import| format!("{member}: {import}")));
    }
    assert!(cyclic_imports.is_empty(), "imports in cycles:\n{}", cyclic_imports.join("\n"));
}

#[test]
fn core_modules_import_only_from_lower_layers() {
    let find_layer = |module: &str| {
        let layer = CORE_LAYERS.iter().position(|modules| modules.contains(&module));
        layer.unwrap_or_else(|| panic!("module `{module}` is in no layer"))
    };
    let imports = find_imports(Path::new("alloc-core/src"));
    assert!(imports.contains(&("ir".into(), "target".into())));
    for (from, to) in imports.iter().filter(|(from, _)| !from.contains("::")) {
        assert!(find_layer(from) > find_layer(to), "`{from}` imports `{to}`");
    }
}

#[test]
fn a_cycle_through_a_reexport_is_found() {
    let directory = tempfile::tempdir().unwrap();
    let library = "
        pub use a::inner::A;
        mod a { pub mod inner { pub struct A(crate::b::B); } }
        mod b { use crate::A; pub struct B(Box<A>); }
        mod c { use super::{A, b}; }";
    fs::write(directory.path().join("lib.rs"), library).unwrap();
    assert_eq!(find_cyclic_imports(directory.path()), ["a -> b", "b -> a"]);
}
