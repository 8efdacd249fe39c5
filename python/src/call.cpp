#include "call.h"

#include "bind.h"

#include <algorithm>
#include <cstring>

using namespace nb::literals;

namespace {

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
  const char *name = Element::name_of(tensor);
  for (nb::handle dtype : dtypes)
    if (!std::strcmp(name, nb::borrow<nb::str>(dtype).c_str())) return true;
  return false;
}

/* So that the next array is aligned as an allocation of its own would be. */
size_t padded_bytes(const Outputs::Field &field, nb::tuple shape) {
  size_t bytes = field.element->bits / 8;
  for (const nb::tuple &lengths : {shape, field.entry})
    for (nb::handle length : lengths) bytes *= (size_t)read_integer(length, "length", 0, INT32_MAX);
  return (bytes / 256 + 1) * 256;
}

} // namespace

Outputs::Outputs(nb::handle named_tuple, nb::dict arrays)
    : type(nb::borrow(named_tuple)), make(nb::handle((PyObject *)&PyTuple_Type).attr("__new__")),
      length(nb::tuple(named_tuple.attr("_fields")).size()) {
  for (const auto [name, form] : arrays)
    fields.push_back({nb::borrow(name), nb::cast<size_t>(type.attr("_fields").attr("index")(name)),
                      &Element::named(nb::cast<const char *>(form[0])), nb::tuple(form[1])});
}

const Outputs::Field &Outputs::find(nb::handle name) const {
  for (const Field &field : fields)
    if (name.is(field.name)) return field;
  nb::list names;
  for (const Field &field : fields) {
    if (name.equal(field.name)) return field;
    names.append(field.name);
  }
  fail(PyExc_ValueError,
       nb::str("{!r} is no output of this call; choose from {}").format(name, names).c_str());
}

/* A call without device arrays too must come after the caller's work, such as writes to a view. */
void Call::enter() {
  context_.lock();
  framework = habit_.framework, on_device = habit_.on_device;
  try {
    if (context_.followed) context_.follow(*context_.followed);
  } catch (...) {
    context_.unlock();
    throw;
  }
}

void Call::exit() {
  struct Unlock {
    Call &call;
    ~Unlock() {
      call.kept_.clear();
      call.context_.unlock();
    }
  } unlock{*this};
  if (must_wait_)
    context_.drain();
  else if (streamed_)
    hold_inputs();
}

/* The inputs must outlive the stream's work on them. Events are slow, so where they must be kept,
 * up to 64 small ones share an event. */
void Call::hold_inputs() {
  constexpr size_t bytes_per_event = 1 << 20;
  for (nb::handle kept : kept_) {
    const Array &array = *nb::inst_ptr<Array>(kept);
    if (!array.tensor.is_valid() || !is_on_gpu(array.tensor)) continue;
    if (!streamed_->record.is_none()) {
      streamed_->record(array.object, context_.stream_object);
    } else {
      context_.pending.append(array.object);
      context_.unmarked_bytes += std::max({nb::cast<size_t>(streamed_->held_bytes(array.object)),
                                           array.tensor.nbytes(), bytes_per_event / 64});
    }
  }
  if (context_.unmarked_bytes >= bytes_per_event) {
    context_.unmarked_bytes = 0;
    streamed_->hold(context_.stream_object, context_.pending);
  }
}

/* Puts the work after that of a framework whose device array it uses. */
void Call::order_with(Framework &other) {
  if (&other == streamed_) return;
  must_wait_ |= streamed_ || !other.has_streams; /* two frameworks may be on two streams */
  if (!other.has_streams) return;
  if (&other != context_.followed) context_.follow(other);
  streamed_ = &other;
}

bool Call::import(const Framework &from, Array &array, nb::str name) const {
  if (!from.import(array, context_.stream_handle())) return false;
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
  latest_ = &Framework::of_array(given);
  Array array{nb::borrow(given)};
  const auto is_usable = [&] {
    return import(*latest_, array, name) && has_dtype(array.tensor, dtypes) &&
           has_shape(array.tensor, shape) && has_layout(array.tensor, packed_from);
  };
  /* A call might overwrite a view as it reads it, and one that was held would pin its map. */
  if (!is_usable() || (latest_->results == latest_ && Handle::is_shown(array.tensor.data()))) {
    array.object = latest_->object.attr("convert")(given, name, dtypes, shape);
    if (!is_usable())
      fail(PyExc_TypeError, std::string("`") + name.c_str() + "` cannot be read through DLPack");
  }
  array.data = address_or_nothing(array.tensor.size() ? array.tensor.data() : nullptr);
  if (is_on_gpu(array.tensor)) order_with(*latest_);
  return keep(std::move(array));
}

nb::object Call::lead(nb::handle given, nb::str name, nb::tuple dtypes, nb::tuple shape,
                      size_t packed_from) {
  if (given.is_none()) fail(PyExc_TypeError, std::string("`") + name.c_str() + "` is None");
  nb::object array = input(given, name, dtypes, shape, packed_from);
  framework = latest_->results;
  on_device = framework == latest_ && is_on_gpu(nb::inst_ptr<Array>(array)->tensor);
  if (!habit_.fixed && framework == latest_)
    habit_.framework = framework, habit_.on_device = on_device;
  return array;
}

nb::object Call::values(nb::handle given, nb::str name, nb::tuple dtypes, nb::tuple shape,
                        size_t packed_from) {
  nb::object array = input(given, name, dtypes, shape, packed_from);
  if (!array.is_none() && !latest_->check_values.is_none()) latest_->check_values(given, name);
  return array;
}

uintptr_t Call::columns(nb::tuple arrays, nb::tuple forms, nb::handle count) {
  for (size_t i = 0; i < std::min(arrays.size(), std::size(columns_)); i++) {
    const nb::tuple form = forms[i];
    const nb::object shape = nb::make_tuple(count) + form[2];
    const nb::object array =
        values(arrays[i], nb::borrow<nb::str>(form[0]), nb::borrow<nb::tuple>(form[1]),
               nb::borrow<nb::tuple>(shape), 0);
    columns_[i] = array.is_none() ? nullptr : nb::inst_ptr<Array>(array)->data;
  }
  return (uintptr_t)columns_;
}

Array Call::output(nb::tuple shape, nb::str dtype) {
  if (on_device) order_with(*framework);
  return framework->allocate(shape, nb::tuple(), Element::named(dtype.c_str()),
                             on_device ? context_.ordinal : -1);
}

nb::object Call::outputs(nb::handle job, const Outputs &known, nb::handle wanted, nb::tuple shape) {
  if (on_device) order_with(*framework);
  const nb::object arrays = nb::steal(PyTuple_New((Py_ssize_t)known.length));
  for (size_t i = 0; i < known.length; i++)
    PyTuple_SetItem(arrays.ptr(), (Py_ssize_t)i, nb::none().release().ptr());
  const nb::tuple names =
      nb::isinstance<nb::str>(wanted) ? nb::make_tuple(wanted) : nb::tuple(wanted);
  nb::object memory; /* what is left of one allocation for them all */
  if (names.size() > 1 && !framework->block.is_none()) {
    size_t bytes = 0;
    for (nb::handle name : names) bytes += padded_bytes(known.find(name), shape);
    memory = framework->block(bytes);
  }
  for (size_t i = 0; i < names.size(); i++) {
    const Outputs::Field &field = known.find(names[i]);
    Array array = framework->allocate(shape, field.entry, *field.element,
                                      on_device ? context_.ordinal : -1, memory);
    if (memory.is_valid() && i + 1 < names.size())
      memory = memory + nb::int_(padded_bytes(field, shape));
    nb::setattr(job, field.name, nb::int_((uintptr_t)array.data));
    PyTuple_SetItem(arrays.ptr(), (Py_ssize_t)field.position, array.object.release().ptr());
  }
  return known.make(known.type, arrays);
}

nb::object Call::pack(nb::list items) {
  std::string bytes;
  for (nb::handle item : items) {
    if (!nb::inst_check(item)) fail(PyExc_TypeError, "only structs can be packed");
    bytes.append(nb::inst_ptr<const char>(item), nb::type_size(item.type()));
  }
  const nb::bytearray packed(bytes.data(), bytes.size());
  return keep(Array{packed, const_cast<void *>(packed.data())});
}

nb::object Call::view(nb::handle wrapper, uintptr_t address, nb::tuple shape, nb::str dtype,
                      bool is_on_device, bool writable, nb::handle owner) {
  std::vector<size_t> lengths;
  for (nb::handle length : shape) lengths.push_back(nb::cast<size_t>(length));
  if (is_on_device) order_with(Framework::of(wrapper));
  const Element &element = Element::named(dtype.c_str());
  size_t bytes = element.bits / 8;
  for (size_t length : lengths) bytes *= length;
  nb::cast<Handle &>(owner).show((void *)address, bytes);
  const auto exported = [&](auto kind) {
    return nb::cast(decltype(kind)(address_or_nothing((void *)address), lengths.size(),
                                   lengths.data(), owner, nullptr, element.dtype(),
                                   is_on_device ? nb::device::cuda::value : nb::device::cpu::value,
                                   is_on_device ? context_.ordinal : 0));
  };
  return wrapper.attr("wrap")(writable ? exported(nb::ndarray<nb::array_api>())
                                       : exported(nb::ndarray<nb::array_api, nb::ro>()));
}

void bind_call(nb::module_ &module) {
  module.def(
      "address_of", [](const Tensor &tensor) { return (uintptr_t)tensor.data(); },
      nb::sig("def address_of(array: object, /) -> int"));
  module.def("dtype_bytes", [](const char *name) { return Element::named(name).bits / 8; });

  nb::class_<Array>(module, "Array", nb::pooled())
      .def_prop_ro("object", [](const Array &self) { return nb::borrow<nb::any>(self.object); })
      .def_prop_ro("dtype", [](const Array &self) { return Element::name_of(self.tensor); })
      .def_prop_ro("ndim", [](const Array &self) { return self.tensor.ndim(); })
      .def("length", [](const Array &self, size_t axis) { return length_of(self.tensor, axis); })
      .def("stride_bytes", [](const Array &self, size_t axis) {
        const Tensor &tensor = self.tensor;
        return axis < tensor.ndim() && tensor.size() ? tensor.stride(axis) * tensor.itemsize() : 0;
      });
  nb::class_<Habit>(module, "Habit").def(nb::init<nb::handle, bool, bool>());
  nb::class_<Outputs>(module, "Outputs")
      .def(nb::init<nb::handle, nb::dict>(),
           nb::sig(
               "def __init__(self, named_tuple: type, arrays: dict[str, typing.Any], /) -> None"));

#define ARRAY_ARGUMENTS(name, result)                                                              \
  "array"_a.none(), "name"_a, "dtypes"_a, "shape"_a,                                               \
      "packed_from"_a = 0,                                                                         \
      nb::sig("def " name "(self, array: object, name: str, dtypes: tuple[str, ...], "             \
              "shape: tuple[int, ...], packed_from: int = 0) -> " result)
  nb::class_<Call>(module, "Call", nb::pooled())
      .def(nb::init<Context &, Habit &>()) /* both of which the calling object holds */
      .def(
          "__enter__", [](nb::pointer_and_handle<Call> self) { return self.p->enter(), self.h; },
          nb::sig("def __enter__(self) -> Call"))
      .def(
          "__exit__", [](Call &self, nb::handle, nb::handle, nb::handle) { self.exit(); },
          nb::arg().none(), nb::arg().none(), nb::arg().none())
      .def("input", &Call::input, ARRAY_ARGUMENTS("input", "Array | None"))
      .def("lead", &Call::lead, ARRAY_ARGUMENTS("lead", "Array"))
      .def("values", &Call::values, ARRAY_ARGUMENTS("values", "Array | None"))
      .def("columns", &Call::columns,
           nb::sig("def columns(self, arrays: tuple[object, ...], forms: tuple[object, ...], "
                   "count: int, /) -> int"))
      .def("output", &Call::output,
           nb::sig("def output(self, shape: tuple[int, ...], dtype: str, /) -> Array"))
      .def("outputs", &Call::outputs,
           nb::sig("def outputs(self, job: object, known: Outputs, wanted: "
                   "collections.abc.Iterable[str], shape: tuple[int, ...], /) -> typing.Any"))
      .def("pack", &Call::pack, nb::sig("def pack(self, items: list[typing.Any], /) -> Array"))
      .def("view", &Call::view,
           nb::sig("def view(self, framework: object, address: int, shape: tuple[int, ...], "
                   "dtype: str, on_device: bool, writable: bool, owner: Handle, /) -> typing.Any"))
      .def_prop_ro("framework",
                   [](const Call &self) { return nb::borrow<nb::any>(self.framework->object); })
      .def_ro("on_device", &Call::on_device);
}
