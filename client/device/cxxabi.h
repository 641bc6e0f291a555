/* Only a host has what this header declares. It is here so that shared headers can include it. */
#pragma once
#include <kiln_std/host_code>
