# libiberty demangles C++ and Rust names; zlib expands compressed debug sections.
foreach(name iberty z)
  find_library(LIBRARY_${name} ${name} REQUIRED)
  list(APPEND YORE_LIBRARIES ${LIBRARY_${name}})
endforeach()
