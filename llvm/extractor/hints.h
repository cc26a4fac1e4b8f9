// The hints that LLVM's targets give for an opcode's registers.
#pragma once

#include "sample.h"
#include "llvm/CodeGen/VirtRegMap.h"

struct HintAnswer {
  bool NamesPartner = false, IsHard = false;
};

// Asks for the def's hints once the other registers have been assigned, to costly ones or to cheap ones.
inline HintAnswer hintFor(Probe &P, const MCInstrDesc &Desc, unsigned Partner, bool Costly, int64_t Immediate) {
  HintAnswer Answer;
  P.ask([&] {
    Sample S(P, Desc, {}, Immediate);
    VirtRegMap Map;
    Map.init(*P.MF);
    SmallVector<MCPhysReg> Taken;
    auto IsFree = [&](MCPhysReg Reg) {
      bool IsCostly = P.TRI->getRegisterCosts(*P.MF)[Reg];
      return !P.regs().isReserved(Reg) && !is_contained(Taken, Reg) && IsCostly == Costly;
    };
    for (const MachineOperand &MO : S.MI->all_uses()) {
      if (!MO.getReg().isVirtual() || MO.getReg() == S.Shared)
        continue;
      RegClass RC = P.regs().getRegClass(MO.getReg());
      auto Free = find_if(*RC, IsFree);
      if (Free == RC->end())
        return;
      Taken.push_back(*Free);
      Map.assignVirt2Phys(MO.getReg(), *Free);
    }
    SmallVector<MCPhysReg> Hints;
    ArrayRef<MCPhysReg> Order = getRawOrder(P.regs().getRegClass(S.Shared), *P.MF);
    Answer.IsHard = P.TRI->getRegAllocationHints(S.Shared, Order, Hints, *P.MF, &Map, nullptr);
    Answer.NamesPartner = is_contained(Hints, Map.getPhys(S.MI->getOperand(Partner).getReg()));
  });
  return Answer;
}

// Null, or: the uses that the def would rather share a register with; whether that needs cheap registers;
// whether it needs a six-bit immediate; and whether the registers must all be in one half.
inline Json hints(Probe &P, const MCInstrDesc &Desc) {
  if (Desc.getNumDefs() != 1 || !isTargetSpecificOpcode(Desc.getOpcode()) || !P.TII->getRegClass(Desc, 0))
    return nullptr;
  Array Partners;
  bool NeedsCheap = false, NeedsSmall = false, SameHalf = false;
  for (unsigned Use = 1; Use < Desc.getNumOperands(); ++Use) {
    if (!P.TII->getRegClass(Desc, Use) || Desc.getOperandConstraint(Use, MCOI::TIED_TO) >= 0)
      continue;
    HintAnswer Answer = hintFor(P, Desc, Use, false, 1);
    SameHalf |= Answer.IsHard;
    if (Answer.NamesPartner && !Answer.IsHard) {
      Partners.push_back(Use);
      NeedsCheap = any_of(P.TRI->getRegisterCosts(*P.MF).take_front(P.TRI->getNumRegs()), [](uint8_t Cost) { return Cost; }) &&
                   !hintFor(P, Desc, Use, true, 1).NamesPartner;
      NeedsSmall = !hintFor(P, Desc, Use, false, 40).NamesPartner;
    }
  }
  if (Partners.empty() && !SameHalf)
    return nullptr;
  return Array{std::move(Partners), NeedsCheap, NeedsSmall, SameHalf};
}
