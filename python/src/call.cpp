#include "call.h"

#include <cstring>

using namespace nb::literals;

namespace {

using Tensor = nb::ndarray<nb::ro>;
using Code = nb::dlpack::dtype_code;

struct Element {
  const char *name;
  Code code;
  uint8_t bits;

  nb::dlpack::dtype dtype() const { return {(uint8_t)code, bits, 1}; }
};

constexpr Element elements[] = {
    {"int32", Code::Int, 32},      {"float32", Code::Float, 32}, {"uint8", Code::UInt, 8},
    {"float64", Code::Float, 64},  {"uint16", Code::UInt, 16},   {"int64", Code::Int, 64},
    {"bool", Code::Bool, 8},       {"int8", Code::Int, 8},       {"int16", Code::Int, 16},
    {"uint32", Code::UInt, 32},    {"uint64", Code::UInt, 64},   {"float16", Code::Float, 16},
    {"bfloat16", Code::Bfloat, 16}};

/* From a type of array to its framework. Never freed, since Python may end first. */
nb::handle frameworks;

/* Stands for an empty array, whose own address may be NULL, which means "none" to the library. */
alignas(16) char nothing[16];

const char *dtype_of(const Tensor &tensor) {
  for (const Element &element : elements)
    if (element.dtype() == tensor.dtype()) return element.name;
  return "";
}

nb::dlpack::dtype dtype_named(const char *name) {
  for (const Element &element : elements)
    if (!std::strcmp(element.name, name)) return element.dtype();
  fail(PyExc_TypeError, std::string("no array can be of ") + name);
}

bool is_on_gpu(const Tensor &tensor) {
  return tensor.device_type() == nb::device::cuda::value ||
         tensor.device_type() == nb::device::cuda_managed::value;
}

/* Axes of length 1 at the end do not count, so keys of one coordinate may be (n,) or (n, 1). */
int64_t length_of(const Tensor &tensor, size_t axis) {
  return axis < tensor.ndim() ? (int64_t)tensor.shape(axis) : 1;
}

bool has_shape(const Tensor &tensor, nb::tuple shape) {
  const size_t axes = shape.size();
  for (size_t axis = 0; axis < std::max(axes, tensor.ndim()); axis++) {
    const int64_t wanted = axis < axes ? nb::cast<int64_t>(shape[axis]) : 1;
    if (wanted >= 0 && wanted != length_of(tensor, axis)) return false;
  }
  return true;
}

bool has_layout(const Tensor &tensor, size_t packed_from) {
  if (!tensor.size()) return true;
  int64_t packed = 1;
  for (size_t axis = tensor.ndim(); axis--; packed *= length_of(tensor, axis)) {
    const int64_t least = packed_from == 1 ? packed : 1; /* rows may not overlap */
    if (axis < packed_from ? tensor.stride(axis) < least
                           : tensor.shape(axis) > 1 && tensor.stride(axis) != packed)
      return false;
  }
  return (uintptr_t)tensor.data() % tensor.itemsize() == 0;
}

bool has_dtype(const Tensor &tensor, nb::tuple dtypes) {
  const char *name = dtype_of(tensor);
  for (nb::handle dtype : dtypes)
    if (!std::strcmp(name, nb::borrow<nb::str>(dtype).c_str())) return true;
  return false;
}

} // namespace

/* A call without device arrays too must come after the caller's work, such as writes to a view. */
void Call::enter() {
  context_.lock();
  framework = habit_.framework, on_device = habit_.on_device;
  try {
    if (context_.followed.is_valid()) context_.follow(context_.followed);
  } catch (...) {
    context_.unlock();
    throw;
  }
}

/* The inputs must outlive the stream's work on them, which their framework sees to if it can. */
void Call::exit() {
  struct Unlock {
    Context &context;
    ~Unlock() { context.unlock(); }
  } unlock{context_};
  const nb::list kept = std::move(kept_), device_inputs = std::move(device_inputs_);
  if (must_wait_)
    context_.drain();
  else if (device_inputs.size())
    streamed_.attr("hold")(device_inputs, context_.stream_object, context_.pending);
}

/* Puts the work after that of a framework whose device array it uses. */
void Call::order_with(nb::handle other) {
  if (other.is(streamed_)) return;
  if (!other.is(context_.followed)) {
    if (!nb::cast<bool>(other.attr("has_streams"))) {
      must_wait_ = true;
      return;
    }
    context_.follow(other);
  }
  must_wait_ |= streamed_.is_valid(); /* two frameworks, and so maybe two streams */
  streamed_ = nb::borrow(other);
}

bool Call::import(nb::handle from, Array &array, nb::str name) const {
  const nb::object exported = from.attr("export")(array.object, context_.stream_handle());
  if (exported.is_none() || !nb::try_cast(exported, array.tensor, false)) return false;
  const Tensor &tensor = array.tensor;
  const int type = tensor.device_type();
  if (type == nb::device::cpu::value || type == nb::device::cuda_host::value ||
      (is_on_gpu(tensor) && tensor.device_id() == context_.ordinal))
    return true;
  const auto place = [](int ordinal) {
    return ordinal < 0 ? "the CPU" : "cuda:" + std::to_string(ordinal);
  };
  fail(PyExc_ValueError,
       std::string("`") + name.c_str() + "` is on " +
           (is_on_gpu(tensor) ? place(tensor.device_id()) : "a device that is not CUDA's") +
           ", and this object on " + place(context_.ordinal) +
           "; move the array, or create the object with another `device`");
}

nb::object Call::keep(Array array) {
  nb::object kept = nb::cast(std::move(array));
  kept_.append(kept);
  return kept;
}

nb::object Call::input(nb::handle given, nb::str name, nb::tuple dtypes, nb::tuple shape,
                       size_t packed_from) {
  if (given.is_none()) return nb::none();
  latest_ = frameworks[given.type()];
  Array array{nb::borrow(given)};
  const auto is_usable = [&] {
    return import(latest_, array, name) && has_dtype(array.tensor, dtypes) &&
           has_shape(array.tensor, shape) && has_layout(array.tensor, packed_from);
  };
  if (!is_usable()) {
    array.object = latest_.attr("convert")(given, name, dtypes, shape);
    if (!is_usable())
      fail(PyExc_TypeError, std::string("`") + name.c_str() + "` cannot be read through DLPack");
  }
  array.data = array.tensor.size() ? const_cast<void *>(array.tensor.data()) : nothing;
  if (is_on_gpu(array.tensor)) {
    order_with(latest_);
    device_inputs_.append(array.object);
  }
  return keep(std::move(array));
}

nb::object Call::lead(nb::handle given, nb::str name, nb::tuple dtypes, nb::tuple shape,
                      size_t packed_from) {
  if (given.is_none()) fail(PyExc_TypeError, std::string("`") + name.c_str() + "` is None");
  nb::object array = input(given, name, dtypes, shape, packed_from);
  framework = latest_.attr("results");
  on_device = framework.is(latest_) && is_on_gpu(nb::cast<Array &>(array).tensor);
  if (!habit_.fixed) habit_.framework = framework, habit_.on_device = on_device;
  return array;
}

Array Call::output(nb::tuple shape, nb::str dtype) {
  if (on_device) order_with(framework);
  Array array{framework.attr("empty")(shape, dtype, on_device ? context_.ordinal : -1)};
  const auto address = nb::cast<uintptr_t>(framework.attr("address")(array.object));
  array.data = address ? (void *)address : nothing;
  return array;
}

nb::object Call::pack(nb::list items) {
  std::string bytes;
  for (nb::handle item : items) {
    if (item.is_none() || nb::isinstance<Array>(item)) {
      const void *address = item.is_none() ? nullptr : nb::cast<Array &>(item).data;
      bytes.append((const char *)&address, sizeof address);
    } else if (nb::inst_check(item)) {
      bytes.append(nb::inst_ptr<const char>(item), nb::type_size(item.type()));
    } else {
      fail(PyExc_TypeError, "only structs and arrays can be packed");
    }
  }
  const nb::bytearray packed(bytes.data(), bytes.size());
  return keep(Array{packed, const_cast<void *>(packed.data())});
}

nb::object Call::view(nb::handle wrapper, uintptr_t address, nb::tuple shape, nb::str dtype,
                      bool is_on_device, bool writable, nb::handle owner) {
  std::vector<size_t> lengths;
  for (nb::handle length : shape) lengths.push_back(nb::cast<size_t>(length));
  if (is_on_device) order_with(wrapper);
  const auto exported = [&](auto kind) {
    return nb::cast(decltype(kind)(address ? (void *)address : nothing, lengths.size(),
                                   lengths.data(), owner, nullptr, dtype_named(dtype.c_str()),
                                   is_on_device ? nb::device::cuda::value : nb::device::cpu::value,
                                   is_on_device ? context_.ordinal : 0));
  };
  return wrapper.attr("wrap")(writable ? exported(nb::ndarray<nb::array_api>())
                                       : exported(nb::ndarray<nb::array_api, nb::ro>()));
}

void bind_call(nb::module_ &module) {
  module.def("set_frameworks", [](nb::handle by_type) { frameworks = by_type.inc_ref(); });
  module.def(
      "address_of", [](const Tensor &tensor) { return (uintptr_t)tensor.data(); },
      nb::sig("def address_of(array: object, /) -> int"));
  module.def("dtype_bytes", [](const char *name) { return dtype_named(name).bits / 8; });

  nb::class_<Array>(module, "Array")
      .def_prop_ro("object", [](const Array &self) { return nb::borrow<nb::any>(self.object); })
      .def_prop_ro("dtype", [](const Array &self) { return dtype_of(self.tensor); })
      .def("length", [](const Array &self, size_t axis) { return length_of(self.tensor, axis); })
      .def("stride_bytes", [](const Array &self, size_t axis) {
        const Tensor &tensor = self.tensor;
        return axis < tensor.ndim() && tensor.size() ? tensor.stride(axis) * tensor.itemsize() : 0;
      });
  nb::class_<Habit>(module, "Habit").def(nb::init<nb::object, bool, bool>());

#define ARRAY_ARGUMENTS(name, result)                                                              \
  "array"_a.none(), "name"_a, "dtypes"_a, "shape"_a,                                               \
      "packed_from"_a = 0,                                                                         \
      nb::sig("def " name "(self, array: object, name: str, dtypes: tuple[str, ...], "             \
              "shape: tuple[int, ...], packed_from: int = 0) -> " result)
  nb::class_<Call>(module, "Call")
      .def(nb::init<Context &, Habit &>()) /* both of which the calling object holds */
      .def(
          "__enter__", [](nb::pointer_and_handle<Call> self) { return self.p->enter(), self.h; },
          nb::sig("def __enter__(self) -> Call"))
      .def(
          "__exit__", [](Call &self, nb::handle, nb::handle, nb::handle) { self.exit(); },
          nb::arg().none(), nb::arg().none(), nb::arg().none())
      .def("input", &Call::input, ARRAY_ARGUMENTS("input", "Array | None"))
      .def("lead", &Call::lead, ARRAY_ARGUMENTS("lead", "Array"))
      .def("output", &Call::output,
           nb::sig("def output(self, shape: tuple[int, ...], dtype: str, /) -> Array"))
      .def("pack", &Call::pack, nb::sig("def pack(self, items: list[typing.Any], /) -> Array"))
      .def("view", &Call::view,
           nb::sig("def view(self, framework: object, address: int, shape: tuple[int, ...], "
                   "dtype: str, on_device: bool, writable: bool, owner: Handle, /) -> typing.Any"))
      .def_prop_ro("framework",
                   [](const Call &self) { return nb::borrow<nb::any>(self.framework); })
      .def_ro("on_device", &Call::on_device);
}
