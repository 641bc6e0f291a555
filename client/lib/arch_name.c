#include "client/lib/arch_name.h"

#include <string.h>
#include <strings.h>

#include "base/text.h"

#define DIGITS "0123456789"

bool arch_name_parse(const char *typed, struct arch_name *ret_name, struct error *err) {
    if (!text_format(ret_name->text, sizeof ret_name->text, "%s", typed))
        return fail(err, ERROR_INVALID, "the architecture is too long; give one such as sm_90");
    const char *number = typed + strspn(typed, " "), *family = "sm";
    if (strncasecmp(number, "compute", strlen("compute")) == 0) family = "compute";
    if (strncasecmp(number, family, strlen(family)) == 0) number += strlen(family);
    number += *number == '_' || *number == '-';

    size_t major = strspn(number, DIGITS);
    bool has_dot = number[major] == '.' && strspn(number + major + 1, DIGITS) == 1;
    const char *minor = number + major + has_dot, *suffix = minor + has_dot;
    const char *variant = *suffix == 'a' || *suffix == 'A'   ? "a"
                          : *suffix == 'f' || *suffix == 'F' ? "f"
                                                             : "";
    const char *rest = suffix + strlen(variant);
    if (major && major <= 3 && !rest[strspn(rest, " ")])
        text_format(ret_name->text, sizeof ret_name->text, "%s_%.*s%.*s%s", family, (int)major,
                    number, has_dot, minor, variant);
    return true;
}
