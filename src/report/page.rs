//! The HTML page of a report.

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::{Report, Section};

/// Whether `text` is the start of a report with this `title`.
pub fn is_report(text: &str, title: &str) -> bool {
    text.starts_with(DOCTYPE.0) && text.contains(&format!("<title>{title}</title>"))
}

/// `svgs` are the report's figures. The first of them follows the first table.
pub fn render_page(report: &Report, svgs: &[String]) -> String {
    let (first_sections, other_sections) = report.sections.split_at(report.sections.len().min(1));
    let (first_svgs, other_svgs) = svgs.split_at(svgs.len().min(1));
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width";
                title { (report.title) }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                h1 { (report.title) }
                div #answer { @for sentence in &report.answer { p { (sentence) } } }
                @for (sections, svgs) in [(first_sections, first_svgs), (other_sections, other_svgs)] {
                    @for section in sections { (render_section(section)) }
                    @for svg in svgs { figure { (PreEscaped(svg)) } }
                }
                (report.appendix)
                script { (PreEscaped(include_str!("page.js"))) }
            }
        }
    };
    page.into_string()
}

pub fn render_section(Section { table, note, actions, .. }: &Section) -> Markup {
    let is_numeric = |column| column >= table.text_columns;
    html! {
        h2 { (table.title) }
        @if !note.is_empty() { p.note { (note) } }
        div.scroll { table {
            thead { tr {
                @for (column, name) in table.header.iter().enumerate() { th.number[is_numeric(column)] { button { (name) } } }
                @if !actions.is_empty() { td {} }
            } }
            tbody {
                @for (index, row) in table.rows.iter().enumerate() {
                    tr {
                        @for (column, cell) in row.iter().enumerate() { td.number[is_numeric(column)] { (cell) } }
                        @if let Some(action) = actions.get(index) { td { (action) } }
                    }
                }
            }
        } }
    }
}
