//! `omp_get_device_num` in a kernel. The loader would bind it to libomp's, which answers for the
//! host. So each load of an image gets that symbol defined, as a function that knows its device.

use std::ffi::c_int;

use ferry_plugin::{Error, Result};
use object::read::elf::{ElfFile64, SectionHeader};
use object::{Endianness, Object, ObjectSymbol, U16, U64, elf, pod};

use crate::damaged;

/// Bytes to write over a part of the image.
pub struct Edit {
    pub offset: u64,
    pub bytes: Vec<u8>,
}

extern "C" fn answer<const NUMBER: c_int>() -> c_int {
    NUMBER
}

macro_rules! answers {
    ($($number:literal)*) => { [$(answer::<$number>),*] };
}

/// For the four host devices, after as many as 28 GPUs.
const ANSWERS: [extern "C" fn() -> c_int; 32] = answers![
    0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31
];

/// Turns the image's import of the function, if it has one, into a local symbol at a fixed address.
pub fn edit(file: &ElfFile64<'_, Endianness>, number: usize) -> Result<Option<Edit>> {
    let mut imports = file.dynamic_symbols().filter(|symbol| symbol.is_undefined());
    let import = imports.find(|symbol| symbol.name() == Ok("omp_get_device_num"));
    let Some(import) = import else { return Ok(None) };
    let answer = *ANSWERS.get(number).ok_or_else(|| {
        Error::Unsupported(format!(
            "a host device knows `omp_get_device_num` only below {}, and this one is {number}\n\
             help: set FERRY_DEVICE=host, or hide some of the GPUs",
            ANSWERS.len()
        ))
    })?;
    let endian = file.endian();
    let definition = elf::Sym64 {
        st_info: elf::STB_LOCAL << 4 | elf::STT_FUNC,
        st_other: elf::STV_HIDDEN,
        st_shndx: U16::new(endian, elf::SHN_ABS),
        st_value: U64::new(endian, answer as usize as u64),
        ..*import.elf_symbol()
    };
    let table = file.elf_section_table().section(file.elf_dynamic_symbol_table().section());
    let table = table.map_err(damaged)?;
    let offset = table.sh_offset(endian) + (import.index().0 * size_of_val(&definition)) as u64;
    Ok(Some(Edit { offset, bytes: pod::bytes_of(&definition).to_vec() }))
}
