// A plug-in for clang and rustc that puts a local label on each instruction of spill code.
//
// The pass runs after frame lowering and block placement, whoever allocated the registers. It adds only
// symbols, so the generated code is unchanged. mod.rs documents the labels and reads them.

#include "llvm/ADT/SmallSet.h"
#include "llvm/CodeGen/MachineFrameInfo.h"
#include "llvm/CodeGen/MachineFunctionPass.h"
#include "llvm/CodeGen/Passes.h"
#include "llvm/CodeGen/PseudoSourceValue.h"
#include "llvm/CodeGen/TargetInstrInfo.h"
#include "llvm/CodeGen/TargetPassConfig.h"
#include "llvm/CodeGen/TargetSubtargetInfo.h"
#include "llvm/MC/MCContext.h"
#include "llvm/Target/RegisterTargetPassConfigCallback.h"

using namespace llvm;

namespace {

constexpr char Entry = 'e', Reload = 'r', Spill = 's', Save = 'S', Restore = 'R', Copy = 'c';

// One event for each callee-saved register that a prologue or epilogue instruction transfers.
std::string listFrameEvents(const MachineInstr &MI) {
  if (!MI.mayLoadOrStore() || MI.isCall() || MI.isReturn())
    return {};
  const MachineFunction &MF = *MI.getMF();
  const TargetRegisterInfo &TRI = *MF.getSubtarget().getRegisterInfo();
  // x86 pushes and pops its frame pointer, but omits it from the list of callee-saved registers.
  const bool IsPushOrPop = MF.getTarget().getTargetTriple().isX86() && MI.getNumExplicitOperands() == 1;
  SmallSet<Register, 2> Transferred;
  for (const MachineOperand &MO : MI.explicit_operands()) {
    if (!MO.isReg() || MO.isUndef() || MO.isDef() == MI.mayStore())
      continue;
    auto IsOperand = [&](const CalleeSavedInfo &Info) { return MO.getReg() == Info.getReg(); };
    const bool IsFramePointer = IsPushOrPop && MO.getReg() == TRI.getFrameRegister(MF);
    if (IsFramePointer || any_of(MF.getFrameInfo().getCalleeSavedInfo(), IsOperand))
      Transferred.insert(MO.getReg());
  }
  return std::string(Transferred.size(), MI.mayStore() ? Save : Restore);
}

// One event for each spill slot that the instruction reads, and one for each that it writes.
std::string listSlotEvents(const MachineInstr &MI) {
  const MachineFunction &MF = *MI.getMF();
  // On x86, a folded read-modify-write may have only a store memory operand.
  const bool StoreAlsoLoads = MF.getTarget().getTargetTriple().isX86() && MI.mayLoad();
  SmallSet<int, 2> Loaded, Stored;
  for (const MachineMemOperand *Access : MI.memoperands()) {
    const auto *Slot = dyn_cast_or_null<FixedStackPseudoSourceValue>(Access->getPseudoValue());
    if (!Slot || !MF.getFrameInfo().isSpillSlotObjectIndex(Slot->getFrameIndex()))
      continue;
    if (Access->isLoad() || StoreAlsoLoads)
      Loaded.insert(Slot->getFrameIndex());
    if (Access->isStore())
      Stored.insert(Slot->getFrameIndex());
  }
  return std::string(Loaded.size(), Reload) + std::string(Stored.size(), Spill);
}

bool isRegisterMove(const MachineInstr &MI) {
  // x86 lowers copies to these too, but does not flag them as moves: those between integer and vector registers,
  // and vector moves in the integer domain.
  static constexpr StringLiteral UnflaggedMoves[] = {"MOV64to", "MOVPQIto64", "MOVSDto64", "MOVDI2", "MOVPDI2DI", "MOVSS2DI", "MOVDQA"};
  const TargetInstrInfo &TII = *MI.getMF()->getSubtarget().getInstrInfo();
  const StringRef Name = TII.getName(MI.getOpcode());
  auto IsInName = [&](StringRef Stem) { return Name.contains(Stem); };
  return TII.isCopyInstr(MI) || ((Name.ends_with("rr") || Name.ends_with("rr_REV")) && any_of(UnflaggedMoves, IsInName));
}

std::string listEvents(const MachineInstr &MI) {
  if (isRegisterMove(MI))
    return {Copy};
  const bool IsFrameCode = MI.getFlag(MachineInstr::FrameSetup) || MI.getFlag(MachineInstr::FrameDestroy);
  return IsFrameCode ? listFrameEvents(MI) : listSlotEvents(MI);
}

struct LabelSpillCode : MachineFunctionPass {
  static inline char ID;
  unsigned LabelCount = 0;

  LabelSpillCode() : MachineFunctionPass(ID) {}
  StringRef getPassName() const override { return "Label spill code"; }

  void getAnalysisUsage(AnalysisUsage &Usage) const override {
    Usage.setPreservesAll();
    MachineFunctionPass::getAnalysisUsage(Usage);
  }

  bool runOnMachineFunction(MachineFunction &MF) override {
    bool NeedsEntryLabel = true;
    for (MachineBasicBlock &Block : MF)
      for (MachineInstr &MI : Block) {
        // An instruction has room for one label. Those that have one are branches and address computations.
        if (MI.isMetaInstruction() || MI.getPreInstrSymbol())
          continue;
        std::string Events = listEvents(MI);
        if (std::exchange(NeedsEntryLabel, false))
          Events += Entry;
        if (!Events.empty())
          MI.setPreInstrSymbol(MF, MF.getContext().getOrCreateSymbol("ralab.label." + Events + "." + Twine(LabelCount++)));
      }
    return true;
  }
};

void insertPass(TargetMachine &Machine, PassManagerBase &, TargetPassConfig *Config) {
  // The last pass with a public ID. It must follow the outliner, to which labeled instructions all differ.
  // SystemZ has neither bundles nor an outliner.
  const bool IsSystemZ = Machine.getTargetTriple().isSystemZ();
  Config->insertPass(IsSystemZ ? &MachineSanitizerBinaryMetadataID : &UnpackMachineBundlesID, new LabelSpillCode);
}

// NOLINTNEXTLINE(bugprone-throwing-static-initialization): LLVM is built without exceptions.
const RegisterTargetPassConfigCallback Registration(insertPass);

} // namespace
