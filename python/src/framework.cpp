#include "framework.h"

#include "bind.h"

#include <unordered_map>

/* By a framework's object, and by a type of array. Never freed, since Python may end first. */
static std::unordered_map<PyObject *, Framework *> known;

Framework::Framework(nb::handle framework)
    : object(nb::borrow(framework)),
      results(framework.is(framework.attr("results")) ? this : &of(framework.attr("results"))),
      has_streams(nb::cast<bool>(framework.attr("has_streams"))), block(framework.attr("block")),
      settle(framework.attr("settle")), stream_handle(framework.attr("stream_handle")),
      record(framework.attr("record")), hold(framework.attr("hold")),
      held_bytes(framework.attr("held_bytes")), refuse_gradient(framework.attr("refuse_gradient")),
      export_(framework.attr("export")), address_(framework.attr("address")),
      place_(framework.attr("place")),
      takes_strides_(nb::cast<bool>(framework.attr("takes_strides"))) {}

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

Framework &Framework::numpy() {
  static Framework *found; /* the GIL guards it, and a static's own lock could deadlock with that */
  if (!found) found = &of(nb::module_::import_("voxhash._frameworks").attr("named")("numpy"));
  return *found;
}

bool Framework::import(Array &array, uintptr_t stream) const {
  const nb::object exported = export_.is_none() ? array.object
                              : has_streams     ? export_(array.object)
                                                : export_(array.object, stream);
  if (exported.is_none() || !nb::try_cast(exported, array.tensor, false)) return false;
  array.element = Element::of(array.tensor);
  return array.element && (uintptr_t)array.tensor.data() % array.tensor.itemsize() == 0;
}

Layout::Layout(nb::tuple outer, nb::tuple entry) {
  const size_t first = outer.size(), axes = first + entry.size();
  lengths = nb::steal(PyTuple_New((Py_ssize_t)axes));
  strides = nb::steal(PyTuple_New((Py_ssize_t)axes));
  uint64_t stride = 1;
  for (size_t axis = axes; axis--;) {
    const nb::handle given = axis < first ? outer[axis] : entry[axis - first];
    const int64_t length = read_integer(given, "length", 0, INT32_MAX);
    PyTuple_SetItem(lengths.ptr(), (Py_ssize_t)axis, PyLong_FromLongLong(length));
    PyTuple_SetItem(strides.ptr(), (Py_ssize_t)axis, PyLong_FromUnsignedLongLong(stride));
    stride *= (uint64_t)std::max<int64_t>(length, 1);
    count *= (size_t)length;
  }
}

Array Framework::allocate(const Layout &layout, const Element &element, int ordinal,
                          nb::handle memory) {
  const size_t place = (size_t)(ordinal + 1), kind = element.type;
  if (allocators_.size() <= place) allocators_.resize(place + 1);
  if (!allocators_[place].is_valid()) {
    nb::object allocator = object.attr("allocator")(ordinal); /* another thread may run here */
    allocators_[place] = std::move(allocator);
  }
  if (!dtypes_[kind].is_valid()) dtypes_[kind] = object.attr("dtype")(element.name);

  const nb::object allocator = allocators_[place], dtype = dtypes_[kind];
  Array array{memory.is_valid() ? place_(layout.lengths, dtype, memory)
              : takes_strides_  ? allocator(layout.lengths, layout.strides, dtype)
                                : allocator(layout.lengths, dtype)};
  array.data =
      address_or_nothing(address_.is_none() ? nb::cast<Tensor>(array.object).data()
                                            : (void *)nb::cast<uintptr_t>(address_(array.object)));
  return array;
}
