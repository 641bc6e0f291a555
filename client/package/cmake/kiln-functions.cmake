# kiln_embed and kiln_add_bundle, which docs/reference/cmake.md describes.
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

# The relative paths of the files to embed, in order.
function(_kiln_list_files call directory out)
    string(REGEX REPLACE "([[*?])" "[\\1]" pattern "${directory}")
    file(GLOB_RECURSE found FOLLOW_SYMLINKS RELATIVE "${directory}" CONFIGURE_DEPENDS "${pattern}/*")
    list(FILTER found EXCLUDE REGEX "(^|/)[.#]|~$|\\.(bak|orig|rej|swp)$")
    foreach(file IN LISTS found)
        # CMake, Make or Ninja would misread these. A semicolon gives parts that do not exist.
        if(file MATCHES "[][;:|\\\"\n]" OR NOT EXISTS "${directory}/${file}")
            message(FATAL_ERROR "${call}: cannot embed ${directory}/${file}: it is a broken link, "
                "or its name has a newline or one of ; : | [ ] \\ \"")
        endif()
    endforeach()
    set(${out} "${found}" PARENT_SCOPE)
endfunction()

function(_kiln_symbol name file out)
    string(REGEX REPLACE "\\.cu$" "" stem "${file}")
    string(MAKE_C_IDENTIFIER "${name}_${stem}" symbol)
    set(${out} ${symbol} PARENT_SCOPE)
endfunction()

# Writes NAME.h, and the tables that embed.cmake puts after the files' texts.
function(_kiln_write_declarations call name files options work)
    set(tables "static const char *const options[] = {\n")
    set(option_count 0)
    foreach(option IN LISTS options)
        if(NOT option STREQUAL "")
            _kiln_c_string("${option}" option)
            string(APPEND tables "    ${option},\n")
            math(EXPR option_count "${option_count} + 1")
        endif()
    endforeach()
    string(APPEND tables "    NULL};\n\nstatic const kiln_header headers[] = {\n")
    list(LENGTH files file_count)

    set(declarations "")
    set(sources "")
    set(symbols "")
    set(index 0)
    foreach(file IN LISTS files)
        _kiln_c_string("${file}" quoted)
        string(APPEND tables "    {${quoted}, text_${index}},\n")
        if(file MATCHES "\\.cu$")
            _kiln_symbol(${name} "${file}" symbol)
            if(symbol IN_LIST symbols)
                message(FATAL_ERROR "${call}: ${file} and another file would both be ${symbol}; rename one")
            endif()
            list(APPEND symbols ${symbol})
            string(APPEND declarations
                "extern const kiln_source ${symbol} __attribute__((visibility(\"hidden\")));\n")
            string(APPEND sources "\nconst kiln_source ${symbol} = {\n"
                "    sizeof(kiln_source), KILN_ANY_TOOLKIT_DIR, ${quoted}, text_${index}, 0, NULL,\n"
                "    options, ${option_count}, headers, ${file_count}};\n")
        endif()
        math(EXPR index "${index} + 1")
    endforeach()

    _kiln_write("${work}/tables.txt" "${tables}};\n${sources}")
    _kiln_write("${work}/include/${name}.h" "/* Written by kiln_embed. */
#ifndef KILN_EMBEDDED_${name}
#define KILN_EMBEDDED_${name}

#include <kiln.h>

#ifdef __cplusplus
extern \"C\" {
#endif

${declarations}
#ifdef __cplusplus
}
#endif

#endif
")
endfunction()

function(kiln_embed name)
    set(call "kiln_embed(${name})")
    cmake_parse_arguments(PARSE_ARGV 1 arg "" "TARGET;DIRECTORY" "OPTIONS")
    if(NOT name MATCHES "^[A-Za-z_][A-Za-z0-9_]*$" OR name MATCHES "^(TARGET|DIRECTORY|OPTIONS|kiln)$")
        message(FATAL_ERROR "${call}: the first argument must be a name for the generated header: "
            "a C identifier other than kiln")
    elseif(DEFINED arg_UNPARSED_ARGUMENTS)
        message(FATAL_ERROR "${call}: unknown arguments: ${arg_UNPARSED_ARGUMENTS}")
    elseif(NOT DEFINED arg_TARGET OR NOT DEFINED arg_DIRECTORY)
        message(FATAL_ERROR "${call}: TARGET and DIRECTORY are required")
    elseif(NOT TARGET "${arg_TARGET}")
        message(FATAL_ERROR "${call}: there is no target ${arg_TARGET}")
    elseif(TARGET kiln_embed_${name})
        message(FATAL_ERROR "${call}: another call has that name")
    elseif(arg_OPTIONS MATCHES "\\$<")
        message(FATAL_ERROR "${call}: OPTIONS cannot have generator expressions")
    endif()
    get_target_property(type ${arg_TARGET} TYPE)
    if(NOT type MATCHES "^(EXECUTABLE|(SHARED|MODULE|STATIC)_LIBRARY)$")
        message(FATAL_ERROR "${call}: ${arg_TARGET} must be an executable, or a shared, module or static library")
    endif()
    _kiln_source_extension("${call}" extension)

    get_filename_component(directory "${arg_DIRECTORY}" ABSOLUTE)
    string(FIND "${CMAKE_CURRENT_BINARY_DIR}/" "${directory}/" position)
    if(NOT IS_DIRECTORY "${directory}")
        message(FATAL_ERROR "${call}: there is no directory ${directory}")
    elseif(position EQUAL 0)
        message(FATAL_ERROR "${call}: ${directory} holds the build directory; give the kernels a folder of their own")
    endif()
    _kiln_list_files("${call}" "${directory}" files)
    if(NOT files MATCHES "\\.cu(;|$)")
        message(FATAL_ERROR "${call}: ${directory} has no .cu file")
    endif()

    set(objects kiln_embed_${name})
    set(work "${CMAKE_CURRENT_BINARY_DIR}/${objects}.files")
    set(source "${work}/${name}.${extension}")
    _kiln_write_declarations("${call}" ${name} "${files}" "${arg_OPTIONS}" "${work}")
    _kiln_write("${work}/files.txt" "${directory};${files}")
    list(TRANSFORM files PREPEND "${directory}/" OUTPUT_VARIABLE paths)
    get_property(scripts GLOBAL PROPERTY _KILN_SCRIPTS)
    add_custom_command(OUTPUT "${source}"
        COMMAND "${CMAKE_COMMAND}" "-DNAME=${name}" "-DWORK=${work}" "-DOUTPUT=${source}"
            -P "${scripts}/embed.cmake"
        DEPENDS ${paths} "${work}/files.txt" "${work}/tables.txt" "${scripts}/embed.cmake"
        COMMENT "Embedding ${name}" VERBATIM)

    # A library of its own lets the target be in another directory, and lets the program that makes
    # a bundle link the very same object.
    add_library(${objects} OBJECT "${source}")
    target_include_directories(${objects} PRIVATE "${work}/include"
        "$<TARGET_PROPERTY:kiln::kiln,INTERFACE_INCLUDE_DIRECTORIES>")
    target_compile_options(${objects} PRIVATE -w)
    set_target_properties(${objects} PROPERTIES POSITION_INDEPENDENT_CODE ON EXCLUDE_FROM_ALL ON
        _KILN_TARGET ${arg_TARGET} _KILN_FILES "${files}" _KILN_OPTIONS "${arg_OPTIONS}"
        _KILN_INCLUDE "${work}/include")
    target_sources(${arg_TARGET} PRIVATE "$<TARGET_OBJECTS:${objects}>")
    target_include_directories(${arg_TARGET} PRIVATE "${work}/include")
endfunction()

# Spells "f <a ,b>" as kiln_program_kernel does, "f<a, b>". The arguments stay as they are, since
# that function does not change them either.
function(_kiln_spell_kernel typed out)
    string(STRIP "${typed}" typed)
    set(${out} "${typed}" PARENT_SCOPE)
    if(NOT typed MATCHES "^([^<]+)<(.*)>$")
        return()
    endif()
    set(rest "${CMAKE_MATCH_2}")
    string(STRIP "${CMAKE_MATCH_1}" spelled)
    string(APPEND spelled "<")
    set(argument "")
    set(depth 0)
    while(rest MATCHES "^('\\\\?.'|<<|.)(.*)$")
        set(token "${CMAKE_MATCH_1}")
        set(rest "${CMAKE_MATCH_2}")
        if(token STREQUAL "," AND depth EQUAL 0)
            string(STRIP "${argument}" argument)
            string(APPEND spelled "${argument}, ")
            set(argument "")
            continue()
        elseif(token MATCHES "^[<({]$")
            math(EXPR depth "${depth} + 1")
        elseif(token MATCHES "^[>)}]$" AND depth GREATER 0)
            math(EXPR depth "${depth} - 1")
        endif()
        string(APPEND argument "${token}")
    endwhile()
    string(STRIP "${argument}" argument)
    set(${out} "${spelled}${argument}>" PARENT_SCOPE)
endfunction()

# Turns the groups "SOURCE file [KERNELS kernel...]" into rows for compile_kernels.c.
function(_kiln_kernel_rows call embedded words out)
    get_target_property(files kiln_embed_${embedded} _KILN_FILES)
    list(FILTER files INCLUDE REGEX "\\.cu$")
    set(rows "")
    set(previous "")
    set(state start)
    # The extra word ends the last group.
    list(APPEND words SOURCE)
    foreach(word IN LISTS words)
        if(state STREQUAL "wants_file")
            if(NOT word IN_LIST files)
                list(JOIN files ", " files)
                message(FATAL_ERROR "${call}: SOURCE must be followed by one of: ${files}")
            endif()
            _kiln_symbol(${embedded} "${word}" symbol)
            set(state has_file)
        elseif(word STREQUAL "SOURCE")
            if(previous STREQUAL "KERNELS")
                message(FATAL_ERROR "${call}: KERNELS must be followed by a kernel")
            elseif(state STREQUAL "has_file")
                string(APPEND rows "    {&${symbol}, NULL},\n")
            endif()
            set(state wants_file)
        elseif(word STREQUAL "KERNELS" AND NOT state STREQUAL "start")
            set(state in_kernels)
        elseif(state STREQUAL "in_kernels")
            _kiln_spell_kernel("${word}" kernel)
            _kiln_c_string("${kernel}" kernel)
            string(APPEND rows "    {&${symbol}, ${kernel}},\n")
        else()
            message(FATAL_ERROR "${call}: expected SOURCE <file> KERNELS <kernel>..., and found ${word}")
        endif()
        set(previous "${word}")
    endforeach()
    set(${out} "${rows}" PARENT_SCOPE)
endfunction()

# `out_report` gets what `kiln --version` prints, which names the library and the headers.
function(_kiln_find_nvrtc call choice out_library out_report)
    get_property(prefix GLOBAL PROPERTY _KILN_PREFIX)
    set(command "${prefix}/bin/kiln" --version)
    if(NOT choice STREQUAL "")
        get_filename_component(choice "${choice}" ABSOLUTE)
        list(PREPEND command "${CMAKE_COMMAND}" -E env "KILN_NVRTC=${choice}")
    endif()
    execute_process(COMMAND ${command} OUTPUT_VARIABLE report ERROR_VARIABLE report RESULT_VARIABLE status)
    if(NOT report MATCHES "\n(NVRTC [0-9.]+): ([^\n]+)")
        message(FATAL_ERROR "${call}: found no NVRTC; set the CMake variable KILN_NVRTC to a "
            "libnvrtc.so or a toolkit. ${prefix}/bin/kiln --version gave (${status}):\n${report}")
    endif()
    message(STATUS "${call}: ${CMAKE_MATCH_1}, ${CMAKE_MATCH_2}")
    set(${out_library} "${CMAKE_MATCH_2}" PARENT_SCOPE)
    set(${out_report} "${report}" PARENT_SCOPE)
endfunction()

# The path of `file` beside the target, for each configuration. Before CMake 3.20 a command's output
# cannot use $<TARGET_FILE_DIR>, so this follows CMake's rules for that directory.
function(_kiln_paths_beside call target file out)
    get_target_property(type ${target} TYPE)
    get_target_property(binary_dir ${target} BINARY_DIR)
    set(property LIBRARY_OUTPUT_DIRECTORY)
    if(type STREQUAL "EXECUTABLE")
        set(property RUNTIME_OUTPUT_DIRECTORY)
    elseif(type STREQUAL "STATIC_LIBRARY")
        set(property ARCHIVE_OUTPUT_DIRECTORY)
    endif()
    get_property(is_multi_config GLOBAL PROPERTY GENERATOR_IS_MULTI_CONFIG)
    set(configs "${CMAKE_BUILD_TYPE}")
    if(is_multi_config)
        set(configs "${CMAKE_CONFIGURATION_TYPES}")
    elseif(configs STREQUAL "")
        set(configs NOCONFIG)
    endif()

    set(paths "")
    foreach(config IN LISTS configs)
        string(TOUPPER "${config}" upper)
        get_target_property(directory ${target} ${property}_${upper})
        if(NOT directory)
            get_target_property(directory ${target} ${property})
            if(NOT directory)
                set(directory .)
            endif()
            if(is_multi_config AND NOT directory MATCHES "\\$<")
                string(APPEND directory "/${config}")
            endif()
        endif()
        string(REGEX REPLACE "^NOCONFIG$" "" config "${config}")
        string(REPLACE "$<CONFIG>" "${config}" directory "${directory}")
        string(REPLACE "$<0:>" "" directory "${directory}")
        if(directory MATCHES "\\$<")
            message(FATAL_ERROR "${call}: the ${property} of ${target} has a generator expression; give OUTPUT")
        endif()
        get_filename_component(path "${directory}/${file}" ABSOLUTE BASE_DIR "${binary_dir}")
        list(APPEND paths "${path}")
    endforeach()
    list(REMOVE_DUPLICATES paths)
    set(${out} "${paths}" PARENT_SCOPE)
endfunction()

function(_kiln_warn_of_options call options)
    foreach(option IN LISTS options)
        if(option MATCHES "^--?(lineinfo|generate-line-info|G|device-debug|dlto|dlink-time-opt|optix-ir)$")
            message(WARNING "${call}: ${option} puts paths in the code, so the bundle may not hit "
                "in another directory or on another machine")
        elseif(option MATCHES "^(-I|--include-path)")
            message(WARNING "${call}: the headers under ${option} are not embedded, so the bundle "
                "hits only where they are at that path, and is not rebuilt when they change")
        endif()
    endforeach()
endfunction()

function(kiln_add_bundle name)
    set(call "kiln_add_bundle(${name})")
    set(keywords FROM OUTPUT NVRTC ARCHITECTURES SOURCE KERNELS)
    cmake_parse_arguments(PARSE_ARGV 1 arg "" "FROM;OUTPUT;NVRTC" "ARCHITECTURES;SOURCE;KERNELS")
    if(NOT name MATCHES "^[A-Za-z0-9_][A-Za-z0-9_.+-]*$" OR name IN_LIST keywords)
        message(FATAL_ERROR "${call}: the first argument must be a name for the bundle, such as kernels")
    elseif(DEFINED arg_UNPARSED_ARGUMENTS)
        message(FATAL_ERROR "${call}: unknown arguments: ${arg_UNPARSED_ARGUMENTS}")
    elseif(DEFINED arg_KEYWORDS_MISSING_VALUES)
        message(FATAL_ERROR "${call}: no value follows ${arg_KEYWORDS_MISSING_VALUES}")
    elseif(NOT DEFINED arg_FROM OR NOT DEFINED arg_ARCHITECTURES OR NOT DEFINED arg_SOURCE)
        message(FATAL_ERROR "${call}: FROM, ARCHITECTURES and SOURCE are required")
    elseif(NOT TARGET "kiln_embed_${arg_FROM}")
        message(FATAL_ERROR "${call}: FROM must name an earlier kiln_embed, and ${arg_FROM} does not")
    elseif(TARGET ${name}_bundle)
        message(FATAL_ERROR "${call}: there is already a target ${name}_bundle")
    elseif(ARGN MATCHES "\\$<")
        message(FATAL_ERROR "${call}: the arguments cannot have generator expressions")
    elseif(CMAKE_CROSSCOMPILING AND NOT CMAKE_SYSTEM_PROCESSOR STREQUAL CMAKE_HOST_SYSTEM_PROCESSOR)
        message(FATAL_ERROR "${call}: a bundle needs the NVRTC that will use it, so it cannot be cross-compiled")
    endif()
    _kiln_source_extension("${call}" extension)
    set(objects kiln_embed_${arg_FROM})
    get_target_property(target ${objects} _KILN_TARGET)
    get_target_property(include ${objects} _KILN_INCLUDE)
    get_target_property(options ${objects} _KILN_OPTIONS)
    _kiln_warn_of_options("${call}" "${options}")

    # cmake_parse_arguments does not keep which kernels follow which source.
    set(groups "")
    set(keyword "")
    foreach(word IN LISTS ARGN)
        if(word IN_LIST keywords)
            set(keyword ${word})
        endif()
        if(keyword MATCHES "^(SOURCE|KERNELS)$" AND NOT word STREQUAL "")
            list(APPEND groups "${word}")
        endif()
    endforeach()
    _kiln_kernel_rows("${call}" ${arg_FROM} "${groups}" rows)
    set(architectures "")
    string(REPLACE "\\;" ";" arg_ARCHITECTURES "${arg_ARCHITECTURES}")
    foreach(architecture IN LISTS arg_ARCHITECTURES)
        if(NOT architecture MATCHES "^((sm|compute)_)?[0-9]+(\\.[0-9])?[af]?$")
            message(FATAL_ERROR "${call}: '${architecture}' is not an architecture such as sm_90")
        endif()
        string(APPEND architectures "\"${architecture}\", ")
    endforeach()

    if(DEFINED arg_OUTPUT)
        get_filename_component(outputs "${arg_OUTPUT}" ABSOLUTE BASE_DIR "${CMAKE_CURRENT_BINARY_DIR}")
    else()
        _kiln_paths_beside("${call}" ${target} ${name}.kiln outputs)
    endif()
    # In the cache, so that configuring again from another shell keeps the choice.
    if(NOT DEFINED KILN_NVRTC)
        set(KILN_NVRTC "$ENV{KILN_NVRTC}" CACHE PATH "The libnvrtc.so or toolkit for Kiln's bundles")
    endif()
    if(NOT DEFINED arg_NVRTC)
        set(arg_NVRTC "${KILN_NVRTC}")
    endif()
    _kiln_find_nvrtc("${call}" "${arg_NVRTC}" nvrtc report)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${nvrtc}")

    set(compiler kiln_compile_${name})
    set(work "${CMAKE_CURRENT_BINARY_DIR}/${compiler}.files")
    get_property(scripts GLOBAL PROPERTY _KILN_SCRIPTS)
    get_property(prefix GLOBAL PROPERTY _KILN_PREFIX)
    # A package manager can replace the library with one that is older than the bundle.
    file(TIMESTAMP "${nvrtc}" modified UTC)
    _kiln_write("${work}/nvrtc.txt" "${report}${modified}\n")
    _kiln_write("${work}/outputs.txt" "${outputs}")
    _kiln_write("${work}/main.${extension}" "/* Written by kiln_add_bundle. */
#include <compile_kernels.c>
#include <${arg_FROM}.h>

static const struct kernel kernels[] = {
${rows}};
static const char *const architectures[] = {${architectures}};

int main(void) {
    return compile_kernels(kernels, sizeof kernels / sizeof *kernels, architectures,
                           sizeof architectures / sizeof *architectures);
}
")
    add_executable(${compiler} EXCLUDE_FROM_ALL "${work}/main.${extension}" "$<TARGET_OBJECTS:${objects}>")
    target_include_directories(${compiler} PRIVATE "${include}" "${scripts}")
    target_compile_options(${compiler} PRIVATE -w)
    target_link_libraries(${compiler} PRIVATE kiln::kiln)
    # It runs from the build tree, whatever the project has chosen for its own programs.
    set_target_properties(${compiler} PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${work}" C_STANDARD 99
        SKIP_BUILD_RPATH OFF BUILD_WITH_INSTALL_RPATH OFF)

    add_custom_command(OUTPUT ${outputs}
        COMMAND "${CMAKE_COMMAND}" "-DKILN=${prefix}/bin/kiln" "-DCOMPILER=$<TARGET_FILE:${compiler}>"
            "-DNVRTC=${nvrtc}" "-DWORK=${work}" -P "${scripts}/bundle.cmake"
        DEPENDS ${compiler} "${nvrtc}" "${work}/nvrtc.txt" "${scripts}/bundle.cmake"
        COMMENT "Compiling the kernels of ${name}.kiln" VERBATIM)
    add_custom_target(${name}_bundle DEPENDS ${outputs})
    add_dependencies(${target} ${name}_bundle)
    list(GET outputs 0 output)
    set_target_properties(${name}_bundle PROPERTIES KILN_FILE "${output}")
endfunction()
