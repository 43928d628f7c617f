# Unicorn is loaded only for an AArch64 recording, so only its headers are wanted here.
find_path(UNICORN_HEADERS unicorn/unicorn.h REQUIRED)
