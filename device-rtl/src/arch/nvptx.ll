; What Rust cannot say on NVIDIA GPUs.

; The compiler defines these, except under -nogpulib.
@__omp_rtl_debug_kind = weak hidden constant i32 0
@__omp_rtl_assume_no_nested_parallelism = weak hidden constant i32 0

; OpenMPOpt lifts `noinline` from names with this prefix once it has seen the assumption.
define linkonce_odr hidden void @__kmpc_ferry_aligned_barrier() convergent noinline nounwind "llvm.assume"="ompx_aligned_barrier" {
  call void @llvm.nvvm.barrier.cta.sync.aligned.all(i32 0)
  ret void
}

; A `va_list` is the address of the packed arguments.
define weak hidden i32 @printf(ptr %format, ...) convergent nounwind {
  %list = alloca ptr
  call void @llvm.va_start.p0(ptr %list)
  %arguments = load ptr, ptr %list
  %result = call i32 @vprintf(ptr %format, ptr %arguments)
  call void @llvm.va_end.p0(ptr %list)
  ret i32 %result
}

define weak hidden i32 @fprintf(ptr %stream, ptr %format, ...) convergent nounwind {
  %list = alloca ptr
  call void @llvm.va_start.p0(ptr %list)
  %arguments = load ptr, ptr %list
  %result = call i32 @vfprintf(ptr %stream, ptr %format, ptr %arguments)
  call void @llvm.va_end.p0(ptr %list)
  ret i32 %result
}
