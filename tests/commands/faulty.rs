//! An allocator that injects a fault in the function `compress`, which is in the sample's `hash`.

use alloc_core::{AllocError, Allocation, Allocator, AllocatorKind, Domain, Function, OptionInfo, Recorder};

/// While this is set, the `exit` fault terminates the process as an interruption would.
pub const EXIT_VARIABLE: &str = "RALAB_FAULTY_EXITS";

struct Faulty {
    fault: String,
    has_custom_statistics: bool,
    inner: Box<dyn Allocator>,
}

impl Allocator for Faulty {
    fn allocate(&mut self, function: &Function, recorder: &mut Recorder) -> Result<Allocation, AllocError> {
        let mut allocation = self.inner.allocate(function, recorder)?;
        if self.has_custom_statistics {
            // The names differ between functions, and so between jobs and shards.
            let is_compress = function.name == "compress";
            recorder
                .add_custom_count(if is_compress { "merged" } else { "visited" }, function.name.len() as u64);
            if is_compress {
                recorder.enter_custom_phase("coalesce");
            }
        }
        match (&*function.name, &*self.fault) {
            ("compress", "panic") => panic!("injected"),
            ("compress", "hang") => loop {
                std::thread::park();
            },
            ("compress", "wrong") => allocation.edits.clear(),
            ("compress", "exit") if std::env::var_os(EXIT_VARIABLE).is_some() => std::process::exit(130),
            _ => {}
        }
        Ok(allocation)
    }
}

pub fn kind() -> AllocatorKind {
    let domain = Domain::Choice(&["none", "panic", "hang", "wrong", "exit"]);
    let fault = OptionInfo { name: "fault", about: "", default: "none".into(), domain };
    let domain = Domain::Choice(&["builtin", "custom"]);
    let statistics = OptionInfo { name: "statistics", about: "", default: "builtin".into(), domain };
    AllocatorKind::new("faulty", "", vec![fault, statistics], |options| {
        let fault = options.get("fault").unwrap_or_default();
        let has_custom_statistics =
            options.get::<String>("statistics").is_some_and(|value| value == "custom");
        Ok(Box::new(Faulty { fault, has_custom_statistics, inner: alloc_greedy::kind().build("")? }))
    })
}
