//! Lets a debugger find an image's variables.
//!
//! The location of a GPU's variable ends by naming its address space, in three DWARF operations
//! that gdb refuses. Here all spaces are one, so they become no-ops. LLVM's API cannot change a
//! location, which is why this is done in the finished library.

use addr2line::gimli::{self, AttributeValue};

const ADDRESS_SPACE_BYTES: usize = 3;

pub fn forget_address_spaces(library: &mut [u8]) {
    for end in ends_of_locations(library).unwrap_or_default() {
        library[end - ADDRESS_SPACE_BYTES..end].fill(gimli::DW_OP_nop.0);
    }
}

/// Where each such location ends in the file.
fn ends_of_locations(library: &[u8]) -> Option<Vec<usize>> {
    let dwarf = ferry_symbols::dwarf(&object::File::parse(library).ok()?)?;
    let (mut ends, mut units) = (Vec::new(), dwarf.units());
    while let Some(header) = units.next().ok()? {
        let unit = dwarf.unit(header).ok()?;
        let mut entries = unit.entries();
        while let Some((_, entry)) = entries.next_dfs().ok()? {
            let Some(AttributeValue::Exprloc(location)) =
                entry.attr_value(gimli::DW_AT_location).ok()?
            else {
                continue;
            };
            if let [_, .., space, swap, dereference] = *location.0.slice()
                && (gimli::DW_OP_lit0.0..=gimli::DW_OP_lit31.0).contains(&space)
                && [swap, dereference] == [gimli::DW_OP_swap.0, gimli::DW_OP_xderef.0]
            {
                ends.push(location.0.slice().as_ptr_range().end.addr() - library.as_ptr().addr());
            }
        }
    }
    Some(ends)
}
