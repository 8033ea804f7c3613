# A layer includes only those before it. io and distributed do not know each other.
add_subdirectory(kernels)
add_subdirectory(tensor)
add_subdirectory(ops)
add_subdirectory(interop)
add_subdirectory(io)
add_subdirectory(distributed)
add_subdirectory(offload)
add_subdirectory(training)
