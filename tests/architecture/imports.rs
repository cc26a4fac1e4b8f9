//! Finds which modules of a crate import which others.
//!
//! Each `use` item and each path that starts in the crate is followed through re-exports to the module that
//! defines its name. Test modules, and paths inside macro invocations, are not read.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use syn::visit::{self, Visit};
use syn::{Item, UseTree};

/// The segments after `crate`.
pub type ItemPath = Vec<String>;

#[derive(Default)]
struct Module {
    /// The path of each name that a `use` item binds, as written.
    bindings: BTreeMap<String, ItemPath>,
    /// The paths that the module depends on, as written. A re-export is not a dependency.
    references: Vec<ItemPath>,
}

impl Module {
    fn add_use_tree(&mut self, tree: &UseTree, prefix: &[String], is_reexport: bool) {
        let append = |segment: &syn::Ident| [prefix, &[segment.to_string()]].concat();
        let (name, path) = match tree {
            UseTree::Path(path) => return self.add_use_tree(&path.tree, &append(&path.ident), is_reexport),
            UseTree::Group(group) => {
                return group.items.iter().for_each(|item| self.add_use_tree(item, prefix, is_reexport));
            }
            UseTree::Name(name) => (Some(&name.ident), append(&name.ident)),
            UseTree::Rename(rename) => (Some(&rename.rename), append(&rename.ident)),
            UseTree::Glob(_) => (None, prefix.to_vec()),
        };
        self.bindings.extend(name.map(|name| (name.to_string(), path.clone())));
        self.references.extend((!is_reexport).then_some(path));
    }
}

impl Visit<'_> for Module {
    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.add_use_tree(&item.tree, &[], !matches!(item.vis, syn::Visibility::Inherited));
    }

    fn visit_path(&mut self, path: &syn::Path) {
        if path.segments.len() > 1 {
            self.references.push(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        }
        visit::visit_path(self, path);
    }
}

#[derive(Default)]
struct Crate {
    modules: BTreeMap<ItemPath, Module>,
    /// The module that defines each macro, since an exported one is imported from the crate root.
    macro_modules: BTreeMap<String, ItemPath>,
}

impl Crate {
    /// Adds the module `path`, whose items are `items` and whose submodules are in `directory`.
    fn add_module(&mut self, path: ItemPath, items: &[Item], directory: &Path) {
        let mut module = Module::default();
        for item in items {
            if let Item::Macro(syn::ItemMacro { ident: Some(name), .. }) = item {
                self.macro_modules.insert(name.to_string(), path.clone());
            }
            let Item::Mod(child) = item else {
                module.visit_item(item);
                continue;
            };
            let name = child.ident.to_string();
            let (child_directory, child_path) = (directory.join(&name), [&path[..], &[name]].concat());
            let file = [child_directory.with_extension("rs"), child_directory.join("mod.rs")];
            match &child.content {
                _ if child.ident == "tests" => {}
                Some((_, items)) => self.add_module(child_path, items, &child_directory),
                None => {
                    let items = parse_items(&file[usize::from(!file[0].exists())]);
                    self.add_module(child_path, &items, &child_directory);
                }
            }
        }
        self.modules.insert(path, module);
    }

    /// The module that defines `path` as written in `scope`, or `None` if it is outside the crate.
    fn resolve_path(&self, scope: &[String], path: &[String]) -> Option<ItemPath> {
        let mut current = scope.to_vec();
        for (index, segment) in path.iter().enumerate() {
            let child = [&current[..], std::slice::from_ref(segment)].concat();
            match segment.as_str() {
                "crate" => current.clear(),
                "super" => drop(current.pop()),
                "self" => {}
                _ if self.modules.contains_key(&child) => current = child,
                _ if index == 0 => return None,
                _ => match self.modules[&current].bindings.get(segment) {
                    Some(bound) => return self.resolve_path(&current, &[bound, &path[index + 1..]].concat()),
                    None if current.is_empty() => {
                        return Some(self.macro_modules.get(segment).cloned().unwrap_or(current));
                    }
                    None => break,
                },
            }
        }
        Some(current)
    }
}

fn parse_items(file: &Path) -> Vec<Item> {
    let source = fs::read_to_string(file).unwrap_or_else(|error| panic!("{}: {error}", file.display()));
    syn::parse_file(&source).unwrap_or_else(|error| panic!("{}: {error}", file.display())).items
}

/// The (importer, imported) pairs of sibling modules of the library in `source_directory`.
///
/// A module includes its submodules, so an import between the two is not listed. The items of the crate
/// root count as one more top-level module, `crate`.
pub fn find_imports(source_directory: &Path) -> BTreeSet<(String, String)> {
    let mut library = Crate::default();
    library.add_module(Vec::new(), &parse_items(&source_directory.join("lib.rs")), source_directory);
    let root = ["crate".to_owned()];
    let mut imports = BTreeSet::new();
    for (scope, module) in &library.modules {
        for target in module.references.iter().filter_map(|path| library.resolve_path(scope, path)) {
            let [from, to] = [scope, &target].map(|path| if path.is_empty() { &root[..] } else { path });
            if let Some(depth) = from.iter().zip(to).position(|(a, b)| a != b) {
                imports.insert((from[..=depth].join("::"), to[..=depth].join("::")));
            }
        }
    }
    imports
}
