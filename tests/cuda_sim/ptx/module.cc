#include "tests/cuda_sim/ptx/module.h"

#include <algorithm>
#include <charconv>

#include "tests/cuda_sim/ptx/program.h"

namespace cuda_sim::ptx {
namespace {

bool InWord(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_' ||
         c == '.' || c == '%' || c == '$';
}

std::vector<std::string_view> Tokenize(std::string_view text) {
  std::vector<std::string_view> tokens;
  const auto past = [&](std::string_view close) {
    const std::size_t at = text.find(close, 1);
    return at == std::string_view::npos ? text.size() : at + close.size();
  };
  for (std::size_t length = 1; !text.empty(); text.remove_prefix(length), length = 1) {
    if (text[0] <= ' ') continue;
    // The last two hold source positions, and are the only statements that end with the line.
    if (text.starts_with("//") || text.starts_with(".loc\t") || text.starts_with(".file\t")) {
      length = past("\n");
    } else if (text.starts_with("/*")) {
      length = past("*/");
    } else {
      if (text[0] == '"') length = past("\"");
      while (InWord(text[0]) && length < text.size() && InWord(text[length])) {
        // As in "acc::f32".
        length += text.substr(length + 1).starts_with("::") ? 3 : 1;
      }
      tokens.push_back(text.substr(0, length));
    }
  }
  return tokens;
}

std::vector<Variable> ParseParameters(Cursor& cursor) {
  std::vector<Variable> parameters;
  if (!cursor.Accept("(")) return parameters;
  for (Cursor list = cursor.Until(")"); !list.done(); list.Accept(",")) {
    list.Expect(".param");
    parameters.push_back(Variable::Parse(list));
  }
  return parameters;
}

}  // namespace

std::string_view Cursor::Next() {
  if (done()) throw Unsupported{"a statement that ends early"};
  const std::string_view token = tokens_.front();
  tokens_ = tokens_.subspan(1);
  return token;
}

bool Cursor::Accept(std::string_view token) {
  if (Peek() != token) return false;
  Next();
  return true;
}

void Cursor::Expect(std::string_view token) {
  if (Accept(token)) return;
  throw Unsupported{"'" + std::string(Peek()) + "' in place of '" + std::string(token) + "'"};
}

Cursor Cursor::Until(std::string_view close) {
  const auto start = tokens_;
  for (int depth = 0; depth > 0 || Peek() != close;) {
    const std::string_view token = Next();
    depth += token == "{" ? 1 : token == "}" ? -1 : 0;
  }
  const Cursor inside(start.first(start.size() - tokens_.size()));
  Next();
  return inside;
}

std::uint64_t Cursor::Number() {
  const bool negative = Accept("-");
  std::string_view digits = Next();
  const bool hex = digits.size() > 2 && std::string_view("xXfFdD").find(digits[1]) != digits.npos;
  if (digits.ends_with('U')) digits.remove_suffix(1);
  std::uint64_t value = 0;
  const auto parsed =
      std::from_chars(digits.begin() + (hex ? 2 : 0), digits.end(), value, hex ? 16 : 10);
  if (parsed.ec != std::errc() || parsed.ptr != digits.end()) {
    throw Unsupported{"the number " + std::string(digits)};
  }
  return negative ? -value : value;
}

std::size_t WidthOf(std::string_view type) {
  if (type.empty() || std::string_view("bsuf").find(type[0]) == type.npos) return 0;
  const std::string_view bits = type.substr(1);
  return bits == "8" ? 1 : bits == "16" ? 2 : bits == "32" ? 4 : bits == "64" ? 8 : 0;
}

Variable Variable::Parse(Cursor& cursor) {
  Variable variable;
  if (cursor.Accept(".align")) variable.alignment = cursor.Number();
  const std::string_view type = cursor.Next();
  variable.size = WidthOf(type.substr(1));
  if (variable.size == 0) throw Unsupported{"a variable of type " + std::string(type)};
  variable.alignment = std::max(variable.alignment, variable.size);
  while (cursor.Peek().starts_with('.')) {  // These describe what a pointer points to.
    if (cursor.Next() == ".align") cursor.Number();
  }
  variable.name = cursor.Next();
  if (cursor.Accept("[")) variable.size *= cursor.Until("]").Number();
  return variable;
}

Module::Module(std::string text) : text_(std::move(text)), tokens_(Tokenize(text_)) {
  // Other declarations are passed over, and refused where a kernel uses them.
  for (Cursor cursor(tokens_); !cursor.done();) {
    const std::string_view token = cursor.Next();
    if (token == ".extern") {
      cursor.Until(";");
    } else if (token == ".target") {
      const std::string_view number = cursor.Next().substr(std::string_view("sm_").size());
      std::from_chars(number.begin(), number.end(), architecture_);
    } else if (token == ".entry" || token == ".func") {
      ParseFunction(cursor);
    } else if (token == ".shared") {
      const Variable variable = Variable::Parse(cursor);
      shared_[variable.name] = variable;
    }
  }
}

void Module::ParseFunction(Cursor& cursor) {
  Function function;
  function.results = ParseParameters(cursor);
  const std::string_view name = cursor.Next();
  function.parameters = ParseParameters(cursor);
  while (!cursor.Accept("{")) {
    const std::string_view token = cursor.Next();
    if (token == ";") return;
    if (token != ".maxntid") continue;
    function.max_threads = cursor.Number();
    while (cursor.Accept(",")) function.max_threads *= cursor.Number();
  }
  function.body = cursor.Until("}");
  functions_[name] = std::move(function);
}

const Function& Module::FunctionNamed(std::string_view name) const {
  const auto found = functions_.find(name);
  if (found == functions_.end()) throw Unsupported{"the external function " + std::string(name)};
  return found->second;
}

const Variable* Module::FindShared(std::string_view name) const {
  const auto found = shared_.find(name);
  return found != shared_.end() ? &found->second : nullptr;
}

}  // namespace cuda_sim::ptx
