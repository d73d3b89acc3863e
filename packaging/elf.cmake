# From cargo's static library, links a static and a versioned shared one whose only global symbols are hz_*, so that both
# link beside a program's own SQLite, TLS or Rust code.
file(STRINGS "${PROJECT_SOURCE_DIR}/include/hz_rerank.h" calls REGEX "^[a-z].*hz_[A-Za-z_]+\\(")
string(REGEX MATCHALL "hz_[A-Za-z_]+\\(" calls "${calls}")
list(TRANSFORM calls REPLACE "(.+)\\(" "--undefined=\\1")

set(archive "${hz_rerank_STATIC}")
set(hz_rerank_SONAME libhz_rerank.so.${PROJECT_VERSION_MAJOR})
set(hz_rerank_SHARED "${PROJECT_BINARY_DIR}/libhz_rerank.so.${PROJECT_VERSION}")
set(hz_rerank_STATIC "${PROJECT_BINARY_DIR}/libhz_rerank.a")
set(shared_links "${PROJECT_BINARY_DIR}/${hz_rerank_SONAME}" "${PROJECT_BINARY_DIR}/libhz_rerank.so")

add_custom_command(OUTPUT "${hz_rerank_SHARED}" "${hz_rerank_STATIC}" DEPENDS "${archive}"
  COMMAND "${CMAKE_LINKER}" --relocatable --gc-sections --force-group-allocation ${calls} "${archive}" -o hz_rerank.o
  COMMAND "${CMAKE_OBJCOPY}" --wildcard --keep-global-symbol=hz_* --strip-debug -R .llvmbc -R .llvmcmd hz_rerank.o
  COMMAND "${CMAKE_AR}" rcs "${hz_rerank_STATIC}" hz_rerank.o
  # Thread-local destructors outlive dlclose, so the code must stay mapped.
  COMMAND "${CMAKE_C_COMPILER}" -shared -s -Wl,-soname,${hz_rerank_SONAME},-z,nodelete,-z,defs,--gc-sections hz_rerank.o
    -lm -lpthread -ldl -o "${hz_rerank_SHARED}"
  COMMAND "${CMAKE_COMMAND}" -E create_symlink libhz_rerank.so.${PROJECT_VERSION} ${hz_rerank_SONAME}
  COMMAND "${CMAKE_COMMAND}" -E create_symlink ${hz_rerank_SONAME} libhz_rerank.so
  VERBATIM)
add_custom_target(hz_rerank_link ALL DEPENDS "${hz_rerank_SHARED}" "${hz_rerank_STATIC}")
add_dependencies(hz_rerank_link hz_rerank_build)
