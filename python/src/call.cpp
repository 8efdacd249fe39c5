#include "call.h"

#include "bind.h"

#include <algorithm>

/* A call without device arrays too must come after the caller's work, such as writes to a view. */
void Call::enter() {
  context_.lock();
  framework = habit_.framework, on_device = habit_.on_device;
  try {
    if (context_.followed) context_.follow(*context_.followed);
  } catch (...) {
    context_.unlock();
    throw;
  }
}

void Call::exit() {
  struct Unlock {
    Call &call;
    ~Unlock() {
      for (vh_buffer &buffer : call.buffers_) vh_buffer_destroy(call.context_.pointer, &buffer);
      call.buffers_.clear();
      call.kept_.clear();
      call.context_.unlock();
    }
  } unlock{*this};
  if (must_wait_)
    context_.drain();
  else if (streamed_)
    hold_inputs();
}

/* The inputs must outlive the stream's work on them. Events are slow, so where they must be kept,
 * up to 64 small ones share an event. */
void Call::hold_inputs() {
  constexpr size_t bytes_per_event = 1 << 20;
  for (nb::handle kept : kept_) {
    const Array &array = *nb::inst_ptr<Array>(kept);
    if (!array.tensor.is_valid() || !array.is_on_gpu()) continue;
    if (Handle::is_shown(array.tensor.data())) continue; /* holding a view would pin its map */
    if (!streamed_->record.is_none()) {
      streamed_->record(array.object, context_.stream_object);
    } else {
      context_.pending.append(array.object);
      context_.unmarked_bytes += std::max({nb::cast<size_t>(streamed_->held_bytes(array.object)),
                                           array.tensor.nbytes(), bytes_per_event / 64});
    }
  }
  if (context_.unmarked_bytes >= bytes_per_event) {
    context_.unmarked_bytes = 0;
    streamed_->hold(context_.stream_object, context_.pending);
  }
}

/* Puts the work after that of a framework whose device array it uses. */
void Call::order_with(Framework &other) {
  if (&other == streamed_) return;
  must_wait_ |= streamed_ || !other.has_streams; /* two frameworks may be on two streams */
  if (!other.has_streams) return;
  if (&other != context_.followed) context_.follow(other);
  streamed_ = &other;
}

template <nb::object (Call::*take)(nb::handle, const Form &)>
static nb::object with_form(Call &call, nb::handle array, nb::str name, nb::tuple dtypes,
                            nb::tuple shape, size_t packed_from) {
  return (call.*take)(array, {std::move(name), std::move(dtypes), std::move(shape), packed_from});
}

void bind_call(nb::module_ &module) {
  nb::class_<Habit>(module, "Habit")
      .def("__init__",
           [](Habit *self, nb::handle framework, bool on_device, bool fixed) {
             *self = {&Framework::of(framework), on_device, fixed};
           })
      .def_prop_ro("framework",
                   [](const Habit &self) { return nb::borrow<nb::any>(self.framework->object); })
      .def_ro("on_device", &Habit::on_device)
      .def_ro("fixed", &Habit::fixed);
  nb::class_<Outputs>(module, "Outputs")
      .def(nb::init<nb::handle, nb::dict>(),
           nb::sig(
               "def __init__(self, named_tuple: type, arrays: dict[str, typing.Any], /) -> None"));

#define INPUT(name, result)                                                                        \
  def(#name, with_form<&Call::name>, "array"_a.none(), "name"_a, "dtypes"_a, "shape"_a,            \
      "packed_from"_a = 0,                                                                         \
      nb::sig("def " #name "(self, array: object, name: str, dtypes: tuple[str, ...], "            \
              "shape: tuple[object, ...], packed_from: int = 0) -> " result))
  nb::class_<Call>(module, "Call", nb::pooled())
      .def(nb::init<Context &, Habit &>()) /* both of which the calling object holds */
      .def(
          "__enter__", [](nb::pointer_and_handle<Call> self) { return self.p->enter(), self.h; },
          nb::sig("def __enter__(self) -> Call"))
      .def(
          "__exit__", [](Call &self, nb::handle, nb::handle, nb::handle) { self.exit(); },
          nb::arg().none(), nb::arg().none(), nb::arg().none())
      .INPUT(input, "Array | None")
      .INPUT(lead, "Array")
      .INPUT(lead_weakly, "Array | None")
      .def("refuse_gradient", &Call::refuse_gradient, "array"_a.none(), "name"_a)
      .def("columns", &Call::columns,
           nb::sig("def columns(self, arrays: tuple[object, ...], forms: tuple[object, ...], "
                   "shape: tuple[int, ...], /) -> int"))
      .def("output", &Call::output,
           nb::sig("def output(self, shape: tuple[int, ...], dtype: str, /) -> Array"))
      .def("outputs", &Call::outputs,
           nb::sig("def outputs(self, job: object, known: Outputs, wanted: "
                   "collections.abc.Iterable[str], shape: tuple[int, ...], /) -> typing.Any"))
      .def("pack", &Call::pack, nb::sig("def pack(self, items: list[typing.Any], /) -> Array"))
      .def("view", &Call::view,
           nb::sig("def view(self, framework: object, address: int, shape: tuple[int, ...], "
                   "dtype: str, on_device: bool, writable: bool, owner: Handle, /) -> typing.Any"))
      .def_prop_ro("framework",
                   [](const Call &self) { return nb::borrow<nb::any>(self.framework->object); })
      .def_ro("on_device", &Call::on_device);
}
