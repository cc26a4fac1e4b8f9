define i64 @"a,b"(i64 %value) "target-features"="+reserve-x20" !prof !0 {
  %result = mul i64 %value, %value
  ret i64 %result
}

!0 = !{!"function_entry_count", i64 1234}
