#pragma once

#include <stdexcept>
#include <string>

struct SyntaxError : std::runtime_error {
  size_t Offset;
  explicit SyntaxError(size_t Offset) : std::runtime_error("syntax error"), Offset(Offset) {}
};

/// Evaluates integers, + - * / and parentheses. Throws SyntaxError, or std::domain_error on division by zero.
long evaluateExpression(const std::string &Text);

/// The number of recursive calls whose destructors have not run.
int getParserDepth();
