//! The conditions of the rules in the machine data.

use std::fmt;

use serde::{Deserialize, Deserializer, de};

/// A property of a function that can change its reserved registers, callee-saved registers or register costs.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, strum::EnumString, strum::Display, strum::VariantNames, Deserialize,
)]
#[serde(try_from = "&str")]
#[strum(serialize_all = "kebab-case")]
pub enum FrameFact {
    /// The function always has a frame pointer.
    #[strum(serialize = "frame-pointer=all")]
    FramePointer,
    /// The function has a frame pointer if it has calls. The register is reserved in either case.
    #[strum(serialize = "frame-pointer=non-leaf")]
    NonLeafFramePointer,
    /// The function has a frame pointer if it has calls. Otherwise the register is allocatable.
    #[strum(serialize = "frame-pointer=non-leaf-no-reserve")]
    UnreservedNonLeafFramePointer,
    /// The frame pointer register is reserved, but need not be set up.
    #[strum(serialize = "frame-pointer=reserved")]
    ReservedFramePointer,
    /// `frameInfo` has `hasCalls`.
    Calls,
    /// The function has a dynamic `alloca`.
    VariableSizedObjects,
    /// The prologue realigns the stack, for an over-aligned object or because an attribute forces it.
    OverAlignedObjects,
    /// `frameInfo` has `isFrameAddressTaken`.
    FrameAddressTaken,
    /// `frameInfo` has `hasOpaqueSPAdjustment`.
    OpaqueStackAdjustment,
    /// The function has a stack map or a patch point.
    StackMap,
    /// Calls pass arguments on the stack, or it is not known whether they do.
    CallFrame,
    /// Calls pass over 255 bytes on the stack, or it is not known how many.
    LargeCallFrame,
    /// At least 256 bytes of local objects.
    LargeLocals,
    /// The function returns through the unwinder, or saves all registers for it.
    UnwinderEntry,
    /// The function has the `speculative_load_hardening` attribute.
    SpeculativeLoadHardening,
    /// The operating system reserves a register.
    PlatformRegister,
    /// The operating system is one of Apple's.
    Darwin,
    /// The function calls `llvm.eh.return`.
    EhReturn,
    /// The function needs DWARF call frame information.
    UnwindInfo,
    /// AArch64 SME: `aarch64_pstate_sm_enabled`.
    Streaming,
    /// AArch64 SME: `aarch64_pstate_sm_compatible`.
    StreamingCompatible,
    /// AArch64 SME: `aarch64_pstate_sm_body`.
    StreamingBody,
    /// AArch64 SME: the function enters or leaves streaming mode around a call.
    StreamingModeChanges,
    /// A parameter is `swifterror`.
    SwiftError,
    /// The function has the `interrupt` attribute.
    Interrupt,
    /// The function has the `no_caller_saved_registers` attribute.
    NoCallerSavedRegisters,
    /// The function has the `no_callee_saved_registers` attribute.
    NoCalleeSavedRegisters,
    /// The function is `optsize` or `minsize`.
    OptimizeSize,
}

impl FrameFact {
    /// The spelling of each fact on the command line and in the machine data.
    pub const NAMES: &[&str] = <Self as strum::VariantNames>::VARIANTS;
}

/// One condition of a rule in the machine data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Condition {
    /// The function has this property.
    Fact(FrameFact),
    /// This subtarget feature is enabled.
    Feature(&'static str),
    /// The function has this calling convention.
    Convention(&'static str),
    /// The module has this `target-abi`.
    Abi(&'static str),
}

impl<'de: 'static> Deserialize<'de> for Condition {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = <&'de str>::deserialize(deserializer)?;
        (text.strip_prefix('+').map(Self::Feature))
            .or_else(|| text.strip_prefix("convention=").map(Self::Convention))
            .or_else(|| text.strip_prefix("abi=").map(Self::Abi))
            .map_or_else(|| text.parse().map(Self::Fact).map_err(de::Error::custom), Ok)
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Fact(fact) => fact.fmt(out),
            Self::Feature(name) => write!(out, "+{name}"),
            Self::Convention(name) => write!(out, "convention={name}"),
            Self::Abi(name) => write!(out, "abi={name}"),
        }
    }
}

impl Condition {
    /// A conjunction, as users see it: `variable-sized-objects and +sve`.
    pub fn join(conditions: &[Self]) -> String {
        conditions.iter().map(Self::to_string).collect::<Vec<_>>().join(" and ")
    }
}
