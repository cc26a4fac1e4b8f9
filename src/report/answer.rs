//! The sentences that open a benchmark's report: who wins, by how much, and how far from the lower bound.

use crate::names::format_count;
use crate::peers::llvm::{DEFAULT_LLVM, TUNED_LLVM};
use crate::plot::PlotOptions;
use crate::results::{Summary, Totals};

/// Formats a ratio of 0.76 as `24.0% less than`.
pub fn format_change(ratio: f64) -> String {
    match 100.0 * (ratio - 1.0) {
        0.05.. => format!("{:.1}% more than", 100.0 * (ratio - 1.0)),
        ..=-0.05 => format!("{:.1}% less than", 100.0 * (1.0 - ratio)),
        _ => "within 0.1% of".into(),
    }
}

/// The cost ratio of `totals` against the allocator `reference`, if both cover the same functions.
pub fn compute_ratio(summary: &Summary, totals: &Totals, reference: &str) -> Option<f64> {
    if reference == summary.baseline {
        return totals.cost_ratio.get();
    }
    let reference = summary
        .overall
        .get(reference)
        .filter(|it| (it.compared, it.instrs) == (totals.compared, totals.instrs))?;
    Some(totals.cost.get()? / reference.cost.get()?)
}

pub fn compose_answer(summary: &Summary, options: &PlotOptions) -> Vec<String> {
    // Means over different functions are not comparable, so only the allocators with the most are ranked.
    let function_count = summary.overall.values().map(|totals| totals.compared).max().unwrap_or(0);
    let candidates = summary.overall.iter().filter(|(_, totals)| totals.compared == function_count);
    let mut ranking =
        Vec::from_iter(candidates.filter_map(|(name, totals)| Some((&**name, totals, totals.cost.get()?))));
    ranking.sort_by(|a, b| a.2.total_cmp(&b.2));
    let Some(&(winner, totals, cost)) = ranking.first() else {
        return vec!["No function has a cost under every allocator.".into()];
    };

    let label = options.get_label(winner);
    let functions =
        format!("{} function{}", format_count(function_count), if function_count == 1 { "" } else { "s" });
    let mut sentences = vec![match ranking.get(1) {
        None => format!("{label} has a mean cost of {:.2} per call on {functions}.", cost - 1.0),
        Some(&(second, _, second_cost)) if second_cost == cost => {
            format!("{label} and {} tie for the lowest mean cost on {functions}.", options.get_label(second))
        }
        Some(&(second, _, second_cost)) => format!(
            "{label} has the lowest mean cost on {functions}: {} the next, {}.",
            format_change(cost / second_cost),
            options.get_label(second)
        ),
    }];
    let references = [(DEFAULT_LLVM, "LLVM's default"), (TUNED_LLVM, "tuned LLVM")];
    let is_llvm_baseline = references.iter().any(|&(name, _)| name == summary.baseline);
    let baseline = format!("the baseline, {}", options.get_label(&summary.baseline));
    for (reference, description) in
        references.into_iter().chain((!is_llvm_baseline).then_some((&*summary.baseline, &*baseline)))
    {
        let ratio = compute_ratio(summary, totals, reference).filter(|_| reference != winner);
        sentences.extend(
            ratio.map(|ratio| format!("It costs {} {description} (ratio {ratio:.3}).", format_change(ratio))),
        );
    }
    if let Some(gap) = totals.gap.get() {
        sentences.push(format!(
            "It costs {gap:.2} times the lower bound, so no allocation can save more than a further {:.1}%.",
            100.0 * (1.0 - 1.0 / gap)
        ));
    }
    if let Some(ratio) = totals.compute_program_cost_ratio().filter(|_| winner != summary.baseline) {
        sentences.push(format!(
            "Weighted by the profile's call counts, it costs {} {baseline}.",
            format_change(ratio)
        ));
    }
    sentences.extend(list_caveats(summary, function_count, options));
    sentences
}

fn list_caveats(
    summary: &Summary,
    function_count: u64,
    options: &PlotOptions,
) -> impl Iterator<Item = String> {
    let unranked = summary.overall.iter().filter(|(_, totals)| totals.compared < function_count);
    let unranked = Vec::from_iter(unranked.map(|(name, _)| options.get_label(name))).join(", ");
    let total_count = summary.overall.values().map(|totals| totals.functions).max().unwrap_or(0);
    let is_pooled = summary.list_lines().iter().any(|line| !line.variant.is_empty());
    let caveats = [
        (!unranked.is_empty()).then(|| format!("Not ranked, because they scored fewer functions: {unranked}.")),
        (function_count < total_count).then(|| {
            format!("{} of {} functions are left out, because an allocator failed on them or does not support them.", format_count(total_count - function_count), format_count(total_count))
        }),
        is_pooled.then(|| "These figures pool all points of the sweep, and count a function once for each.".into()),
    ];
    caveats.into_iter().flatten()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::results::{Row, Status};

    #[test]
    fn the_answer_names_the_winner_both_llvms_and_the_bound() {
        let create_row = |(allocator, cost): (&str, f64)| Row {
            allocator: allocator.into(),
            status: if cost > 0.0 { Status::Ok } else { Status::Unsupported },
            instrs: 10,
            cost,
            lower_bound: Some(3.0),
            ..Row::default()
        };
        let rows = [(DEFAULT_LLVM, 19.0), (TUNED_LLVM, 9.0), ("mine", 7.0), ("other", 0.0)].map(create_row);
        let options =
            PlotOptions { labels: [("mine".into(), "Mine".into())].into(), ..PlotOptions::default() };
        assert_eq!(
            compose_answer(&Summary::from_rows(&rows, DEFAULT_LLVM), &options),
            [
                "Mine has the lowest mean cost on 1 function: 20.0% less than the next, llvm-greedy (tuned).",
                "It costs 60.0% less than LLVM's default (ratio 0.400).",
                "It costs 20.0% less than tuned LLVM (ratio 0.800).",
                "It costs 2.00 times the lower bound, so no allocation can save more than a further 50.0%.",
                "Not ranked, because they scored fewer functions: other.",
            ]
        );
    }
}
