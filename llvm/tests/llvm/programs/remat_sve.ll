; PTRUE and INDEX read the vector length register, which never changes here.
target triple = "aarch64-unknown-linux-gnu"

@output = global [512 x i8] zeroinitializer, align 16
@format = constant [12 x i8] c"%d %d done\0A\00"

declare i32 @printf(ptr, ...)

define void @callee() noinline "target-features"="+sve" {
  call void asm sideeffect "pfalse p0.b; mov z0.b, #0", "~{p0},~{z0}"()
  ret void
}

define void @work(ptr %mask_output, ptr %index_output) noinline "target-features"="+sve" {
  %mask = call <vscale x 16 x i1> @llvm.aarch64.sve.ptrue.nxv16i1(i32 7)
  %indices = call <vscale x 4 x i32> @llvm.stepvector.nxv4i32()
  store volatile <vscale x 16 x i1> %mask, ptr %mask_output
  store volatile <vscale x 4 x i32> %indices, ptr %index_output
  call void @callee()
  store volatile <vscale x 16 x i1> %mask, ptr %mask_output
  store volatile <vscale x 4 x i32> %indices, ptr %index_output
  ret void
}

define i32 @main() {
  call void @work(ptr @output, ptr getelementptr (i8, ptr @output, i64 256))
  %mask = load volatile i32, ptr @output
  %index = load volatile i32, ptr getelementptr (i8, ptr @output, i64 268)
  call i32 (ptr, ...) @printf(ptr @format, i32 %mask, i32 %index)
  ret i32 0
}
