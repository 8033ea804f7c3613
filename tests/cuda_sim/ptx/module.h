#ifndef PADDLE_LITE_TESTS_CUDA_SIM_PTX_MODULE_H_
#define PADDLE_LITE_TESTS_CUDA_SIM_PTX_MODULE_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace cuda_sim::ptx {

// Reads tokens in turn. It throws Unsupported for what it does not expect.
class Cursor {
 public:
  Cursor() = default;
  explicit Cursor(std::span<const std::string_view> tokens) : tokens_(tokens) {}

  bool done() const { return tokens_.empty(); }
  std::string_view Peek() const { return done() ? "" : tokens_.front(); }
  std::string_view Next();
  bool Accept(std::string_view token);
  void Expect(std::string_view token);

  // Consumes the tokens up to `close`, which it also consumes, and returns them. Braces nest.
  Cursor Until(std::string_view close);

  // An integer, or the bits of a floating-point literal.
  std::uint64_t Number();

 private:
  std::span<const std::string_view> tokens_;
};

// The bytes of a type such as "u32", or 0 if that names none.
std::size_t WidthOf(std::string_view type);

struct Variable {
  // Reads a declaration after its space, such as `.align 8 .b8 name[64]`.
  static Variable Parse(Cursor& cursor);

  std::string_view name;
  std::size_t size = 0;
  std::size_t alignment = 0;
};

struct Function {
  std::vector<Variable> results;
  std::vector<Variable> parameters;
  std::uint64_t max_threads = 1024;
  Cursor body;
};

// The PTX of one source file, split into functions whose bodies are not yet decoded.
class Module {
 public:
  explicit Module(std::string text);
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;

  const Function& FunctionNamed(std::string_view name) const;
  const Variable* FindShared(std::string_view name) const;
  // That it was made for, such as 90.
  int architecture() const { return architecture_; }

 private:
  void ParseFunction(Cursor& cursor);

  const std::string text_;
  const std::vector<std::string_view> tokens_;
  std::map<std::string_view, Function> functions_;
  std::map<std::string_view, Variable> shared_;
  int architecture_ = 0;
};

}  // namespace cuda_sim::ptx

#endif  // PADDLE_LITE_TESTS_CUDA_SIM_PTX_MODULE_H_
