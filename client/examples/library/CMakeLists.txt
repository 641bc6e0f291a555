cmake_minimum_required(VERSION 3.16)
project(vecops CXX)

find_package(kiln 0.1 REQUIRED)
set(VECOPS_KILN kiln::static CACHE STRING "kiln::static or kiln::kiln")

add_library(vecops SHARED vecops.cpp)
target_compile_features(vecops PUBLIC cxx_std_17)
target_link_libraries(vecops PRIVATE ${VECOPS_KILN})
set_target_properties(vecops PROPERTIES
    CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON INSTALL_RPATH $ORIGIN)

kiln_embed(kernels TARGET vecops DIRECTORY kernels OPTIONS -std=c++17)
kiln_add_bundle(vecops FROM kernels ARCHITECTURES sm_80 sm_90
    SOURCE axpy.cu KERNELS "axpy<float, 4>" "axpy<double, 4>"
    SOURCE sum.cu KERNELS "sum<float>" "sum<double>")

add_executable(vecops-cubins main.cpp)
target_link_libraries(vecops-cubins PRIVATE vecops)
set_target_properties(vecops-cubins PROPERTIES INSTALL_RPATH $ORIGIN/../lib)

install(TARGETS vecops vecops-cubins LIBRARY DESTINATION lib RUNTIME DESTINATION bin)
install(FILES $<TARGET_PROPERTY:vecops_bundle,KILN_FILE> DESTINATION lib)
