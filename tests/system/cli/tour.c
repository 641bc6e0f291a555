/* The commands of docs/guide/tour.md are run, and must print what the page says. */
#include "tests/system/cache_helpers.h"

/* Without ids, figures, their units, and paths, which differ from run to run. */
static const char *shape_of(const char *text) {
    put_file("shown", text);
    const char *script = "s,(^|[ I])/[^ ]*,\\1PATH,g; s/[0-9a-f]{12,}/ID/g;"
                         "s/\\b[0-9.]+( (B|KiB|MiB|us|ms|s)\\b)?/N/g; s/ +/ /g; s/^ //";
    return RUN("sed", "-E", script, "shown").out;
}

TEST(the_tour_prints_what_the_page_shows) {
    char *page = (char *)get_file(TEST_SOURCE "/docs/guide/tour.md");
    setenv("PATH", format(TEST_BUILD "/bin:%s", getenv("PATH")), 1);
    int commands = 0;
    for (char *at = page; (at = strstr(at, "\n$ ")); commands++) {
        char *command = at + strlen("\n$ "), *shown = strchr(command, '\n');
        char *next = strstr(shown, "\n$ "), *end = strstr(shown, "\n```");
        at = next && next < end ? next : end;
        command = (char *)format("exec 2>&1; %.*s", (int)(shown - command), command);
        const char *printed = shape_of(RUN("sh", "-c", command).out);
        ck_assert_str_eq(printed, shape_of(format("%.*s", (int)(at - shown), shown + 1)));
    }
    ck_assert_int_ge(commands, 10);
}
