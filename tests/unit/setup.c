#include "cache/digest.h"
#include "tests/support/test.h"

void test_setup(void) {
    setenv("KILN_CONFIG", "/dev/null", 1);
    ck_assert_int_ge(sodium_init(), 0);
}

void test_teardown(void) {
    remove_tree(test_dir());
}
