//! Tables in Markdown, as the docs hold them.

use comfy_table::presets::ASCII_MARKDOWN;

/// A bound that a figure is meant to keep.
#[derive(Clone, Copy)]
pub enum Goal {
    AtLeast(f64),
    AtMost(f64),
}

/// A table with a title.
pub struct Table {
    title: String,
    table: comfy_table::Table,
}

impl Table {
    pub fn new(title: impl Into<String>, heading: &[&str]) -> Self {
        let mut table = comfy_table::Table::new();
        table.load_preset(ASCII_MARKDOWN).set_header(heading);
        Self { title: title.into(), table }
    }

    /// A table for [`Table::goal`].
    pub fn of_goals(title: impl Into<String>) -> Self {
        Self::new(title, &["Measure", "Result", "Goal", "Met"])
    }

    pub fn row(&mut self, name: &str, cells: impl IntoIterator<Item = String>) {
        self.table.add_row(Vec::from_iter([name.to_owned()].into_iter().chain(cells)));
    }

    /// Adds a row that compares `value` with its goal. `unit` follows each number directly.
    pub fn goal(&mut self, name: &str, value: f64, unit: &str, goal: Goal) {
        let (bound, met) = match goal {
            Goal::AtLeast(least) => (format!("at least {least}{unit}"), value >= least),
            Goal::AtMost(most) => (format!("at most {most}{unit}"), value <= most),
        };
        self.row(name, [number(value) + unit, bound, if met { "yes" } else { "NO" }.into()]);
    }

    /// Prints it, unless it has no rows.
    pub fn print(self) {
        if !self.table.is_empty() {
            println!("\n{}\n\n{}", self.title, self.table);
        }
    }
}

/// `value` to at least three significant digits.
pub fn number(value: f64) -> String {
    let decimals = [100.0, 10.0].into_iter().filter(|&bound| value.abs() < bound).count();
    format!("{value:.decimals$}")
}
