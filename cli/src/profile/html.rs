//! The summary and the timeline as one page that loads nothing.

use ferry_advice::{Kernel, Report};

use super::chart::Chart;
use super::summary::{Remedy, Summary, Table, place};
use super::{heat, roofline};

const STYLE: &str = include_str!("page.css");
const SCRIPT: &str = include_str!("page.js");

const TIMELINE: &str = r#"<h2>Timeline</h2>
<div id="bar"><span id="legend"></span><span>Scroll or press + and − to zoom, drag or press ← and → to pan.
<button id="reset" type="button">Show all</button></span></div>
<canvas id="chart" tabindex="0" role="img" aria-label="Kernels, copies and device memory over time"></canvas>
<div id="tip" hidden></div>"#;

pub fn render(report: &Report, chart: &Chart) -> String {
    let (summary, roofline, heat) =
        (Summary::new(report), roofline::render(report), heat::render(report));
    let title = escape(&summary.title);
    let total =
        |(name, value): &(&str, String)| format!("<div><dt>{name}</dt><dd>{value}</dd></div>");
    let totals = String::from_iter(summary.totals.iter().map(total));
    let notes = String::from_iter(
        summary.notes.iter().map(|it| format!("<p class=\"note\">{}</p>", prose(it))),
    );
    let advice = match &summary.remedies[..] {
        [] => format!("<p>{}</p>", prose(summary.headline)),
        remedies => remedies.iter().map(remedy).collect(),
    };
    let tables = String::from_iter(summary.tables.iter().map(table));
    // With no `<`, nothing in the data can end its element.
    let data = chart.to_json().to_string().replace('<', "\\u003c");
    let (timeline, script) = match chart.is_empty() {
        true => ("", String::new()),
        false => (
            TIMELINE,
            format!(
                "<script id=\"data\" type=\"application/json\">{data}</script>\n<script>\n{SCRIPT}</script>"
            ),
        ),
    };
    format!(
        r#"<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<style>
{STYLE}</style>
</head>
<body>
<h1>{title}</h1>
<dl>{totals}</dl>
{notes}
{timeline}
<h2>Advice</h2>
{advice}
{roofline}{heat}{tables}
{script}
</body>
</html>
"#
    )
}

fn remedy(remedy: &Remedy<'_>) -> String {
    let findings = String::from_iter(remedy.findings().map(|[kind, place, what, figures]| {
        let (place, what) = (escape(&place), prose(&what));
        format!("<tr><td><span class=\"kind\">{kind}</span></td><td>{place}</td><td class=\"finding\">{what}</td><td class=\"number\">{figures}</td></tr>")
    }));
    let steps = remedy.steps.iter().map(|it| {
        let code = (!it.code.is_empty()).then(|| format!("<pre>{}</pre>", escape(&it.code)));
        format!("<p>{}</p>{}", prose(&it.text), code.unwrap_or_default())
    });
    format!(
        "<section><h3>{}</h3><div class=\"wide\"><table>{findings}</table></div>{}</section>\n",
        escape(&remedy.title()),
        String::from_iter(steps)
    )
}

fn table(table: &Table) -> String {
    let row = |tag: &str, cells: &mut dyn Iterator<Item = &str>| {
        let cells = cells.enumerate().map(|(column, text)| {
            let class = if column < table.numbers { " class=\"number\"" } else { "" };
            format!("<{tag}{class}>{}</{tag}>", escape(text))
        });
        format!("<tr>{}</tr>\n", String::from_iter(cells))
    };
    let heading = row("th", &mut table.heading.iter().copied());
    let rows = String::from_iter(
        table.rows.iter().map(|it| row("td", &mut it.iter().map(String::as_str))),
    );
    format!("<h2>{}</h2><div class=\"wide\"><table>{heading}{rows}</table></div>\n", table.title)
}

/// Text whose words in back quotes are code.
fn prose(text: &str) -> String {
    let piece = |(number, piece): (usize, &str)| match number % 2 {
        0 => escape(piece),
        _ => format!("<code>{}</code>", escape(piece)),
    };
    text.split('`').enumerate().map(piece).collect()
}

pub fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

/// A kernel's function and place, escaped.
pub fn kernel_title(kernel: &Kernel) -> String {
    let start = kernel.start();
    escape(&format!("{}, {}", start.function.as_deref().unwrap_or_default(), place(&start)))
}
