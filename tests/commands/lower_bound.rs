//! `ralab bench --lower-bound`.

use crate::{Row, TestDirectory, assert_contains};

pub fn the_lower_bound_follows_the_settings(directory: &TestDirectory) {
    let sum_bounds = |arguments: &str| {
        let output =
            directory.run_ralab(&format!("bench sample:parser -a greedy --lower-bound {arguments}"), 0);
        assert_contains(&output, " gap ");
        let rows = directory.read_results("ralab-out");
        let get_number = |row: &Row, column: &str| row[column].parse::<f64>().unwrap();
        for row in &rows {
            assert!(get_number(row, "lower_bound") <= get_number(row, "cost"), "{row:?}");
        }
        rows.iter().map(|row| get_number(row, "lower_bound")).sum::<f64>()
    };
    let default_bound = sum_bounds("");
    assert!(default_bound > 0.0 && sum_bounds("--regs 6") > default_bound);
    assert!(sum_bounds("--cost reload=1,restore=1") < default_bound);

    directory.run_ralab("bench sample:parser -a greedy", 0);
    assert!(directory.read_results("ralab-out").iter().all(|row| row["lower_bound"].is_empty()));
}
