; Guaranteed tail calls whose arguments fit in registers.
@message = constant [11 x i8] c"%ld\0Adone\0A\00\00"
declare i32 @printf(ptr, ...)

define tailcc i64 @double(i64 %value) noinline {
  %result = add i64 %value, %value
  ret i64 %result
}

define tailcc i64 @forward(i64 %value) noinline {
  %result = musttail call tailcc i64 @double(i64 %value)
  ret i64 %result
}

define i32 @main() {
  %result = call tailcc i64 @forward(i64 21)
  call i32 (ptr, ...) @printf(ptr @message, i64 %result)
  ret i32 0
}
