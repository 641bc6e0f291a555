# The build step of kiln_add_bundle:
# cmake -DKILN=... -DCOMPILER=... -DNVRTC=... -DWORK=... -P bundle_step.cmake
cmake_minimum_required(VERSION 3.16)

# The builder's settings could send the kernels to another cache, or become part of their keys.
# Those that only limit the machine's load stay.
execute_process(COMMAND "${CMAKE_COMMAND}" -E environment OUTPUT_VARIABLE environment)
string(REGEX MATCHALL "\nKILN_[A-Z_]+" variables "\n${environment}")
list(TRANSFORM variables STRIP)
list(REMOVE_ITEM variables KILN_WORKERS KILN_WORKER_MEMORY KILN_TIMEOUT)
# These are the variables of proto/environment.c, which NVRTC reads.
list(APPEND variables AS_SECURE_LOG_FILE CAN_FINALIZE_DEBUG DUMP_KNOBS_TO_FILE EDG_BASE
    EDG_MODULES_PATH FINALIZER_CUBIE FINALIZER_USE_LEGACY_ELF_BUILDER LIBNVVM_NVVM_VERSION
    LLVM_OVERRIDE_PRODUCER NVJITLINK_TRACE_MESSAGES NVRTCWIZ NVRTC_APPEND_FLAGS NVVM_IR_VER_CHK
    NV_NVVM_VERSION)
foreach(variable IN LISTS variables)
    unset(ENV{${variable}})
endforeach()

set(scratch "${WORK}/scratch")
set(ENV{KILN_CONFIG} "${scratch}/kiln.conf")
set(ENV{KILN_CACHE_PATH} "${scratch}/cache")
set(ENV{KILN_NVRTC} "${NVRTC}")
set(ENV{KILN_REMOTE} off)
set(ENV{KILN_MAX_SIZE} 0)
set(ENV{KILN_PCH} 0)
set(ENV{KILN_COMPILE_AHEAD} 0)
# If the build is interrupted, nothing stops the daemon.
set(ENV{KILN_IDLE_TIMEOUT} 10)

# Does nothing after a failure. NVRTC looks for headers in the working directory, so that is empty.
function(run)
    if(status EQUAL 0)
        execute_process(COMMAND ${ARGN} WORKING_DIRECTORY "${scratch}/empty" OUTPUT_QUIET
            RESULT_VARIABLE status)
        set(status "${status}" PARENT_SCOPE)
    endif()
endfunction()

file(READ "${WORK}/outputs.txt" outputs)
file(REMOVE ${outputs})
file(MAKE_DIRECTORY "${scratch}/empty")
file(WRITE "${scratch}/kiln.conf" "")
set(status 0)
# An interrupted build leaves its daemon and entries, and the store of a directory on a network file
# system is elsewhere, so a new directory is not enough.
run("${KILN}" stop)
run("${KILN}" clear --all)
run("${COMPILER}")
run("${KILN}" export --no-source -o "${scratch}/bundle.kiln")
execute_process(COMMAND "${KILN}" stop OUTPUT_QUIET)

if(status EQUAL 0)
    foreach(output IN LISTS outputs)
        configure_file("${scratch}/bundle.kiln" "${output}" COPYONLY)
    endforeach()
endif()
file(REMOVE_RECURSE "${scratch}")
if(NOT status EQUAL 0)
    list(GET outputs 0 output)
    message(FATAL_ERROR "kiln_add_bundle: cannot make ${output}")
endif()
