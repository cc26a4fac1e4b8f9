// The parts of LLVM's C++ API that differ between the supported releases.
#pragma once

#include "llvm/CodeGen/TargetInstrInfo.h"
#include "llvm/CodeGen/TargetSubtargetInfo.h"
#include "llvm/Config/llvm-config.h"
#include "llvm/IR/Function.h"
#include "llvm/Target/TargetMachine.h"
#include <vector>

inline std::vector<const llvm::TargetRegisterClass *> getRegClasses(const llvm::TargetRegisterInfo &TRI) {
  std::vector<const llvm::TargetRegisterClass *> Classes;
  Classes.reserve(TRI.getNumRegClasses());
  for (unsigned ID = 0; ID < TRI.getNumRegClasses(); ++ID)
    Classes.push_back(TRI.getRegClass(ID));
  return Classes;
}

inline llvm::ArrayRef<llvm::MCPhysReg> getRawOrder(const llvm::TargetRegisterClass *RC,
                                                   const llvm::MachineFunction &MF) {
#if LLVM_VERSION_MAJOR >= 23
  return MF.getSubtarget().getRegisterInfo()->getRawAllocationOrder(*RC, MF);
#else
  return RC->getRawAllocationOrder(MF);
#endif
}

inline const llvm::MCRegisterInfo &getRegisterInfo(const llvm::TargetMachine &TM) {
#if LLVM_VERSION_MAJOR >= 23
  return TM.getMCRegisterInfo();
#else
  return *TM.getMCRegisterInfo();
#endif
}

inline std::optional<uint64_t> getEntryCount(const llvm::Function &F) {
#if LLVM_VERSION_MAJOR >= 23
  return F.getEntryCount();
#else
  auto Count = F.getEntryCount();
  return Count ? std::optional(Count->getCount()) : std::nullopt;
#endif
}

// The name of a subtarget feature or a processor.
template <class TableEntry> llvm::StringRef getKey(const TableEntry &Entry) {
#if LLVM_VERSION_MAJOR >= 23
  return Entry.key();
#else
  return Entry.Key;
#endif
}

inline llvm::MachineInstr *foldStackSlot(const llvm::TargetInstrInfo &TII, llvm::MachineInstr &MI,
                                         llvm::ArrayRef<unsigned> Operands, int FrameIndex) {
#if LLVM_VERSION_MAJOR >= 23
  llvm::MachineInstr *Copy = nullptr;
  return TII.foldMemoryOperand(MI, Operands, FrameIndex, Copy);
#else
  return TII.foldMemoryOperand(MI, Operands, FrameIndex);
#endif
}
