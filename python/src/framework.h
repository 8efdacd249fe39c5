/* Arrays, and a framework of _frameworks.py with what each call asks of it looked up once. */
#ifndef VOXHASH_PYTHON_FRAMEWORK_H
#define VOXHASH_PYTHON_FRAMEWORK_H

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <vector>

namespace nb = nanobind;

using Tensor = nb::ndarray<nb::ro>;

/* An array that the library can be given for as long as its call lasts. */
struct Array {
  nb::object object;
  void *data = nullptr;
  Tensor tensor; /* of an input */
};

/* Stands for an empty array, whose own address may be NULL, which means "none" to the library. */
void *address_or_nothing(const void *address);

/* The dtypes that arrays may have, by the names that all frameworks give them. */
struct Element {
  const char *name;
  nb::dlpack::dtype_code code;
  uint8_t bits;

  nb::dlpack::dtype dtype() const { return {(uint8_t)code, bits, 1}; }
  static const Element &named(const char *name);
  static const char *name_of(const Tensor &tensor);
};

class Framework {
public:
  /* These last as long as the process. */
  static Framework &of(nb::handle object);
  static Framework &of_array(nb::handle array);

  /* False if the array has no form in DLPack. */
  bool import(Array &array, uintptr_t stream) const;

  /* On that GPU or, for -1, on the host; or else in `memory`, which is a part of a `block`. */
  Array allocate(nb::tuple shape, nb::tuple entry, const Element &element, int ordinal,
                 nb::handle memory = {});

  nb::object object;
  Framework *results; /* that of the results for this one's inputs */
  bool has_streams;
  nb::object block, stream_handle, record, hold, held_bytes, check_values;

private:
  explicit Framework(nb::handle framework);

  nb::object export_, address_, place_;
  bool takes_strides_;
  std::vector<nb::object> allocators_, dtypes_;
};

#endif
