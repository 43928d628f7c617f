/* The x86-64 numbering of the syscall table. */
#pragma once

#include "model/syscall.h"

/* NULL for a number that the table does not know, and for the x32 calls. */
const struct syscall_info *x86_syscall_by_number(uint64_t number);
