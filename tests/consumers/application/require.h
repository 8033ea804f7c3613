#pragma once

#include <cstdio>
#include <cstdlib>

// Exits with 2, which the scripts tell apart from a refusal's 1.
inline void Require(bool holds, const char* claim) {
  if (holds) return;
  std::fprintf(stderr, "Not so: %s\n", claim);
  std::exit(2);
}
