#include "objects.h"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <map>
#include <string_view>
#include <thread>

using namespace nb::literals;

void fail(PyObject *type, const std::string &message) {
  PyErr_SetString(type, message.c_str());
  nb::raise_python_error();
}

/* At exit, Python before 3.14 ends a daemon thread that asks for the GIL by unwinding its stack,
 * which aborts the process in a C++ frame. The thread sleeps instead, as it does in later ones. */
void take_gil(PyThreadState *thread) {
  struct Guard {
    bool has_gil = false;
    ~Guard() {
      while (!has_gil) std::this_thread::sleep_for(std::chrono::hours(1));
    }
  } guard;
  PyEval_RestoreThread(thread);
  guard.has_gil = true;
}

/* The cause that a message ends in, so that OSError becomes FileNotFoundError and so on. */
static int cause_of(std::string_view message) {
  for (int cause : {ENOENT, EACCES, EISDIR, ENOTDIR, ENOSPC}) {
    const std::string_view words = std::strerror(cause);
    if (message.size() > words.size() && message.substr(message.size() - words.size()) == words)
      return cause;
  }
  return EIO;
}

static nb::object exception_for(vh_status status) {
  const auto ours = [](const char *name) -> nb::object {
    return nb::module_::import_("voxhash._errors").attr(name);
  };
  switch (status) {
  case VH_ERROR_INVALID_ARGUMENT: return nb::borrow(PyExc_ValueError);
  case VH_ERROR_OUT_OF_MEMORY: return nb::borrow(PyExc_MemoryError);
  case VH_ERROR_IO: return nb::borrow(PyExc_OSError);
  case VH_ERROR_PINNED: return nb::borrow(PyExc_BufferError);
  case VH_ERROR_BUDGET:
  case VH_ERROR_FULL: return ours("FullError");
  case VH_ERROR_NO_DEVICE: return ours("NoDeviceError");
  case VH_ERROR_FORMAT: return ours("FormatError");
  default: return nb::borrow(PyExc_RuntimeError);
  }
}

void check(vh_status status) {
  if (status == VH_OK) return;
  const std::string bytes = vh_last_error(); /* a path in it may be in any encoding */
  const nb::object message = nb::bytes(bytes.c_str()).attr("decode")("utf-8", "replace");
  const nb::object type = exception_for(status);
  const nb::object error = status == VH_ERROR_IO ? type(cause_of(bytes), message) : type(message);
  PyErr_SetObject(error.type().ptr(), error.ptr());
  nb::raise_python_error();
}

/* An exception cannot pass through the library. It is printed, and the allocation fails. */
template <class... Arguments>
static void *call_back(void *callbacks, size_t which, Arguments... arguments) noexcept {
  nb::gil_scoped_acquire acquired;
  nb::error_scope earlier;
  try {
    uintptr_t address = 0;
    nb::try_cast(nb::handle((PyObject *)callbacks)[which](arguments...), address);
    return (void *)address;
  } catch (nb::python_error &error) {
    error.discard_as_unraisable("a voxhash allocator callback");
    return nullptr;
  }
}

Context::Context(vh_context_options options, nb::object stream, nb::object callbacks)
    : stream_object(std::move(stream)), stream_((uintptr_t)options.stream),
      threads_(options.threads), callbacks_(std::move(callbacks)) {
  if (!callbacks_.is_none()) {
    options.callbacks.user = callbacks_.ptr();
    options.callbacks.allocate = [](void *user, size_t bytes, void *on) {
      return call_back(user, 0, bytes, (uintptr_t)on);
    };
    options.callbacks.release = [](void *user, void *memory, size_t bytes, void *on) {
      call_back(user, 1, (uintptr_t)memory, bytes, (uintptr_t)on);
    };
  }
  run([&] { return vh_context_create(&options, &pointer); });
  vh_context_info info = {sizeof info};
  check(vh_context_get_info(pointer, &info));
  if (info.device == VH_DEVICE_CUDA) ordinal = info.ordinal;
}

bool Context::try_lock() {
  if (!mutex_.try_lock()) return false;
  forks_when_locked_ = forks;
  depth_++;
  return true;
}

void Context::lock() {
  if (try_lock()) return;
  if (forks_when_locked_ != forks) /* the thread that would unlock it is not in this process */
    fail(PyExc_RuntimeError, "this process was forked while another thread was in a call on this "
                             "object; fork between calls, or spawn the process");
  run([&] { return mutex_.lock(), VH_OK; });
  depth_++;
}

void Context::unlock() {
  /* In order of arrival, which puts a child before its parent. Callbacks may add to the list. */
  for (size_t i = 0; depth_ == 1 && i < doomed_.size(); i++) doomed_[i].first(doomed_[i].second);
  if (--depth_ == 0) doomed_.clear();
  mutex_.unlock();
}

void Context::dispose(Destroy destroy, void *object) {
  doomed_.emplace_back(destroy, object);
  if (try_lock()) unlock();
}

void Context::set_stream(uintptr_t handle, nb::object owner) {
  check(vh_context_set_stream(pointer, (void *)handle));
  stream_ = handle;
  stream_object = std::move(owner);
  followed = nullptr;
}

void Context::follow(Framework &framework) {
  const auto handle = nb::cast<uintptr_t>(framework.stream_handle(ordinal));
  if (handle == stream_ && &framework == followed) return;
  set_stream(handle, framework.object.attr("stream")(ordinal));
  followed = &framework;
}

void Context::drain() const {
  char from = 0, to = 0;
  run([&] { return vh_context_copy(pointer, &to, &from, 1); });
}

vh_context *Context::on_host() {
  if (ordinal < 0) return pointer;
  if (host_) return host_;
  vh_context_options options = {sizeof options, VH_DEVICE_CPU};
  options.allocator = VH_ALLOCATOR_PLAIN, options.threads = threads_;
  check(vh_context_create(&options, &host_));
  return host_;
}

/* The start and length of each view's storage. Never freed, since views may outlive statics. */
static auto &shown = *new std::map<const Handle *, std::pair<uintptr_t, size_t>>;

Handle::~Handle() {
  shown.erase(this);
  if (pointer && destroy) context_->dispose(destroy, pointer);
}

void Handle::show(const void *storage, size_t bytes) {
  if (!parent_.is_none()) shown[this] = {(uintptr_t)storage, bytes};
}

bool Handle::is_shown(const void *address) {
  return std::any_of(shown.begin(), shown.end(), [&](const auto &view) {
    return (uintptr_t)address - view.second.first < view.second.second;
  });
}

void bind_objects(nb::module_ &module) {
  module.def("note_fork", [] { Context::forks++; });
  nb::class_<Context>(module, "Context")
      .def(nb::init<vh_context_options, nb::object, nb::object>(), "options"_a, "stream"_a.none(),
           "callbacks"_a.none())
      .def("set_stream", &Context::set_stream, "handle"_a, "owner"_a.none())
      .def_ro("ordinal", &Context::ordinal)
      .def_prop_ro("address", [](const Context &self) { return (uintptr_t)self.pointer; })
      .def_prop_ro("stream_handle", &Context::stream_handle)
      .def_prop_ro("pending",
                   [](const Context &self) { return nb::typed<nb::list, nb::any>(self.pending); });
  nb::class_<Handle>(module, "Handle")
      .def(nb::init<nb::handle, nb::object>(), "context"_a, "parent"_a.none() = nb::none())
      .def_prop_ro("address", [](const Handle &self) { return (uintptr_t)self.pointer; });
}
