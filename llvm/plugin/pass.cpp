// The plug-in: a pass that has ralab allocate each function just before LLVM's allocator would.
//
// LLVM's allocator stays in the pipeline. It finds no virtual register, except in the functions that ralab
// leaves to it. docs/plugin.md describes the design.
#include "reply.h"
#include "request.h"
#include "llvm/CodeGen/LiveIntervals.h"
#include "llvm/CodeGen/MachineDominators.h"
#include "llvm/CodeGen/MachineInstrBuilder.h"
#include "llvm/CodeGen/MachineLoopInfo.h"
#include "llvm/CodeGen/Passes.h"
#include "llvm/CodeGen/TargetPassConfig.h"
#include "llvm/IR/LLVMContext.h"
#include "llvm/PassInfo.h"
#include "llvm/PassRegistry.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/Errno.h"
#include "llvm/Target/RegisterTargetPassConfigCallback.h"
#include <link.h>
#include <mutex>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

namespace ralab {
namespace {

// A connection to the ralab process that started the compiler. Each message follows its length, in 32 bits.
class Connection {
public:
  Connection() : Socket(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
    const char *Path = getenv("RALAB_PLUGIN_SOCKET");
    if (!Path)
      reportFatalUsageError("ralab: the plug-in works only in a compiler that ralab started");
    sockaddr_un Address{AF_UNIX, {}};
    strncpy(Address.sun_path, Path, sizeof Address.sun_path - 1);
    if (sys::RetryAfterSignal(-1, connect, Socket, reinterpret_cast<sockaddr *>(&Address), sizeof Address) < 0)
      reportFatalUsageError(Twine("ralab: the plug-in cannot connect to ") + Path + ": " + sys::StrError());
  }
  Connection(const Connection &) = delete;
  ~Connection() { close(Socket); }

  void sendMessage(function_ref<void(msgpack::Writer &)> WriteMessage) {
    Buffer.resize(4);
    raw_svector_ostream Stream(Buffer);
    msgpack::Writer Message(Stream);
    WriteMessage(Message);
    support::endian::write32le(Buffer.data(), Buffer.size() - 4);
    transferBuffer(send, MSG_NOSIGNAL);
  }

  // The result is valid until the next message.
  StringRef receiveMessage() {
    // A thread that blocks in `recv` is also woken when ralab reads the request. `poll` wakes only for input.
    pollfd Input{Socket, POLLIN, 0};
    sys::RetryAfterSignal(-1, poll, &Input, 1, -1);
    Buffer.resize(4);
    transferBuffer(recv, 0);
    Buffer.resize_for_overwrite(support::endian::read32le(Buffer.data()));
    transferBuffer(recv, 0);
    return Buffer;
  }

private:
  int Socket;
  SmallString<0> Buffer;

  template <class SystemCall> void transferBuffer(SystemCall Transfer, int Flags) {
    for (size_t Offset = 0; Offset < Buffer.size();) {
      ssize_t Length = sys::RetryAfterSignal(-1, Transfer, Socket, Buffer.data() + Offset, Buffer.size() - Offset, Flags);
      if (Length <= 0)
        reportFatalUsageError("ralab: the plug-in lost its connection to ralab");
      Offset += Length;
    }
  }
};

// The state that the allocation passes of one code generation pipeline share.
struct Session {
  Connection Server;
  RequestWriter Requests;
  OpcodeCache Opcodes;
};

// False in a proxy that starts rustc.
bool isInRustc() {
  auto IsDriver = [](dl_phdr_info *Library, size_t, void *) -> int { return StringRef(Library->dlpi_name).contains("librustc_driver"); };
  return dl_iterate_phdr(IsDriver, nullptr);
}

bool hasVirtualVectorRegisters(const MachineRegisterInfo &MRI) {
  return any_of(seq(MRI.getNumVirtRegs()), [&](unsigned Index) {
    Register Reg = Register::index2VirtReg(Index);
    StringRef Class = MRI.reg_nodbg_empty(Reg) ? "" : MRI.getTargetRegisterInfo()->getRegClassName(MRI.getRegClass(Reg));
    return Class.starts_with("VR") || Class.starts_with("VM");
  });
}

// LLVM keeps the PHIs that debug instructions refer to in a table until after allocation. As instructions, they
// are allocated like any other debug value.
SmallVector<MachineInstr *> insertDebugPhis(MachineFunction &MF) {
  auto Numbers = to_vector(make_first_range(MF.DebugPHIPositions));
  llvm::sort(Numbers);
  const MCInstrDesc &Description = MF.getSubtarget().getInstrInfo()->get(TargetOpcode::DBG_PHI);
  SmallVector<MachineInstr *> Phis;
  for (unsigned Number : Numbers) {
    const auto &[MBB, Reg, SubReg] = MF.DebugPHIPositions.at(Number);
    Phis.push_back(BuildMI(*MBB, MBB->SkipPHIsAndLabels(MBB->begin()), DebugLoc(), Description).addReg(Reg, {}, SubReg).addImm(Number));
  }
  return Phis;
}

class AllocationPass : public MachineFunctionPass {
public:
  static inline char ID;

  AllocationPass(std::shared_ptr<Session> State, bool IsVectorRun)
      : MachineFunctionPass(ID), State(std::move(State)), IsVectorRun(IsVectorRun) {}

  StringRef getPassName() const override { return "ralab Register Allocator"; }

  // Otherwise the pass manager would recompute these even for the functions that did not invalidate them.
  void getAnalysisUsage(AnalysisUsage &Usage) const override {
    Usage.addPreserved<MachineDominatorTreeWrapperPass>().addPreserved<MachineLoopInfoWrapperPass>();
    Usage.addPreserved<SlotIndexesWrapperPass>().addPreserved<LiveIntervalsWrapperPass>();
    MachineFunctionPass::getAnalysisUsage(Usage);
  }

  bool runOnMachineFunction(MachineFunction &MF) override {
    MachineRegisterInfo &MRI = MF.getRegInfo();
    if (IsVectorRun && !hasVirtualVectorRegisters(MRI))
      return false;
    MRI.freezeReservedRegs();
    SmallVector<MachineInstr *> DebugPhis = insertDebugPhis(MF);
    State->Server.sendMessage([&](msgpack::Writer &Message) { State->Requests.writeRequest(Message, MF, IsVectorRun); });
    ReplyReader Reply(State->Server.receiveMessage());
    auto Result = static_cast<Status>(Reply.readWord());
    if (Result == Status::Failed)
      reportFailure(MF, Reply.readString());
    if (Result != Status::Allocated) {
      for (MachineInstr *Phi : DebugPhis)
        Phi->eraseFromParent();
      if (MF.getTarget().getTargetTriple().isRISCV())
        dropVirtualDebugValues(MF);
      return false;
    }

    unsigned BlockCount = MF.size(), ObjectCount = MF.getFrameInfo().getNumObjects();
    auto *Loops = getAnalysisIfAvailable<MachineLoopInfoWrapperPass>();
    FunctionEditor(MF, State->Requests.getInstructions(), Loops ? &Loops->getLI() : nullptr, Reply, State->Opcodes).applyReply();
    MF.DebugPHIPositions.clear();
    if (!IsVectorRun)
      MRI.clearVirtRegs();
    if (MF.getFrameInfo().getNumObjects() != ObjectCount && MRI.getTargetRegisterInfo()->getReservedRegs(MF) != MRI.getReservedRegs())
      reportFailure(MF, "the spill slots changed the set of reserved registers");
    updateAnalyses(MF, MF.size() != BlockCount);
    return true;
  }

private:
  std::shared_ptr<Session> State;
  bool IsVectorRun;

  // clang presents a fatal error as its own crash, and rustc does not fail on an ordinary one. After an ordinary
  // error, code generation continues but its output is discarded.
  static void reportFailure(const MachineFunction &MF, StringRef Cause) {
    std::string Message = ("ralab cannot allocate `" + MF.getName() + "`: " + Cause).str();
    if (isInRustc())
      reportFatalUsageError(StringRef(Message));
    MF.getFunction().getContext().emitError(Message);
  }

  // Without LiveDebugVariables, nothing would keep these correct.
  static void dropVirtualDebugValues(MachineFunction &MF) {
    auto IsVirtual = [](const MachineOperand &MO) { return MO.isReg() && MO.getReg().isVirtual(); };
    for (MachineBasicBlock &MBB : MF)
      for (MachineInstr &MI : MBB)
        if (MI.isDebugValue() && any_of(MI.debug_operands(), IsVirtual))
          MI.setDebugValueUndef();
  }

  void updateAnalyses(MachineFunction &MF, bool HasSplitEdges) {
    if (auto *Dominators = HasSplitEdges ? getAnalysisIfAvailable<MachineDominatorTreeWrapperPass>() : nullptr)
      Dominators->getDomTree().recalculate(MF);
    if (auto *Indexes = getAnalysisIfAvailable<SlotIndexesWrapperPass>())
      Indexes->getSI().reanalyze(MF);
    if (auto *Intervals = getAnalysisIfAvailable<LiveIntervalsWrapperPass>())
      reanalyzeIntervals(MF, Intervals->getLIS());
  }

  // LiveIntervals computes the range of a register unit on demand, unless the unit is live into the entry block or a
  // landing pad. Those ranges are large after allocation, and only interference with a virtual register needs them.
  static void reanalyzeIntervals(MachineFunction &MF, LiveIntervals &Intervals) {
    using LiveInList = std::vector<MachineBasicBlock::RegisterMaskPair>;
    SmallVector<std::pair<MachineBasicBlock *, LiveInList>> HiddenLiveIns;
    if (!MF.getRegInfo().getNumVirtRegs())
      for (MachineBasicBlock &MBB : MF)
        if (MBB.isEntryBlock() || MBB.isEHPad())
          MBB.clearLiveIns(HiddenLiveIns.emplace_back(&MBB, LiveInList()).second);
    Intervals.reanalyze(MF);
    for (const auto &[MBB, LiveIns] : HiddenLiveIns)
      for (const auto &LiveIn : LiveIns)
        MBB->addLiveIn(LiveIn);
  }
};

// Keeps LLVM's outliner from taking debug operands for uses.
//
// The outliner gives its call an implicit use of each register that the outlined range names without `undef`, even in
// a debug instruction. ralab locates a variable in a register until that is overwritten, which may be after its last
// use, and an implicit use of a dead register is invalid. The flag is set this late because copy propagation does not
// update an `undef` operand. DWARF emission ignores it.
class DebugOperandPass : public MachineFunctionPass {
public:
  static inline char ID;

  DebugOperandPass() : MachineFunctionPass(ID) {}

  StringRef getPassName() const override { return "ralab Debug Operand Flags"; }

  void getAnalysisUsage(AnalysisUsage &Usage) const override {
    Usage.setPreservesAll();
    MachineFunctionPass::getAnalysisUsage(Usage);
  }

  bool runOnMachineFunction(MachineFunction &MF) override {
    if (!MF.getFunction().getSubprogram())
      return false;
    for (MachineBasicBlock &MBB : MF)
      for (MachineInstr &MI : MBB)
        if (MI.isDebugInstr())
          for (MachineOperand &MO : MI.all_uses())
            MO.setIsUndef();
    return true;
  }
};

AnalysisID getPassId(StringRef Name) {
  const PassInfo *Info = PassRegistry::getPassRegistry()->getPassInfo(Name);
  if (!Info)
    reportFatalUsageError("ralab: this LLVM has no pass " + Name);
  return Info->getTypeInfo();
}

cl::opt<bool> &getBooleanOption(StringRef Name) {
  cl::Option *Option = cl::getRegisteredOptions().lookup(Name);
  if (!Option)
    reportFatalUsageError("ralab: this LLVM has no option " + Name);
  return *static_cast<cl::opt<bool> *>(Option);
}

// Inserts the allocation pass after the one that precedes LLVM's allocator.
void insertPasses(TargetMachine &TM, PassManagerBase &, TargetPassConfig *Config) {
  auto State = std::make_shared<Session>();
  State->Server.sendMessage([&](msgpack::Writer &Message) { writeGreeting(Message, TM); });
  bool IsOptimized = Config->getOptimizeRegAlloc();
  AnalysisID Predecessor = IsOptimized ? &MachineSchedulerID : &TwoAddressInstructionPassID;
  if (TM.getTargetTriple().isAArch64() && IsOptimized)
    Predecessor = getPassId("aarch64-post-coalescer-pass");
  if (TM.getTargetTriple().isRISCV()) {
    // Vector registers are allocated in a run of their own. LiveDebugVariables would remove the debug values
    // before LLVM's vector run and restore them after its scalar run, and so hide them from ours.
    static std::once_flag Once;
    std::call_once(Once, [] { getBooleanOption("live-debug-variables") = false; });
    Config->insertPass(Predecessor, new AllocationPass(State, true));
    bool RemovesDeadDefs = TM.getOptLevel() != CodeGenOptLevel::None && getBooleanOption("riscv-enable-dead-defs");
    Predecessor = getPassId(RemovesDeadDefs ? "riscv-dead-defs" : "riscv-insert-vsetvli");
  }
  Config->insertPass(Predecessor, new AllocationPass(State, false));
  if (TM.Options.EnableMachineOutliner)
    Config->insertPass(&LiveDebugValuesID, new DebugOperandPass());
}

// NOLINTNEXTLINE(bugprone-throwing-static-initialization): LLVM is built without exceptions.
RegisterTargetPassConfigCallback Registration(insertPasses);

// Reports that the plug-in is loaded, and keeps it out of the linker and other child processes, which may
// contain another LLVM. It is the first entry of LD_PRELOAD.
__attribute__((constructor)) void initializeInRustc() {
  const char *Preloaded = getenv("LD_PRELOAD");
  if (!Preloaded || !isInRustc())
    return;
  std::string Others = StringRef(Preloaded).split(':').second.str();
  if (Others.empty())
    unsetenv("LD_PRELOAD");
  else
    setenv("LD_PRELOAD", Others.c_str(), 1);
  Connection Notification;
}
} // namespace
} // namespace ralab
