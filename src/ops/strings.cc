#include "ops/strings.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>

#include "base/text.h"
#include "ops/broadcast.h"
#include "ops/known.h"
#include "ops/rows.h"
#include "ops/strided.h"

namespace thaw::core {
namespace {

struct StringFunction {
  std::string_view name;
  std::string (*apply)(const std::string&);
};

std::string encode_padded_base64(const std::string& bytes) {
  std::string text = absl::WebSafeBase64Escape(bytes);
  text.resize(round_up(std::ssize(text), 4), '=');
  return text;
}

std::string decode_base64(const std::string& text) {
  std::string bytes;
  require(absl::WebSafeBase64Unescape(text, &bytes),
          "a string is not base64 in the alphabet for URLs, which has '-' and '_' for '+' and '/'");
  return bytes;
}

constexpr StringFunction kFunctions[] = {
    {"lower", [](const std::string& text) { return absl::AsciiStrToLower(text); }},
    {"upper", [](const std::string& text) { return absl::AsciiStrToUpper(text); }},
    {"strip", [](const std::string& text) { return std::string(absl::StripAsciiWhitespace(text)); }},
    {"encode_base64", [](const std::string& bytes) { return absl::WebSafeBase64Escape(bytes); }},
    {"encode_padded_base64", encode_padded_base64},
    {"decode_base64", decode_base64},
};

const StringFunction& function_of(const Attrs& attrs) {
  const auto* found = std::ranges::find(kFunctions, attrs.text("function"), &StringFunction::name);
  if (found == std::end(kFunctions)) fail("{} is not a function of strings", quote(attrs.text("function")));
  return *found;
}

bool counts_characters(const Attrs& attrs) {
  const std::string& unit = attrs.text("unit");
  if (unit != "BYTE" && unit != "UTF8_CHAR") fail("the unit {} is neither BYTE nor UTF8_CHAR", quote(unit));
  return unit == "UTF8_CHAR";
}

bool starts_character(char byte) { return (byte & 0xC0) != 0x80; }

void run_length(KernelCall& k) {
  const bool in_characters = counts_characters(k.attrs);
  std::ranges::transform(
      k[0].elements<std::string>(), k.output().data<int32_t>(), [&](const std::string& text) {
        return static_cast<int32_t>(in_characters ? std::ranges::count_if(text, starts_character)
                                                  : std::ssize(text));
      });
}

std::string part_of(const std::string& text, int64_t position, int64_t length, bool in_characters) {
  const Ints offsets = in_characters ? character_offsets(text) : Ints{};
  const int64_t size = in_characters ? std::ssize(offsets) - 1 : std::ssize(text);
  require(position >= -size && position <= size, "position {} is out of range for a string of length {}",
          position, size);
  const int64_t first = position < 0 ? position + size : position;
  // In TensorFlow a negative length is all the remaining bytes, and no characters.
  if (!in_characters) return text.substr(first, static_cast<size_t>(length));
  const int64_t last = first + std::clamp<int64_t>(length, 0, size - first);
  return text.substr(offsets[first], offsets[last] - offsets[first]);
}

void infer_substring(Infer& in) {
  require_dtype(in, 0, DType::string);
  require(is_index(in.common_dtype(1, 3)), "a position cannot be {}", in.dtype(1));
  counts_characters(in.attrs);
  in.result(DType::string, broadcast(in.shape(0), merge(in.shape(1), in.shape(2))));
}

void run_substring(KernelCall& k) {
  const bool in_characters = counts_characters(k.attrs);
  const Ints positions = k[1].to_ints();
  const Ints lengths = k[2].to_ints();
  Tensor& parts = k.output();
  const BroadcastWalk walk(parts.shape(), {&k[0].shape(), &k[1].shape()});
  walk.walk(0, parts.size(), [&](int64_t first, const BroadcastWalk::Offsets& offsets, int64_t count) {
    for (int64_t i = 0; i < count; ++i) {
      const std::string& text = k[0].data<std::string>()[offsets[0] + i * walk.steps()[0]];
      const int64_t j = offsets[1] + i * walk.steps()[1];
      parts.data<std::string>()[first + i] = part_of(text, positions[j], lengths[j], in_characters);
    }
  });
}

void infer_join(Infer& in) {
  require_dtype(in, 0, DType::string);
  in.common_dtype(0, in.count());
  Shape shape = Shape::unranked();
  bool all_are_scalars = true;
  for (int i = 0; i < in.count(); ++i) {
    if (in.shape(i).rank() == 0) continue;
    all_are_scalars = false;
    shape = merge(shape, in.shape(i));
  }
  in.result(DType::string, all_are_scalars ? Shape{} : shape);
}

void run_join(KernelCall& k) {
  const std::string& separator = k.attrs.text("separator");
  const std::span<std::string> joined = k.output().elements<std::string>();
  for (int operand = 0; operand < k.count(); ++operand) {
    const std::string* parts = k[operand].data<std::string>();
    const size_t step = k[operand].rank() == 0 ? 0 : 1;
    for (size_t i = 0; i < joined.size(); ++i) {
      if (operand > 0) joined[i] += separator;
      joined[i] += parts[i * step];
    }
  }
}

// The axes counted from the start, the outermost of the join first.
Ints joined_axes(const Shape& shape, const Ints& given) {
  Ints axes;
  for (const int64_t axis : given) {
    require(std::ranges::count(axes, shape.normalize_axis(axis)) == 0, "axis {} is given twice", axis);
    axes.insert(axes.begin(), shape.normalize_axis(axis));
  }
  return axes;
}

void infer_reduce_join(Infer& in) {
  require_dtype(in, 0, DType::string);
  const Shape& shape = in.shape(0);
  const bool keep_dims = in.attrs.flag("keep_dims");
  const std::optional<Ints> given = in.ints(1);
  if (!given || !shape.has_rank())
    return in.result(DType::string, keep_dims ? Shape::of_rank(shape.rank()) : Shape::unranked());
  const Ints axes = joined_axes(shape, *given);
  Shape result;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const bool is_joined = std::ranges::count(axes, axis) > 0;
    if (!is_joined || keep_dims) result.push_back(is_joined ? 1 : shape[axis]);
  }
  in.result(DType::string, result);
}

void run_reduce_join(KernelCall& k) {
  const Shape& shape = k[0].shape();
  const Ints axes = joined_axes(shape, k[1].to_ints());
  const PerAxis strides = row_major_strides(shape);
  Ints order;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (std::ranges::count(axes, axis) == 0) order.push_back(axis);
  }
  order.insert(order.end(), axes.begin(), axes.end());

  // With the joined axes moved to the end, each result is a run of neighbours.
  Tensor parts = Tensor::allocate(DType::string, {shape.size()});
  if (parts.size() == 0) return void(k.output());
  StridedCopy copy;
  int64_t to_stride = shape.size();
  for (const int64_t axis : order) copy.loop(shape[axis], strides[axis], to_stride /= shape[axis]);
  copy.run(k[0], parts);
  const std::span<std::string> joined = k.output().elements<std::string>();
  const size_t run = parts.size() / joined.size();
  for (size_t i = 0; i < joined.size(); ++i)
    joined[i] = join(parts.elements<std::string>().subspan(i * run, run), k.attrs.text("separator"));
}

void infer_segment_join(Infer& in) {
  require_dtype(in, 0, DType::string);
  const Shape& ids = in.shape(1);
  const int64_t count = KnownInts(in, 2).count_at(0, "the number of segments");
  require(compatible(in.shape(2).size(), 1), "the number of segments cannot have the shape {}", in.shape(2));
  if (!ids.has_rank()) return in.result(DType::string, Shape::unranked());
  merge(ids, in.shape(0).slice(0, ids.rank()));
  in.result(DType::string, Shape{count} + in.shape(0).slice(ids.rank()));
}

void run_segment_join(KernelCall& k) {
  Tensor& joined = k.output();
  const int64_t width = joined.shape().slice(1).size();
  const std::string* part = k[0].data<std::string>();
  std::vector<bool> is_started(joined.size());
  for (const int64_t id : k[1].to_ints()) {
    require(id >= 0 && id < joined.dim(0), "segment {} is out of range for {} segments", id, joined.dim(0));
    for (int64_t i = id * width; i < (id + 1) * width; ++i) {
      joined.data<std::string>()[i] += is_started[i] ? k.attrs.text("separator") + *part++ : *part++;
      is_started[i] = true;
    }
  }
}

void infer_decode_raw(Infer& in) {
  require_dtype(in, 0, DType::string);
  const DType dtype = in.attrs.dtype("dtype");
  require(is_plain(dtype), "bytes cannot be read as {}", dtype);
  const auto width = static_cast<int64_t>(element_size(dtype));
  const std::optional<int64_t> length = in.count() > 1 ? in.integer(1) : std::nullopt;
  require(!length || (*length > 0 && *length % width == 0), "{} bytes are not a whole number of {} values",
          length.value_or(0), dtype);
  in.result(dtype, in.shape(0) + Shape{length ? *length / width : kUnknown});
}

int64_t common_length(std::span<const std::string> texts) {
  for (const std::string& text : texts) {
    require(text.size() == texts[0].size(), "the strings should be equally long, and have {} and {} bytes",
            texts[0].size(), text.size());
  }
  return texts.empty() ? 0 : std::ssize(texts[0]);
}

void run_decode_raw(KernelCall& k) {
  const DType dtype = k.output_type().dtype;
  const auto width = static_cast<int64_t>(element_size(dtype));
  const std::span<const std::string> texts = k[0].elements<std::string>();
  const int64_t length = k.count() > 1 ? k[1].to_int() : common_length(texts);
  require(length % width == 0, "{} bytes are not a whole number of {} values", length, dtype);
  Tensor& numbers = k.output(0, k[0].shape() + Shape{length / width});
  fill_with_zeros(numbers);
  const std::span<char> bytes(reinterpret_cast<char*>(numbers.bytes()), numbers.byte_size());
  for (size_t i = 0; i < texts.size(); ++i) texts[i].copy(bytes.data() + i * length, length);
  if (dtype == DType::boolean) {
    for (char& byte : bytes) byte = static_cast<char>(byte != 0);
  }
  if (k.attrs.flag("little_endian")) return;
  const int64_t part = is_complex(dtype) ? width / 2 : width;
  for (auto first = bytes.begin(); first != bytes.end(); first += part) std::reverse(first, first + part);
}

}  // namespace

Ints character_offsets(std::string_view text) {
  Ints offsets;
  for (int64_t i = 0; i < std::ssize(text); ++i) {
    if (i == 0 || starts_character(text[i])) offsets.push_back(i);
  }
  offsets.push_back(std::ssize(text));
  return offsets;
}

const OpDef op::string_map{
    .name = "StringMap",
    .operands = {1},
    .infer =
        [](Infer& in) {
          require_dtype(in, 0, DType::string);
          function_of(in.attrs);
          in.result(DType::string, in.shape(0));
        },
    .reference =
        [](KernelCall& k) {
          std::ranges::transform(k[0].elements<std::string>(), k.output().data<std::string>(),
                                 function_of(k.attrs).apply);
        },
};

const OpDef op::string_length{
    .name = "StringLength",
    .operands = {1},
    .infer =
        [](Infer& in) {
          require_dtype(in, 0, DType::string);
          counts_characters(in.attrs);
          in.result(DType::int32, in.shape(0));
        },
    .reference = run_length,
};

const OpDef op::substring{
    .name = "Substring", .operands = {3}, .infer = infer_substring, .reference = run_substring};
const OpDef op::string_join{
    .name = "StringJoin", .operands = {1, Arity::kAny}, .infer = infer_join, .reference = run_join};
const OpDef op::reduce_join{
    .name = "ReduceJoin", .operands = {2}, .infer = infer_reduce_join, .reference = run_reduce_join};
const OpDef op::segment_join{
    .name = "SegmentJoin", .operands = {3}, .infer = infer_segment_join, .reference = run_segment_join};
const OpDef op::decode_raw{
    .name = "DecodeRaw", .operands = {1, 2}, .infer = infer_decode_raw, .reference = run_decode_raw};

}  // namespace thaw::core
