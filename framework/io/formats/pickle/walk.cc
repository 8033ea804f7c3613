#include "framework/io/formats/pickle/walk.h"

#include <algorithm>
#include <array>
#include <bit>
#include <optional>
#include <unordered_set>
#include <utility>

#include "framework/io/formats/json.h"
#include "framework/io/formats/pickle/numpy_objects.h"
#include "platform/internal.h"

namespace paddle_lite::io {
namespace {

using enum ErrorCode;
using enum PickleValue::Kind;

// A longer list of numbers, such as a history of losses, is one entry of the metadata.
constexpr std::size_t kLongestSpelledOutList = 10'000;

bool IsBuiltin(std::string_view called, std::string_view name) {
  const auto is_in = [&](std::string_view module) {
    return called.starts_with(module) && called.substr(module.size()) == name;
  };
  return is_in("builtins.") || is_in("__builtin__.");
}

// The tensor that an object only dresses up, or null.
const PickleValue* Unwrap(const PickleValue& object) {
  constexpr std::array<std::string_view, 5> kTorchWrappers = {
      "torch._utils._rebuild_parameter", "torch._utils._rebuild_parameter_with_state",
      "torch._utils._rebuild_device_tensor_from_cpu_tensor",
      "torch._utils._rebuild_device_tensor_from_numpy", "torch.nn.parameter.Parameter"};
  const auto& arguments = object.arguments().items;
  if (std::ranges::count(kTorchWrappers, object.called()) == 0) return UnwrapPaddleTensor(object);
  return arguments.empty() ? nullptr : arguments[0];
}

// What a message calls a value.
std::string Describe(const PickleValue& value) {
  if (value.kind == kPersistentId) return "a bare storage";
  if (value.kind != kObject) return "a set or a key";
  const PickleValue* type = &value.callable();
  const auto& arguments = value.arguments().items;
  // These have the class among their arguments, and PyTorch's older format has it in an id.
  const std::string_view called = value.called();
  if (called.ends_with("reg._reconstructor") && !arguments.empty()) type = arguments[0];
  if (called.starts_with("torch._tensor._rebuild_from_type") && arguments.size() > 1) {
    type = arguments[1];
  }
  if (type->kind == kPersistentId && type->items[0]->items.size() > 1) {
    type = type->items[0]->items[1];
  }
  return StrCat("an object of ", Quote(type->short_text()));
}

class Walker {
 public:
  Walker(const Pickle& pickle, const TorchStorages& storages, std::string name,
         ListingBuilder& listing)
      : pickle_(pickle), storages_(storages), listing_(listing), name_(std::move(name)) {}

  void Visit(const PickleValue& value) {
    listing_.CountPath();
    if (const std::optional<std::string> text = PlainText(value)) return AddMetadata(*text);
    if (value.kind == kNone || value.kind == kBytes || value.kind == kGlobal) return;
    if (std::ranges::count(enclosing_, &value) > 0) {
      Fail(kInvalidArgument, "its pickle contains itself, at ", Quote(name_), ".");
    }
    if (enclosing_.size() == kMaxPickleDepth) {
      Fail(kOutOfRange, "its pickle nests more than ", kMaxPickleDepth, " deep.");
    }
    enclosing_.push_back(&value);
    if (value.kind == kObject) {
      VisitObject(value);
    } else if (value.kind == kDict) {
      VisitPairs(value.items);
    } else if (value.is_sequence()) {
      VisitElements(value.items);
    } else {
      PassOver(value, value);
    }
    enclosing_.pop_back();
  }

 private:
  using Items = std::span<PickleValue* const>;

  bool at_top() const { return is_file_ && keys_ == 0; }
  std::string TensorName() const { return at_top() ? "tensor" : name_; }

  // Of a number or a string.
  std::optional<std::string> PlainText(const PickleValue& value) {
    if (value.kind == kBool) return BoolText(value.number != 0);
    if (value.kind == kInt) return StrCat(value.number);
    if (value.kind == kFloat) return FloatText(std::bit_cast<double>(value.number));
    if (value.kind == kObject) return NumpyScalarText(pickle_, value);
    if (!value.is_string() && value.kind != kLongInt) return std::nullopt;
    listing_.CheckRoomFor(value.size);
    return pickle_.TextOf(value);
  }

  std::optional<std::string> KeyText(const PickleValue& key) {
    if (key.kind == kNone) return "None";
    if (key.kind == kGlobal) return std::string(key.short_text());  // Lightning's callbacks.
    return PlainText(key);
  }

  // Nothing unless all are numbers or strings.
  std::optional<std::string> JsonOf(Items items) {
    std::string json;
    for (const PickleValue* item : items) {
      listing_.CountPath();
      const std::optional<std::string> text = PlainText(*item);
      if (!text) return std::nullopt;
      const bool is_text = item->is_string() || IsNumpyString(*item);
      json += StrCat(json.empty() ? "[" : ",", is_text ? ToLossyJsonString(*text) : *text);
      listing_.Count(text->size());
    }
    return json + "]";
  }

  void AddMetadata(std::string_view text) {
    listing_.AddMetadata(at_top() ? "value" : name_, text);
  }

  void VisitUnder(std::string_view key, const PickleValue& value) {
    const std::size_t length = name_.size();
    if (!at_top()) name_ += '.';
    name_ += key;
    ++keys_;
    Visit(value);
    --keys_;
    name_.resize(length);
  }

  void VisitElements(Items items) {
    if (items.size() > kLongestSpelledOutList) {
      if (const std::optional<std::string> json = JsonOf(items)) return AddMetadata(*json);
    }
    for (std::size_t i = 0; i < items.size(); ++i) VisitUnder(StrCat(i), *items[i]);
  }

  void VisitPairs(Items items) {
    for (std::size_t i = 0; i < items.size(); i += 2) {
      const PickleValue& key = *items[i];
      const PickleValue& value = *items[i + 1];
      if (const std::optional<std::string> text = KeyText(key)) {
        listing_.Count(text->size());  // It may lead to nothing that is listed.
        VisitUnder(*text, value);
        continue;
      }
      listing_.CountPath();
      if (HoldsTensor(key) || HoldsTensor(value)) {
        Fail(kUnimplemented, "a dict at ", Quote(name_), " has tensors in or under a key that ",
             "is neither a string nor a number. Save it with string keys.");
      }
    }
  }

  void VisitObject(const PickleValue& object) {
    if (IsNumpyArray(object)) return VisitArray(object);
    if (const auto call = TorchTensorCall::Of(object)) {
      listing_.AddTensor(call->List(TensorName(), storages_));
      if (call->attributes != nullptr) PassOver(*call->attributes, object);
      return PassOver(object.state(), object);
    }
    const Items arguments = object.arguments().items;
    if (const PickleValue* inner = Unwrap(object)) {
      Visit(*inner);
      // A Parameter's own attributes come last.
      if (object.called().ends_with("_with_state")) PassOver(*arguments.back(), object);
      return PassOver(object.state(), object);
    }
    if (object.called() == "collections.Counter" && arguments.size() == 1) {
      Visit(*arguments[0]);
      return PassOver(object.state(), object);
    }
    VisitOtherObject(object);
  }

  // Any class that is filled as a dict or a list counts as one.
  void VisitOtherObject(const PickleValue& object) {
    const Items arguments = object.arguments().items;
    const bool is_ordered_dict = object.called() == "collections.OrderedDict";
    if (!is_ordered_dict && object.dict_items().kind == kNone &&
        object.list_items().kind == kNone) {
      PassOver(object, object);
      if (!at_top()) return;
      Fail(kInvalidArgument, "it is a pickle of ", Describe(object), ", which holds no tensor.");
    }
    VisitPairs(object.dict_items().items);
    VisitElements(object.list_items().items);
    // Many such classes have each value as an attribute too, which then hides nothing.
    const Items pairs = object.dict_items().items;
    for (std::size_t i = 1; !is_ordered_dict && i < pairs.size(); i += 2)
      searched_.insert(pairs[i]);
    // Python 2 gives an OrderedDict a list of pairs.
    if (is_ordered_dict && arguments.size() == 1 && arguments[0]->is_sequence()) {
      for (const PickleValue* pair : arguments[0]->items) {
        if (pair->is_sequence() && pair->items.size() == 2) {
          VisitPairs(pair->items);
        } else {
          PassOver(*pair, object);
        }
      }
    } else {
      PassOver(object.arguments(), object);
    }
    PassOver(object.callable(), object);
    PassOver(object.state(), object);
  }

  void VisitArray(const PickleValue& object) {
    const PickledArray array(pickle_, object, TensorName());
    if (const PickleValue* objects = array.objects()) {
      // numpy.save puts a dict in an array with no dimensions.
      if (array.is_scalar() && objects->items.size() == 1) return Visit(*objects->items[0]);
      return VisitElements(objects->items);
    }
    array.AddTo(listing_);
  }

  // Leaves out `value`, which is `owner` or a part of it.
  void PassOver(const PickleValue& value, const PickleValue& owner) {
    listing_.CountPath();
    if (!HoldsTensor(value)) return;
    Fail(kUnimplemented, at_top() ? "it" : Quote(name_), " is ", Describe(owner),
         ", which hides tensors that only its own code could name. In Python, load it and save ",
         "plain, dense tensors in a dict, such as a model's state_dict().");
  }

  // A true result ends the walk, so whatever an earlier search has seen hides none.
  bool HoldsTensor(const PickleValue& start) {
    std::vector<const PickleValue*> pending = {&start};
    while (!pending.empty()) {
      const PickleValue& value = *pending.back();
      pending.pop_back();
      if (value.items.empty() || !searched_.insert(&value).second) continue;
      if (IsTorchData(value) || IsNumpyArrayOfNumbers(value)) return true;
      pending.insert(pending.end(), value.items.begin(), value.items.end());
    }
    return false;
  }

  const Pickle& pickle_;
  const TorchStorages& storages_;
  ListingBuilder& listing_;
  std::string name_;  // Of the value at hand.
  bool is_file_ = name_.empty();
  std::size_t keys_ = 0;  // That the walk has added to the name.
  std::vector<const PickleValue*> enclosing_;
  std::unordered_set<const PickleValue*> searched_;
};

}  // namespace

void WalkPickle(const Pickle& pickle, const TorchStorages& storages, const std::string& name,
                ListingBuilder& listing) {
  Walker(pickle, storages, name, listing).Visit(pickle.root());
}

// It writes tuple((name, array)) or eval("data", {"data": array}).
const PickleValue* UnwrapPaddleTensor(const PickleValue& value) {
  if (value.kind != kObject) return nullptr;
  const auto& arguments = value.arguments().items;
  if (arguments.empty() || arguments.back()->items.size() != 2) return nullptr;
  const bool wraps = (IsBuiltin(value.called(), "tuple") && arguments.size() == 1) ||
                     (IsBuiltin(value.called(), "eval") && arguments[0]->short_text() == "data");
  const PickleValue* const array = arguments.back()->items[1];
  return wraps && IsNumpyArray(*array) ? array : nullptr;
}

}  // namespace paddle_lite::io
