/* The arrays that a call gives back. */
#include "bind.h"

/* So that the next array is aligned as an allocation of its own would be. */
static size_t padded_bytes(const Layout &layout, const Element &element) {
  return (layout.count * element.bits / 8 / 256 + 1) * 256;
}

Layout Outputs::Field::layout_for(nb::tuple shape) const {
  if (last_layout.lengths.is_valid() && shape.equal(last_shape)) return last_layout;
  const Layout layout(shape, entry);
  /* Not `shape` itself, whose lengths may be arrays that later change. */
  last_shape =
      nb::steal<nb::tuple>(PyTuple_GetSlice(layout.lengths.ptr(), 0, (Py_ssize_t)shape.size()));
  last_layout = layout;
  return layout;
}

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

Array Call::output(nb::tuple shape, nb::str dtype) {
  if (on_device) order_with(*framework);
  Array array = framework->allocate({shape, nb::tuple()}, Element::named(dtype.c_str()),
                                    on_device ? context_.ordinal : -1);
  if (!framework->settle.is_none()) framework->settle(nb::make_tuple(array.object));
  return array;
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
    for (nb::handle name : names) {
      const Outputs::Field &field = known.find(name);
      bytes += padded_bytes(field.layout_for(shape), *field.element);
    }
    memory = framework->block(bytes);
  }
  for (size_t i = 0; i < names.size(); i++) {
    const Outputs::Field &field = known.find(names[i]);
    const Layout layout = field.layout_for(shape);
    Array array =
        framework->allocate(layout, *field.element, on_device ? context_.ordinal : -1, memory);
    if (memory.is_valid() && i + 1 < names.size())
      memory = memory + nb::int_(padded_bytes(layout, *field.element));
    nb::setattr(job, field.name, nb::int_((uintptr_t)array.data));
    PyTuple_SetItem(arrays.ptr(), (Py_ssize_t)field.position, array.object.release().ptr());
  }
  if (!framework->settle.is_none()) framework->settle(arrays);
  return known.make(known.type, arrays);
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
