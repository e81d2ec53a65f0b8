; What Rust cannot say on any GPU.

; What these files call of the Rust code.
declare ptr @malloc(i64) unnamed_addr
declare i32 @vprintf(ptr, ptr) unnamed_addr
declare i32 @vfprintf(ptr, ptr, ptr) unnamed_addr
declare void @_ZSt20__throw_out_of_rangePKc(ptr) unnamed_addr

@__ferry_dynamic_shared = external addrspace(3) global [0 x i8], align 16

define linkonce_odr hidden ptr @__ferry_dynamic_shared_memory() alwaysinline nounwind {
  ret ptr addrspacecast (ptr addrspace(3) @__ferry_dynamic_shared to ptr)
}

define linkonce_odr hidden i32 @__ferry_arrive(ptr %arrivals, i32 %weight) alwaysinline nounwind {
  %before = atomicrmw add ptr %arrivals, i32 %weight monotonic, align 4, !ferry.arrival !{}
  ret i32 %before
}

define linkonce_odr hidden ptr @__ferry_malloc_own(i64 %bytes) alwaysinline convergent nounwind {
  %block = call ptr @malloc(i64 %bytes) "ferry.own"
  ret ptr %block
}

; A use of %address that OpenMPOpt cannot see through, and that makes no code.
define weak hidden void @__ferry_escape(ptr %address) alwaysinline nounwind {
  call void @llvm.sideeffect() [ "ferry.escape"(ptr %address) ]
  ret void
}

; Tells tools of an event, and makes no code.
define linkonce_odr hidden void @__ferry_mark(i32 %mark, ptr %address, i64 %value) alwaysinline nounwind {
  call void @llvm.sideeffect() [ "ferry.mark"(i32 %mark, ptr %address, i64 %value) ]
  ret void
}

!ferry.marks = !{!0}
!0 = !{i32 1}

; libstdc++'s `at`, whose message is a format.
define weak hidden void @_ZSt24__throw_out_of_range_fmtPKcz(ptr %format, ...) convergent noreturn nounwind {
  call void @_ZSt20__throw_out_of_rangePKc(ptr %format)
  unreachable
}
