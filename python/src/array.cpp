#include "array.h"

#include "objects.h"

#include <cstring>

using Code = nb::dlpack::dtype_code;

/* The commonest come first. */
static constexpr Element elements[] = {{"int32", Code::Int, 32, VH_ELEMENT_INT32},
                                       {"float32", Code::Float, 32, VH_ELEMENT_FLOAT32},
                                       {"bool", Code::Bool, 8, VH_ELEMENT_BOOL},
                                       {"uint8", Code::UInt, 8, VH_ELEMENT_UINT8},
                                       {"float64", Code::Float, 64, VH_ELEMENT_FLOAT64},
                                       {"uint16", Code::UInt, 16, VH_ELEMENT_UINT16},
                                       {"int64", Code::Int, 64, VH_ELEMENT_INT64},
                                       {"int8", Code::Int, 8, VH_ELEMENT_INT8},
                                       {"int16", Code::Int, 16, VH_ELEMENT_INT16},
                                       {"uint32", Code::UInt, 32, VH_ELEMENT_UINT32},
                                       {"uint64", Code::UInt, 64, VH_ELEMENT_UINT64},
                                       {"float16", Code::Float, 16, VH_ELEMENT_FLOAT16},
                                       {"bfloat16", Code::Bfloat, 16, VH_ELEMENT_BFLOAT16}};

const Element &Element::named(const char *name) {
  for (const Element &element : elements)
    if (!std::strcmp(element.name, name)) return element;
  fail(PyExc_TypeError, std::string("no array can be of ") + name);
}

const Element *Element::of(const Tensor &tensor) {
  for (const Element &element : elements)
    if (element.dtype() == tensor.dtype()) return &element;
  return nullptr;
}

void *address_or_nothing(const void *address) {
  alignas(16) static char nothing[16];
  return address ? const_cast<void *>(address) : nothing;
}

void Form::refuse_dtype(nb::handle given) const {
  const nb::object choices = nb::str(" or ").attr("join")(dtypes);
  fail(PyExc_TypeError, nb::str("`{}` is of {}; give {}").format(name, given, choices).c_str());
}

bool Array::is_on_gpu() const {
  return tensor.device_type() == nb::device::cuda::value ||
         tensor.device_type() == nb::device::cuda_managed::value;
}

/* Axes of length 1 at the end do not count, so keys of one coordinate may be (n,) or (n, 1). */
int64_t Array::length(size_t axis) const {
  return axis < tensor.ndim() ? (int64_t)tensor.shape(axis) : 1;
}

nb::tuple Array::lengths(size_t axes) const {
  const auto all = nb::steal<nb::tuple>(PyTuple_New((Py_ssize_t)axes));
  for (size_t axis = 0; axis < axes; axis++)
    PyTuple_SetItem(all.ptr(), (Py_ssize_t)axis, PyLong_FromLongLong(length(axis)));
  return all;
}

size_t Array::count() const {
  size_t entries = 1;
  for (size_t axis = 0; axis < batch_axes; axis++) entries *= (size_t)length(axis);
  return entries;
}

bool Array::has_layout(size_t packed_from) const {
  if (!tensor.size()) return true;
  int64_t packed = 1;
  for (size_t axis = tensor.ndim(); axis--; packed *= length(axis)) {
    const int64_t least = packed_from == 1 ? packed : 1; /* rows may not overlap */
    if (axis < packed_from ? tensor.stride(axis) < least
                           : tensor.shape(axis) > 1 && tensor.stride(axis) != packed)
      return false;
  }
  return true;
}

static bool fit_batch(Array &array, nb::tuple shape) {
  size_t &axes = array.batch_axes = array.tensor.ndim();
  if (shape.size() == 1) return true;
  const auto width = nb::cast<int64_t>(shape[1]);
  if (axes <= 1 && width == 1) return true;
  while (axes > 2 && width != 1 && array.length(axes - 1) == 1) axes--;
  return axes && array.length(--axes) == width;
}

static bool fit_shape(Array &array, nb::tuple shape) {
  const size_t axes = shape.size();
  if (axes && shape[0].ptr() == Py_Ellipsis) return fit_batch(array, shape);
  for (size_t axis = 0; axis < std::max(axes, array.tensor.ndim()); axis++) {
    const int64_t wanted = axis < axes ? nb::cast<int64_t>(shape[axis]) : 1;
    if (wanted >= 0 && wanted != array.length(axis)) return false;
  }
  return true;
}

static Code family(const Element &element) {
  return element.code == Code::UInt     ? Code::Int
         : element.code == Code::Bfloat ? Code::Float
                                        : element.code;
}

/* Integers may stand for floats and for truth values, but neither of those for anything. */
static const Element &choose(const Element &given, const Form &form) {
  for (nb::handle dtype : form.dtypes)
    if (!std::strcmp(given.name, nb::borrow<nb::str>(dtype).c_str())) return given;
  for (nb::handle dtype : form.dtypes)
    if (const Element &other = Element::named(nb::borrow<nb::str>(dtype).c_str());
        family(other) == family(given))
      return other;
  if (family(given) != Code::Int) form.refuse_dtype(nb::str(given.name));
  return Element::named(nb::cast<const char *>(form.dtypes[0]));
}

void Array::fit(const Form &form) {
  element = &choose(*element, form);
  if (fit_shape(*this, form.shape)) return;
  const nb::object wanted =
      nb::repr(form.shape).attr("replace")("-1", "n").attr("replace")("Ellipsis", "...");
  fail(PyExc_ValueError, nb::str("`{}` has the shape {}; give {}")
                             .format(form.name, lengths(tensor.ndim()), wanted)
                             .c_str());
}

void bind_array(nb::module_ &module) {
  module.def(
      "address_of", [](const Tensor &tensor) { return (uintptr_t)tensor.data(); },
      nb::sig("def address_of(array: object, /) -> int"));
  module.def("dtype_bytes", [](const char *name) { return Element::named(name).bits / 8; });
  using Shape = nb::typed<nb::tuple, int, nb::ellipsis>;
  nb::class_<Array>(module, "Array", nb::pooled())
      .def_prop_ro("object", [](const Array &self) { return nb::borrow<nb::any>(self.object); })
      .def_prop_ro("dtype", [](const Array &self) { return self.element->name; })
      .def_prop_ro("shape",
                   [](const Array &self) { return Shape(self.lengths(self.tensor.ndim())); })
      .def_prop_ro("batch_shape",
                   [](const Array &self) { return Shape(self.lengths(self.batch_axes)); })
      .def_prop_ro("count", &Array::count)
      .def("length", &Array::length)
      .def("stride_bytes",
           [](const Array &self, size_t axis) { /* 0 means packed */
                                                const Tensor &tensor = self.tensor;
                                                const bool has_one = axis < tensor.ndim() &&
                                                                     tensor.size() && !self.is_copy;
                                                return has_one
                                                           ? tensor.stride(axis) * tensor.itemsize()
                                                           : 0;
           });
}
