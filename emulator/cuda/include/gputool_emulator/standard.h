// <cuda/std/...> for the parts of the standard library that work in device code as they are.
#pragma once
#include <array>
#include <cfloat>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <tuple>
#include <type_traits>
#include <utility>

namespace cuda { namespace std = ::std; }
