cmake_minimum_required(VERSION 3.21)

set(version_file ${CMAKE_CURRENT_LIST_DIR}/../../../VERSION)
file(STRINGS ${version_file} release LIMIT_COUNT 1)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${version_file})
# CMake takes only numbers, and a release may be 1.0.0rc1.
string(REGEX MATCH "^[0-9]+(\\.[0-9]+)*" numbers ${release})
project(widedeep_client VERSION ${numbers} LANGUAGES CXX)
configure_file(version.h.in include/widedeep/version.h @ONLY)

# Protobuf 22 and later must be found by its own package file. Debian's has none.
find_package(Protobuf CONFIG QUIET)
if(NOT Protobuf_FOUND)
  find_package(Protobuf REQUIRED)
endif()
find_package(gRPC CONFIG REQUIRED)
find_package(Threads REQUIRED)

set(proto_dir ${PROJECT_SOURCE_DIR}/../../proto)
set(generated ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})
add_custom_command(
  OUTPUT ${generated}/widedeep_serving.pb.cc ${generated}/widedeep_serving.pb.h
  COMMAND protobuf::protoc -I ${proto_dir} --cpp_out ${generated} widedeep_serving.proto
  DEPENDS ${proto_dir}/widedeep_serving.proto
  VERBATIM)

add_library(
  widedeep_client STATIC
  src/batches.cc
  src/candidates.cc
  src/cells.cc
  src/client.cc
  src/connection.cc
  src/dates.cc
  src/example.cc
  src/lists.cc
  src/misspellings.cc
  src/names.cc
  src/ranking.cc
  src/recommending.cc
  src/record_writer.cc
  src/row_reader.cc
  src/schema.cc
  src/tensor_wire.cc
  ${generated}/widedeep_serving.pb.cc)
add_library(widedeep::client ALIAS widedeep_client)
target_compile_features(widedeep_client PUBLIC cxx_std_17)
target_include_directories(widedeep_client PUBLIC include ${PROJECT_BINARY_DIR}/include)
target_include_directories(widedeep_client SYSTEM PRIVATE ${generated})
# The public headers include neither gRPC nor protobuf, so both are private.
target_link_libraries(widedeep_client PRIVATE gRPC::grpc++ protobuf::libprotobuf Threads::Threads)
# As one translation unit, gRPC's and protobuf's large headers are compiled only once.
set_target_properties(widedeep_client PROPERTIES POSITION_INDEPENDENT_CODE ON UNITY_BUILD ON
                                                 UNITY_BUILD_BATCH_SIZE 0)

if(PROJECT_IS_TOP_LEVEL)
  target_compile_options(widedeep_client PRIVATE -Wall -Wextra)

  add_executable(census example/census.cc)
  target_link_libraries(census PRIVATE widedeep::client)

  add_executable(driver EXCLUDE_FROM_ALL test/driver.cc)
  target_link_libraries(driver PRIVATE widedeep::client protobuf::libprotobuf)
endif()
