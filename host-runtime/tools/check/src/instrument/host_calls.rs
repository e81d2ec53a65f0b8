//! What the functions of C's, Fortran's and MPI's libraries do to the memory that they are given.

/// Numbers are the places of arguments.
#[derive(Clone, Copy)]
pub enum Memory {
    /// An address, and the arguments whose product is its size.
    Bytes(usize, &'static [usize]),
    /// The function's result, likewise.
    Result(&'static [usize]),
    /// A Fortran descriptor.
    Array(usize),
    /// MPI's buffer, count and type.
    Message([usize; 3]),
}

/// What the function `name` reads, and what it writes or allocates.
pub fn effects(name: &str) -> (&'static [Memory], &'static [Memory]) {
    use Memory::{Bytes, Message, Result};
    if let Some(routine) = name.strip_prefix("_FortranA") {
        return of_fortran(routine);
    }
    let lower = name.to_ascii_lowercase();
    if let Some(routine) = lower.strip_prefix("mpi_") {
        return match routine.trim_end_matches("_f08_").trim_end_matches('_') {
            "send" | "ssend" | "bsend" | "rsend" | "isend" | "issend" | "ibsend" | "irsend"
            | "put" | "sendrecv_replace" | "gather" | "gatherv" | "allgather" | "allgatherv"
            | "alltoall" => (&[Message([0, 1, 2])], &[]),
            "recv" | "irecv" | "get" | "bcast" | "ibcast" => (&[], &[Message([0, 1, 2])]),
            "sendrecv" => (&[Message([0, 1, 2])], &[Message([5, 6, 7])]),
            "allreduce" | "iallreduce" => (&[Message([0, 2, 3])], &[Message([1, 2, 3])]),
            "reduce" | "ireduce" => (&[Message([0, 2, 3])], &[]),
            "file_write" | "file_write_all" => (&[Message([1, 2, 3])], &[]),
            "file_write_at" | "file_write_at_all" => (&[Message([2, 3, 4])], &[]),
            _ => (&[], &[]),
        };
    }
    match name.strip_prefix("llvm.").and_then(|it| it.split('.').next()).unwrap_or(name) {
        "memcpy" | "memmove" | "__memcpy_chk" | "__memmove_chk" => {
            (&[Bytes(1, &[2])], &[Bytes(0, &[2])])
        }
        "memset" | "__memset_chk" => (&[], &[Bytes(0, &[2])]),
        "memcmp" | "bcmp" => (&[Bytes(0, &[2]), Bytes(1, &[2])], &[]),
        "fwrite" | "fwrite_unlocked" => (&[Bytes(0, &[1, 2])], &[]),
        "fread" | "fread_unlocked" => (&[], &[Bytes(0, &[1, 2])]),
        // The last of each is that of a C++ stream.
        "write" | "pwrite" | "pwrite64" | "send" | "_ZNSo5writeEPKcl" => (&[Bytes(1, &[2])], &[]),
        "read" | "pread" | "pread64" | "recv" | "_ZNSi4readEPcl" => (&[], &[Bytes(1, &[2])]),
        "malloc" | "_Znwm" | "_Znam" | "_ZnwmSt11align_val_t" | "_ZnamSt11align_val_t" => {
            (&[], &[Result(&[0])])
        }
        "calloc" => (&[], &[Result(&[0, 1])]),
        "aligned_alloc" => (&[], &[Result(&[1])]),
        _ => (&[], &[]),
    }
}

fn of_fortran(routine: &str) -> (&'static [Memory], &'static [Memory]) {
    use Memory::Array;
    let starts = |stems: &[&str]| stems.iter().any(|it| routine.starts_with(it));
    let reduces = starts(&["Sum", "Product", "Maxval", "Minval", "Norm2", "Count", "Any", "All"]);
    match routine {
        "ioOutputDescriptor" => (&[Array(1)], &[]),
        "ioInputDescriptor" => (&[], &[Array(1)]),
        "Assign" | "AssignTemporary" => (&[Array(1)], &[Array(0)]),
        "AllocatableAllocateSource" | "PointerAllocateSource" => (&[Array(1)], &[]),
        _ if starts(&["Alloc"]) => (&[], &[]),
        _ if starts(&["DotProduct"]) => (&[Array(0), Array(1)], &[]),
        _ if starts(&["Matmul"]) => (&[Array(1), Array(2)], &[]),
        _ if reduces && !routine.ends_with("Dim") && !routine.contains("Character") => {
            (&[Array(0)], &[])
        }
        _ if reduces
            || starts(&["Maxloc", "Minloc", "Transpose", "Reshape", "Cshift", "Spread"]) =>
        {
            (&[Array(1)], &[])
        }
        _ => (&[], &[]),
    }
}
