#include "framework.h"

#include "bind.h"

#include <unordered_map>

using Code = nb::dlpack::dtype_code;

static constexpr Element elements[] = {
    {"int32", Code::Int, 32},      {"float32", Code::Float, 32}, {"bool", Code::Bool, 8},
    {"uint8", Code::UInt, 8},      {"float64", Code::Float, 64}, {"uint16", Code::UInt, 16},
    {"int64", Code::Int, 64},      {"int8", Code::Int, 8},       {"int16", Code::Int, 16},
    {"uint32", Code::UInt, 32},    {"uint64", Code::UInt, 64},   {"float16", Code::Float, 16},
    {"bfloat16", Code::Bfloat, 16}};

const Element &Element::named(const char *name) {
  for (const Element &element : elements)
    if (!std::strcmp(element.name, name)) return element;
  fail(PyExc_TypeError, std::string("no array can be of ") + name);
}

const char *Element::name_of(const Tensor &tensor) {
  for (const Element &element : elements)
    if (element.dtype() == tensor.dtype()) return element.name;
  return "";
}

void *address_or_nothing(const void *address) {
  alignas(16) static char nothing[16];
  return address ? const_cast<void *>(address) : nothing;
}

/* By a framework's object, and by a type of array. Never freed, since Python may end first. */
static std::unordered_map<PyObject *, Framework *> known;

Framework::Framework(nb::handle framework)
    : object(nb::borrow(framework)),
      results(framework.is(framework.attr("results")) ? this : &of(framework.attr("results"))),
      has_streams(nb::cast<bool>(framework.attr("has_streams"))), block(framework.attr("block")),
      stream_handle(framework.attr("stream_handle")), record(framework.attr("record")),
      hold(framework.attr("hold")), held_bytes(framework.attr("held_bytes")),
      check_values(framework.attr("check_values")), export_(framework.attr("export")),
      address_(framework.attr("address")), place_(framework.attr("place")),
      takes_strides_(nb::cast<bool>(framework.attr("takes_strides"))),
      dtypes_(std::size(elements)) {}

Framework &Framework::of(nb::handle object) {
  if (const auto found = known.find(object.ptr()); found != known.end()) return *found->second;
  Framework *made = new Framework(object);
  return *known.emplace(object.ptr(), made).first->second;
}

Framework &Framework::of_array(nb::handle array) {
  const nb::handle type = array.type();
  if (const auto found = known.find(type.ptr()); found != known.end()) return *found->second;
  Framework &framework = of(nb::module_::import_("voxhash._frameworks").attr("for_type")(type));
  known.emplace(type.inc_ref().ptr(), &framework);
  return framework;
}

bool Framework::import(Array &array, uintptr_t stream) const {
  const nb::object exported = export_.is_none() ? array.object
                              : has_streams     ? export_(array.object)
                                                : export_(array.object, stream);
  return !exported.is_none() && nb::try_cast(exported, array.tensor, false);
}

Array Framework::allocate(nb::tuple shape, nb::tuple entry, const Element &element, int ordinal,
                          nb::handle memory) {
  const size_t place = (size_t)(ordinal + 1), kind = (size_t)(&element - elements);
  if (allocators_.size() <= place) allocators_.resize(place + 1);
  if (!allocators_[place].is_valid()) {
    nb::object allocator = object.attr("allocator")(ordinal); /* another thread may run here */
    allocators_[place] = std::move(allocator);
  }
  if (!dtypes_[kind].is_valid()) dtypes_[kind] = object.attr("dtype")(element.name);

  const size_t outer = shape.size(), axes = outer + entry.size();
  const nb::object lengths = nb::steal(PyTuple_New((Py_ssize_t)axes));
  const nb::object strides = takes_strides_ ? nb::steal(PyTuple_New((Py_ssize_t)axes)) : nb::none();
  uint64_t stride = 1;
  for (size_t axis = axes; axis--;) {
    const nb::handle given = axis < outer ? shape[axis] : entry[axis - outer];
    const int64_t length = read_integer(given, "length", 0, INT32_MAX);
    PyTuple_SetItem(lengths.ptr(), (Py_ssize_t)axis, PyLong_FromLongLong(length));
    if (takes_strides_)
      PyTuple_SetItem(strides.ptr(), (Py_ssize_t)axis, PyLong_FromUnsignedLongLong(stride));
    stride *= (uint64_t)std::max<int64_t>(length, 1);
  }

  const nb::object allocator = allocators_[place], dtype = dtypes_[kind];
  Array array{memory.is_valid() ? place_(lengths, dtype, memory)
              : takes_strides_  ? allocator(lengths, strides, dtype)
                                : allocator(lengths, dtype)};
  array.data =
      address_or_nothing(address_.is_none() ? nb::cast<Tensor>(array.object).data()
                                            : (void *)nb::cast<uintptr_t>(address_(array.object)));
  return array;
}
