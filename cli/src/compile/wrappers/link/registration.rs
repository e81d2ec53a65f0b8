//! The object that holds a program's images, and hands them to the runtime as it loads.

use anyhow::Result;
use ferry_jit::llvm::{Context, FileKind, OptLevel, TargetMachine};

use crate::compile::kernels::host_object;

/// The host's linker gathers the entries of all objects in this section, and names its two ends.
const ENTRIES: &str = "llvm_offload_entries";

pub fn object(images: &[Vec<u8>]) -> Result<Vec<u8>> {
    let context = Context::new()?;
    let machine = TargetMachine::new("x86_64-pc-linux-gnu", "", "", OptLevel::O0)?;
    let mut object = context.parse(b"", "registration")?;
    object.retarget(&machine);
    let (count, entries) = (images.len(), format!("ptr @__start_{ENTRIES}, ptr @__stop_{ENTRIES}"));
    let row = |(index, image): (usize, &Vec<u8>)| {
        let end = format!("getelementptr (i8, ptr @start{index}, i64 {})", image.len());
        format!("[4 x ptr] [ptr @start{index}, ptr {end}, {entries}]")
    };
    let rows = Vec::from_iter(images.iter().enumerate().map(row)).join(", ");
    let starts =
        String::from_iter((0..count).map(|it| format!("@start{it} = external global i8\n")));
    // The priority is the stock link's, which comes before the program's own constructors.
    object.link_text(&format!(
        "{starts}
         @__start_{ENTRIES} = external hidden constant i8
         @__stop_{ENTRIES} = external hidden constant i8
         @no.entries = internal constant [0 x ptr] zeroinitializer, section \"{ENTRIES}\"
         @images = internal constant [{count} x [4 x ptr]] [{rows}]
         @descriptor = internal constant {{ i32, ptr, ptr, ptr }} {{ i32 {count}, ptr @images, {entries} }}
         @constructor = internal global ptr @ferry.register, section \".init_array.00101\"
         @llvm.used = appending global [2 x ptr] [ptr @no.entries, ptr @constructor], section \"llvm.metadata\"
         declare void @__tgt_register_lib(ptr)
         declare void @__tgt_unregister_lib(ptr)
         declare i32 @atexit(ptr)
         define internal void @ferry.register() uwtable {{
           call void @__tgt_register_lib(ptr @descriptor)
           call i32 @atexit(ptr @ferry.unregister)
           ret void
         }}
         define internal void @ferry.unregister() uwtable {{
           call void @__tgt_unregister_lib(ptr @descriptor)
           ret void
         }}"
    ))?;
    for (index, image) in images.iter().enumerate() {
        let start = object.variable(&format!("start{index}")).expect("the text declares it");
        start.replace_uses_with(host_object::embed(&object, image));
        start.erase();
    }
    Ok(object.emit(&machine, FileKind::Object)?)
}
