cmake_minimum_required(VERSION 3.16)
project(launch C)
find_package(tilec 0.1 REQUIRED)

add_custom_command(OUTPUT add.ptx DEPENDS add.tile
  COMMAND tilec::command ${CMAKE_SOURCE_DIR}/add.tile --arch sm_80 -o add.ptx)

foreach(library tilert tilert_static tilec)
  add_executable(with_${library} launch.c)
  target_link_libraries(with_${library} tilec::${library})
endforeach()
target_compile_definitions(with_tilec PRIVATE COMPILE)
add_custom_target(kernels ALL DEPENDS add.ptx)
