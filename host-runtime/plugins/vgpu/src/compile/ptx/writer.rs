//! Writes one function of IR for the statements of some inline PTX.
//!
//! Every register is a variable of 64 bits, which LLVM then turns into values. A value is named by its
//! text in IR, and is an integer unless it is said to be another.

use std::collections::HashMap;

use super::syntax::{self, Statement};
use super::{floats, integers, memory, minifloats, warps};

/// What a card sets aside in each block's shared memory, for cooperative groups of several warps.
const RESERVED_MEMORY: &str = "@__reserved_shared_memory";

/// The types are as IR writes them.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Signature {
    pub constraints: String,
    pub result: String,
    pub outputs: Vec<String>,
    pub inputs: Vec<String>,
}

/// Adds an instruction to a [`Writer`], and gives the name of its value.
macro_rules! ir {
    ($writer:expr, $($text:tt)*) => {{
        let text = format!($($text)*);
        $writer.value(&text)
    }};
}
pub(super) use ir;

/// A type of PTX.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Type {
    pub sort: Sort,
    /// Of one element.
    pub bits: u32,
    /// Two for a pair such as `f16x2`.
    pub count: u32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sort {
    Unsigned,
    Signed,
    Float,
    BrainFloat,
}

impl Type {
    pub const PREDICATE: Self = Self::new(Sort::Unsigned, 1);

    pub const fn new(sort: Sort, bits: u32) -> Self {
        Self { sort, bits, count: 1 }
    }

    fn parse(word: &str) -> Option<Self> {
        let (element, count) = word.strip_suffix("x2").map_or((word, 1), |it| (it, 2));
        let (sort, bits) = match element
            .split_at(element.find(|c: char| c.is_ascii_digit()).unwrap_or(0))
        {
            _ if word == "pred" => return Some(Self::PREDICATE),
            ("b" | "u", bits @ ("8" | "16" | "32" | "64")) if count == 1 => (Sort::Unsigned, bits),
            ("s", bits @ ("8" | "16" | "32" | "64")) if count == 1 => (Sort::Signed, bits),
            ("f", bits @ ("16" | "32" | "64")) if count == 1 || bits == "16" => (Sort::Float, bits),
            ("bf", bits @ "16") => (Sort::BrainFloat, bits),
            _ => return None,
        };
        Some(Self { sort, bits: bits.parse().ok()?, count })
    }

    pub fn is_real(self) -> bool {
        matches!(self.sort, Sort::Float | Sort::BrainFloat)
    }

    pub fn is_signed(self) -> bool {
        self.sort == Sort::Signed
    }

    /// Of all its elements.
    pub fn width(self) -> u32 {
        self.bits * self.count
    }
}

/// One instruction. Whoever translates it takes each modifier that it has understood.
pub struct Instruction<'a> {
    pub name: &'a str,
    pub types: Vec<Type>,
    pub operands: Vec<&'a str>,
    modifiers: Vec<&'a str>,
}

impl<'a> Instruction<'a> {
    pub fn take_any(&mut self, wanted: &[&str]) -> Option<&'a str> {
        Some(self.modifiers.remove(self.modifiers.iter().position(|it| wanted.contains(it))?))
    }

    pub fn take(&mut self, wanted: &str) -> bool {
        self.take_any(&[wanted]).is_some()
    }

    /// Takes those that change nothing here.
    pub fn ignore(&mut self, is_ignored: impl Fn(&str) -> bool) {
        self.modifiers.retain(|it| !is_ignored(it));
    }
}

#[derive(Default)]
pub struct Writer {
    variables: String,
    body: String,
    count: u32,
    /// The variable of each register, and the type in IR of an operand of the assembly.
    registers: HashMap<String, (String, Option<String>)>,
    /// The parameters that hold pointers, by their operands' names.
    pointers: HashMap<String, String>,
    /// Whether offsets in shared memory count from [`RESERVED_MEMORY`].
    uses_reserved_memory: bool,
}

/// The width in bits of a type in IR that an operand can have.
fn width(ty: &str) -> Option<u32> {
    match ty {
        "half" | "bfloat" => Some(16),
        "float" => Some(32),
        "double" | "ptr" => Some(64),
        _ => ty.strip_prefix('i')?.parse().ok().filter(|&it| it <= 64),
    }
}

impl Writer {
    pub fn line(&mut self, text: &str) {
        self.body.extend([text, "\n"]);
    }

    pub fn fresh_name(&mut self) -> String {
        self.count += 1;
        format!("t{}", self.count)
    }

    pub fn value(&mut self, instruction: &str) -> String {
        let name = format!("%{}", self.fresh_name());
        self.line(&format!("{name} = {instruction}"));
        name
    }

    /// Goes on in the block `label`.
    pub fn enter(&mut self, label: &str) {
        self.line(&format!("br label %{label}\n{label}:"));
    }

    pub fn resize(&mut self, value: &str, from: u32, to: u32, is_signed: bool) -> String {
        let how = match from.cmp(&to) {
            std::cmp::Ordering::Equal => return value.to_owned(),
            std::cmp::Ordering::Greater => "trunc",
            std::cmp::Ordering::Less if is_signed => "sext",
            std::cmp::Ordering::Less => "zext",
        };
        ir!(self, "{how} i{from} {value} to i{to}")
    }

    pub fn declare(&mut self, register: &str, ty: Option<&str>) {
        if !self.registers.contains_key(register) {
            let variable = format!("%{}", self.fresh_name());
            self.variables += &format!("{variable} = alloca i64\nstore i64 0, ptr {variable}\n");
            self.registers.insert(register.to_owned(), (variable, ty.map(str::to_owned)));
        }
    }

    /// The low `bits` of a register, a constant, or a list of registers with the lowest first.
    pub fn read(&mut self, operand: &str, bits: u32) -> Option<String> {
        let operand = operand.trim();
        if let Some(predicate) = operand.strip_prefix('!') {
            return Some(ir!(
                self,
                "xor i1 {}, true",
                self.read(predicate, 1).filter(|_| bits == 1)?
            ));
        }
        if let Some(parts) =
            operand.strip_prefix('{').and_then(|it| it.strip_suffix('}')).map(syntax::list)
        {
            let each = bits.checked_div(parts.len() as u32)?;
            let parts = parts.iter().map(|it| self.read(it, each)).collect::<Option<Vec<_>>>()?;
            return Some(self.join(&parts, each));
        }
        let (value, from) = match (self.registers.get(operand).cloned(), operand.strip_prefix('%'))
        {
            (Some((variable, _)), _) => (ir!(self, "load i64, ptr {variable}"), 64),
            (None, Some("reserved_smem_offset_1")) => {
                self.uses_reserved_memory = true;
                ("0".to_owned(), 64)
            }
            (None, Some(special)) => {
                let from = if ["clock64", "globaltimer"].contains(&special) { 64 } else { 32 };
                let name =
                    special.replace("lanemask_", "lanemask.").replace("cluster_", "cluster.");
                (ir!(self, "call i{from} @llvm.nvvm.read.ptx.sreg.{name}()"), from)
            }
            (None, None) if operand.contains('.') => {
                let real: f64 = operand.parse().ok()?;
                (
                    (if bits == 64 { real.to_bits() } else { (real as f32).to_bits().into() })
                        .cast_signed()
                        .to_string(),
                    64,
                )
            }
            (None, None) => (syntax::constant(operand)?.cast_signed().to_string(), 64),
        };
        Some(self.resize(&value, from, bits, false))
    }

    /// The operands after the first, if there are `N`.
    pub fn sources<const N: usize>(
        &mut self,
        instruction: &Instruction<'_>,
        bits: [u32; N],
    ) -> Option<[String; N]> {
        let operands = instruction.operands.get(1..).filter(|it| it.len() == N)?;
        operands
            .iter()
            .zip(bits)
            .map(|(it, bits)| self.read(it, bits))
            .collect::<Option<Vec<_>>>()?
            .try_into()
            .ok()
    }

    pub fn write(&mut self, operand: &str, value: &str, ty: Type) -> Option<()> {
        let (operand, bits) = (operand.trim(), ty.width());
        if let Some(parts) =
            operand.strip_prefix('{').and_then(|it| it.strip_suffix('}')).map(syntax::list)
        {
            let each = Type::new(ty.sort, bits.checked_div(parts.len() as u32)?);
            let values = self.split(value, each.bits, parts.len() as u32);
            return parts
                .iter()
                .zip(values)
                .try_for_each(|(part, value)| self.write(part, &value, each));
        }
        if operand != "_" {
            let (variable, _) = self.registers.get(operand).cloned()?;
            let value = self.resize(value, bits, 64, ty.is_signed());
            self.line(&format!("store i64 {value}, ptr {variable}"));
        }
        Some(())
    }

    /// One value of `parts` that have `each` bits, with the lowest first.
    pub fn join(&mut self, parts: &[String], each: u32) -> String {
        let bits = each * parts.len() as u32;
        parts.iter().zip(0..).fold("0".to_owned(), |whole, (part, index)| {
            let shifted =
                ir!(self, "shl i{bits} {}, {}", self.resize(part, each, bits, false), index * each);
            ir!(self, "or i{bits} {whole}, {shifted}")
        })
    }

    /// The reverse of [`Writer::join`].
    pub fn split(&mut self, whole: &str, each: u32, count: u32) -> Vec<String> {
        let part = |index| {
            let shifted = ir!(self, "lshr i{} {whole}, {}", each * count, index * each);
            self.resize(&shifted, each * count, each, false)
        };
        (0..count).map(part).collect()
    }

    /// The pointer for `[register + offset]`. A 32-bit address of shared memory has lost the bits that say where
    /// that lies on the virtual GPU.
    pub fn address(&mut self, operand: &str) -> Option<String> {
        let inside = operand.trim_start_matches('[').trim_end_matches(']');
        let (base, offset) = inside.split_once('+').unwrap_or((inside, "0"));
        let (base, offset) = (base.trim(), syntax::constant(offset.trim())?.cast_signed());
        self.registers.get(base)?.1.as_deref().map_or(Some(64), width).filter(|&it| it == 64)?;
        let pointer = match self.pointers.get(base).cloned() {
            Some(parameter) => parameter,
            None => ir!(self, "inttoptr i64 {} to ptr", self.read(base, 64)?),
        };
        Some(ir!(self, "getelementptr i8, ptr {pointer}, i64 {offset}"))
    }

    fn instruction(&mut self, words: &[&str], operands: Vec<&str>) -> Option<()> {
        let (types, modifiers): (Vec<_>, Vec<_>) =
            words[1..].iter().partition(|it| Type::parse(it).is_some());
        let types = types.into_iter().filter_map(Type::parse).collect();
        let it = &mut Instruction { name: words[0], types, operands, modifiers };
        let is_real = it.types.iter().any(|it| it.is_real());
        let minifloat = it.take_any(&minifloats::NAMES);
        match it.name {
            "cvt" if let Some(format) = minifloat => minifloats::convert(self, it, format)?,
            _ if minifloat.is_some() => return None,
            "mov" | "cvta" => {
                let is_reserved = it.take("shared") && self.uses_reserved_memory;
                it.ignore(|it| ["to", "global", "local", "const"].contains(&it));
                let ty = *it.types.first()?;
                let [mut value] = self.sources(it, [ty.width()])?;
                if is_reserved {
                    let start =
                        ir!(self, "addrspacecast ptr addrspace(3) {RESERVED_MEMORY} to ptr");
                    let place = ir!(self, "getelementptr i8, ptr {start}, i64 {value}");
                    value = ir!(self, "ptrtoint ptr {place} to i64");
                }
                self.write(it.operands[0], &value, ty)?;
            }
            "selp" => {
                let (ty, bits) = (*it.types.first()?, it.types[0].width());
                let [then, other, condition] = self.sources(it, [bits, bits, 1])?;
                let value = ir!(self, "select i1 {condition}, i{bits} {then}, i{bits} {other}");
                self.write(it.operands[0], &value, ty)?;
            }
            "bra" => {
                it.take("uni");
                let next = self.fresh_name();
                self.line(&format!("br label %label.{}\n{next}:", it.operands.first()?));
            }
            "setp" | "set" => integers::compare(self, it)?,
            name if memory::NAMES.contains(&name) => memory::translate(self, it)?,
            name if warps::NAMES.contains(&name) => warps::translate(self, it)?,
            _ if is_real => floats::translate(self, it)?,
            _ => integers::translate(self, it)?,
        }
        it.modifiers.is_empty().then_some(())
    }

    fn statement(&mut self, statement: Statement<'_>) -> Option<()> {
        match statement {
            Statement::Registers(names) => names.iter().for_each(|it| self.declare(it, None)),
            Statement::Label(label) => self.enter(&format!("label.{label}")),
            Statement::Instruction { guard: None, words, operands } => {
                self.instruction(&words, operands)?
            }
            Statement::Instruction { guard: Some(guard), words, operands } => {
                let (condition, then, after) =
                    (self.read(guard, 1)?, self.fresh_name(), self.fresh_name());
                self.line(&format!("br i1 {condition}, label %{then}, label %{after}\n{then}:"));
                self.instruction(&words, operands)?;
                self.enter(&after);
            }
        }
        Some(())
    }

    /// Gives the operands of the assembly their values. An input that is tied to an output names it by number.
    fn take_inputs(
        &mut self,
        Signature { constraints, outputs, inputs, .. }: &Signature,
    ) -> Option<()> {
        for (number, ty) in outputs.iter().chain(inputs).enumerate() {
            self.declare(&format!("${number}"), Some(ty));
        }
        let ties = constraints.split(',').skip(outputs.len()).map(|it| it.parse::<usize>().ok());
        for (index, (ty, tie)) in inputs.iter().zip(ties).enumerate() {
            let (bits, own) = (width(ty)?, outputs.len() + index);
            let value = ir!(
                self,
                "{} {ty} %p{index} to i{bits}",
                if ty == "ptr" { "ptrtoint" } else { "bitcast" }
            );
            for number in [own].into_iter().chain(tie) {
                self.write(&format!("${number}"), &value, Type::new(Sort::Signed, bits))?;
            }
            self.pointers.extend((ty == "ptr").then(|| (format!("${own}"), format!("%p{index}"))));
        }
        Some(())
    }

    fn return_outputs(&mut self, Signature { result, outputs, .. }: &Signature) -> Option<()> {
        let mut whole = "poison".to_owned();
        for (number, ty) in outputs.iter().enumerate() {
            let (bits, how) = (width(ty)?, if ty == "ptr" { "inttoptr" } else { "bitcast" });
            let value =
                ir!(self, "{how} i{bits} {} to {ty}", self.read(&format!("${number}"), bits)?);
            whole = if outputs.len() == 1 {
                value
            } else {
                ir!(self, "insertvalue {result} {whole}, {ty} {value}, {number}")
            };
        }
        self.line(&if outputs.is_empty() {
            "ret void".to_owned()
        } else {
            format!("ret {result} {whole}")
        });
        Some(())
    }
}

/// The function `name` that does what `text` does, if all of that is understood.
pub fn function(name: &str, text: &str, signature: &Signature) -> Option<String> {
    let (mut writer, text) = (Writer::default(), syntax::without_comments(text));
    writer.take_inputs(signature)?;
    syntax::statements(&text)?.into_iter().try_for_each(|it| writer.statement(it))?;
    writer.return_outputs(signature)?;
    let parameters = Vec::from_iter(
        signature.inputs.iter().zip(0..).map(|(ty, index)| format!("{ty} %p{index}")),
    );
    let (result, parameters, Writer { variables, body, .. }) =
        (&signature.result, parameters.join(", "), writer);
    Some(format!(
        "{RESERVED_MEMORY} = linkonce_odr addrspace(3) global [288 x i8] undef, align 16\n\
         define {result} @{name}({parameters}) alwaysinline convergent nounwind {{\n{variables}{body}}}"
    ))
}
