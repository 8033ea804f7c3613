#include "framework/io/formats/pickle/pickle.h"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "platform/internal.h"

namespace paddle_lite::io {
namespace {

using enum ErrorCode;
using enum PickleValue::Kind;

// Enough for the name of any class, and for the keys and flags that a format looks for.
constexpr std::size_t kLongestShortText = 256;
constexpr std::size_t kLongestLine = 1024;
// NumPy's generators have states of 128 bits. Printing takes the square of the length.
constexpr std::size_t kLongestIntBytes = 32;

// As Python's pickletools names them. Protocol 0's strings and ids are left out, as no checkpoint
// can use it.
// clang-format off
enum class Opcode : std::uint8_t {
  kMark = '(', kStop = '.', kPop = '0', kPopMark = '1', kDup = '2',
  kProto = 0x80, kFrame = 0x95,
  kNone = 'N', kNewTrue = 0x88, kNewFalse = 0x89,
  kInt = 'I', kBinInt = 'J', kBinInt1 = 'K', kBinInt2 = 'M',
  kLong = 'L', kLong1 = 0x8a, kLong4 = 0x8b, kBinFloat = 'G',
  kBinString = 'T', kShortBinString = 'U',
  kBinUnicode = 'X', kShortBinUnicode = 0x8c, kBinUnicode8 = 0x8d,
  kBinBytes = 'B', kShortBinBytes = 'C', kBinBytes8 = 0x8e, kByteArray8 = 0x96,
  kReadOnlyBuffer = 0x98,
  kEmptyTuple = ')', kTuple = 't', kTuple1 = 0x85, kTuple2 = 0x86, kTuple3 = 0x87,
  kEmptyList = ']', kList = 'l', kAppend = 'a', kAppends = 'e',
  kEmptyDict = '}', kDict = 'd', kSetItem = 's', kSetItems = 'u',
  kEmptySet = 0x8f, kAddItems = 0x90, kFrozenSet = 0x91,
  kBinGet = 'h', kLongBinGet = 'j', kBinPut = 'q', kLongBinPut = 'r', kMemoize = 0x94,
  kGlobal = 'c', kStackGlobal = 0x93, kInst = 'i', kObj = 'o',
  kReduce = 'R', kNewObj = 0x81, kNewObjEx = 0x92, kBuild = 'b', kBinPersId = 'Q',
};
// clang-format on

// Of a little-endian integer in two's complement.
std::string DecimalOf(std::string bytes) {
  const bool negative = !bytes.empty() && (bytes.back() & 0x80) != 0;
  for (unsigned carry = 1; char& byte : bytes) {
    if (!negative) break;
    carry += static_cast<unsigned char>(~byte);
    byte = static_cast<char>(carry);
    carry >>= 8;
  }
  std::string digits;
  do {
    unsigned rest = 0;
    for (std::size_t i = bytes.size(); i-- > 0;) {
      rest = rest << 8 | static_cast<unsigned char>(bytes[i]);
      bytes[i] = static_cast<char>(rest / 10);
      rest %= 10;
    }
    digits += static_cast<char>('0' + rest);
    while (!bytes.empty() && bytes.back() == 0) bytes.pop_back();
  } while (!bytes.empty());
  if (negative) digits += '-';
  return {digits.rbegin(), digits.rend()};
}

}  // namespace

// Python's stack machine, with values that only describe what it would do.
class Pickle::Parser {
 public:
  Parser(Pickle& pickle, FileCursor& cursor) : pickle_(pickle), in_(cursor) {}

  PickleValue* Run() {
    for (;; ++steps_) {
      if (steps_ == kMaxPickleOpcodes) {
        Fail(kOutOfRange, "its pickle has more than ", kMaxPickleOpcodes, " opcodes.");
      }
      opcode_at_ = in_.position();
      const auto opcode = in_.Read<Opcode>();
      if (opcode == Opcode::kStop) return Pop();
      Step(opcode);
    }
  }

 private:
  using Items = std::vector<PickleValue*>;
  using Kind = PickleValue::Kind;

  void Step(Opcode opcode) {
    // clang-format off
    switch (opcode) {
      case Opcode::kStop:            return;
      case Opcode::kProto:           return in_.Skip(1);
      case Opcode::kFrame:           return in_.Skip(8);
      case Opcode::kReadOnlyBuffer:  return;
      case Opcode::kMark:            return marks_.push_back(stack_.size());
      case Opcode::kPop:             return Discard();
      case Opcode::kPopMark:         return stack_.resize(PopMark());
      case Opcode::kDup:             return Push(Top());

      case Opcode::kNone:            return Push(none_);
      case Opcode::kNewTrue:         return Push(true_);
      case Opcode::kNewFalse:        return Push(false_);
      case Opcode::kBinInt:          return PushInt(in_.Read<std::int32_t>());
      case Opcode::kBinInt1:         return PushInt(in_.Read<std::uint8_t>());
      case Opcode::kBinInt2:         return PushInt(in_.Read<std::uint16_t>());
      case Opcode::kInt:
      case Opcode::kLong:            return PushDecimal(Line());
      case Opcode::kLong1:           return PushLong(in_.Read<std::uint8_t>());
      case Opcode::kLong4:           return PushLong(in_.Read<std::uint32_t>());
      case Opcode::kBinFloat:        return PushFloat(__builtin_bswap64(in_.Read<std::uint64_t>()));

      case Opcode::kShortBinString:  return PushString(kOldString, in_.Read<std::uint8_t>());
      case Opcode::kBinString:       return PushString(kOldString, in_.Read<std::uint32_t>());
      case Opcode::kShortBinUnicode: return PushString(kText, in_.Read<std::uint8_t>());
      case Opcode::kBinUnicode:      return PushString(kText, in_.Read<std::uint32_t>());
      case Opcode::kBinUnicode8:     return PushString(kText, in_.Read<std::uint64_t>());
      case Opcode::kShortBinBytes:   return PushString(kBytes, in_.Read<std::uint8_t>());
      case Opcode::kBinBytes:        return PushString(kBytes, in_.Read<std::uint32_t>());
      case Opcode::kBinBytes8:
      case Opcode::kByteArray8:      return PushString(kBytes, in_.Read<std::uint64_t>());

      case Opcode::kEmptyTuple:      return Push(empty_tuple_);
      case Opcode::kTuple1:          return PushContainer(kTuple, PopItems(1));
      case Opcode::kTuple2:          return PushContainer(kTuple, PopItems(2));
      case Opcode::kTuple3:          return PushContainer(kTuple, PopItems(3));
      case Opcode::kTuple:           return PushContainer(kTuple, PopToMark());
      case Opcode::kEmptyList:       return PushContainer(kList, {});
      case Opcode::kList:            return PushContainer(kList, PopToMark());
      case Opcode::kAppend:          return AddToTop(kList, PopItems(1));
      case Opcode::kAppends:         return AddToTop(kList, PopToMark());
      case Opcode::kEmptyDict:       return PushContainer(kDict, {});
      case Opcode::kDict:            return PushContainer(kDict, PopToMark());
      case Opcode::kSetItem:         return AddToTop(kDict, PopItems(2));
      case Opcode::kSetItems:        return AddToTop(kDict, PopToMark());
      case Opcode::kEmptySet:        return PushContainer(kSet, {});
      case Opcode::kFrozenSet:       return PushContainer(kSet, PopToMark());
      case Opcode::kAddItems:        return AddToTop(kSet, PopToMark());

      case Opcode::kBinGet:          return Recall(in_.Read<std::uint8_t>());
      case Opcode::kLongBinGet:      return Recall(in_.Read<std::uint32_t>());
      case Opcode::kBinPut:          return Remember(in_.Read<std::uint8_t>());
      case Opcode::kLongBinPut:      return Remember(in_.Read<std::uint32_t>());
      case Opcode::kMemoize:         return Remember(memo_.size());

      case Opcode::kGlobal:          return Push(GlobalOfLines());
      case Opcode::kStackGlobal:     return Push(GlobalOf(PopItems(2)));
      case Opcode::kReduce:
      case Opcode::kNewObj:          return PushCall(PopItems(2));
      case Opcode::kNewObjEx:        return PushCallOf(PopItems(3));
      case Opcode::kObj:             return PushCallOf(PopToMark());
      case Opcode::kInst:            return PushCall({GlobalOfLines(), Make(kTuple, PopToMark())});
      case Opcode::kBuild:           return SetState(Pop());
      case Opcode::kBinPersId:       return PushContainer(kPersistentId, PopItems(1));
    }
    // clang-format on
    if (std::string_view("FPSVgp").find(static_cast<char>(opcode)) != std::string_view::npos) {
      Fail(kUnimplemented,
           "it is damaged, or its pickle is of protocol 0. Save it with 2 or later.");
    }
    Refuse(StrCat("has the unknown opcode ", static_cast<int>(opcode)));
  }

  [[noreturn]] void Refuse(std::string_view why) const {
    Fail(kInvalidArgument, "it is damaged, or no checkpoint: its pickle ", why, " at byte ",
         opcode_at_, ".");
  }

  PickleValue* Make(Kind kind, Items items = {}, std::int64_t number = 0) {
    if (pickle_.values_.size() == kMaxPickleValues) {
      Fail(kOutOfRange, "its pickle has more than ", kMaxPickleValues, " values.");
    }
    return &pickle_.values_.emplace_back(PickleValue{kind, number, 0, nullptr, std::move(items)});
  }

  PickleValue* WithText(PickleValue* value, std::string_view text) {
    auto* kept = static_cast<char*>(pickle_.texts_.allocate(text.size() + 1, 1));
    value->size = text.copy(kept, text.size());
    value->text = kept;
    return value;
  }

  std::string Line() {
    const std::string_view ahead = in_.Peek(std::min(kLongestLine, in_.left()));
    const std::size_t end = ahead.substr(0, kLongestLine).find('\n');
    if (end == std::string_view::npos && ahead.size() < kLongestLine) FailAsTruncated();
    if (end == std::string_view::npos) Refuse("has an overlong line");
    in_.Skip(end + 1);
    return std::string(ahead.substr(0, end));
  }

  // The stack.

  std::size_t Floor() const { return marks_.empty() ? 0 : marks_.back(); }
  void Need(std::size_t count) const {
    if (stack_.size() - Floor() < count) Refuse("lacks an operand");
  }
  void Push(PickleValue* value) { stack_.push_back(value); }
  PickleValue* Top() const {
    Need(1);
    return stack_.back();
  }
  PickleValue* Pop() {
    PickleValue* const top = Top();
    stack_.pop_back();
    return top;
  }
  Items PopItems(std::size_t count) {
    Need(count);
    Items items(stack_.end() - static_cast<std::ptrdiff_t>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return items;
  }
  std::size_t PopMark() {
    if (marks_.empty()) Refuse("lacks a mark");
    const std::size_t mark = marks_.back();
    marks_.pop_back();
    return mark;
  }
  Items PopToMark() { return PopItems(stack_.size() - PopMark()); }
  void Discard() {
    if (stack_.size() > Floor()) {
      Pop();
    } else {
      PopMark();
    }
  }

  // Writers number their entries in order, so a far one would only make the table grow.
  void Remember(std::size_t index) {
    if (index > steps_ + UINT8_MAX) Refuse("skips ahead in its memo");
    if (index >= memo_.size()) memo_.resize(index + 1);
    memo_[index] = Top();
  }
  void Recall(std::size_t index) {
    if (index >= memo_.size() || memo_[index] == nullptr) Refuse("refers to nothing");
    Push(memo_[index]);
  }

  // Numbers and strings.

  void PushInt(std::int64_t number) {
    if (number < 0 || number >= std::ssize(small_ints_)) return Push(Make(kInt, {}, number));
    if (small_ints_[number] == nullptr) small_ints_[number] = Make(kInt, {}, number);
    Push(small_ints_[number]);
  }
  void PushFloat(std::uint64_t bits) { Push(Make(kFloat, {}, std::bit_cast<std::int64_t>(bits))); }
  void PushDecimal(std::string text) {
    if (text == "00" || text == "01") return Push(text == "01" ? true_ : false_);
    if (text.ends_with('L')) text.pop_back();
    if (const auto number = ParseNumber<std::int64_t>(text)) return PushInt(*number);
    if (text.empty() || text.find_first_not_of("-0123456789") != std::string::npos) {
      Refuse("has a malformed number");
    }
    Push(WithText(Make(kLongInt), text));
  }
  void PushLong(std::size_t bytes) {
    if (bytes <= kLongestIntBytes) return PushDecimal(DecimalOf(std::string(in_.Take(bytes))));
    in_.Skip(bytes);
    Push(none_);
  }
  void PushString(Kind kind, std::size_t size) {
    PickleValue* const value = Make(kind, {}, static_cast<std::int64_t>(in_.position()));
    if (size <= kLongestShortText) return Push(WithText(value, in_.Take(size)));
    in_.Skip(size);
    value->size = size;
    Push(value);
  }

  // Containers and objects.

  void CheckPairs(Kind kind, const Items& items) const {
    if (kind == kDict && items.size() % 2 != 0) Refuse("has a key without a value");
  }
  void PushContainer(Kind kind, Items items) {
    CheckPairs(kind, items);
    Push(Make(kind, std::move(items)));
  }
  void AddToTop(Kind kind, const Items& items) {
    CheckPairs(kind, items);
    PickleValue* container = Top();
    if (container->kind == kObject && kind != kSet) {
      PickleValue*& own = container->items[kind == kList ? 3 : 4];
      if (own == none_) own = Make(kind);
      container = own;
    }
    if (container->kind != kind) Refuse("adds to what is no container");
    container->items.insert(container->items.end(), items.begin(), items.end());
  }

  PickleValue* MakeGlobal(std::string_view module, std::string_view name) {
    return WithText(Make(kGlobal), StrCat(module, ".", name).substr(0, kLongestShortText));
  }
  PickleValue* GlobalOfLines() {
    const std::string module = Line();
    return MakeGlobal(module, Line());
  }
  PickleValue* GlobalOf(const Items& names) {
    return MakeGlobal(names[0]->short_text(), names[1]->short_text());
  }

  // Takes what is called and a tuple.
  void PushCall(const Items& call) {
    if (call[1]->kind != kTuple) Refuse("has a call without a tuple");
    Push(Make(kObject, {call[0], call[1], none_, none_, none_},
              static_cast<std::int64_t>(opcode_at_)));
  }
  // Takes what is called and each argument.
  void PushCallOf(const Items& items) {
    if (items.empty()) Refuse("lacks an operand");
    PushCall({items[0], Make(kTuple, {items.begin() + 1, items.end()})});
  }
  void SetState(PickleValue* state) {
    PickleValue* const object = Top();
    if (object->kind != kObject || object->items[2] != none_) Refuse("sets a state out of place");
    object->items[2] = state;
  }

  Pickle& pickle_;
  FileCursor& in_;
  std::size_t steps_ = 0;
  std::size_t opcode_at_ = 0;
  Items stack_;
  std::vector<std::size_t> marks_;
  Items memo_;
  // The commonest values are made once.
  PickleValue* const none_ = Make(kNone);
  PickleValue* const false_ = Make(kBool, {}, 0);
  PickleValue* const true_ = Make(kBool, {}, 1);
  PickleValue* const empty_tuple_ = Make(kTuple);
  std::array<PickleValue*, 256> small_ints_ = {};
};

const PickleValue* PickleValue::Find(std::string_view key) const {
  if (kind != kDict) return nullptr;
  for (std::size_t i = 0; i < items.size(); i += 2) {
    if (items[i]->is_string() && items[i]->short_text() == key) return items[i + 1];
  }
  return nullptr;
}

Pickle::Pickle(FileCursor& cursor, std::shared_ptr<const InputFile> copy)
    : file_(cursor.file()), copy_(std::move(copy)), root_(Parser(*this, cursor).Run()) {}

std::string Pickle::TextOf(const PickleValue& value) const {
  if (value.text != nullptr) return std::string(value.short_text());
  return file_.ReadText(value.number, value.size);
}

void RefuseTrailingBytes(const FileCursor& cursor) {
  if (cursor.left() == 0) return;
  Fail(kInvalidArgument, "the file has ", cursor.left(), " trailing bytes. If several objects ",
       "were saved to it in turn, save them again in one dict.");
}

bool StartsAsPickle(std::string_view start) {
  return start.size() > 1 && start[0] == '\x80' && start[1] >= 2 && start[1] <= 5;
}

}  // namespace paddle_lite::io
