; fld1 reads the x87 control word and writes the status word, and nothing else here uses either.
target triple = "x86_64-unknown-linux-gnu"

@output = global x86_fp80 zeroinitializer
@format = constant [10 x i8] c"%Lg done\0A\00"

declare i32 @printf(ptr, ...)

define void @callee() noinline {
  ret void
}

define void @work() noinline {
  store volatile x86_fp80 0xK3FFF8000000000000000, ptr @output
  call void @callee()
  store volatile x86_fp80 0xK3FFF8000000000000000, ptr @output
  ret void
}

define i32 @main() {
  call void @work()
  %result = load volatile x86_fp80, ptr @output
  call i32 (ptr, ...) @printf(ptr @format, x86_fp80 %result)
  ret i32 0
}
