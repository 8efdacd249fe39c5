/* Turns the library's structs and functions into Python's, a line for each field or function.
 *
 * None stands for zero, which is the library's default. An enum is a name, an object is a Handle,
 * and an array is an Array, bytes or an address. A value that does not fit is an error that names
 * it. */
#ifndef VOXHASH_PYTHON_BIND_H
#define VOXHASH_PYTHON_BIND_H

#include "call.h"

#include <cstring>
#include <limits>
#include <tuple>
#include <utility>

using namespace nb::literals;

[[noreturn]] void refuse(PyObject *type, const char *name, nb::handle value,
                         const std::string &want);
int64_t read_integer(nb::handle value, const char *name, int64_t least, int64_t most);
double read_real(nb::handle value, const char *name);
void read_reals(nb::handle value, const char *name, double *to, size_t count);
vh_camera read_camera(nb::handle value, const char *name);
void *read_address(nb::handle value);

/* An enum's names, in the order of its values. */
using Names = std::initializer_list<const char *>;
int read_name(nb::handle value, const char *name, Names names);
template <class Enum> Names names_of();
#define NAMES(type, ...)                                                                           \
  template <> inline Names names_of<type>() {                                                      \
    static const Names names = {__VA_ARGS__};                                                      \
    return names;                                                                                  \
  }

/* How each kind of object is destroyed. */
template <class T> constexpr Destroy destroy_of = nullptr;
template <class T, void (*destroy)(T *)> void destroy_as(void *object) { destroy((T *)object); }
#define OBJECT(type)                                                                               \
  template <> inline constexpr Destroy destroy_of<type *> = destroy_as<type, type##_destroy>
OBJECT(vh_map);
OBJECT(vh_grid);
OBJECT(vh_mesh);
OBJECT(vh_mesh_update);
OBJECT(vh_mesh_part);
OBJECT(vh_tracker);
OBJECT(vh_esdf);

template <class T> T read(nb::handle value, const char *name) {
  using Target = std::remove_cv_t<std::remove_pointer_t<T>>;
  if (value.is_none()) return T{};
  if constexpr (std::is_enum_v<T>) {
    return (T)read_name(value, name, names_of<T>());
  } else if constexpr (std::is_same_v<T, bool>) {
    return (bool)nb::bool_(value);
  } else if constexpr (std::is_integral_v<T>) {
    using Limits = std::numeric_limits<T>;
    return (T)read_integer(value, name, Limits::min(),
                           std::min<uint64_t>(Limits::max(), INT64_MAX));
  } else if constexpr (std::is_floating_point_v<T>) {
    return (T)read_real(value, name);
  } else if constexpr (std::is_same_v<T, vh_camera>) {
    return read_camera(value, name);
  } else if constexpr (std::is_same_v<Target, vh_context>) {
    return nb::cast<Context &>(value).pointer;
  } else if constexpr (std::is_pointer_v<Target> &&
                       !std::is_const_v<std::remove_pointer_t<Target>>) {
    Handle &made = nb::cast<Handle &>(value);
    made.destroy = destroy_of<Target>;
    return (T)&made.pointer;
  } else {
    return (T)read_address(value);
  }
}

template <class T> auto show(const T &value) {
  if constexpr (std::is_enum_v<T>) {
    return names_of<T>().begin()[value];
  } else if constexpr (std::is_convertible_v<const T &, const char *>) {
    return (const char *)value;
  } else if constexpr (std::is_array_v<T>) {
    nb::list items;
    for (const auto &item : value) items.append(item);
    return nb::typed<nb::tuple, decltype(+value[0]), nb::ellipsis>(nb::tuple(items));
  } else if constexpr (std::is_pointer_v<T>) {
    return (uintptr_t)value;
  } else {
    return value;
  }
}

template <class T> void store(T &field, nb::handle value, const char *name) {
  if constexpr (!std::is_array_v<T>) {
    field = read<T>(value, name);
  } else if constexpr (std::is_same_v<std::remove_extent_t<T>, double>) {
    read_reals(value, name, field, std::extent_v<T>);
  } else if (!value.is_none()) { /* the rest stay zero */
    if (nb::len(value) > std::extent_v<T>)
      refuse(PyExc_ValueError, name, value,
             "at most " + std::to_string(std::extent_v<T>) + " entries");
    for (size_t i = 0; i < nb::len(value); i++) store(field[i], value[i], name);
  }
}

nb::str describe(nb::handle instance);
nb::object pickle_fields(nb::handle instance);

template <class T, class = void> constexpr bool is_sized = false;
template <class T> constexpr bool is_sized<T, decltype((void)T::struct_size)> = true;

template <class T> class Struct {
public:
  Struct(nb::module_ &module, const char *name) : type_(module, name, nb::pooled(4)) {
    type_.def("__init__", [](T *self) {
      *self = T{};
      if constexpr (is_sized<T>) self->struct_size = sizeof(T);
    });
    type_.def("__repr__", describe)
        .def("__reduce__", pickle_fields,
             nb::sig("def __reduce__(self) -> tuple[typing.Any, ...]"));
  }

  /* A field that the library fills. */
  template <class F> Struct &out(const char *name, F T::*field) {
    type_.def_prop_ro(name, [field](const T &self) { return show(self.*field); });
    return *this;
  }

  /* One that the caller fills. */
  template <class F> Struct &in(const char *name, F T::*field) {
    type_.def_prop_rw(
        name,
        [field](const T &self) {
          if constexpr (std::is_class_v<F>)
            return nb::none();
          else
            return show(self.*field);
        },
        [field, name](T &self, nb::handle value) { store(self.*field, value, name); },
        nb::for_setter("value"_a.none()));
    return *this;
  }

private:
  nb::class_<T> type_;
};

#define STRUCT(type, name, fields)                                                                 \
  {                                                                                                \
    using Bound = type;                                                                            \
    Struct<type>(module, name) fields;                                                             \
  }
#define IN(field) .in(#field, &Bound::field)
#define OUT(field) .out(#field, &Bound::field)

template <class> using Untyped = nb::handle;

/* The function runs without the GIL, and its status becomes an exception. */
template <class... Parameters, class... Words>
void bind_function(nb::module_ &module, const char *name, vh_status (*function)(Parameters...),
                   Words... names) {
  module.def(
      name,
      [function, names...](Untyped<Parameters>... values) {
        const std::tuple<Parameters...> arguments{read<Parameters>(values, names)...};
        run([&] { return std::apply(function, arguments); });
      },
      nb::arg(names).none()...);
}
#define FUNCTION(name, ...) bind_function(module, #name, name, __VA_ARGS__)

/* A Python function that the library calls back. An exception cannot pass through the library, so
 * it is kept until the call has given up. */
struct Callback {
  nb::handle function;
  nb::object result;
  std::exception_ptr failure;

  template <class Work> bool attempt(Work work) {
    nb::gil_scoped_acquire acquired;
    try {
      work();
    } catch (...) {
      failure = std::current_exception();
    }
    return !failure;
  }

  template <class Work> void during(Work work) {
    try {
      run(work);
    } catch (...) {
      std::rethrow_exception(failure ? failure : std::current_exception());
    }
  }
};

template <class T, vh_status (*serialize)(const T *, vh_writer *, void *)>
void serialise(Handle &object, nb::handle write) {
  Callback sink{write};
  vh_writer *take = [](void *user, const void *bytes, size_t count) {
    Callback &callback = *(Callback *)user;
    return callback.attempt([&] { callback.function(nb::bytes(bytes, count)); });
  };
  sink.during([&] {
    const bool was_being_saved = std::exchange(object.is_being_saved, true);
    const vh_status status = serialize((const T *)object.pointer, take, &sink);
    object.is_being_saved = was_being_saved;
    return status;
  });
}

void bind_core(nb::module_ &module);
void bind_map(nb::module_ &module);
void bind_grid(nb::module_ &module);
void bind_reading(nb::module_ &module);

#endif
