; The stack is only 8-byte aligned, and @work runs at both alignments. Its vectors are live across a call,
; so an aligned spill, reload or folded operand faults.
target triple = "x86_64-unknown-linux-gnu"

@vector = global <4 x float> <float 1.0, float 2.0, float 3.0, float 4.0>
@format = constant [9 x i8] c"%d done\0A\00"

declare i32 @printf(ptr, ...)

define void @callee() noinline {
  ret void
}

define void @work() noinline {
  %a = load volatile <4 x float>, ptr @vector
  %b = load volatile <4 x float>, ptr @vector
  call void @callee()
  %sum = fadd <4 x float> %a, %b
  store volatile <4 x float> %sum, ptr @vector
  ret void
}

; The return address is this function's whole frame.
define void @shift_stack() noinline {
  call void @work()
  ret void
}

define i32 @main() alignstack(16) {
  call void @work()
  call void @shift_stack()
  %element = load volatile float, ptr @vector
  %result = fptosi float %element to i32
  call i32 (ptr, ...) @printf(ptr @format, i32 %result)
  ret i32 0
}

!llvm.module.flags = !{!0}
!0 = !{i32 1, !"override-stack-alignment", i32 8}
