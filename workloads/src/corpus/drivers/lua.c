/* Runs a script that works the interpreter, tables, strings, the collector and the compiler.
   An argument names another script. */
#include <stdio.h>

#include "lauxlib.h"
#include "lualib.h"

static const char WORK[] =
    "local function fib(n) if n < 2 then return n end return fib(n - 1) + fib(n - 2) end\n"
    "print('calls', fib(24))\n"
    "local composite, primes = {}, 0\n"
    "for n = 2, 100000 do\n"
    "  if not composite[n] then\n"
    "    primes = primes + 1\n"
    "    for multiple = n * n, 100000, n do composite[multiple] = true end\n"
    "  end\n"
    "end\n"
    "print('sieve', primes)\n"
    "local inside = 0\n"
    "for row = -32, 31 do for column = -64, 31 do\n"
    "  local x, y, steps = 0.0, 0.0, 0\n"
    "  while steps < 50 and x * x + y * y < 4 do\n"
    "    x, y, steps = x * x - y * y + column / 32, 2 * x * y + row / 32, steps + 1\n"
    "  end\n"
    "  inside = inside + steps // 50\n"
    "end end\n"
    "print('floats', inside)\n"
    "local Tree = {}\n"
    "Tree.__index = Tree\n"
    "function Tree.new(depth)\n"
    "  return setmetatable(depth > 0 and {Tree.new(depth - 1), Tree.new(depth - 1)} or {}, Tree)\n"
    "end\n"
    "function Tree:size() return 1 + (self[1] and self[1]:size() + self[2]:size() or 0) end\n"
    "local nodes = 0\n"
    "for _ = 1, 12 do nodes = nodes + Tree.new(10):size() end\n"
    "print('trees', nodes)\n"
    "local words, state = {}, 1\n"
    "for i = 1, 8000 do\n"
    "  state = (state * 1103515245 + 12345) & 0x7fffffff\n"
    "  words[i] = ('%x_%s'):format(state >> 20, string.char(97 + state % 26):rep(1 + i % 4))\n"
    "end\n"
    "table.sort(words, function(a, b) return a > b end)\n"
    "local text, counts = table.concat(words, ' '), {}\n"
    "for letters in text:gmatch('%x+_(%a+)') do counts[letters] = (counts[letters] or 0) + 1 end\n"
    "print('strings', words[1], counts.b, #text:gsub('(%d)(%a)', '%2-%1'):upper():reverse())\n"
    "local squares = coroutine.wrap(function() for i = 1, 10000 do coroutine.yield(i * i) end end)\n"
    "local sum, caught = 0, 0\n"
    "for square in squares do\n"
    "  sum = sum + square\n"
    "  if not pcall(function() if square % 7 == 0 then error({square}) end end) then caught = caught + 1 end\n"
    "end\n"
    "print('control', sum, caught)\n"
    "local total = 0\n"
    "for i = 1, 600 do\n"
    "  local chunk = load(('local t = {a = %d, 2.5} for k = 1, 3 do if k > 1 and t.a ~= k then'\n"
    "    .. ' t.a = t.a + k * #t end end return t.a'):format(i))\n"
    "  total = total + load(string.dump(chunk))() + string.unpack('<i4', string.pack('<i4', i))\n"
    "end\n"
    "print('compiler', total, utf8.len(utf8.char(72, 228, 8364)))\n";

int main(int argc, char **argv) {
    lua_State *lua = luaL_newstate();
    luaL_openlibs(lua);
    int failed = argc > 1 ? luaL_dofile(lua, argv[1]) : luaL_dostring(lua, WORK);
    if (failed) printf("failed: %s\n", lua_tostring(lua, -1));
    lua_close(lua);
    return failed;
}
