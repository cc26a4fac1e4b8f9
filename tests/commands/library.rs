//! Experiments that run inside the test process.

use std::fs;
use std::sync::mpsc;

use ralab::results::{Diff, Status};
use ralab::{Experiment, ExperimentRunner, Progress, Results, Workbench};

use crate::{TestDirectory, assert_contains, faulty, get_sample_mir};

fn create_runner() -> ExperimentRunner {
    ExperimentRunner::new(Workbench::default().with_optional(faulty::kind()))
}

/// Writes `text` to the file `name`, and returns an experiment with that input.
fn create_file_experiment(directory: &TestDirectory, name: &str, text: &str) -> Experiment {
    directory.write(name, text);
    Experiment { inputs: vec![directory.get_path(name).display().to_string()], ..Experiment::default() }
}

/// Every field of the rows but the times.
fn format_rows(results: &Results) -> Vec<String> {
    let format_row = |mut row: ralab::results::Row| {
        (row.alloc_ns, row.recorder) = (None, None);
        format!("{row:?}")
    };
    results.rows.iter().cloned().map(format_row).collect()
}

pub fn hangs_and_panics_become_rows(_: &TestDirectory) {
    let experiment = Experiment::parse(
        "inputs = ['sample:hash', 'gen:random:size=30']
        allocators = ['faulty']
        timeout = 3
        sweep = { fault = 'hang,panic,wrong,none' }",
    );
    let (sender, row_counts) = mpsc::channel();
    // With one thread, the run can finish only if the hanging allocator does not occupy that thread.
    let runner = create_runner().with_thread_count(1).with_observer(move |event| {
        if let Progress::JobFinished { rows } = event {
            sender.send(rows.len()).unwrap();
        }
    });
    let results = runner.run(&experiment.unwrap()).unwrap();

    let (injected, others): (Vec<_>, Vec<_>) =
        results.rows.iter().partition(|row| row.function == "compress");
    assert_eq!(
        Vec::from_iter(injected.iter().map(|row| row.status)),
        [Status::Timeout, Status::Panic, Status::Failed, Status::Ok]
    );
    assert_contains(&injected[0].message, "in compress: no checked allocation after 3 s");
    assert_contains(&injected[1].message, "injected");
    assert!(others.iter().all(|row| row.status == Status::Ok));
    assert_eq!(Vec::from_iter(row_counts.try_iter()), [16, 4]);
    let totals = &results.summary.overall["faulty:fault=hang"];
    assert_eq!((results.summary.failure_count, totals.functions, totals.compared), (3, 5, 4));
}

pub fn written_results_equal_those_of_the_command(directory: &TestDirectory) {
    let experiment = Experiment::parse("inputs = ['sample:hash']\ncost = { reload = 8 }").unwrap();
    let results = create_runner().run(&experiment).unwrap();
    let written = results.write_directory(directory.get_path("library")).unwrap();
    directory.run_ralab("bench --experiment library/experiment.toml --out command", 0);
    assert_eq!(directory.read_results("library"), directory.read_results("command"));
    assert_contains(&fs::read_to_string(written.report_path).unwrap(), "llvm-greedy");
    for (allocator, totals) in &results.summary.overall {
        let expected = &written.summary.overall[allocator];
        assert_eq!((totals.compared, totals.counts), (expected.compared, expected.counts));
        assert!((totals.cost_ratio.get().unwrap() - expected.cost_ratio.get().unwrap()).abs() < 1e-6);
    }
}

pub fn loaded_functions_are_not_read_again(directory: &TestDirectory) {
    let mut experiment = create_file_experiment(directory, "hash.mir", get_sample_mir("hash"));
    experiment.sweep.insert("regs".into(), "6,12".into());
    experiment.allocators = vec!["linear".into(), "faulty:fault=wrong".into()];
    let runner = create_runner();
    let expected = runner.run(&experiment).unwrap();
    let functions = runner.load_functions(&experiment).unwrap();
    fs::remove_file(directory.get_path("hash.mir")).unwrap();

    assert_eq!(functions.iter().count(), 8);
    let actual = runner.run_allocators(&functions, &experiment.allocators).unwrap();
    assert_eq!(format_rows(&actual), format_rows(&expected));
    assert_eq!(actual.summary.failure_count, 2);
    let greedy = runner.run_allocators(&functions, &["greedy"]).unwrap();
    let diff = Diff::from_rows(actual.rows, greedy.rows, Some(["linear", "greedy"])).unwrap();
    assert_eq!(diff.lines[0].change.common, 8);

    let functions = runner.load_functions(&Experiment::parse("inputs = ['sample:hash']").unwrap()).unwrap();
    let defaults = runner.run_allocators(&functions, &[] as &[&str]).unwrap();
    assert_eq!(defaults.summary.overall["llvm-greedy"].compared, 4);
}

pub fn unreadable_inputs_are_reported(directory: &TestDirectory) {
    let experiment = create_file_experiment(directory, "invalid.mir", "not MIR");
    let runner = create_runner();
    let functions = runner.load_functions(&experiment).unwrap();
    for results in [runner.run(&experiment), runner.run_allocators(&functions, &["greedy", "linear"])] {
        let results = results.unwrap();
        assert_eq!((results.input_errors.len(), results.summary.failure_count), (1, 2));
        assert_contains(&results.input_errors[0], "invalid.mir:1");
    }
    fs::remove_file(directory.get_path("invalid.mir")).unwrap();
    assert_contains(&runner.run(&experiment).unwrap_err().to_string(), "cannot read");
}
