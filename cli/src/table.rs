//! Columns of text for a terminal.

use comfy_table::{CellAlignment, Table, presets};

/// The lines of `rows`, of which the first `numbers` columns are set to the right.
pub fn align<R: IntoIterator<Item: AsRef<str>>>(
    rows: impl IntoIterator<Item = R>,
    numbers: usize,
) -> Vec<String> {
    let mut table = Table::new();
    let cells = |row: R| Vec::from_iter(row.into_iter().map(|cell| printable(cell.as_ref())));
    table.load_preset(presets::NOTHING).add_rows(rows.into_iter().map(cells));
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
        if column.index < numbers {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    table.lines().map(|line| line.trim_end().to_owned()).collect()
}

/// A blank line and a table, or nothing if there are no rows.
pub fn table<const N: usize>(
    heading: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    match &align([heading.map(String::from)].into_iter().chain(rows), 0)[..] {
        [_heading] => String::new(),
        lines => format!("\n{}\n", lines.join("\n")),
    }
}

/// Names come from files, and must not steer the terminal.
pub fn printable(text: &str) -> String {
    text.replace(char::is_control, "?")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wide_letters_line_up_and_control_codes_are_shown() {
        let rows = [["1", "温度", "a"], ["200", "\x1b[2J\n", "b"]];
        assert_eq!(align(rows, 1), ["  1  温度   a", "200  ?[2J?  b"]);
    }
}
