//! The one table that a run ends in.

use std::fmt;

use comfy_table::Table;
use comfy_table::presets::ASCII_MARKDOWN;

use crate::plan::Contender;

/// Rows in the order of their first cell.
#[derive(Default)]
pub struct Report(Vec<(String, [String; Contender::ALL.len()])>);

impl Report {
    pub fn set(&mut self, row: &str, column: Contender, text: impl Into<String>) {
        let found = self.0.iter().position(|(name, _)| name == row);
        let cells = match found {
            Some(index) => &mut self.0[index].1,
            None => &mut self.0.push_mut((row.to_owned(), Default::default())).1,
        };
        cells[column as usize] = text.into();
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut table = Table::new();
        let columns = Contender::ALL.map(Contender::name);
        table.load_preset(ASCII_MARKDOWN).set_header([&[""], &columns[..]].concat());
        for (name, cells) in &self.0 {
            table.add_row([name].into_iter().chain(cells));
        }
        table.fmt(f)
    }
}
