// An empty machine function, in which LLVM's target hooks can be asked questions.
#pragma once

#include "compat.h"
#include "llvm/AsmParser/Parser.h"
#include "llvm/CodeGen/MachineFrameInfo.h"
#include "llvm/CodeGen/MachineInstrBuilder.h"
#include "llvm/CodeGen/MachineModuleInfo.h"
#include "llvm/CodeGen/MachineRegisterInfo.h"
#include "llvm/CodeGen/TargetFrameLowering.h"
#include "llvm/CodeGen/TargetInstrInfo.h"
#include "llvm/CodeGen/TargetSubtargetInfo.h"
#include "llvm/IR/Module.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/CrashRecoveryContext.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/SourceMgr.h"
#include "llvm/Target/TargetMachine.h"
#include <map>

using namespace llvm;
using json::Array;
using json::Object;
using Json = json::Value;
using Names = std::vector<std::string>;
// Each axis is a list of alternatives, each of which is a list of facts or features.
using Axes = std::vector<std::vector<Names>>;
using RegClass = const TargetRegisterClass *;

// What to ask about one machine. The answers all come from LLVM.
struct Recipe {
  std::string Name, Triple, Cpu;
  // Each profile takes one feature list from every axis. Later profiles are more specific.
  Axes ProfileAxes;
  // The machine's own facts and features that may reserve registers, in combination with those of every frame.
  Names FrameFacts;
  // The first is the default.
  Names Conventions;
  // The facts besides the convention and the ABI that decide the callee-saved registers.
  Axes CalleeSavedAxes;
  // The values of the `target-abi` module flag, and the features that choose the ABI where it is absent.
  Names Abis;
  std::vector<Names> AbiFeatures{{}};
  bool HasDarwin = false;
  // The sub-register whose writes clear the rest of the register.
  std::string ZeroExtending;
  // The features under which the target gives hints, if it gives any.
  Names HintFeatures;
  // The classes that hard hints choose between.
  Names Halves;
  // Classes whose registers exist only with a feature, though LLVM does not reserve them without it.
  std::map<std::string, std::string> OptionalClasses;
  // Values live in typed locals, so there is nothing to ask about orders, spills or folds.
  bool HasLocals = false;
};

struct Setting {
  Names Features;
  std::string Convention, Attributes, Triple, ModuleFlag, Parameters;
};

constexpr const char *OneByteStackAlignment = R"(!"override-stack-alignment", i32 1)";

struct Probe {
  LLVMContext Context;
  std::unique_ptr<Module> IR;
  std::unique_ptr<TargetMachine> Machine;
  std::unique_ptr<MachineModuleInfo> Info;
  MachineFunction *MF;
  MachineBasicBlock *Block;
  const TargetInstrInfo *TII;
  const TargetRegisterInfo *TRI;
  std::vector<RegClass> Classes;

  Probe(const Recipe &R, const Setting &S) {
    Triple TT(S.Triple.empty() ? R.Triple : S.Triple);
    std::string Features, Why;
    for (const std::string &Feature : S.Features)
      Features += (Features.empty() ? "+" : ",+") + Feature;
    Machine.reset(TargetRegistry::lookupTarget(TT, Why)->createTargetMachine(TT, R.Cpu, Features, {}, Reloc::PIC_));

    SMDiagnostic Error;
    std::string Text = "define " + S.Convention + " void @f(" + S.Parameters + ") " + S.Attributes + " { ret void }";
    if (!S.ModuleFlag.empty())
      Text += "\n!llvm.module.flags = !{!0}\n!0 = !{i32 1, " + S.ModuleFlag + "}";
    IR = parseAssemblyString(Text, Error, Context);
    if (!IR)
      report_fatal_error(Error.getMessage());
    IR->setTargetTriple(TT);
    IR->setDataLayout(Machine->createDataLayout());
    Info = std::make_unique<MachineModuleInfo>(Machine.get());
    MF = &Info->getOrCreateMachineFunction(*IR->getFunction("f"));
    MF->getFrameInfo().setMaxCallFrameSize(0);
    MF->push_back(Block = MF->CreateMachineBasicBlock());
    TII = MF->getSubtarget().getInstrInfo();
    TRI = MF->getSubtarget().getRegisterInfo();
    Classes = getRegClasses(*TRI);
  }

  MachineRegisterInfo &regs() { return MF->getRegInfo(); }
  Align stackAlign() { return MF->getSubtarget().getFrameLowering()->getStackAlign(); }
  // Never above the stack's own alignment, so that a spill cannot change the reserved registers.
  Align slotAlign(RegClass RC) { return RC->isAllocatable() ? std::min(TRI->getSpillAlign(*RC), stackAlign()) : Align(1); }
  int slot(RegClass RC) { return MF->getFrameInfo().CreateSpillStackObject(TRI->getSpillSize(*RC), slotAlign(RC)); }
  std::string name(MCRegister Reg) { return StringRef(TRI->getName(Reg)).lower(); }

  // Hooks crash on questions that the compiler would never put to them. That is a "no".
  bool ask(function_ref<void()> Question) {
    MF->push_back(Block = MF->CreateMachineBasicBlock());
    return CrashRecoveryContext().RunSafely(Question);
  }

  // An operand that is the same wherever a template is used, as MIR spells it.
  std::string literal(const MachineOperand &MO) {
    if (MO.isFI())
      return "slot";
    if (MO.isImm())
      return std::to_string(MO.getImm());
    std::string Role = !MO.isImplicit() ? "" : MO.isDef() ? "implicit-def " : "implicit ";
    return Role + "$" + (MO.getReg() ? name(MO.getReg()) : "noreg");
  }
};

// LLVM's register 0 is "no register", which ralab does not number.
inline int number(MCRegister Reg) { return Reg.id() - 1; }
inline Json number(RegClass RC) { return RC ? Json(RC->getID()) : Json(nullptr); }

template <class Range> Array registerList(const Range &Regs) {
  Array Result;
  for (MCRegister Reg : Regs)
    Result.push_back(number(Reg));
  return Result;
}

inline std::string text(const Json &Value) { return formatv("{0}", Value); }

// Numbers values in order of first appearance, so that each is stored once.
struct Pool {
  std::map<std::string, unsigned> Index;
  Array Values;

  unsigned add(Json Value) {
    auto [Entry, IsNew] = Index.try_emplace(text(Value), Values.size());
    if (IsNew)
      Values.push_back(std::move(Value));
    return Entry->second;
  }
};
