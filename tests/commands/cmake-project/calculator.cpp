#include "calculator.h"

namespace {
thread_local int Depth;

struct DepthGuard {
  DepthGuard() { ++Depth; }
  ~DepthGuard() { --Depth; }
};

struct Parser {
  std::string Text;
  size_t Offset = 0;

  bool consumeChar(char Expected) {
    bool Matches = Text[Offset] == Expected;
    Offset += Matches ? 1 : 0;
    return Matches;
  }

  long parseAtom() {
    DepthGuard Guard;
    size_t Start = Offset;
    long Value = 0;
    if (consumeChar('(')) {
      Value = parseSum();
      if (!consumeChar(')'))
        throw SyntaxError(Offset);
      return Value;
    }
    for (; Text[Offset] >= '0' && Text[Offset] <= '9'; ++Offset)
      Value = Value * 10 + (Text[Offset] - '0');
    if (Offset == Start)
      throw SyntaxError(Offset);
    return Value;
  }

  long parseProduct() {
    for (long Value = parseAtom();;) {
      if (consumeChar('*'))
        Value *= parseAtom();
      else if (!consumeChar('/'))
        return Value;
      else if (long Divisor = parseAtom())
        Value /= Divisor;
      else
        throw std::domain_error("division by zero");
    }
  }

  long parseSum() {
    for (long Value = parseProduct();;) {
      if (consumeChar('+'))
        Value += parseProduct();
      else if (consumeChar('-'))
        Value -= parseProduct();
      else
        return Value;
    }
  }
};
} // namespace

long evaluateExpression(const std::string &Text) {
  Parser State{Text};
  long Value = State.parseSum();
  if (State.Offset != Text.size())
    throw SyntaxError(State.Offset);
  return Value;
}

int getParserDepth() { return Depth; }
