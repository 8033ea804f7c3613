# Defines paddle_lite::minizip if zlib's minizip is found. Distributions ship no CMake package for it.
find_path(MINIZIP_INCLUDE_DIR minizip/unzip.h)
find_library(MINIZIP_LIBRARY minizip)
if(MINIZIP_INCLUDE_DIR AND MINIZIP_LIBRARY AND NOT TARGET paddle_lite::minizip)
  add_library(paddle_lite::minizip UNKNOWN IMPORTED)
  set_target_properties(paddle_lite::minizip PROPERTIES
    IMPORTED_LOCATION ${MINIZIP_LIBRARY} INTERFACE_INCLUDE_DIRECTORIES ${MINIZIP_INCLUDE_DIR})
endif()
