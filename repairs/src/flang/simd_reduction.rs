//! flang says that no iteration of a `simd` loop depends on another, even while a reduction's variable
//! is in memory. In a vectorised loop, all terms but one of each step are then lost.

use ferry_llvm::Module;

use crate::{FrontEnd, Job, Repair, Step};

pub const REPAIR: Repair = Repair {
    name: "simd-reduction",
    front_end: FrontEnd::Flang,
    releases: &[22],
    steps: &[
        // The second pass would warn of each `simd` loop that stays scalar.
        Step::Options(Job::Gpu, &["-mllvm", "-opt-disable=loop-vectorize,transform-warning"]),
        Step::Load(distrust_independence),
    ],
};

/// Without that claim, LLVM vectorises only what it can prove.
fn distrust_independence(module: &Module<'_>) {
    for instruction in module.instructions() {
        instruction.remove_metadata("llvm.access.group");
    }
}

#[cfg(test)]
mod tests {
    use ferry_llvm::ir::Opcode;
    use ferry_llvm::{Context, OptLevel, TargetMachine};

    use super::*;

    const LOOP: &str = r#"
        target triple = "amdgcn-amd-amdhsa"
        define void @count(ptr %total, ptr %index, i32 %n) {
        entry:
          br label %body
        body:
          %i = phi i32 [ 0, %entry ], [ %next, %body ]
          store i32 %i, ptr %index, !llvm.access.group !0
          %old = load float, ptr %total, !llvm.access.group !0
          %new = fadd float %old, 1.0
          store float %new, ptr %total, !llvm.access.group !0
          %next = add nuw i32 %i, 1
          %done = icmp eq i32 %next, %n
          br i1 %done, label %end, label %body, !llvm.loop !1
        end:
          ret void
        }
        !0 = distinct !{}
        !1 = distinct !{!1, !2, !3}
        !2 = !{!"llvm.loop.parallel_accesses", !0}
        !3 = !{!"llvm.loop.vectorize.enable", i1 true}"#;

    /// A vectorised loop has a second one for the remainder.
    fn additions_after(prepare: fn(&Module<'_>)) -> usize {
        let (context, level) = (Context::new().unwrap(), OptLevel::O3);
        let machine = TargetMachine::new("amdgcn-amd-amdhsa", "gfx90a", "", level).unwrap();
        let mut module = context.parse(LOOP.as_bytes(), "loop").unwrap();
        module.retarget(&machine);
        prepare(&module);
        module.run_passes("function(loop-vectorize)", Some(&machine)).unwrap();
        let instructions = module.function("count").unwrap().instructions();
        instructions.into_iter().filter(|it| it.is(Opcode::FADD)).count()
    }

    #[test]
    fn a_sum_in_memory_stays_scalar() {
        assert!(additions_after(|_| ()) > 1);
        assert_eq!(additions_after(distrust_independence), 1);
    }
}
