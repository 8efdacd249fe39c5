/* A framework of _frameworks.py with what each call asks of it looked up once. */
#ifndef VOXHASH_PYTHON_FRAMEWORK_H
#define VOXHASH_PYTHON_FRAMEWORK_H

#include "array.h"

#include <vector>

/* A packed array of the shape `outer` + `entry`, as allocators take it. */
struct Layout {
  Layout() = default;
  Layout(nb::tuple outer, nb::tuple entry);

  nb::object lengths, strides;
  size_t count = 1;
};

class Framework {
public:
  /* These last as long as the process. */
  static Framework &of(nb::handle object);
  static Framework &of_array(nb::handle array);
  static Framework &numpy();

  /* False unless DLPack shows the array as aligned elements of a known type. */
  bool import(Array &array, uintptr_t stream) const;

  /* On that GPU or, for -1, on the host; or else in `memory`, which is a part of a `block`. */
  Array allocate(const Layout &layout, const Element &element, int ordinal, nb::handle memory = {});

  nb::object object;
  Framework *results; /* that of the results for this one's inputs */
  bool has_streams;
  nb::object block, settle, stream_handle, record, hold, held_bytes, refuse_gradient;

private:
  explicit Framework(nb::handle framework);

  nb::object export_, address_, place_;
  bool takes_strides_;
  std::vector<nb::object> allocators_;
  nb::object dtypes_[VH_ELEMENT_BOOL + 1];
};

#endif
