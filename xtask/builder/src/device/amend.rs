//! Adds to rustc's IR what Rust has no way to say.
//!
//! | In the source | Becomes |
//! |---|---|
//! | a static in section `ferry.shared` | a variable in shared memory |
//! | a static in `ferry.host` or `ferry.host.constant` | one that the host can find and write |
//! | a function in section `ferry.kernel` | a kernel |
//! | any other exported function | weak and hidden; always inlined |
//! | a `#[cold]` function | `noinline` instead |
//! | any function or indirect call | `convergent`, and for no GPU model in particular |
//!
//! This reads one line at a time, which is enough for what the pinned rustc prints. Whatever it gets
//! wrong, LLVM's parser and verifier refuse.

use std::collections::{HashMap, HashSet};

const SHARED_SPACE: u32 = 3;
const CONSTANT_SPACE: u32 = 4;
const KERNEL_SECTION: &str = " section \"ferry.kernel\"";

/// The module of the device runtime, from rustc's part and the part written by hand, which may use
/// whatever rustc's declares.
pub fn library(from_rustc: &str, by_hand: &str) -> String {
    let defined: HashSet<_> = by_hand.lines().filter_map(definition).collect();
    let kept =
        from_rustc.lines().filter(|line| !declaration(line).is_some_and(|it| defined.contains(it)));

    let mut module = Module::survey(from_rustc);
    // These would clash with the program's own flags, or tie the output to this checkout.
    let dropped = ["!llvm.module.flags", "!llvm.ident", "source_filename", ";"];
    let kept = kept.filter(|line| !dropped.iter().any(|start| line.starts_with(start)));
    let mut lines: Vec<String> = kept.map(|line| module.amend(line)).collect();
    lines.extend(by_hand.lines().map(String::from));
    lines.push(module.retained_list());
    lines.join("\n")
}

/// The module of a kernel crate with these debug bits, and the names of its kernels.
pub fn kernels(from_rustc: &str, debug: u32) -> (String, Vec<&str>) {
    let mut module = Module::survey(from_rustc);
    // Safe code can read a team's array before writing it, and must get some number.
    module.shared_prefix = " externally_initialized";
    let mut lines: Vec<String> = from_rustc.lines().map(|line| module.amend(line)).collect();
    let (space, debug) = (module.global_space, debug.cast_signed());
    lines.push(format!("@__omp_rtl_debug_kind = hidden{space} constant i32 {debug}"));
    lines.push(module.retained_list());
    let entries = from_rustc.lines().filter(|line| is_kernel(line));
    (lines.join("\n"), entries.filter_map(|line| symbol(line)?.strip_prefix('@')).collect())
}

struct Module<'a> {
    /// The calling convention of kernels.
    kernel_convention: &'static str,
    /// What variables in shared memory have before `global`.
    shared_prefix: &'static str,
    /// The address space that rustc gives statics, as it is written after `ptr`.
    global_space: &'static str,
    /// Statics that go to another address space.
    moved: HashMap<&'a str, u32>,
    /// Attribute groups, such as `#3`, that hold `cold` or `noinline`.
    never_inlined: HashSet<&'a str>,
    /// Typed pointers to the variables that must outlive the link.
    retained: Vec<String>,
}

impl<'a> Module<'a> {
    fn survey(text: &'a str) -> Self {
        let moved = text.lines().filter_map(|line| match section(line)? {
            "ferry.shared" => Some((symbol(line)?, SHARED_SPACE)),
            "ferry.host.constant" => Some((symbol(line)?, CONSTANT_SPACE)),
            _ => None,
        });
        let groups =
            text.lines().filter_map(|line| line.strip_prefix("attributes ")?.split_once(" ="));
        let never_inlined = groups.filter(|(_, attributes)| {
            attributes.contains(" cold ") || attributes.contains(" noinline ")
        });
        let is_amd = text.contains("target triple = \"amdgcn");
        Self {
            kernel_convention: if is_amd { "amdgpu_kernel" } else { "ptx_kernel" },
            shared_prefix: "",
            global_space: if is_amd { " addrspace(1)" } else { "" },
            moved: moved.collect(),
            never_inlined: never_inlined.map(|(group, _)| group).collect(),
            retained: Vec::new(),
        }
    }

    fn amend(&mut self, line: &str) -> String {
        if line.starts_with('@') {
            return self.variable(line);
        }
        // C programs may pass and capture values that they never set.
        let line = line.replace(" noundef", "");
        let line = match line.split_once(", !noundef !") {
            Some((before, after)) => {
                format!("{before}{}", after.trim_start_matches(char::is_numeric))
            }
            None => line,
        };
        if line.starts_with("attributes ") {
            let line = line.replace(" cold ", " ");
            ["target-cpu", "target-features"].into_iter().fold(line, without_attribute)
        } else if line.starts_with("define ") || line.starts_with("declare ") {
            self.function(&line)
        } else {
            self.instruction(&line)
        }
    }

    fn variable(&mut self, line: &str) -> String {
        let (Some(name), Some(section)) = (symbol(line), section(line)) else {
            return hide(line);
        };
        let Some((_, value)) = line.split_once(" global ") else { return line.to_owned() };
        let value = value.replace(&format!(", section \"{section}\""), "");
        let space = match self.moved.get(name) {
            Some(space) => format!(" addrspace({space})"),
            None => self.global_space.to_owned(),
        };
        if section == "ferry.shared" {
            return format!("{name} = internal{space}{} global {value}", self.shared_prefix);
        }
        self.retained.push(match space.as_str() {
            "" => format!("ptr {name}"),
            _ => format!("ptr addrspacecast (ptr{space} {name} to ptr)"),
        });
        format!("{name} = weak protected{space} externally_initialized global {value}")
    }

    fn function(&self, line: &str) -> String {
        let Some((name, (head, tail))) = symbol(line).zip(line.rsplit_once(" #")) else {
            return line.to_owned();
        };
        let Some(signature) = head.strip_prefix("define ") else {
            let convergent = if name.starts_with("@llvm.") { "" } else { " convergent" };
            return format!("{head}{convergent} #{tail}");
        };
        if is_kernel(line) {
            let (convention, tail) = (self.kernel_convention, tail.replace(KERNEL_SECTION, ""));
            return format!(
                "define protected {convention} {} convergent #{tail}",
                without_linkage(signature)
            );
        }
        let group = format!("#{}", tail.split(' ').next().unwrap_or(tail));
        let is_cold = self.never_inlined.contains(group.as_str()) && !name.ends_with("cold_path");
        let (linkage, inlining) = match (is_rust_symbol(name), is_cold) {
            (true, false) => ("internal", ""),
            (true, true) => ("internal", " noinline"),
            (false, false) => ("weak hidden", " alwaysinline"),
            (false, true) => ("weak hidden", " noinline"),
        };
        format!("define {linkage} {} convergent{inlining} #{tail}", without_linkage(signature))
    }

    fn instruction(&self, line: &str) -> String {
        let mut amended = String::new();
        let mut rest = line;
        while let Some(name) = symbol(rest) {
            let (before, after) = rest.split_once(name).unwrap_or((rest, ""));
            amended += &match (self.moved.get(name), before.strip_suffix("addrspace(1) ")) {
                (None, _) => format!("{before}{name}"),
                (Some(space), Some(before)) => format!("{before}addrspace({space}) {name}"),
                (Some(space), None) => {
                    format!("{before}addrspacecast (ptr addrspace({space}) {name} to ptr)")
                }
            };
            rest = after;
        }
        amended += rest;
        match amended.rfind(')') {
            Some(end) if is_indirect_call(line) => amended.insert_str(end + 1, " convergent"),
            _ => {}
        }
        amended
    }

    fn retained_list(&self) -> String {
        let (count, list) = (self.retained.len(), self.retained.join(", "));
        let space = self.global_space;
        format!(
            "@llvm.used = appending{space} global [{count} x ptr] [{list}], section \"llvm.metadata\"\n"
        )
    }
}

/// The first global name in `text`, with its `@`.
fn symbol(text: &str) -> Option<&str> {
    let name = &text[text.find('@')?..];
    let is_part = |c: char| c.is_ascii_alphanumeric() || "_.$".contains(c);
    Some(&name[..name[1..].find(|c| !is_part(c)).map_or(name.len(), |end| end + 1)])
}

fn is_kernel(line: &str) -> bool {
    line.starts_with("define ") && line.contains(KERNEL_SECTION)
}

fn is_rust_symbol(name: &str) -> bool {
    name.starts_with("@_R")
}

fn is_external_variable(line: &str) -> bool {
    line.starts_with('@') && line.contains(" = external ")
}

/// The symbol that `line` defines.
fn definition(line: &str) -> Option<&str> {
    let defines =
        line.starts_with("define ") || (line.starts_with('@') && !is_external_variable(line));
    symbol(line).filter(|_| defines)
}

/// The symbol that `line` only declares.
fn declaration(line: &str) -> Option<&str> {
    symbol(line).filter(|_| line.starts_with("declare ") || is_external_variable(line))
}

fn section(line: &str) -> Option<&str> {
    let name = line.strip_prefix('@')?.rsplit_once(", section \"")?.1.split('"').next()?;
    name.starts_with("ferry.").then_some(name)
}

fn is_indirect_call(line: &str) -> bool {
    let callee = line
        .split_once("call ")
        .and_then(|(_, call)| call.split(' ').find(|it| it.starts_with(['%', '@'])));
    callee.is_some_and(|callee| callee.starts_with('%'))
}

fn without_linkage(mut text: &str) -> &str {
    for word in [
        "internal ",
        "private ",
        "linkonce_odr ",
        "weak_odr ",
        "dso_local ",
        "hidden ",
        "protected ",
    ] {
        text = text.strip_prefix(word).unwrap_or(text);
    }
    text
}

/// Lets the link delete a variable that nothing uses.
fn hide(variable: &str) -> String {
    let Some((name, rest)) = variable.split_once(" = ") else { return variable.to_owned() };
    if is_external_variable(variable) || rest.starts_with("private ") || name.starts_with("@llvm.")
    {
        return variable.to_owned();
    }
    let linkage = if is_rust_symbol(name) { "internal" } else { "weak hidden" };
    format!("{name} = {linkage} {}", without_linkage(rest))
}

fn without_attribute(line: String, key: &str) -> String {
    let parts = line.split_once(&format!(" \"{key}\"=\""));
    let parts = parts.and_then(|(before, value)| Some((before, value.split_once('"')?.1)));
    parts.map_or(line.clone(), |(before, after)| format!("{before}{after}"))
}
