//! Response files (`@file`), read and written as clang does.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

use anyhow::{Result, ensure};
use ferry_builder::files;

/// Deeper than any build system nests them.
const MAX_DEPTH: usize = 32;

/// Replaces each `@file` by the words in it. One that cannot be read is left for the driver.
pub fn expand(arguments: &[OsString]) -> Result<Vec<OsString>> {
    let mut expanded = Vec::new();
    expand_into(&mut expanded, arguments, 0)?;
    Ok(expanded)
}

fn expand_into(expanded: &mut Vec<OsString>, arguments: &[OsString], depth: usize) -> Result<()> {
    for argument in arguments {
        let file = argument.as_bytes().strip_prefix(b"@").map(OsStr::from_bytes);
        match file.and_then(|file| fs::read(file).ok()) {
            Some(text) => {
                ensure!(depth < MAX_DEPTH, "response file {} includes itself", argument.display());
                expand_into(expanded, &split(&text), depth + 1)?;
            }
            None => expanded.push(argument.clone()),
        }
    }
    Ok(())
}

/// Unlike a shell, clang honours a backslash inside either kind of quotes, and knows no comments.
pub fn split(text: &[u8]) -> Vec<OsString> {
    let mut bytes = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text).iter().copied();
    let (mut words, mut word, mut quote) = (Vec::new(), None::<Vec<u8>>, None);
    while let Some(byte) = bytes.next() {
        if quote.is_none() && byte.is_ascii_whitespace() {
            words.extend(word.take());
            continue;
        }
        let word = word.get_or_insert_default();
        match byte {
            b'\\' => word.push(bytes.next().unwrap_or(byte)),
            b'"' | b'\'' if quote.is_none() => quote = Some(byte),
            _ if quote == Some(byte) => quote = None,
            _ => word.push(byte),
        }
    }
    words.into_iter().chain(word).map(OsString::from_vec).collect()
}

/// Writes `arguments` to a file in `folder`, and returns the `@file` that stands for them.
pub fn write(folder: &Path, arguments: &[OsString]) -> Result<OsString> {
    let path = folder.join("arguments.rsp");
    files::write(&path, join(arguments))?;
    Ok(naming(&path))
}

/// The `@file` for `path`.
pub fn naming(path: &Path) -> OsString {
    OsString::from_iter(["@".as_ref(), path.as_os_str()])
}

fn join(arguments: &[OsString]) -> Vec<u8> {
    let mut text = Vec::new();
    for argument in arguments {
        text.push(b'"');
        for &byte in argument.as_bytes() {
            text.extend(matches!(byte, b'"' | b'\\').then_some(b'\\'));
            text.push(byte);
        }
        text.extend(b"\"\n");
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn splits_as_clang_does() {
        let text = "\u{feff}-c 'a b.c'\r\n-DX=\\\"y\\\" \"-Iq \\\" r\"s a\\ b #x";
        assert_eq!(split(text.as_bytes()), ["-c", "a b.c", "-DX=\"y\"", "-Iq \" rs", "a b", "#x"]);
    }

    #[test]
    fn written_words_read_back() {
        let words = ["a b", "", "\"'", "c\\", "line\nbreak"].map(OsString::from);
        assert_eq!(split(&join(&words)), words);
    }

    #[test]
    fn refuses_a_file_that_includes_itself() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let argument = format!("@{}", file.path().display());
        fs::write(&file, format!("'{argument}'")).unwrap();
        assert!(expand(&[argument.into()]).unwrap_err().to_string().contains("includes itself"));
    }
}
