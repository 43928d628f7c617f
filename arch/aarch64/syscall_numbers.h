/* The AArch64 numbering of the syscall table. */
#pragma once

#include "model/syscall.h"

/* NULL for a number that the table does not know. */
const struct syscall_info *aarch64_syscall_by_number(uint64_t number);
