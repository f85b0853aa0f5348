# SPDX-License-Identifier: MIT
"""A preloaded library that offsets one clock of a process."""

import subprocess

# Adds the seconds in the file $CLOCK_OFFSET_FILE, which a test may replace at any time.
SOURCE = """
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define REALTIME (clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE)
#define BOOTTIME (clock == CLOCK_BOOTTIME)

int clock_gettime(clockid_t clock, struct timespec *now)
{
    int (*real)(clockid_t, struct timespec *) = dlsym(RTLD_NEXT, __func__);
    int status = real(clock, now), seconds = 0;

    if (IS_SELECTED) {
        FILE *file = fopen(getenv("CLOCK_OFFSET_FILE"), "r");

        if (fscanf(file, "%d", &seconds) == 1)
            now->tv_sec += seconds;
        fclose(file);
    }
    return status;
}
"""


def build_clock_setter(directory, clock):
    """Return set_offset(host, seconds), which returns the environment for a process on host.

    clock is "REALTIME" or "BOOTTIME".
    """
    library = directory / "clock.so"
    command = ["cc", "-D_GNU_SOURCE", f"-DIS_SELECTED={clock}", "-shared", "-fPIC", "-xc", "-"]
    subprocess.run([*command, "-o", library], input=SOURCE, text=True, check=True)

    def set_offset(host, seconds):
        (directory / "next").write_text(str(seconds))
        (directory / "next").replace(directory / host)
        return {"LD_PRELOAD": str(library), "CLOCK_OFFSET_FILE": str(directory / host)}

    return set_offset
