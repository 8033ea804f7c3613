#include "tests/cuda_sim/ptx/decoder.h"

#include <algorithm>
#include <map>
#include <set>

#include "tests/cuda_sim/config.h"
#include "tests/cuda_sim/ptx/operations.h"

namespace cuda_sim::ptx {
namespace {

constexpr int kMaxCallDepth = 8;
constexpr std::string_view kEndLabel = "<end>";

// The names of one inlined copy of a function.
struct Scope {
  int depth = 0;
  std::map<std::string_view, Slot> slots;
  std::set<std::string_view> families;  // "%r", for a declaration of %r<N>.
  std::set<std::string_view> passed;    // Parameters of calls, which live in registers.
  std::map<std::string_view, std::uint32_t> labels;
  std::vector<std::pair<std::size_t, std::string_view>> branches;
};

[[noreturn]] void Refuse(std::string_view what, std::string_view name) {
  throw Unsupported{std::string(what) + " " + std::string(name)};
}

// Reserves room for `variable` in a space that is `size` bytes so far, and returns its offset.
std::size_t Place(const Variable& variable, std::size_t& size) {
  const std::size_t offset = (size + variable.alignment - 1) & ~(variable.alignment - 1);
  size = offset + variable.size;
  return offset;
}

class Decoder {
 public:
  Decoder(const Module& module, const Function& kernel) : module_(module) {
    program_.max_threads = kernel.max_threads;
    program_.architecture = module.architecture();
    for (const Variable& parameter : kernel.parameters) {
      const std::size_t offset = Place(parameter, program_.parameter_bytes);
      program_.parameters.push_back({offset, parameter.size});
      symbols_[parameter.name] = Constant(offset);
    }
    Scope scope;
    Body(kernel.body, scope);
    Emit({.kind = Instruction::kExit}, "ret");
  }

  Program Take() { return std::move(program_); }

 private:
  void Emit(const Instruction& instruction, std::string_view opcode) {
    program_.takes_turns |=
        instruction.kind == Instruction::kSleep || instruction.order != Order::kWeak;
    program_.code.push_back(instruction);
    program_.opcodes.emplace_back(opcode);
  }

  Slot Constant(std::uint64_t value) {
    const auto [found, added] = constants_.emplace(value, program_.slots);
    if (added) program_.constants.emplace_back(program_.slots++, value);
    return found->second;
  }

  Slot AddShared(const Variable& variable) {
    return symbols_[variable.name] = Constant(Place(variable, program_.shared_bytes));
  }

  Slot Operand(Cursor& cursor, Scope& scope) {
    if (cursor.Peek().find_first_of("-0123456789") == 0) return Constant(cursor.Number());
    const std::string_view name = cursor.Next();
    if (const auto found = scope.slots.find(name); found != scope.slots.end()) return found->second;
    if (scope.families.contains(name.substr(0, name.find_last_not_of("0123456789") + 1))) {
      return scope.slots[name] = program_.slots++;
    }
    if (const auto found = symbols_.find(name); found != symbols_.end()) return found->second;
    if (const Variable* shared = module_.FindShared(name)) return AddShared(*shared);
    Refuse("the name", name);
  }

  // One operand, or several in braces.
  std::vector<Slot> Vector(Cursor& cursor, Scope& scope) {
    if (!cursor.Accept("{")) return {Operand(cursor, scope)};
    return List(cursor.Until("}"), scope);
  }

  std::vector<Slot> List(Cursor list, Scope& scope) {
    std::vector<Slot> slots;
    for (; !list.done(); list.Accept(",")) slots.push_back(Operand(list, scope));
    return slots;
  }

  void Body(Cursor body, Scope& scope) {
    while (!body.done()) {
      if (body.Accept("{") || body.Accept("}")) continue;
      Cursor ahead = body;
      const std::string_view first = ahead.Next();
      if (ahead.Accept(":")) {
        scope.labels[first] = program_.code.size();
        body = ahead;
      } else if (first.starts_with('.')) {
        Declaration(body.Until(";"), scope);
      } else {
        Statement(body.Until(";"), scope);
      }
    }
    scope.labels[kEndLabel] = program_.code.size();
    for (const auto& [at, label] : scope.branches) {
      if (!scope.labels.contains(label)) Refuse("a branch to", label);
      program_.code[at].target = scope.labels[label];
    }
  }

  void Declaration(Cursor cursor, Scope& scope) {
    const std::string_view directive = cursor.Next();
    if (directive == ".reg") {
      for (cursor.Next(); !cursor.done(); cursor.Accept(",")) {
        const std::string_view name = cursor.Next();
        if (cursor.Accept("<")) {
          cursor.Until(">");
          scope.families.insert(name);
        } else if (scope.slots.emplace(name, program_.slots).second) {
          ++program_.slots;
        }
      }
    } else if (directive == ".param") {
      const Variable variable = Variable::Parse(cursor);
      scope.slots[variable.name] = program_.slots++;
      scope.passed.insert(variable.name);
    } else if (directive == ".shared") {
      AddShared(Variable::Parse(cursor));
    } else if (directive != ".pragma") {
      Refuse("the directive", directive);
    }
  }

  void Statement(Cursor cursor, Scope& scope) {
    Instruction instruction;
    if (cursor.Accept("@")) {
      instruction.guarded = true;
      instruction.guard_negated = cursor.Accept("!");
      instruction.guard = Operand(cursor, scope);
    }
    const std::string_view opcode = cursor.Next();
    const std::string_view base = opcode.substr(0, opcode.find('.'));
    if (base == "ld" || base == "st") {
      Access(instruction, opcode, cursor, scope);
    } else if (base == "multimem") {
      Multimem(instruction, opcode, cursor, scope);
    } else if (opcode == "fence.proxy.alias") {
      instruction.kind = Instruction::kAliasFence;
      Emit(instruction, opcode);
    } else if (base == "bra" || base == "ret") {
      instruction.kind = Instruction::kBranch;
      scope.branches.emplace_back(program_.code.size(), base == "bra" ? cursor.Next() : kEndLabel);
      Emit(instruction, opcode);
    } else if (opcode == "exit" || (opcode == "bar.sync" && cursor.Accept("0") && cursor.done())) {
      instruction.kind = opcode == "exit" ? Instruction::kExit : Instruction::kBarrier;
      Emit(instruction, opcode);
    } else if (opcode == "nanosleep.u32") {
      instruction.kind = Instruction::kSleep;
      Emit(instruction, opcode);
    } else if (base == "call" && !instruction.guarded) {
      Call(cursor, scope);
    } else if (base == "shfl" && !instruction.guarded) {
      ShuffleStatement(opcode, cursor, scope);
    } else {
      Computation(instruction, opcode, cursor, scope);
    }
  }

  void EmitCompute(Instruction instruction, std::string_view opcode,
                   const std::vector<Slot>& operands) {
    const Operation& operation = OperationNamed(opcode);
    if (operands.size() != operation.inputs + 1) Refuse("this form of", opcode);
    instruction.compute = operation.compute;
    std::ranges::copy(operands, instruction.operands.begin());
    Emit(instruction, opcode);
  }

  void Computation(const Instruction& instruction, std::string_view opcode, Cursor cursor,
                   Scope& scope) {
    OperationNamed(opcode);  // So that it, and not one of its operands, is what is refused.
    std::vector<Slot> operands = Vector(cursor, scope);
    cursor.Expect(",");
    if (opcode == "mov.u64" && cursor.Accept("%globaltimer")) {
      Instruction clock = instruction;
      clock.kind = Instruction::kClock;
      clock.operands[0] = operands[0];
      return Emit(clock, opcode);
    }
    const bool moves = opcode.starts_with("mov.b");
    if (moves && operands.size() > 1) {  // It splits a register.
      const Slot whole = Operand(cursor, scope);
      const std::size_t bits = 8 * WidthOf(opcode.substr(4)) / operands.size();
      for (std::size_t i = 0; i < operands.size(); ++i) {
        EmitCompute(instruction, "shr.u64", {operands[i], whole, Constant(i * bits)});
      }
      return;
    }
    const bool joins = moves && cursor.Accept("{");
    for (const Slot input : List(joins ? cursor.Until("}") : cursor, scope)) {
      operands.push_back(input);
    }
    EmitCompute(instruction, std::string(opcode) + (joins ? ".join" : ""), operands);
  }

  // Sets the address, and returns the values. `passed` says whether it is a parameter of a call.
  std::vector<Slot> AccessOperands(Instruction& instruction, bool loads, Cursor cursor,
                                   Scope& scope, bool& passed) {
    std::vector<Slot> values;
    if (loads) values = Vector(cursor, scope);
    cursor.Accept(",");
    cursor.Expect("[");
    passed = scope.passed.contains(cursor.Peek());
    instruction.address = Operand(cursor, scope);
    if (cursor.Accept("+")) instruction.offset = static_cast<std::int64_t>(cursor.Number());
    cursor.Expect("]");
    if (cursor.Accept(",")) values = Vector(cursor, scope);
    return values;
  }

  // Only the relaxed forms: sums of floats, accumulated in float32, and stores of words.
  void Multimem(Instruction instruction, std::string_view opcode, Cursor cursor, Scope& scope) {
    std::string form(opcode);
    for (const std::string_view vector : {".v2", ".v4"}) {
      if (const std::size_t at = form.find(vector); at != std::string::npos) form.erase(at, 3);
    }
    const std::string sum = "multimem.ld_reduce.relaxed.sys.global.add";
    const bool loads = form != "multimem.st.relaxed.sys.global.f32";
    if (form == sum + ".acc::f32.f16x2") {
      instruction.sum_type = SumType::kF16x2;
    } else if (form == sum + ".acc::f32.bf16x2") {
      instruction.sum_type = SumType::kBf16x2;
    } else if (loads && form != sum + ".f32") {
      Refuse("the instruction", opcode);
    }
    instruction.kind = loads ? Instruction::kLoadFromAll : Instruction::kStoreToAll;
    bool passed = false;
    const std::vector<Slot> values = AccessOperands(instruction, loads, cursor, scope, passed);
    if (values.empty() || values.size() > 4) Refuse("this form of", opcode);
    instruction.count = values.size();
    std::ranges::copy(values, instruction.operands.begin());
    Emit(instruction, opcode);
  }

  void Access(Instruction instruction, std::string_view opcode, Cursor cursor, Scope& scope) {
    const bool loads = opcode.starts_with("ld");
    instruction.kind = loads ? Instruction::kLoad : Instruction::kStore;
    for (const std::string_view part : Split(opcode.substr(2), '.')) {
      if (part == "global" || part == "shared" || part == "param") {
        instruction.space = part == "global"   ? Space::kGlobal
                            : part == "shared" ? Space::kShared
                                               : Space::kParameter;
      } else if (WidthOf(part) != 0) {
        instruction.width = WidthOf(part);
        instruction.sign_extends = part[0] == 's';
      } else if (part == "volatile" || part == "relaxed" || part == "gpu" || part == "cta") {
        // A narrower scope follows "acquire" or "release", and orders nothing between processes.
        instruction.order = Order::kRelaxed;
      } else if (part == (loads ? "acquire" : "release")) {
        instruction.order = loads ? Order::kAcquire : Order::kRelease;
      } else if (!part.empty() && part != "sys" && part != "nc" && part != "v2" && part != "v4") {
        Refuse("the instruction", opcode);
      }
    }

    bool passed = false;
    const std::vector<Slot> values = AccessOperands(instruction, loads, cursor, scope, passed);
    if (passed) {
      if (values.size() != 1 || instruction.offset != 0 || instruction.width < 4) {
        Refuse("a call that passes anything but words, with", opcode);
      }
      instruction.kind = Instruction::kCompute;
      return EmitCompute(
          instruction, instruction.width == 8 ? "mov.b64" : "mov.b32",
          {loads ? values[0] : instruction.address, loads ? instruction.address : values[0]});
    }
    if (values.empty() || values.size() > 4) Refuse("this form of", opcode);
    if (instruction.order != Order::kWeak &&
        (values.size() > 1 || instruction.width < 4 || instruction.space == Space::kShared)) {
      Refuse("this form of", opcode);
    }
    instruction.count = values.size();
    std::ranges::copy(values, instruction.operands.begin());
    Emit(instruction, opcode);
  }

  void Call(Cursor cursor, Scope& caller) {
    Scope scope = {.depth = caller.depth + 1};
    const auto list = [&] {
      return cursor.Accept("(") ? List(cursor.Until(")"), caller) : std::vector<Slot>();
    };
    const std::vector<Slot> results = list();
    cursor.Accept(",");
    const std::string_view name = cursor.Next();
    cursor.Accept(",");
    if (scope.depth > kMaxCallDepth) Refuse("recursion through", name);
    const Function& function = module_.FunctionNamed(name);
    const auto bind = [&](const std::vector<Variable>& variables, const std::vector<Slot>& slots) {
      if (variables.size() != slots.size()) Refuse("this call of", name);
      for (std::size_t i = 0; i < slots.size(); ++i) {
        scope.slots[variables[i].name] = slots[i];
        scope.passed.insert(variables[i].name);
      }
    };
    bind(function.results, results);
    bind(function.parameters, list());
    Body(function.body, scope);
  }

  void ShuffleStatement(std::string_view opcode, Cursor cursor, Scope& scope) {
    constexpr std::string_view kOpcodes[] = {"shfl.sync.up.b32", "shfl.sync.down.b32",
                                             "shfl.sync.bfly.b32", "shfl.sync.idx.b32"};
    const auto* found = std::ranges::find(kOpcodes, opcode);
    if (found == std::end(kOpcodes)) Refuse("the instruction", opcode);
    Instruction instruction = {.kind = Instruction::kShuffle,
                               .shuffle = static_cast<Shuffle>(found - kOpcodes)};
    instruction.operands[0] = Operand(cursor, scope);
    instruction.operands[1] = cursor.Accept("|") ? Operand(cursor, scope) : kSink;
    for (int i = 2; i < 6; ++i) {
      cursor.Expect(",");
      instruction.operands[i] = Operand(cursor, scope);
    }
    Emit(instruction, opcode);
  }

  const Module& module_;
  Program program_;
  std::map<std::uint64_t, Slot> constants_;
  std::map<std::string_view, Slot> symbols_ = {
      {"%tid.x", kTid},           {"%tid.y", kTid + 1},
      {"%tid.z", kTid + 2},       {"%ntid.x", kNtid},
      {"%ntid.y", kNtid + 1},     {"%ntid.z", kNtid + 2},
      {"%ctaid.x", kCtaid},       {"%ctaid.y", kCtaid + 1},
      {"%ctaid.z", kCtaid + 2},   {"%nctaid.x", kNctaid},
      {"%nctaid.y", kNctaid + 1}, {"%nctaid.z", kNctaid + 2},
      {"%laneid", kLaneid},       {"_", kSink}};
};

}  // namespace

Program Decode(const Module& module, std::string_view kernel) {
  return Decoder(module, module.FunctionNamed(kernel)).Take();
}

}  // namespace cuda_sim::ptx
