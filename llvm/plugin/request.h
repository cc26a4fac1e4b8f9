// Serializes a machine function for ralab. src/plugin/session.rs reads these messages.
//
// A message is a MessagePack array. The code in it is MIR, reduced to what lowering reads: an operand that
// allocation does not interpret is `?`, and the memory operands are summarized. The reply refers to such
// operands by index, so nothing is lost.
#pragma once

#include "../extractor/compat.h"
#include "llvm/Analysis/ValueTracking.h"
#include "llvm/BinaryFormat/Dwarf.h"
#include "llvm/BinaryFormat/MsgPackWriter.h"
#include "llvm/CodeGen/MachineJumpTableInfo.h"
#include "llvm/CodeGen/MachineRegisterInfo.h"
#include "llvm/CodeGen/PseudoSourceValue.h"
#include "llvm/CodeGen/TargetFrameLowering.h"
#include "llvm/IR/DebugInfoMetadata.h"
#include "llvm/Target/TargetMachine.h"
#include <charconv>

namespace ralab {
using namespace llvm;

// Whether `Access` is known not to touch the stack frame, by the rule of LLVM's shrink-wrapping.
inline bool isOutsideFrame(const MachineMemOperand *Access) {
  if (const PseudoSourceValue *Source = Access->getPseudoValue())
    return Source->isJumpTable() || Source->isConstantPool();
  if (!Access->getValue())
    return false;
  const Value *Object = getUnderlyingObject(Access->getValue());
  const auto *Parameter = dyn_cast<Argument>(Object);
  return Parameter ? !Parameter->hasPassPointeeByValueCopyAttr() : isa<GlobalValue>(Object);
}

class FunctionPrinter {
public:
  // Appends the function to `Text`, and its instructions to `Instructions`.
  FunctionPrinter(MachineFunction &MF, SmallVectorImpl<char> &Text, std::vector<MachineInstr *> &Instructions)
      : MF(MF), MRI(MF.getRegInfo()), TRI(*MRI.getTargetRegisterInfo()), TII(*MF.getSubtarget().getInstrInfo()),
        Text(Text), Instructions(Instructions), IsClassPrinted(MRI.getNumVirtRegs()) {}

  void printFunction() {
    print("tracksRegLiveness: ", MRI.tracksLiveness() ? "true\n" : "false\n");
    // GlobalISel, which AArch64 uses at -O0, does not set the flag.
    bool ReturnsTwice = MF.getProperties().hasSelected() ? MF.getFunction().callsFunctionThatReturnsTwice() : MF.exposesReturnsTwice();
    print(ReturnsTwice ? "exposesReturnsTwice: true\n" : "");
    print(MF.useDebugInstrRef() ? "debugInstrRef: true\n" : "");
    if (const MachineJumpTableInfo *Tables = MF.getJumpTableInfo()) {
      print("jumpTable:\n");
      for (const MachineJumpTableEntry &Table : Tables->getJumpTables()) {
        print(" blocks:\n");
        for (const MachineBasicBlock *Target : Table.MBBs)
          print(" - %bb.", Target->getNumber(), "\n");
      }
    }
    print("body: |\n");
    for (MachineBasicBlock &MBB : MF)
      printBlock(MBB);
  }

  bool hasBundles() const { return HasBundles; }

private:
  MachineFunction &MF;
  const MachineRegisterInfo &MRI;
  const TargetRegisterInfo &TRI;
  const TargetInstrInfo &TII;
  SmallVectorImpl<char> &Text;
  std::vector<MachineInstr *> &Instructions;
  BitVector IsClassPrinted;
  bool HasBundles = false;

  template <class Part> void append(const Part &Value) {
    if constexpr (std::is_integral_v<Part>) {
      char Digits[20];
      Text.append(Digits, std::to_chars(Digits, std::end(Digits), Value).ptr);
    } else {
      StringRef String(Value);
      Text.append(String.begin(), String.end());
    }
  }

  template <class... Parts> void print(const Parts &...Values) { (append(Values), ...); }

  void printLowercase(StringRef Prefix, const char *Name) {
    for (print(Prefix); *Name; ++Name)
      Text.push_back(toLower(*Name));
  }

  void printBlock(MachineBasicBlock &MBB) {
    print(" bb.", MBB.getNumber(), " (", MBB.isEHPad() ? "landing-pad, " : "");
    print(MBB.hasAddressTaken() ? "address-taken" : "", "):\n successors:");
    ListSeparator Comma(",");
    for (auto Edge = MBB.succ_begin(); Edge != MBB.succ_end(); ++Edge)
      print(StringRef(Comma), " %bb.", (*Edge)->getNumber(), "(", MBB.getSuccProbability(Edge).getNumerator(), ")");
    for (const auto &LiveIn : MBB.liveins_dbg())
      printLowercase("\n liveins: $", TRI.getName(LiveIn.PhysReg));
    print("\n");
    for (MachineInstr &MI : MBB) {
      Instructions.push_back(&MI);
      HasBundles |= MI.isBundled();
      printInstruction(MI);
    }
  }

  void printInstruction(const MachineInstr &MI) {
    auto IsExplicitDef = [](const MachineOperand &MO) { return MO.isReg() && MO.isDef() && !MO.isImplicit(); };
    unsigned DefCount = find_if_not(MI.operands(), IsExplicitDef) - MI.operands_begin();
    for (unsigned Index = 0; Index < DefCount; ++Index) {
      print(Index ? ", " : " ");
      printRegister(MI, Index, false);
    }
    print(DefCount ? " = " : " ", MI.getFlag(MachineInstr::NoFPExcept) ? "nofpexcept " : "", TII.getName(MI.getOpcode()));
    StringRef Separator = " ";
    auto PrintItem = [&](const auto &...Parts) { print(std::exchange(Separator, ", "), Parts...); };
    for (unsigned Index = DefCount; Index < MI.getNumOperands(); ++Index) {
      PrintItem();
      printOperand(MI, Index);
    }
    if (MI.getPreInstrSymbol() || MI.getPostInstrSymbol())
      PrintItem("pre-instr-symbol ?");
    if (unsigned Number = MI.peekDebugInstrNum())
      PrintItem("debug-instr-number ", Number);
    if (const DILocation *Call = MI.isDebugValueLike() ? MI.getDebugLoc().getInlinedAt() : nullptr)
      PrintItem("debug-location !DILocation(inlinedAt: !", reinterpret_cast<uintptr_t>(Call), ")");
    if (!MI.memoperands_empty()) {
      bool IsInvariant = MI.hasOneMemOperand() && MI.isDereferenceableInvariantLoad();
      print(IsInvariant ? " :: (dereferenceable invariant load from " : " :: (access on ");
      print(all_of(MI.memoperands(), isOutsideFrame) ? "@)" : "?)");
    }
    print("\n");
  }

  void printOperand(const MachineInstr &MI, unsigned Index) {
    const MachineOperand &MO = MI.getOperand(Index);
    if (MO.isReg())
      printRegister(MI, Index, true);
    else if (MO.isImm() && MI.isOperandSubregIdx(Index))
      print("%subreg.", TRI.getSubRegIndexName(MO.getImm()));
    else if (MO.isImm() && !MO.getTargetFlags())
      print(MO.getImm());
    else if (MO.isMBB() && !MO.getTargetFlags())
      print("%bb.", MO.getMBB()->getNumber());
    else if (MO.isFI())
      print("%stack.", MO.getIndex());
    else if (MO.isRegMask())
      printCallMask(MO.getRegMask());
    else if (!MI.isDebugValueLike())
      print("?");
    else if (const auto *Expression = MO.isMetadata() ? dyn_cast<DIExpression>(MO.getMetadata()) : nullptr)
      printExpression(*Expression);
    // Variables and constants are compared, so each needs a text of its own.
    else if (MO.isMetadata())
      print("!", reinterpret_cast<uintptr_t>(MO.getMetadata()));
    else
      print("?", static_cast<size_t>(hash_value(MO)));
  }

  void printRegister(const MachineInstr &MI, unsigned Index, bool FollowsOpcode) {
    const MachineOperand &MO = MI.getOperand(Index);
    Register Reg = MO.getReg();
    if (MO.isImplicit())
      print(MO.isDef() ? "implicit-def " : "implicit ");
    else if (MO.isDef() && FollowsOpcode)
      print("def ");
    if (MO.isDead() || MO.isKill())
      print(MO.isDef() ? "dead " : "killed ");
    if (MO.isUndef())
      print("undef ");
    if (MO.isEarlyClobber())
      print("early-clobber ");
    if (!Reg)
      return print("$noreg");
    if (Reg.isPhysical()) {
      printLowercase(MO.isRenamable() ? "renamable $" : "$", TRI.getName(Reg));
    } else {
      unsigned Number = Reg.virtRegIndex();
      print("%", Number);
      if (MO.getSubReg())
        print(".", TRI.getSubRegIndexName(MO.getSubReg()));
      if (const TargetRegisterClass *Class = IsClassPrinted[Number] ? nullptr : MRI.getRegClassOrNull(Reg))
        printLowercase(":", TRI.getRegClassName(Class));
      IsClassPrinted.set(Number);
    }
    if (MO.isTied() && MO.isUse() && MI.getDesc().getOperandConstraint(Index, MCOI::TIED_TO) < 0)
      print("(tied-def ", MI.findTiedOperandIdx(Index), ")");
  }

  void printCallMask(const uint32_t *Mask) {
    ArrayRef<const uint32_t *> NamedMasks = TRI.getRegMasks();
    if (const auto *Named = find(NamedMasks, Mask); Named != NamedMasks.end())
      return printLowercase("", TRI.getRegMaskNames()[Named - NamedMasks.begin()]);
    print("CustomRegMask(");
    for (unsigned Reg = 1; Reg < TRI.getNumRegs(); ++Reg)
      if (!MachineOperand::clobbersPhysReg(Mask, Reg))
        printLowercase(" $", TRI.getName(Reg));
    print(")");
  }

  void printExpression(const DIExpression &Expression) {
    print("!DIExpression(");
    ListSeparator Comma;
    for (const auto &Operation : Expression.expr_ops()) {
      print(StringRef(Comma), dwarf::OperationEncodingString(Operation.getOp()));
      for (unsigned Index = 0; Index < Operation.getNumArgs(); ++Index)
        print(", ", Operation.getArg(Index));
    }
    print(")");
  }
};

// The first message of a connection. The register names let ralab verify that it numbers registers as LLVM does.
inline void writeGreeting(msgpack::Writer &Message, const TargetMachine &TM) {
  const MCRegisterInfo &Registers = getRegisterInfo(TM);
  Message.writeArraySize(2);
  Message.write(StringRef(TM.getTargetTriple().str()));
  Message.writeArraySize(Registers.getNumRegs() - 1);
  for (unsigned Reg = 1; Reg < Registers.getNumRegs(); ++Reg)
    Message.write(StringRef(Registers.getName(Reg)));
}

// ralab numbers registers from 0, since it has none for `$noreg`.
inline void writeRegisters(msgpack::Writer &Message, ArrayRef<MCPhysReg> Registers) {
  Message.writeArraySize(Registers.size());
  for (MCPhysReg Reg : Registers)
    Message.write(static_cast<uint64_t>(Reg - 1));
}

// The properties of a function that select ralab's subtarget. Consecutive functions nearly always share them.
struct Configuration {
  const TargetSubtargetInfo *Subtarget = nullptr;
  uint64_t StackAlign = 0;
  bool OptimizesSize = false;
  BitVector Reserved;
  SmallVector<MCPhysReg, 32> CalleeSaved;
  // By class ID, the allocation orders that differ from their class's members.
  SmallVector<std::pair<unsigned, ArrayRef<MCPhysReg>>> Orders;

  Configuration() = default;

  explicit Configuration(const MachineFunction &MF)
      : Subtarget(&MF.getSubtarget()), OptimizesSize(MF.getFunction().hasOptSize()), Reserved(MF.getRegInfo().getReservedRegs()) {
    Align AbiAlign = Subtarget->getFrameLowering()->getStackAlign();
    StackAlign = std::min(AbiAlign, MF.getFunction().getFnStackAlign().value_or(AbiAlign)).value();
    for (const MCPhysReg *Reg = MF.getRegInfo().getCalleeSavedRegs(); Reg && *Reg; ++Reg)
      CalleeSaved.push_back(*Reg);
    for (const auto *Class : getRegClasses(*Subtarget->getRegisterInfo()))
      if (Class->isAllocatable() && getRawOrder(Class, MF).data() != Class->begin())
        Orders.emplace_back(Class->getID(), getRawOrder(Class, MF));
  }

  auto tieFields() const { return std::tie(Subtarget, StackAlign, OptimizesSize, Reserved, CalleeSaved, Orders); }

  void writeFields(msgpack::Writer &Message) const {
    Message.writeArraySize(7);
    Message.write(Subtarget->getCPU());
    Message.write(Subtarget->getFeatureString());
    Message.write(StackAlign);
    Message.write(OptimizesSize);

    // LLVM also reserves artificial halves of allocatable registers.
    const TargetRegisterInfo &TRI = *Subtarget->getRegisterInfo();
    auto IsReserved = [&](MCPhysReg Reg) { return Reserved.test(Reg); };
    SmallVector<MCPhysReg, 256> Registers;
    for (unsigned Reg : Reserved.set_bits())
      if (Reg && (!TRI.isArtificial(Reg) || all_of(TRI.superregs(Reg), IsReserved)))
        Registers.push_back(Reg);
    writeRegisters(Message, Registers);
    writeRegisters(Message, CalleeSaved);

    Message.writeArraySize(Orders.size());
    for (const auto &[ClassId, Order] : Orders) {
      Message.writeArraySize(2);
      Message.write(static_cast<uint64_t>(ClassId));
      writeRegisters(Message, Order);
    }
  }
};

// Writes the requests of one connection.
class RequestWriter {
public:
  void writeRequest(msgpack::Writer &Message, MachineFunction &MF, bool IsVectorRun) {
    const Function &F = MF.getFunction();
    bool IsSanitized = F.hasFnAttribute(Attribute::SanitizeAddress) || F.hasFnAttribute(Attribute::SanitizeThread) ||
                       F.hasFnAttribute(Attribute::SanitizeMemory) || F.hasFnAttribute(Attribute::SanitizeHWAddress);
    Text.clear();
    Instructions.clear();
    FunctionPrinter Printer(MF, Text, Instructions);
    Printer.printFunction();

    Message.writeArraySize(8);
    Message.write(MemoryBufferRef(GlobalValue::dropLLVMManglingEscape(MF.getName()), ""));
    Message.write(IsVectorRun);
    Message.write(Printer.hasBundles());
    Message.write(MF.getSubtarget().getFrameLowering()->enableShrinkWrapping(MF) && !IsSanitized && !F.hasOptNone());
    if (std::optional<uint64_t> EntryCount = getEntryCount(F))
      Message.write(*EntryCount);
    else
      Message.writeNil();
    Message.write(static_cast<uint64_t>(MF.DebugInstrNumberingCount));
    if (Configuration Current(MF); Current.tieFields() == Previous.tieFields()) {
      Message.writeNil();
    } else {
      Current.writeFields(Message);
      Previous = std::move(Current);
    }
    Message.write(StringRef(Text));
  }

  // The instructions of the last request, in order.
  ArrayRef<MachineInstr *> getInstructions() const { return Instructions; }

private:
  SmallString<0> Text;
  std::vector<MachineInstr *> Instructions;
  Configuration Previous;
};
} // namespace ralab
