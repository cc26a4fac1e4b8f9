//! Serves one code generation pipeline: lowers, allocates and checks each function that it sends.
//!
//! `plugin/request.h` writes the messages, each a MessagePack array with the fields of a struct below.

use std::cell::OnceCell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use alloc_core::target::SaveSet;
use alloc_core::{AllocError, Allocation, ClassId, Function, PReg, check, validate};
use anyhow::{Context as _, Result, anyhow};
use serde::Deserialize;

use super::report::{FunctionReport, Outcome};
use super::server::Connection;
use crate::Release;
use crate::mir::{CompilerState, Module};
use crate::targets::{self, CompilerRegisters, Context, FrameFact, Isa, Subtarget};
use crate::toolchain::Unsupported;

/// The first word of a reply. The edits follow `Allocated`, and the cause follows `Failed`.
enum Status {
    Allocated,
    LeftToLlvm,
    Failed,
}

#[derive(Deserialize)]
struct Greeting<'a> {
    triple: &'a str,
    register_names: Vec<&'a str>,
}

#[derive(Deserialize)]
struct Request<'a> {
    name: &'a [u8],
    is_vector_run: bool,
    has_bundles: bool,
    shrink_wraps: bool,
    entry_count: Option<u64>,
    highest_instr_number: u64,
    /// `None` if it is that of the previous request.
    configuration: Option<Configuration>,
    mir: &'a str,
}

/// The properties of a function that select its subtarget.
#[derive(Deserialize)]
struct Configuration {
    cpu: String,
    features: String,
    stack_align: u32,
    optimizes_size: bool,
    reserved: Vec<PReg>,
    callee_saved: Vec<PReg>,
    orders: Vec<(ClassId, Vec<PReg>)>,
    #[serde(skip)]
    resolved: OnceCell<(Arc<Context<'static>>, &'static Subtarget)>,
}

impl Configuration {
    fn resolve_subtarget(&self, isa: &'static Isa) -> (Arc<Context<'static>>, &'static Subtarget) {
        let resolved = self.resolved.get_or_init(|| {
            let registers =
                CompilerRegisters { reserved: self.reserved.clone(), orders: self.orders.clone() };
            let context = Context {
                stack_align: Some(self.stack_align),
                facts: Vec::from_iter(self.optimizes_size.then_some(FrameFact::OptimizeSize)),
                callee_saved: Some(self.callee_saved.clone()),
                compiler_registers: Some(registers.into()),
                ..Context::new(isa.features(Some(&self.cpu), Some(&self.features)))
            };
            let subtarget = isa.subtarget(&context);
            (context.into(), subtarget)
        });
        resolved.clone()
    }
}

/// Returns the reports of the pipeline's functions, or `None` if the connection has no pipeline.
pub fn serve_pipeline<A: FnMut(&mut Function) -> Result<Allocation>>(
    mut connection: Connection,
    release: Release,
    create_allocator: impl Fn() -> Result<A>,
) -> Result<Option<Vec<FunctionReport>>> {
    const DECODE_ERROR: &str = "cannot decode a message from the plug-in";
    let (mut message, mut reply, mut reports) = (Vec::new(), Vec::new(), Vec::new());
    if !connection.receive_message(&mut message) {
        return Ok(None);
    }
    let isa = find_isa(&rmp_serde::from_slice(&message).context(DECODE_ERROR)?, release);
    let (mut cached_allocator, mut last_configuration) = (None, None);
    let mut allocate = |function: &mut Function| {
        // An allocator that panics is dropped, since its state may be inconsistent.
        let mut allocator = cached_allocator.take().map_or_else(&create_allocator, Ok)?;
        let result = allocator(function);
        cached_allocator = Some(allocator);
        result
    };
    while connection.receive_message(&mut message) {
        let mut request: Request = rmp_serde::from_slice(&message).context(DECODE_ERROR)?;
        last_configuration = request.configuration.take().or(last_configuration);
        let configuration = last_configuration.as_ref().context(DECODE_ERROR)?;
        let (name, is_vector_run) = (String::from_utf8_lossy(request.name), request.is_vector_run);
        start_reply(&mut reply, Status::Allocated);
        let result = catch_unwind(AssertUnwindSafe(|| {
            let isa = isa.clone().map_err(Outcome::LeftToLlvm)?;
            let module = read_request(&name, request, configuration, isa)?;
            allocate_function(&module, &mut allocate, &mut reply)
        }));
        let outcome = match result {
            Ok(result) => result.err().unwrap_or(Outcome::Allocated),
            Err(payload) => {
                let text = payload.downcast_ref::<String>().map(String::as_str);
                let text = text.or_else(|| payload.downcast_ref::<&str>().copied());
                Outcome::Failed(format!("panicked: {}", text.unwrap_or("no message")))
            }
        };
        match &outcome {
            Outcome::Allocated => {}
            Outcome::LeftToLlvm(_) => start_reply(&mut reply, Status::LeftToLlvm),
            Outcome::Failed(cause) => {
                start_reply(&mut reply, Status::Failed);
                reply.extend((cause.len() as u32).to_le_bytes().into_iter().chain(cause.bytes()));
            }
        }
        reports.push(FunctionReport { name: name.into_owned(), is_vector_run, outcome });
        if !connection.send_message(&reply) {
            break;
        }
    }
    Ok(Some(reports))
}

fn start_reply(reply: &mut Vec<u8>, status: Status) {
    reply.clear();
    reply.extend((status as u32).to_le_bytes());
}

/// The machine data for the pipeline, or the cause for which its functions are left to LLVM.
fn find_isa(greeting: &Greeting, release: Release) -> Result<&'static Isa, String> {
    let name = targets::find_target_name(greeting.triple).filter(|&name| name != "wasm32");
    let isa = name.and_then(|name| targets::get_isa(name, release));
    let isa = isa.ok_or_else(|| format!("the plug-in does not support the target `{}`", greeting.triple))?;
    let is_same =
        |(index, name): (usize, &&str)| isa.register_name(PReg::new(index)).eq_ignore_ascii_case(name);
    if greeting.register_names.len() != isa.get_register_count()
        || !greeting.register_names.iter().enumerate().all(is_same)
    {
        return Err(format!("the compiler's registers differ from those of LLVM {}", isa.llvm_version()));
    }
    Ok(isa)
}

fn read_request<'a>(
    name: &str,
    request: Request<'a>,
    configuration: &Configuration,
    isa: &'static Isa,
) -> Result<Module<'a>, Outcome> {
    if request.has_bundles {
        return Err(Outcome::LeftToLlvm("instruction bundles are not supported".into()));
    }
    if configuration.callee_saved.len() > SaveSet::CAPACITY {
        return Err(Outcome::LeftToLlvm(format!("more than {} callee-saved registers", SaveSet::CAPACITY)));
    }
    let (context, subtarget) = configuration.resolve_subtarget(isa);
    let Request { shrink_wraps, entry_count, highest_instr_number, .. } = request;
    let state = CompilerState { context, subtarget, shrink_wraps, entry_count, highest_instr_number };
    Ok(Module::from_compiler(name.into(), request.mir, isa, state, request.is_vector_run))
}

/// Appends the edits for the one function of `module` to `reply`.
fn allocate_function(
    module: &Module,
    allocate: impl FnOnce(&mut Function) -> Result<Allocation>,
    reply: &mut Vec<u8>,
) -> Result<(), Outcome> {
    // An error's line number would refer to a text that the user never sees.
    let mut mir = module.read(0).map_err(|error| Outcome::LeftToLlvm(error.message))?;
    validate(&mir.function).map_err(|error| Outcome::LeftToLlvm(error.to_string()))?;
    let result = allocate(&mut mir.function).and_then(|allocation| {
        check(&mir.function, &allocation).context("the checker rejects the allocation")?;
        mir.encode_reply(&allocation, reply).map_err(|error| anyhow!(error.message))
    });
    result.map_err(|error| {
        let is_unsupported =
            error.is::<Unsupported>() || matches!(error.downcast_ref(), Some(AllocError::Unsupported(_)));
        let cause = format!("{error:#}");
        if is_unsupported { Outcome::LeftToLlvm(cause) } else { Outcome::Failed(cause) }
    })
}
