; What Rust cannot say on NVIDIA GPUs.

; The compiler defines these, except under -nogpulib.
@__omp_rtl_debug_kind = weak hidden constant i32 0
@__omp_rtl_assume_no_nested_parallelism = weak hidden constant i32 0

@__ferry_dynamic_shared = external addrspace(3) global [0 x i8], align 16

define linkonce_odr hidden ptr @__ferry_dynamic_shared_memory() alwaysinline nounwind {
  ret ptr addrspacecast (ptr addrspace(3) @__ferry_dynamic_shared to ptr)
}

; OpenMPOpt lifts `noinline` from names with this prefix once it has seen the assumption.
define linkonce_odr hidden void @__kmpc_ferry_aligned_barrier() convergent noinline nounwind "llvm.assume"="ompx_aligned_barrier" {
  call void @llvm.nvvm.barrier.cta.sync.aligned.all(i32 0)
  ret void
}

define linkonce_odr hidden i32 @__ferry_arrive(ptr %arrivals, i32 %weight) alwaysinline nounwind {
  %before = atomicrmw add ptr %arrivals, i32 %weight monotonic, align 4, !ferry.arrival !{}
  ret i32 %before
}

define linkonce_odr hidden ptr @__ferry_malloc_own(i64 %bytes) alwaysinline convergent nounwind {
  %block = call ptr @malloc(i64 %bytes) "ferry.own"
  ret ptr %block
}

; A `va_list` is the address of the packed arguments, which is what the driver's `vprintf` takes.
define weak hidden i32 @printf(ptr %format, ...) convergent nounwind {
  %list = alloca ptr
  call void @llvm.va_start.p0(ptr %list)
  %arguments = load ptr, ptr %list
  %result = call i32 @vprintf(ptr %format, ptr %arguments)
  call void @llvm.va_end.p0(ptr %list)
  ret i32 %result
}

declare i32 @vprintf(ptr, ptr)
declare ptr @malloc(i64)
