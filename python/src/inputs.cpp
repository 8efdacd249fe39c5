/* The arrays that a call is given. */
#include "bind.h"

/* How far float64 may move as it becomes float32. Coordinates within 32 km of the origin pass;
 * those of a map projection, which would lose decimetres, and timestamps do not. */
static constexpr double rounding = 0.001;

nb::object Call::keep(Array array) {
  nb::object kept = nb::cast(std::move(array));
  kept_.append(kept);
  return kept;
}

void Call::import(Array &array, const Form &form) const {
  if (!latest_->import(array, context_.stream_handle())) {
    array.object = latest_->object.attr("readable")(array.object, form.dtypes, form.shape);
    if (!latest_->import(array, context_.stream_handle()))
      form.refuse_dtype(nb::getattr(array.object, "dtype", nb::str("an unknown type")));
  }
  const int type = array.tensor.device_type(), ordinal = array.tensor.device_id();
  if (type == nb::device::cpu::value || type == nb::device::cuda_host::value ||
      (array.is_on_gpu() && ordinal == context_.ordinal))
    return;
  const auto place = [](int at) { return at < 0 ? "the CPU" : "cuda:" + std::to_string(at); };
  fail(PyExc_ValueError, std::string("`") + form.name.c_str() + "` is on " +
                             (array.is_on_gpu() ? place(ordinal) : "a device that is not CUDA's") +
                             ", and this object on " + place(context_.ordinal) +
                             "; move the array, or create the object with another `device`");
}

/* A long host array is best converted by the GPU that it is bound for, as OpenMP's threads would
 * spin against those that copy it. Its gaps go over too, so they must be few. */
static bool is_worth_staging(const Tensor &tensor) {
  size_t extent = 1;
  for (size_t axis = 0; axis < tensor.ndim(); axis++)
    extent += (tensor.shape(axis) - 1) * (size_t)std::abs(tensor.stride(axis));
  return tensor.size() >= 1 << 15 && extent <= 4 * tensor.size();
}

/* A framework with streams makes the copy of its own device array, so a graph can capture that. */
void Call::convert(Array &array, const Form &form) {
  const Tensor &tensor = array.tensor;
  vh_conversion job = {sizeof job, tensor.data(), Element::of(tensor)->type, (int)tensor.ndim()};
  for (size_t axis = 0; axis < std::min<size_t>(tensor.ndim(), VH_MAX_AXES); axis++)
    job.lengths[axis] = tensor.shape(axis), job.strides[axis] = tensor.stride(axis);
  job.to_type = array.element->type, job.tolerance = rounding, job.name = form.name.c_str();

  const bool on_gpu = array.is_on_gpu();
  const bool by_gpu = on_gpu || (context_.ordinal >= 0 && is_worth_staging(tensor));
  vh_context *context = by_gpu ? context_.pointer : context_.on_host();
  if (by_gpu && !(on_gpu && latest_->has_streams)) {
    vh_buffer &buffer = buffers_.emplace_back();
    run([&] {
      return vh_buffer_create(context, tensor.size() * array.element->bits / 8, &buffer);
    });
    array.data = address_or_nothing(buffer.data);
  } else {
    Framework &maker = on_gpu ? *latest_ : Framework::numpy();
    const bool is_bfloat = array.element->type == VH_ELEMENT_BFLOAT16; /* which NumPy lacks */
    Array copy = maker.allocate({array.lengths(tensor.ndim()), nb::tuple()},
                                is_bfloat ? Element::named("uint16") : *array.element,
                                on_gpu ? context_.ordinal : -1);
    array.data = copy.data;
    if (on_gpu)
      keep(std::move(copy)); /* `object` remains what the stream has yet to read */
    else
      array.object = std::move(copy.object);
  }
  job.to = array.data, array.is_copy = true;
  run([&] { return vh_context_convert(context, &job); });
}

nb::object Call::input(nb::handle given, const Form &form) {
  if (given.is_none()) return nb::none();
  latest_ = &Framework::of_array(given);
  Array array{nb::borrow(given)};
  import(array, form);
  const Element *element = array.element;
  array.fit(form);
  if (array.is_on_gpu()) order_with(*latest_);
  array.data = address_or_nothing(array.tensor.size() ? array.tensor.data() : nullptr);
  /* A call might overwrite a view as it reads it. */
  if (array.element != element || !array.has_layout(form.packed_from) ||
      Handle::is_shown(array.data))
    convert(array, form);
  return keep(std::move(array));
}

nb::object Call::lead(nb::handle given, const Form &form) {
  if (given.is_none()) fail(PyExc_TypeError, std::string("`") + form.name.c_str() + "` is None");
  nb::object array = input(given, form);
  framework = latest_->results;
  on_device = framework == latest_ && nb::inst_ptr<Array>(array)->is_on_gpu();
  if (!habit_.fixed && framework == latest_)
    habit_.framework = framework, habit_.on_device = on_device;
  return array;
}

nb::object Call::lead_weakly(nb::handle given, const Form &form) {
  nb::object array = input(given, form);
  if (array.is_none() || habit_.fixed || latest_->results == &Framework::numpy()) return array;
  const bool is_on_gpu = nb::inst_ptr<Array>(array)->is_on_gpu();
  if (is_on_gpu || !on_device) framework = latest_, on_device = is_on_gpu;
  return array;
}

void Call::refuse_gradient(nb::handle array, nb::str name) const {
  if (!array.is_none() && !latest_->refuse_gradient.is_none())
    latest_->refuse_gradient(array, name);
}

uintptr_t Call::columns(nb::tuple arrays, nb::tuple forms, nb::tuple batch_shape) {
  for (size_t i = 0; i < std::min(arrays.size(), std::size(columns_)); i++) {
    const nb::tuple buffer = forms[i];
    const Form form = {nb::borrow<nb::str>(buffer[0]), nb::borrow<nb::tuple>(buffer[1]),
                       nb::borrow<nb::tuple>(batch_shape + buffer[2]), 0};
    const nb::object array = input(arrays[i], form);
    refuse_gradient(arrays[i], form.name);
    columns_[i] = array.is_none() ? nullptr : nb::inst_ptr<Array>(array)->data;
  }
  return (uintptr_t)columns_;
}

nb::object Call::pack(nb::list items) {
  std::string bytes;
  for (nb::handle item : items) {
    if (!nb::inst_check(item)) fail(PyExc_TypeError, "only structs can be packed");
    bytes.append(nb::inst_ptr<const char>(item), nb::type_size(item.type()));
  }
  const nb::bytearray packed(bytes.data(), bytes.size());
  return keep(Array{packed, const_cast<void *>(packed.data())});
}
