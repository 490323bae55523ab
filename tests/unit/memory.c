#include "base/memory.h"

#include <string.h>

#include "base/random.h"
#include "support/devices.h"

static void warm_blocks_come_back_zeroed_and_stay_under_the_peak(void **state)
{
    enum { SLOTS = 6 };
    sb_error err;
    sb_host host;
    sb_host_init(&host, 1, (size_t)64 << 20);
    sb_keep_warm(&host, true);
    uint8_t *blocks[SLOTS] = {0};
    uint64_t seed = 3;
    for (int step = 0; step < 100; step++) {
        const size_t slot = sb_random(&seed) % SLOTS, bytes = (1 + sb_random(&seed) % 4) << 19;
        sb_free(blocks[slot]);
        assert_non_null(blocks[slot] = sb_alloc(&host, bytes, 1, "a test", &err));
        assert_true(blocks[slot][0] == 0 && memcmp(blocks[slot], blocks[slot] + 1, bytes - 1) == 0);
        memset(blocks[slot], 1, bytes);
        assert_true(host.used_bytes + host.spare_bytes <= host.peak_bytes);
    }
    assert_null(sb_alloc(&host, 64, 1 << 20, "too much", &err));
    assert_non_null(strstr(err.message, "--memory"));
    for (int slot = 0; slot < SLOTS; slot++)
        sb_free(blocks[slot]);
    sb_keep_warm(&host, false);
    assert_int_equal(host.used_bytes + host.spare_bytes, 0);
    sb_host_finish(&host);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(warm_blocks_come_back_zeroed_and_stay_under_the_peak)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
