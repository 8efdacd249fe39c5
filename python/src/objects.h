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

/* Holds the GIL again, or never returns if the interpreter has ended. */
void take_gil(PyThreadState *thread);

/* Runs library calls without the GIL. */
template <class Work> void run(Work work) {
  PyThreadState *thread = PyEval_SaveThread();
  const vh_status status = work();
  take_gil(thread);
  check(status);
}

using Destroy = void (*)(void *);

/* A context has one stream, which each call may change, so one lock serves all of its objects.
 * The GIL guards the fields. */
class Context {
public:
  Context(vh_context_options options, nb::object stream, nb::object callbacks);
  Context(const Context &) = delete;
  ~Context() { vh_context_destroy(pointer), vh_context_destroy(host_); }

  void lock();
  void unlock();
  static inline unsigned forks = 0; /* that led to this process */

  /* Destroys an object now or, if a call is under way, when that ends. The garbage collector may
   * get here within a call on another context, where waiting for this one could deadlock. */
  void dispose(Destroy destroy, void *object);

  /* These need the lock. */
  void follow(Framework &framework); /* moves to its current stream */
  void set_stream(uintptr_t handle, nb::object owner);
  void drain() const;    /* waits, but leaves a latched error for vh_context_wait */
  vh_context *on_host(); /* this one or, beside a GPU's, one for converting host arrays */

  uintptr_t stream_handle() const { return stream_; }

  vh_context *pointer = nullptr;
  int ordinal = -1;              /* -1 on the CPU */
  Framework *followed = nullptr; /* the framework whose device arrays came last, if any */
  nb::object stream_object;      /* which keeps the stream alive */
  nb::list pending;              /* for a framework to keep inputs alive in */
  size_t unmarked_bytes = 0;     /* of those that came after its last `hold` */

private:
  bool try_lock();

  uintptr_t stream_ = 0;
  vh_context *host_ = nullptr;
  int threads_;
  nb::object callbacks_;
  std::recursive_mutex mutex_;
  int depth_ = 0;
  unsigned forks_when_locked_ = forks;
  std::vector<std::pair<Destroy, void *>> doomed_;
};

/* A pointer to a map, grid or the like, which keeps its context and its parent alive. */
class Handle {
public:
  Handle(nb::handle context, nb::object parent)
      : context_(nb::cast<Context *>(context)), context_object_(nb::borrow(context)),
        parent_(std::move(parent)) {}
  Handle(const Handle &) = delete;
  ~Handle();

  /* Notes that a view shows this much of the parent's storage, for as long as this handle lives. */
  void show(const void *storage, size_t bytes);
  static bool is_shown(const void *address);

  void *pointer = nullptr;
  Destroy destroy = nullptr; /* none if the parent owns the object */
  bool is_being_saved = false;

private:
  Context *context_;
  nb::object context_object_, parent_;
};

void bind_objects(nb::module_ &module);

#endif
