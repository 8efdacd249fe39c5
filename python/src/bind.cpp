#include "bind.h"

void refuse(PyObject *type, const char *name, nb::handle value, const std::string &want) {
  fail(type, std::string("`") + name + "` is " + nb::repr(value).c_str() + "; give " + want);
}

int64_t read_integer(nb::handle value, const char *name, int64_t least, int64_t most) {
  if (!PyIndex_Check(value.ptr())) refuse(PyExc_TypeError, name, value, "an integer");
  int overflow = 0;
  const int64_t integer = PyLong_AsLongLongAndOverflow(value.ptr(), &overflow);
  if (integer == -1 && PyErr_Occurred()) nb::raise_python_error();
  if (overflow || integer < least || integer > most)
    refuse(PyExc_ValueError, name, value,
           !overflow && least == 0 && integer < 0 ? "a number that is not negative"
                                                  : "a number of a smaller size");
  return integer;
}

double read_real(nb::handle value, const char *name) {
  const double real = PyFloat_AsDouble(value.ptr());
  if (real != -1 || !PyErr_Occurred()) return real;
  PyErr_Clear();
  refuse(PyExc_TypeError, name, value, "a number");
}

void read_reals(nb::handle value, const char *name, double *to, size_t count) {
  if (value.is_none()) return;
  if (!nb::hasattr(value, "__len__") || nb::len(value) != count)
    refuse(PyExc_ValueError, name, value, std::to_string(count) + " numbers");
  for (size_t i = 0; i < count; i++) to[i] = read_real(value[i], name);
}

int read_name(nb::handle value, const char *name, Names names) {
  if (nb::isinstance<nb::str>(value)) {
    const char *given = nb::borrow<nb::str>(value).c_str();
    for (const char *const &known : names)
      if (!std::strcmp(given, known)) return (int)(&known - names.begin());
  }
  std::string choices;
  for (const char *known : names)
    choices += (choices.empty() ? "'" : ", '") + std::string(known) + "'";
  refuse(PyExc_ValueError, name, value, "one of " + choices);
}

vh_camera read_camera(nb::handle value, const char *name) {
  if (!nb::isinstance<nb::tuple>(value) || nb::len(value) != 11)
    refuse(PyExc_TypeError, name, value, "a voxhash.Camera");
  const auto fields = nb::borrow<nb::tuple>(value);
  const auto real = [&](size_t at, const char *field) { return read_real(fields[at], field); };
  return {read<int>(fields[0], "width"),
          read<int>(fields[1], "height"),
          real(2, "fx"),
          real(3, "fy"),
          real(4, "cx"),
          real(5, "cy"),
          real(6, "k1"),
          real(7, "k2"),
          real(8, "p1"),
          real(9, "p2"),
          real(10, "k3")};
}

void *read_address(nb::handle value) {
  if (PyLong_Check(value.ptr())) return (void *)nb::cast<uintptr_t>(value);
  if (nb::isinstance<Array>(value)) return nb::inst_ptr<Array>(value)->data;
  if (nb::isinstance<Handle>(value)) {
    const Handle &handle = *nb::inst_ptr<Handle>(value);
    if (handle.is_being_saved)
      fail(PyExc_RuntimeError, "this object is being saved; use it after `save` has returned");
    return handle.pointer;
  }
  if (nb::inst_check(value)) return nb::inst_ptr<void>(value); /* a struct */
  return const_cast<void *>(nb::cast<nb::bytes>(value).data());
}

static nb::dict fields_of(nb::handle instance) {
  const nb::object property = nb::module_::import_("builtins").attr("property");
  nb::dict fields;
  for (nb::handle item : instance.type().attr("__dict__").attr("items")())
    if (nb::isinstance(item[1], property)) fields[item[0]] = instance.attr(item[0]);
  return fields;
}

nb::str describe(nb::handle instance) {
  nb::list fields;
  for (const auto [name, value] : fields_of(instance))
    fields.append(nb::str("{}={!r}").format(name, value));
  return nb::str("{}({})").format(instance.type().attr("__name__"),
                                  nb::str(", ").attr("join")(fields));
}

/* A struct may point into this process, so it comes back as a namespace of its fields. */
nb::object pickle_fields(nb::handle instance) {
  return nb::make_tuple(nb::module_::import_("types").attr("SimpleNamespace"), nb::tuple(),
                        fields_of(instance));
}

NB_MODULE(_core, module) {
  nb::set_leak_warnings(false); /* objects that live until the interpreter ends are no fault */
  module.def("fields_of", fields_of,
             nb::sig("def fields_of(struct: object, /) -> dict[str, typing.Any]"));
  bind_core(module);
  bind_objects(module);
  bind_array(module);
  bind_call(module);
  bind_map(module);
  bind_grid(module);
  bind_reading(module);
}
