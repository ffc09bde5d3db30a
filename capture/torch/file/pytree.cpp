#include "kiln/capture/torch/file/pytree.h"

#include "kiln/support/limits.h"

namespace kiln::torch {
namespace {

/// What a node says about its children, such as the keys of a dict. It is JSON within a string.
Json context_of(const Json& tree) {
  return Json::parse(tree.at("context").is_string() ? tree["context"].get<std::string>() : "", nullptr,
                     false);
}

void name_leaves(const Json& tree, const std::string& name, int depth, std::vector<std::string>& names) {
  if (depth > deepest_body) fail("the outputs are nested more than {} deep", deepest_body);
  if (tree.at("type").is_null()) return names.push_back(name);
  const Json& children = tree.at("children_spec");
  const Json keys = context_of(tree);
  for (size_t i = 0; i < children.size(); ++i) {
    const bool has_key = keys.is_array() && keys.size() == children.size() && keys[i].is_string();
    const std::string key = has_key ? keys[i].get<std::string>() : name.empty() ? "" : std::to_string(i);
    name_leaves(children.at(i), name.empty() ? key : fmt::format("{}.{}", name, key), depth + 1, names);
  }
}

/// The keys of a pytree node's children. They are positions in a tuple or a list.
InputPath keys_of(const Json& tree) {
  const Json& type = tree.at("type");
  const Json context = context_of(tree);
  InputPath keys(tree.at("children_spec").size());
  for (size_t i = 0; i < keys.size(); ++i) {
    if (type == "builtins.tuple" || type == "builtins.list")
      keys[i] = std::to_string(i);
    else if (context.is_array() && context.size() == keys.size() && context[i].is_primitive())
      keys[i] = context[i].is_string() ? context[i].get<std::string>() : context[i].dump();
  }
  return keys;
}

void add_leaf_paths(const Json& tree, const InputPath& path, std::vector<InputPath>& paths) {
  if (std::ssize(path) > deepest_body) fail("the inputs are nested more than {} deep", deepest_body);
  if (tree.at("type").is_null()) return paths.push_back(path);
  for (size_t i = 0; const auto& key : keys_of(tree))
    add_leaf_paths(tree["children_spec"].at(i++), joined(path, {key}), paths);
}

}  // namespace

std::vector<std::string> result_names(const Json& module) {
  std::vector<std::string> names;
  const std::string tree = module.at("module_call_graph").at(0).at("signature").at("out_spec");
  name_leaves(Json::parse(tree).at(1), "", 0, names);
  return names;
}

/// The tree of the inputs is a pair: the positional arguments, and those by name.
std::vector<InputPath> input_paths(const Json& module) {
  const Json& signature = module.at("module_call_graph").at(0).at("signature");
  const Json tree = Json::parse(signature.at("in_spec").get<std::string>());
  const Json &pair = tree.at(1).at("children_spec"), names = signature.value("forward_arg_names", Json());
  std::vector<InputPath> paths;
  for (size_t i = 0; const Json& argument : pair.at(0).at("children_spec")) {
    add_leaf_paths(argument, i < names.size() ? InputPath{names.at(i).get<std::string>()} : InputPath(1),
                   paths);
    ++i;
  }
  add_leaf_paths(pair.at(1), {}, paths);
  return paths;
}

}  // namespace kiln::torch
