//! The source of each counted kernel, with the weight of each line as its colour.

use std::collections::{BTreeMap, HashMap};

use ferry_advice::{Kernel, Report};
use ferry_counters::{Counters, Counts, Line};

use super::counters::{self, LINE_HEADING, line_cells};
use super::html::{escape, kernel_title};
use super::summary::file_name;

/// The lines that are shown around one that has counts.
const CONTEXT: u32 = 2;
/// Lighter kernels start folded.
const OPEN_KERNELS: usize = 3;

/// The lines of each file, if it can be read.
type Sources<'a> = HashMap<&'a str, Option<Vec<String>>>;

pub fn render(report: &Report) -> String {
    let mut sources = Sources::new();
    let kernels = counters::of(report).enumerate();
    let all =
        String::from_iter(kernels.map(|(rank, it)| kernel(it, rank < OPEN_KERNELS, &mut sources)));
    if all.is_empty() {
        return all;
    }
    format!(
        "<h2>Source</h2><p class=\"key\">The darker a line, the more of its kernel's work it does. \
         A count in red shows waste.</p>\n{all}"
    )
}

fn kernel<'a>(
    (kernel, counters): (&Kernel, &'a Counters),
    is_open: bool,
    sources: &mut Sources<'a>,
) -> String {
    let heaviest = counters.lines.iter().map(|it| it.counts.weight()).max().unwrap_or(0).max(1);
    let mut rows = String::new();
    for lines in counters.lines.chunk_by(|a, b| a.file == b.file) {
        let Some(file) = lines[0].file.as_deref() else {
            rows += &row("", "(code with no line)", Some(&lines[0]), heaviest);
            continue;
        };
        let read = || Some(ferry_advice::read_source(file)?.lines().map(str::to_owned).collect());
        let text = sources.entry(file).or_insert_with(read).as_deref();
        let name = escape(file_name(file)) + if text.is_none() { " (cannot be read)" } else { "" };
        rows += &format!(
            "<tr class=\"file\"><td colspan=\"{}\">{name}</td></tr>\n",
            LINE_HEADING.len() + 2
        );
        let text = text.unwrap_or_default();
        let mut previous = None;
        for (number, line) in with_context(lines, text.len()) {
            if previous.replace(number).is_some_and(|it| it + 1 < number) {
                rows += &row("⋮", "", None, heaviest);
            }
            let code = text.get((number as usize).wrapping_sub(1)).map_or("", String::as_str);
            rows += &row(&number.to_string(), code, line, heaviest);
        }
    }
    let heading =
        String::from_iter(LINE_HEADING.map(|it| format!("<th class=\"number\">{it}</th>")));
    let (title, open) = (kernel_title(kernel), if is_open { " open" } else { "" });
    format!(
        "<details{open}><summary>{title}</summary><div class=\"wide\"><table class=\"source\">\
         <tr>{heading}<th class=\"number\">Line</th><th></th></tr>\n{rows}</table></div></details>\n"
    )
}

fn with_context(lines: &[Line], length: usize) -> BTreeMap<u32, Option<&Line>> {
    let counted = lines.iter().filter_map(|it| Some((it.line?, Some(it))));
    let around = counted
        .clone()
        .flat_map(|(at, _)| at.saturating_sub(CONTEXT).max(1)..=at.saturating_add(CONTEXT));
    around.filter(|&it| it as usize <= length).map(|it| (it, None)).chain(counted).collect()
}

fn row(number: &str, code: &str, line: Option<&Line>, heaviest: u64) -> String {
    let cells = line.map(|it| line_cells(&it.counts)).unwrap_or_default();
    let wasteful = line.map(|it| waste(&it.counts)).unwrap_or_default();
    let cell = |(text, is_waste)| {
        format!("<td class=\"number{}\">{text}</td>", if is_waste { " waste" } else { "" })
    };
    let heat = line.map_or(0, |it| it.counts.weight()) as f64 / heaviest as f64;
    format!(
        "<tr style=\"--heat:{heat:.2}\">{}<td class=\"number faint\">{number}</td><td class=\"code\">{}</td></tr>\n",
        String::from_iter(cells.into_iter().zip(wasteful).map(cell)),
        escape(code)
    )
}

/// Which of [`line_cells`] are at least twice what they need be, or concern every other case.
fn waste(counts: &Counts) -> [bool; 7] {
    let is_half = |part: u64, whole: u64| part > 0 && part >= whole / 2;
    [
        false,
        is_half(counts.sectors.saturating_sub(counts.ideal_sectors), counts.sectors),
        false,
        counts.bank_conflicts >= counts.shared_requests.max(1),
        is_half(counts.divergent_branches, counts.branches),
        false,
        is_half(counts.contended_atomics, counts.atomics),
    ]
}
