#pragma once
#include <cstdbool>
