// Asks LLVM about each machine, and writes the answers as the data that workloads::targets reads.
#include "answers.h"
#include "opcodes.h"
#include "rules.h"
#include "llvm-c/Core.h"
#include "llvm/CodeGen/TargetLowering.h"
#include "llvm/Support/FileSystem.h"

// Not InitializeAllTargets: the headers may come from a build with fewer targets than the library has.
#define FOR_EACH_BACKEND(Apply) Apply(X86) Apply(AArch64) Apply(RISCV) Apply(SystemZ) Apply(WebAssembly)
#define DECLARE_BACKEND(Name) \
  extern "C" void LLVMInitialize##Name##TargetInfo(), LLVMInitialize##Name##Target(), LLVMInitialize##Name##TargetMC();
#define INITIALIZE_BACKEND(Name) \
  LLVMInitialize##Name##TargetInfo(), LLVMInitialize##Name##Target(), LLVMInitialize##Name##TargetMC();
FOR_EACH_BACKEND(DECLARE_BACKEND)

// The calling conventions that are not specific to a target, then `Specific`.
static Names listConventions(const Names &Specific) {
  Names All{"ccc",     "fastcc",      "coldcc", "ghccc",          "anyregcc", "preserve_mostcc", "preserve_allcc",
            "swiftcc", "swifttailcc", "tailcc", "cxx_fast_tlscc", "graalcc",  "preserve_nonecc"};
  append_range(All, Specific);
  return All;
}

static const Recipe Recipes[] = {
    {.Name = "x86_64",
     .Triple = "x86_64-unknown-linux-gnu",
     .Cpu = "x86-64",
     .ProfileAxes = {{{}, {"avx"}, {"avx512f"}, {"avx512vl"}, {"avx512fp16"}, {"avx512vl", "avx512fp16"}}, {{}, {"egpr"}}},
     .Conventions = listConventions({"cc11", "win64cc", "x86_64_sysvcc", "x86_regcallcc", "x86_vectorcallcc", "x86_intrcc",
                                     "x86_stdcallcc", "x86_fastcallcc", "x86_thiscallcc", "intel_ocl_bicc"}),
     .CalleeSavedAxes = {{{}, {"+avx"}, {"+avx512f"}},
                         {{}, {"+egpr"}},
                         {{}, {"eh-return"}, {"swift-error"}, {"no-caller-saved-registers"}, {"no-callee-saved-registers"}}},
     .HasDarwin = true,
     .ZeroExtending = "sub_32bit"},
    {.Name = "aarch64",
     .Triple = "aarch64-unknown-linux-gnu",
     .Cpu = "generic",
     .FrameFacts = {"+sve", "+sme", "+sme2", "streaming", "streaming-compatible", "streaming-body", "streaming-mode-changes",
                    "unwind-info"},
     .Conventions = listConventions({"win64cc", "aarch64_vector_pcs", "aarch64_sve_vector_pcs"}),
     .CalleeSavedAxes = {{{}, {"swift-error"}}, {{}, {"darwin"}}},
     .HasDarwin = true},
    {.Name = "riscv64",
     .Triple = "riscv64-unknown-linux-gnu",
     .Cpu = "generic-rv64",
     .ProfileAxes = {{{}, {"f"}, {"d"}, {"d", "zve32x"}, {"e"}}, {{}, {"zca"}}},
     .FrameFacts = {"+zve32x", "call-frame"},
     .Conventions = listConventions({"riscv_vector_cc", "riscv_vls_cc"}),
     .CalleeSavedAxes = {{{}, {"+f"}, {"+d"}}, {{}, {"+zve32x"}}, {{}, {"interrupt"}}, {{}, {"+e"}}},
     .Abis = {"lp64", "lp64f", "lp64d", "lp64e"},
     .AbiFeatures = {{}, {"+e"}},
     .HintFeatures = {"zca"}},
    {.Name = "s390x",
     .Triple = "s390x-unknown-linux-gnu",
     .Cpu = "z10",
     .ProfileAxes = {{{}, {"high-word"}, {"high-word", "vector"}}},
     .Conventions = listConventions({}),
     .CalleeSavedAxes = {{{}, {"+vector"}}, {{}, {"swift-error"}}},
     .HintFeatures = {"high-word"},
     .Halves = {"GR32Bit", "GRH32Bit"},
     .OptionalClasses = {{"GRX32Bit", "+high-word"}, {"VR16Bit", "+vector"}, {"VR32Bit", "+vector"}, {"VR64Bit", "+vector"}}},
    {.Name = "wasm32", .Triple = "wasm32-unknown-wasip1", .Cpu = "generic", .Conventions = listConventions({}), .HasLocals = true},
};

// The version of the linked library, whose patch level may differ from that of the headers.
static std::string getLibraryVersion() {
  unsigned Major, Minor, Patch;
  LLVMGetVersion(&Major, &Minor, &Patch);
  if (Major != LLVM_VERSION_MAJOR)
    report_fatal_error(formatv("the headers are LLVM {0}, but the library is LLVM {1}", LLVM_VERSION_MAJOR, Major));
  return formatv("{0}.{1}.{2}", Major, Minor, Patch);
}

static StringRef jumpOpcode(Probe &P) {
  P.ask([&] { P.TII->insertBranch(*P.Block, P.Block, nullptr, {}, DebugLoc()); });
  return P.TII->getName(P.Block->front().getOpcode());
}

static Object machine(const Recipe &R) {
  Probe P(R, {});
  const TargetRegisterInfo &TRI = *P.TRI;
  Array PressureSets, CallerRestored, Halves;
  for (StringRef Half : R.Halves)
    Halves.push_back(number(*find_if(P.Classes, [&](RegClass RC) { return TRI.getRegClassName(RC) == Half; })));
  for (unsigned Set = 0; Set < TRI.getNumRegPressureSets(); ++Set)
    PressureSets.push_back(StringRef(TRI.getRegPressureSetName(Set)).lower());
  for (unsigned Reg = 1; Reg < TRI.getNumRegs(); ++Reg)
    if (TRI.isCallerPreservedPhysReg(Reg, *P.MF))
      CallerRestored.push_back(number(Reg));
  auto Unwinder = find(TRI.getRegMasks(), TRI.getCustomEHPadPreservedMask(*P.MF));

  Object Result{
      {"llvm", getLibraryVersion()},
      {"little_endian", P.IR->getDataLayout().isLittleEndian()},
      {"stack_align", findStackAlignRules(R)},
      {"overrides_stack_align", Probe(R, {.ModuleFlag = OneByteStackAlignment}).stackAlign() == 1},
      {"stack_pointer", number(P.MF->getSubtarget().getTargetLowering()->getStackPointerRegisterToSaveRestore().asMCReg())},
      {"shrink_wraps", P.MF->getSubtarget().getFrameLowering()->enableShrinkWrapping(*P.MF)},
      {"tracks_lanes", P.MF->getSubtarget().enableSubRegLiveness()},
      {"jump", jumpOpcode(P)},
      {"registers", registers(P)},
      {"sub_reg_indices", subRegIndices(P)},
      {"classes", classes(P)},
      {"call_masks", callMasks(P)},
      {"unwinder_mask", Unwinder == TRI.getRegMasks().end() ? Json(nullptr) : Json(Unwinder - TRI.getRegMasks().begin())},
      {"veneer_clobbered", registerList(TRI.getIntraCallClobberedRegs(P.MF))},
      {"caller_restored", std::move(CallerRestored)},
      {"halves", std::move(Halves)},
      {"pressure_sets", std::move(PressureSets)},
      {"conventions", R.Conventions},
      {"abis", R.Abis},
      {"platforms", findPlatforms(R)},
      {"reservations", findReservations(R, P)}};
  if (R.HasLocals)
    Result["has_locals"] = true;
  Pool Lists;
  addProfiles(R, Result, Lists);
  Result["callee_saved"] = findCalleeSavedRules(R, Lists);
  Result["register_lists"] = std::move(Lists.Values);
  addFeatures(P, Result);
  return Result;
}

// One key a line, so that a change of LLVM shows in a diff.
static void writeObject(raw_ostream &Out, const Object &Fields) {
  ListSeparator Comma(",\n");
  Out << "{\n";
  for (const auto *Field : json::sortedElements(Fields))
    Out << Comma << Json(StringRef(Field->first)) << ':' << Field->second;
  Out << "\n}\n";
}

int main(int Argc, char **Argv) {
  if (Argc != 2)
    return errs() << "usage: extract FOLDER\n", 2;
  FOR_EACH_BACKEND(INITIALIZE_BACKEND)
  CrashRecoveryContext::Enable();
  ExitOnError Check("extract: ");
  for (const Recipe &R : Recipes) {
    std::string Folder = formatv("{0}/llvm{1}/{2}", Argv[1], LLVM_VERSION_MAJOR, R.Name);
    Check(errorCodeToError(sys::fs::create_directories(Folder)));
    auto Open = [&](const char *Name) {
      std::error_code Error;
      auto File = std::make_unique<raw_fd_ostream>(Folder + "/" + Name, Error);
      Check(errorCodeToError(Error));
      return File;
    };
    Probe P(R, {});
    writeObject(*Open("machine.json"), machine(R));
    if (!R.HasLocals)
      writeObject(*Open("answers.json"), answers(P));
    writeOpcodes(R, *Open("opcodes.txt"), *Open("shapes.jsonl"));
  }
}
