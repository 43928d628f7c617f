# The commands that `yore replay` gives to GDB are part of the binary.
set_source_files_properties(${PROJECT_SOURCE_DIR}/cli/debugger.c PROPERTIES
  COMPILE_DEFINITIONS DEBUGGER_SCRIPTS="${PROJECT_SOURCE_DIR}/cli"
  OBJECT_DEPENDS "${PROJECT_SOURCE_DIR}/cli/debugger.gdb;${PROJECT_SOURCE_DIR}/cli/debugger.py")
