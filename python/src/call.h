/* One call from Python: its lock, its stream and its arrays. What differs between frameworks is in
 * _frameworks.py; this is the part that every call runs, and that must be quick. */
#ifndef VOXHASH_PYTHON_CALL_H
#define VOXHASH_PYTHON_CALL_H

#include "objects.h"

/* The kind of array that an object's results have when a call is given none. */
struct Habit {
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

    /* Calls mostly repeat a shape, so the last one's layout is kept. */
    Layout layout_for(nb::tuple shape) const;
    mutable nb::tuple last_shape;
    mutable Layout last_layout;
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

  /* ---- inputs.cpp ---- */

  /* Takes an array of that form, converting it if it must. None gives None. */
  nb::object input(nb::handle array, const Form &form);

  /* The same for a call's main array, whose kind its results take. */
  nb::object lead(nb::handle array, const Form &form);

  /* The same for a pose, whose kind they take if the habit is not a better guide. */
  nb::object lead_weakly(nb::handle array, const Form &form);

  /* Raises if the last input wants a gradient, for one whose values reach a result. */
  void refuse_gradient(nb::handle array, nb::str name) const;

  /* The list of a batch's values. A form is a buffer's name, dtypes and element's shape. */
  uintptr_t columns(nb::tuple arrays, nb::tuple forms, nb::tuple batch_shape);

  /* A C list, in host memory, of structs. */
  nb::object pack(nb::list items);

  /* ---- outputs.cpp ---- */

  Array output(nb::tuple shape, nb::str dtype);

  /* Makes the arrays that are `wanted`, and points the job's fields at them. */
  nb::object outputs(nb::handle job, const Outputs &known, nb::handle wanted, nb::tuple shape);

  /* Exports the library's memory, for `framework` to wrap. */
  nb::object view(nb::handle framework, uintptr_t address, nb::tuple shape, nb::str dtype,
                  bool on_device, bool writable, nb::handle owner);

  Framework *framework = nullptr;
  bool on_device = false;

private:
  void import(Array &array, const Form &form) const;
  void convert(Array &array, const Form &form);
  void order_with(Framework &other);
  void hold_inputs();
  nb::object keep(Array array);

  Context &context_;
  Habit &habit_;
  nb::list kept_;
  std::vector<vh_buffer> buffers_; /* of converted inputs */
  const void *columns_[VH_MAP_MAX_BUFFERS];
  Framework *latest_ = nullptr;   /* of the last input */
  Framework *streamed_ = nullptr; /* of the last array on the device, if it has streams */
  bool must_wait_ = false;
};

void bind_call(nb::module_ &module);

#endif
