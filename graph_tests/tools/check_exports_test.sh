#!/usr/bin/env bash
# Runs tools/dev/check_exports.py on a small library that has each kind of mistake.
#   check_exports_test.sh CLANG
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT
cd "$scratch"

mkdir dodiff
cp "$root/include/dodiff/compiler.h" dodiff
cat >dodiff/a.hpp <<'CODE'
#include "dodiff/compiler.h"
namespace std { struct exception {}; }
extern "C" int dodiff_unmarked();
namespace dodiff {
DODIFF_API int marked();
int unmarked();
int later();
inline int later() { return 0; }
extern int count;
struct Thing {
  DODIFF_API Thing();
  ~Thing();
  template <class T> T get() const;
};
struct Failure : std::exception {};
}
CODE
cat >a.cpp <<'CODE'
#include "dodiff/a.hpp"
int dodiff_unmarked() { return 0; }
namespace dodiff {
int marked() { return 0; }
int unmarked() { return 0; }
Thing::Thing() = default;
DODIFF_API int secret() { return 0; }
}
CODE
"$1" -I. -fvisibility=hidden -fPIC -shared -nostdlib a.cpp -o a.so

if "$root/tools/dev/check_exports.py" a.so . "$1" >found; then exit 1; fi
diff - found <<'TEXT'
not exported; it lacks DODIFF_API or a definition: dodiff::Thing::get<...>
not exported; it lacks DODIFF_API or a definition: dodiff::Thing::~Thing()
not exported; it lacks DODIFF_API or a definition: dodiff::count
not exported; it lacks DODIFF_API or a definition: dodiff::unmarked()
not exported; it lacks DODIFF_API or a definition: dodiff_unmarked
not exported; it lacks DODIFF_API or a definition: typeinfo for dodiff::Failure
exported, but no public header declares it: dodiff::secret()
TEXT
