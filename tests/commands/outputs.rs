//! What each command may overwrite, and the command lines that it prints.

use std::fs::{self, File};

use crate::{TestDirectory, assert_contains, get_sample_mir};

const EXPERIMENT: &str = "# My study\ninputs = ['gen:random:size=30']\nallocators = ['greedy', 'linear']\n";
const USER_DATA: &str = "user data";
const REDUCE_FAILURE: &str = "reduce sample:hash --function compress -a faulty:fault=panic";

pub fn bench_keeps_the_experiment_file(directory: &TestDirectory) {
    directory.write("experiment.toml", EXPERIMENT);
    for arguments in ["-e experiment.toml -a greedy", "gen:random:size=30 -a linear"] {
        assert_contains(
            &directory.run_ralab(&format!("bench {arguments} -o ."), 0),
            "experiment-2.toml repeats",
        );
        assert_eq!(directory.read("experiment.toml"), EXPERIMENT);
    }
    directory.run_ralab("bench -e experiment-2.toml -o out", 0);
    assert_eq!(directory.read_results("out"), directory.read_results("."));

    // A generated experiment file is replaced by the next run, unless it is that run's input or was edited.
    directory.run_ralab("bench gen:random:size=31 -a linear -o out", 0);
    let generated = directory.read("out/experiment.toml");
    assert_contains(&generated, "size=31");
    directory.run_ralab("bench -e out/experiment.toml -o out", 0);
    assert!(!directory.get_path("out/experiment-2.toml").exists());
    directory.run_ralab("bench -e out/experiment.toml -a greedy -o out", 0);
    assert_eq!(directory.read("out/experiment.toml"), generated);
    let edited = directory.read("out/experiment-2.toml") + "# A note\n";
    directory.write("out/experiment-2.toml", &edited);
    directory.run_ralab("bench gen:random:size=32 -a linear -o out", 0);
    assert_eq!(directory.read("out/experiment-2.toml"), edited);
}

pub fn generated_files_never_replace_user_files(directory: &TestDirectory) {
    let bench = "bench gen:random:size=30 -a linear -o .";
    directory.run_ralab("bench gen:random:size=30 -a linear --shard 1/1 -o shard", 0);
    directory.write(".partial/notes.txt", USER_DATA);
    let result_files = ["results.csv", "results.json", "run.json", "report.html", "counts.png"];
    let cases: [(&[&str], &[&str]); 3] = [
        (&[bench, "merge shard -o ."], &result_files),
        (&["explain gen:random:size=30"], &["ralab-out/explain.html"]),
        (
            &[REDUCE_FAILURE, "reduce gen:random:size=30 -a linear -a greedy --cost-ratio 0.5"],
            &["reduced.ra"],
        ),
    ];
    for (lines, names) in cases {
        for name in names {
            directory.write(name, USER_DATA);
            for line in lines {
                assert_contains(&directory.run_ralab(line, 2), &format!("{name}, which ralab did not write"));
                assert_eq!(directory.read(name), USER_DATA);
            }
            fs::remove_file(directory.get_path(name)).unwrap();
            assert!(
                names.iter().all(|name| !directory.get_path(name).exists()),
                "a refused command wrote a file"
            );
        }
        // Each command replaces the files that the previous one generated.
        for line in lines.iter().chain(&lines[..1]) {
            directory.run_ralab(line, 0);
        }
    }
    assert_eq!(directory.read(".partial/notes.txt"), USER_DATA);
}

pub fn named_outputs_never_replace_inputs(directory: &TestDirectory) {
    let target = include_str!("../checker/toy.toml");
    directory.write("inputs/hash.mir", get_sample_mir("hash"));
    directory.write("toy.toml", target);
    for line in [
        "alloc inputs -o inputs/hash.mir",
        "alloc ./inputs/hash.mir -o inputs/../inputs/hash.mir",
        "explain inputs -f compress -o inputs/hash.mir",
        "reduce inputs -o inputs/hash.mir",
        "alloc gen:random --target toy.toml -o toy.toml",
        "explain gen:random --target toy.toml -o toy.toml",
        "reduce gen:random --target toy.toml -o toy.toml",
        "gen random --target toy.toml -o toy.toml",
    ] {
        assert_contains(&directory.run_ralab(line, 2), "would replace the input");
    }
    assert_eq!(directory.read("inputs/hash.mir"), get_sample_mir("hash"));
    assert_eq!(directory.read("toy.toml"), target);
}

pub fn output_extensions_match_the_format(directory: &TestDirectory) {
    for (line, names) in [
        ("gen random", ["x.mir", "x.MIR", "x.ll", "x.toml"]),
        ("alloc sample:hash", ["x.s", "x.o", "x.c", "x.html"]),
        ("explain gen:random", ["x.mir", "x.ra", "x.svg", "x.json"]),
        ("reduce gen:random", ["x.mir", "x.c", "x.bc", "x.rs"]),
    ] {
        for name in names {
            assert_contains(&directory.run_ralab(&format!("{line} -o {name}"), 2), "the output is not in .");
            assert!(!directory.get_path(name).exists());
        }
    }
    for name in ["x.ra", "x.txt"] {
        directory.write(name, USER_DATA);
        directory.run_ralab(&format!("gen random -o {name}"), 0);
        assert_eq!(directory.read(name), directory.run_ralab("gen random -o -", 0));
    }
}

pub fn a_locked_output_directory_is_refused(directory: &TestDirectory) {
    directory.run_ralab("bench gen:random:size=30 -a linear --shard 1/1 -o shard", 0);
    directory.write("out/.ralab-bench.lock", "");
    let lock = File::open(directory.get_path("out/.ralab-bench.lock")).unwrap();
    lock.lock().unwrap();
    for line in ["bench gen:random:size=30 -o out", "merge shard -o out"] {
        assert_contains(&directory.run_ralab(line, 2), "another run is writing to out");
    }
    lock.unlock().unwrap();
    directory.run_ralab("merge shard -o out", 0);
    assert!(!directory.get_path("out/.ralab-bench.lock").exists());
}

pub fn printed_commands_accept_leading_dashes(directory: &TestDirectory) {
    let find_command = |output: &str, subcommand: &str| {
        let start = output.rfind(&format!(" {subcommand} ")).unwrap_or_else(|| panic!("{output}"));
        output[start..].lines().next().unwrap().to_owned()
    };
    let function = directory.run_ralab("gen random --size 200", 0);
    directory.write("-input.ra", &function.replace("function random-200-0", "function \"-[View draw:]\""));
    let output = directory.run_ralab("bench -a greedy -a linear -- -input.ra", 0);
    directory.run_ralab(&find_command(&output, "explain"), 0);
    assert_contains(&directory.read("explain.html"), "-[View draw:]");

    let output = directory.run_ralab(&format!("{REDUCE_FAILURE} --output=-small.ra"), 0);
    assert_contains(&directory.run_ralab(&find_command(&output, "fuzz"), 1), "injected");
}
