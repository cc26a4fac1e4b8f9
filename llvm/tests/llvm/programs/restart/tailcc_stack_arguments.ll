; A guaranteed tail call that needs more stack arguments than its caller received.
define tailcc i64 @pop_arguments([12 x i64] %values) noinline {
  %last = extractvalue [12 x i64] %values, 11
  ret i64 %last
}

define tailcc i64 @grow_arguments() {
  %result = tail call tailcc i64 @pop_arguments([12 x i64] zeroinitializer)
  ret i64 %result
}
