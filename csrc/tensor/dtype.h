// The element types that kernels handle. Whatever depends on one reads this table.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <limits>
#include <stdexcept>
#include <string_view>

namespace torchgraft::tensor {

/// Those after Float64 are *narrow*: kernels move, convert and multiply them, but do no other arithmetic on
/// them.
enum class DType : uint8_t { Bool, Int32, Int64, Float32, Float64, BFloat16, Float16, UInt8, Int8, Int16 };

struct DTypeInfo {
  DType dtype;
  std::string_view name;
  std::string_view atenName;  ///< Of the c10::ScalarType.
  int bytes;
  DType bits;          ///< The integer type of the same width.
  int64_t lowest = 0;  ///< These two are for integers and bool.
  int64_t highest = 0;
  int mantissaBits = 0;  ///< These two are for floats.
  int64_t exponentBias = 0;
};

inline constexpr std::array kDTypes{
    DTypeInfo{DType::Bool, "bool", "Bool", 1, DType::Bool, 0, 1},
    DTypeInfo{DType::Int32, "i32", "Int", 4, DType::Int32, INT32_MIN, INT32_MAX},
    DTypeInfo{DType::Int64, "i64", "Long", 8, DType::Int64, INT64_MIN, INT64_MAX},
    DTypeInfo{DType::Float32, "f32", "Float", 4, DType::Int32, 0, 0, 23, 127},
    DTypeInfo{DType::Float64, "f64", "Double", 8, DType::Int64, 0, 0, 52, 1023},
    DTypeInfo{DType::BFloat16, "bf16", "BFloat16", 2, DType::Int16, 0, 0, 7, 127},
    DTypeInfo{DType::Float16, "f16", "Half", 2, DType::Int16, 0, 0, 10, 15},
    DTypeInfo{DType::UInt8, "u8", "Byte", 1, DType::Int8, 0, UINT8_MAX},
    DTypeInfo{DType::Int8, "i8", "Char", 1, DType::Int8, INT8_MIN, INT8_MAX},
    DTypeInfo{DType::Int16, "i16", "Short", 2, DType::Int16, INT16_MIN, INT16_MAX},
};

constexpr const DTypeInfo& infoOf(DType dtype) {
  return kDTypes.at(static_cast<size_t>(dtype));
}

constexpr bool isFloat(DType dtype) {
  return infoOf(dtype).mantissaBits > 0;
}

constexpr bool isNarrow(DType dtype) {
  return dtype > DType::Float64;
}
/// The type that arithmetic on this one is done in.
constexpr DType widened(DType dtype) {
  return !isNarrow(dtype) ? dtype : isFloat(dtype) ? DType::Float32 : DType::Int32;
}
constexpr int bytesOf(DType dtype) {
  return infoOf(dtype).bytes;
}

constexpr std::string_view nameOf(DType dtype) {
  return infoOf(dtype).name;
}

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// Chooses for a float type. A new dtype makes the compiler point here.
template <class T>
constexpr T byPrecision(DType dtype, T float32, T float64) {
  switch (dtype) {
    case DType::Float32: return float32;
    case DType::Float64: return float64;
    case DType::Bool:
    case DType::Int32:
    case DType::Int64:
    case DType::BFloat16:
    case DType::Float16:
    case DType::UInt8:
    case DType::Int8:
    case DType::Int16: break;
  }
  throw std::logic_error("float32 or float64 is needed");
}

/// A constant of type `dtype` in 64 bits: the integer itself, or the bits of the equal double. One of a
/// narrow type is encoded as its wide one.
template <class Number>
constexpr int64_t encode(DType dtype, Number value) {
  switch (dtype) {
    case DType::Bool: return value != Number{};
    case DType::UInt8:
    case DType::Int8:
    case DType::Int16:
    case DType::Int32: return static_cast<int32_t>(value);
    case DType::Int64: return static_cast<int64_t>(value);
    case DType::BFloat16:
    case DType::Float16:
    case DType::Float32: return std::bit_cast<int64_t>(static_cast<double>(static_cast<float>(value)));
    case DType::Float64: return std::bit_cast<int64_t>(static_cast<double>(value));
  }
  return 0;
}

}  // namespace torchgraft::tensor
