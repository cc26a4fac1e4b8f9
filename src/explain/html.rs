//! The HTML document: the header, the empty containers that the scripts fill, and the data as JSON.

use alloc_core::cost::CostBreakdown;
use alloc_ilp::LowerBound;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::column::AllocatorColumn;

/// The scripts, each of which uses only those before it while it loads.
const SCRIPT: &str = concat!(
    include_str!("dom.js"),
    include_str!("sheet.js"),
    include_str!("panel.js"),
    include_str!("search.js"),
    include_str!("page.js"),
);

/// Whether `text` is the start of a page of `ralab explain`.
pub fn is_page(text: &str) -> bool {
    text.starts_with(r#"<!DOCTYPE html><html lang="en"><head><meta charset="utf-8"><title>"#)
}

pub fn render_document(
    title: &str,
    subtitle: &str,
    columns: &[AllocatorColumn],
    lower_bound: Option<&LowerBound>,
    json: &str,
) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                title { (title) }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                header {
                    div {
                        h1 { (title) }
                        p.faint { (subtitle) }
                        form #search role="search" {
                            input #find type="search" placeholder="Find %12, i340, reload, r15…" aria-label="Find";
                            button #previous type="button" title="Previous match (Shift+Enter)" { "↑" }
                            button #next title="Next match (Enter)" { "↓" }
                            output #matches {}
                        }
                    }
                    (render_totals(columns, lower_bound))
                }
                section #panel tabindex="-1" aria-label="Costs and reasons" {}
                main #scroller tabindex="0" aria-label="Code" { div #heads {} div #sheet { div #rows {} div #segments {} } }
                canvas #map title="Cost distribution of each allocator; click to scroll" {}
                // Escaping `<` prevents the data from closing its script element.
                script #data type="application/json" { (PreEscaped(json.replace('<', "\\u003c"))) }
                script { (PreEscaped(SCRIPT)) }
            }
        }
    };
    page.into_string()
}

fn render_totals(columns: &[AllocatorColumn], lower_bound: Option<&LowerBound>) -> Markup {
    let parts = CostBreakdown::<u32>::default().to_named_values();
    html! {
        table #totals {
            tr { th.faint { "cost per call (count)" } th { "total" } @for (name, _) in parts { th { (name) } } }
            @for column in columns {
                tr {
                    td { span style={ "color:" (column.color) } { "■ " } (column.name) }
                    @if let Some(score) = &column.score {
                        td { b { (format!("{:.2}", score.cost())) } }
                        @for ((_, cost), (_, count)) in score.costs.to_named_values().iter().zip(score.count.to_named_values()) {
                            td { (format!("{cost:.2} ")) small { "(" (count) ")" } }
                        }
                    } @else {
                        td.failure colspan=(parts.len() + 1) { (column.failure.as_deref().unwrap_or_default()) }
                    }
                }
            }
            @if let Some(bound) = lower_bound {
                tr.bound title="Only the total is proven. The parts are those of one relaxed solution, so a gap may be negative." {
                    td { "lower bound" }
                    td { b { (format!("{:.2}", bound.cost)) } }
                    @for (_, cost) in bound.costs.to_named_values() { td { (format!("{cost:.2}")) } }
                }
                @for (name, score) in columns.iter().filter_map(|column| Some((&column.name, column.score?))) {
                    tr.gap {
                        td { "gap of " (name) }
                        td { b { (format!("{:+.2}", score.cost() - bound.cost)) } }
                        @for ((_, cost), (_, bound)) in score.costs.to_named_values().iter().zip(bound.costs.to_named_values()) {
                            td { (format!("{:+.2}", cost - bound)) }
                        }
                    }
                }
            }
        }
    }
}
