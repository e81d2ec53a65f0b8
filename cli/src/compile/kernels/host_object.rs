//! Puts a source's device code in its host code, with the calls that register it.

use std::collections::HashSet;

use anyhow::{Result, ensure};
use ferry_jit::llvm::Module;
use ferry_jit::llvm::ir::{Linkage, Value, Variable};
use ferry_plugin::{Container, Image};
use ferry_runtime::abi::kernel_language::{ALLOCATE_MANAGED, REGISTER, UNREGISTER};

use super::{managed, relocatable};

/// Bitcode, and the GPU that it is for.
pub type DeviceCode = (String, Vec<u8>);

const IMAGES: &str = "ferry.images";
const SYMBOLS: &str = "ferry.symbols";

/// `names` are those that the device's code has. With a `unit`, that code is yet to be linked.
pub fn finish(
    host: &mut Module<'_>,
    names: &HashSet<String>,
    code: &[DeviceCode],
    unit: Option<&str>,
) -> Result<()> {
    ensure!(
        !host.definitions().iter().any(|it| it.name().starts_with("__omp_offloading_")),
        "{} has a `target` region, which clang cannot offload from a CUDA or HIP source\n\
         help: move the region to a C++ file, compile that with `ferry c++`, and link both",
        host.source_name()
    );
    let (count, has_managed) = list_symbols(host, names, unit.is_some());
    let images = match unit {
        Some(unit) => relocatable::embed(host, unit, code),
        None => list_images(host, code).name(),
    };
    // All objects register before any has its managed variables made, and both come before the program's own.
    let managed = if has_managed {
        format!(", {{ i32, ptr, ptr }} {{ i32 102, ptr @{ALLOCATE_MANAGED}, ptr null }}")
    } else {
        String::new()
    };
    let constructors = 1 + usize::from(has_managed);
    host.link_text(&format!(
        "@{images} = external hidden global i8
         @{SYMBOLS} = external hidden global i8
         @llvm.global_ctors = appending global [{constructors} x {{ i32, ptr, ptr }}]
           [{{ i32, ptr, ptr }} {{ i32 101, ptr @ferry.register, ptr null }}{managed}]
         @llvm.global_dtors = appending global [1 x {{ i32, ptr, ptr }}]
           [{{ i32, ptr, ptr }} {{ i32 101, ptr @ferry.unregister, ptr null }}]
         declare void @{REGISTER}(ptr, ptr, i64)
         declare void @{ALLOCATE_MANAGED}()
         declare void @{UNREGISTER}(ptr)
         define internal void @ferry.register() {{
           call void @{REGISTER}(ptr @{images}, ptr @{SYMBOLS}, i64 {count})
           ret void
         }}
         define internal void @ferry.unregister() {{
           call void @{UNREGISTER}(ptr @{images})
           ret void
         }}"
    ))?;
    [IMAGES, SYMBOLS].iter().filter_map(|it| host.variable(it)).for_each(|it| it.make_local());
    Ok(host.verify()?)
}

fn constant<'m>(host: &'m Module<'m>, bytes: &[u8]) -> Variable<'m> {
    let variable = host.add_variable("ferry.bytes", host.c_string(bytes));
    variable.set_constant(true);
    variable.make_local();
    variable
}

fn table<'m>(host: &'m Module<'m>, name: &str, words: &[Value<'m>]) -> Variable<'m> {
    let table = host.add_variable(name, host.packed_structure(words));
    table.set_constant(true);
    table.set_alignment(8);
    table
}

/// Puts `bitcode` where tools look for a program's images.
pub fn embed<'m>(host: &'m Module<'m>, bitcode: &[u8]) -> Value<'m> {
    let (container, start) = Container { payload: bitcode, ..Container::default() }.write();
    let variable = constant(host, &container);
    variable.set_section(Image::LINKED_SECTION);
    variable.set_alignment(8);
    let start = host.add_alias("ferry.image", host.integer_type(8), variable, start as u64);
    start.make_local();
    start.value()
}

/// Adds the list of `EmbeddedImage`s.
pub fn list_images<'m>(host: &'m Module<'m>, code: &[DeviceCode]) -> Variable<'m> {
    let word = |value: usize| host.integer_type(64).integer(value as u64);
    let image = |(gpu, bytes): &DeviceCode| {
        [embed(host, bytes), word(bytes.len()), constant(host, gpu.as_bytes()).value()]
    };
    table(host, IMAGES, &Vec::from_iter(code.iter().flat_map(image).chain([word(0); 3])))
}

/// Replaces clang's offload entries by the list of `HostSymbol`s. Tells their number, and whether any is managed.
fn list_symbols(host: &Module<'_>, names: &HashSet<String>, is_relocatable: bool) -> (usize, bool) {
    let pointers = managed::reach_through_pointers(
        host,
        if is_relocatable { Linkage::Weak } else { Linkage::Internal },
    );
    let mut symbols = Vec::new();
    for entry in host.variables().into_iter().filter(|it| it.section() == "llvm_offload_entries") {
        let fields = entry.initialiser().map(Value::operands).unwrap_or_default();
        entry.erase();
        let [_, _, _, _, address, name, bytes, ..] = fields[..] else { continue };
        let text =
            name.as_variable().and_then(|it| it.initialiser()?.as_text()).unwrap_or_default();
        let variable = address.as_variable().filter(|_| bytes.as_integer() != Some(0));
        // Without `-fgpu-rdc`, each source has its own variables, whatever their linkage.
        variable.filter(|it| !is_relocatable && !it.is_declaration()).inspect(|it| it.make_local());
        if names.contains(text.trim_end_matches('\0')) {
            let pointer = variable.and_then(|it| pointers.get(&it));
            let is_managed = host.integer_type(64).integer(pointer.is_some().into());
            symbols.push([pointer.map_or(address, |it| it.value()), name, bytes, is_managed]);
        }
    }
    table(host, SYMBOLS, symbols.as_flattened());
    (symbols.len(), !pointers.is_empty())
}
