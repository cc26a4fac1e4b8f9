use super::*;
use crate::generate::tests::generate_test_functions;
use crate::spill_all;

#[test]
fn generated_functions_and_their_allocations_round_trip() {
    for function in generate_test_functions(300) {
        let mut allocation = spill_all(&function).unwrap();
        allocation.debug = alloc_core::debug::follow(&function, &allocation);
        let file = write(&function, Some(&allocation));
        let entries = parse(&file, Context::default()).unwrap_or_else(|error| panic!("{error}\n{file}"));
        let parsed = &entries[0].function;
        assert_eq!(parsed.target().spec(), function.target().spec());
        assert_eq!(parsed.all_operands(), function.all_operands());
        assert_eq!((parsed.insts(), parsed.edges()), (function.insts(), function.edges()));
        assert_eq!(entries[0].allocation.as_ref(), Some(&allocation));
        assert_eq!(write(parsed, Some(&allocation)), file);
    }
}

/// Returns the code blocks of docs/formats.md that are tagged with `language`.
pub(crate) fn read_doc_examples(language: &str) -> Vec<String> {
    let page = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/formats.md")).unwrap();
    let blocks = page.split("```").filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n'));
    blocks.map(String::from).collect()
}

fn parse_first_entry(file: &str) -> Entry {
    parse(file, Context::default()).unwrap_or_else(|error| panic!("{error}\n{file}")).remove(0)
}

fn round_trip(file: &str) -> String {
    let entry = parse_first_entry(file);
    write(&entry.function, entry.allocation.as_ref())
}

#[test]
fn doc_examples_are_valid() {
    let entries: Vec<Entry> = read_doc_examples("ra").iter().map(|file| parse_first_entry(file)).collect();
    assert!(entries.iter().any(|entry| entry.allocation.is_some()));
    for Entry { function, allocation, .. } in &entries {
        alloc_core::validate(function).unwrap();
        allocation.iter().for_each(|allocation| alloc_core::check(function, allocation).unwrap());
    }
    let sum = &entries[0];
    assert_eq!(
        sum.function.edges().iter().map(|edge| edge.probability).collect::<Vec<_>>(),
        [1.0, 0.9375, 0.0625]
    );
    assert_eq!((sum.line, sum.lines[InstId::new(1)]), (4, 6));
}

#[test]
fn line_endings_and_whitespace_do_not_matter() {
    let inline = format!(
        "ralab 1\ntarget inline\n{}end target\nfunction f {{\na:\n  %x:gpr = op\n}}\n",
        read_doc_examples("toml")[0]
    );
    for file in read_doc_examples("ra").into_iter().chain([inline]) {
        let variants = [
            file.replace('\n', "\r\n"),
            file.replace('\n', "\r"),
            file.replace('\n', " \t\n\n"),
            file.replace("  ", "\t"),
            format!("\u{feff}{}", file.trim_end()),
        ];
        variants.iter().for_each(|variant| assert_eq!(round_trip(variant), round_trip(&file)));
    }
}

#[test]
fn entry_count_is_optional_and_round_trips() {
    let create_file = |attributes: &str| format!("ralab 1\ntarget x86_64\nfunction f{attributes} {{\nb:\n}}");
    assert_eq!(parse_first_entry(&create_file("")).function.entry_count, None);
    assert!(!round_trip(&create_file("")).contains("entry-count"));
    for entry_count in [0, 7, u64::MAX] {
        let file = round_trip(&create_file(&format!(" [entry-count {entry_count}]")));
        assert_eq!(parse_first_entry(&file).function.entry_count, Some(entry_count));
    }
    let error = parse(&create_file(" [entry-count -1]"), Context::default()).unwrap_err();
    assert!(error.to_string().starts_with("line 3: expected an execution count"), "{error}");
}

#[test]
fn optimizes_size_round_trips() {
    for (attributes, expected) in [("", false), (" [optimizes-size]", true)] {
        let file = round_trip(&format!("ralab 1\ntarget x86_64\nfunction f{attributes} {{\nb:\n}}"));
        assert_eq!(parse_first_entry(&file).function.optimizes_size, expected, "{file}");
    }
}

#[test]
fn malformed_allocations_are_written_with_all_edits() {
    let Entry { function, allocation, .. } = parse_first_entry(&read_doc_examples("ra")[1]);
    let mut allocation = allocation.unwrap();
    allocation.locations.clear();
    allocation.dispositions.clear();
    allocation.edits.reverse();
    let file = write(&function, Some(&allocation));
    assert_eq!(parse_first_entry(&file).allocation.unwrap().edits.len(), 3, "{file}");
}

#[test]
fn any_name_round_trips() {
    let file = "ralab 1\ntarget x86_64\nfunction \"a \\\"b\\\" # {\\n\" {\nb:\n \"tied\"\n \"\"\n \"x=y\"\n copy [plain]\n}";
    let function = parse_first_entry(&round_trip(file)).function;
    assert_eq!(function.name, "a \"b\" # {\n");
    assert_eq!([1, 2, 3, 4].map(|inst| function.mnemonic(InstId::new(inst))), ["tied", "", "x=y", "copy"]);
    assert_eq!(function.insts()[InstId::new(4)].kind, alloc_core::InstKind::Plain);
}

#[test]
fn numbered_registers_keep_their_numbers() {
    let file = round_trip("ralab 1\ntarget x86_64\nfunction f {\nb:\n %x:gr8, %5:gr16, %05:gr32 = op\n}");
    assert!(file.contains("%6:gr8, %5:gr16, %7:gr32 = op"), "{file}");
}

#[test]
fn registers_are_renumbered_where_their_gaps_would_exceed_the_file_size() {
    let create_file = |number: u32, count: usize| {
        let function = format!("function f {{\nb:\n %x:gr8, %{number}:gr16, %5:gr32 = op\n}}\n");
        format!("ralab 1\ntarget x86_64\n{}", function.repeat(count))
    };
    let file = round_trip(&create_file(8_388_607, 1));
    assert!(file.contains("%2:gr8, %1:gr16, %0:gr32 = op"), "{file}");
    let entries = parse(&create_file(60_000, 2), Context::default()).unwrap();
    assert_eq!([0, 1].map(|index| entries[index].function.vreg_classes().len()), [60_002, 3]);
}

#[test]
fn errors_report_line_and_cause() {
    let valid_file = &read_doc_examples("ra")[0];
    for (original, replacement, message) in [
        ("ralab 1", "", "line 2: a function file starts with `ralab 1`"),
        ("ralab 1", "ralab 2", "line 1: this is version 2 of the format; ralab reads up to 1"),
        ("target x86_64", "", "line 4: a `target` line must come before the function"),
        ("target x86_64", "target inline\nversion = 1\nnam = 1\nend target", "line 4: unknown field `nam`"),
        ("%ptr:gr64", "%ptr", "line 6: `%ptr` needs a class where it first appears"),
        ("%ptr:gr64", "%99999999:gr64", "line 6: a function has at most 16777216 virtual registers"),
        ("load %ptr", "load %ptr:gr32", "line 11: `%ptr` is already of class `gr64`"),
        ("load %ptr", "load %ptr @$rax", "line 11: this belongs to an allocation"),
        ("load %ptr", "load %ptr, 8", "line 11: expected a register, such as `%x` or `$r0`, found `8`"),
        ("jne $eflags", "jne $eflag", "line 15: unknown register `eflag`; did you mean `eflags`?"),
        ("exit 1", "exot 1", "line 16: unknown block `exot`; did you mean `exit`?"),
        ("exit 1", "exit NaN", "line 16: an edge's weight is a number from 0 up"),
        ("exit:", "loop:", "line 17: there are two blocks called `loop`"),
        ("exit:", "", "line 18: a block's edges come last"),
        ("}", "", "line 20: the file ends before the function's `}`"),
    ] {
        let error =
            parse(&valid_file.replace(original, replacement), Context::default()).unwrap_err().to_string();
        assert!(error.starts_with(message), "{error}");
    }
}
