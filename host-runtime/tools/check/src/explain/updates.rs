//! Tells from a line of source whether it combines a variable with something, and how.

/// What a statement such as `sum += x` does.
#[derive(Debug, PartialEq, Eq)]
pub struct Update {
    /// As a `reduction` clause has it.
    pub operator: &'static str,
    pub has_subscript: bool,
}

/// The longer of two that start alike comes first.
const OPERATORS: [(&str, &str); 11] = [
    ("&&", "&&"),
    ("||", "||"),
    (".and.", ".and."),
    (".or.", ".or."),
    ("+", "+"),
    ("-", "+"),
    ("*", "*"),
    ("&", "&"),
    ("|", "|"),
    ("^", "^"),
    ("/", "*"),
];

fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// `text` has no spaces. Gives what lies around each whole `name` in it.
fn occurrences<'a>(text: &'a str, name: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
    let around = text.match_indices(name).map(|(at, _)| (&text[..at], &text[at + name.len()..]));
    around.filter(|(before, after)| !before.ends_with(is_word) && !after.starts_with(is_word))
}

/// The length of the subscripts that `text` starts with.
fn subscripts(text: &str) -> usize {
    let mut depth = 0;
    let is_inside = |c: &char| {
        let was_inside = depth > 0;
        depth += i32::from("[(".contains(*c)) - i32::from("])".contains(*c) && was_inside);
        was_inside || depth > 0
    };
    text.chars().take_while(is_inside).map(char::len_utf8).sum()
}

/// How `line` updates `name`, if it does. A maximum may be compared on the line `before`.
pub fn update_of(name: &str, line: &str, before: &str) -> Option<Update> {
    let squeeze = |text: &str| text.to_lowercase().replace([' ', '\t'], "");
    let (name, line) =
        (name.rsplit(|c| !is_word(c)).next()?.to_lowercase(), squeeze(&line.replace("else ", "{")));
    let at = |(left, right): (&str, &str)| {
        let (subscript, rest) = right.split_at(subscripts(right));
        let (target, rest) = (format!("{name}{subscript}"), rest.trim_start_matches(')'));
        let is_step = |step| rest.starts_with(step) || left.ends_with(step);
        let compound = OPERATORS
            .iter()
            .find(|it| rest.strip_prefix(it.0).is_some_and(|it| it.starts_with('=')));
        let operator = match rest.strip_prefix('=').filter(|it| !it.starts_with('=')) {
            Some(value) => in_expression(&target, value.split(';').next()?)
                .or_else(|| by_comparison(&target, &(squeeze(before) + left)))?,
            None if is_step("++") || is_step("--") => "+",
            None => compound?.1,
        };
        Some(Update { operator, has_subscript: !subscript.is_empty() })
    };
    occurrences(&line, &name).find_map(at)
}

fn in_expression(target: &str, value: &str) -> Option<&'static str> {
    let (before, after) = occurrences(value, target).next()?;
    let function = ["max", "min", "iand", "ior", "ieor"]
        .into_iter()
        .find(|it| before.split('(').next().is_some_and(|name| name.contains(it)));
    let beside = || {
        OPERATORS.iter().find(|it| {
            if before.is_empty() { after.starts_with(it.0) } else { before.ends_with(it.0) }
        })
    };
    let choice = || by_comparison(target, value).filter(|_| value.contains('?'));
    function.filter(|_| before.contains('(')).or_else(choice).or_else(|| beside().map(|it| it.1))
}

/// `x > target` leads to a maximum.
fn by_comparison(target: &str, condition: &str) -> Option<&'static str> {
    let condition =
        condition.replace(".gt.", ">").replace(".lt.", "<").replace(">=", ">").replace("<=", "<");
    occurrences(&condition, target).find_map(|(before, after)| {
        match (before.chars().last(), after.chars().next()) {
            (Some('>'), _) | (_, Some('<')) if !before.ends_with("->") => Some("max"),
            (Some('<'), _) | (_, Some('>')) => Some("min"),
            _ => None,
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_operator_is_read_from_the_statement() {
        let cases = [
            ("sum += a[i];", Some("+")),
            ("for (int i = 0; i < n; i++) sum = a[i] * b[i] + sum;", Some("+")),
            ("SUM = SUM * x(i)", Some("*")),
            ("sum[k[i]]++;", Some("+")),
            ("(*sum)--;", Some("+")),
            ("sum = fmax(sum, a[i]);", Some("max")),
            ("if (a[i] < sum) sum = a[i];", Some("min")),
            ("sum = a[i] > sum ? a[i] : sum;", Some("max")),
            ("sum = sum .and. ok(i)", Some(".and.")),
            ("sum[i] = sum[i + 1] + 1;", None),
            ("sum[0] = a[i]; b[i] = sum[0] + 1;", None),
            ("sum = partial_sum + 1;", None),
            ("if (sum == 3) x += sum;", None),
        ];
        for (line, operator) in cases {
            assert_eq!(update_of("sum", line, "").map(|it| it.operator), operator, "{line}");
        }
        assert_eq!(
            update_of("top", "top = a[i];", "if (a[i] > top)").map(|it| it.operator),
            Some("max")
        );
    }
}
