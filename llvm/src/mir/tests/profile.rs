//! Profile metadata and size attributes in the IR.

use alloc_core::Function;

use super::Module;

/// Reads a function with the attributes and metadata `attachments`, in a module with the lines `nodes`.
fn read_function(attachments: &str, nodes: &[&str]) -> Function {
    let text = format!(
        "--- |\n  define void @f() {attachments} {{\n    ret void\n  }}\n  {}\n...\n\
         ---\nname: f\nbody: |\n  bb.0:\n    RET 0\n...\n",
        nodes.join("\n  ")
    );
    Module::parse(&text).unwrap().read(0).unwrap().function
}

#[test]
fn the_entry_count_comes_from_the_attached_node() {
    let nodes = [
        r#"!1 = !{!"function_entry_count", i64 0}"#,
        r#"!12 = !{!"function_entry_count", i64 5000000000}"#,
        r#"!2 = !{!"function_entry_count", i64 7, i64 -123}"#,
        r#"!3 = !{!"function_entry_count", i64 -1}"#,
        r#"!4 = !{!"synthetic_function_entry_count", i64 10}"#,
    ];
    for (attachments, expected) in [
        ("!prof !1", Some(0)),
        ("#0 !dbg !1 !prof !12 !section_prefix !2", Some(5_000_000_000)),
        ("!prof !2", Some(7)),
        ("!prof !3", None),
        ("!prof !4", None),
        ("!prof !5", None),
        ("!dbg !1", None),
        ("", None),
    ] {
        assert_eq!(read_function(attachments, &nodes).entry_count, expected, "{attachments}");
    }
}

#[test]
fn optsize_and_minsize_functions_optimize_size() {
    let groups = ["attributes #0 = { nounwind }", "attributes #1 = { nounwind optsize }"];
    for (attributes, expected) in [("", false), ("#0", false), ("#1", true), ("minsize", true)] {
        assert_eq!(read_function(attributes, &groups).optimizes_size, expected, "{attributes}");
    }
}
