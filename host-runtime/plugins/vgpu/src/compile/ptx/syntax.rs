//! Splits the text of inline PTX into statements.

/// One statement. Names keep any `%`, and `$0` stands for an operand of the assembly.
pub enum Statement<'a> {
    Registers(Vec<String>),
    Label(&'a str),
    Instruction { guard: Option<&'a str>, words: Vec<&'a str>, operands: Vec<&'a str> },
}

pub fn without_comments(text: &str) -> String {
    let lines = Vec::from_iter(text.lines().map(|it| it.split("//").next().unwrap_or_default()));
    let mut text = lines.join("\n");
    while let Some((start, length)) =
        text.find("/*").and_then(|at| Some((at, text[at..].find("*/")?)))
    {
        text.replace_range(start..start + length + 2, " ");
    }
    // LLVM's own escapes, for braces and dollars.
    text.replace("$(", "{").replace("$)", "}").replace("$|", "|").replace("$$", "_")
}

/// Splits at the commas that are in no brackets.
pub fn list(text: &str) -> Vec<&str> {
    let mut depth = 0;
    let items = text.split(|c| {
        depth += i32::from(c == '{' || c == '[') - i32::from(c == '}' || c == ']');
        c == ',' && depth == 0
    });
    items.map(str::trim).filter(|it| !it.is_empty()).collect()
}

/// Scopes are dropped, as the registers of inline code are temporaries.
pub fn statements(text: &str) -> Option<Vec<Statement<'_>>> {
    let mut all = Vec::new();
    for mut rest in text.split(';') {
        let is_name = |it: &str| it.trim().chars().all(|c| c.is_alphanumeric() || c == '_');
        loop {
            rest = rest
                .trim_start_matches(|c: char| c.is_whitespace() || c == '{' || c == '}')
                .trim_end();
            let Some((label, after)) = rest.split_once(':').filter(|it| is_name(it.0)) else {
                break;
            };
            all.push(Statement::Label(label.trim()));
            rest = after;
        }
        if let Some(declaration) = rest.strip_prefix(".reg") {
            let (_type, names) = declaration.trim_start().split_once(char::is_whitespace)?;
            all.push(Statement::Registers(list(names).into_iter().flat_map(numbered).collect()));
        } else if !rest.is_empty() {
            let guarded = rest
                .strip_prefix('@')
                .and_then(|it| it.trim_start().split_once(char::is_whitespace));
            let (guard, rest) = guarded.map_or((None, rest), |it| (Some(it.0), it.1.trim_start()));
            let end =
                rest.find(|c: char| c.is_whitespace() || "[{$".contains(c)).unwrap_or(rest.len());
            all.push(Statement::Instruction {
                guard,
                words: rest[..end].split('.').collect(),
                operands: list(&rest[end..]),
            });
        }
    }
    Some(all)
}

/// `r<2>` declares `r0` and `r1`.
fn numbered(name: &str) -> Vec<String> {
    let counted = name.strip_suffix('>').and_then(|it| it.split_once('<'));
    match counted.and_then(|(stem, count)| Some((stem, count.parse::<u8>().ok()?))) {
        Some((stem, count)) => (0..count).map(|it| format!("{stem}{it}")).collect(),
        None => vec![name.to_owned()],
    }
}

/// The bits of an integer constant, or of a real one that is written as `0f...` or `0d...`.
pub fn constant(text: &str) -> Option<u64> {
    if let Some(magnitude) = text.strip_prefix('-') {
        return constant(magnitude.trim()).map(u64::wrapping_neg);
    }
    let text = text.trim_end_matches('U').to_ascii_lowercase();
    match text.split_at_checked(2) {
        _ if text == "warp_sz" => Some(32),
        Some(("0x" | "0f" | "0d", digits)) => u64::from_str_radix(digits, 16).ok(),
        Some(("0b", digits)) => u64::from_str_radix(digits, 2).ok(),
        _ => u64::from_str_radix(&text, if text.starts_with('0') { 8 } else { 10 }).ok(),
    }
}
