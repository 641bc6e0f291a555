#pragma once
#include <cstdarg>
