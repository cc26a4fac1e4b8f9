// Opcode descriptions, memory forms and flag-safe forms.
#pragma once

#include "hints.h"

// `New` as a template over the explicit operands `Old`; with `KeepImmediates`, those are literal.
inline Array arguments(Probe &P, ArrayRef<MachineOperand> Old, const MachineInstr &New, bool KeepImmediates) {
  Array Result;
  for (const MachineOperand &MO : New.explicit_operands()) {
    auto Same = find_if(Old, [&](const MachineOperand &Other) {
      if (MO.isReg())
        return Other.isReg() && Other.getReg() == MO.getReg() && Other.isDef() == MO.isDef();
      return !KeepImmediates && MO.isImm() && Other.isImm() && Other.getImm() == MO.getImm();
    });
    Result.push_back(Same == Old.end() ? Json(P.literal(MO)) : Json(Same - Old.begin()));
  }
  return Result;
}

struct MemoryForm {
  unsigned Opcode, Defs;
  Array Arguments;
};

// Asks for the memory form of the operands in `Group`. `Sub` makes them that part of a wider register.
inline std::optional<MemoryForm> fold(Probe &P, const MCInstrDesc &Desc, ArrayRef<unsigned> Group, unsigned Sub,
                                      std::optional<int64_t> Immediate, MaybeAlign SlotAlign = {}) {
  std::optional<MemoryForm> Result;
  P.ask([&] {
    Sample S(P, Desc, Group, Immediate);
    if (Sub) {
      RegClass Narrow = P.regs().getRegClass(S.Shared);
      auto Wide = find_if(P.Classes, [&](RegClass RC) {
        return P.TRI->getSpillSize(*RC) > P.TRI->getSpillSize(*Narrow) && P.TRI->getMatchingSuperRegClass(RC, Narrow, Sub);
      });
      if (Wide == P.Classes.end())
        return;
      P.regs().setRegClass(S.Shared, *Wide);
      S.MI->getOperand(0).setSubReg(Sub);
      S.MI->getOperand(0).setIsUndef();
    }
    std::vector<MachineOperand> Old(S.MI->explicit_operands().begin(), S.MI->explicit_operands().end());
    SmallVector<unsigned> Untied(make_filter_range(Group, [&](unsigned At) { return !S.MI->isRegTiedToDefOperand(At); }));
    int Slot = P.slot(P.regs().getRegClass(S.Shared));
    if (SlotAlign)
      P.MF->getFrameInfo().setObjectAlignment(Slot, *SlotAlign);
    MachineInstr *New = foldStackSlot(*P.TII, *S.MI, Untied, Slot);
    if (!New || P.Block->size() != 2)
      return;

    // The memory form may demand nothing of the other registers that the register form did not.
    const MCInstrDesc &NewDesc = New->getDesc();
    for (auto [Index, MO] : enumerate(New->explicit_operands())) {
      if (!MO.isReg() || !MO.getReg().isVirtual())
        continue;
      auto Source = find_if(Old, [&, &MO = MO](auto &Other) { return Other.isReg() && Other.getReg() == MO.getReg(); });
      RegClass Needed = P.TII->getRegClass(NewDesc, Index);
      if (Source == Old.end() || MO.getReg() == S.Shared || MO.getSubReg() || !Needed)
        return;
      RegClass Had = P.TII->getRegClass(Desc, Source - Old.begin());
      if (!all_of(*Had, [&](MCRegister Reg) { return Needed->contains(Reg); }))
        return;
      if (int Tie = NewDesc.getOperandConstraint(Index, MCOI::TIED_TO); Tie >= 0 && New->getOperand(Tie).getReg() != MO.getReg())
        return;
    }
    auto Within = [](auto Some, auto All) { return all_of(Some, [&](MCPhysReg Reg) { return is_contained(All, Reg); }); };
    if (Within(NewDesc.implicit_defs(), Desc.implicit_defs()) && Within(NewDesc.implicit_uses(), Desc.implicit_uses()))
      Result = {New->getOpcode(), New->getNumExplicitDefs(), arguments(P, Old, *New, Immediate.has_value())};
  });
  return Result;
}

// Whether the slot stands where `Folded` stood, with the other operands in their old order.
inline bool keepsOrder(const MemoryForm &Form, unsigned Folded) {
  std::vector<int64_t> Order;
  for (const Json &Argument : Form.Arguments)
    if (Argument.getAsInteger() || Argument == "slot")
      Order.push_back(Argument.getAsInteger().value_or(Folded));
  return is_sorted(Order);
}

// The values of the immediates for which `Form` is LLVM's answer: null for all of them.
inline Json immediateRange(Probe &P, const MCInstrDesc &Desc, ArrayRef<unsigned> Group, const MemoryForm &Form) {
  auto Holds = [&](int64_t Value) {
    Array Expected = Form.Arguments;
    for (Json &Argument : Expected)
      if (auto Index = Argument.getAsInteger(); Index && !P.TII->getRegClass(Desc, *Index))
        Argument = std::to_string(Value);
    auto Other = fold(P, Desc, Group, 0, Value);
    return Other && Other->Opcode == Form.Opcode && Other->Arguments == Expected;
  };
  int64_t Low = 1, High = 1;
  for (int64_t Value : std::initializer_list<int64_t>{0, INT8_MIN, INT16_MIN, INT32_MIN})
    if (Holds(Value))
      Low = Value;
    else
      break;
  for (int64_t Value : std::initializer_list<int64_t>{INT8_MAX, UINT8_MAX, INT16_MAX, UINT16_MAX, INT32_MAX, UINT32_MAX})
    if (Holds(Value))
      High = Value;
    else
      break;
  return Low == INT32_MIN && High == UINT32_MAX ? Json(nullptr) : Json(Array{Low, High});
}

// A memory form's name is kept as an edit of the register form's, so that many opcodes share one entry.
inline void addFold(Probe &P, const MCInstrDesc &Desc, ArrayRef<unsigned> Group, unsigned Sub, Array &Folds) {
  auto Add = [&](MemoryForm &Form, Json Range, std::optional<int64_t> Immediate) {
    auto IsLegalAt = [&](Align SlotAlign) {
      auto Other = fold(P, Desc, Group, Sub, Immediate, SlotAlign);
      return Other && Other->Opcode == Form.Opcode;
    };
    Align MinSlotAlign(1);
    while (MinSlotAlign < P.stackAlign() && !IsLegalAt(MinSlotAlign))
      MinSlotAlign = Align(MinSlotAlign.value() * 2);
    StringRef Old = P.TII->getName(Desc.getOpcode()), New = P.TII->getName(Form.Opcode);
    size_t Common = std::mismatch(Old.begin(), Old.end(), New.begin(), New.end()).first - Old.begin();
    Array Template{New.drop_front(Common), Form.Defs, std::move(Form.Arguments)};
    Folds.push_back(Array{Array(Group), Sub, Range, Old.size() - Common, std::move(Template), MinSlotAlign.value()});
  };
  SmallVector<unsigned> Immediates(make_filter_range(seq(Desc.getNumOperands()), [&](unsigned Index) {
    return !P.TII->getRegClass(Desc, Index);
  }));
  bool IsDef = Group[0] < Desc.getNumDefs();

  auto Form = fold(P, Desc, Group, Sub, std::nullopt);
  if (Form && all_of(Immediates, [&](unsigned Index) { return is_contained(Form->Arguments, Json(Index)); })) {
    // Swapping operands is safe only if nothing else, a condition code or a later reader, must change.
    if (IsDef || keepsOrder(*Form, Group[0]) || (Desc.isCommutable() && Immediates.empty()))
      Add(*Form, Immediates.empty() ? Json(nullptr) : immediateRange(P, Desc, Group, *Form), std::nullopt);
  } else if (Immediates.size() == 1 && !Desc.isCommutable() && !Sub) {
    // Some immediates make an instruction an extension, which a narrower load does as well.
    for (int64_t Value : {0, 255})
      if ((Form = fold(P, Desc, Group, 0, Value)))
        Add(*Form, Array{Value, Value}, Value);
  }
}

inline Array folds(Probe &P, const MCInstrDesc &Desc, unsigned ZeroExtending) {
  Array Folds;
  if (Desc.mayLoad() || Desc.mayStore() || Desc.isReturn())
    return Folds;
  auto IsRegister = [&](unsigned Index) { return Index < Desc.getNumOperands() && P.TII->getRegClass(Desc, Index); };
  for (unsigned Index = 0; Index < Desc.getNumOperands(); ++Index) {
    if (!IsRegister(Index) || Desc.getOperandConstraint(Index, MCOI::TIED_TO) >= 0)
      continue;
    SmallVector<unsigned> Group{Index};
    for (unsigned Other = 0; Other < Desc.getNumOperands(); ++Other)
      if (Desc.getOperandConstraint(Other, MCOI::TIED_TO) == int(Index))
        Group.push_back(Other);
    addFold(P, Desc, Group, 0, Folds);
  }
  if (Desc.isCompare() && Desc.getNumDefs() == 0 && IsRegister(0) && IsRegister(1))
    addFold(P, Desc, {0, 1}, 0, Folds);
  if (ZeroExtending && Desc.isRematerializable() && Desc.getNumDefs() == 1 && IsRegister(0))
    addFold(P, Desc, {0}, ZeroExtending, Folds);
  return Folds;
}

// What LLVM rematerialises the opcode as where the registers that it writes on the side are live.
inline Json flagSafeForm(Probe &P, const MCInstrDesc &Desc) {
  Json Result = nullptr;
  if (Desc.isRematerializable() && Desc.getNumOperands() == 1 && !Desc.implicit_defs().empty())
    P.ask([&] {
      Sample S(P, Desc);
      auto Reader = BuildMI(*P.Block, P.Block->end(), DebugLoc(), P.TII->get(TargetOpcode::FAKE_USE));
      for (MCPhysReg Reg : Desc.implicit_defs())
        Reader.addReg(Reg, RegState::Implicit);
      P.TII->reMaterialize(*P.Block, Reader.getInstr(), S.Shared, 0, *S.MI);
      const MachineInstr &New = *Reader->getPrevNode();
      if (New.getDesc().implicit_defs().empty())
        Result = Array{P.TII->getName(New.getOpcode()), 1, arguments(P, {S.MI->getOperand(0)}, New, true)};
    });
  return Result;
}

inline bool isCheap(Probe &P, const MCInstrDesc &Desc, int64_t Immediate) {
  bool Cheap = Desc.isAsCheapAsAMove();
  if (isTargetSpecificOpcode(Desc.getOpcode()))
    P.ask([&] { Cheap = P.TII->isAsCheapAsAMove(*Sample(P, Desc, {}, Immediate).MI); });
  return Cheap;
}

// The names are those of `OpcodeFlags` in targets/opcode.rs.
inline std::string flags(Probe &P, const MCInstrDesc &Desc) {
  unsigned Opcode = Desc.getOpcode();
  bool Cheap = isCheap(P, Desc, 0x123456789abcdef), CheapIfSmall = !Cheap && isCheap(P, Desc, 0x1234);
  std::pair<const char *, bool> All[] = {
      {"META", Desc.isMetaInstruction()},
      {"GENERIC", isPreISelGenericOpcode(Opcode)},
      {"TERMINATOR", Desc.isTerminator()},
      {"BRANCH", Desc.isBranch()},
      {"INDIRECT", Desc.isIndirectBranch()},
      {"BARRIER", Desc.isBarrier()},
      {"CALL", Desc.isCall()},
      {"RETURN", Desc.isReturn()},
      {"CALL_FRAME", Opcode == P.TII->getCallFrameSetupOpcode() || Opcode == P.TII->getCallFrameDestroyOpcode()},
      {"MAY_LOAD", Desc.mayLoad()},
      {"MAY_STORE", Desc.mayStore()},
      {"SIDE_EFFECTS", Desc.hasUnmodeledSideEffects() || Desc.isNotDuplicable() || Desc.isConvergent()},
      {"MAY_RAISE", Desc.mayRaiseFPException()},
      {"VARIADIC", Desc.isVariadic()},
      {"REMAT", Desc.isRematerializable()},
      {"CHEAP", Cheap},
      {"CHEAP_IF_SHORT", CheapIfSmall},
      {"CHEAP_IF_ZERO", !Cheap && !CheapIfSmall && isCheap(P, Desc, 0)}};
  Names Set;
  for (auto [Name, Holds] : All)
    if (Holds)
      Set.push_back(Name);
  return join(Set, "|");
}

inline Json describe(const Recipe &R, Probe &P, const MCInstrDesc &Desc, unsigned ZeroExtending, Json Hints) {
  Array Classes, Ties, EarlyClobbers;
  for (unsigned Index = 0; Index < Desc.getNumOperands(); ++Index) {
    bool Specific = isTargetSpecificOpcode(Desc.getOpcode()) || Desc.getOpcode() == TargetOpcode::LOAD_STACK_GUARD;
    Classes.push_back(number(Specific ? P.TII->getRegClass(Desc, Index) : nullptr));
    if (int Def = Desc.getOperandConstraint(Index, MCOI::TIED_TO); Def >= 0)
      Ties.push_back(Array{Def, Index});
    if (Desc.getOperandConstraint(Index, MCOI::EARLY_CLOBBER) >= 0)
      EarlyClobbers.push_back(Index);
  }
  Array Folds = isTargetSpecificOpcode(Desc.getOpcode()) && !R.HasLocals ? folds(P, Desc, ZeroExtending) : Array();
  return Array{flags(P, Desc),           std::move(Classes), std::move(Ties),
               std::move(EarlyClobbers), std::move(Folds),   flagSafeForm(P, Desc), std::move(Hints)};
}

// Writes each opcode's name, sorted, with the line of `Shapes` that describes it.
inline void writeOpcodes(const Recipe &R, raw_ostream &Opcodes, raw_ostream &Shapes) {
  Probe P(R, {{}, "", "\"no-realign-stack\""});
  P.regs().freezeReservedRegs();
  unsigned ZeroExtending = 0;
  for (unsigned Index = 1; Index < P.TRI->getNumSubRegIndices(); ++Index)
    if (P.TRI->getSubRegIndexName(Index) == R.ZeroExtending)
      ZeroExtending = Index;

  std::map<StringRef, unsigned> ByName;
  for (unsigned Opcode = 0; Opcode < P.TII->getNumOpcodes(); ++Opcode)
    ByName[P.TII->getName(Opcode)] = Opcode;
  Pool Distinct;
  Probe Hinted(R, {R.HintFeatures, "", "optsize"});
  Hinted.regs().freezeReservedRegs();
  for (auto [Name, Opcode] : ByName) {
    Json Hints = R.HintFeatures.empty() ? nullptr : hints(Hinted, Hinted.TII->get(Opcode));
    Opcodes << Name << ' ' << Distinct.add(describe(R, P, P.TII->get(Opcode), ZeroExtending, Hints)) << '\n';
  }
  for (const Json &Shape : Distinct.Values)
    Shapes << Shape << '\n';
}
