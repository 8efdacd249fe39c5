/* An array that the library can be given, and the forms that a call may ask of one. */
#ifndef VOXHASH_PYTHON_ARRAY_H
#define VOXHASH_PYTHON_ARRAY_H

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <voxhash/convert.h>

namespace nb = nanobind;

using Tensor = nb::ndarray<nb::ro>;

/* The dtypes that arrays may have, by the names that all frameworks give them. */
struct Element {
  const char *name;
  nb::dlpack::dtype_code code;
  uint8_t bits;
  vh_element_type type;

  nb::dlpack::dtype dtype() const { return {(uint8_t)code, bits, 1}; }
  static const Element &named(const char *name);
  static const Element *of(const Tensor &tensor); /* or none */
};

/* What an input must be. In `shape`, -1 is any length, and a first `...` any axes of a batch. Only
 * axes from `packed_from` on need be contiguous. */
struct Form {
  nb::str name;
  nb::tuple dtypes, shape;
  size_t packed_from;

  [[noreturn]] void refuse_dtype(nb::handle given) const;
};

struct Array {
  nb::object object; /* which keeps `data` alive */
  void *data = nullptr;

  /* The rest is of inputs only. */
  Tensor tensor;                    /* as it was given */
  const Element *element = nullptr; /* of `data` */
  bool is_copy = false;             /* `data` is packed, and not the tensor's */
  size_t batch_axes = 1;

  bool is_on_gpu() const;
  bool has_layout(size_t packed_from) const;
  /* Sets `batch_axes` and the `element` that the library is to get, or raises why none will do. */
  void fit(const Form &form);

  int64_t length(size_t axis) const;
  nb::tuple lengths(size_t axes) const;
  size_t count() const; /* of the batch */
};

/* Stands for an empty array, whose own address may be NULL, which means "none" to the library. */
void *address_or_nothing(const void *address);

void bind_array(nb::module_ &module);

#endif
