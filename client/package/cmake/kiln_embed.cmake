# kiln_embed, at configure time. embed_step.cmake is its build step.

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

# Writes NAME.h, and the tables that embed_step.cmake puts after the files' texts.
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
            -P "${scripts}/embed_step.cmake"
        DEPENDS ${paths} "${work}/files.txt" "${work}/tables.txt" "${scripts}/embed_step.cmake"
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
