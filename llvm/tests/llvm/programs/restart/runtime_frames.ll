; Frames that a language runtime inspects.
declare void @escape(ptr)
declare void @llvm.gcroot(ptr, ptr)

define void @store_context(ptr swiftasync %context) "frame-pointer"="all" {
  call void @escape(ptr %context)
  ret void
}

define void @register_root() gc "ocaml" {
  %root = alloca ptr
  call void @llvm.gcroot(ptr %root, ptr null)
  call void @escape(ptr %root)
  ret void
}
