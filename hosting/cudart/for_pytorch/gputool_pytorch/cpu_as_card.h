// Follows PyTorch's own headers, so that an extension takes every CPU tensor for one on the card.
#define is_cuda() is_cpu()
#define cuda() cpu()
#define kCUDA kCPU

#ifndef GPUTOOL_COMPARES_DEVICES
#define GPUTOOL_COMPARES_DEVICES
#include <c10/core/DeviceType.h>

namespace c10 {
// `DeviceType::CUDA` cannot be a macro, as the dispatch key of that name must stay.
constexpr bool operator==(DeviceType a, DeviceType b)
{
    return int(a) == int(b) || int(a) + int(b) == int(DeviceType::CPU) + int(DeviceType::CUDA);
}
constexpr bool operator!=(DeviceType a, DeviceType b) { return !(a == b); }
} // namespace c10
#endif
