import pytest
from tables import parse_run_means, parse_summary, replace_tables


def test_cells_are_matched_to_columns_when_some_are_blank():
    summary = """\
Cost ratio against llvm-greedy:
 workload  allocator       functions  cost ratio  over 2x
 lua       greedy                634       0.807
 (all)     linear     2,313 of 2,315       0.871       25

Functions that lose most:
"""
    assert parse_summary(summary.splitlines()) == [
        {"workload": "lua", "allocator": "greedy", "functions": "634", "cost ratio": "0.807"},
        {
            "workload": "(all)",
            "allocator": "linear",
            "functions": "2,313 of 2,315",
            "cost ratio": "0.871",
            "over 2x": "25",
        },
    ]


def test_the_means_of_both_run_tables_are_joined():
    summary = """\
 program  allocator  status  code bytes  ratio  instructions  ratio  data refs  ratio  spill traffic  ratio
 lua               greedy  ok      191,502  1.0197  420,247  0.9755  152,890  0.9056  30,112  0.7000
 (geometric mean)  greedy  ok               1.0058           0.9924           0.9656          0.8126

 (geometric mean)  greedy             0.991  0.975 to 1.008  not significant
"""
    assert list(parse_run_means(summary.splitlines())["greedy"].values()) == [
        "1.006",
        "0.992",
        "0.966",
        "0.813",
        "0.991 (0.975 to 1.008), not significant",
    ]


def test_only_the_text_between_markers_is_replaced():
    document = "before\n<!-- table cost -->\n| old |\n<!-- end -->\nafter\n"
    updated = replace_tables(document, {"cost": lambda: [["name", "ratio"], ["greedy", "0.7"]]})
    assert updated == document.replace("| old |", "| name | ratio |\n| --- | --- |\n| greedy | 0.7 |")


def test_a_table_without_rows_is_an_error():
    with pytest.raises(ValueError, match="table `cost` has no rows"):
        replace_tables("<!-- table cost --><!-- end -->", {"cost": lambda: [["name"]]})
