; What Rust cannot say on AMD GPUs.

; The compiler defines these, except under -nogpulib.
@__omp_rtl_debug_kind = weak hidden addrspace(1) constant i32 0
@__omp_rtl_assume_no_nested_parallelism = weak hidden addrspace(1) constant i32 0

; From code object version 5 on, the implicit arguments begin with three u32 block counts and three
; u16 block sizes.
define linkonce_odr hidden i32 @__ferry_grid_size(i32 %axis) alwaysinline nounwind {
  %arguments = call ptr addrspace(4) @llvm.amdgcn.implicitarg.ptr()
  %field = getelementptr inbounds i32, ptr addrspace(4) %arguments, i32 %axis
  %blocks = load i32, ptr addrspace(4) %field, !invariant.load !{}, !range !{i32 1, i32 0}
  ret i32 %blocks
}

define linkonce_odr hidden i32 @__ferry_block_size(i32 %axis) alwaysinline nounwind {
  %arguments = call ptr addrspace(4) @llvm.amdgcn.implicitarg.ptr()
  %sizes = getelementptr inbounds i8, ptr addrspace(4) %arguments, i64 12
  %field = getelementptr inbounds i16, ptr addrspace(4) %sizes, i32 %axis
  %narrow = load i16, ptr addrspace(4) %field, !invariant.load !{}, !range !{i16 1, i16 1025}
  %threads = zext i16 %narrow to i32
  ret i32 %threads
}

define linkonce_odr hidden void @__ferry_fence_block() alwaysinline nounwind {
  fence syncscope("workgroup") acq_rel
  ret void
}

define linkonce_odr hidden void @__ferry_fence_device() alwaysinline nounwind {
  fence syncscope("agent") seq_cst
  ret void
}

; The same for the program, whose fences tools tell from the runtime's.
define linkonce_odr hidden void @__ferry_flush() alwaysinline nounwind {
  fence syncscope("agent") seq_cst
  ret void
}

; The instruction itself orders no memory.
define linkonce_odr hidden void @__ferry_barrier() alwaysinline convergent nounwind {
  fence syncscope("workgroup") release
  call void @llvm.amdgcn.s.barrier() "ferry.unaligned"
  fence syncscope("workgroup") acquire
  ret void
}

; OpenMPOpt lifts `noinline` from names with this prefix once it has seen the assumption.
define linkonce_odr hidden void @__kmpc_ferry_aligned_barrier() convergent noinline nounwind "llvm.assume"="ompx_aligned_barrier" {
  fence syncscope("workgroup") release
  call void @llvm.amdgcn.s.barrier()
  fence syncscope("workgroup") acquire
  ret void
}

; A `va_list` is the address of the packed arguments.
define weak hidden i32 @printf(ptr %format, ...) convergent nounwind {
  %slot = alloca ptr, addrspace(5)
  %list = addrspacecast ptr addrspace(5) %slot to ptr
  call void @llvm.va_start.p0(ptr %list)
  %arguments = load ptr, ptr %list
  %result = call i32 @vprintf(ptr %format, ptr %arguments)
  call void @llvm.va_end.p0(ptr %list)
  ret i32 %result
}

define weak hidden i32 @fprintf(ptr %stream, ptr %format, ...) convergent nounwind {
  %slot = alloca ptr, addrspace(5)
  %list = addrspacecast ptr addrspace(5) %slot to ptr
  call void @llvm.va_start.p0(ptr %list)
  %arguments = load ptr, ptr %list
  %result = call i32 @vfprintf(ptr %stream, ptr %format, ptr %arguments)
  call void @llvm.va_end.p0(ptr %list)
  ret i32 %result
}
