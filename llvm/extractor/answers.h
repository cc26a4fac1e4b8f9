// A sample of LLVM's answers about classes and sub-registers, against which ralab's algebra is tested.
#pragma once

#include "probe.h"
#include <random>

inline Object answers(Probe &P) {
  constexpr unsigned SampleSize = 400;
  const TargetRegisterInfo &TRI = *P.TRI;
  std::mt19937 Random(1);
  auto AnyClass = [&] { return TRI.getRegClass(Random() % TRI.getNumRegClasses()); };
  auto AnyIndex = [&] { return unsigned(1 + Random() % (TRI.getNumSubRegIndices() - 1)); };
  // Most random questions have no answer, so few of those are kept.
  auto Sample = [&](function_ref<Array()> Ask) {
    std::map<std::string, Json> Rows;
    for (unsigned Try = 0, Empty = 0; Try < 1000000 && Rows.size() < SampleSize; ++Try)
      if (Array Row = Ask(); !Row.empty() && (!Row.back().getAsNull() || ++Empty < SampleSize / 8)) {
        Json Value(std::move(Row));
        Rows.emplace(text(Value), Value);
      }
    return Array(make_second_range(Rows));
  };

  Object Result;
  Result["common_sub_class"] = Sample([&] {
    RegClass A = AnyClass(), B = AnyClass();
    return Array{number(A), number(B), number(TRI.getCommonSubClass(A, B))};
  });
  Result["sub_class_with"] = Sample([&] {
    RegClass A = AnyClass();
    unsigned Index = AnyIndex();
    return Array{number(A), Index, number(TRI.getSubClassWithSubReg(A, Index))};
  });
  Result["matching_super_class"] = Sample([&] {
    RegClass A = AnyClass(), B = AnyClass();
    unsigned Index = AnyIndex();
    return Array{number(A), number(B), Index, number(TRI.getMatchingSuperRegClass(A, B, Index))};
  });
  Result["common_super_class"] = Sample([&] {
    RegClass A = AnyClass(), B = AnyClass();
    unsigned InA = AnyIndex(), InB = AnyIndex(), ToA, ToB;
    if (TRI.getSubClassWithSubReg(A, InA) != A || TRI.getSubClassWithSubReg(B, InB) != B)
      return Array();
    return Array{number(A), InA, number(B), InB, number(TRI.getCommonSuperRegClass(A, InA, B, InB, ToA, ToB))};
  });
  Result["minimal_class"] = Sample([&] {
    MCRegister Reg = 1 + Random() % (TRI.getNumRegs() - 1);
    bool InAClass = any_of(P.Classes, [&](RegClass RC) { return RC->contains(Reg); });
    return Array{number(Reg), number(InAClass ? TRI.getMinimalPhysRegClass(Reg) : nullptr)};
  });
  Result["compose"] = Sample([&] {
    MCRegister Reg = 1 + Random() % (TRI.getNumRegs() - 1);
    unsigned Outer = AnyIndex(), Inner = AnyIndex();
    MCRegister Part = TRI.getSubReg(Reg, Outer);
    return Part && TRI.getSubReg(Part, Inner) ? Array{Outer, Inner, TRI.composeSubRegIndices(Outer, Inner)} : Array();
  });
  Result["covering_indices"] = Sample([&] {
    RegClass A = AnyClass();
    unsigned First = AnyIndex(), Second = AnyIndex();
    LaneBitmask Lanes = TRI.getSubRegIndexLaneMask(First) | TRI.getSubRegIndexLaneMask(Second);
    SmallVector<unsigned> Indices;
    if (TRI.getSubClassWithSubReg(A, First) != A || TRI.getSubClassWithSubReg(A, Second) != A ||
        !TRI.getCoveringSubRegIndexes(A, Lanes, Indices))
      return Array();
    return Array{number(A), Lanes.getAsInteger(), Indices.size()};
  });
  return Result;
}
