//! Code that the fuzz targets share.

use alloc_core::{Allocation, Function, Recorder, check, cost};

/// Runs each allocator on a valid function and checks the results. An allocator may fail only if `function`
/// is not known to have an allocation.
pub fn allocate_and_check(function: &Function) -> Vec<Allocation> {
    let specs =
        [(alloc_greedy::kind(), ""), (alloc_greedy::kind(), "preset=llvm"), (alloc_linear::kind(), "")];
    let file = || workloads::text::write(function, None);
    let mut allocations = Vec::new();
    for (kind, options) in specs {
        match kind.build(options).unwrap().allocate(function, &mut Recorder::default()) {
            Ok(allocation) => {
                check(function, &allocation)
                    .unwrap_or_else(|error| panic!("{}:{options}: {error}\n{}", kind.name, file()));
                assert!(cost::score(function, &allocation).cost() >= 0.0, "{}", file());
                allocations.push(allocation);
            }
            Err(error) => {
                assert!(
                    !workloads::reduce::is_allocatable(function),
                    "{}:{options}: {error}\n{}",
                    kind.name,
                    file()
                );
            }
        }
    }
    allocations
}
