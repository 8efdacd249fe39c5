/* The library's objects as Python owns them, and its statuses as exceptions. */
#ifndef VOXHASH_PYTHON_OBJECTS_H
#define VOXHASH_PYTHON_OBJECTS_H

#include "framework.h"

#include <voxhash/voxhash.h>

#include <mutex>
#include <string>
#include <vector>

[[noreturn]] void fail(PyObject *type, const std::string &message);

/* Raises the exception that stands for a status, with the library's message. */
void check(vh_status status);

/* Runs library calls without the GIL. */
template <class Work> void run(Work work) {
  vh_status status;
  {
    nb::gil_scoped_release released;
    status = work();
  }
  check(status);
}

using Destroy = void (*)(void *);

/* A context has one stream, which each call may change, so one lock serves all of its objects.
 * The GIL guards the fields. */
class Context {
public:
  Context(vh_context_options options, nb::object stream, nb::object callbacks);
  Context(const Context &) = delete;
  ~Context() { vh_context_destroy(pointer); }

  void lock();
  void unlock();

  /* Destroys an object now or, if a call is under way, when that ends. The garbage collector may
   * get here within a call on another context, where waiting for this one could deadlock. */
  void dispose(Destroy destroy, void *object);

  /* These need the lock. */
  void follow(Framework &framework); /* moves to its current stream */
  void set_stream(uintptr_t handle, nb::object owner);
  void drain() const; /* waits, but leaves a latched error for vh_context_wait */

  uintptr_t stream_handle() const { return stream_; }

  vh_context *pointer = nullptr;
  int ordinal = -1;              /* -1 on the CPU */
  Framework *followed = nullptr; /* the framework whose device arrays came last, if any */
  nb::object stream_object;      /* which keeps the stream alive */
  nb::list pending;              /* for a framework to keep inputs alive in */

private:
  uintptr_t stream_ = 0;
  nb::object callbacks_;
  std::recursive_mutex mutex_;
  int depth_ = 0;
  std::vector<std::pair<Destroy, void *>> doomed_;
};

/* A pointer to a map, grid or the like, which keeps its context and its parent alive. */
class Handle {
public:
  Handle(nb::handle context, nb::object parent)
      : context_(nb::cast<Context *>(context)), context_object_(nb::borrow(context)),
        parent_(std::move(parent)) {}
  Handle(const Handle &) = delete;
  ~Handle() {
    if (pointer && destroy) context_->dispose(destroy, pointer);
  }

  void *pointer = nullptr;
  Destroy destroy = nullptr; /* none if the parent owns the object */

private:
  Context *context_;
  nb::object context_object_, parent_;
};

void bind_objects(nb::module_ &module);

#endif
