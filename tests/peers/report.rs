//! The report, and redrawing it with `ralab report`.

use std::fs;
use std::path::Path;

use crate::browser::assert_in_chromium;
use crate::run_ralab;

fn read_file(directory: &Path, name: &str) -> String {
    String::from_utf8_lossy(&fs::read(directory.join(name)).unwrap()).into()
}

#[test]
#[ignore = "needs Chromium"]
fn the_report_opens_with_the_answer_sorts_its_tables_and_links_explanations() {
    let directory = tempfile::tempdir().unwrap();
    run_ralab(directory.path(), &["bench", "sample:parser", "--lower-bound"], 0);
    run_ralab(directory.path(), &["report", "--explain"], 0);
    assert_in_chromium(
        &directory.path().join("ralab-out/report.html"),
        "const answer = one('h1').nextElementSibling.textContent;
        expect(answer, ['lowest mean cost', `LLVM's default`, 'tuned LLVM', 'times the lower bound'].every((part) => answer.includes(part)));
        const heading = all('th').find((node) => node.textContent === 'total cost');
        const readCosts = () => [...heading.closest('table').tBodies[0].rows].map((row) => +row.cells[heading.cellIndex].textContent.replaceAll(',', ''));
        const ascending = readCosts().sort((a, b) => a - b);
        heading.firstChild.click();
        expect('ascending', [readCosts(), new Set(ascending).size > 2], [ascending, true]);
        heading.firstChild.click();
        expect('descending', readCosts(), ascending.toReversed());
        const title = all('h2').find((node) => node.textContent.includes('ordered by')), table = title.nextElementSibling.firstChild;
        expect('links', [...table.tBodies[0].rows].every((row) => row.querySelector('a[href^=report-explain]')));",
    );
    let page = read_file(directory.path(), "ralab-out/report-explain-1.html");
    assert!(page.contains("llvm-greedy") && page.contains("lower bound"));
}

#[test]
fn a_benchmark_is_redrawn_for_a_paper_without_its_input() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path();
    run_ralab(path, &["gen", "random", "-o", "input.ra"], 0);
    run_ralab(path, &["bench", "input.ra", "-a", "greedy", "-a", "linear", "-a", "greedy:preset=llvm"], 0);
    assert!(read_file(path, "ralab-out/report.html").contains("<pre>ralab explain input.ra --function"));
    fs::remove_file(path.join("input.ra")).unwrap();
    let results = read_file(path, "ralab-out/results.csv");

    let redraw = [
        "report",
        "--width",
        "column",
        "--no-titles",
        "--label",
        "greedy:preset=llvm",
        "A & B",
        "-o",
        "paper",
    ];
    run_ralab(path, &redraw, 0);
    assert!(read_file(path, "paper/costs.svg").contains("A &amp; B"));
    assert!(read_file(path, "paper/costs.pdf").starts_with("%PDF"));
    assert!(read_file(path, "paper/table-allocators.tex").contains("\nA \\& B & 1 & "));
    assert!(read_file(path, "paper/table-allocators.md").contains("\n| A \\& B | 1 | "));
    assert_eq!(read_file(path, "ralab-out/results.csv"), results);

    run_ralab(path, &redraw, 0);
    assert!(run_ralab(path, &["report", "--explain"], 0).contains("cannot explain"));
    assert!(run_ralab(path, &["report", "--label", "liner", "L"], 2).contains("did you mean `linear`"));
    fs::write(path.join("paper/costs.pdf"), "%PDF of the user").unwrap();
    assert!(run_ralab(path, &redraw, 2).contains("costs.pdf, which ralab did not write"));
}

#[test]
fn a_program_run_is_reported_from_its_files_with_error_bars() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path();
    let runs = "program,allocator,status,code_bytes,time_ratio,time_ratio_low,time_ratio_high,reloads,spills,saves,restores,copies,spill_traffic\n\
        lua,plain,ok,100,1,,,40,20,20,20,5,100\nlua,linear,failed,,,,,,,,,,\nlua,greedy,ok,90,0.5,0.4,0.6,30,10,10,10,5,60\n";
    let samples = "program,allocator,round,position,time_ns\n\
        lua,plain,0,0,1000\nlua,plain,1,1,1000\nlua,plain,2,1,1000\nlua,greedy,0,1,490\nlua,greedy,1,0,510\nlua,greedy,2,0,500\n";
    fs::write(path.join("runs.csv"), runs).unwrap();
    fs::write(path.join("run-samples.csv"), samples).unwrap();
    run_ralab(path, &["report", ".", "--label", "greedy", "Ours"], 0);
    let report = read_file(path, "run-report.html");
    assert!(report.contains("<p>Ours executes spill traffic that is 40.0% less than the reference build's, and takes 0.500 times its time"), "{report:.3000}");
    assert!(
        report.contains("faster) on lua") && report.contains("linear has no mean: 1 of its builds failed")
    );
    let count_greedy_lines = |name| read_file(path, name).matches("stroke=\"#0072B2\"").count();
    assert_eq!(["run-time.svg", "run-code-size.svg"].map(count_greedy_lines), [3, 0]);

    fs::write(path.join("runs.csv"), runs.replace("lua,plain,ok,100", "lua,plain,ok,many")).unwrap();
    assert!(run_ralab(path, &["report", "."], 2).contains("runs.csv"));
}
