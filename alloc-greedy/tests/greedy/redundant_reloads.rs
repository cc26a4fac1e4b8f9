use alloc_core::EditKind::{Copy, Reload, Spill};

use super::*;

/// Allocates `suffix` after a call that forces `%x` to be spilled, with splitting disabled.
fn allocate_after_call(suffix: &str, options: &str) -> Outcome {
    let body = format!("entry:\n%x:r = load\ncall [mask all]\n{suffix}\nret [terminator]");
    let no_splits = "region-split=false,block-split=false,local-split=false,instruction-split=false";
    allocate(&parse_function(&body), &format!("{no_splits},{options}"))
}

#[test]
fn a_value_that_is_still_in_its_register_is_not_reloaded() {
    let in_a_loop = "use %x\n-> head\nhead:\nwork\nuse %x\nbranch [terminator]\n-> head 9, exit 1\nexit:";
    for suffix in ["use %x\nwork\nuse %x", in_a_loop] {
        assert_eq!(allocate_after_call(suffix, "reuse-leftovers=true").score.count.reloads, 1);
        assert_eq!(allocate_after_call(suffix, "reuse-leftovers=false").score.count.reloads, 2);
    }
}

#[test]
fn a_value_that_is_still_in_another_register_is_copied() {
    let edits = allocate_after_call("$a0 = fixed_def\nuse %x, $a0\nwork\nuse %x", "").allocation.edits;
    let kinds = Vec::from_iter(edits.into_iter().map(|edit| edit.kind));
    std::assert_matches!(kinds[..], [Spill { .. }, Reload { .. }, Copy { .. }]);
}

#[test]
fn a_value_is_reloaded_if_any_path_redefines_it_or_clobbers_its_register() {
    let count_reloads = |side: &str| {
        let suffix = format!(
            "use %x\nbranch [terminator]\n-> side 1, join 1\nside:\n{side}\n-> join\njoin:\nwork\nuse %x"
        );
        allocate_after_call(&suffix, "").score.count.reloads
    };
    assert_eq!(count_reloads("work"), 1);
    for change in ["call [mask all]", "$a0 = clobber", "fold %x = store"] {
        assert_eq!(count_reloads(change), 2, "{change}");
    }
}
