# The in-process stub is a program of its own, built with none of the usual flags, and embedded.
set(stub_folder ${PROJECT_SOURCE_DIR}/arch/x86_64/stub)
file(GLOB stub_sources CONFIGURE_DEPENDS ${stub_folder}/*.c ${stub_folder}/*.S)
list(REMOVE_ITEM YORE_SOURCES ${stub_sources})

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(stub_image ${PROJECT_BINARY_DIR}/stub.bin)
  file(GLOB stub_headers ${stub_folder}/*.h)
  add_custom_command(
    OUTPUT ${stub_image}
    COMMAND ${CMAKE_C_COMPILER} -std=gnu11 -O2 -Wall -Wextra -D_GNU_SOURCE -I${PROJECT_SOURCE_DIR}
      -ffreestanding -mgeneral-regs-only -fno-strict-aliasing -fno-pie -fno-stack-protector
      -fcf-protection=none -fno-asynchronous-unwind-tables -U_FORTIFY_SOURCE -nostdlib -static
      -Wl,--build-id=none,--oformat=binary,-e,0,-T,${stub_folder}/link.ld
      ${stub_sources} -o ${stub_image}
    DEPENDS ${stub_sources} ${stub_headers} ${stub_folder}/link.ld
      ${PROJECT_SOURCE_DIR}/arch/stub_area.h ${PROJECT_SOURCE_DIR}/model/syscall.h
    COMMENT "Building the in-process stub"
    VERBATIM)
  set_source_files_properties(arch/x86_64/stub_image.S PROPERTIES
    OBJECT_DEPENDS ${stub_image} COMPILE_DEFINITIONS STUB_IMAGE="${stub_image}")
endif()
