/* In C++, alignas and alignof are keywords. */
#pragma once
