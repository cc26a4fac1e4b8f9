mod recovery;

use std::fs;
use std::path::Path;

use alloc_core::Recorder;
use alloc_core::cost::score;
use ralab::peers::llvm::LlvmOutput;
use ralab_llvm::mir::Module;
use ralab_llvm::toolchain::{Machine, Toolchain};
use workloads::sample;

use crate::run_ralab;

const MACHINES: [Machine; 4] = [Machine::X86_64, Machine::Aarch64, Machine::Riscv64, Machine::S390x];
const SAMPLE_FUNCTION_COUNT: u32 = 26;
const TUNED: &str = "llvm-greedy:regalloc-csr-first-time-cost=16384";
const PARSER_SOURCE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/workloads/sample/parser.c");

/// A native allocation can be scored both directly and through MIR, which is the path for LLVM's output.
#[test]
fn an_allocation_scores_the_same_once_it_is_written_as_mir() {
    let mut allocator = alloc_greedy::kind().build("split-critical-edges=false").unwrap();
    for machine in MACHINES {
        let (mut error, mut function_count, mut split_edge_count) = (0.0, 0, 0);
        for program in sample::PROGRAMS {
            let module = Module::parse(sample::get_input_mir(machine, program).unwrap()).unwrap();
            let inputs: Vec<_> = (0..module.len()).map(|index| module.read(index).unwrap()).collect();
            let (mut written, mut direct) = (module.header().to_owned(), Vec::new());
            for input in &inputs {
                let allocation = allocator.allocate(&input.function, &mut Recorder::default()).unwrap();
                written += &input.write(&allocation).unwrap();
                direct.push(score(&input.function, &allocation));
            }
            let output = LlvmOutput::from_mir(written, sample::RELEASE);
            let read_back = output.score(&inputs.iter().collect::<Vec<_>>()).unwrap();
            let allocated = output.parse_module().unwrap();
            for (index, (direct, read_back)) in direct.iter().zip(read_back).enumerate() {
                function_count += 1;
                // LLVM splits no edge, so only a function with its input's blocks can be read back.
                if allocated.listing(index).unwrap().blocks.len() != inputs[index].parsed().blocks.len() {
                    split_edge_count += 1;
                    continue;
                }
                let read_back = read_back.unwrap_or_else(|error| panic!("{machine}, {program}: {error:#}"));
                error += (read_back.score.cost().ln_1p() - direct.cost().ln_1p()).abs();
            }
        }
        assert_eq!(function_count, SAMPLE_FUNCTION_COUNT, "{machine}");
        assert!(split_edge_count <= 2, "{machine}: {split_edge_count} functions have a split edge");
        assert!(
            error / f64::from(function_count - split_edge_count) < 0.02,
            "{machine}: total error {error}"
        );
    }
}

/// The cells of a column of `results.csv`, for one allocator, which must have rows.
fn read_column(results: &Path, allocator: &str, name: &str) -> Vec<String> {
    let mut reader = csv::Reader::from_path(results).unwrap();
    let rows = reader.deserialize::<std::collections::HashMap<String, String>>().map(Result::unwrap);
    let cells = Vec::from_iter(rows.filter(|row| row["allocator"] == allocator).map(|row| row[name].clone()));
    assert!(!cells.is_empty(), "{allocator} has no rows");
    cells
}

fn assert_all_equal(results: &Path, allocator: &str, name: &str, expected: &str) {
    let cells = read_column(results, allocator, name);
    assert!(cells.iter().all(|cell| cell == expected), "{allocator}, {name}: {cells:?}");
}

/// Runs `ralab bench` with `arguments`, which are split as a shell would, and returns its `results.csv`.
fn run_bench(directory: &Path, output_name: &str, arguments: &str) -> std::path::PathBuf {
    let arguments = shlex::split(&format!("bench -o {output_name} {arguments}")).unwrap();
    run_ralab(directory, &Vec::from_iter(arguments.iter().map(String::as_str)), 0);
    directory.join(output_name).join("results.csv")
}

#[test]
fn the_sample_has_every_stored_allocation_without_llc() {
    let directory = tempfile::tempdir().unwrap();
    let peers = sample::PEERS.map(|peer| format!("-a {peer}")).join(" ");
    let results = run_bench(directory.path(), "out", &format!("sample:parser --llc absent {peers}"));
    for peer in sample::PEERS {
        assert_all_equal(&results, peer, "llvm_compile", "uninterrupted");
        assert_all_equal(&results, peer, "llvm_release", "22");
    }
    assert_ne!(read_column(&results, "llvm-greedy", "cost"), read_column(&results, TUNED, "cost"));
}

#[test]
fn a_release_without_machine_data_is_refused() {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("old.toml"), "llvm_release = 21").unwrap();
    for arguments in [["bench", "--llvm-release", "21"], ["bench", "-e", "old.toml"]] {
        let message = run_ralab(directory.path(), &arguments, 2);
        assert!(message.contains("no machine data for LLVM 21"), "{message}");
    }
}

#[test]
fn rustc_allocates_rust_with_each_peer() {
    let directory = tempfile::tempdir().unwrap();
    let source = "/// A library, although this comment contains fn main() {}
        pub fn call_twice(callback: fn(u64) -> u64, value: u64) -> u64 { callback(value) + callback(value) }";
    fs::write(directory.path().join("library.rs"), source).unwrap();
    let peers = sample::PEERS.map(|peer| format!("-a {peer}")).join(" ");
    let arguments = format!("library.rs --llc absent -a greedy {peers} -a llvm-greedy:mtriple=x86_64");
    let results = run_bench(directory.path(), "out", &arguments);
    assert_eq!(read_column(&results, "greedy", "status"), ["ok"]);
    assert_eq!(read_column(&results, "greedy", "llvm_release"), ["23"]);
    for peer in sample::PEERS {
        assert_eq!(read_column(&results, peer, "llvm_compile"), ["uninterrupted"]);
        assert!(read_column(&results, peer, "alloc_ns")[0].parse::<u64>().unwrap() > 0);
        assert!(read_column(&results, peer, "cost")[0].parse::<f64>().unwrap() > 0.0);
    }
    assert_eq!(read_column(&results, "llvm-greedy:mtriple=x86_64", "status"), ["unsupported"]);
    assert!(read_column(&results, "llvm-greedy:mtriple=x86_64", "message")[0].contains("'-mtriple=x86_64'"));

    fs::write(directory.path().join("binary.rs"), "fn\nmain () { println!() }").unwrap();
    assert!(run_ralab(directory.path(), &["alloc", "binary.rs"], 0).contains("name:            main\n"));
}

#[test]
#[ignore = "needs LLVM 22"]
fn only_bare_mir_is_restarted() {
    let directory = tempfile::tempdir().unwrap();
    for machine in MACHINES {
        fs::write(directory.path().join("bare.mir"), sample::get_input_mir(machine, "parser").unwrap())
            .unwrap();
        let peers = sample::PEERS.map(|peer| format!("-a {peer}")).join(" ");
        let run =
            |name, input| run_bench(directory.path(), name, &format!("{input} --target {machine} {peers}"));
        let (stored, compiled) =
            (run("stored", "sample:parser --llc absent"), run("compiled", PARSER_SOURCE));
        let restarted = run("restarted", "bare.mir");
        for peer in sample::PEERS {
            assert_eq!(
                read_column(&stored, peer, "cost"),
                read_column(&compiled, peer, "cost"),
                "{machine}, {peer}"
            );
            assert_all_equal(&compiled, peer, "llvm_compile", "uninterrupted");
            assert_all_equal(&restarted, peer, "llvm_compile", "restarted");
        }
        let has_restart = |results: &Path| {
            fs::read_to_string(results.with_file_name("report.html")).unwrap().contains("restarted")
        };
        assert!(has_restart(&restarted) && !has_restart(&compiled));
    }
}

/// numeric.c gets other code if its IR loses the order of its use lists.
#[test]
#[ignore = "needs LLVM 22"]
fn the_peer_allocates_as_a_direct_clang_build_does() {
    let (directory, toolchain) = (tempfile::tempdir().unwrap(), Toolchain::default());
    let source = PARSER_SOURCE.replace("parser.c", "numeric.c");
    let list_instructions = |mir: &str| {
        let module = Module::parse(mir).unwrap();
        let listings = (0..module.len()).map(|index| module.listing(index).unwrap());
        Vec::from_iter(listings.flat_map(|listing| {
            let instructions = (0..listing.blocks.len()).flat_map(|block| listing.get_block_insts(block));
            Vec::from_iter(instructions.map(|inst| inst.text.split(" :: ").next().unwrap().to_owned()))
        }))
    };
    for flags in ["", "-O3 -fno-pic", "-march=x86-64-v3 -ffp-contract=fast", "-mllvm -enable-misched=false"] {
        let mut clang = toolchain.clang(Machine::X86_64).unwrap();
        clang.args(flags.split_whitespace()).args(["-S", "-o", "-", &source]);
        clang.args(["-mllvm", "-no-x86-call-frame-opt", "-mllvm", "-stop-after=virtregrewriter"]);
        let expected = String::from_utf8(ralab_llvm::toolchain::run(&mut clang).unwrap()).unwrap();
        let actual =
            run_ralab(directory.path(), &["alloc", &source, "-a", "llvm-greedy", "--cflags", flags], 0);
        assert_eq!(list_instructions(&actual), list_instructions(&expected), "{flags}");
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn without_the_coalescer_every_allocator_gets_more_copies() {
    let directory = tempfile::tempdir().unwrap();
    let rust = "#[inline(never)] pub fn sum(a: &[u64]) -> u64 { a.iter().fold(1, |x, y| x * 3 + y) }";
    fs::write(directory.path().join("sum.rs"), rust).unwrap();
    for input in [PARSER_SOURCE, "sample:parser", "sum.rs"] {
        let arguments = format!("{input} -a llvm-greedy -a coloring");
        let coalesced = run_bench(directory.path(), "coalesced", &arguments);
        let uncoalesced = run_bench(directory.path(), "uncoalesced", &format!("{arguments} --no-coalescer"));
        for allocator in ["llvm-greedy", "coloring"] {
            let [before, after] = [&coalesced, &uncoalesced].map(|results| {
                read_column(results, allocator, "copies")
                    .iter()
                    .map(|count| count.parse::<u32>().unwrap())
                    .sum::<u32>()
            });
            assert!(before < after, "{input} with {allocator}: {before} and {after} copies");
        }
    }
    fs::write(directory.path().join("bare.mir"), sample::get_input_mir(Machine::X86_64, "parser").unwrap())
        .unwrap();
    run_ralab(directory.path(), &["alloc", "bare.mir", "--no-coalescer"], 2);
}

#[test]
#[ignore = "needs LLVM 22"]
fn llvm_options_in_cflags_reach_every_kind_of_input() {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("bare.mir"), sample::get_input_mir(Machine::X86_64, "parser").unwrap())
        .unwrap();
    fs::write(directory.path().join("ir.ll"), sample::get_ir(Machine::X86_64, "parser").unwrap()).unwrap();
    for input in [PARSER_SOURCE, "ir.ll", "sample:parser", "bare.mir"] {
        let arguments =
            format!("{input} -a llvm-greedy --cflags '-mllvm -regalloc-csr-first-time-cost=16384'");
        let by_flag = run_bench(directory.path(), "by-flag", &arguments);
        let by_spec = run_bench(directory.path(), "by-spec", &format!("{input} -a llvm-greedy -a {TUNED}"));
        assert_eq!(
            read_column(&by_flag, "llvm-greedy", "cost"),
            read_column(&by_spec, TUNED, "cost"),
            "{input}"
        );
        assert_ne!(
            read_column(&by_spec, "llvm-greedy", "cost"),
            read_column(&by_spec, TUNED, "cost"),
            "{input}"
        );
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_peer_is_not_scored_against_another_input_or_run_by_another_release() {
    let directory = tempfile::tempdir().unwrap();
    let peer = "llvm-greedy:join-liveintervals=false";
    let results = run_bench(directory.path(), "out", &format!("sample:parser -a {peer}"));
    assert_all_equal(&results, peer, "status", "unsupported");
    assert!(
        read_column(&results, peer, "message")[0].contains("changes the code before register allocation")
    );

    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("llvm/tests/llvm/programs/words.rs");
    let mir = Toolchain::default().source_to_mir(&source, Machine::X86_64, &[]).unwrap();
    fs::write(directory.path().join("rust.mir"), mir).unwrap();
    let results =
        run_bench(directory.path(), "out", "rust.mir --llvm-release 23 --llc llc-22 -a llvm-greedy");
    assert_all_equal(&results, "llvm-greedy", "status", "unsupported");
    assert!(read_column(&results, "llvm-greedy", "message")[0].contains("the input is from LLVM 23"));
}

#[test]
#[ignore = "needs LLVM 22"]
fn run_builds_a_peer_directly_with_its_options_and_the_flags() {
    let directory = tempfile::tempdir().unwrap();
    let build_programs = |flags| {
        let arguments =
            ["run", PARSER_SOURCE, "--no-cachegrind", "-a", "llvm-greedy", "-a", TUNED, "-a", "greedy"];
        run_ralab(directory.path(), &[&arguments[..], &["--cflags", flags]].concat(), 0);
        read_column(&directory.path().join("ralab-out/runs.csv"), "llvm-greedy", "code_bytes").remove(0)
    };
    let by_flag = build_programs("-mllvm -regalloc-csr-first-time-cost=16384");
    build_programs("-fno-pic");
    let default = build_programs("");
    let runs = directory.path().join("ralab-out/runs.csv");
    assert_eq!(read_column(&runs, TUNED, "code_bytes"), [&*by_flag]);
    assert_ne!(default, by_flag);
}

#[test]
#[ignore = "needs LLVM 22"]
fn all_three_allocators_run_on_every_machine_and_greedy_beats_basic() {
    for machine in MACHINES {
        let directory = tempfile::tempdir().unwrap();
        let peers = ["llvm-greedy", "llvm-basic", "llvm-pbqp"];
        let mut arguments = vec!["bench", "sample:hash", "sample:codec", "--target", machine.name()];
        arguments.extend(peers.iter().flat_map(|peer| ["-a", peer]));
        run_ralab(directory.path(), &arguments, 0);

        let results = directory.path().join("ralab-out/results.csv");
        let [greedy, basic, _] = peers.map(|peer| {
            assert!(read_column(&results, peer, "status").iter().all(|status| status == "ok"));
            assert!(
                read_column(&results, peer, "alloc_ns").iter().all(|time| time.parse::<u64>().unwrap() > 0)
            );
            read_column(&results, peer, "cost")
                .iter()
                .map(|cost| cost.parse::<f64>().unwrap().ln_1p())
                .sum::<f64>()
        });
        assert!(0.0 < greedy && greedy < basic, "{machine}: {greedy} against {basic}");
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn options_reach_llc_and_its_output_is_cached_unless_disabled() {
    let directory = tempfile::tempdir().unwrap();
    let run = |out: &str, more: &[&str]| {
        let arguments = ["bench", "sample:parser", "-a", "llvm-greedy", "-a", TUNED, "--out", out];
        run_ralab(directory.path(), &[&arguments, more].concat(), 0);
        directory.path().join(out).join("results.csv")
    };
    let (first, cached, fresh) = (run("first", &[]), run("cached", &[]), run("fresh", &["--no-cache"]));
    assert_ne!(read_column(&first, "llvm-greedy", "cost"), read_column(&first, TUNED, "cost"));
    assert_eq!(read_column(&first, TUNED, "alloc_ns"), read_column(&cached, TUNED, "alloc_ns"));
    assert_ne!(read_column(&first, TUNED, "alloc_ns"), read_column(&fresh, TUNED, "alloc_ns"));

    let refused =
        run_ralab(directory.path(), &["alloc", "sample:parser", "-a", "llvm-greedy:no-such-option"], 2);
    assert!(refused.contains("no-such-option"), "{refused}");
}
