use crate::{Row, TestDirectory, assert_contains, faulty, get_sample_mir, run_command};

fn sum_column(rows: &[Row], column: &str) -> f64 {
    rows.iter().map(|row| row[column].parse::<f64>().unwrap()).sum()
}

pub fn the_sample_needs_no_tools(directory: &TestDirectory) {
    for target in ["x86_64", "aarch64", "riscv64", "s390x", "wasm32"] {
        let output =
            run_command(directory.build_command(&format!("bench --target {target}")).env("PATH", ""), 0);
        let rows = directory.read_results("ralab-out");
        for row in &rows {
            assert_eq!((&*row["target"], &*row["status"]), (target, "ok"));
        }
        assert_eq!(output.contains("against llvm-greedy"), target != "wasm32");
        assert_eq!(output.contains("csr-first-time-cost=32768"), target != "wasm32");
        let json: serde_json::Value =
            serde_json::from_str(&directory.read("ralab-out/results.json")).unwrap();
        assert_eq!(json["rows"].as_array().unwrap().len(), rows.len());
    }
    let header =
        "workload,function,target,allocator,status,instrs,spills,reloads,copies,remats,cost,alloc_ns,";
    assert!(directory.read("ralab-out/results.csv").starts_with(header));
    assert_eq!(directory.read("ralab-out/report.html").matches("<svg").count(), 7);
    assert!(std::fs::read(directory.get_path("ralab-out/counts.png")).unwrap().starts_with(b"\x89PNG"));
}

pub fn only_times_depend_on_jobs(directory: &TestDirectory) {
    directory.run_ralab("bench --jobs 1 --out one", 0);
    directory.run_ralab("bench --jobs 5 --repeat 2 --out five", 0);
    assert_eq!(directory.read_results("one"), directory.read_results("five"));
}

pub fn faults_become_rows(directory: &TestDirectory) {
    directory.run_ralab(
        "bench sample:hash sample:parser -a faulty --sweep fault=none,panic,hang,wrong --timeout 3",
        1,
    );
    let (injected, others): (Vec<_>, Vec<_>) =
        directory.read_results("ralab-out").into_iter().partition(|row| row["function"] == "compress");
    assert_eq!(
        Vec::from_iter(injected.iter().map(|row| &row["status"])),
        ["ok", "panic", "timeout", "failed"]
    );
    assert_contains(&injected[1]["message"], "injected");
    assert!(others.len() > 20 && others.iter().all(|row| row["status"] == "ok"));
}

pub fn invalid_function_or_file_does_not_stop_the_run(directory: &TestDirectory) {
    directory.write("inputs/a.mir", &get_sample_mir("hash").replacen(" = ADD32rr ", " = NONSENSE ", 1));
    assert_contains(&directory.run_ralab("bench inputs -a greedy", 1), "NONSENSE");
    let statuses =
        || Vec::from_iter(directory.read_results("ralab-out").into_iter().map(|row| row["status"].clone()));
    assert_eq!(statuses(), ["failed", "ok", "ok", "ok"]);

    directory.write("inputs/b.mir", "not MIR");
    assert_contains(&directory.run_ralab("bench inputs/b.mir -a greedy", 2), "b.mir:1");
    assert_eq!(statuses().len(), 4, "a run without a readable input keeps the earlier results");
    directory.run_ralab("bench inputs -a greedy", 2);
    assert_eq!(statuses(), ["failed", "ok", "ok", "ok", "failed"]);
}

pub fn an_interrupted_run_resumes(directory: &TestDirectory) {
    directory.write("first.mir", get_sample_mir("codec"));
    directory.write("second.mir", get_sample_mir("numeric"));
    let line = "bench first.mir second.mir sample:hash -a faulty:fault=exit --jobs 1";
    run_command(directory.build_command(line).env(faulty::EXIT_VARIABLE, "1"), 130);
    assert!(!directory.get_path("ralab-out/results.csv").exists());

    directory.write("second.mir", get_sample_mir("parser"));
    assert_contains(&directory.run_ralab(line, 0), "Resumed: 1 of 3");
    directory.run_ralab(&format!("{line} --out whole"), 0);
    assert_eq!(directory.read_results("ralab-out"), directory.read_results("whole"));
}

pub fn merged_shards_equal_an_unsharded_run(directory: &TestDirectory) {
    directory.run_ralab("bench --out whole", 0);
    for shard in 1..=3 {
        directory.run_ralab(&format!("bench --shard {shard}/3 --out {shard}"), 0);
    }
    directory.run_ralab("merge 3 1 2 --out merged", 0);
    assert_eq!(directory.read_results("merged"), directory.read_results("whole"));

    assert_contains(&directory.run_ralab("merge 1 3", 2), "shard 2/3 is missing");
    assert_contains(&directory.run_ralab("merge 1 1 2 3", 2), "shard 1/3 is given twice");
    assert_contains(&directory.run_ralab("bench --shard 2/3 --out 1", 2), "holds shard 1/3");
    directory.run_ralab("bench --shard 2/3 --regs 9 --out other", 0);
    assert_contains(&directory.run_ralab("merge 1 other 3", 2), "different runs");
}

pub fn sweeps_are_plotted_and_can_be_repeated(directory: &TestDirectory) {
    directory.write("study/hash.mir", get_sample_mir("hash"));
    let experiment = r#"
        inputs = ["hash.mir", "gen:random:size=60"]
        allocators = ["greedy", "linear"]
        cost = { reload = 8 }
        sweep = { lcr-max-depth = [0, 5], regs = "6,8", seed = "1..3" }"#;
    directory.write("study/sweep.toml", experiment);
    directory.run_ralab("bench --experiment study/sweep.toml --out first", 0);
    let rows = directory.read_results("first");
    let (functions, register_counts, allocators) = (4 + 3, 2, 2 + 1);
    assert_eq!(rows.len(), functions * register_counts * allocators);
    assert!((sum_column(&rows, "cost_reloads") / sum_column(&rows, "weighted_reloads") - 8.0).abs() < 1e-3);
    for name in ["lcr-max-depth", "regs", "seed"] {
        assert_contains(&directory.read(&format!("first/sweep-{name}-cost.svg")), "linear");
    }

    directory.run_ralab("bench --experiment first/experiment.toml --out again", 0);
    assert_eq!(sum_column(&directory.read_results("again"), "cost"), sum_column(&rows, "cost"));
    directory.run_ralab("diff first again --max-cost-ratio 1", 0);
}

pub fn diff_fails_on_a_regression(directory: &TestDirectory) {
    directory.run_ralab("bench sample:hash sample:parser -a greedy --out before", 0);
    directory.run_ralab("bench sample:hash sample:parser -a greedy --regs 5 --out costly", 0);
    directory.run_ralab("bench sample:hash -a greedy --out fewer", 0);
    directory.run_ralab("bench sample:hash -a faulty:fault=wrong --out broken", 1);
    assert_contains(&directory.run_ralab("diff before costly", 0), "stream_block");
    assert_contains(
        &directory.run_ralab("diff before costly --max-cost-ratio 1.01", 1),
        "greedy on hash: cost ratio",
    );
    directory.run_ralab("diff costly before --max-cost-ratio 1.01", 0);
    assert_contains(&directory.run_ralab("diff before fewer --max-cost-ratio 1.01", 1), "missing");
    assert_contains(&directory.run_ralab("diff before broken", 2), "--pair");
    assert_contains(
        &directory.run_ralab("diff before broken --pair greedy faulty:fault=wrong", 1),
        "1 newly failed",
    );

    let header =
        "workload,function,target,allocator,status,instrs,spills,reloads,copies,remats,cost,alloc_ns";
    for (name, times) in [("old.csv", [100, 100]), ("new.csv", [150, 300])] {
        directory.write(
            name,
            &format!("{header}\nw,f,t,a,ok,1,,,,,0,{}\nw,g,t,a,ok,1,,,,,0,{}", times[0], times[1]),
        );
    }
    assert_contains(&directory.run_ralab("diff old.csv new.csv --max-time-ratio 1.4", 1), "1.500 to 3.000");
    directory.run_ralab("diff old.csv new.csv --max-time-ratio 2", 0);
}

pub fn diff_reads_results_saved_by_a_spreadsheet(directory: &TestDirectory) {
    let header =
        "workload,function,target,allocator,status,instrs,spills,reloads,copies,remats,cost,alloc_ns";
    let row = "w,f,t,a,ok,189,4,7,6,11,2.5,120000000";
    directory.write("before.csv", &format!("{header}\nw,f,t,a,ok,189,0,0,0,0,0.75,60000000\n"));
    let compare_with = |text: &str, status| {
        directory.write("after.csv", text);
        directory.run_ralab("diff before.csv after.csv", status)
    };
    let original = format!("{header}\n{row}\n");
    let expected = compare_with(&original, 0);
    assert_contains(&Vec::from_iter(expected.split_whitespace()).join(" "), "f 189 0.75 2.50 2.00");
    for saved in [
        format!("{header}\nw,f,t,a,ok,189.0,4.0,7.00,6.0,11.0,2.50,1.2E+08\n"),
        format!("\u{feff}{header}\r\n{row}\r\n,,,,,,,,,,,\r\n  \r\n"),
        format!(",{header}\n0,{row}\n"),
        original.replace(',', ", "),
        original.replace(",f,", ",\"f\",").replace(',', "  , "),
        original.replace(',', "\t"),
        original.replace(',', ";"),
        original.replace(',', ";").replace('.', ","),
    ] {
        assert_eq!(compare_with(&saved, 0), expected, "{saved}");
    }
    for (cell, message) in [
        ("189.5", "after.csv:2: `189.5` in column instrs is not a non-negative integer"),
        ("-189", "after.csv:2: `-189` in column instrs is not a non-negative integer"),
        ("\"1,890\"", "after.csv:2: `1,890` in column instrs is not a number"),
        ("1,890", "after.csv:2: the row has 13 cells, but the header has 12"),
    ] {
        assert_contains(&compare_with(&original.replace("189", cell), 2), message);
    }
}

pub fn corrupt_journal_entries_are_recomputed(directory: &TestDirectory) {
    let line = "bench sample:codec sample:hash -a faulty:fault=exit --jobs 1";
    run_command(directory.build_command(line).env(faulty::EXIT_VARIABLE, "1"), 130);
    let entries = Vec::from_iter(directory.get_path("ralab-out/.partial").read_dir().unwrap());
    assert_eq!(entries.len(), 1);
    std::fs::write(entries[0].as_ref().unwrap().path(), "").unwrap();
    assert!(!directory.run_ralab(line, 0).contains("Resumed"));
    assert!(directory.read_results("ralab-out").iter().any(|row| row["workload"] == "codec"));
}

pub fn custom_columns_survive_resume_merge_and_diff(directory: &TestDirectory) {
    let read_header =
        |out: &str| directory.read(&format!("{out}/results.csv")).lines().next().unwrap().to_owned();
    let line = "bench sample:codec sample:hash -a linear -a faulty:fault=exit,statistics=custom --jobs 1";
    directory.run_ralab("bench gen:random:size=30 -a linear --out builtin", 0);
    assert!(
        read_header("builtin")
            .ends_with(",message,llvm_release,llvm_compile,entry_count,weak_linkage,estimated_size")
    );
    directory.run_ralab(&format!("{line} --out whole"), 0);
    assert_eq!(read_header("whole"), read_header("builtin") + ",n_merged,n_visited,coalesce_ns");
    for row in directory.read_csv("whole/results.csv") {
        let count = row["function"].len().to_string();
        let expected = match (&*row["allocator"], &*row["function"]) {
            ("linear", _) => ("", "", false),
            (_, "compress") => (&*count, "", true),
            _ => ("", &*count, false),
        };
        assert_eq!((&*row["n_merged"], &*row["n_visited"], !row["coalesce_ns"].is_empty()), expected);
    }
    assert_contains(&directory.read("whole/results.json"), "\"n_merged\":8,");

    run_command(
        directory.build_command(&format!("{line} --out resumed")).env(faulty::EXIT_VARIABLE, "1"),
        130,
    );
    assert_contains(&directory.run_ralab(&format!("{line} --out resumed"), 0), "Resumed: 1 of 2");
    for shard in 1..=2 {
        directory.run_ralab(&format!("{line} --shard {shard}/2 --out {shard}"), 0);
    }
    assert_ne!(read_header("1"), read_header("2"));
    directory.run_ralab("merge 1 2 --out merged", 0);
    for out in ["resumed", "merged"] {
        assert_eq!(read_header(out), read_header("whole"));
        assert_eq!(directory.read_results(out), directory.read_results("whole"));
    }
    directory.run_ralab("diff 1 whole --max-cost-ratio 1", 0);
    // This also pads the commas inside the quoted allocator spec.
    directory.write("padded.csv", &directory.read("whole/results.csv").replace(',', ", "));
    assert_eq!(directory.run_ralab("diff whole padded.csv", 0), directory.run_ralab("diff whole whole", 0));
}

pub fn help_lists_the_cost_names(directory: &TestDirectory) {
    let help = directory.run_ralab("bench --help", 0);
    assert!(help.starts_with("Compare allocators"), "{help}");
    let names = help.split_once("[names: ").unwrap().1.split_once(']').unwrap().0;
    assert_contains(names, "cross-bank-copy");
    let costs = Vec::from_iter(names.split(',').map(|name| format!("{}=1", name.trim()))).join(",");
    directory.run_ralab(&format!("alloc gen:random:size=30 --cost {costs}"), 0);
}

pub fn names_are_escaped(directory: &TestDirectory) {
    directory.write("=<b>&.mir", get_sample_mir("hash"));
    directory.run_ralab("bench '=<b>&.mir'", 0);
    assert_eq!(directory.read_results("ralab-out")[0]["workload"], "'=<b>&");
    for file in ["report.html", "counts.svg"] {
        let text = directory.read(&format!("ralab-out/{file}"));
        assert!(text.contains("=&lt;b&gt;&amp;") && !text.contains("<b>"), "{file}");
    }
}

pub fn invalid_arguments_are_reported(directory: &TestDirectory) {
    directory.write("typo.toml", "\nallocator = []");
    directory.write("future.toml", "version = 2\nnovelty = 1");
    directory.write("empty.toml", "");
    for (arguments, expected) in [
        ("-a gredy", "did you mean `greedy`"),
        ("-a zzzzzz", "unknown allocator `zzzzzz` (`ralab"),
        ("-a greedy -a greedy", "given twice"),
        ("--sweep huge-size=1,2", "did you mean `huge-size-for-split`"),
        ("--sweep regs=0..4", "at least 1"),
        ("--sweep regs=1..999999999999", "more than 100000 values"),
        ("--sweep seed=1,2", "no input is gen:FAMILY"),
        ("--cost reloads=1", "unknown field `reloads`"),
        ("--cost reload=-1", "must be from 0"),
        ("-a greedy --baseline linear", "not among the allocators"),
        ("--shard 0/2", "from 1 to N"),
        ("--experiment typo.toml", "line 2"),
        ("--experiment future.toml", "version 2"),
        ("--experiment empty.toml", "sets nothing"),
    ] {
        assert_contains(&directory.run_ralab(&format!("bench {arguments}"), 2), expected);
    }
    assert!(!directory.get_path("ralab-out").exists());
}
