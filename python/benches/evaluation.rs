//! The Rust side of `evaluation.py`. For each spec on standard input, it evaluates the inputs that its arguments
//! name on one thread, and prints the seconds and the cost ratio.

use std::io::stdin;
use std::time::Instant;

use ralab::{Evaluator, Experiment, ExperimentRunner, Workbench};

#[global_allocator]
static HEAP: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> anyhow::Result<()> {
    let inputs = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    let workbench = Workbench::default();
    let runner = ExperimentRunner::new(workbench.clone()).with_thread_count(1);
    let functions = runner.load_functions(&Experiment { inputs, ..Experiment::default() })?;
    let functions = functions.iter_entries().filter_map(|(_, function)| function).collect();
    let evaluator = Evaluator::new(&runner, functions, &workbench.parse_spec("greedy:preset=llvm")?)?;
    for spec in stdin().lines() {
        let (spec, start) = (workbench.parse_spec(&spec?)?, Instant::now());
        let evaluation = evaluator.evaluate(&runner, &spec)?;
        println!("{} {}", start.elapsed().as_secs_f64(), evaluation.cost_ratio);
    }
    Ok(())
}
