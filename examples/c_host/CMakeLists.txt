cmake_minimum_required(VERSION 3.21)
project(host C)

find_package(topobayes REQUIRED)
add_executable(host host.c)
target_link_libraries(host PRIVATE topobayes::topobayes)
add_executable(marks_host marks_host.c)
target_link_libraries(marks_host PRIVATE topobayes::topobayes)
