/* One call from Python: its lock, its stream and its arrays. What differs between frameworks is in
 * _frameworks.py; this is the part that every call runs, and that must be quick. */
#ifndef VOXHASH_PYTHON_CALL_H
#define VOXHASH_PYTHON_CALL_H

#include "objects.h"

/* The kind of array that an object's results have when a call is given none. */
struct Habit {
  Habit(nb::handle kind, bool is_on_device, bool is_fixed)
      : framework(&Framework::of(kind)), on_device(is_on_device), fixed(is_fixed) {}

  Framework *framework;
  bool on_device;
  bool fixed; /* or else it follows the arrays that the object is given */
};

/* A named tuple of arrays that a call can fill, and each one's dtype and the shape of its entries.
 * The C struct's fields have the same names. */
struct Outputs {
  Outputs(nb::handle named_tuple, nb::dict arrays);

  struct Field {
    nb::object name;
    size_t position;
    const Element *element;
    nb::tuple entry;
  };
  const Field &find(nb::handle name) const;

  nb::object type, make;
  size_t length;
  std::vector<Field> fields;
};

class Call {
public:
  Call(Context &context, Habit &habit) : context_(context), habit_(habit) {}
  void enter();
  void exit();

  /* Takes an array of one of `dtypes` and of `shape`, where -1 is any length, converting it if it
   * must. Only axes from `packed_from` on need be contiguous. None gives None. */
  nb::object input(nb::handle array, nb::str name, nb::tuple dtypes, nb::tuple shape,
                   size_t packed_from);

  /* The same for a call's main array, whose kind its results take. */
  nb::object lead(nb::handle array, nb::str name, nb::tuple dtypes, nb::tuple shape,
                  size_t packed_from);

  /* The same for an array whose values reach a result, so that a gradient would be lost. */
  nb::object values(nb::handle array, nb::str name, nb::tuple dtypes, nb::tuple shape,
                    size_t packed_from);

  /* The list of a batch's values. A form is a buffer's name, dtypes and element's shape. */
  uintptr_t columns(nb::tuple arrays, nb::tuple forms, nb::handle count);

  Array output(nb::tuple shape, nb::str dtype);

  /* Makes the arrays that are `wanted`, and points the job's fields at them. */
  nb::object outputs(nb::handle job, const Outputs &known, nb::handle wanted, nb::tuple shape);

  /* A C list, in host memory, of structs. */
  nb::object pack(nb::list items);

  /* Exports the library's memory, for `framework` to wrap. */
  nb::object view(nb::handle framework, uintptr_t address, nb::tuple shape, nb::str dtype,
                  bool on_device, bool writable, nb::handle owner);

  Framework *framework = nullptr;
  bool on_device = false;

private:
  bool import(const Framework &from, Array &array, nb::str name) const;
  void order_with(Framework &other);
  void hold_inputs();
  nb::object keep(Array array);

  Context &context_;
  Habit &habit_;
  nb::list kept_;
  const void *columns_[VH_MAP_MAX_BUFFERS];
  Framework *latest_ = nullptr;   /* of the last input */
  Framework *streamed_ = nullptr; /* of the last array on the device, if it has streams */
  bool must_wait_ = false;
};

void bind_call(nb::module_ &module);

#endif
