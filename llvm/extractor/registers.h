// Registers, classes and masks, and how features and the stack frame change them.
#pragma once

#include "probe.h"
#include "llvm/ADT/IntEqClasses.h"

inline Array pressureSets(const int *Sets) {
  Array Result;
  for (; *Sets != -1; ++Sets)
    Result.push_back(*Sets);
  return Result;
}

// Registers are in one bank when they count towards a common pressure set.
inline Array registers(Probe &P) {
  const TargetRegisterInfo &TRI = *P.TRI;
  unsigned NoSet = TRI.getNumRegPressureSets();
  auto SetsOf = [&](MCRegister Reg) { return TRI.getRegUnitPressureSets(*TRI.regunits(Reg).begin()); };
  IntEqClasses Banks(NoSet + 1);
  for (unsigned Reg = 1; Reg < TRI.getNumRegs(); ++Reg)
    for (const int *Set = SetsOf(Reg); *Set != -1; ++Set)
      Banks.join(*SetsOf(Reg), *Set);
  Banks.compress();

  Array Result;
  for (unsigned Reg = 1; Reg < TRI.getNumRegs(); ++Reg) {
    Array Units, Subs;
    for (MCRegUnitMaskIterator Unit(Reg, &TRI); Unit.isValid(); ++Unit)
      Units.push_back(Array{unsigned((*Unit).first), (*Unit).second.getAsInteger()});
    for (MCSubRegIndexIterator Sub(Reg, &TRI); Sub.isValid(); ++Sub)
      Subs.push_back(Array{Sub.getSubRegIndex(), number(Sub.getSubReg())});
    unsigned Bank = Banks[*SetsOf(Reg) == -1 ? NoSet : *SetsOf(Reg)];
    Result.push_back(Array{P.name(Reg), std::move(Units), std::move(Subs), Bank, TRI.isConstantPhysReg(Reg)});
  }
  return Result;
}

inline Array subRegIndices(Probe &P) {
  Array Result;
  Result.push_back(Array{"", ~uint64_t(0), nullptr});
  for (unsigned Index = 1; Index < P.TRI->getNumSubRegIndices(); ++Index) {
    unsigned Offset = P.TRI->getSubRegIdxOffset(Index), Size = P.TRI->getSubRegIdxSize(Index);
    Json Bits = Offset < 0x8000 && Size < 0x8000 ? Json(Array{Offset, Size}) : Json(nullptr);
    Result.push_back(Array{P.TRI->getSubRegIndexName(Index), P.TRI->getSubRegIndexLaneMask(Index).getAsInteger(), Bits});
  }
  return Result;
}

inline Array classes(Probe &P) {
  Array Result;
  for (RegClass RC : P.Classes) {
    RegClass Cross = P.TRI->getCrossCopyRegClass(RC);
    // LLVM tracks the lanes of any class with disjoint sub-registers, even one that is not marked as covered by them.
    bool DisjointParts = RC->HasDisjunctSubRegs && (RC->CoveredBySubRegs || P.MF->getSubtarget().enableSubRegLiveness());
    Result.push_back(Array{StringRef(P.TRI->getRegClassName(RC)).lower(), registerList(*RC), RC->LaneMask.getAsInteger(),
                           DisjointParts, uint8_t(RC->getCopyCost()),
                           number(Cross == RC ? nullptr : Cross), RC->AllocationPriority, RC->GlobalPriority,
                           P.TRI->getRegClassWeight(RC).RegWeight, pressureSets(P.TRI->getRegClassPressureSets(RC))});
  }
  return Result;
}

inline Array callMasks(Probe &P) {
  Array Result;
  for (auto [Name, Mask] : zip(P.TRI->getRegMaskNames(), P.TRI->getRegMasks())) {
    Array Preserved;
    for (unsigned Reg = 1; Reg < P.TRI->getNumRegs(); ++Reg)
      if (!MachineOperand::clobbersPhysReg(Mask, Reg))
        Preserved.push_back(number(Reg));
    Result.push_back(Array{StringRef(Name).lower(), std::move(Preserved)});
  }
  return Result;
}

// The one instruction that `Emit` makes to move `Value` to or from a slot, as a template.
inline Json transferTemplate(Probe &P, Register Value, function_ref<void()> Emit) {
  if (!P.ask(Emit) || P.Block->size() != 1 || !P.Block->front().mayLoadOrStore())
    return nullptr;
  const MachineInstr &MI = P.Block->front();
  // Asked about a pair of 64-bit registers, RISC-V answers with an instruction that moves half of each.
  if (P.TII->getName(MI.getOpcode()).contains("RV32"))
    return nullptr;
  Array Arguments;
  for (const MachineOperand &MO : MI.operands())
    if (!MO.isReg() || MO.getReg() != Value)
      Arguments.push_back(P.literal(MO));
    else
      Arguments.push_back(MO.getSubReg() ? Json(Array{0, MO.getSubReg()}) : Json(0));
  return Array{P.TII->getName(MI.getOpcode()), MI.getNumExplicitDefs(), std::move(Arguments)};
}

// How a class is spilled and reloaded, and the class of the registers that those instructions take.
inline Json transfer(Probe &P, RegClass RC, bool &Scalable) {
  Register Value = P.regs().createVirtualRegister(RC);
  int Slot = P.slot(RC);
  Json Spill = transferTemplate(P, Value, [&] {
    P.TII->storeRegToStackSlot(*P.Block, P.Block->end(), Value, false, Slot, RC, Register());
  });
  Json Reload = transferTemplate(P, Value, [&] {
    P.TII->loadRegFromStackSlot(*P.Block, P.Block->end(), Value, Slot, RC, Register());
  });
  if (Spill.getAsNull() || Reload.getAsNull())
    return nullptr;

  RegClass Holds = P.regs().getRegClass(Value);
  const MachineInstr &Load = P.Block->front();
  if (Load.getOperand(0).isReg() && !Load.getOperand(0).getSubReg())
    Holds = P.TII->getRegClass(Load.getDesc(), 0);
  if (!Holds || none_of(*RC, [&](MCRegister Reg) { return Holds->contains(Reg); }))
    return nullptr;
  Scalable = P.MF->getFrameInfo().getStackID(Slot) != TargetStackID::Default;
  return Array{number(Holds), Spill, Reload};
}

// The super-class with most usable registers, of the same size and bank, that can be spilled.
inline RegClass widestSuperClass(const Recipe &R, Probe &P, RegClass RC) {
  auto Usable = [&](RegClass Class) {
    return count_if(getRawOrder(Class, *P.MF), [&](MCPhysReg Reg) { return !P.regs().isReserved(Reg); });
  };
  RegClass Best = RC;
  for (RegClass Super : P.Classes) {
    bool Scalable, IsAlike = Super->isAllocatable() && Super->hasSubClass(RC) && Super->LaneMask == RC->LaneMask &&
                             P.TRI->getSpillSize(*Super) == P.TRI->getSpillSize(*RC);
    auto Needs = R.OptionalClasses.find(P.TRI->getRegClassName(Super));
    bool Exists = Needs == R.OptionalClasses.end() || P.MF->getSubtarget().checkFeatures(Needs->second);
    if (!IsAlike || !Exists || Usable(Super) <= Usable(Best))
      continue;
    Json Transfer = transfer(P, Super, Scalable);
    auto Holds = [&](MCPhysReg Reg) {
      return P.regs().isReserved(Reg) || P.TRI->getRegClass(*Transfer.getAsArray()->front().getAsInteger())->contains(Reg);
    };
    if (!Transfer.getAsNull() && all_of(*Super, Holds))
      Best = Super;
  }
  return Best;
}

// The facts about a class that vary with features.
inline Json classVariant(const Recipe &R, Probe &P, Probe &Unaligned, RegClass RC, Pool &Transfers) {
  if (R.HasLocals)
    return Array{Array(), P.TRI->getSpillSize(*RC), 1, false, nullptr, nullptr, nullptr};
  Json Order = Array(), Transfer = nullptr, UnalignedTransfer = nullptr;
  RegClass Widest = nullptr;
  bool Scalable = false;
  if (RC->isAllocatable()) {
    ArrayRef<MCPhysReg> Raw = getRawOrder(RC, *P.MF);
    Order = Raw == RC->getRegisters() ? Json(nullptr) : Json(registerList(Raw));
    if (Json Found = transfer(P, RC, Scalable); !Found.getAsNull())
      Transfer = Transfers.add(Found);
    if (Json Found = transfer(Unaligned, RC, Scalable); !Found.getAsNull())
      UnalignedTransfer = Transfers.add(Found);
    // With APX an operand's class depends on the instruction's encoding, so classes stay as they are.
    // Only x86 knows which classes it may inflate.
    if (!P.MF->getSubtarget().getFeatureString().contains("+egpr"))
      Widest = R.Name == "x86_64" ? P.TRI->getLargestLegalSuperClass(RC, *P.MF) : widestSuperClass(R, P, RC);
    auto Lacks = [&](MCPhysReg Reg) { return !is_contained(getRawOrder(Widest, *P.MF), Reg); };
    if (Widest && (Widest == RC || !Widest->isAllocatable() || any_of(Raw, Lacks)))
      Widest = nullptr;
  }
  return Array{Order, P.TRI->getSpillSize(*RC), P.slotAlign(RC).value(), Scalable, number(Widest), Transfer, UnalignedTransfer};
}

// Leaves out the unnameable halves that LLVM reserves inside allocatable registers.
inline BitVector reserved(Probe &P) {
  BitVector All = P.TRI->getReservedRegs(*P.MF), Result = All;
  for (unsigned Reg : All.set_bits())
    if (any_of(P.TRI->superregs(Reg), [&](MCPhysReg Super) { return !All[Super]; }) && P.TRI->isArtificial(Reg))
      Result.reset(Reg);
  return Result;
}

inline Array calleeSaved(Probe &P) {
  Array Result;
  for (const MCPhysReg *Reg = P.TRI->getCalleeSavedRegs(P.MF); *Reg; ++Reg)
    Result.push_back(number(*Reg));
  return Result;
}

// Every combination of one choice per axis. The first axis varies fastest.
inline std::vector<Names> combine(const Axes &Choices) {
  std::vector<Names> Lists{{}};
  for (const std::vector<Names> &Axis : Choices) {
    std::vector<Names> Longer;
    for (const Names &Choice : Axis)
      for (Names List : Lists) {
        append_range(List, Choice);
        Longer.push_back(List);
      }
    Lists = Longer;
  }
  return Lists;
}

// Each profile names its class variants and register lists by their places in the pools.
inline void addProfiles(const Recipe &R, Object &Machine, Pool &Lists) {
  Pool Transfers, Variants;
  Array Profiles;
  for (const Names &Features : combine(R.ProfileAxes)) {
    Probe P(R, {Features, "", "optsize \"no-realign-stack\""});
    P.regs().freezeReservedRegs();
    Probe Unaligned(R, {Features, "", "\"no-realign-stack\"", "", OneByteStackAlignment});
    Unaligned.regs().freezeReservedRegs();
    Array Classes, Costs, Limits;
    for (RegClass RC : P.Classes)
      Classes.push_back(Variants.add(classVariant(R, P, Unaligned, RC, Transfers)));
    for (unsigned Reg = 1; Reg < P.TRI->getNumRegs(); ++Reg)
      if (uint8_t Cost = P.TRI->getRegisterCosts(*P.MF)[Reg])
        Costs.push_back(Array{number(Reg), Cost});
    for (unsigned Set = 0; Set < P.TRI->getNumRegPressureSets(); ++Set)
      Limits.push_back(R.HasLocals ? UINT16_MAX : P.TRI->getRegPressureSetLimit(*P.MF, Set));
    BitVector Reserved = reserved(P);
    Probe ForSpeed(R, {Features});
    bool CostsNeedOptSize = P.TRI->getRegisterCosts(*P.MF) != ForSpeed.TRI->getRegisterCosts(*ForSpeed.MF);
    Profiles.push_back(Object{{"features", Features},
                              {"classes", std::move(Classes)},
                              {"costs_per_use", std::move(Costs)},
                              {"costs_need_optsize", CostsNeedOptSize},
                              {"pressure_limits", std::move(Limits)},
                              {"reserved", Lists.add(registerList(Reserved.set_bits()))}});
  }
  Machine["profiles"] = std::move(Profiles);
  Machine["transfers"] = std::move(Transfers.Values);
  Machine["class_variants"] = std::move(Variants.Values);
}

// Each feature and processor, with the features that it turns on directly.
inline void addFeatures(Probe &P, Object &Machine) {
  const TargetSubtargetInfo &Subtarget = P.MF->getSubtarget();
  auto Implications = [&](auto Table) {
    Array Result;
    for (const auto &Entry : Table) {
      Array Implied;
      for (auto [Index, Feature] : enumerate(Subtarget.getAllProcessorFeatures()))
        if (Entry.Implies.getAsBitset().test(Feature.Value))
          Implied.push_back(Index);
      Result.push_back(Array{getKey(Entry), std::move(Implied)});
    }
    return Result;
  };
  Machine["features"] = Implications(Subtarget.getAllProcessorFeatures());
  Machine["processors"] = Implications(Subtarget.getAllProcessorDescriptions());
}
