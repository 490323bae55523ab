#include "support/devices.h"

#include "device/cpu/cpu.h"

void on_every_device(void (*test)(sb_device *device))
{
    for (sb_cpu_level level = SB_CPU_BASELINE; level <= sb_cpu_best_level(); level++) {
        sb_error err;
        sb_host host;
        sb_device *device = NULL;
        sb_host_init(&host, 3, 0);
        assert_ok(sb_cpu_open(&host, level, &device, &err));
        print_message("  on %s\n", device->name);
        test(device);
        device->memory->close(device);
        assert_int_equal(host.used_bytes, 0);
        sb_host_finish(&host);
    }
}
