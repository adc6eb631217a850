#include "formats/import/weights.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <numeric>
#include <ranges>

namespace dodiff {
namespace {

// How strongly its uses say that a tensor is a weight.
enum class Evidence : std::uint8_t {
  none,
  arithmetic,  // added to or multiplied with something computed
  bias,        // added to what a layer gives
  weight,
};

// What is known of a tensor from what it is computed from.
enum class Origin : std::uint8_t { computed, stored, layer, centered };

class Uses {
 public:
  Uses(const std::vector<StoredValue>& stored, const std::vector<Reader>& readers) {
    for (const StoredValue& tensor : stored) origins_[tensor.name] = Origin::stored;
    for (const Reader& reader : readers) {
      const Origin origin = origin_of_results(reader);
      for (const std::string_view output : reader.outputs) origins_[output] = origin;
    }
    for (const Reader& reader : std::views::reverse(readers)) {
      for (const Reader::Input& input : reader.inputs) {
        evidence_[input.name] = std::max(evidence_[input.name], evidence_from(reader, input.role));
      }
    }
  }

  Evidence operator[](std::string_view name) { return evidence_[name]; }

 private:
  bool reads(const Reader& reader, Origin origin) {
    return std::ranges::any_of(reader.inputs, [&](const auto& input) { return origins_[input.name] == origin; });
  }

  Origin origin_of_results(const Reader& reader) {
    const auto is_stored = [&](const Reader::Input& input) { return origins_[input.name] == Origin::stored; };
    if (std::ranges::all_of(reader.inputs, is_stored)) return Origin::stored;
    for (const Reader::Input& input : reader.inputs) {
      if (input.role == Role::weight && is_stored(input)) return Origin::layer;
      if (input.role == Role::subtrahend && is_stored(input)) return Origin::centered;
    }
    // Exporters reshape or transpose between a product and its bias.
    const auto is_plain = [](const Reader::Input& input) { return input.role <= Role::setting; };
    return reads(reader, Origin::layer) && std::ranges::all_of(reader.inputs, is_plain) ? Origin::layer
                                                                                        : Origin::computed;
  }

  Evidence evidence_from(const Reader& reader, Role role) {
    if (role == Role::setting || role == Role::subtrahend || reader.outputs.empty()) return Evidence::none;
    if (role == Role::weight) return Evidence::weight;
    if (origins_[reader.outputs.front()] == Origin::stored) {
      // A weight may be reshaped, cut or scaled on its way.
      Evidence strongest = Evidence::none;
      for (const std::string_view output : reader.outputs) strongest = std::max(strongest, evidence_[output]);
      return role == Role::addend || role == Role::factor ? std::min(strongest, Evidence::arithmetic) : strongest;
    }
    if (role == Role::addend && reads(reader, Origin::layer)) return Evidence::bias;
    // In (x - a) * b, b is the reciprocal of a deviation.
    if (role == Role::other || (role == Role::factor && reads(reader, Origin::centered))) return Evidence::none;
    return Evidence::arithmetic;
  }

  std::map<std::string_view, Origin> origins_;
  std::map<std::string_view, Evidence> evidence_;
};

bool is_named_as_statistic(std::string_view name) {
  constexpr std::array kParts{"running_mean", "running_var", "moving_mean", "moving_var"};
  return std::ranges::any_of(kParts, [&](const char* part) { return name.find(part) != std::string_view::npos; });
}

// A mask hides a score by adding a huge negative number to it, or holds zeros and ones to multiply by.
bool is_mask(const std::vector<float>& elements) {
  const auto zeros = std::ranges::count(elements, 0.0F);
  const auto ones = std::ranges::count(elements, 1.0F);
  return (zeros > 0 && ones > 0 && zeros + ones == std::ssize(elements) && elements.size() >= 4) ||
         std::ranges::any_of(elements, [](float element) { return element <= -1e4F; });
}

// Each row of a sinusoidal position encoding holds pairs of a sine and a cosine, whose squares add up to 1.
bool is_position_encoding(const std::vector<float>& elements, std::size_t width) {
  if (width < 2 || elements.size() < 2 * width) return false;
  for (std::size_t start = 0; start < elements.size(); start += width) {
    const std::span row = std::span(elements).subspan(start, width);
    const double squares = std::inner_product(row.begin(), row.end(), row.begin(), 0.0);
    if (!(std::abs(2 * squares / static_cast<double>(width) - 1) < 1e-3)) return false;
  }
  return true;
}

bool is_fixed_table(const Tensor& value) {
  const std::vector<float> elements = value.to_vector<float>();
  return is_mask(elements) || is_position_encoding(elements, static_cast<std::size_t>(value.shape().back()));
}

bool is_weight(const StoredValue& tensor, Evidence evidence) {
  if (!is_floating(tensor.value.dtype()) || tensor.value.rank() == 0 || tensor.value.element_count() == 0 ||
      is_named_as_statistic(tensor.name)) {
    return false;
  }
  if (evidence == Evidence::weight) return true;
  if (evidence == Evidence::none || tensor.doubtful || is_fixed_table(tensor.value)) return false;
  return evidence == Evidence::bias || tensor.value.element_count() > 1;
}

}  // namespace

std::optional<Role> role_of(std::span<const InputRoles> table, std::string_view op, std::size_t input) {
  const auto roles = std::ranges::find(table, op, &InputRoles::op);
  switch (roles == table.end() ? '.' : roles->inputs[std::min(input, roles->inputs.size() - 1)]) {
    case 'w': return Role::weight;
    case 's': return Role::setting;
    case 'a': return Role::addend;
    case 'f': return Role::factor;
    case 'm': return Role::subtrahend;
    case 'p': return Role::part;
    case '-': return std::nullopt;
    default: return Role::other;
  }
}

std::set<std::string_view> find_weights(const std::vector<StoredValue>& stored, const std::vector<Reader>& readers) {
  Uses uses(stored, readers);
  std::set<std::string_view> weights;
  for (const StoredValue& tensor : stored) {
    if (is_weight(tensor, uses[tensor.name])) weights.insert(tensor.name);
  }
  return weights;
}

}  // namespace dodiff
