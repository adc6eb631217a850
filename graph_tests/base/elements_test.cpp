#include "base/elements.hpp"

#include "support/catch.hpp"

namespace dodiff::testing {

TEST_CASE("dispatch on an element type refuses the types that it does not serve", "[elements]") {
  const auto size = []<class T>(T) { return sizeof(T); };
  for (const DType dtype :
       {boolean, int8, int16, int32, int64, uint8, uint16, uint32, uint64, float16, bfloat16, float32, float64}) {
    const std::string name(to_string(dtype));
    CAPTURE(name);
    const auto serves_if = [&](bool serves, const auto& dispatch) {
      if (serves) {
        CHECK(dispatch() == size_of(dtype));
      } else {
        CHECK_THROWS_WITH(dispatch(), says(name));
      }
    };
    serves_if(true, [&] { return with_element(dtype, size); });
    serves_if(!is_half(dtype), [&] { return with_number(dtype, size); });
    serves_if(is_integer(dtype), [&] { return with_unsigned(dtype, size); });
    serves_if(is_floating(dtype) && !is_half(dtype), [&] { return with_real(dtype, size); });
  }
}

}  // namespace dodiff::testing
