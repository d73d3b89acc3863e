# Gives hz_rerank::hz_rerank, the shared library, and hz_rerank::static, from the files that the hz_rerank_* variables name.
add_library(hz_rerank::hz_rerank SHARED IMPORTED)
set_target_properties(hz_rerank::hz_rerank PROPERTIES
  IMPORTED_LOCATION "${hz_rerank_SHARED}"
  INTERFACE_INCLUDE_DIRECTORIES "${hz_rerank_INCLUDE}")
if(WIN32)
  set_target_properties(hz_rerank::hz_rerank PROPERTIES IMPORTED_IMPLIB "${hz_rerank_IMPLIB}")
elseif(hz_rerank_SONAME)
  set_target_properties(hz_rerank::hz_rerank PROPERTIES IMPORTED_SONAME "${hz_rerank_SONAME}")
else()
  set_target_properties(hz_rerank::hz_rerank PROPERTIES IMPORTED_NO_SONAME TRUE)
endif()

add_library(hz_rerank::static STATIC IMPORTED)
set_target_properties(hz_rerank::static PROPERTIES
  IMPORTED_LOCATION "${hz_rerank_STATIC}"
  INTERFACE_INCLUDE_DIRECTORIES "${hz_rerank_INCLUDE}"
  INTERFACE_LINK_LIBRARIES "${hz_rerank_SYSTEM_LIBRARIES}")
