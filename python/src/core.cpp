/* core.h and device.h. */
#include "bind.h"

#ifdef _OPENMP
#include <omp.h>
#endif

NAMES(vh_device_kind, "auto", "cpu", "cuda")
NAMES(vh_allocator_kind, "auto", "plain", "cuda_pool", "caching", "callbacks")
NAMES(vh_compute_mode, "shared", "exclusive", "prohibited")

// clang-format off
static void bind_structs(nb::module_ &module) {
  STRUCT(vh_context_options, "ContextOptions",
         IN(device) IN(ordinal) IN(stream) IN(allocator) IN(threads) IN(memory_limit_bytes)
         IN(cache_limit_bytes))
  STRUCT(vh_context_info, "ContextInfo",
         OUT(device) OUT(ordinal) OUT(allocator) OUT(threads) OUT(device_name) OUT(why_cpu)
         OUT(bytes_in_use) OUT(peak_bytes) OUT(cached_bytes) OUT(cache_limit_bytes)
         OUT(total_bytes))
  STRUCT(vh_cuda_info, "CudaInfo",
         OUT(device_count) OUT(current_device) OUT(driver_version) OUT(runtime_version)
         OUT(built_version) OUT(architectures))
  STRUCT(vh_device_info, "DeviceInfo",
         OUT(name) OUT(compute_capability) OUT(total_bytes) OUT(free_bytes) OUT(multiprocessors)
         OUT(shared_bytes_per_block) OUT(shared_bytes_per_block_opt_in)
         OUT(shared_bytes_per_multiprocessor) OUT(registers_per_block)
         OUT(registers_per_multiprocessor) OUT(warp_size) OUT(max_threads_per_block)
         OUT(max_threads_per_multiprocessor) OUT(max_blocks_per_multiprocessor) OUT(max_block_size)
         OUT(max_grid_size) OUT(max_texture_1d) OUT(max_texture_2d) OUT(max_texture_3d)
         OUT(texture_alignment_bytes) OUT(texture_pitch_alignment_bytes) OUT(constant_bytes)
         OUT(l2_cache_bytes) OUT(max_pitch_bytes) OUT(clock_khz) OUT(memory_clock_khz)
         OUT(bus_width_bits) OUT(peak_bytes_per_s) OUT(compute_mode) OUT(copy_engines)
         OUT(kernel_timeout) OUT(concurrent_kernels) OUT(integrated) OUT(maps_host_memory)
         OUT(unified_addressing) OUT(double_precision) OUT(memory_pools))
  STRUCT(vh_device_requirements, "DeviceRequirements",
         IN(min_compute_capability) IN(min_total_bytes) IN(min_free_bytes))
}
// clang-format on

void bind_core(nb::module_ &module) {
  bind_structs(module);
  module.def("vh_version", vh_version);
  FUNCTION(vh_context_wait, "context");
  FUNCTION(vh_context_set_memory_limit, "context", "count");
  FUNCTION(vh_context_trim, "context");
  FUNCTION(vh_context_copy, "context", "to", "source", "count");
  module.def(
      "vh_context_get_info",
      [](const Context &context) {
        vh_context_info info = {sizeof info};
        check(vh_context_get_info(context.pointer, &info));
        return info;
      },
      nb::keep_alive<0, 1>()); /* for its strings */

  FUNCTION(vh_cuda_get_info, "info");
  FUNCTION(vh_device_get_info, "ordinal", "info");
  FUNCTION(vh_device_check_requirements, "ordinal", "requirements");
  module.def("vh_device_check_health", [](int ordinal) {
    vh_diagnosis diagnosis = VH_DIAGNOSIS_HEALTHY;
    try {
      run([&] { return vh_device_check_health(ordinal, &diagnosis); });
    } catch (nb::python_error &error) {
      error.value().attr("diagnosis") = vh_diagnosis_name(diagnosis);
      throw;
    }
  });
  module.def("vh_device_select", [](bool in_turn, const vh_device_requirements &requirements) {
    int ordinal = -1;
    const vh_selection selection = in_turn ? VH_SELECT_ROUND_ROBIN : VH_SELECT_BEST;
    run([&] { return vh_device_select(selection, &requirements, &ordinal); });
    return ordinal;
  });

  /* A forked child has none of OpenMP's threads, and would wait for them for ever. */
  module.def("end_idle_threads", [] {
#ifdef _OPENMP
    omp_pause_resource_all(omp_pause_soft);
#endif
  });
}
