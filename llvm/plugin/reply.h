// Applies ralab's reply to a machine function. src/mir/write/reply.rs defines the encoding.
//
// Blocks and instructions keep their identity, so all that LLVM attaches to them survives. An instruction is
// cloned only if its opcode or the kinds of its operands change, or if it occurs again, as a remat does.
#pragma once

#include "llvm/ADT/StringExtras.h"
#include "llvm/BinaryFormat/Dwarf.h"
#include "llvm/CodeGen/MachineFrameInfo.h"
#include "llvm/CodeGen/MachineJumpTableInfo.h"
#include "llvm/CodeGen/MachineLoopInfo.h"
#include "llvm/CodeGen/MachineRegisterInfo.h"
#include "llvm/CodeGen/TargetFrameLowering.h"
#include "llvm/CodeGen/TargetInstrInfo.h"
#include "llvm/IR/DebugInfoMetadata.h"
#include "llvm/Support/Endian.h"

namespace ralab {
using namespace llvm;

enum class Status : uint8_t { Allocated, LeftToLlvm, Failed };

class ReplyReader {
public:
  explicit ReplyReader(StringRef Bytes) : Bytes(Bytes) {}

  uint32_t readWord() { return support::endian::read32le(readBytes(4).data()); }
  uint64_t readDoubleWord() { return support::endian::read64le(readBytes(8).data()); }
  StringRef readString() { return readBytes(readWord()); }

private:
  StringRef Bytes;

  StringRef readBytes(size_t Length) {
    if (Length > Bytes.size())
      reportFatalUsageError("ralab: the reply to the plug-in is truncated");
    return std::exchange(Bytes, Bytes.drop_front(Length)).take_front(Length);
  }
};

// Maps opcode names to numbers. A module needs few of the many thousands, so each is searched for on first use.
class OpcodeCache {
public:
  unsigned findOpcode(const TargetInstrInfo &TII, StringRef Name) {
    auto [Entry, IsNew] = Opcodes.try_emplace(Name, 0);
    // Comparing the first characters avoids computing the length of most names.
    auto Matches = [&](unsigned Opcode) { return *TII.getName(Opcode).begin() == Name[0] && TII.getName(Opcode) == Name; };
    while (IsNew && !Matches(Entry->second))
      if (++Entry->second == TII.getNumOpcodes())
        reportFatalUsageError("ralab: this LLVM has no opcode " + Name);
    return Entry->second;
  }

private:
  StringMap<unsigned> Opcodes;
};

class FunctionEditor {
public:
  // `Sources` are the instructions of the request, in order. `Loops`, if given, gets the blocks on split edges.
  FunctionEditor(MachineFunction &MF, ArrayRef<MachineInstr *> Sources, MachineLoopInfo *Loops, ReplyReader &Reply, OpcodeCache &Opcodes)
      : MF(MF), TII(*MF.getSubtarget().getInstrInfo()), Loops(Loops), Reply(Reply), Opcodes(Opcodes), Blocks(MF.getNumBlockIDs()),
        Sources(Sources), IsReused(Sources.size()) {
    for (MachineBasicBlock &MBB : MF)
      Blocks[MBB.getNumber()] = &MBB;
  }

  void applyReply() {
    for (unsigned Count = Reply.readWord(); Count; --Count)
      createSlot();
    for (unsigned Count = Reply.readWord(); Count; --Count)
      splitEdge();
    for (unsigned Count = Reply.readWord(); Count; --Count) {
      MachineFunction::DebugInstrOperandPair Old{Reply.readWord(), Reply.readWord()}, New{Reply.readWord(), Reply.readWord()};
      MF.makeDebugValueSubstitution(Old, New);
    }
    for (unsigned Count = MF.size(); Count; --Count)
      rewriteBlock();
    for (unsigned Index : IsReused.flip().set_bits())
      Sources[Index]->eraseFromParent();
  }

private:
  enum class OperandKind : uint8_t { Register, TiedRegister, Source, Immediate, Block, Slot, Expression };
  // The bits of `RegFlags` in src/mir/syntax.rs.
  enum RegisterFlag : uint8_t { Def = 1, Implicit = 2, Dead = 4, Killed = 8, Undef = 16, EarlyClobber = 32, Renamable = 64 };
  static constexpr uint32_t NoIndex = UINT32_MAX;

  MachineFunction &MF;
  const TargetInstrInfo &TII;
  MachineLoopInfo *Loops;
  ReplyReader &Reply;
  OpcodeCache &Opcodes;
  // By the numbers that the reply uses.
  std::vector<MachineBasicBlock *> Blocks;
  ArrayRef<MachineInstr *> Sources;
  // The sources that are part of the result.
  BitVector IsReused;
  SmallVector<int> FrameIndices;
  // The operands of the current instruction, and the ties that its opcode does not imply.
  SmallVector<MachineOperand, 16> Operands;
  SmallVector<std::pair<unsigned, unsigned>> Ties;

  void createSlot() {
    unsigned Size = Reply.readWord(), Alignment = Reply.readWord(), IsScalable = Reply.readWord();
    FrameIndices.push_back(MF.getFrameInfo().CreateSpillStackObject(Size, Align(Alignment)));
    if (IsScalable)
      MF.getFrameInfo().setStackID(FrameIndices.back(), TargetStackID::ScalableVector);
  }

  // Branches are redirected with the other operands, and `rewriteBlock` moves the new block into position.
  void splitEdge() {
    MachineBasicBlock *From = Blocks[Reply.readWord()], *To = Blocks[Reply.readWord()], *Split = MF.CreateMachineBasicBlock();
    unsigned Number = Reply.readWord(), JumpTable = Reply.readWord();
    Blocks.resize(std::max<size_t>(Blocks.size(), Number + 1));
    MF.push_back(Blocks[Number] = Split);
    Split->setCallFrameSize(To->getCallFrameSize());
    Split->addSuccessor(To, BranchProbability::getOne());
    while (From->isSuccessor(To))
      From->replaceSuccessor(To, Split);
    if (JumpTable != NoIndex)
      MF.getJumpTableInfo()->ReplaceMBBInJumpTable(JumpTable, To, Split);
    MachineLoop *Loop = Loops ? Loops->getLoopFor(From) : nullptr;
    while (Loop && !Loop->contains(To))
      Loop = Loop->getParentLoop();
    if (Loop)
      Loop->addBasicBlockToLoop(Split, *Loops);
  }

  void rewriteBlock() {
    MachineBasicBlock &MBB = *Blocks[Reply.readWord()];
    MF.splice(MF.end(), &MBB);
    MBB.clearLiveIns();
    for (unsigned Count = Reply.readWord(); Count; --Count)
      MBB.addLiveIn(MCRegister(Reply.readWord()));
    for (unsigned Count = Reply.readWord(); Count; --Count)
      appendInstruction(MBB);
  }

  void appendInstruction(MachineBasicBlock &MBB) {
    unsigned SourceIndex = Reply.readWord();
    MachineInstr *Source = SourceIndex == NoIndex ? nullptr : Sources[SourceIndex], *MI = Source;
    StringRef Name = Reply.readString();
    bool HasSameOpcode = Source && Name.empty();
    if (readOperands(Source) && HasSameOpcode && !IsReused[SourceIndex]) {
      IsReused.set(SourceIndex);
      MBB.splice(MBB.end(), MI->getParent(), MI);
      updateOperands(*MI);
    } else {
      MI = createInstruction(HasSameOpcode ? Source->getDesc() : TII.get(Opcodes.findOpcode(TII, Name)), Source);
      MBB.push_back(MI);
    }
    unsigned DebugNumber = Reply.readWord();
    MI->setDebugInstrNum(DebugNumber);
    MF.DebugInstrNumberingCount = std::max(MF.DebugInstrNumberingCount, DebugNumber);
    for (unsigned Count = Reply.readWord(); Count; --Count)
      addSlotAccess(*MI);
  }

  // Fills `Operands` and `Ties`. Returns whether `Source` needs only other registers and blocks, and added operands.
  bool readOperands(const MachineInstr *Source) {
    Operands.clear();
    Ties.clear();
    unsigned Count = Reply.readWord(), SourceCount = Source ? Source->getNumOperands() : 0;
    bool HasSameShape = Count >= SourceCount;
    for (unsigned Index = 0; Index < Count; ++Index) {
      const MachineOperand *Old = Index < SourceCount ? &Source->getOperand(Index) : nullptr;
      bool HasSameKind = false;
      uint32_t Header = Reply.readWord();
      switch (static_cast<OperandKind>(Header & 0xff)) {
      case OperandKind::TiedRegister:
        Ties.emplace_back(Reply.readWord(), Index);
        [[fallthrough]];
      case OperandKind::Register:
        readRegister(Header >> 8 & 0xff, Header >> 16);
        HasSameKind = Old && Old->isReg() && Old->isDef() == Operands.back().isDef() &&
                      Old->isImplicit() == Operands.back().isImplicit();
        break;
      case OperandKind::Source: {
        unsigned SourceIndex = Reply.readWord();
        if (SourceIndex >= SourceCount)
          reportFatalUsageError("ralab: the reply to the plug-in has an operand index out of range");
        Operands.push_back(Source->getOperand(SourceIndex));
        HasSameKind = SourceIndex == Index;
        break;
      }
      case OperandKind::Immediate:
        Operands.push_back(MachineOperand::CreateImm(static_cast<int64_t>(Reply.readDoubleWord())));
        break;
      case OperandKind::Block:
        Operands.push_back(MachineOperand::CreateMBB(Blocks[Reply.readWord()]));
        HasSameKind = Old && Old->isMBB();
        break;
      case OperandKind::Slot:
        Operands.push_back(MachineOperand::CreateFI(FrameIndices[Reply.readWord()]));
        break;
      case OperandKind::Expression:
        Operands.push_back(MachineOperand::CreateMetadata(readExpression()));
        break;
      }
      HasSameShape &= HasSameKind || !Old;
    }
    return HasSameShape;
  }

  void readRegister(unsigned Flags, unsigned SubReg) {
    unsigned Reg = Reply.readWord();
    Operands.push_back(MachineOperand::CreateReg(Reg, Flags & Def, Flags & Implicit, Flags & Killed, Flags & Dead, Flags & Undef,
                                                 Flags & EarlyClobber, SubReg, false, false, Flags & Renamable));
  }

  DIExpression *readExpression() {
    SmallVector<StringRef> Words;
    SplitString(Reply.readString(), Words, ", ");
    SmallVector<uint64_t> Elements;
    for (StringRef Word : Words)
      if (!to_integer(Word, Elements.emplace_back()))
        Elements.back() = dwarf::getOperationEncoding(Word);
    return DIExpression::get(MF.getFunction().getContext(), Elements);
  }

  void updateOperands(MachineInstr &MI) {
    unsigned OldCount = MI.getNumOperands();
    for (auto [Old, New] : zip(MI.operands(), Operands)) {
      if (New.isMBB())
        Old.setMBB(New.getMBB());
      if (!New.isReg())
        continue;
      Old.setReg(New.getReg());
      Old.setSubReg(New.getSubReg());
      Old.setIsUndef(New.isUndef());
      if (Old.isDef())
        Old.setIsDead(New.isDead());
      else
        Old.setIsKill(New.isKill());
      if (New.getReg().isPhysical())
        Old.setIsRenamable(New.isRenamable());
    }
    for (const MachineOperand &Added : drop_begin(Operands, OldCount))
      MI.addOperand(MF, Added);
  }

  // The result inherits the flags, debug location, memory operands, symbols and metadata of `Source`, if there is one.
  MachineInstr *createInstruction(const MCInstrDesc &Description, const MachineInstr *Source) {
    MachineInstr *MI = Source ? MF.CloneMachineInstr(Source) : MF.CreateMachineInstr(Description, DebugLoc(), true);
    while (MI->getNumOperands())
      MI->removeOperand(MI->getNumOperands() - 1);
    MI->setDesc(Description);
    for (const MachineOperand &MO : Operands)
      MI->addOperand(MF, MO);
    for (auto [DefIndex, UseIndex] : Ties)
      if (!MI->getOperand(UseIndex).isTied())
        MI->tieOperands(DefIndex, UseIndex);
    if (Source && Source->shouldUpdateAdditionalCallInfo())
      MF.moveAdditionalCallInfo(Source, MI);
    return MI;
  }

  void addSlotAccess(MachineInstr &MI) {
    int FrameIndex = FrameIndices[Reply.readWord()];
    unsigned Size = Reply.readWord(), Loads = Reply.readWord(), Stores = Reply.readWord();
    const MachineFrameInfo &Frame = MF.getFrameInfo();
    auto Flags = (Loads ? MachineMemOperand::MOLoad : MachineMemOperand::MONone) |
                 (Stores ? MachineMemOperand::MOStore : MachineMemOperand::MONone);
    auto Extent = LocationSize::precise(TypeSize::get(Size, Frame.getStackID(FrameIndex) != TargetStackID::Default));
    MI.addMemOperand(MF, MF.getMachineMemOperand(MachinePointerInfo::getFixedStack(MF, FrameIndex), Flags, Extent,
                                                 Frame.getObjectAlign(FrameIndex)));
  }
};
} // namespace ralab
