#include "calculator.h"

#include <vector>

static bool testValues() { return evaluateExpression("2*(3+4)-10/5") == 12 && evaluateExpression("((7))") == 7; }

static bool testErrors() {
  try {
    evaluateExpression("1+(2*(3+))");
  } catch (const SyntaxError &Error) {
    return Error.Offset == 8 && getParserDepth() == 0;
  }
  return false;
}

/// More values are live into the landing pads than there are callee-saved registers.
static bool testUnwinding() {
  const std::vector<std::string> Inputs = {"5", "1/(2-2)", "6*7", "(((1", "9/3"};
  long Sum = 0, Product = 1, SquareSum = 0, DomainErrorCount = 0, OffsetSum = 0, Length = 0;
  double Mean = 0;
  for (const std::string &Input : Inputs) {
    try {
      Length += static_cast<long>(Input.size());
      long Value = evaluateExpression(Input);
      Sum += Value;
      Product *= Value;
      SquareSum += Value * Value;
      Mean += static_cast<double>(Value) / 4;
    } catch (const SyntaxError &Error) {
      OffsetSum += static_cast<long>(Error.Offset) + Sum;
    } catch (const std::domain_error &) {
      ++DomainErrorCount;
      Mean *= 2;
    }
  }
  return Sum == 50 && Product == 630 && SquareSum == 1798 && DomainErrorCount == 1 && OffsetSum == 51 &&
         Length == 18 && Mean == 13.75 && getParserDepth() == 0;
}

int main(int ArgumentCount, char **Arguments) {
  const std::string Name = ArgumentCount > 1 ? Arguments[1] : "";
  bool Passed = Name == "values" ? testValues() : Name == "errors" ? testErrors() : testUnwinding();
  return Passed ? 0 : 1;
}
