# An ordinary CUDA project. Nothing in it knows of gputool.
cmake_minimum_required(VERSION 3.20)
project(row_sums LANGUAGES CXX CUDA)
find_package(CUDAToolkit REQUIRED)

add_library(row_sums STATIC row_sums.cu warp.cu)
set_target_properties(row_sums PROPERTIES CUDA_SEPARABLE_COMPILATION ON)

add_executable(test_row_sums test_row_sums.cpp)
target_link_libraries(test_row_sums PRIVATE row_sums CUDA::cudart)

enable_testing()
add_test(NAME one_element COMMAND test_row_sums 1 1)
add_test(NAME ragged_rows COMMAND test_row_sums 37 301)
