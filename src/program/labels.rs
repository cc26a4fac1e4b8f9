//! Reads the [spill code labels](ralab_llvm::spill_labels) of a linked file.

use hashbrown::HashMap;
use object::{Object, ObjectKind, ObjectSymbol, SymbolKind};
use ralab_llvm::spill_labels::Label;

/// The labels of an executable or shared library.
#[derive(Default)]
pub struct LabeledFile {
    pub labels_by_address: HashMap<u64, Label>,
    /// The name and size in bytes of each function that has labels.
    pub functions: Vec<(String, u64)>,
    /// Whether the file is a library that only rustc loads.
    pub is_procedural_macro: bool,
}

impl LabeledFile {
    /// The result is empty unless `contents` is a linked ELF file with a symbol table.
    pub fn parse(contents: &[u8]) -> Self {
        let file = object::File::parse(contents).ok().filter(|file| file.kind() != ObjectKind::Relocatable);
        let Some(file) = file else { return Self::default() };
        let labels =
            file.symbols().filter_map(|symbol| Some((symbol.address(), Label::parse(symbol.name().ok()?)?)));
        let labels_by_address = HashMap::<u64, Label>::from_iter(labels);

        let mut function_symbols = Vec::from_iter(
            file.symbols().filter(|symbol| symbol.kind() == SymbolKind::Text && symbol.size() > 0),
        );
        function_symbols.sort_by_key(ObjectSymbol::address);
        let entry_addresses = labels_by_address.iter().filter(|(_, label)| label.is_entry);
        let functions = entry_addresses.filter_map(|(&address, _)| {
            let end = function_symbols.partition_point(|symbol| symbol.address() <= address);
            let symbol = function_symbols[..end].last()?;
            Some((symbol.name().ok()?.to_owned(), symbol.size()))
        });
        let is_procedural_macro = file
            .dynamic_symbols()
            .any(|symbol| symbol.name().is_ok_and(|name| name.starts_with("__rustc_proc_macro_decls")));
        Self { functions: functions.collect(), labels_by_address, is_procedural_macro }
    }
}
