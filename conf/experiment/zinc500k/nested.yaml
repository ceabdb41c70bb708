# @package _global_
# Nested GIN on ZINC as the SUN authors run it: aligned bags and no distances.
defaults:
  - /experiment/common/zinc

policy:
  layout: "${case:${aggregation.name},{nested: aligned},null}"
