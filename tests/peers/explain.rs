use std::fs;
use std::path::Path;

use crate::run_ralab;

pub const HOSTILE_NAME: &str = r#""</script><img src=x onerror=\"document.title='ran'\">""#;

/// Four values that a call forces out of their registers, then `padding` more instructions.
pub fn write_input(directory: &Path, padding: usize) {
    let defs: String = (0..4).map(|value| format!("%{value}:fr64 = {HOSTILE_NAME}\n")).collect();
    let body = format!(
        "{defs}call [frame, mask csr_64]\n{}ret %0, %1, %2, %3 [terminator]",
        "nop\n".repeat(padding)
    );
    let file = format!("ralab 1\ntarget x86_64\nfunction {HOSTILE_NAME} {{\nentry:\n{body}\n}}\n");
    fs::write(directory.join("input.ra"), file).unwrap();
}

#[test]
fn names_from_the_input_never_become_markup() {
    let directory = tempfile::tempdir().unwrap();
    write_input(directory.path(), 0);
    run_ralab(directory.path(), &["explain", "input.ra", "-o", "page.html"], 0);
    let page = fs::read_to_string(directory.path().join("page.html")).unwrap();
    assert!(page.contains("&lt;img") && !page.contains("<img"));
}

#[test]
fn pressure_is_counted_in_whole_registers() {
    for (target, classes, expected_class) in
        [("x86_64", ["gr8", "gr64", "gr64"], "gr64"), ("aarch64", ["qq", "fpr128", "fpr64"], "fpr128")]
    {
        let directory = tempfile::tempdir().unwrap();
        let [a, b, c] = classes;
        let body = format!("%a:{a} = load\n%b:{b} = load\n%c:{c} = load\nret %a, %b, %c [terminator]");
        let file = format!("ralab 1\ntarget {target}\nfunction f {{\nentry:\n{body}\n}}\n");
        fs::write(directory.path().join("input.ra"), file).unwrap();
        run_ralab(directory.path(), &["explain", "input.ra", "-o", "page.html"], 0);
        let page = fs::read_to_string(directory.path().join("page.html")).unwrap();
        let data = page.split_once("application/json\">").unwrap().1.split_once("</script>").unwrap().0;
        let series = &serde_json::from_str::<serde_json::Value>(data).unwrap()["pressure"][0];
        assert_eq!(series["name"], expected_class);
        assert_eq!(series["levels"][4], if a == "qq" { 4.0 } else { 3.0 }, "{series}");
    }
}

#[test]
fn a_function_must_be_named_and_the_nearest_is_suggested() {
    let directory = tempfile::tempdir().unwrap();
    assert!(run_ralab(directory.path(), &["explain", "sample:hash"], 2).contains("name one with --function"));
    let file = "ralab 1\ntarget x86_64\nfunction _ZN3Foo3barEi {\nentry:\nret [terminator]\n}\n";
    fs::write(directory.path().join("input.ra"), file).unwrap();
    let message = run_ralab(directory.path(), &["explain", "input.ra", "--function", "Foo::baz(int)"], 2);
    assert!(message.contains("did you mean `Foo::bar(int)`?"), "{message}");
    run_ralab(directory.path(), &["explain", "input.ra", "--function", "Foo::bar(int)"], 0);
}
