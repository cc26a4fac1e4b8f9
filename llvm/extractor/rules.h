// How the facts about a function decide its reserved registers, callee-saved registers and stack alignment.
//
// LLVM computes these in C++ hooks. The extractor calls each hook on functions that differ in their
// facts, and stores the results as rules: a list of facts, and what holds when all of them do.
// A dependence on a fact that is not listed here is not found. targets/context.rs has the same fact names.
#pragma once

#include "registers.h"
#include "llvm/AsmParser/SlotMapping.h"
#include "llvm/CodeGen/MIRParser/MIParser.h"
#include "llvm/CodeGen/MIRYamlMapping.h"

// Sets fields of the target's MachineFunctionInfo, which has no public header, from their MIR form.
inline void parseFunctionInfo(Probe &P, StringRef Yaml) {
  std::unique_ptr<yaml::MachineFunctionInfo> Fields(P.Machine->createDefaultFuncInfoYAML());
  yaml::Input Input(Yaml);
  Input >> Fields;
  const SlotMapping Slots;
  SourceMgr Sources;
  PerTargetMIParsingState TargetState(P.MF->getSubtarget());
  PerFunctionMIParsingState State(*P.MF, Sources, Slots, TargetState);
  SMDiagnostic Error;
  SMRange Range;
  if (Input.error() || P.Machine->parseMachineFunctionInfo(*Fields, State, Error, Range))
    report_fatal_error("cannot parse machineFunctionInfo: " + Yaml);
}

// The IR of a function of which exactly `Facts` hold.
inline Setting makeSetting(const Recipe &R, const Names &Facts) {
  static const std::map<StringRef, StringRef> Attributes{
      {"speculative-load-hardening", "speculative_load_hardening"},
      {"streaming", R"("aarch64_pstate_sm_enabled")"},
      {"streaming-compatible", R"("aarch64_pstate_sm_compatible")"},
      {"streaming-body", R"("aarch64_pstate_sm_body")"},
      {"interrupt", R"("interrupt"="machine")"},
      {"no-caller-saved-registers", R"("no_caller_saved_registers")"},
      {"no-callee-saved-registers", R"("no_callee_saved_registers")"}};
  const std::string Architecture = Triple(R.Triple).getArchName().str();
  Setting S;
  S.Attributes = is_contained(Facts, "unwind-info") ? "" : "nounwind";
  if (is_contained(Facts, "streaming") || is_contained(Facts, "streaming-body"))
    S.Features.emplace_back("sme");
  for (StringRef Fact : Facts)
    if (auto Attribute = Attributes.find(Fact); Attribute != Attributes.end())
      S.Attributes += " " + Attribute->second.str();
    else if (Fact.consume_front("+"))
      S.Features.push_back(Fact.str());
    else if (Fact.consume_front("frame-pointer="))
      S.Attributes += R"( "frame-pointer"=")" + Fact.str() + "\"";
    else if (Fact.consume_front("convention="))
      S.Convention = Fact == "riscv_vls_cc" ? "riscv_vls_cc(128)" : Fact;
    else if (Fact.consume_front("abi="))
      S.ModuleFlag = R"(!"target-abi", !")" + Fact.str() + "\"";
    else if (Fact.consume_front("triple="))
      S.Triple = Architecture + "-" + Fact.str();
    else if (Fact == "platform-register")
      S.Triple = Architecture + "-unknown-linux-android";
    else if (Fact == "darwin")
      S.Triple = Architecture + "-apple-macosx";
    else if (Fact == "swift-error")
      S.Parameters = "ptr swifterror %error";
  return S;
}

// A machine function of which exactly `Facts` hold.
inline std::unique_ptr<Probe> makeProbe(const Recipe &R, const Names &Facts) {
  auto P = std::make_unique<Probe>(R, makeSetting(R, Facts));
  MachineFrameInfo &Frame = P->MF->getFrameInfo();
  auto Holds = [&](const char *Fact) { return is_contained(Facts, Fact); };
  Frame.setHasCalls(Holds("calls"));
  Frame.setFrameAddressIsTaken(Holds("frame-address-taken"));
  Frame.setHasOpaqueSPAdjustment(Holds("opaque-stack-adjustment"));
  Frame.setHasStackMap(Holds("stack-map"));
  Frame.setMaxCallFrameSize(Holds("call-frame") ? 16 : 0);
  if (Holds("large-call-frame"))
    Frame.setMaxCallFrameSize(256);
  Frame.setLocalFrameSize(Holds("large-locals") ? 256 : 0);
  P->MF->setCallsUnwindInit(Holds("unwinder-entry"));
  P->MF->setCallsEHReturn(Holds("eh-return"));
  if (Holds("variable-sized-objects"))
    Frame.CreateVariableSizedObject(Align(1), nullptr);
  if (Holds("over-aligned-objects"))
    Frame.CreateStackObject(8, Align(P->stackAlign().value() * 2), false);
  if (Holds("streaming-mode-changes"))
    parseFunctionInfo(*P, "hasStreamingModeChanges: true");
  return P;
}

inline BitVector getReserved(const Recipe &R, const Names &Facts) { return reserved(*makeProbe(R, Facts)); }

// Whether every one of `Required` is among `Facts`, or is a feature that they imply.
inline bool holdsAll(const Names &Required, const Names &Facts, Probe &P) {
  return all_of(Required, [&](const std::string &Fact) {
    return is_contained(Facts, Fact) || (Fact[0] == '+' && P.MF->getSubtarget().checkFeatures(Fact));
  });
}

// The subsets of `Facts` that have one to three members, smallest first.
inline std::vector<Names> listSmallSubsets(const Names &Facts) {
  std::vector<Names> Subsets;
  for (int Size = 1; Size <= 3; ++Size)
    for (unsigned Chosen = 0; Chosen < 1U << Facts.size(); ++Chosen)
      if (popcount(Chosen) == Size) {
        Subsets.emplace_back();
        for (auto [Index, Fact] : enumerate(Facts))
          if ((Chosen >> Index & 1) != 0)
            Subsets.back().push_back(Fact);
      }
  return Subsets;
}

// Every smallest set of up to three facts that reserves more registers. All rules that hold apply.
inline Array findReservations(const Recipe &R, Probe &Base) {
  Names Facts{"frame-pointer=all",      "frame-pointer=non-leaf", "frame-pointer=non-leaf-no-reserve",
              "frame-pointer=reserved", "calls",                  "variable-sized-objects",
              "over-aligned-objects",   "frame-address-taken",    "opaque-stack-adjustment",
              "stack-map",              "large-call-frame",       "large-locals",
              "unwinder-entry"};
  append_range(Facts, R.FrameFacts);
  std::vector<Names> Sets{{"speculative-load-hardening"}, {"platform-register"}};
  if (R.HasDarwin)
    Sets.push_back({"darwin"});
  for (const std::string &Convention : R.Conventions)
    Sets.push_back({"convention=" + Convention});
  for (const SubtargetFeatureKV &Feature : Base.MF->getSubtarget().getAllProcessorFeatures())
    if (getKey(Feature).starts_with("reserve-"))
      Sets.push_back({"+" + getKey(Feature).str()});
  append_range(Sets, listSmallSubsets(Facts));

  std::vector<std::pair<Names, BitVector>> Known{{{}, getReserved(R, {})}};
  Array Rules;
  for (const Names &Set : Sets) {
    const auto P = makeProbe(R, Set);
    BitVector Regs = reserved(*P);
    for (const auto &[Required, Explained] : Known)
      if (holdsAll(Required, Set, *P))
        Regs.reset(Explained);
    if (Regs.any()) {
      Known.emplace_back(Set, Regs);
      Rules.push_back(Array{Set, registerList(Regs.set_bits())});
    }
  }
  return Rules;
}

// A decision list for `Query`, in which the last rule that holds applies. It is exact for every combination
// of one choice per axis, provided that no choice implies a later one of its axis.
inline Array findDecisionList(const Recipe &R, const Axes &Choices, function_ref<Json(Probe &)> Query) {
  std::vector<std::pair<Names, Json>> Known;
  Array Rules;
  for (const Names &Facts : combine(Choices)) {
    const auto P = makeProbe(R, Facts);
    Json Answer = nullptr;
    // LLVM rejects some conventions on some platforms, so no MIR has those facts.
    if (!P->ask([&] { Answer = Query(*P); }))
      continue;
    auto Last = find_if(reverse(Known), [&](const auto &Rule) { return holdsAll(Rule.first, Facts, *P); });
    if (Last == Known.rend() || Last->second != Answer) {
      Known.emplace_back(Facts, Answer);
      Rules.push_back(Array{Facts, std::move(Answer)});
    }
  }
  return Rules;
}

// An axis whose choices are no fact, then `Prefix` followed by each of `Values`.
inline std::vector<Names> makeAxis(const std::string &Prefix, ArrayRef<std::string> Values) {
  std::vector<Names> Axis{{}};
  for (const std::string &Value : Values)
    Axis.push_back({Prefix + Value});
  return Axis;
}

inline Array findCalleeSavedRules(const Recipe &R, Pool &Lists) {
  Axes Choices{makeAxis("convention=", ArrayRef(R.Conventions).drop_front()), makeAxis("abi=", R.Abis)};
  append_range(Choices, R.CalleeSavedAxes);
  return findDecisionList(R, Choices, [&](Probe &P) { return Lists.add(calleeSaved(P)); });
}

inline Array findStackAlignRules(const Recipe &R) {
  return findDecisionList(R, {makeAxis("abi=", R.Abis), R.AbiFeatures}, [](Probe &P) { return P.stackAlign().value(); });
}

// Each operating system and environment of a triple, with the fact under which the rules describe it.
// One that matches no fact is left out, and ralab refuses it.
inline Array findPlatforms(const Recipe &R) {
  auto Describe = [&](const Names &Facts) {
    const auto P = makeProbe(R, Facts);
    return Json(Array{registerList(reserved(*P).set_bits()), calleeSaved(*P), P->stackAlign().value()});
  };
  Names Triples{"unknown-unknown", "unknown-none", "unknown-unknown-elf"};
  auto Add = [&](const std::string &Prefix, const Names &Components) {
    for (const std::string &Component : Components)
      Triples.push_back(Prefix + Component);
  };
  Add("unknown-linux-", {"gnu", "musl"});
  if (R.HasLocals) {
    Add("unknown-", {"wasi", "wasip1", "wasip2", "wasip3", "emscripten", "wasip1-threads"});
  } else {
    Add("unknown-", {"linux", "freebsd", "netbsd", "openbsd", "dragonfly", "solaris", "haiku", "hurd", "fuchsia"});
    Add("unknown-linux-", {"android", "ohos"});
  }
  if (R.HasDarwin) {
    Add("apple-", {"darwin", "macos", "macosx", "ios", "tvos", "watchos", "xros", "driverkit"});
    Add("apple-ios-", {"simulator", "macabi"});
  }

  std::vector<Names> Candidates{{}, {"platform-register"}};
  if (R.HasDarwin)
    Candidates.push_back({"darwin"});
  Array Platforms;
  for (const std::string &Suffix : Triples) {
    const Json Description = Describe({"triple=" + Suffix});
    for (const Names &Facts : Candidates)
      if (Describe(Facts) == Description) {
        Platforms.push_back(Array{StringRef(Suffix).rsplit('-').second.str(), Facts.empty() ? Json(nullptr) : Json(Facts[0])});
        break;
      }
  }
  return Platforms;
}
