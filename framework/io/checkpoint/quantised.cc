#include "framework/io/checkpoint/quantised.h"

#include <algorithm>
#include <map>
#include <string_view>

namespace paddle_lite::io {
namespace {

bool MayBeQuantised(DType dtype) {
  return IsFloating(dtype) ? SizeOf(dtype) == 1 : dtype != DType::kBool && !IsComplex(dtype);
}

// Up to and with the last dot.
std::string_view Prefix(std::string_view name) { return name.substr(0, name.rfind('.') + 1); }

bool IsScale(std::string_view name) {
  const std::string_view last = name.substr(Prefix(name).size());
  // The others are bitsandbytes' scales and MLX's offsets.
  return last.find("scale") != std::string_view::npos || last == "SCB" || last == "biases";
}

// The tensors of one prefix.
struct Siblings {
  std::size_t scales = 0;
  std::size_t may_be_quantised = 0;
};

}  // namespace

void MarkQuantised(Checkpoint& checkpoint) {
  const std::vector<std::string>& names = checkpoint.names;
  std::vector<StoredTensor>& tensors = checkpoint.tensors;
  std::map<std::string_view, Siblings> by_prefix;
  for (std::size_t i = 0; i < names.size(); ++i) {
    // The one is never without scales, and the other is never anything else.
    tensors[i].quantised =
        tensors[i].dtype == DType::kFloat4E2M1x2 || tensors[i].dtype == DType::kFloat8E8M0;
    if (MayBeQuantised(tensors[i].dtype)) ++by_prefix[Prefix(names[i])].may_be_quantised;
  }
  if (by_prefix.empty()) return;
  for (const std::string& name : names) {
    if (IsScale(name)) ++by_prefix[Prefix(name)].scales;
  }

  for (std::size_t i = 0; i < names.size(); ++i) {
    const std::string_view prefix = Prefix(names[i]);
    if (const auto siblings = by_prefix.find(prefix); siblings != by_prefix.end()) {
      // No tensor is its own scale.
      const std::size_t is_scale = IsScale(names[i]) ? 1 : 0;
      const std::size_t is_narrow = MayBeQuantised(tensors[i].dtype) ? 1 : 0;
      const bool has_scale = is_narrow == 1 && siblings->second.scales > is_scale;
      const bool scales_another = is_scale == 1 && siblings->second.may_be_quantised > is_narrow;
      if (has_scale || scales_another) tensors[i].quantised = true;
    }
    if (prefix.empty()) continue;
    const std::string_view parent_name = prefix.substr(0, prefix.size() - 1);
    const auto found = std::lower_bound(names.begin(), names.end(), parent_name);
    StoredTensor& parent = tensors[found - names.begin()];  // At the latest, this tensor itself.
    if (*found == parent_name && MayBeQuantised(parent.dtype)) {
      parent.quantised = true;
      tensors[i].quantised = true;
    }
  }
}

}  // namespace paddle_lite::io
