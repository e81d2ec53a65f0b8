//! Defines what an image leaves to the GPU, its driver and the vendor's libraries.
//!
//! Each such function gets a body, which is then inlined. One that is unknown is refused by name.

mod amdgpu;
mod assembly;
mod complex;
mod driver;
mod integers;
mod library;
mod maths;
mod nvptx;
mod rounding;

use ferry_jit::llvm::Module;
use ferry_jit::llvm::ir::{
    AttributeIndex, Builder, Comparison, Function, Instruction, Opcode, Type, TypeKind, Value,
};
use ferry_plugin::{Error, Result};

pub use maths::is_library_function;

use super::emit::{self, register};
use super::shared::is_shared;
use crate::card::{Card, Vendor};
use crate::manifest::readable;
use crate::run::Operation;
use crate::services;

/// The starts of the names that a real GPU, or its vendor's library, may have.
const OF_VENDORS: [&str; 6] = ["`llvm.", "`__nv_", "`__nvvm_", "`__ocml_", "`__ockl_", "`__oclc_"];

pub fn define(module: &Module<'_>, card: &Card) -> Result<()> {
    let missing = define_known(module, card);
    if missing.is_empty() { Ok(()) } else { Err(refusal(&missing)) }
}

/// Describes the symbols that a real GPU would lack as well.
pub fn undefined(module: &Module<'_>, card: &Card) -> Vec<String> {
    let mut missing = define_known(module, card);
    let others = OF_VENDORS.into_iter().chain([assembly::LABEL]);
    missing.retain(|it| !others.clone().any(|start| it.starts_with(start)));
    missing
}

/// Returns a description of each thing that stays undefined.
fn define_known(module: &Module<'_>, card: &Card) -> Vec<String> {
    let declared = module.functions().into_iter().filter(|it| it.is_declaration() && it.is_used());
    let declared = declared.map(|it| (it, it.name())).filter(|(_, name)| !is_portable(name));
    let declared: Vec<_> = declared.collect();
    // A body may need the C library's function of the same name.
    declared.iter().for_each(|(function, _)| function.set_name(""));
    let mut missing = assembly::replace(module, card);
    for (function, name) in declared {
        match build(module, card, &name, function.content_type(), |body| body.lower(&name)) {
            Some(definition) => function.replace_uses_with(definition.value()),
            None if function.is_optional() => function.replace_uses_with(function.ty().zero()),
            None => missing.push(describe(&name, function.value())),
        }
        function.erase();
    }
    for variable in module.variables() {
        if !variable.is_declaration() || is_shared(variable.value()) {
            continue;
        }
        match amdgpu::library_setting(&variable.name(), card) {
            Some(value) if matches!(variable.content_type().kind(), TypeKind::Integer(_)) => {
                variable.set_initialiser(variable.content_type().integer(value));
                variable.make_local();
                continue;
            }
            _ if variable.is_optional() => variable.replace_uses_with(variable.ty().zero()),
            _ if !variable.is_used() => {}
            _ => missing.push(describe(&variable.name(), variable.value())),
        }
        variable.erase();
    }
    missing
}

/// Whether x86-64 has its own lowering of this intrinsic.
fn is_portable(name: &str) -> bool {
    let ours = [
        "nvvm.",
        "amdgcn.",
        "r600.",
        "trap",
        "debugtrap",
        "ubsantrap",
        "readcyclecounter",
        "readsteadycounter",
    ];
    name.strip_prefix("llvm.").is_some_and(|name| !ours.iter().any(|it| name.starts_with(it)))
}

fn describe(name: &str, symbol: Value<'_>) -> String {
    let user = symbol.users().into_iter().find_map(Value::as_instruction);
    format!("`{}`{}", readable(name), user.map(used_by).unwrap_or_default())
}

fn used_by(instruction: Instruction<'_>) -> String {
    format!(", used by `{}`", readable(&instruction.function().name()))
}

fn refusal(missing: &[String]) -> Error {
    let is_hardware = |it: &String| it.starts_with("`llvm.") || it.starts_with(assembly::LABEL);
    let mut text = "the virtual GPU cannot run the image, which needs:".to_owned();
    missing.iter().for_each(|it| text += &format!("\n  {it}"));
    if missing.iter().any(is_hardware) {
        text += "\nhelp: not every instruction is simulated; use a portable form, or a real GPU";
    }
    if !missing.iter().all(is_hardware) {
        text += "\nhelp: whatever a kernel uses must be defined in a `declare target` region, and linked";
    }
    Error::Image(text)
}

/// A function of type `ty` with the body that `lower` builds, if that knows one.
fn build<'m>(
    module: &'m Module<'m>,
    card: &Card,
    name: &str,
    ty: Type<'m>,
    lower: impl FnOnce(&Body<'m>) -> Option<Value<'m>>,
) -> Option<Function<'m>> {
    let (function, b) = emit::helper(module, name, ty);
    function.add_attribute(AttributeIndex::Function, "alwaysinline", 0);
    let (result, arguments) = (function.result_type(), function.parameters());
    let body = Body { b, arguments, result, card: card.clone() };
    let Some(value) = lower(&body) else {
        function.erase();
        return None;
    };
    body.ret((result.kind() != TypeKind::Void).then(|| body.convert(value, result)));
    Some(function)
}

/// A function being defined. What a lowering returns is converted to the type of its result.
struct Body<'m> {
    b: Builder<'m>,
    arguments: Vec<Value<'m>>,
    result: Type<'m>,
    card: Card,
}

impl<'m> std::ops::Deref for Body<'m> {
    type Target = Builder<'m>;

    fn deref(&self) -> &Self::Target {
        &self.b
    }
}

/// 0, 1 or 2 for `x`, `y` or `z`.
fn axis(name: &str) -> Option<usize> {
    ["x", "y", "z"].iter().position(|&it| it == name)
}

impl<'m> Body<'m> {
    fn lower(&self, name: &str) -> Option<Value<'m>> {
        if let Some(name) = name.strip_prefix("llvm.nvvm.") {
            nvptx::lower(self, name).filter(|_| self.card.vendor == Vendor::Nvidia)
        } else if let Some(name) = name.strip_prefix("llvm.amdgcn.") {
            amdgpu::lower(self, name).filter(|_| self.card.vendor == Vendor::Amd)
        } else if let Some(name) = name.strip_prefix("__ockl_") {
            amdgpu::lower_library(self, name)
        } else {
            driver::lower(self, name)
                .or_else(|| complex::lower(self, name))
                .or_else(|| library::lower(self, name))
        }
    }

    fn argument(&self, index: usize) -> Option<Value<'m>> {
        self.arguments.get(index).copied()
    }

    /// The arguments, if there are `N`.
    fn exactly<const N: usize>(&self) -> Option<[Value<'m>; N]> {
        self.arguments[..].try_into().ok()
    }

    /// The result of a function that has none.
    fn nothing(&self) -> Value<'m> {
        self.i32(0)
    }

    fn int(&self, value: Value<'m>, bits: u32) -> Value<'m> {
        self.resize(value, self.module.integer_type(bits))
    }

    fn is_set(&self, value: Value<'m>) -> Value<'m> {
        self.compare(Comparison::NotEqual, value, value.ty().zero())
    }

    fn is_clear(&self, value: Value<'m>) -> Value<'m> {
        self.compare(Comparison::Equal, value, value.ty().zero())
    }

    /// An intrinsic that is overloaded on the type of its first argument.
    fn llvm(&self, name: &str, arguments: &[Value<'m>]) -> Value<'m> {
        self.intrinsic(&format!("llvm.{name}"), &[arguments[0].ty()], arguments)
    }

    /// Resizes a value within its sort, and otherwise keeps its low bits.
    fn convert(&self, value: Value<'m>, ty: Type<'m>) -> Value<'m> {
        let bits = |ty| self.module.integer_type(8 * self.module.layout().size(ty) as u32);
        match (value.ty().kind(), ty.kind()) {
            _ if value.ty() == ty => value,
            (TypeKind::Integer(_), TypeKind::Integer(_))
            | (TypeKind::Float(_), TypeKind::Float(_))
            | (TypeKind::Pointer(_), TypeKind::Pointer(_)) => self.resize(value, ty),
            (TypeKind::Integer(_), TypeKind::Pointer(_)) => {
                self.cast(Opcode::INT_TO_PTR, value, ty)
            }
            (TypeKind::Integer(_), _) => {
                self.cast(Opcode::BITCAST, self.resize(value, bits(ty)), ty)
            }
            (TypeKind::Pointer(_), _) => {
                self.convert(self.cast(Opcode::PTR_TO_INT, value, bits(value.ty())), ty)
            }
            _ => self.convert(self.cast(Opcode::BITCAST, value, bits(value.ty())), ty),
        }
    }

    fn thread_id(&self, axis: usize) -> Value<'m> {
        self.int(emit::read(self, register!(thread.coordinates) + 2 * axis, 16), 32)
    }

    /// One of three 32-bit registers.
    fn extent(&self, register: usize, axis: usize) -> Value<'m> {
        emit::read(self, register + 4 * axis, 32)
    }

    fn thread_index(&self) -> Value<'m> {
        self.int(emit::read(self, register!(thread.index), 16), 32)
    }

    fn lane(&self) -> Value<'m> {
        self.with_constant(Opcode::UREM, self.thread_index(), self.card.warp_size.into())
    }

    fn warp(&self) -> Value<'m> {
        self.with_constant(Opcode::UDIV, self.thread_index(), self.card.warp_size.into())
    }

    /// The mask of this lane alone, in 64 bits.
    fn lane_bit(&self) -> Value<'m> {
        self.binary(Opcode::SHL, self.i64(1), self.int(self.lane(), 64))
    }

    fn lies_in(&self, pointer: Value<'m>, window: usize) -> Value<'m> {
        let [start, bytes] = [0, 8].map(|field| emit::read(self, window + field, 64));
        let offset = self.binary(Opcode::SUB, self.convert(pointer, start.ty()), start);
        self.compare(Comparison::Below, offset, bytes)
    }

    /// A thread may be waiting for the time to pass.
    fn clock(&self) -> Value<'m> {
        emit::always_poll(self);
        emit::call(self, services::CLOCK, self.module.integer_type(64), &[])
    }

    /// See `services::barrier`.
    fn barrier(
        &self,
        number: Value<'m>,
        threads: Value<'m>,
        passes: bool,
        vote: Value<'m>,
    ) -> Value<'m> {
        let arguments = [number, threads, self.i32(passes.into()), vote].map(|it| self.int(it, 32));
        emit::call(self, services::BARRIER, self.module.integer_type(64), &arguments)
    }

    fn team_barrier(&self) -> Value<'m> {
        self.barrier(self.i32(0), self.i32(0), false, self.i32(0))
    }

    /// A warp operation among the lanes of `mask`, or else the active ones. It gives 64 bits.
    fn exchange(
        &self,
        mask: Option<Value<'m>>,
        operation: Operation,
        value: Value<'m>,
        lane: Value<'m>,
    ) -> Value<'m> {
        let word = self.module.integer_type(64);
        let mut arguments =
            vec![self.i32(operation as u32), self.convert(value, word), self.int(lane, 32)];
        arguments.extend(mask.map(|mask| self.int(mask, 64)));
        let service = if mask.is_some() { services::WARP } else { services::CONVERGE };
        emit::call(self, service, word, &arguments)
    }

    /// The same, for an operation that names no other lane.
    fn combine(
        &self,
        mask: Option<Value<'m>>,
        operation: Operation,
        value: Value<'m>,
    ) -> Value<'m> {
        self.exchange(mask, operation, value, self.i32(0))
    }

    fn members(&self, mask: Option<Value<'m>>) -> Value<'m> {
        self.combine(mask, Operation::Members, self.i32(0))
    }

    /// Reduces integers across lanes, by the name that both vendors give the operation.
    fn reduce(&self, mask: Option<Value<'m>>, name: &str, value: Value<'m>) -> Option<Value<'m>> {
        let TypeKind::Integer(_) = value.ty().kind() else { return None };
        let operation = match name {
            "add" => Operation::Add,
            "min" | "umin" => Operation::Min,
            "max" | "umax" => Operation::Max,
            "and" => Operation::And,
            "or" => Operation::Or,
            "xor" => Operation::Xor,
            _ => return None,
        };
        // Flipping the top bit makes a signed comparison order unsigned numbers.
        let flip = |it| self.with_constant(Opcode::XOR, it, u64::from(name.starts_with('u')) << 63);
        let value = self.resize_signed(value, self.module.integer_type(64));
        Some(flip(self.combine(mask, operation, flip(value))))
    }
}
