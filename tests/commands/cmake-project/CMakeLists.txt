cmake_minimum_required(VERSION 3.25)
project(calculator CXX)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# A shared library, so that exceptions cross from position-independent code into the executable.
add_library(calculator SHARED calculator.cpp)
add_executable(calculator_test calculator_test.cpp)
target_link_libraries(calculator_test calculator)

enable_testing()
foreach(name IN ITEMS values errors unwinding)
  add_test(NAME ${name} COMMAND calculator_test ${name})
endforeach()
