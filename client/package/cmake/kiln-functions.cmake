# What kiln_embed and kiln_add_bundle have in common. docs/reference/cmake.md describes them.
#
# A user's options and kernel names reach the build only as C strings in generated files, so no
# shell or build tool reads them.
cmake_policy(VERSION 3.16)

# Functions are global, but the variables of the directory that found Kiln are not.
set_property(GLOBAL PROPERTY _KILN_SCRIPTS "${CMAKE_CURRENT_LIST_DIR}")
set_property(GLOBAL PROPERTY _KILN_PREFIX "${_kiln_prefix}")

function(_kiln_c_string text out)
    # The question mark is escaped because of trigraphs.
    string(REGEX REPLACE "([\\\"?])" "\\\\\\1" text "${text}")
    string(REPLACE "\n" "\\n" text "${text}")
    string(REPLACE "\r" "\\r" text "${text}")
    set(${out} "\"${text}\"" PARENT_SCOPE)
endfunction()

# Leaves a file alone if it has that text, so that configuring again rebuilds nothing.
function(_kiln_write path text)
    file(WRITE "${path}.new" "${text}")
    if(EXISTS "${path}")
        file(SHA256 "${path}" old)
        file(SHA256 "${path}.new" new)
        if(old STREQUAL new)
            file(REMOVE "${path}.new")
            return()
        endif()
    endif()
    file(RENAME "${path}.new" "${path}")
endfunction()

# The generated code is both C and C++, and is compiled as whichever the project has.
function(_kiln_source_extension call out)
    if(NOT TARGET kiln::kiln)
        message(FATAL_ERROR "${call}: call find_package(kiln) in this directory or one above it")
    elseif(CMAKE_C_COMPILER_LOADED)
        set(${out} c PARENT_SCOPE)
    elseif(CMAKE_CXX_COMPILER_LOADED)
        set(${out} cpp PARENT_SCOPE)
    else()
        message(FATAL_ERROR "${call}: the project must enable C or CXX")
    endif()
endfunction()

function(_kiln_symbol name file out)
    string(REGEX REPLACE "\\.cu$" "" stem "${file}")
    string(MAKE_C_IDENTIFIER "${name}_${stem}" symbol)
    set(${out} ${symbol} PARENT_SCOPE)
endfunction()

include("${CMAKE_CURRENT_LIST_DIR}/kiln_embed.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/kiln_add_bundle.cmake")
