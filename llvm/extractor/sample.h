#pragma once

#include "probe.h"

// One instance of an opcode, with a fresh virtual register or an immediate for each operand.
struct Sample {
  MachineInstr *MI;
  // The register of the operands in `Group`, or of the def if `Group` is empty.
  Register Shared;

  // Without `Immediate`, each immediate gets a value of its own by which it can be recognised.
  Sample(Probe &P, const MCInstrDesc &Desc, ArrayRef<unsigned> Group = {}, std::optional<int64_t> Immediate = {}) {
    MachineInstrBuilder Builder = BuildMI(*P.Block, P.Block->end(), DebugLoc(), Desc);
    for (unsigned Index = 0; Index < Desc.getNumOperands(); ++Index) {
      RegClass RC = P.TII->getRegClass(Desc, Index);
      if (!RC) {
        Builder.addImm(Immediate.value_or(Index + 3));
        continue;
      }
      int Tie = Desc.getOperandConstraint(Index, MCOI::TIED_TO);
      bool Grouped = is_contained(Group, Index);
      Register Reg = Tie >= 0            ? Builder.getReg(Tie)
                     : Grouped && Shared ? Shared
                                         : P.regs().createVirtualRegister(RC);
      if (Grouped || (Group.empty() && Index == 0))
        Shared = Reg;
      Builder.addReg(Reg, getDefRegState(Index < Desc.getNumDefs()));
    }
    MI = Builder;
    for (MachineOperand &MO : MI->implicit_operands())
      if (MO.isDef())
        MO.setIsDead();
  }
};
