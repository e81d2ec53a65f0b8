//! The `console` blocks of a Markdown page, run and compared with the output that they show.
//! docs/contributing.md gives the rules.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use ferry_builder::files;
use regex_lite::Regex;

use crate::{Finish, command, prefix, source_path};

/// What a page has its reader do.
#[derive(Debug, Default)]
pub struct Page {
    steps: Vec<Step>,
}

#[derive(Debug)]
enum Step {
    Write { name: String, text: String },
    Run(Transcript),
}

#[derive(Debug)]
struct Transcript {
    line_number: usize,
    command: String,
    excerpt: Vec<String>,
    numbers_vary: bool,
}

impl Page {
    /// Reads the blocks of `markdown`.
    pub fn parse(markdown: &str) -> Result<Self> {
        let mut page = Self::default();
        let mut lines = (1..).zip(markdown.lines());
        while let Some((_, line)) = lines.next() {
            let Some((indent, info)) = line.split_once("```") else { continue };
            if !indent.trim().is_empty() {
                continue;
            }
            let block = lines.by_ref().take_while(|(_, line)| line.trim() != "```");
            let block = block.map(|(at, line)| (at, line.strip_prefix(indent).unwrap_or(line)));
            if let Some((_, name)) = info.split_once(" file=") {
                let text = block.flat_map(|(_, line)| [line, "\n"]).collect();
                page.steps.push(Step::Write { name: name.into(), text });
            } else if info.starts_with("console") {
                page.steps.extend(transcripts(block, info.contains("varying"))?.map(Step::Run));
            } else {
                block.for_each(drop);
            }
        }
        Ok(page)
    }

    /// Whether it shows any command to run.
    pub fn has_commands(&self) -> bool {
        self.steps.iter().any(|step| matches!(step, Step::Run(_)))
    }

    /// Follows the page in a copy of the examples.
    pub fn follow(&self) -> Result<()> {
        let folder = tempfile::Builder::new().prefix("ferry-manual-").tempdir()?;
        files::copy_tree(&source_path("examples"), folder.path())?;
        // Each command has a shell of its own, so those that change the shell are repeated.
        let mut preamble = String::from("exec 2>&1\n");
        for step in &self.steps {
            match step {
                Step::Write { name, text } => fs::write(folder.path().join(name), text)?,
                Step::Run(transcript) => {
                    let at = || format!("line {}", transcript.line_number);
                    transcript.check(&preamble, folder.path()).with_context(at)?;
                    if ["cd ", "export "].iter().any(|word| transcript.command.starts_with(word)) {
                        preamble += &format!("{}\n", transcript.command);
                    }
                }
            }
        }
        Ok(())
    }
}

fn transcripts<'a>(
    block: impl Iterator<Item = (usize, &'a str)>,
    numbers_vary: bool,
) -> Result<impl Iterator<Item = Transcript>> {
    let mut found: Vec<Transcript> = Vec::new();
    for (line_number, line) in block {
        if let Some(command) = line.strip_prefix("$ ").map(String::from) {
            found.push(Transcript { line_number, command, excerpt: Vec::new(), numbers_vary });
            continue;
        }
        let last =
            found.last_mut().with_context(|| format!("line {line_number}: no `$ ` before"))?;
        if last.command.ends_with('\\') {
            last.command += &format!("\n{line}");
        } else if !["", "..."].contains(&line.trim()) {
            last.excerpt.push(line.into());
        }
    }
    Ok(found.into_iter())
}

impl Transcript {
    fn check(&self, preamble: &str, folder: &Path) -> Result<()> {
        let mut bash = command("bash");
        bash.arg("-c").arg(format!("{preamble}{}", self.command)).current_dir(folder);
        bash.env("PATH", prefix().search_path()).env("XDG_DATA_HOME", folder.join(".data"));
        bash.env("CUDA_VISIBLE_DEVICES", "").env("ROCR_VISIBLE_DEVICES", "");
        let outcome = bash.finish()?;
        let should_fail = self.command.ends_with("# fails");
        let was_started = !matches!(outcome.status.code(), Some(126 | 127));
        let is_as_shown = was_started && outcome.status.success() != should_fail;
        ensure!(is_as_shown, "it ended the wrong way\n{outcome}");
        match self.first_missing_line(&outcome.stdout)? {
            Some(line) => anyhow::bail!("the page shows `{line}`, but\n{outcome}"),
            None => Ok(()),
        }
    }

    fn first_missing_line(&self, output: &str) -> Result<Option<&str>> {
        let numbers = if self.numbers_vary { r"|\d[\d.,]*" } else { "" };
        let loose = Regex::new(&format!(r"0x[0-9a-f]{{6,}}{numbers}"))?;
        let normal =
            |line: &str| Vec::from_iter(loose.replace_all(line, "0").split_whitespace()).join(" ");
        let mut printed = output.lines().map(normal);
        for line in &self.excerpt {
            let pieces = line.split("...").map(|piece| regex_lite::escape(&normal(piece)));
            let pattern = Regex::new(&format!("^{}$", Vec::from_iter(pieces).join(".*")))?;
            if !printed.any(|printed| pattern.is_match(&printed)) {
                return Ok(Some(line));
            }
        }
        Ok(None)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn missing(info: &str, shown: &str, printed: &str) -> Option<String> {
        let page = Page::parse(&format!("```sh\n$ no\n```\n```{info}\n$ x\n{shown}\n```")).unwrap();
        let [Step::Run(transcript)] = &page.steps[..] else { panic!("{page:?}") };
        transcript.first_missing_line(printed).unwrap().map(String::from)
    }

    #[test]
    fn an_excerpt_must_be_true() {
        let printed = "first\nat 0x00007f12ab:  8 bytes in 1.5 ms\nlast\n";
        assert_eq!(missing("console", "at 0x00005555: 8 bytes ...\n...\nlast", printed), None);
        assert_eq!(missing("console varying", "... 16 bytes in 20.25 ms", printed), None);
        assert_eq!(missing("console", "last\nfirst", printed).unwrap(), "first");
        assert!(missing("console", "... 16 bytes ...", printed).is_some());
        assert!(missing("console", "firs", printed).is_some());
    }
}
