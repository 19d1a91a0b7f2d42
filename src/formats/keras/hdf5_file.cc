#include "formats/keras/hdf5_file.h"

#include <hdf5.h>

#include <mutex>

#include "base/function_ref.h"
#include "base/text.h"
#include "formats/keras/hdf5_heap.h"

namespace thaw::core::keras {
namespace {

// Deflate cannot pack tighter than 1032 to 1.
constexpr uint64_t kMostExpansion = 1100;

// The library has global settings, and may be in use by others in the process: ours hold only while this
// lives.
class Exclusive {
 public:
  Exclusive() : lock_(mutex()) {
    H5dont_atexit();  // after a damaged file, its tidying up at exit complains or hangs
    H5Eget_auto2(H5E_DEFAULT, &printer_, &printer_data_);
    H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
    H5PLget_loading_state(&plugins_);
    H5PLset_loading_state(0);
  }
  ~Exclusive() {
    H5PLset_loading_state(plugins_);
    H5Eset_auto2(H5E_DEFAULT, printer_, printer_data_);
  }
  Exclusive(const Exclusive&) = delete;
  Exclusive& operator=(const Exclusive&) = delete;

 private:
  static std::mutex& mutex() {
    static std::mutex instance;
    return instance;
  }

  std::lock_guard<std::mutex> lock_;
  H5E_auto2_t printer_ = nullptr;
  void* printer_data_ = nullptr;
  unsigned plugins_ = 0;
};

template <typename T>
T checked(T status) {
  if (status < 0) fail_damaged_hdf5();
  return status;
}

class Handle {
 public:
  explicit Handle(hid_t id) : id_(checked(id)) {}
  ~Handle() { H5Idec_ref(id_); }
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;
  operator hid_t() const { return id_; }

 private:
  hid_t id_;
};

// Lets the library use the caller's bytes in place of a copy.
H5FD_file_image_callbacks_t borrowing(std::string_view bytes) {
  return {
      .image_malloc = [](size_t, H5FD_file_image_op_t, void* image) { return image; },
      .image_memcpy = [](void* to, const void*, size_t, H5FD_file_image_op_t, void*) { return to; },
      .image_realloc = [](void*, size_t, H5FD_file_image_op_t, void*) -> void* { return nullptr; },
      .image_free = [](void*, H5FD_file_image_op_t, void*) { return 0; },
      .udata_copy = [](void* image) { return image; },
      .udata_free = [](void*) { return 0; },
      .udata = const_cast<char*>(bytes.data()),
  };
}

// Looks at each link before it is followed.
bool exists(hid_t file, const std::string& path) {
  for (size_t end = 0; end < path.size();) {
    end = std::min(path.find('/', end + 1), path.size());
    const std::string part = path.substr(0, end);
    if (part.ends_with('/')) continue;
    if (checked(H5Lexists(file, part.c_str(), H5P_DEFAULT)) == 0) return false;
    H5L_info_t link;
    checked(H5Lget_info(file, part.c_str(), &link, H5P_DEFAULT));
    require(link.type == H5L_TYPE_HARD,
            "{} is an external or symbolic link, which Thaw never follows; save the model again from Keras",
            quote(part));
  }
  return true;
}

hid_t open_object(hid_t file, const std::string& path) {
  require(exists(file, path), "the HDF5 file lacks {}; save the model again", quote(path));
  return H5Oopen(file, path.empty() ? "/" : path.c_str(), H5P_DEFAULT);
}

Shape shape_of_space(hid_t space) {
  if (H5Sget_simple_extent_type(space) == H5S_NULL) return {0};
  std::vector<hsize_t> dims(checked(H5Sget_simple_extent_ndims(space)));
  checked(H5Sget_simple_extent_dims(space, dims.data(), nullptr));
  Shape shape;
  for (const hsize_t dim : dims) shape.push_back(checked(static_cast<int64_t>(dim)));
  return shape;
}

// The type that a string of variable length is read as to get its reference, by a conversion that does
// nothing.
hid_t reference_type(hid_t string_type) {
  static const hid_t type = [&] {
    const hid_t opaque = checked(H5Tcreate(H5T_OPAQUE, GlobalHeap::kReferenceSize));
    const auto keep = [](hid_t, hid_t, H5T_cdata_t*, size_t, size_t, size_t, void*, void*, hid_t) {
      return 0;
    };
    checked(H5Tregister(H5T_PERS_SOFT, "reference", string_type, opaque, keep));
    return opaque;
  }();
  return type;
}

Strings read_strings(hid_t type, hid_t space, std::string_view file, size_t most_bytes,
                     FunctionRef<herr_t(hid_t, void*)> read) {
  const size_t count = shape_of_space(space).size();
  if (count == 0) return {};
  require(H5Tget_class(type) == H5T_STRING, "the HDF5 file has numbers where Keras writes text");
  const bool is_variable = checked(H5Tis_variable_str(type)) > 0;
  const size_t width = is_variable ? GlobalHeap::kReferenceSize : H5Tget_size(type);
  if (width == 0 || count > most_bytes / width) fail_damaged_hdf5();
  std::string items(count * width, '\0');
  checked(read(is_variable ? reference_type(type) : type, items.data()));
  GlobalHeap heap(file);
  Strings texts(count);
  size_t total = 0;
  for (size_t i = 0; i < count; ++i) {
    const std::string_view item = std::string_view(items).substr(i * width, width);
    texts[i] = is_variable ? heap.text(item) : item.substr(0, item.find('\0'));
    total += texts[i].size();
    if (total > std::max(most_bytes, file.size())) fail_damaged_hdf5();
  }
  return texts;
}

void require_own_storage(hid_t dataset) {
  const Handle settings(H5Dget_create_plist(dataset));
  require(H5Pget_layout(settings) != H5D_VIRTUAL && H5Pget_external_count(settings) == 0,
          "it is stored in another file, which Thaw never opens; save the model again from Keras");
  for (int i = 0; i < H5Pget_nfilters(settings); ++i) {
    const H5Z_filter_t filter = H5Pget_filter2(settings, i, nullptr, nullptr, nullptr, 0, nullptr, nullptr);
    if (filter != H5Z_FILTER_DEFLATE && filter != H5Z_FILTER_SHUFFLE && filter != H5Z_FILTER_FLETCHER32)
      refuse("it is compressed with the HDF5 filter {}; repack the file with gzip or without compression",
             filter);
  }
}

DType dtype_of(hid_t type) {
  const H5T_class_t kind = H5Tget_class(type);
  const size_t width = H5Tget_size(type);
  if (kind == H5T_OPAQUE && width == 2) return DType::bfloat16;  // which numpy lacks
  const bool is_signed = kind == H5T_INTEGER && H5Tget_sign(type) == H5T_SGN_2;
  for (auto dtype = DType::float32; dtype <= DType::uint64;
       dtype = static_cast<DType>(static_cast<int>(dtype) + 1)) {
    const bool is_kind =
        is_float(dtype) ? kind == H5T_FLOAT : kind == H5T_INTEGER && is_signed == is_signed_integer(dtype);
    if (is_kind && element_size(dtype) == width) return dtype;
  }
  refuse("its HDF5 type is not supported");
}

Tensor read_dataset(hid_t dataset, std::string_view file) {
  require_own_storage(dataset);
  const Handle stored(H5Dget_type(dataset));
  const Handle type(H5Tcopy(stored));
  const Handle space(H5Dget_space(dataset));
  const Shape shape = shape_of_space(space);
  const size_t most_bytes = std::min<size_t>(H5Dget_storage_size(dataset), file.size()) * kMostExpansion;
  const auto read = [&](hid_t as, void* to) {
    return H5Dread(dataset, as, H5S_ALL, H5S_ALL, H5P_DEFAULT, to);
  };
  if (H5Tget_class(type) == H5T_STRING)
    return Tensor::of(shape, read_strings(type, space, file, most_bytes, read));
  const DType dtype = dtype_of(type);
  require(static_cast<size_t>(shape.size()) <= most_bytes / element_size(dtype),
          "it has the shape {}, but the file does not hold that much", shape);
  if (dtype != DType::bfloat16) checked(H5Tset_order(type, H5T_ORDER_LE));
  Tensor tensor = Tensor::allocate(dtype, shape);
  if (tensor.size() > 0) checked(read(type, tensor.bytes()));
  return tensor;
}

}  // namespace

Hdf5File::Hdf5File(std::string_view bytes) : bytes_(bytes) {
  const Exclusive exclusive;
  const Handle access(H5Pcreate(H5P_FILE_ACCESS));
  H5FD_file_image_callbacks_t callbacks = borrowing(bytes);
  checked(H5Pset_fapl_core(access, 1, false));
  checked(H5Pset_file_image_callbacks(access, &callbacks));
  checked(H5Pset_file_image(access, callbacks.udata, bytes.size()));
  // The library tells files in memory apart by name, and wants one that no file on disk has.
  const std::string name = fmt::format("/dev/null/{}", static_cast<const void*>(this));
  file_ = checked(H5Fopen(name.c_str(), H5F_ACC_RDONLY, access));
}

Hdf5File::~Hdf5File() {
  const Exclusive exclusive;
  H5Fclose(file_);
}

bool Hdf5File::has(const std::string& path) const {
  const Exclusive exclusive;
  return exists(file_, path);
}

bool Hdf5File::has_attribute(const std::string& path, const std::string& name) const {
  const Exclusive exclusive;
  return checked(H5Aexists(Handle(open_object(file_, path)), name.c_str())) > 0;
}

Strings Hdf5File::texts(const std::string& path, const std::string& name) const {
  if (!has_attribute(path, name)) return {};
  const Exclusive exclusive;
  const Handle object(open_object(file_, path));
  const Handle attribute(H5Aopen(object, name.c_str(), H5P_DEFAULT));
  const Handle type(H5Aget_type(attribute));
  const Handle space(H5Aget_space(attribute));
  return read_strings(type, space, bytes_, bytes_.size(),
                      [&](hid_t as, void* to) { return H5Aread(attribute, as, to); });
}

std::string Hdf5File::text(const std::string& path, const std::string& name) const {
  Strings all = texts(path, name);
  return all.empty() ? "" : std::move(all[0]);
}

Tensor Hdf5File::dataset(const std::string& path) const {
  const Exclusive exclusive;
  const Handle dataset(open_object(file_, path));
  return with_context([&] { return quote(path); }, [&] { return read_dataset(dataset, bytes_); });
}

}  // namespace thaw::core::keras
