; vid.v and vmv.v.i have a def that is tied to an undefined passthru operand.
target triple = "riscv64-unknown-linux-gnu"

@output = global [512 x i8] zeroinitializer, align 16
@format = constant [12 x i8] c"%d %d done\0A\00"

declare i32 @printf(ptr, ...)

define void @callee() noinline #0 {
  call void asm sideeffect "vsetvli t0, zero, e8, m8, ta, ma; vmv.v.i v8, 0", "~{x5},~{v8m8}"()
  ret void
}

define void @work(ptr %splat_output, ptr %index_output) noinline #0 {
  %indices = call <vscale x 2 x i32> @llvm.stepvector.nxv2i32()
  store volatile <vscale x 4 x i32> splat (i32 7), ptr %splat_output
  store volatile <vscale x 2 x i32> %indices, ptr %index_output
  call void @callee()
  store volatile <vscale x 4 x i32> splat (i32 7), ptr %splat_output
  store volatile <vscale x 2 x i32> %indices, ptr %index_output
  ret void
}

define i32 @main() #0 {
  call void @work(ptr @output, ptr getelementptr (i8, ptr @output, i64 256))
  %element = load volatile i32, ptr @output
  %index = load volatile i32, ptr getelementptr (i8, ptr @output, i64 260)
  call i32 (ptr, ...) @printf(ptr @format, i32 %element, i32 %index)
  ret i32 0
}

attributes #0 = { "target-features"="+v,+c" }

!llvm.module.flags = !{!0, !1}
!0 = !{i32 1, !"target-abi", !"lp64d"}
!1 = !{i32 6, !"riscv-isa", !{!"rv64i2p1_f2p2_d2p2_zicsr2p0"}}
