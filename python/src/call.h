/* One call from Python: its lock, its stream and its arrays. What differs between frameworks is in
 * _frameworks.py; this is the part that every call runs, and that must be quick. */
#ifndef VOXHASH_PYTHON_CALL_H
#define VOXHASH_PYTHON_CALL_H

#include "objects.h"

#include <nanobind/ndarray.h>

/* An array that the library can be given for as long as its call lasts. */
struct Array {
  nb::object object;
  void *data = nullptr;
  nb::ndarray<nb::ro> tensor; /* of an input */
};

/* The kind of array that an object's results have when a call is given none. */
struct Habit {
  nb::object framework;
  bool on_device;
  bool fixed; /* or else it follows the arrays that the object is given */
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

  Array output(nb::tuple shape, nb::str dtype);

  /* A C list, in host memory, of structs or of the addresses of arrays. */
  nb::object pack(nb::list items);

  /* Exports the library's memory, for `framework` to wrap. */
  nb::object view(nb::handle framework, uintptr_t address, nb::tuple shape, nb::str dtype,
                  bool on_device, bool writable, nb::handle owner);

  nb::object framework;
  bool on_device = false;

private:
  bool import(nb::handle from, Array &array, nb::str name) const;
  void order_with(nb::handle other);
  nb::object keep(Array array);

  Context &context_;
  Habit &habit_;
  nb::list kept_, device_inputs_;
  nb::object latest_, streamed_; /* the frameworks of the last input, and the last on the device */
  bool must_wait_ = false;
};

void bind_call(nb::module_ &module);

#endif
