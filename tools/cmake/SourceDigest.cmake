# cmake -D ROOT=FOLDER -D TOOLCHAIN=TEXT -D OUTPUT=FILE -P SourceDigest.cmake
# Writes a source file with a hash of the library's sources, by which a checkpoint tells whether this release wrote it.
# Another toolchain counts as another release: it may evaluate arguments, and so add nodes, in another order.
file(GLOB_RECURSE files RELATIVE ${ROOT} ${ROOT}/include/*.h* ${ROOT}/src/*.?pp)
set(hashes "${TOOLCHAIN}")
foreach(name IN LISTS files)
  file(MD5 ${ROOT}/${name} hash)
  string(APPEND hashes ${hash})
endforeach()
string(MD5 digest "${hashes}")
file(WRITE ${OUTPUT} "#include <string_view>
namespace dodiff::train {
std::string_view source_digest();
std::string_view source_digest() { return \"${digest}\"; }
}
")
